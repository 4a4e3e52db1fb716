"""The background process that answers installed hooks: one for each policy, on a private socket, until it is idle."""

import fcntl
import logging
import os
import signal
import socket
import sys
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

from stopgo.gate.deadline import start
from stopgo.gate.names import DEFAULT_PRINCIPAL
from stopgo.hosts.hooks.handler import Hooks, Operator
from stopgo.hosts.hooks.relay import MAX_BYTES, PASSED_ON, RESTART

OBSERVES = "-observes"
"""Ends the name of a process that observes. It has its own socket, so no event can choose between the two."""
_FIELDS = 4 + len(PASSED_ON)
_TICK_SECONDS = 0.25
_PACKAGE = Path(__file__).parents[2]


def serve(policy: str, state: str, name: str, idle: str) -> None:
    """Runs in STATE/hooks. The socket takes only hook events, so nothing can be approved through it."""
    os.umask(0o077)
    os.chmod(".", 0o700)
    for variable in PASSED_ON[:-1]:  # These belong to the session that started this process. Each event brings its own.
        os.environb.pop(variable, None)
    code = _Code()
    address = Path(f"{name}.sock").absolute()
    with open(f"{name}.lock", "a+") as lock, socket.socket(socket.AF_UNIX) as listener:
        if not _take_lock(lock, address.name):
            return
        address.unlink(missing_ok=True)
        listener.bind(address.name)
        listener.listen(128)
        hooks = _hooks_of(policy, state, name)
        workers = _Workers()
        signal.signal(signal.SIGTERM, lambda *_: address.unlink(missing_ok=True))
        listener.settimeout(_TICK_SECONDS)
        while address.exists() and not workers.idle_for(float(idle)):
            with suppress(TimeoutError):
                connection = listener.accept()[0]
                if code.is_replaced():
                    address.unlink(missing_ok=True)
                workers.start(None if code.was_replaced else hooks, connection)
        address.unlink(missing_ok=True)
        listener.setblocking(False)
        with suppress(BlockingIOError):  # Clients that have just connected still get an answer.
            while True:
                workers.start(None if code.is_replaced() else hooks, listener.accept()[0])
    workers.join()
    hooks.close()


def _hooks_of(policy: str, state: str, name: str) -> Hooks:
    """On a laptop, `policy` is the server's URL."""
    if not policy.startswith(("http://", "https://")):
        return Hooks(policy, state, observes=name.endswith(OBSERVES))
    from stopgo.hosts.hooks.remote import RemoteHooks
    from stopgo.hosts.laptop.enrolment import Address

    return RemoteHooks(Address.parse(policy), Path(state))


def stop(state: Path, name: str) -> None:
    """End the process, if there is one, and wait until another could start."""
    with suppress(OSError, ValueError), open(state / "hooks" / f"{name}.lock") as lock:
        if not _try_lock(lock):
            os.kill(int(lock.read()), signal.SIGTERM)
            deadline = time.monotonic() + 5
            while not _try_lock(lock) and time.monotonic() < deadline:
                time.sleep(0.02)


def _take_lock(lock: IO[str], address: str) -> bool:
    """False if another process is serving. If that one is about to exit, this waits for it."""
    deadline = time.monotonic() + 30
    while not _try_lock(lock):
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(address) == 0 or time.monotonic() > deadline:
                return False
        time.sleep(0.02)
    lock.truncate(0)
    lock.write(str(os.getpid()))
    lock.flush()
    return True


def _try_lock(lock: IO[str]) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class _Code:
    """Notices when a file of stopgo that this process has loaded has changed. No other one can be stale."""

    def __init__(self) -> None:
        self.was_replaced = False
        self._stamps = {str(file): _stamp(str(file)) for file in _PACKAGE.rglob("*.py")}
        self._loaded: list[str] = []
        self._module_count = 0

    def is_replaced(self) -> bool:
        if len(sys.modules) != self._module_count:
            modules = list(sys.modules.values())
            files = (getattr(module, "__dict__", {}).get("__file__") for module in modules)
            self._loaded = [file for file in files if file in self._stamps]
            self._module_count = len(modules)
        self.was_replaced = self.was_replaced or any(_stamp(file) != self._stamps[file] for file in self._loaded)
        return self.was_replaced


def _stamp(file: str) -> tuple[int, int, int] | None:
    try:
        stat = os.stat(file)
    except OSError:
        return None
    return stat.st_mtime_ns, stat.st_size, stat.st_ino


class _Workers:
    """The threads that answer, one for each connection."""

    def __init__(self) -> None:
        self._jobs: list[Future[None]] = []
        self._last_busy = time.monotonic()

    def start(self, hooks: Hooks | None, connection: socket.socket) -> None:
        self._last_busy = time.monotonic()
        self._jobs.append(start(partial(_answer, hooks, connection)))

    def idle_for(self, seconds: float) -> bool:
        self._jobs = [job for job in self._jobs if not job.done()]
        if self._jobs:
            self._last_busy = time.monotonic()
        return time.monotonic() - self._last_busy > seconds

    def join(self) -> None:
        wait(self._jobs, 60)


def _answer(hooks: Hooks | None, connection: socket.socket) -> None:
    """If this gives no answer, the client denies. Without `hooks`, it tells the client to start another process."""
    with connection, suppress(OSError, ValueError):
        connection.settimeout(30)
        with connection.makefile("rb") as stream:
            *fields, payload = stream.read(MAX_BYTES + 1_000_000).split(b"\0", _FIELDS)
        host, installed_as, timeout, installed_scope, run, principal, task, scope, parent, home = map(
            os.fsdecode, fields
        )
        operator = Operator(
            installed_as or principal or DEFAULT_PRINCIPAL,
            run or None,
            (task,) if task else (),
            home or None,
            float(timeout),
            scope=tuple(installed_scope.splitlines()),
            scope_variable=scope,
            parent=parent or None,
        )
        connection.sendall(hooks.handle(host, payload, operator) if hooks else RESTART)


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    serve(*sys.argv[1:])
