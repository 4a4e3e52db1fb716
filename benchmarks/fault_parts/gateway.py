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
from fault_parts.nursery import PATIENCE


class Gateway:
    name = "the gateway"

    def __init__(self, scene, *flags, skew=None):
        self._scene, self._ids, self._waiting = scene, itertools.count(1), {}
        self._lock, self._writing, self.ended = threading.Lock(), threading.Lock(), False
        server = (sys.executable, "-IS", bank.__file__, scene.folder)
        self.process = scene.start("gateway", "--policy", scene.policy, *flags, "--", *server, log=scene.log, skew=skew)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        client = {"name": "faults", "version": "1"}
        self._ask("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client).result(PATIENCE)
        self._send(method="notifications/initialized")

    def begin(self, payment):
        """Send a call. What this returns waits for the answer."""
        pending = self._ask("tools/call", name="pay", arguments=payment._asdict())
        return lambda: self._answer(payment, pending.result(PATIENCE))

    def pay(self, payment):
        return self.begin(payment)()

    def peak_megabytes(self):
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) // 1024

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stdin.close()
        self.process.wait()
        self._reader.join(PATIENCE)

    def _answer(self, payment, response):
        if response is None:
            return self._scene.unanswered(payment)
        text = response["error"]["message"] if "error" in response else response["result"]["content"][0]["text"]
        if text == "paid":
            return self._scene.paid(payment, outcome=not self._scene.outcomes_may_fail)
        return self._scene.refused(text)

    def _ask(self, method, **params):
        pending = Future()
        with self._lock:
            self._waiting[number := next(self._ids)] = pending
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
