"""Sockets with deadlines, and HTTP/1.1 on them."""

import socket
import threading
import time
from contextlib import suppress

import h11

CHUNK = 1 << 16
_LONGEST_HEAD = 1 << 16


class Sockets:
    """The open sockets of one exchange, kept so that another thread can shut them down."""

    def __init__(self) -> None:
        self._open: list[socket.socket] = []
        self._cut = False
        self._lock = threading.Lock()

    def add(self, connection: socket.socket) -> socket.socket:
        with self._lock:
            self._open.append(connection)
            if self._cut:
                raise ConnectionAbortedError("the broker has stopped")
        return connection

    def cut(self) -> None:
        with self._lock:
            self._cut = True
            for connection in self._open:
                with suppress(OSError):
                    # An SSLSocket's own shutdown drops its TLS state, and a later write would go out in the clear.
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def close(self) -> None:
        with self._lock:
            while self._open:
                self._open.pop().close()


class Peer:
    """One end of an exchange. Each read and write must finish within `idle` seconds, and before `deadline`."""

    def __init__(self, connection: socket.socket, *, serving: bool, idle: float, deadline: float) -> None:
        self.connection = connection
        self.idle = idle
        self.deadline = deadline
        self.http = h11.Connection(h11.SERVER if serving else h11.CLIENT, _LONGEST_HEAD)
        self.received = 0

    def next(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self._set_timeout()
            data = self.connection.recv(CHUNK)
            self.received += len(data)
            self.http.receive_data(data)
        return event

    def send(self, event: h11.Event) -> None:
        if data := self.http.send(event):
            self._set_timeout()
            self.connection.sendall(data)

    def _set_timeout(self) -> None:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError("timed out")
        self.connection.settimeout(min(self.idle, left))
