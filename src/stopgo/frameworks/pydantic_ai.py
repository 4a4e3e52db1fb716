"""Guards Pydantic AI: `Agent(..., capabilities=[Guard(gate)])`."""

import asyncio
import copy
import inspect
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import Any

from stopgo.frameworks._packages import needs, private, unsupported

with needs("pydantic-ai-slim>=2.82"):
    from pydantic_ai import AgentRunResult, CallToolsNode, DeferredToolRequests, ModelRequestNode, RunContext
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ToolFailed
    from pydantic_ai.messages import (
        ModelRequest,
        ModelResponse,
        NativeToolCallPart,
        SystemPromptPart,
        ToolCallPart,
        ToolReturn,
        ToolReturnPart,
        UserPromptPart,
    )
    from pydantic_ai.models import ModelRequestContext
    from pydantic_ai.tools import ToolDefinition
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset
    from pydantic_ai.toolsets.combined import _CombinedToolsetTool
    from pydantic_ai.toolsets.function import FunctionToolsetTool
    from pydantic_graph import End

from stopgo.core.values import Call, Decision, Withheld
from stopgo.frameworks._arguments import aliased, judged, problem_in
from stopgo.frameworks._bridge import Bridge, ToolRequest, notice, pauses
from stopgo.hosts.library import Gate

__all__ = ["Guard"]

_PACKAGE = "pydantic-ai-slim"
_LEAD_TO_OTHER_TOOLS = ("tool-search", "capability-load")


class Guard(AbstractCapability[Any]):
    """Judges each tool call of an agent. `ungated` names the tools that may run where stopgo cannot see them."""

    def __init__(self, gate: Gate, *, ungated: Collection[str] = ()) -> None:
        self._bridge = Bridge(gate, "pydantic-ai", ungated)
        self._closed: set[str | None] = set()
        self._wrapped: set[str] = set()
        """The names of the tools in this run's `_Gated`."""

    async def for_run(self, ctx: RunContext[Any]) -> "Guard":
        own = copy.copy(self)
        own._wrapped = set()
        return own

    @classmethod
    def get_serialization_name(cls) -> None:
        """A gate cannot come from an agent's spec."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        # `wrap_tool_execute` would be too early: other capabilities change arguments, and hide errors, inside it.
        return _Gated(toolset, self._bridge, self._wrapped)

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Any
    ) -> Any:
        """Judges the tools that another capability's wrapper adds, which pass through no `_Gated`."""
        if self._is_added(tool_def):
            tool = private(_PACKAGE, ctx.tool_manager, "tools")[tool_def.name]
            return await _call(self._bridge, tool_def.name, args, ctx, tool, lambda: handler(args))
        return await handler(args)

    async def before_run(self, ctx: RunContext[Any]) -> None:
        await asyncio.to_thread(self._bridge.record_prompts, ctx.conversation_id, _prompts(ctx))

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        for native in request_context.model_request_parameters.native_tools:
            if native.kind != "tool_search":
                self._bridge.cannot_gate(native.kind, "the model's provider runs it")
        for tool_def in filter(self._is_added, request_context.model_request_parameters.function_tools):
            _declare(self._bridge, tool_def.name, tool_def)
        # A rejected call reaches no toolset, so a rejection is read from the call's result.
        for part in request_context.messages[-1].parts if request_context.messages else ():
            if isinstance(part, ToolReturnPart) and part.outcome == "denied":
                await asyncio.to_thread(self._rejected, ctx.conversation_id, part)
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        for part in response.parts:
            if isinstance(part, NativeToolCallPart) and part.tool_kind not in _LEAD_TO_OTHER_TOOLS:
                self._bridge.provider_ran(part.tool_name)
        return response

    async def before_output_process(self, ctx: RunContext[Any], *, output_context: Any, output: Any) -> Any:
        name = output_context.function_name
        if name and self._bridge.is_ruled_on(name):
            self._bridge.cannot_gate(name, "the policy names it, and it is an output function here, not a tool")
        return output

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        # `ModelRetry` would not do: it comes before the turn's other calls have run, and uses up the application's
        # retries.
        is_last = isinstance(node, CallToolsNode) and isinstance(result, End)
        if not is_last or isinstance(result.data.output, DeferredToolRequests):
            return result
        if message := await self._bridge.close_async(ctx.conversation_id, result.data.output):
            return ModelRequestNode(ModelRequest([UserPromptPart(message)]))
        self._closed.add(ctx.run_id)
        return result

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        if ctx.run_id in self._closed:
            self._closed.discard(ctx.run_id)
        elif not isinstance(result.output, DeferredToolRequests):  # A streamed answer has already gone out.
            await self._bridge.close_async(ctx.conversation_id, result.output, can_return=False)
        return result

    def _is_added(self, tool_def: ToolDefinition) -> bool:
        return tool_def.name not in self._wrapped and tool_def.tool_kind not in _LEAD_TO_OTHER_TOOLS

    def _rejected(self, conversation: str | None, part: ToolReturnPart) -> None:
        if (pause := self._bridge.pause_of(part.tool_call_id, conversation)) is not None:
            self._bridge.answer(pause, approves=False, why=str(part.content))


