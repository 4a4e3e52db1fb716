"""The process that stands for a sandbox."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import IO, Any

Stream = int | IO[Any] | None


class Process(subprocess.Popen[bytes]):
    """Signals go to the command inside, and it counts as ended only once all is cleared away."""

    def __init__(self, argv: Sequence[str], **options: Any) -> None:
        self.deliver: Callable[[int], None] = lambda number: os.killpg(self.pid, number)
        self._cleanup = ExitStack()
        self._cleaning = threading.RLock()
        # In a session of its own, or Ctrl-C would end the launcher instead of reaching the command.
        super().__init__(argv, start_new_session=True, cwd="/", **options)

    def adopt(self, cleanup: ExitStack) -> None:
        with self._cleaning:
            self._cleanup.push(cleanup.pop_all())
        self.poll()

    def send_signal(self, sig: int) -> None:
        if self.poll() is None:
            with suppress(ProcessLookupError), self._cleaning:
                if self.returncode is None:
                    self.deliver(sig)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)

    def poll(self) -> int | None:
        return None if super().poll() is None else self.wait()

    def wait(self, timeout: float | None = None) -> int:
        status = super().wait(timeout)
        with self._cleaning:
            self._cleanup.close()
        return status


def spawn(argv: Sequence[str], **options: Any) -> Process:
    """The kernel ends a sandbox with the thread that started it, so each gets a thread that lives as long as it."""
    started: Future[Process] = Future()

    def keep() -> None:
        try:
            process = Process(argv, **options)
        except BaseException as error:
            started.set_exception(error)
            return
        started.set_result(process)
        if hasattr(os, "waitid"):
            # Popen.wait holds a lock, under which poll() in other threads learns nothing.
            with suppress(ChildProcessError):
                os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        process.wait()

    threading.Thread(target=keep, name="sandbox", daemon=True).start()
    return started.result()
