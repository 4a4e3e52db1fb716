"""One MCP session over HTTP. It chooses the open response that carries each message to the client."""

import itertools
import logging
import threading
from collections import deque
from collections.abc import Callable

from stopgo.core.errors import StopgoError
from stopgo.gate.request import RunContext
from stopgo.hosts.http.backends import Backends
from stopgo.hosts.http.messages import Problem
from stopgo.hosts.http.pool import PoolMember
from stopgo.hosts.http.streams import Outbox
from stopgo.hosts.mcp import wire
from stopgo.hosts.mcp.connection import PendingRequest
from stopgo.hosts.mcp.session import Session
from stopgo.hosts.mcp.wire import Id, Json

MAX_BACKLOG = 64
_LOG = "notifications/message"
log = logging.getLogger("stopgo")


class Exchange(PendingRequest):
    """A pending request, with the HTTP response that will carry its answer."""

    def __init__(self, request_id: Id, outbox: Outbox) -> None:
        super().__init__(request_id)
        self.outbox = outbox
        self.progress_token: object = None
        self.wants_logs = False

    def cancel(self) -> None:
        super().cancel()
        self.outbox.close()


class Channel(PoolMember):
    """One session of a legacy protocol version, or all of one token's requests in the modern, sessionless one."""

    def __init__(
        self, run_context: RunContext, token: str, backends: Backends, end: Callable[["Channel"], None], *, modern: bool
    ) -> None:
        super().__init__(run_context.principal, expendable=not modern)
        self.token, self.modern = token, modern
        self._end = end
        self._closed = False
        self._exchanges: list[Exchange] = []
        self._listener: Outbox | None = None
        self._backlog: deque[Json] = deque(maxlen=MAX_BACKLOG)
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()
        engine, self._servers = backends.new()
        self.session = Session(engine, run_context, self._servers, self._send, self._failed)

    def start(self, exchange: Exchange, method: str, params: Json) -> None:
        if self.modern:
            # Several clients may hold one token, and each numbers its requests and progress from 1.
            meta = params["_meta"]
            exchange.key = exchange
            exchange.wants_logs = wire.META + "logLevel" in meta
            if meta.get("progressToken") is not None:
                exchange.progress_token = meta["progressToken"]
                params = {**params, "_meta": {**meta, "progressToken": f"stopgo-{next(self._numbers)}"}}
        with self._lock:
            if self._closed:
                raise Problem(503 if self.modern else 404, "The session has ended.")
            self._exchanges = [each for each in self._exchanges if not each.outbox.closed] + [exchange]
            if method != "initialize":
                self._send_backlog(exchange.outbox)
        self.session.start(exchange, method, params)

    def listen(self, outbox: Outbox) -> None:
        """A new stream takes the place of the last, which may be dead without our knowing."""
        with self._lock:
            if self._listener:
                self._listener.close()
            self._listener = outbox
            self._send_backlog(outbox)
            if self._closed:
                outbox.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for exchange in self._exchanges:
                ended = "The session has ended. A call may have run: check before you repeat it."
                exchange.outbox.put(wire.response(exchange.id, wire.RpcError(wire.INTERNAL_ERROR, ended)))
            if self._listener:
                self._listener.close()
        self.session.abort(2)
        self._servers.close()

    def _failed(self, error: StopgoError) -> None:
        log.error("%s", error)
        self._end(self)

    def _send(self, message: Json, pending: PendingRequest | None) -> None:
        if isinstance(pending, Exchange):
            if message.get("method") == "notifications/progress" and pending.progress_token is not None:
                message = {**message, "params": {**message["params"], "progressToken": pending.progress_token}}
            if pending.outbox.put(message) or self.modern or "method" not in message:
                return
        with self._lock:
            if not any(outbox.put(message) for outbox in self._outboxes_for(message)) and not self.modern:
                self._backlog.append(message)

    def _outboxes_for(self, message: Json) -> list[Outbox]:
        """Where to try a message of no known request. A stdio server does not say which request caused one."""
        exchanges = [each for each in reversed(self._exchanges) if not each.outbox.closed]
        if self.modern:
            asking = [each.outbox for each in exchanges if each.wants_logs]
            return asking if message["method"] == _LOG and len(asking) == 1 else []
        answers = [each.outbox for each in exchanges]
        listener = [self._listener] if self._listener else []
        return answers + listener if "id" in message or message["method"] == _LOG else listener + answers

    def _send_backlog(self, outbox: Outbox) -> None:
        while self._backlog and outbox.put(self._backlog[0]):
            self._backlog.popleft()
