"""Handles one connection to the broker, which carries one request."""

import hashlib
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import h11

from stopgo.core.values import Outcome, Result
from stopgo.sandbox.broker.answers import head_of
from stopgo.sandbox.broker.dial import Resolver, dial
from stopgo.sandbox.broker.grants import Decide, Grants, RequestRefused
from stopgo.sandbox.broker.headers import is_opaque, reply_headers, request_headers
from stopgo.sandbox.broker.plan import Plan, plan_for
from stopgo.sandbox.broker.scrub import Scrubber
from stopgo.sandbox.broker.targets import Malformed
from stopgo.sandbox.broker.tunnel import Relay
from stopgo.sandbox.broker.wire import CHUNK, Peer, Sockets

_IN_MEMORY = 1 << 20
_LINGER_SECONDS = 1.0
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


class _Withheld(Exception):
    """The reply cannot be passed on."""


class Exchange:
    """Reads one request, asks the gate about it, forwards it if it is permitted, and records the outcome."""

    def __init__(
        self,
        connection: socket.socket,
        sockets: Sockets,
        grants: Grants,
        decide: Decide,
        resolve: Resolver,
        told: Callable[[str], object],
    ) -> None:
        self._told = told
        self._sockets = sockets
        self._grants = grants
        self._decide = decide
        self._resolve = resolve
        self._limits = limits = grants.limits
        now = time.monotonic()
        self._deadline = now + limits.total_seconds
        self._agent = Peer(connection, serving=True, idle=limits.idle_seconds, deadline=now + limits.head_seconds)
        self._request: h11.Request | None = None
        self._method = ""
        self._asked = "(not readable)"
        self._result: dict[str, Any] = {}
        self._outcome = Outcome.FAILURE  # It becomes unknown once something may have been sent.

    def run(self) -> None:
        try:
            # The body is read whole before the verdict, so that an approval is for these bytes and no others.
            with SpooledTemporaryFile(_IN_MEMORY) as body:
                self._serve(body)
        except RequestRefused as refusal:
            self._answer(403, str(refusal))
        self._linger()

    def _serve(self, body: IO[bytes]) -> None:
        facts: dict[str, Any] = {}
        try:
            request = self._agent.next()
            if not isinstance(request, h11.Request):
                return
            self._agent.deadline = self._deadline
            self._request = request
            self._method = request.method.decode()
            facts = {"method": self._method[:40], "target": request.target.decode()[:2000]}
            plan = plan_for(request, self._grants)
            facts = plan.facts
            self._asked = f"{plan.method} {plan.address.authority}{plan.path}"[:300]
            digest = "" if plan.not_granted else self._read_body(request, body)
        except (Malformed, h11.RemoteProtocolError, OSError) as error:
            if self._agent.received:
                parse_error = (
                    str(error) if isinstance(error, Malformed) else "it is not a whole, well-formed HTTP request"
                )
                self._decide(facts, parse_error)
            return
        passage = self._decide({**facts, "body_bytes": body.tell(), "body_sha256": digest}, None)
        try:
            if plan.not_granted:  # No rule can permit a request that has no grant.
                raise RequestRefused(f"stopgo: deny. {plan.not_granted}")
            connection = dial(plan, self._resolve, self._sockets, self._grants)
            if plan.method == "CONNECT":
                self._tunnel(connection)
            else:
                self._forward(connection, request, plan, body)
        except RequestRefused as refusal:
            self._result["error"] = str(refusal)
            raise
        except (OSError, h11.ProtocolError, _Withheld) as error:
            self._result["error"] = cause = _cause(error)
            status = 504 if isinstance(error, TimeoutError) else 502
            self._answer(status, f"stopgo: the request to {plan.address.host} failed: {cause}.")
        finally:
            passage.finish(Result(self._result, self._outcome is Outcome.FAILURE), self._outcome)

    def _read_body(self, request: h11.Request, body: IO[bytes]) -> str:
        limit = self._limits.request_bytes
        digest = hashlib.sha256()
        too_large = Malformed(f"its body is over the broker's limit of {limit:,} bytes")
        if int(dict(request.headers).get(b"content-length", 0)) > limit:
            raise too_large
        if self._agent.http.they_are_waiting_for_100_continue:
            self._agent.send(h11.InformationalResponse(status_code=100, headers=[], reason="Continue"))
        while isinstance(event := self._agent.next(), h11.Data):
            if body.tell() + len(event.data) > limit:
                raise too_large
            body.write(event.data)
            digest.update(event.data)
        return digest.hexdigest() if body.tell() else ""

    def _tunnel(self, connection: socket.socket) -> None:
        self._agent.send(h11.Response(status_code=200, headers=[], reason="Connection established"))
        self._outcome = Outcome.UNKNOWN
        relay = Relay(self._agent.connection, connection, self._limits, self._deadline)
        relay.run(self._agent.http.trailing_data[0])
        self._result |= relay.bytes
        if relay.error:
            self._result["error"] = relay.error
        else:
            self._outcome = Outcome.SUCCESS

    def _forward(self, connection: socket.socket, request: h11.Request, plan: Plan, body: IO[bytes]) -> None:
        server = Peer(connection, serving=False, idle=self._limits.idle_seconds, deadline=self._deadline)
        head = h11.Request(method=plan.method, target=plan.target, headers=request_headers(request, plan, body.tell()))
        self._outcome = Outcome.UNKNOWN
        server.send(head)
        body.seek(0)
        # A server may answer and hang up before it has read the body. Its answer is still wanted.
        with suppress(ConnectionError, ssl.SSLEOFError):
            while data := body.read(CHUNK):
                server.send(h11.Data(data))
            server.send(h11.EndOfMessage())
        while isinstance(reply := server.next(), h11.InformationalResponse):
            pass
        if not isinstance(reply, h11.Response):
            raise _Withheld("the server sent no reply")
        self._result["status"] = status = reply.status_code
        self._pass_on(server, reply, plan)
        if status < 400:
            self._outcome = Outcome.SUCCESS
        elif status < 500:
            self._outcome = Outcome.FAILURE
        else:  # After a server's own error, the request may or may not have taken effect.
            self._outcome = Outcome.UNKNOWN

    def _pass_on(self, server: Peer, reply: h11.Response, plan: Plan) -> None:
        secrets = plan.route.secrets if plan.route else ()
        if secrets and is_opaque(reply):
            raise _Withheld("the reply is compressed or encoded, so the credential cannot be scrubbed from it")
        limit = self._limits.reply_bytes
        scrubber = Scrubber(secrets)
        self._start(reply.status_code, reply_headers(reply, plan.route, scrubber))
        self._result["received"] = 0
        while isinstance(event := server.next(), h11.Data):
            self._result["received"] += len(event.data)
            if self._result["received"] > limit:
                raise _Withheld(f"the reply is over the broker's limit of {limit:,} bytes")
            self._write(scrubber.feed(bytes(event.data)))
        self._write(scrubber.end())
        self._agent.send(h11.EndOfMessage())

    def _start(self, status: int, headers: list[tuple[bytes, bytes]]) -> None:
        self._agent.send(h11.Response(status_code=status, headers=headers, reason=_PHRASES.get(status, "")))

    def _write(self, data: bytes) -> None:
        if data:
            self._agent.send(h11.Data(data))

    def _answer(self, status: int, text: str) -> None:
        """Sends the broker's own reply.

        If the server's reply has already begun, it is cut off, which a client can tell.
        """
        self._told(f"{text}\n  The request to the sandbox's broker: {self._asked}")
        text += "\n"
        self._agent.deadline = time.monotonic() + self._limits.head_seconds
        with suppress(OSError, h11.LocalProtocolError):
            self._agent.send(head_of(status, text, self._request))
            self._write(b"" if self._method == "HEAD" else text.encode())
            self._agent.send(h11.EndOfMessage())

    def _linger(self) -> None:
        """Drains the socket. Closing it with unread bytes resets the connection, and the client may miss a refusal."""
        connection = self._agent.connection
        until = time.monotonic() + _LINGER_SECONDS
        with suppress(OSError):
            connection.shutdown(socket.SHUT_WR)
            connection.settimeout(_LINGER_SECONDS)
            while time.monotonic() < until and connection.recv(CHUNK):
                pass


def _cause(error: Exception) -> str:
    if isinstance(error, h11.ProtocolError):  # Its message quotes the reply, which may contain the credential.
        return "the reply broke off or is not well-formed HTTP"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message})"
    return getattr(error, "strerror", None) or str(error)
