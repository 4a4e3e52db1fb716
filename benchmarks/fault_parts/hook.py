"""A coding host's side of the real hook client. The host runs what the hook lets through."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from fault_parts.nursery import PATIENCE, until
from hook_support import event, read_answer
from stopgo.hosts.hooks import client, daemon

HOST = "codex"
"""It cannot ask its own user, so a defer opens a ticket."""


class Hook:
    name = "the hook"

    def __init__(self, scene, label="warm", *, timeout=30, cold=False):
        """With `cold`, the first client starts the background process, as it does in use."""
        self._scene, self._label, self._folder = scene, label, scene.state / "hooks"
        arguments = (HOST, scene.policy, scene.state, label, "", timeout, PATIENCE)
        self._command = [sys.executable, "-I", "-S", client.__file__, *map(str, arguments)]
        self.process = None
        if not cold:
            self._folder.mkdir(exist_ok=True)
            words = ("daemon", scene.policy, scene.state, label, PATIENCE)
            self.process = scene.start(*words, cwd=self._folder, log=scene.log)
            until(lambda: self._listens() or self.process.poll() is not None, "the hook's process")

    def send(self, kind, payment):
        """Start a client for the event `before` or `after` a payment."""
        response = {"tool_response": "paid"} if kind == "after" else {}
        payload = event(HOST, kind, "pay", payment._asdict(), call=payment.id, **response)
        pipe, env = subprocess.PIPE, {**os.environ, "HOME": str(self._scene.folder / "home")}
        source, sink = os.pipe()
        os.write(sink, payload.encode())
        os.close(sink)
        with open(source) as stdin:
            return subprocess.Popen(self._command, stdin=stdin, stdout=pipe, stderr=pipe, text=True, env=env)

    def is_waiting(self, process):
        """Whether a client has sent its event. It enters the socket's folder, and next sleeps for the answer."""
        own = Path(f"/proc/{process.pid}")
        return (own / "cwd").resolve() == self._folder and (own / "stat").read_text().rpartition(") ")[2][0] == "S"

    def obey(self, process, payment):
        output, errors = process.communicate(timeout=PATIENCE)
        # A host runs the call if its hook crashes or says nothing.
        verdict, text = read_answer(HOST, output) if output and not process.returncode else ("permit", errors)
        if verdict == "permit":
            self._scene.perform(payment)
            return self._scene.paid(payment, outcome=False)
        was_cut = any(words in text for words in ("ended before it answered", "Connection reset"))
        return self._scene.unanswered(payment) if was_cut else self._scene.refused(text)

    def is_recorded(self, process, payment):
        """For an `after` event. The client says so if it was not."""
        output, errors = process.communicate(timeout=PATIENCE)
        self._scene.expect(json.loads(output) == {}, f"no permit: after {payment.id} ran, the hook said {output}")
        if not errors and not self._scene.outcomes_may_fail:
            self._scene.told(("outcome", payment.id))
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
        daemon.stop(self._scene.state, self._label)  # One that a client has started.

    def _listens(self):
        folder = os.open(self._folder, os.O_PATH)  # A socket's path is limited to about 100 bytes.
        with socket.socket(socket.AF_UNIX) as probe:
            failure = probe.connect_ex(f"/proc/self/fd/{folder}/{self._label}.sock")
        os.close(folder)
        return not failure