@dataclass
class _Gated(WrapperToolset[Any]):
    """The agent's own tools, each behind the gate."""

    bridge: Bridge
    names: set[str]

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await super().get_tools(ctx)
        for name, tool in tools.items():
            _declare(self.bridge, name, tool.tool_def)
        self.names.clear()
        self.names.update(tools)
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        inner = super().call_tool
        return await _call(self.bridge, name, tool_args, ctx, tool, lambda: inner(name, tool_args, ctx, tool))


def _declare(bridge: Bridge, name: str, tool_def: ToolDefinition) -> None:
    if tool_def.kind == "external":
        bridge.cannot_gate(name, "it runs outside the agent")
    bridge.declare(name, tool_def.parameters_json_schema)


async def _call(
    bridge: Bridge,
    name: str,
    arguments: dict[str, Any],
    ctx: RunContext[Any],
    tool: ToolsetTool[Any],
    execute: Callable[[], Awaitable[Any]],
) -> Any:
    bridge.declare(name, tool.tool_def.parameters_json_schema)  # Another agent may have a tool of this name.
    whole, fields = _parameters_of(tool)
    try:
        given = arguments[whole] if whole else aliased(arguments, fields)
        request = ToolRequest(Call(name, judged(given)), ctx.tool_call_id, ctx.conversation_id)
    except Exception as error:
        request = ToolRequest(Call(name), ctx.tool_call_id, ctx.conversation_id, problem_in(error))
    pause = None

    def judge() -> Decision:
        nonlocal pause
        pause = bridge.pause_of(request.ref, request.conversation) if ctx.tool_call_approved else None
        return bridge.judge(request) if pause is None else bridge.resume(request, pause)

    decision = await bridge.off_loop(judge)
    if pauses(decision, pause):
        raise ApprovalRequired({"stopgo": notice(decision)})
    if not decision.permitted:
        raise ToolFailed(decision.message)
    try:
        with bridge.running(decision, (ApprovalRequired, CallDeferred)):
            value = await execute()
        returned = value.return_value if isinstance(value, ToolReturn) else value
        await asyncio.to_thread(bridge.finish, decision, returned)
        return await bridge.shown(decision, value)
    except Withheld as withheld:
        raise ToolFailed(str(withheld)) from None
    except ApprovalRequired:
        bridge.release(decision, "The tool asked for approval. It is judged again when it resumes.")
        raise


def _parameters_of(tool: ToolsetTool[Any]) -> tuple[str | None, dict[str, Any]]:
    """The name of the function's only parameter if the schema shows that model's fields, and the function's fields.

    Without them, a value would be judged as absent, and so as its default.
    """
    while isinstance(tool, _CombinedToolsetTool):
        tool = private(_PACKAGE, tool, "source_tool")
    if not isinstance(tool, FunctionToolsetTool):
        return None, {}
    call = inspect.unwrap(private(_PACKAGE, tool, "call_func"), stop=inspect.ismethod)
    if not inspect.ismethod(call):
        raise unsupported(_PACKAGE, f"the tool `{tool.tool_def.name}` does not show its function's parameters")
    return private(_PACKAGE, call.__self__, "single_arg_name"), private(_PACKAGE, call.__self__, "parameter_fields")


def _prompts(ctx: RunContext[Any]) -> list[str]:
    contents = [] if ctx.prompt is None else [ctx.prompt]
    last = ctx.messages[-1] if ctx.messages and not contents else None
    # Beside a tool's result, a "user" part is that tool's output.
    if isinstance(last, ModelRequest) and all(
        isinstance(part, UserPromptPart | SystemPromptPart) for part in last.parts
    ):
        contents = [part.content for part in last.parts if isinstance(part, UserPromptPart)]
    return [
        content if isinstance(content, str) else "\n".join(item for item in content if isinstance(item, str))
        for content in contents
    ]
