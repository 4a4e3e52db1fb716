"""A server as a child process."""

import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from stopgo.core import jsonio
from stopgo.hosts.mcp.secrets import Secrets
from stopgo.hosts.mcp.transport import Receiver, ServerError
from stopgo.hosts.mcp.wire import Id, Json, read_lines

_HELD_LINES = 40
Spawn = Callable[[], "subprocess.Popen[bytes]"]


@dataclass(frozen=True)
class Launch:
    """How to start a server's process."""

    command: Sequence[str]
    env: Mapping[str, str]
    cwd: Path | None
    own_env: Mapping[str, str]
    """What its settings give it, without what it inherits."""
    is_quiet: bool = False
    """Its log is shown only if it exits by itself, so that it does not bury a command's own report."""

    def spawn(self) -> "subprocess.Popen[bytes]":
        pipe = subprocess.PIPE
        # In a session of its own, so that what it starts can be ended with it.
        return subprocess.Popen(
            self.command, stdin=pipe, stdout=pipe, stderr=pipe, env=self.env, cwd=self.cwd, start_new_session=True
        )


class StdioTransport:
    """Exchanges lines of JSON with a server's process, and stops the process when it is closed."""

    def __init__(self, spawn: Spawn, secrets: Secrets, receiver: Receiver, *, is_quiet: bool = False) -> None:
        try:
            self._process = spawn()
        except (OSError, ValueError) as error:
            why = f"cannot be started ({error}). Check the command"
            raise ServerError(secrets.scrub(why), sent=False) from None
        self._input = cast(IO[bytes], self._process.stdin)
        os.set_blocking(self._input.fileno(), False)
        self._receiver = receiver
        self._secrets = secrets
        self._held_log = deque[str](maxlen=_HELD_LINES) if is_quiet else None
        self._is_closing = False
        self._writing = threading.Lock()
        self._readers = [threading.Thread(target=job, daemon=True) for job in (self._read, self._pass_on_log)]
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        for thread in (*self._readers, self._watcher):
            thread.start()

    def send(self, message: Json, headers: Mapping[str, str], seconds: float) -> None:
        data = memoryview(jsonio.dumps(message) + b"\n")
        deadline = time.monotonic() + seconds
        if not self._writing.acquire(timeout=seconds):
            raise ServerError("is not reading its input", sent=False)
        try:
            while data:
                try:
                    data = data[os.write(self._input.fileno(), data) :]
                except BlockingIOError:
                    if not _writable(self._input.fileno(), deadline - time.monotonic()):
                        self._signal(signal.SIGKILL)  # Half a line is written, so nothing can follow it.
                        self._receiver.lost("is not reading its input")
                        raise ServerError("is not reading its input") from None
        except (OSError, ValueError):
            raise ServerError("has exited", sent=False) from None
        finally:
            self._writing.release()

    def listen(self, headers: Mapping[str, str]) -> None:
        """The pipe carries everything."""

    def abort(self, request_id: Id) -> None:
        """A request has no stream of its own to close."""

    def close(self) -> None:
        self._is_closing = True
        if self._writing.acquire(timeout=0.5):
            with suppress(OSError):
                self._input.close()
            self._writing.release()
        for ending in (signal.SIGTERM, signal.SIGKILL):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(0.7)
                break
            self._signal(ending)
        self._watcher.join(2)

    def _signal(self, number: int) -> None:
        with suppress(OSError):
            os.killpg(self._process.pid, number)

    def _read(self) -> None:
        with cast(IO[bytes], self._process.stdout) as output:
            for line in read_lines(output):
                self._receiver.received(line)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.5)
            return
        self._receiver.lost("closed its output")

    def _watch(self) -> None:
        status = self._process.wait()
        self._signal(signal.SIGKILL)  # What it started would live on, and hold the pipes open.
        for reader in self._readers:
            reader.join(0.5)
        if self._held_log and not self._is_closing:
            _write_log("".join(self._held_log))
        self._receiver.lost(f"exited with status {status}")

    def _pass_on_log(self) -> None:
        with cast(IO[bytes], self._process.stderr) as log:
            while line := log.readline(1 << 20):
                text = self._secrets.scrub(line.decode(errors="replace"))
                if self._held_log is None:
                    _write_log(text)
                else:
                    self._held_log.append(text)


def _write_log(text: str) -> None:
    with suppress(OSError, ValueError):
        sys.stderr.write(text)


def _writable(descriptor: int, seconds: float) -> bool:
    poll = select.poll()
    poll.register(descriptor, select.POLLOUT)
    return bool(poll.poll(max(seconds, 0) * 1000))
