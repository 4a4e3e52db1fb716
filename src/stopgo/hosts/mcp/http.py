"""A server over Streamable HTTP. No redirect is followed and no request is sent twice.

`http.client` is used directly, since cancelling a call means shutting its socket from another thread.
"""

import http.client
import select
import socket
import ssl
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import IO, cast
from urllib.parse import SplitResult, urlsplit

from stopgo.core import jsonio
from stopgo.hosts.mcp.transport import Receiver, ServerError
from stopgo.hosts.mcp.wire import Id, Json, Oversize, request

_CONNECT_SECONDS = 10
_MAX_IDLE = 8
_IDLE_SECONDS = 2
"""Shorter than servers keep a connection, so that one is not closed as we write to it."""
_NO_SESSION = (400, 404, 410)
_HTTP_ERRORS = (OSError, ValueError, http.client.HTTPException)


class HttpTransport:
    """Sends messages to one server over HTTP, and passes its answers to the receiver."""

    def __init__(self, url: str, headers: Mapping[str, str], receiver: Receiver) -> None:
        self._url = _parsed(url)
        self._target = (self._url.path or "/") + (f"?{self._url.query}" if self._url.query else "")
        self._tls = ssl.create_default_context() if self._url.scheme == "https" else None
        self._headers = {"Accept": "application/json, text/event-stream", **headers}
        self._receiver = receiver
        self._version: Mapping[str, str] = {}
        self._idle: list[tuple[http.client.HTTPConnection, float]] = []
        self._open: dict[object, socket.socket] = {}
        self._closed = threading.Event()

    def send(self, message: Json, headers: Mapping[str, str], seconds: float) -> None:
        is_request = "method" in message and "id" in message
        key = message["id"] if is_request else object()
        connection = self._start("POST", jsonio.dumps(message), headers, seconds, key)
        if is_request:
            threading.Thread(target=self._await_answer, args=(connection, key), daemon=True).start()
            return
        with suppress(*_HTTP_ERRORS):
            self._drain(connection, key)

    def listen(self, headers: Mapping[str, str]) -> None:
        self._version = headers

        def read_stream() -> None:
            while not self._closed.is_set():
                with suppress(ServerError, *_HTTP_ERRORS):
                    connection = self._start("GET", None, headers, None, "listen")
                    if self._drain(connection, "listen") != 200:
                        return
                self._closed.wait(1)

        threading.Thread(target=read_stream, daemon=True).start()

    def abort(self, request_id: object) -> None:
        if open_socket := self._open.pop(request_id, None):
            with suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._closed.set()
        for key in list(self._open):
            self.abort(key)
        if "Mcp-Session-Id" in self._headers:
            with suppress(ServerError, *_HTTP_ERRORS):
                self._drain(self._start("DELETE", None, {}, 1, "end"), "end")
        while self._idle:
            self._idle.pop()[0].close()

    def _start(
        self, method: str, body: bytes | None, headers: Mapping[str, str], seconds: float | None, key: object
    ) -> http.client.HTTPConnection:
        try:
            connection = self._connection(min(seconds or _CONNECT_SECONDS, _CONNECT_SECONDS))
        except _HTTP_ERRORS as error:
            raise ServerError(f"cannot be reached ({error})", sent=False) from None
        try:
            connection.sock.settimeout(seconds)
            self._open[key] = connection.sock
            kind = {"Content-Type": "application/json"} if body else {}
            connection.request(method, self._target, body, {**self._headers, **kind, **headers})
        except _HTTP_ERRORS as error:
            self._open.pop(key, None)
            connection.close()
            raise ServerError(f"broke off the request ({type(error).__name__})") from None
        return connection

    def _connection(self, seconds: float) -> http.client.HTTPConnection:
        with suppress(IndexError):
            while True:
                connection, since = self._idle.pop()
                if time.monotonic() - since < _IDLE_SECONDS and not _has_input(connection.sock):
                    return connection
                connection.close()
        host = self._url.hostname or ""
        port = self._url.port
        connection = (
            http.client.HTTPSConnection(host, port, timeout=seconds, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(host, port, timeout=seconds)
        )
        connection.connect()
        return connection

    def _await_answer(self, connection: http.client.HTTPConnection, request_id: Id) -> None:
        try:
            connection.sock.settimeout(None)  # The caller enforces the timeout, by aborting.
            status = self._drain(connection, request_id, is_request=True)
        except _HTTP_ERRORS as error:
            self._receiver.failed(request_id, f"broke off its answer ({type(error).__name__})", sent=True)
            return
        # Nothing happens if the request has had its answer.
        why = "ended its stream with no answer" if status < 300 else f"answered HTTP {status}"
        self._receiver.failed(request_id, why, sent=status not in (400, 401, 403, 404, 405, 429))

    def _drain(self, connection: http.client.HTTPConnection, key: object, *, is_request: bool = False) -> int:
        """Hand each message of the answer to the receiver, and return the status."""
        reusable = False
        try:
            answer = connection.getresponse()
            if session := answer.getheader("Mcp-Session-Id"):
                self._headers["Mcp-Session-Id"] = session
            if is_request and self._is_session_lost(answer.status):
                self._headers.pop("Mcp-Session-Id", None)
                self._receiver.lost("ended the session", unsent=cast(Id, key))
                return answer.status
            kind = (answer.getheader("Content-Type") or "").lower()
            if kind.startswith("text/event-stream"):
                for data in read_events(cast(IO[bytes], answer)):
                    self._receiver.received(data, key)
            elif (body := answer.read(jsonio.MAX_BYTES + 1)) and kind.startswith("application/json"):
                if len(body) > jsonio.MAX_BYTES:
                    self._receiver.received(Oversize(body[:4096], b""))
                elif answer.status < 300 or b'"jsonrpc"' in body:
                    self._receiver.received(body)
            reusable = answer.isclosed() and connection.sock is not None
            return answer.status
        finally:
            if self._open.pop(key, None) and reusable and len(self._idle) < _MAX_IDLE:
                self._idle.append((connection, time.monotonic()))
            else:
                connection.close()

    def _is_session_lost(self, status: int) -> bool:
        """The specification says 404, and many servers say 400 or 410. A ping tells that from a bad request."""
        if status not in _NO_SESSION or "Mcp-Session-Id" not in self._headers:
            return False
        if status == 404:
            return True
        key = object()
        ping = jsonio.dumps(request("stopgo-ping", "ping"))
        try:
            return self._drain(self._start("POST", ping, self._version, _CONNECT_SECONDS, key), key) in _NO_SESSION
        except (ServerError, *_HTTP_ERRORS):
            return True


def read_events(stream: IO[bytes]) -> Iterator[bytes | Oversize]:
    """The data of each server-sent event. The stream is given up after one that is over the limit."""
    parts: list[bytes] = []
    size = 0
    while line := stream.readline(jsonio.MAX_BYTES + 16):
        line = line.rstrip(b"\r\n")
        if line.startswith(b"data:"):
            parts.append(line[5:].removeprefix(b" "))
            size += len(parts[-1]) + 1
            if size > jsonio.MAX_BYTES + 1:
                yield Oversize(parts[0][:4096], b"")
                return
        elif not line:
            if any(parts):
                yield b"\n".join(parts)
            parts = []
            size = 0


def _parsed(url: str) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username:
            return parts
    raise ServerError("needs a URL like https://host/mcp, with credentials under `headers`", sent=False)


def _has_input(open_socket: socket.socket) -> bool:
    poll = select.poll()
    poll.register(open_socket, select.POLLIN)
    return bool(poll.poll(0))
