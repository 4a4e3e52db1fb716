"""The process object through which a caller signals a sandbox and waits for it."""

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
    """A Popen whose signals go to the command inside, and which counts as ended only after the cleanup has run.

    Only its own thread reaps it, so a signal handler may kill it and wait while the code it interrupted waits too.
    """

    def __init__(self, argv: Sequence[str], **options: Any) -> None:
        self.deliver: Callable[[int], None] = lambda number: os.killpg(self.pid, number)
        self._cleanup: SimpleQueue[ExitStack] = SimpleQueue()
        self._cleaned_up = threading.Event()
        # It gets its own session, or Ctrl-C would end the back end's program instead of reaching the command.
        super().__init__(argv, start_new_session=True, cwd="/", **options)

    def adopt(self, cleanup: ExitStack) -> None:
        """Takes over the cleanup, to run it when the process ends.

        `wait` does not return until this has been called.
        """
        self._cleanup.put(cleanup.pop_all())

    def reap(self) -> None:
        try:
            super().wait()
            self._cleanup.get().close()
        finally:
            self._cleaned_up.set()

    def send_signal(self, sig: int) -> None:
        if self.returncode is None:
            with suppress(ProcessLookupError):
                self.deliver(sig)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)

    def poll(self) -> int | None:
        return self.returncode if self._cleaned_up.is_set() else None

    def wait(self, timeout: float | None = None) -> int:
        if not self._cleaned_up.wait(timeout):
            raise subprocess.TimeoutExpired(self.args, timeout or 0)
        assert self.returncode is not None
        return int(self.returncode)


def spawn(argv: Sequence[str], **options: Any) -> Process:
    """Starts a process from a thread of its own, since the kernel kills a sandbox when its starting thread ends."""
    started: SimpleQueue[Process | BaseException] = SimpleQueue()

    def reap() -> None:
        try:
            process = Process(argv, **options)
        except BaseException as error:
            started.put(error)
        else:
            started.put(process)
            process.reap()

    threading.Thread(target=reap, name="sandbox", daemon=True).start()
    outcome = started.get()
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome
