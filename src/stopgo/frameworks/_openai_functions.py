"""Guards the OpenAI Agents SDK's function tools, which include MCP tools and agents used as tools."""

import asyncio
import copy
import inspect
import json
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from agents import (
    Agent,
    FunctionTool,
    RunContextWrapper,
    ToolApprovalItem,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolOriginType,
    function_tool,
)
from agents._tool_identity import get_function_tool_lookup_key_for_tool
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.tool import _FailureHandlingFunctionToolInvoker, get_function_tool_origin
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval

from stopgo.core.values import Call, Decision, Outcome, Result, Withheld
from stopgo.frameworks._arguments import aliased, judged, problem_in
from stopgo.frameworks._bridge import Bridge, ToolRequest
from stopgo.frameworks._openai_calls import Calls, Prepare
from stopgo.frameworks._packages import private, unsupported
from stopgo.hosts.mcp.wire import tool_result

PACKAGE = "openai-agents"


@dataclass
class _Ending:
    """How a call ended. The SDK knows this, but leaves it out of the tool's output."""

    error: Exception | None = None
    from_server: Result | None = None


_ending: ContextVar[_Ending | None] = ContextVar("stopgo_ending", default=None)


def gated_function(bridge: Bridge, tool: FunctionTool) -> FunctionTool:
    """A guarded copy of the tool. The original is kept, since an unguarded agent may share it."""
    gate = _Function(bridge, tool)
    gated = copy.copy(tool)
    gated.needs_approval = gate.needs_approval
    gated.on_invoke_tool = gate.invoke
    gated.tool_input_guardrails = [*(tool.tool_input_guardrails or ()), ToolInputGuardrail(gate.guardrail, "stopgo")]
    return gated


def agent_in(tool: Any) -> Agent[Any] | None:
    """The agent that a tool from `as_tool` runs."""
    if not isinstance(tool, FunctionTool):
        return None
    agent = private(PACKAGE, tool, "_agent_instance")
    if isinstance(agent, Agent):
        return agent
    if agent or private(PACKAGE, tool, "_is_agent_tool") or _origin_of(tool) is ToolOriginType.AGENT_AS_TOOL:
        raise unsupported(PACKAGE, f"the tool `{tool.name}` does not show the agent that it runs")
    return None


def check_sdk() -> None:
    """Check the SDK's private attributes on known tools. If it hid them, any tool would look written by hand."""

    def probe(value: int) -> int:
        return value

    agent: Agent[Any] = Agent("probe")
    if agent_in(agent.as_tool("probe", "")) is not agent:
        raise unsupported(PACKAGE, "a tool from `as_tool` does not show the agent that it runs")
    if not all(_parser_in(_invoker_in(function_tool(probe).on_invoke_tool))):
        raise unsupported(PACKAGE, "`function_tool` does not show the arguments that it passes")


