"""Messages that servers start: notifications and, in legacy protocol versions, requests to the agent's host."""

import itertools
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from stopgo.core.permit import Permit
from stopgo.core.values import Call, Decision, Outcome, Result
from stopgo.hosts.mcp import wire
from stopgo.hosts.mcp.calls import GatewayCalls
from stopgo.hosts.mcp.connection import Connection, PendingRequest
from stopgo.hosts.mcp.transport import ServerError
from stopgo.hosts.mcp.upstream import Upstream
from stopgo.hosts.mcp.wire import Id, Json, RpcError
from stopgo.policy.tools import METHODS

MAX_QUESTIONS = 256
_REQUESTS = {"roots/list", "elicitation/create", "sampling/createMessage"}
_NOTIFICATIONS = {
    f"notifications/{name}"
    for name in (
        "progress", "message", "tools/list_changed", "prompts/list_changed", "resources/list_changed",
        "resources/updated", "elicitation/complete", "tasks/status", "subscriptions/acknowledged",
    )
}  # fmt: skip

Send = Callable[[Json, PendingRequest | None], None]
"""Sends a message to the agent, as part of the answer to that request if there is one."""


@dataclass(frozen=True)
class _Question:
    """A server's request that has been relayed to the agent's host, and awaits its answer."""

    upstream: Upstream
    connection: Connection
    id: Id
    decision: Decision | None


class Callbacks:
    """Relays servers' notifications and requests to the agent's host, and the host's answers back."""

    def __init__(self, calls: GatewayCalls, send: Send, before_asking: Callable[[], None]) -> None:
        self.modern = False
        """Whether the agent uses the modern protocol, where servers send no requests and notify only subscribers."""
        self._calls = calls
        self._send = send
        self._before_asking = before_asking
        self._ids = itertools.count(1)
        self._questions: dict[Id, _Question] = {}
        self._free_slots = threading.BoundedSemaphore(MAX_QUESTIONS)

    def from_server(
        self, upstream: Upstream, connection: Connection, message: Json, pending: PendingRequest | None
    ) -> None:
        method = message["method"]
        params = wire.object_at(message, "params")
        if "id" in message:
            self._withdraw(lambda question: bool(question.connection.gone), {})
            # Not on the reader's thread: judging it may need a lookup on this very server.
            if self._free_slots.acquire(blocking=False):
                threading.Thread(target=self._ask, args=(upstream, connection, message, pending), daemon=True).start()
        elif method == "notifications/cancelled":
            self._withdraw(lambda each: each.connection is connection and each.id == params.get("requestId"), params)
        elif method in _NOTIFICATIONS and (shown := self._calls.screen.notice(method, params)) is not None:
            self._notify(method, shown, pending)

    def from_agent(self, response: Json) -> None:
        if question := self._close(response.get("id", "")):
            if question.decision is not None:
                outcome = Outcome.SUCCESS if "result" in response else Outcome.UNKNOWN
                self._calls.finish(question.decision, Result(response.get("result")), outcome)
            _answer(question.upstream, question.connection, {**response, "id": question.id})

    def abandon(self) -> None:
        for our_id in list(self._questions):
            self.from_agent(wire.response(our_id, RpcError(wire.INTERNAL_ERROR, "The host has gone.")))

    def _withdraw(self, applies: Callable[[_Question], bool], params: Json) -> None:
        for our_id, question in list(self._questions.items()):
            if applies(question) and self._close(our_id):
                self._send(wire.request(None, "notifications/cancelled", {**params, "requestId": our_id}), None)

    def _notify(self, method: str, params: Json, pending: PendingRequest | None) -> None:
        if pending and pending.listener:
            pending.listener(method, params)
        elif wire.SUBSCRIPTION_KEY not in wire.object_at(params, "_meta"):
            self._send(wire.request(None, method, params or None), pending)
        elif not self.modern and method.endswith("list_changed"):
            self._send(wire.request(None, method), None)  # From the gateway's own subscription.

    def _ask(self, upstream: Upstream, connection: Connection, message: Json, pending: PendingRequest | None) -> None:
        method = message["method"]
        params = wire.object_at(message, "params")
        decision = None
        our_id = None
        try:
            if method == "ping":
                _answer(upstream, connection, wire.response(message["id"], {}))
                return
            if method not in _REQUESTS or self.modern:
                raise RpcError(wire.NO_METHOD, "stopgo does not relay this method.")
            self._before_asking()
            if method in METHODS:
                answer = self._calls.authorize(Call(method, params), upstream.name)
                decision = answer.decision
                if not isinstance(answer, Permit):
                    raise RpcError(wire.REFUSED, decision.message)
            our_id = next(self._ids)
            connection.questions.add(our_id)
            self._questions[our_id] = _Question(upstream, connection, message["id"], decision)
            # A question outlives a cancelled request, or its server would wait for ever.
            self._send(
                wire.request(our_id, method, params), None if pending and pending.cancelled.is_set() else pending
            )
        except Exception as error:
            refusal = error if isinstance(error, RpcError) else RpcError(wire.INTERNAL_ERROR, "stopgo failed.")
            _answer(upstream, connection, wire.response(message["id"], refusal))
        finally:
            if our_id is None:  # An open question keeps its slot until it is closed.
                self._free_slots.release()

    def _close(self, our_id: Id) -> _Question | None:
        question = self._questions.pop(our_id, None)
        if question:
            question.connection.questions.discard(our_id)
            self._free_slots.release()
        return question


def _answer(upstream: Upstream, connection: Connection, response: Json) -> None:
    with suppress(ServerError):
        connection.send(response, upstream.headers())
