"""An agent's side of a real gateway, in front of bank.py."""

import itertools
import json
import re
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from fault_parts import bank
from fault_parts.fork_server import TIMEOUT


class Gateway:
    """A gateway process, and an MCP client for it that several threads can use at once."""

    name = "the gateway"

    def __init__(self, scenario, *flags, skew=None):
        self.ended = False
        self._scenario = scenario
        self._ids = itertools.count(1)
        self._waiting = {}
        self._lock, self._writing = threading.Lock(), threading.Lock()
        server = (sys.executable, "-IS", bank.__file__, scenario.folder)
        self.process = scenario.start(
            "gateway", "--policy", scenario.policy, *flags, "--", *server, log=scenario.log, skew=skew
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        client = {"name": "faults", "version": "1"}
        self._ask("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client).result(TIMEOUT)
        self._send(method="notifications/initialized")

    def begin(self, payment):
        """Send a call, and return a function that waits for its answer."""
        pending = self._ask("tools/call", name="pay", arguments=payment._asdict())
        return lambda: self._answer(payment, pending.result(TIMEOUT))

    def pay(self, payment):
        return self.begin(payment)()

    def peak_megabytes(self):
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) // 1024

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stdin.close()
        self.process.wait()
        self._reader.join(TIMEOUT)

    def _answer(self, payment, response):
        if response is None:
            return self._scenario.unanswered(payment)
        text = response["error"]["message"] if "error" in response else response["result"]["content"][0]["text"]
        if text == "paid":
            # A ceiling counts each payment, so its outcome must be on disk before the answer.
            return self._scenario.paid(payment, outcome=not self._scenario.outcomes_may_fail)
        return self._scenario.refused(text)

    def _ask(self, method, **params):
        pending = Future()
        with self._lock:
            number = next(self._ids)
            self._waiting[number] = pending
            if self.ended:
                pending.set_result(None)
        self._send(id=number, method=method, params=params)
        return pending

    def _send(self, **message):
        with self._writing, suppress(BrokenPipeError):
            self.process.stdin.write(bank.line(**message))

    def _read(self):
        with self.process.stdout as output:
            for line in output:
                if line.endswith(b"\n") and "method" not in (message := json.loads(line)):
                    with self._lock:
                        self._waiting.pop(message["id"]).set_result(message)
        with self._lock:
            self.ended = True
            for pending in self._waiting.values():
                pending.set_result(None)
