"""Starts the product's processes by forking from one that has done the imports, which are most of a start."""

import json
import os
import signal
import socket
import sys
import threading
import time
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path

PATIENCE = 60
_MODULES = (
    "cli.backup cli.gateway cli.ledger cli.review cli.run gate.case gate.staging hosts.confined.command "
    "hosts.hooks.daemon ledger.sqlite policy.builtin facts.documents sandbox.bubblewrap"
)


def until(condition, what, pause=0.002):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE} s for {what}")
        time.sleep(pause)
    return value


def do_imports():
    for name in _MODULES.split():
        import_module(f"stopgo.{name}")
    import_module("importlib.metadata")


class Process:
    """Its id stays its own until `poll` has seen it end, so a signal cannot hit a stranger."""

    def __init__(self, nursery, pid, stdin, stdout):
        self.pid, self.stdin, self.stdout, self.status = pid, stdin, stdout, None
        self._nursery, self._lock = nursery, threading.Lock()

    def poll(self):
        with self._lock:
            if self.status is None:
                self.status = self._nursery.ask({"reap": self.pid})
        return self.status

    def wait(self):
        until(lambda: self.poll() is not None, "a process to end")
        return self.status

    def signal(self, number):
        with self._lock:
            if self.status is None:
                os.kill(self.pid, number)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.wait()

    def result(self):
        """Its status and the rest of its output."""
        with self.stdin, self.stdout:
            output = self.stdout.read().decode()
        return self.wait(), output

    def await_ledger(self):
        """Until its start is over, and its work begins."""
        until(lambda: self._has_open("ledger.db-wal") or self.poll() is not None, "the ledger to open", pause=0.0002)

    def _has_open(self, name):
        with suppress(OSError):
            return any(os.readlink(link).endswith(name) for link in Path(f"/proc/{self.pid}/fd").iterdir())
        return False


class Nursery:
    """Make it before any thread. When it is closed, or its maker dies, it kills what it has started."""

    def __init__(self):
        self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._lock, self._pid = threading.Lock(), os.fork()
        if not self._pid:
            self._line.close()
            try:
                _serve(theirs)
            finally:
                os._exit(0)
        theirs.close()

    def start(self, words, *, env, cwd, log=None, skew=None):
        """`words` is a command line of stopgo's, or `daemon` and its arguments. With no `log`, errors are output.

        `skew` is a file with the seconds that this process alone adds to `time.time()`.
        """
        (their_input, stdin), (stdout, their_output) = os.pipe(), os.pipe()
        job = {"words": list(map(str, words)), "env": env, "cwd": str(cwd), "skew": skew and str(skew)}
        pid = self.ask(job, [their_input, their_output, log.fileno() if log else their_output])
        os.close(their_input)
        os.close(their_output)
        return Process(self, pid, os.fdopen(stdin, "wb", buffering=0), os.fdopen(stdout, "rb"))

    def ask(self, request, descriptors=()):
        with self._lock:
            socket.send_fds(self._line, [json.dumps(request).encode()], descriptors)
            return json.loads(self._line.recv(100))

    def close(self):
        self._line.close()
        os.waitpid(self._pid, 0)


def _serve(line):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    children = set()
    try:
        while (received := socket.recv_fds(line, 1 << 16, 3))[0]:
            request, streams = json.loads(received[0]), received[1]
            if "reap" in request:
                pid, status = os.waitpid(request["reap"], os.WNOHANG)
                children.discard(pid)
                answer = os.waitstatus_to_exitcode(status) if pid else None
            elif answer := os.fork():
                children.add(answer)
            else:
                line.close()
                _become(streams, **request)
            for stream in streams:
                os.close(stream)
            line.send(json.dumps(answer).encode())
    finally:
        for pid in children:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _become(streams, words, env, cwd, skew):
    from stopgo.cli import main
    from stopgo.hosts.hooks import daemon

    status = 70
    try:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        sys.stdin = open(0, closefd=False)  # noqa: SIM115
        sys.stdout, sys.stderr = (open(number, "w", 1, closefd=False) for number in (1, 2))  # noqa: SIM115
        os.environ.update(env)
        os.chdir(cwd)
        if skew:
            true_time = time.time
            time.time = lambda: true_time() + float(Path(skew).read_text())
        status = daemon.serve(*words[1:]) if words[0] == "daemon" else main(words)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status or 0)
