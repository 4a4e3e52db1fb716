"""Relays the bytes of a CONNECT tunnel."""

import socket
import threading
import time
from contextlib import suppress

from stopgo.sandbox.broker.grants import Limits
from stopgo.sandbox.broker.wire import CHUNK


class Relay:
    """Copies bytes both ways between two sockets, within the limits on size and time."""

    def __init__(self, inside: socket.socket, outside: socket.socket, limits: Limits, deadline: float) -> None:
        self.bytes = {"sent": 0, "received": 0}
        self.error: str | None = None
        self._inside = inside
        self._outside = outside
        self._limits = limits
        self._deadline = deadline
        self._last_heard = time.monotonic()

    def run(self, early: bytes) -> None:
        """`early` is what the client sent before it had the answer to CONNECT."""
        for connection in (self._inside, self._outside):
            connection.settimeout(min(self._limits.idle_seconds, self._limits.total_seconds))
        sending = (self._inside, self._outside, "sent", early)
        thread = threading.Thread(target=self._copy, args=sending, daemon=True)
        thread.start()
        self._copy(self._outside, self._inside, "received", b"")
        thread.join()

    def _copy(self, source: socket.socket, sink: socket.socket, way: str, data: bytes) -> None:
        limit = (
            self._limits.reply_bytes
        )  # The larger limit applies in both directions, since a tunnel carries many requests.
        try:
            while data := data or self._read(source):
                if self.bytes[way] + len(data) > limit:
                    raise OSError(f"more than {limit:,} bytes would be {way}")
                sink.sendall(data)
                self.bytes[way] += len(data)
                data = b""
        except OSError as error:
            self.error = self.error or str(error)
            for connection in (source, sink):
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    def _read(self, source: socket.socket) -> bytes:
        # The tunnel is idle only when both directions are silent.
        while time.monotonic() < min(self._deadline, self._last_heard + self._limits.idle_seconds):
            with suppress(TimeoutError):
                data = source.recv(CHUNK)
                self._last_heard = time.monotonic()
                if self._last_heard < self._deadline:
                    return data
        raise TimeoutError("timed out")