class _Function:
    """The approval check, the guardrail and the invoker that guard one function tool."""

    def __init__(self, bridge: Bridge, tool: FunctionTool) -> None:
        self._bridge = bridge
        self._tool = tool
        self._calls = Calls(bridge, tool.qualified_name)
        self._invoke = copy.copy(tool).on_invoke_tool  # The copy has an invoker of its own, which can be watched.
        invoker = _invoker_in(self._invoke)
        self._parse, self._schema = _parser_in(invoker)
        if invoker:
            _watch_errors(invoker)
        server_ref = private(PACKAGE, tool, "_mcp_server_ref")
        if _origin_of(tool) is ToolOriginType.MCP and not server_ref:
            raise unsupported(PACKAGE, f"the MCP tool `{tool.name}` does not show its server")
        if server := server_ref and server_ref():
            _watch_server(server)

    async def needs_approval(self, context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> bool:
        sent = json.dumps(arguments)
        own = await evaluate_function_tool_approval(self._tool, context, sent, call_id)
        return await self._calls.should_pause(
            call_id, sent, self._prepare(call_id, sent), app_pauses=own.outcome != "invoke"
        )

    async def guardrail(self, data: Any) -> ToolGuardrailFunctionOutput:
        """A rejection is the SDK's only way to say that a function did not run."""
        context = data.context
        call_id, sent = context.tool_call_id, _normalised(context.tool_arguments)
        approved = self._is_approved(context)
        if self._calls.is_pausing(call_id, sent) and not approved:  # The SDK can run guardrails before it pauses too.
            return ToolGuardrailFunctionOutput.allow()
        held = await self._calls.verdict(call_id, sent, self._prepare(call_id, sent), approved=approved)
        if held.decision.permitted:
            return ToolGuardrailFunctionOutput.allow()
        return ToolGuardrailFunctionOutput.reject_content(held.decision.message, held.decision)

    async def invoke(self, context: ToolContext[Any], arguments: str) -> Any:
        private(PACKAGE, context, "_function_tool_arguments")  # Without it, setting it below would pin nothing.
        call_id, sent = context.tool_call_id, _normalised(arguments)
        held = await self._calls.start(call_id, sent, self._prepare(call_id, sent), approved=self._is_approved(context))
        decision = held.decision
        ending = _Ending()
        if not decision.permitted:
            return decision.message
        if self._parse:
            context._function_tool_arguments = replace(held.prepared, arguments=arguments)
        else:
            arguments = json.dumps(held.prepared)
        token = _ending.set(ending)
        try:
            with self._bridge.running(decision):
                value = await self._invoke(context, arguments)
            suspended = self._is_suspended(context)
            await asyncio.to_thread(self._finish, decision, value, ending, suspended)
            return value if suspended else await self._bridge.shown(decision, value)
        except Withheld as withheld:
            return str(withheld)
        finally:
            _ending.reset(token)

    def _finish(self, decision: Decision, value: Any, ending: _Ending, suspended: bool) -> None:
        if suspended:
            self._bridge.release(decision, "The agent paused. Its call is judged again when it resumes.")
        elif ending.error:
            error = Result(f"{type(ending.error).__name__}: {ending.error}", is_error=True)
            self._bridge.finish(decision, error, Outcome.UNKNOWN)
        elif self._tool._mcp_server_ref:
            self._bridge.finish(decision, ending.from_server or value, None if ending.from_server else Outcome.UNKNOWN)
        else:
            self._bridge.finish(decision, value)

    def _prepare(self, call_id: str, sent: str) -> Prepare:
        def prepare() -> tuple[ToolRequest, Any]:
            name = self._calls.name
            self._bridge.declare(name, self._tool.params_json_schema)  # Another agent may have a tool of this name.
            try:
                prepared = self._parse(sent, name) if self._parse else json.loads(sent)
                return ToolRequest(Call(name, judged(self._named(prepared))), call_id), prepared
            except Exception as error:
                return ToolRequest(Call(name), call_id, parse_error=problem_in(error)), None

        return prepare

    def _named(self, prepared: Any) -> Any:
        if not (schema := self._schema):
            return prepared
        signature = schema.signature
        signature = signature.replace(parameters=list(signature.parameters.values())[schema.takes_context :])
        bound = signature.bind(*prepared.args, **prepared.kwargs)
        bound.apply_defaults()
        return aliased(bound.arguments, schema.params_pydantic_model.model_fields)

    def _is_approved(self, context: ToolContext[Any]) -> bool:
        if not (isinstance(context.agent, Agent) and context.tool_call):
            return False
        # An approval belongs to one agent's call, and is not found by the tool's name alone.
        name = self._tool.name
        key = get_function_tool_lookup_key_for_tool(self._tool)
        where: dict[str, Any] = {"tool_namespace": context.tool_namespace, "tool_lookup_key": key}
        item = ToolApprovalItem(context.agent, context.tool_call, name, **where)
        return context.get_approval_status(name, context.tool_call_id, current_invocation=item, **where) is True

    def _is_suspended(self, context: ToolContext[Any]) -> bool:
        if not (self._tool._is_agent_tool and context.tool_call):
            return False
        nested = peek_agent_tool_run_result(context.tool_call, scope_id=get_agent_tool_state_scope(context))
        return bool(nested and nested.interruptions)


def _origin_of(tool: FunctionTool) -> ToolOriginType | None:
    origin = get_function_tool_origin(tool)
    return origin.type if origin else None


def _invoker_in(invoke: Any) -> Any:
    """The SDK's wrapper that turns an exception into text. None for a tool that was written by hand."""
    while hasattr(invoke, "_invoke"):
        invoke = invoke._invoke
    return invoke if isinstance(invoke, _FailureHandlingFunctionToolInvoker) else None


def _parser_in(invoker: Any) -> tuple[Any, Any]:
    """What validates a `@function_tool`'s arguments, and its schema. The SDK offers no other way to them."""
    if invoker is None or not hasattr(private(PACKAGE, invoker, "_invoke_tool_impl"), "__agents_prepare_arguments__"):
        return None, None
    inner = inspect.getclosurevars(invoker._invoke_tool_impl).nonlocals
    if not {"_prepare_arguments", "schema"} <= inner.keys():
        raise unsupported(PACKAGE, "`function_tool` does not show the arguments that it passes")
    return inner["_prepare_arguments"], inner["schema"]


def _normalised(arguments: str) -> str:
    """The arguments as `needs_approval` sees them: parsed, and written out again."""
    try:
        return json.dumps(json.loads(arguments or "{}"))
    except (ValueError, RecursionError):
        return arguments


def _watch_errors(invoker: Any) -> None:
    """Record a tool's exception, which the SDK turns into ordinary text."""
    handled = private(PACKAGE, invoker, "_on_handled_error")

    def recording(tool: FunctionTool, error: Exception, *rest: Any) -> None:
        if ending := _ending.get():
            ending.error = error
        handled(tool, error, *rest)

    invoker._on_handled_error = recording


def _watch_server(server: Any) -> None:
    """Record an MCP server's whole result, since the SDK drops its `isError`."""
    call_tool = server.call_tool

    async def recording(*args: Any, **kwargs: Any) -> Any:
        result = await call_tool(*args, **kwargs)
        if ending := _ending.get():
            ending.from_server = tool_result(result.model_dump(mode="json", by_alias=True, exclude_none=True))
        return result

    if not getattr(server, "_stopgo_watched", False):
        server.call_tool = recording
        server._stopgo_watched = True
