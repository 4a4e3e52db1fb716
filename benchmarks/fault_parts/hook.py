"""A coding host's side of the real hook client. The host runs what the hook lets through."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from fault_parts.fork_server import TIMEOUT, until
from hook_support import event, read_answer
from stopgo.hosts.hooks import client, daemon, relay

HOST = "codex"
"""It cannot ask its own user, so a defer opens a ticket."""


class Hook:
    """The hook's background process, and a coding host that starts the real client for each event."""

    name = "the hook"

    def __init__(self, scenario, label="warm", *, timeout=30, cold=False):
        """With `cold`, the first client starts the background process, as it does in use."""
        self._scenario = scenario
        self._label = label
        self._folder = scenario.state / "hooks"
        arguments = (HOST, scenario.policy, scenario.state, label, "", timeout, TIMEOUT, relay.ANY_EVENT)
        self._command = [sys.executable, "-I", "-S", client.__file__, *map(str, arguments)]
        self.process = None
        if not cold:
            self._folder.mkdir(exist_ok=True)
            words = ("daemon", scenario.policy, scenario.state, label, TIMEOUT)
            self.process = scenario.start(*words, cwd=self._folder, log=scenario.log)
            until(lambda: self._listens() or self.process.poll() is not None, "the hook's process")

    def send(self, kind, payment):
        """Start a client for the event `before` or `after` a payment."""
        response = {"tool_response": "paid"} if kind == "after" else {}
        payload = event(HOST, kind, "pay", payment._asdict(), call=payment.id, **response)
        pipe = subprocess.PIPE
        env = {**os.environ, "HOME": str(self._scenario.folder / "home")}
        source, sink = os.pipe()
        os.write(sink, payload.encode())
        os.close(sink)
        with open(source) as stdin:
            return subprocess.Popen(self._command, stdin=stdin, stdout=pipe, stderr=pipe, text=True, env=env)

    def is_waiting(self, process):
        """Whether a client has sent its event. It changes to the socket's folder, and then sleeps until the answer."""
        own = Path(f"/proc/{process.pid}")
        return (own / "cwd").resolve() == self._folder and (own / "stat").read_text().rpartition(") ")[2][0] == "S"

    def obey(self, process, payment):
        """Wait for the answer to a `before` event, and run the payment unless the hook blocks it."""
        output, errors = process.communicate(timeout=TIMEOUT)
        # The installed command also blocks if the client crashes. This host does not, so that a crash is a violation.
        has_answered = output and process.returncode in (0, relay.BLOCKS)
        verdict, text = read_answer(HOST, output) if has_answered else ("permit", errors)
        if verdict == "permit":
            self._scenario.perform(payment)
            return self._scenario.paid(payment, outcome=False)
        was_cut = any(words in text for words in ("ended before it answered", "Connection reset"))
        return self._scenario.unanswered(payment) if was_cut else self._scenario.refused(text)

    def is_recorded(self, process, payment):
        """Wait for the answer to an `after` event. The client prints an error if the outcome was not recorded."""
        output, errors = process.communicate(timeout=TIMEOUT)
        self._scenario.expect(json.loads(output) == {}, f"no permit: after {payment.id} ran, the hook said {output}")
        if not errors and not self._scenario.outcomes_may_fail:
            self._scenario.told(("outcome", payment.id))
        return not errors

    def pay(self, payment):
        answer = self.obey(self.send("before", payment), payment)
        if answer.kind == "paid":
            self.is_recorded(self.send("after", payment), payment)
        return answer

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.kill()
            self.process.result()
        daemon.stop(self._scenario.state, self._label)  # One that a client has started.

    def _listens(self):
        folder = os.open(self._folder, os.O_PATH)  # A socket's path is limited to about 100 bytes.
        with socket.socket(socket.AF_UNIX) as probe:
            failure = probe.connect_ex(f"/proc/self/fd/{folder}/{self._label}.sock")
        os.close(folder)
        return not failure
