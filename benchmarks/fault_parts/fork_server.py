"""Starts the product's processes quickly, by forking from one that has already done the imports."""

import json
import os
import pkgutil
import signal
import socket
import sys
import threading
import time
import traceback
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

TIMEOUT = 60
"""The longest wait for anything, in seconds."""
_MODULES = ("cli.backup", "cli.gateway", "cli.ledger", "cli.review", "cli.run", "hosts.hooks.daemon")
_PACKAGES = ("gate", "ledger", "policy")
"""The commands import much of these only when they first need it."""


def until(condition, what, pause=0.002):
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {TIMEOUT} s for {what}")
        time.sleep(pause)
    return value


def import_product():
    """Do the imports once, so that no forked process has to."""
    for name in _MODULES:
        import_module(f"stopgo.{name}")
    for name in _PACKAGES:
        package = import_module(f"stopgo.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if ".postgres." not in module.name or find_spec("psycopg"):
                import_module(module.name)
    import_module("importlib.metadata")


class Process:
    """A child of the fork server. It is reaped only by `poll`, so until then its pid cannot be reused."""

    def __init__(self, fork_server, pid, stdin, stdout):
        self.pid = pid
        self.stdin, self.stdout = stdin, stdout
        self.status = None
        self._fork_server = fork_server
        self._lock = threading.Lock()

    def poll(self):
        with self._lock:
            if self.status is None:
                self.status = self._fork_server.ask({"reap": self.pid})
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

    def has_open(self, name):
        with suppress(OSError):
            return any(name in os.readlink(link) for link in Path(f"/proc/{self.pid}/fd").iterdir())
        return False


class ForkServer:
    """A process that forks the product's processes on request.

    Create it before any thread starts. When it is closed, or its parent dies, it kills all that it has started.
    """

    def __init__(self):
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._lock = threading.Lock()
        self._pid = os.fork()
        if not self._pid:
            self._control.close()
            try:
                _serve(theirs)
            finally:
                os._exit(0)
        theirs.close()

    def start(self, words, *, env, cwd, log=None, skew=None):
        """`words` is a command line of stopgo's, or `daemon` and its arguments. With no `log`, errors go to stdout.

        `skew` is a file with the seconds that this process alone adds to `time.time()`.
        """
        their_input, stdin = os.pipe()
        stdout, their_output = os.pipe()
        job = {"words": list(map(str, words)), "env": env, "cwd": str(cwd), "skew": str(skew) if skew else None}
        pid = self.ask(job, [their_input, their_output, log.fileno() if log else their_output])
        os.close(their_input)
        os.close(their_output)
        return Process(self, pid, os.fdopen(stdin, "wb", buffering=0), os.fdopen(stdout, "rb"))

    def ask(self, request, descriptors=()):
        with self._lock:
            socket.send_fds(self._control, [json.dumps(request).encode()], descriptors)
            return json.loads(self._control.recv(100))

    def close(self):
        self._control.close()
        os.waitpid(self._pid, 0)


def _serve(control):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    children = set()
    try:
        while True:
            message, streams, *_ = socket.recv_fds(control, 1 << 16, 3)
            if not message:
                break
            request = json.loads(message)
            if "reap" in request:
                pid, status = os.waitpid(request["reap"], os.WNOHANG)
                children.discard(pid)
                answer = os.waitstatus_to_exitcode(status) if pid else None
            elif answer := os.fork():
                children.add(answer)
            else:
                control.close()
                _run_child(streams, **request)
            for stream in streams:
                os.close(stream)
            control.send(json.dumps(answer).encode())
    finally:
        for pid in children:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _run_child(streams, words, env, cwd, skew):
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
