"""One agent's connection to the gateway: messages in, messages out, whatever carries them."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from stopgo.core.errors import StopgoError
from stopgo.core.values import Call, Refused
from stopgo.gate.engine import Engine
from stopgo.gate.request import Setting
from stopgo.gate.telemetry import traced_from
from stopgo.gate.threads import spawn
from stopgo.hosts.mcp import wire
from stopgo.hosts.mcp.callbacks import Callbacks, Send
from stopgo.hosts.mcp.calls import Calls
from stopgo.hosts.mcp.connection import Flight
from stopgo.hosts.mcp.handshake import greeting_in, introduction
from stopgo.hosts.mcp.headers import check_parameters
from stopgo.hosts.mcp.methods import CACHEABLE, Methods
from stopgo.hosts.mcp.servers import Servers
from stopgo.hosts.mcp.subscriptions import Subscriptions
from stopgo.hosts.mcp.transport import ServerError
from stopgo.hosts.mcp.upstream import Greeting
from stopgo.hosts.mcp.wire import Json, RpcError
from stopgo.ledger.records import ServerDown

MAX_IN_FLIGHT = 512
_OPENINGS = ("initialize", "server/discover")
log = logging.getLogger("stopgo")


class Session:
    """`fatal` is told if the servers or the policy cannot be started. Nothing runs after that."""

    def __init__(
        self, engine: Engine, setting: Setting, servers: Servers, send: Send, fatal: Callable[[StopgoError], None]
    ) -> None:
        self._engine, self._servers, self._send, self._fatal = engine, servers, send, fatal
        self._principal = setting.principal
        setting = replace(setting, lookups=servers.look_up)
        self._calls = Calls(engine, setting, servers)
        self._subscriptions = Subscriptions(servers, self._calls, self._send_unasked)
        self._methods = Methods(engine, setting, servers, self._calls, self._subscriptions.listen).by_name
        self._callbacks = Callbacks(self._calls, self._send_unasked, self._before_asking)
        self._flights: dict[object, tuple[Flight, str]] = {}
        self._idle = threading.Condition()
        self._greeting: Greeting | None = None
        self.failure: StopgoError | None = None
        self._opening = threading.RLock()
        self._opened = threading.Event()
        self._opened.set()
        self._held: list[tuple[Flight, Json]] = []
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
                self._send(answer, Flight(answer["id"]))

    def take(self, message: Json) -> None:
        params = wire.object_at(message, "params")
        if "method" not in message:
            self._callbacks.from_agent(message)
        elif "id" not in message:
            self._notified(message["method"], params)
        else:
            self.start(Flight(message["id"]), message["method"], params)

    def cancel(self, request_id: object) -> None:
        if wire.is_id(request_id) and (found := self._flights.get(request_id)):
            found[0].cancel()

    def tools_changed(self) -> None:
        self._subscriptions.tools_changed()
        if self._greeting and not self._greeting.modern:
            self._send_unasked(wire.request(None, "notifications/tools/list_changed"), None)

    def drain(self) -> None:
        """Let calls in flight finish and be recorded. The agent has gone, so it can answer no question."""
        self._agent_ready.set()
        with self._idle:
            while self._flights:
                self._callbacks.abandon()
                for flight, method in self._flights.values():
                    if method == "subscriptions/listen":
                        flight.cancel()
                self._idle.wait(0.2)

    def abort(self, seconds: float) -> None:
        """Cancel the calls in flight, and wait for their outcomes to be recorded."""
        self._agent_ready.set()
        with self._idle:
            for flight, _ in self._flights.values():
                flight.cancel()
            self._idle.wait_for(lambda: not self._flights, seconds)

    @property
    def is_open(self) -> bool:
        """Whether a handshake has succeeded or a request is under way."""
        return self._greeting is not None or bool(self._flights)

    def _notified(self, method: str, params: Json) -> None:
        if method == "notifications/initialized":
            self._agent_ready.set()
        elif method == "notifications/cancelled":
            self.cancel(params.get("requestId"))
        elif method == "notifications/roots/list_changed":
            for upstream in self._servers.all:
                upstream.notify(method)

    def start(self, flight: Flight, method: str, params: Json) -> None:
        """Take a request. Its answer is sent with that flight."""
        assert flight.id is not None
        with self._idle:
            reused, full = flight.key in self._flights, len(self._flights) >= MAX_IN_FLIGHT
            if not reused and not full:
                self._flights[flight.key] = (flight, method)
        if reused:
            # With no id, or the agent would take this for the answer to its first request.
            self._send(wire.response(None, RpcError(wire.INVALID_REQUEST, f"The id {flight.id!r} is in use.")), flight)
            return
        if full:
            self._send(
                wire.response(
                    flight.id, RpcError(wire.INTERNAL_ERROR, f"Over {MAX_IN_FLIGHT} requests are in flight.")
                ),
                flight,
            )
            return
        # Noted here, in order of arrival: a request waits for the handshake that came before it.
        with self._idle:
            earlier = self._opened
            own = self._opened = threading.Event() if method in _OPENINGS else earlier
        if own is earlier and method != "ping":
            self._agent_ready.set()
        spawn(partial(self._work, flight, method, params, earlier, own))

    def _work(self, flight: Flight, method: str, params: Json, earlier: threading.Event, own: threading.Event) -> None:
        answer: Json | RpcError | None
        try:
            earlier.wait()
            with traced_from(flight.headers or {}, wire.object_at(params, "_meta")):
                answer = self._answer(flight, method, params)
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
        with self._idle:
            del self._flights[flight.key]
            if answer is not None and not flight.cancelled.is_set():
                self._send(wire.response(flight.id, answer), flight)
            self._idle.notify_all()
        own.set()
        if self.failure:
            self._fatal(self.failure)

    def _answer(self, flight: Flight, method: str, params: Json) -> Json | None:
        greeting = greeting_in(method, params)
        if method in _OPENINGS:
            return self._introduce(flight, greeting)
        if method == "ping" and not greeting.modern:
            return {}
        if method not in self._methods:
            raise RpcError(wire.NO_METHOD, "Method not found")
        self._open(greeting)
        if flight.headers is not None and method == "tools/call":
            check_parameters(flight.headers, self._schema_of(params.get("name")), params.get("arguments"))
        result = self._methods[method](method, params, flight)
        if not greeting.modern and result.get("resultType") == "input_required":
            raise ServerError(f"The server asks for input in a way that needs a host with MCP {wire.MODERN_VERSION}.")
        return result

    def _schema_of(self, name: object) -> object:
        """None for a tool that the agent is not shown, so that an error tells nothing of it."""
        if not isinstance(name, str) or not (found := self._servers.find_tool(name)):
            return None
        shown = self._engine.is_offered(self._principal, name, found[0].name)
        return found[0].tools.get(found[1], {}).get("inputSchema") if shown else None

    def _introduce(self, flight: Flight, greeting: Greeting) -> Json | None:
        with self._opening:
            if self._greeting and not self._greeting.modern:
                raise RpcError(wire.INVALID_REQUEST, "The session is already initialized.")
            if not greeting.modern:
                self._greeting = None
            self._open(greeting, flight)
            if greeting.modern:
                if not all(upstream.modern for upstream in self._servers.all):
                    raise RpcError(wire.NO_METHOD, "Method not found")
                return introduction(self._servers, greeting)
        with suppress(IndexError):
            return self._held.pop()[1]
        return None  # Already released, for a server that had a question.

    def _open(self, greeting: Greeting, asking: Flight | None = None) -> None:
        """Start the servers, read their tools, and check the policy against them."""
        with self._opening:
            if self.failure:
                raise self.failure
            if self._greeting:
                return
            probing = asking is not None and greeting.modern
            self._callbacks.modern = greeting.modern
            try:
                self._servers.greet(greeting, any_era=not probing)
                if asking and not probing:
                    self._held.append((asking, introduction(self._servers, greeting)))
                self._servers.refresh_all(retry=False)
                self._servers.require(every=probing)
                self._engine.policy.current()
            except StopgoError as error:
                if probing and isinstance(error, ServerError):
                    # The agent then falls back to `initialize`, as it would with such a server alone.
                    raise RpcError(wire.NO_METHOD, "Method not found") from None
                self._held.clear()
                self.failure = error
                raise
            self._greeting = greeting

    def _note_fault(self, text: str) -> None:
        with suppress(StopgoError):
            self._engine.ledger.note(ServerDown(), text)

    def _release_introduction(self) -> None:
        with suppress(IndexError):
            flight, result = self._held.pop()
            self._send(wire.response(flight.id, result), flight)

    def _before_asking(self) -> None:
        """`initialize` is answered once the policy has loaded, unless a server needs the agent before that."""
        while not self._agent_ready.is_set():
            self._release_introduction()
            self._agent_ready.wait(0.05)

    def _send_unasked(self, message: Json, flight: Flight | None) -> None:
        if self._agent_ready.is_set() and not (flight and flight.cancelled.is_set()):
            self._send(message, flight)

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
        request_id = None if bad.id in self._flights else bad.id
        name = wire.object_at(bad.hint, "params").get("name")
        if (
            bad.hint.get("method") == "tools/call"
            and isinstance(name, str)
            and request_id is not None
            and self._greeting
        ):
            # Recorded, since it is an attempt at a call, and counts toward the brake.
            answer = wire.error_result(
                self._calls.authorize(Call(name), None, Flight(request_id), bad.why).decision.message
            )
            answer |= {"resultType": "complete"} if self._greeting.modern else {}
        return wire.response(request_id, answer)
