"""Handles the messages of one agent's connection to the gateway, over any transport."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from weakref import WeakSet

from stopgo.core.errors import StopgoError
from stopgo.core.values import Call, Refused
from stopgo.gate.engine import Engine
from stopgo.gate.request import RunContext
from stopgo.gate.telemetry import traced_from
from stopgo.gate.threads import spawn
from stopgo.hosts.mcp import wire
from stopgo.hosts.mcp.callbacks import Callbacks, Send
from stopgo.hosts.mcp.calls import GatewayCalls
from stopgo.hosts.mcp.connection import PendingRequest
from stopgo.hosts.mcp.handshake import client_info_in, introduction
from stopgo.hosts.mcp.headers import check_parameters
from stopgo.hosts.mcp.methods import CACHEABLE, Methods
from stopgo.hosts.mcp.servers import Servers
from stopgo.hosts.mcp.subscriptions import Subscriptions
from stopgo.hosts.mcp.transport import ServerError
from stopgo.hosts.mcp.upstream import ClientInfo
from stopgo.hosts.mcp.wire import Json, RpcError
from stopgo.ledger.records import ServerDown
from stopgo.policy.compiled import Policy

MAX_IN_FLIGHT = 512
_HANDSHAKES = ("initialize", "server/discover")
_announced: WeakSet[Engine] = WeakSet()
"""The engines whose names have been checked. One may serve many sessions."""
log = logging.getLogger("stopgo")


def check_named_tools(policy: Policy, run_context: RunContext, servers: Servers) -> None:
    """Check the tools of `--scope`. Without a lock they are known only once every server has listed its own."""
    if run_context.named_tools and policy.source.lock is None:
        from stopgo.gate.scope.start import check_tools

        listed = {tool.server for tool in servers.tools().values()}
        if all(upstream.name in listed for upstream in servers.all):
            check_tools(run_context.named_tools, policy.inputs, policy.source)


class Session:
    """One agent's requests, each answered in a thread of its own.

    `fatal` is called if the servers or the policy cannot be started. Nothing runs after that. With `answers_first`, an
    outcome that no verdict depends on is recorded just after its answer is sent, and before the next request starts.
    """

    def __init__(
        self,
        engine: Engine,
        run_context: RunContext,
        servers: Servers,
        send: Send,
        fatal: Callable[[StopgoError], None],
        *,
        answers_first: bool = False,
    ) -> None:
        self._answers_first = answers_first
        self._engine = engine
        self._servers = servers
        self._send = send
        self._fatal = fatal
        run_context = replace(run_context, lookups=servers.look_up, stages=True)
        self._run_context = run_context
        self._calls = GatewayCalls(engine, run_context, servers)
        self._subscriptions = Subscriptions(servers, self._calls, self._send_unasked)
        self._methods = Methods(engine, run_context, servers, self._calls, self._subscriptions.listen).by_name
        self._callbacks = Callbacks(self._calls, self._send_unasked, self._before_asking)
        self._open_requests: dict[object, tuple[PendingRequest, str]] = {}
        self._idle = threading.Condition()
        self._client_info: ClientInfo | None = None
        self.failure: StopgoError | None = None
        self._opening = threading.RLock()
        self._opened = threading.Event()
        self._opened.set()
        self._held: list[tuple[PendingRequest, Json]] = []
        self._agent_ready = threading.Event()
        servers.on_tools = engine.policy.offer
        servers.on_fault = self._note_fault
        servers.is_accepted = lambda tool: engine.policy.is_accepted(engine.policy.last_good(), tool)
        for upstream in servers.all:
            upstream.listener = self._callbacks.from_server

    def receive(self, data: bytes | wire.Oversize) -> None:
        """Take one message. Requests are answered from threads of their own."""
        try:
            self.take(wire.parse(data))
        except wire.BadMessage as bad:
            if answer := self.refuse_unread(bad):
                self._send(answer, PendingRequest(answer["id"]))

    def take(self, message: Json) -> None:
        params = wire.object_at(message, "params")
        if "method" not in message:
            self._callbacks.from_agent(message)
        elif "id" not in message:
            self._notified(message["method"], params)
        else:
            self.start(PendingRequest(message["id"]), message["method"], params)

    def cancel(self, request_id: object) -> None:
        if wire.is_id(request_id) and (found := self._open_requests.get(request_id)):
            found[0].cancel()

    def tools_changed(self) -> None:
        self._subscriptions.tools_changed()
        if self._client_info and not self._client_info.modern:
            self._send_unasked(wire.request(None, "notifications/tools/list_changed"), None)

    def drain(self) -> None:
        """Let running calls finish and be recorded. The agent has gone, so it can answer no question."""
        self._agent_ready.set()
        with self._idle:
            while self._open_requests:
                self._callbacks.abandon()
                for pending, method in self._open_requests.values():
                    if method == "subscriptions/listen":
                        pending.cancel()
                self._idle.wait(0.2)

    def abort(self, seconds: float) -> None:
        """Cancel the running calls, and wait for their outcomes to be recorded."""
        self._agent_ready.set()
        with self._idle:
            for pending, _ in self._open_requests.values():
                pending.cancel()
            self._idle.wait_for(lambda: not self._open_requests, seconds)

    @property
    def is_open(self) -> bool:
        """Whether a handshake has succeeded or a request is under way."""
        return self._client_info is not None or bool(self._open_requests)

    def _notified(self, method: str, params: Json) -> None:
        if method == "notifications/initialized":
            self._agent_ready.set()
        elif method == "notifications/cancelled":
            self.cancel(params.get("requestId"))
        elif method == "notifications/roots/list_changed":
            for upstream in self._servers.all:
                upstream.notify(method)

    def start(self, pending: PendingRequest, method: str, params: Json) -> None:
        """Take a request. Its answer is sent along with `pending`."""
        assert pending.id is not None
        with self._idle:
            reused = pending.key in self._open_requests
            full = len(self._open_requests) >= MAX_IN_FLIGHT
            if not reused and not full:
                self._open_requests[pending.key] = (pending, method)
        if reused:
            # Sent with no id, or the agent would take this for the answer to its first request.
            self._send(
                wire.response(None, RpcError(wire.INVALID_REQUEST, f"The id {pending.id!r} is in use.")), pending
            )
            return
        if full:
            self._send(
                wire.response(
                    pending.id, RpcError(wire.INTERNAL_ERROR, f"Over {MAX_IN_FLIGHT} requests are in flight.")
                ),
                pending,
            )
            return
        # Noted here, in order of arrival: a request waits for the handshake that came before it.
        with self._idle:
            earlier = self._opened
            own = self._opened = threading.Event() if method in _HANDSHAKES else earlier
        if own is earlier and method != "ping":
            self._agent_ready.set()
        spawn(partial(self._work, pending, method, params, earlier, own))

    def _work(
        self, pending: PendingRequest, method: str, params: Json, earlier: threading.Event, own: threading.Event
    ) -> None:
        answer: Json | RpcError | None
        try:
            earlier.wait()
            with traced_from(pending.headers or {}, wire.object_at(params, "_meta")):
                answer = self._answer(pending, method, params)
        except RpcError as error:
            answer = error
        except (Refused, StopgoError) as error:
            answer = self._stopped(method, error)
        except Exception:
            log.exception("A request failed.")
            answer = RpcError(wire.INTERNAL_ERROR, "stopgo failed. Its log says why.")
        if isinstance(answer, dict) and wire.VERSION_KEY in wire.object_at(params, "_meta"):
            # A cached read would go round the gate.
            uncached = {"ttlMs": 0, "cacheScope": "private"} if method in CACHEABLE else {}
            answer = {"resultType": "complete", **answer, **uncached}
        # With other requests open, record now: their outcomes can share a commit only outside the lock.
        if not self._answers_first or len(self._open_requests) > 1:
            _run_last_step(pending)
        with self._idle:
            del self._open_requests[pending.key]
            if answer is not None and not pending.cancelled.is_set():
                self._send(wire.response(pending.id, answer), pending)
            _run_last_step(pending)
            self._idle.notify_all()
        own.set()
        if self.failure:
            self._fatal(self.failure)

    def _answer(self, pending: PendingRequest, method: str, params: Json) -> Json | None:
        client_info = client_info_in(method, params)
        if method in _HANDSHAKES:
            return self._introduce(pending, client_info)
        if method == "ping" and not client_info.modern:
            return {}
        if method not in self._methods:
            raise RpcError(wire.NO_METHOD, "Method not found")
        self._open(client_info)
        if pending.headers is not None and method == "tools/call":
            check_parameters(pending.headers, self._schema_of(params.get("name")), params.get("arguments"))
        result = self._methods[method](method, params, pending)
        if not client_info.modern and result.get("resultType") == "input_required":
            raise ServerError(f"The server asks for input in a way that needs a host with MCP {wire.MODERN_VERSION}.")
        return result

    def _schema_of(self, name: object) -> object:
        """None for a tool that the agent is not shown, so that an error tells nothing of it."""
        if not isinstance(name, str) or not (found := self._servers.find_tool(name)):
            return None
        shown = self._engine.is_offered(self._run_context, name, found[0].name)
        return found[0].tools.get(found[1], {}).get("inputSchema") if shown else None

    def _introduce(self, pending: PendingRequest, client_info: ClientInfo) -> Json | None:
        with self._opening:
            if self._client_info and not self._client_info.modern:
                raise RpcError(wire.INVALID_REQUEST, "The session is already initialized.")
            if not client_info.modern:
                self._client_info = None
            self._open(client_info, pending)
            if client_info.modern:
                if not all(upstream.modern for upstream in self._servers.all):
                    raise RpcError(wire.NO_METHOD, "Method not found")
                return introduction(self._servers, client_info)
        with suppress(IndexError):
            return self._held.pop()[1]
        return None  # Already released, for a server that had a question.

    def _open(self, client_info: ClientInfo, asking: PendingRequest | None = None) -> None:
        """Start the servers, read their tools, and check the policy against them."""
        with self._opening:
            if self.failure:
                raise self.failure
            if self._client_info:
                return
            probing = asking is not None and client_info.modern
            self._callbacks.modern = client_info.modern
            try:
                self._servers.initialize(client_info, any_version=not probing)
                if asking and not probing:
                    self._held.append((asking, introduction(self._servers, client_info)))
                self._servers.refresh_all(retry=False)
                self._servers.require(every=probing)
                check_named_tools(self._engine.policy.current(), self._run_context, self._servers)
            except StopgoError as error:
                if probing and isinstance(error, ServerError):
                    # The agent then falls back to `initialize`, as it would with such a server alone.
                    raise RpcError(wire.NO_METHOD, "Method not found") from None
                self._held.clear()
                self.failure = error
                raise
            self._client_info = client_info
            if self._engine.policy.source.may_be_unbound and self._engine not in _announced:
                _announced.add(self._engine)
                spawn(self._announce_unbound)

    def _announce_unbound(self) -> None:
        self._agent_ready.wait()  # So that reading large tables does not slow the handshake.
        from stopgo.gate.binding.checks import announce_unbound

        announce_unbound(self._engine, self._run_context)

    def _note_fault(self, text: str) -> None:
        with suppress(StopgoError):
            self._engine.ledger.note(ServerDown(), text)

    def _release_introduction(self) -> None:
        with suppress(IndexError):
            pending, result = self._held.pop()
            self._send(wire.response(pending.id, result), pending)

    def _before_asking(self) -> None:
        """`initialize` is answered once the policy has loaded, unless a server needs the agent before that."""
        while not self._agent_ready.is_set():
            self._release_introduction()
            self._agent_ready.wait(0.05)

    def _send_unasked(self, message: Json, pending: PendingRequest | None) -> None:
        if self._agent_ready.is_set() and not (pending and pending.cancelled.is_set()):
            self._send(message, pending)

    def _stopped(self, method: str, error: Exception) -> Json | RpcError:
        text = str(error) if isinstance(error, Refused) else f"stopgo: {error}"
        if isinstance(error, ServerError) and method == "tools/call":
            text += " The call may have run: check before you repeat it." if error.sent else " The call did not run."
        if method == "tools/call":
            return wire.error_result(text)
        return RpcError(wire.REFUSED if isinstance(error, Refused) else wire.INTERNAL_ERROR, text)

    def refuse_unread(self, bad: wire.BadMessage) -> Json | None:
        """The response to a message that could not be read. None if it was itself a response."""
        if bad.is_response:
            self._callbacks.from_agent(wire.response(bad.id, bad))
            return None
        answer: Json | RpcError = bad
        request_id = None if bad.id in self._open_requests else bad.id
        name = wire.object_at(bad.hint, "params").get("name")
        if (
            bad.hint.get("method") == "tools/call"
            and isinstance(name, str)
            and request_id is not None
            and self._client_info
        ):
            # Recorded, since it is an attempt at a call, and counts toward the run's budgets.
            answer = wire.error_result(
                self._calls.authorize(Call(name), None, PendingRequest(request_id), bad.why).decision.message
            )
            answer |= {"resultType": "complete"} if self._client_info.modern else {}
        return wire.response(request_id, answer)


def _run_last_step(pending: PendingRequest) -> None:
    step, pending.last_step = pending.last_step, None
    if step is None:
        return
    try:
        step()
    except Exception:
        log.exception("An outcome was not recorded.")
