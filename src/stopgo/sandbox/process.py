"""The process that stands for a sandbox."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from queue import SimpleQueue
from typing import IO, Any

Stream = int | IO[Any] | None


class Process(subprocess.Popen[bytes]):
    """Signals go to the command inside, and it counts as ended only once all is cleared away.

    Only its own thread reaps it, so a signal handler may kill it and wait while the code it interrupted waits too.
    """

    def __init__(self, argv: Sequence[str], **options: Any) -> None:
        self.deliver: Callable[[int], None] = lambda number: os.killpg(self.pid, number)
        self._cleanup: SimpleQueue[ExitStack] = SimpleQueue()
        self._cleared = threading.Event()
        # In a session of its own, or Ctrl-C would end the launcher instead of reaching the command.
        super().__init__(argv, start_new_session=True, cwd="/", **options)

    def adopt(self, cleanup: ExitStack) -> None:
        """Must be called once. Until then, nothing counts as ended."""
        self._cleanup.put(cleanup.pop_all())

    def keep(self) -> None:
        try:
            super().wait()
            self._cleanup.get().close()
        finally:
            self._cleared.set()

    def send_signal(self, sig: int) -> None:
        if self.returncode is None:
            with suppress(ProcessLookupError):
                self.deliver(sig)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)

    def poll(self) -> int | None:
        return self.returncode if self._cleared.is_set() else None

    def wait(self, timeout: float | None = None) -> int:
        if not self._cleared.wait(timeout):
            raise subprocess.TimeoutExpired(self.args, timeout or 0)
        assert self.returncode is not None
        return int(self.returncode)


def spawn(argv: Sequence[str], **options: Any) -> Process:
    """The kernel ends a sandbox with the thread that started it, so each gets a thread that lives as long as it."""
    started: SimpleQueue[Process | BaseException] = SimpleQueue()

    def keep() -> None:
        try:
            process = Process(argv, **options)
        except BaseException as error:
            started.put(error)
        else:
            started.put(process)
            process.keep()

    threading.Thread(target=keep, name="sandbox", daemon=True).start()
    outcome = started.get()
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome
