"""Judges the agent's requests, forwards each permitted one exactly as it was judged, and records its outcome."""

import secrets
import time
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from stopgo.core import jsonio
from stopgo.core.permit import Permit, Refusal
from stopgo.core.shapes import fold
from stopgo.core.values import Call, Decision, Outcome, Refused, Result
from stopgo.gate.engine import Engine
from stopgo.gate.request import CallRequest, RunContext
from stopgo.hosts.mcp import wire
from stopgo.hosts.mcp.connection import PendingRequest
from stopgo.hosts.mcp.screening import Screen
from stopgo.hosts.mcp.servers import Servers
from stopgo.hosts.mcp.transport import ServerError
from stopgo.hosts.mcp.upstream import Upstream
from stopgo.hosts.mcp.wire import Json, RpcError
from stopgo.policy.success import outcome_of_error
from stopgo.policy.tools import METHODS

if TYPE_CHECKING:
    from stopgo.hosts.mcp.staged import StagedCalls

ROUND_SECONDS = 600.0
"""How long a verdict holds while a server waits for the user's input."""
MAX_TASKS = 10_000
"""A session over HTTP can last for months. A task that is forgotten keeps its reservation."""
_ENVELOPE_KEYS = ("_meta", "task", "inputResponses", "requestState")
_INPUT_METHODS = ("elicitation/create", "roots/list", "sampling/createMessage")


@dataclass(frozen=True)
class _Permitted:
    """A permitted request, and where it goes."""

    permit: Permit
    upstream: Upstream
    method: str
    body: Json
    """The parameters to forward, made from the judged call."""

    @property
    def decision(self) -> Decision:
        return self.permit.decision


@dataclass(frozen=True)
class _Round:
    """A permitted call that waits for the user's input, and goes on when the agent sends our token back."""

    permitted: _Permitted
    asked: str
    state: object
    expires: float


class GatewayCalls:
    """Takes each request that needs a verdict through the gate, to its server, and back."""

    def __init__(self, engine: Engine, run_context: RunContext, servers: Servers) -> None:
        self._engine = engine
        self._run_context = run_context
        self._servers = servers
        servers.ask = self._look_up
        self.screen = Screen(engine)
        self._rounds: dict[str, _Round] = {}
        self._tasks: dict[str, _Permitted] = {}
        self._unsettled: set[str] = set()

    def authorize(
        self, call: Call, server: str | None, pending: PendingRequest | None = None, parse_error: str | None = None
    ) -> Permit | Refusal:
        ref = None if pending is None else str(pending.id)[:200]
        request = CallRequest(call, ref, server, parse_error, handoff="take")
        return self._engine.authorize(self._run_context, request, pending.cancelled if pending else None)

    def finish(self, decision: Decision, result: Result, outcome: Outcome | None = None) -> None:
        self._engine.finish(decision, result, outcome)

    def call(self, method: str, params: Json, pending: PendingRequest) -> Json:
        """Raises Refused, RpcError or ServerError."""
        body = {key: value for key, value in params.items() if key not in _ENVELOPE_KEYS}
        carried = {key: params[key] for key in ("_meta", "task") if isinstance(params.get(key), dict)}
        # Answers without our token make a new call, which is judged and counted as one.
        if "inputResponses" in params:
            carried["inputResponses"] = params["inputResponses"]
        if params.get("requestState") is not None:
            earlier = self._resume(params.get("requestState"), jsonio.digest([method, body]))
            permitted = earlier.permitted
            if earlier.state is not None:
                carried["requestState"] = earlier.state
        elif method != "tools/call":
            permitted = self._permit_method(method, body, pending)
        elif (held := self._held_for_review(body, pending)) is not None:
            return held
        else:
            permitted = self._permit_tool(body, pending)
            if self._is_staged(permitted.decision.call.tool):
                return self._call_staged(permitted, carried, pending)
        try:
            with self.screen.errors(permitted.decision):
                result = permitted.upstream.forward(permitted.permit, method, permitted.body | carried, pending)
        except (RpcError, ServerError) as error:
            # An earlier round may have had its effect, whatever became of this one.
            is_first_round = params.get("requestState") is None
            outcome = self._outcome_of(permitted, error) if is_first_round else Outcome.UNKNOWN
            self.finish(permitted.decision, Result(str(error), is_error=True), outcome)
            raise
        return self._conclude(permitted, result, body, pending)

    def task(self, method: str, params: Json, pending: PendingRequest) -> Json:
        """`tasks/*`, for the tasks that calls through this gateway have made."""
        if method == "tasks/list":
            upstreams = dict.fromkeys(permitted.upstream for permitted in list(self._tasks.values()))
            listed = (task for upstream in upstreams for task in upstream.list_all(method, "tasks", pending))
            return {
                "tasks": [self.screen.task(None, task) for task in listed if str(task.get("taskId")) in self._tasks]
            }
        task_id = params.get("taskId")
        if not isinstance(task_id, str) or task_id not in self._tasks:
            raise RpcError(wire.INVALID_PARAMS, "No call through this gateway made that task.")
        permitted = self._tasks[task_id]
        if method == "tasks/update":
            self._deny_if_halted(permitted)
        kept: Json = {key: params[key] for key in ("taskId", "inputResponses", "_meta") if key in params}
        with self.screen.errors(permitted.decision):
            result = permitted.upstream.request(method, kept, pending)
        self._check_input_requests(permitted, result)
        final = result if method == "tasks/result" else result.get("result")
        if isinstance(final, dict) and task_id in self._unsettled:
            self._unsettled.discard(task_id)
            self._record_result(permitted, final)
        if method == "tasks/result":
            return self.screen.result(permitted.decision, result)
        return self.screen.task(permitted.decision, result)

    def _outcome_of(self, permitted: _Permitted, error: RpcError | ServerError) -> Outcome:
        if isinstance(error, ServerError):
            return Outcome.UNKNOWN if error.sent else Outcome.FAILURE
        return outcome_of_error(self._engine.policy.last_good(), permitted.decision.call.tool, error.body)

    def _is_staged(self, tool: str) -> bool:
        return self._engine.policy.last_good().is_staged(tool)

    def _staged_calls(self) -> "StagedCalls":
        from stopgo.hosts.mcp.staged import StagedCalls  # Imported late: most gateways never load the sandbox.

        return StagedCalls(self._engine, self._run_context)

    def _held_for_review(self, body: Json, pending: PendingRequest) -> Json | None:
        """The answer to a staged call whose changes already await a reviewer."""
        name = body.get("name")
        if not isinstance(name, str) or not self._is_staged(name):
            return None
        return self._staged_calls().repeat_of(Call(name, body.get("arguments") or {}), pending)

    def _call_staged(self, permitted: _Permitted, carried: Json, pending: PendingRequest) -> Json:
        params = permitted.body | {"_meta": carried.get("_meta", {})}
        with self.screen.errors(permitted.decision):
            result = self._staged_calls().call(permitted.permit, permitted.upstream, params, pending)
        return self.screen.result(permitted.decision, result)

    def _look_up(self, tool: str, upstream: Upstream, params: Json, seconds: float) -> Json:
        if self._is_staged(tool):
            return self._staged_calls().look_up(upstream, params, seconds)
        return upstream.look_up(params, seconds)

    def _permit_tool(self, body: Json, pending: PendingRequest) -> _Permitted:
        name = body.get("name")
        arguments = body.get("arguments")
        if not isinstance(name, str):
            raise RpcError(wire.INVALID_PARAMS, "`name` must be a string.")
        odd = [key for key in body if key not in ("name", "arguments") and fold(key) in ("name", "arguments")]
        parse_error = None
        if name in METHODS:
            parse_error = "that is the name of a method, not of a tool"
        elif odd:
            parse_error = f"`{odd[0]}` differs from `{fold(odd[0])}` only in case"
        found = self._servers.find_tool(name)
        call = Call(name, {} if arguments is None else arguments)
        permit = self.authorize(call, found and found[0].name, pending, parse_error).require()
        decision = permit.decision
        if found is None:
            self.finish(decision, Result("No server offers the tool.", is_error=True), Outcome.FAILURE)
            raise ServerError(f"No server offers `{name}` now.", sent=False)
        # A server can tell no arguments from an empty object of them.
        sent = {} if arguments is None else {"arguments": decision.call.arguments}
        return _Permitted(permit, found[0], "tools/call", {"name": found[1], **sent})

    def _permit_method(self, method: str, body: Json, pending: PendingRequest) -> _Permitted:
        target = wire.object_at(body, "ref") if method == "completion/complete" else body
        by_name = method == "prompts/get" or target.get("type") == "ref/prompt"
        address = target.get("name" if by_name else "uri")
        if not isinstance(address, str):
            raise RpcError(wire.INVALID_PARAMS, "The request names no prompt or resource.")
        found = self._servers.split(address) if by_name else (self._servers.owner_of(address), address)
        if found is None:
            raise RpcError(wire.INVALID_PARAMS, "No server has that prompt.")
        self._servers.refresh(found[0])
        permit = self.authorize(Call(method, body), found[0].name, pending).require()
        judged = dict(permit.decision.call.arguments)
        if by_name:
            judged |= {"name": found[1]} if target is body else {"ref": {**target, "name": found[1]}}
        return _Permitted(permit, found[0], method, judged)

    def _resume(self, token: object, asked: str) -> _Round:
        """A call that takes several rounds is judged and counted once. Each token is ours, and works once."""
        earlier = self._rounds.pop(token, None) if isinstance(token, str) else None
        if earlier is None or earlier.asked != asked or time.monotonic() > earlier.expires:
            raise RpcError(
                wire.INVALID_PARAMS, "`requestState` is used, expired, or for another call. Call again without it."
            )
        self._deny_if_halted(earlier.permitted)
        return earlier

    def _deny_if_halted(self, permitted: _Permitted) -> None:
        if self._engine.ledger.halts.reason(self._run_context.run, self._run_context.principal):
            raise Refused(self.authorize(permitted.decision.call, permitted.upstream.name).decision)

    def _conclude(self, permitted: _Permitted, result: Json, body: Json, pending: PendingRequest) -> Json:
        task_id = (result if result.get("resultType") == "task" else wire.object_at(result, "task")).get("taskId")
        if result.get("resultType") == "input_required":
            try:
                self._check_input_requests(permitted, result)
            except (Refused, ServerError) as error:
                self.finish(permitted.decision, Result(str(error), is_error=True), Outcome.UNKNOWN)
                raise
            now = time.monotonic()
            token = secrets.token_urlsafe(24)
            for old in [key for key, waiting in list(self._rounds.items()) if waiting.expires < now]:
                self._rounds.pop(old, None)
            self._rounds[token] = _Round(
                permitted, jsonio.digest([permitted.method, body]), result.get("requestState"), now + ROUND_SECONDS
            )
            return {**self.screen.task(None, result), "requestState": token}
        if isinstance(task_id, str):
            # Of two calls with one task id, the first stays running and keeps its reservation.
            self._tasks[task_id] = permitted
            self._unsettled.add(task_id)
            for old in list(self._tasks)[:-MAX_TASKS]:
                self._tasks.pop(old, None)
                self._unsettled.discard(old)
            return self.screen.task(permitted.decision, result)
        if self._can_answer_first(permitted):
            pending.last_step = partial(self._record_result, permitted, result)
        else:
            self._record_result(permitted, result)
        return self.screen.result(permitted.decision, result)

    def _can_answer_first(self, permitted: _Permitted) -> bool:
        """Whether the answer may be sent before the outcome is recorded.

        It may not if a verdict can depend on the outcome, or if a hook judged the call and will record one too.
        """
        policy = self._engine.policy.last_good()
        return not permitted.permit.is_taken_over and not policy.needs_outcome_of(permitted.decision.call.tool)

    def _record_result(self, permitted: _Permitted, result: Json) -> None:
        if permitted.method != "tools/call":
            self.finish(permitted.decision, Result(result), Outcome.SUCCESS)
        else:
            whole = "content" in result or "structuredContent" in result or result.get("isError") is True
            self.finish(permitted.decision, wire.tool_result(result), None if whole else Outcome.UNKNOWN)

    def _check_input_requests(self, permitted: _Permitted, result: Json) -> None:
        for asked in wire.object_at(result, "inputRequests").values():
            method = asked.get("method") if isinstance(asked, dict) else None
            if method not in _INPUT_METHODS:
                raise ServerError(
                    f"Server `{permitted.upstream.name}` asked for input of a kind that stopgo does not relay."
                )
            if method in METHODS:
                permit = self.authorize(
                    Call(method, wire.object_at(asked, "params")), permitted.upstream.name
                ).require()
                self.finish(permit.decision, Result("Passed to the host."), Outcome.UNKNOWN)
