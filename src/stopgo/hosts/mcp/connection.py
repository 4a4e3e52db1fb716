"""JSON-RPC with one running server: our own ids, deadlines and cancellation."""

import itertools
import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue

from stopgo.hosts.mcp import wire
from stopgo.hosts.mcp.secrets import Secrets
from stopgo.hosts.mcp.transport import Receiver, ServerError, Transport
from stopgo.hosts.mcp.wire import Id, Json

MAX_CALL_SECONDS = 3600.0
"""Progress keeps a call alive, but not for ever."""
MAX_WARNINGS = 20
log = logging.getLogger("stopgo")


class Cancelled(ServerError):
    """The agent gave up the request."""


class Silent(ServerError):
    """The server is there, and has not answered in time."""


class PendingRequest:
    """A request from the agent, from its arrival to its answer."""

    def __init__(self, request_id: Id | None = None, listener: Callable[[str, Json], None] | None = None) -> None:
        self.id = request_id
        self.key: object = request_id
        """Unique among the session's open requests."""
        self.headers: Mapping[str, str] | None = None
        """The HTTP headers, where they must mirror the body."""
        self.listener = listener
        """Takes the request's notifications in place of the agent."""
        self.last_step: Callable[[], None] | None = None
        """Records the outcome, if the answer need not wait for that."""
        self.cancelled = threading.Event()
        self.wakers: list[Callable[[], None]] = []

    def cancel(self) -> None:
        self.cancelled.set()
        for waker in list(self.wakers):
            waker()


@dataclass
class _Waiter:
    """One of our requests to the server, until it is answered."""

    pending: PendingRequest | None
    progress_token: object
    heard: float = field(default_factory=time.monotonic)
    answer: Json | ServerError | None = None
    _woken: SimpleQueue[None] = field(default_factory=SimpleQueue)  # An Event costs several times as much.

    def wake(self) -> None:
        self._woken.put(None)

    def sleep(self, seconds: float) -> bool:
        """Whether it was woken."""
        try:
            self._woken.get(timeout=seconds)
        except Empty:
            return False
        return True


Handler = Callable[["Connection", Json, PendingRequest | None], None]
"""Takes a server's request or notification, and the agent's request that it belongs to, if that is known."""


class Connection:
    """Requests to one server, each matched with its answer."""

    def __init__(self, name: str, connect: Callable[[Receiver], Transport], secrets: Secrets, handler: Handler) -> None:
        self.name = name
        self.gone: str | None = None
        self.questions: set[object] = set()
        """What the server is waiting for from the agent's side. Until then, silence is not a timeout."""
        self._secrets = secrets
        self._handler = handler
        self._ids = itertools.count(1)
        self._warnings = itertools.count(1)
        self._waiters: dict[Id, _Waiter] = {}
        try:
            self.transport = connect(self)
        except ServerError as error:
            raise self._error(str(error), sent=False) from None

    def request(
        self,
        method: str,
        params: Json,
        headers: Mapping[str, str],
        seconds: float,
        pending: PendingRequest | None = None,
    ) -> Json:
        """The result. Raises RpcError for the server's error, and ServerError for no answer.

        For the agent's requests `seconds` is a limit on silence, and for our own on the whole.
        """
        request_id = next(self._ids)
        waiter = self._waiters[request_id] = _Waiter(pending, wire.object_at(params, "_meta").get("progressToken"))
        try:
            if pending:
                pending.wakers.append(waiter.wake)
                if pending.cancelled.is_set():
                    raise Cancelled("The request was cancelled.", sent=False)
            self.send(wire.request(request_id, method, params), headers, min(seconds, MAX_CALL_SECONDS))
            self._wait(waiter, seconds)
        finally:
            del self._waiters[request_id]
        if isinstance(waiter.answer, dict):
            return wire.result_in(waiter.answer)
        if waiter.answer:
            raise waiter.answer
        self._give_up(request_id, method, headers)
        if pending and pending.cancelled.is_set():
            raise Cancelled("The request was cancelled.")
        raise Silent(f"Server `{self.name}` gave no answer in {seconds:g} s.")

    def send(self, message: Json, headers: Mapping[str, str], seconds: float = 5) -> None:
        try:
            if self.gone:
                raise ServerError(self.gone, sent=False)
            self.transport.send(message, headers, seconds)
        except ServerError as error:
            raise self._error(str(error), sent=error.sent) from None

    def close(self) -> None:
        self.lost("was shut down")
        self.transport.close()

    def received(self, data: bytes | wire.Oversize, stream: object = None) -> None:
        try:
            message = self._secrets.scrub(wire.parse(data))
        except wire.BadMessage as bad:
            self._refuse(bad, oversize=isinstance(data, wire.Oversize))
            return
        if "method" in message:
            self._handler(self, message, self._owner(wire.object_at(message, "params"), stream))
        elif (waiter := self._waiters.get(message.get("id", ""))) and waiter.answer is None:
            waiter.answer = message
            waiter.wake()

    def failed(self, request_id: Id, why: str, *, sent: bool) -> None:
        if (waiter := self._waiters.get(request_id)) and waiter.answer is None:
            waiter.answer = self._error(why, sent=sent)
            waiter.wake()

    def lost(self, why: str, *, unsent: Id | None = None) -> None:
        self.gone = self.gone or why  # Set first, so that a thread that is woken reconnects.
        self._fail_all(why, unsent)

    def _refuse(self, bad: wire.BadMessage, *, oversize: bool) -> None:
        why = self._secrets.scrub(f"sent a message that stopgo refuses: {bad.why}")
        if (count := next(self._warnings)) <= MAX_WARNINGS:
            ending = " No more are reported." if count == MAX_WARNINGS else ""
            log.warning("Server `%s` %s.%s", self.name, why, ending)
        if bad.id is not None and (bad.is_response or len(bad.hint) == 1):
            self.failed(bad.id, why, sent=True)
        elif oversize and "method" not in bad.hint:
            self._fail_all(why)

    def _fail_all(self, why: str, unsent: Id | None = None) -> None:
        for request_id in list(self._waiters):
            self.failed(request_id, why, sent=request_id != unsent)

    def _owner(self, params: Json, stream: object) -> PendingRequest | None:
        subscription = wire.object_at(params, "_meta").get(wire.SUBSCRIPTION_KEY)
        token = params.get("progressToken")
        waiters = list(self._waiters.items())
        for request_id, waiter in waiters:
            if request_id == subscription or (token is not None and waiter.progress_token == token):
                waiter.heard = time.monotonic()
                return waiter.pending
        return next((waiter.pending for request_id, waiter in waiters if request_id == stream), None)

    def _wait(self, waiter: _Waiter, seconds: float) -> None:
        started = time.monotonic()
        while not waiter.sleep(min(seconds, 0.25)):
            now = time.monotonic()
            if self.questions and waiter.pending:
                waiter.heard = now
            if now - waiter.heard >= seconds or now - started >= max(seconds, MAX_CALL_SECONDS):
                return

    def _give_up(self, request_id: Id, method: str, headers: Mapping[str, str]) -> None:
        if method not in ("initialize", "server/discover"):
            notice = wire.request(None, "notifications/cancelled", {"requestId": request_id})
            version = {key: value for key, value in headers.items() if key == "MCP-Protocol-Version"}
            with suppress(ServerError):
                self.send(notice, {**version, "Mcp-Method": notice["method"]}, 1)
        self.transport.abort(request_id)

    def _error(self, why: str, *, sent: bool = True) -> ServerError:
        return ServerError(self._secrets.scrub(f"Server `{self.name}` {why}."), sent=sent)
