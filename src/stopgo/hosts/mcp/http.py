"""A server over Streamable HTTP. No redirect is followed and no call is sent twice.

`http.client` is used directly, since cancelling a call means shutting its socket from another thread.
"""

import base64
import http.client
import select
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, cast
from urllib.parse import SplitResult, unquote, urlsplit

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.text import brief
from stopgo.hosts.mcp.secrets import Secrets
from stopgo.hosts.mcp.transport import Receiver, ServerError
from stopgo.hosts.mcp.wire import Id, Json, Oversize, request
from stopgo.identity.challenge import bearer_challenge
from stopgo.identity.remote import Credentials, Remote

_CONNECT_SECONDS = 10
_MAX_IDLE = 8
_IDLE_SECONDS = 2
"""Shorter than servers keep a connection, so that one is not closed as we write to it."""
_NO_SESSION = (400, 404, 410)
_HTTP_ERRORS = (OSError, ValueError, http.client.HTTPException)
_REPEATABLE = (
    "initialize",
    "server/discover",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
)
"""These change nothing, so one that gets 401 is sent once more with a new token."""


@dataclass
class _Exchange:
    """A request that has been sent, and what its answer says about its token."""

    connection: http.client.HTTPConnection
    token: str | None
    challenge: str = ""


class HttpTransport:
    """Sends messages to one server over HTTP, and passes its answers to the receiver."""

    def __init__(self, remote: Remote, credentials: Credentials, secrets: Secrets, receiver: Receiver) -> None:
        self._name = remote.name
        self._url = _parsed(remote.url)
        self._target = (self._url.path or "/") + (f"?{self._url.query}" if self._url.query else "")
        self._headers = {"Accept": "application/json, text/event-stream", **remote.headers}
        try:
            self._tls = remote.network.tls if self._url.scheme == "https" else None
            self._proxy = remote.network.proxy_for(remote.url)
        except StopgoError as error:
            raise ServerError(f"cannot be reached. {error}".removesuffix("."), sent=False) from None
        if self._proxy and not self._tls:
            self._target = f"http://{self._url.netloc}{self._target}"
            self._headers |= _proxy_headers(self._proxy)
        self._credentials = credentials
        self._secrets = secrets
        self._receiver = receiver
        self._version: Mapping[str, str] = {}
        self._idle: list[tuple[http.client.HTTPConnection, float]] = []
        self._open: dict[object, socket.socket] = {}
        self._closed = threading.Event()

    def send(self, message: Json, headers: Mapping[str, str], seconds: float) -> None:
        is_request = "method" in message and "id" in message
        key = message["id"] if is_request else object()
        start = partial(self._start, "POST", jsonio.dumps(message), headers, seconds, key)
        exchange = start()
        if is_request:
            again = start if message["method"] in _REPEATABLE else None
            threading.Thread(target=self._await_answer, args=(exchange, key, again), daemon=True).start()
            return
        with suppress(*_HTTP_ERRORS):
            self._drain(exchange, key)

    def listen(self, headers: Mapping[str, str]) -> None:
        self._version = headers

        def read_stream() -> None:
            while not self._closed.is_set():
                with suppress(ServerError, *_HTTP_ERRORS):
                    exchange = self._start("GET", None, headers, None, "listen")
                    if self._drain(exchange, "listen") != 200:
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
    ) -> _Exchange:
        token = self._token()
        try:
            connection = self._connection(min(seconds or _CONNECT_SECONDS, _CONNECT_SECONDS))
        except _HTTP_ERRORS as error:
            fix = ". For a private authority, set `ca_file`" if "CERTIFICATE_VERIFY_FAILED" in str(error) else ""
            raise ServerError(f"cannot be reached ({error}){fix}", sent=False) from None
        try:
            connection.sock.settimeout(seconds)
            self._open[key] = connection.sock
            kind = {"Content-Type": "application/json"} if body else {}
            bearer = {"Authorization": f"Bearer {token}"} if token else {}
            connection.request(method, self._target, body, {**self._headers, **kind, **headers, **bearer})
        except _HTTP_ERRORS as error:
            self._open.pop(key, None)
            connection.close()
            raise ServerError(f"broke off the request ({type(error).__name__})") from None
        return _Exchange(connection, token)

    def _token(self) -> str | None:
        try:
            token = self._credentials.token()
        except (StopgoError, OSError) as error:
            raise ServerError(f"has no token. {error}".removesuffix("."), sent=False) from None
        if token is None:
            return None
        self._secrets.notice_tokens(self._name, (token.value, *token.secrets))
        return token.value

    def _connection(self, seconds: float) -> http.client.HTTPConnection:
        with suppress(IndexError):
            while True:
                connection, since = self._idle.pop()
                if time.monotonic() - since < _IDLE_SECONDS and not _has_input(connection.sock):
                    return connection
                connection.close()
        host = self._url.hostname or ""
        port = self._url.port
        if self._proxy:
            host, port = self._proxy.hostname or "", self._proxy.port or 80
        connection = (
            http.client.HTTPSConnection(host, port, timeout=seconds, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(host, port, timeout=seconds)
        )
        if self._proxy and self._tls:
            connection.set_tunnel(self._url.hostname or "", self._url.port or 443, _proxy_headers(self._proxy))
        connection.connect()
        return connection

    def _await_answer(self, exchange: _Exchange, request_id: Id, again: Callable[[], _Exchange] | None) -> None:
        try:
            exchange.connection.sock.settimeout(None)  # The caller enforces the timeout, by aborting.
            status = self._drain(exchange, request_id, is_request=True)
        except _HTTP_ERRORS as error:
            self._receiver.failed(request_id, f"broke off its answer ({type(error).__name__})", sent=True)
            return
        why = "ended its stream with no answer" if status < 300 else f"answered HTTP {status}"
        if _is_about_token(status, exchange):
            try:
                fix = self._fix_for(status, exchange)
                if fix is None and again:
                    self._await_answer(again(), request_id, None)
                    return
                why += f". {fix or 'It refused its token, and the next request will use a new one'}"
            except ServerError as error:
                why = str(error)
            except (StopgoError, OSError) as error:
                why += f". {error}"
        # Nothing happens if the request has had its answer.
        self._receiver.failed(request_id, why.removesuffix("."), sent=status not in (400, 401, 403, 404, 405, 429))

    def _fix_for(self, status: int, exchange: _Exchange) -> str | None:
        """What a person must do about a refused token. None if a new one may work."""
        if status == 401:
            return self._credentials.refused(exchange.token)
        scopes = bearer_challenge(exchange.challenge).get("scope", "").split()
        return f"It needs the scopes {brief(scopes)}. {self._credentials.lacks(scopes)}"

    def _drain(self, exchange: _Exchange, key: object, *, is_request: bool = False) -> int:
        """Hand each message of the answer to the receiver, and return the status."""
        connection, reusable = exchange.connection, False
        try:
            answer = connection.getresponse()
            exchange.challenge = answer.getheader("WWW-Authenticate") or ""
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
                elif answer.status < 300 or (b'"jsonrpc"' in body and not _is_about_token(answer.status, exchange)):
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


def _is_about_token(status: int, exchange: _Exchange) -> bool:
    lacks_scope = status == 403 and bearer_challenge(exchange.challenge).get("error") == "insufficient_scope"
    return status == 401 or lacks_scope


def _proxy_headers(proxy: SplitResult) -> dict[str, str]:
    if proxy.username is None:
        return {}
    login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
    return {"Proxy-Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}


def _has_input(open_socket: socket.socket) -> bool:
    poll = select.poll()
    poll.register(open_socket, select.POLLIN)
    return bool(poll.poll(0))
