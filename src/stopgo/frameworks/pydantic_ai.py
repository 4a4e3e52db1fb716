"""Pydantic AI: `Agent(..., capabilities=[Guard(gate)])`."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from stopgo.frameworks._packages import needs

with needs("pydantic-ai-slim>=2.82"):
    from pydantic_ai import AgentRunResult, CallToolsNode, DeferredToolRequests, ModelRequestNode, RunContext
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ToolFailed
    from pydantic_ai.messages import ModelRequest, SystemPromptPart, ToolReturn, ToolReturnPart, UserPromptPart
    from pydantic_ai.models import ModelRequestContext
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset
    from pydantic_graph import End

from stopgo.core.values import Call, Decision, Withheld
from stopgo.frameworks._arguments import aliased, judged, problem_in, with_defaults
from stopgo.frameworks._bridge import Bridge, Request, notice, pauses
from stopgo.gate.library import Gate

__all__ = ["Guard"]


class Guard(AbstractCapability[Any]):
    """Judges each tool call of an agent. `ungated` names the tools that may run where stopgo cannot see them."""

    def __init__(self, gate: Gate, *, ungated: Collection[str] = ()) -> None:
        self._bridge = Bridge(gate, "pydantic-ai", ungated)
        self._closed: set[str | None] = set()

    @classmethod
    def get_serialization_name(cls) -> None:
        """A gate cannot come from an agent's spec."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        # Not `wrap_tool_execute`: other capabilities change arguments, and hide errors, inside that.
        return _Gated(toolset, self._bridge)

    async def before_run(self, ctx: RunContext[Any]) -> None:
        await asyncio.to_thread(self._bridge.prompted, ctx.conversation_id, _prompts(ctx))

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        for native in request_context.model_request_parameters.native_tools:
            if native.kind != "tool_search":
                self._bridge.cannot_gate(native.kind, "the model's provider runs it")
        # A rejected call reaches no toolset, so its result is the only word of it.
        for part in request_context.messages[-1].parts if request_context.messages else ():
            if isinstance(part, ToolReturnPart) and part.outcome == "denied":
                await asyncio.to_thread(self._rejected, ctx.conversation_id, part)
        return request_context

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        # Not `ModelRetry`: that comes before the turn's other calls have run, and spends the application's retries.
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

    def _rejected(self, conversation: str | None, part: ToolReturnPart) -> None:
        if (pause := self._bridge.pause_of(part.tool_call_id, conversation)) is not None:
            self._bridge.answer(pause, approves=False, why=str(part.content))


@dataclass
class _Gated(WrapperToolset[Any]):
    bridge: Bridge

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await super().get_tools(ctx)
        for name, tool in tools.items():
            if tool.tool_def.kind == "external":
                self.bridge.cannot_gate(name, "it runs outside the agent")
            self.bridge.declare(name, tool.tool_def.parameters_json_schema)
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        bridge, pause = self.bridge, None
        bridge.declare(name, tool.tool_def.parameters_json_schema)  # Another agent may have a tool of this name.
        function = _function_of(tool)
        whole = getattr(function, "single_arg_name", None)  # The schema shows a lone model's fields in its place.
        try:
            given = tool_args[whole] if whole else aliased(tool_args, getattr(function, "parameter_fields", {}))
            request = Request(Call(name, judged(given)), ctx.tool_call_id, ctx.conversation_id)
        except Exception as error:
            request = Request(Call(name), ctx.tool_call_id, ctx.conversation_id, problem_in(error))

        def judge() -> Decision:
            nonlocal pause
            pause = bridge.pause_of(request.ref, request.conversation) if ctx.tool_call_approved else None
            return bridge.judge(request) if pause is None else bridge.resume(request, pause)

        decision = await bridge.off_loop(judge)
        if pauses(decision, pause):
            raise ApprovalRequired({"stopgo": notice(decision)})
        if not decision.permitted:
            raise ToolFailed(decision.message)
        both = request.call.arguments, decision.call.arguments
        arguments = {whole: with_defaults(tool_args[whole], *both)} if whole else with_defaults(tool_args, *both)
        try:
            with bridge.running(decision, (ApprovalRequired, CallDeferred)):
                value = await super().call_tool(name, arguments, ctx, tool)
            returned = value.return_value if isinstance(value, ToolReturn) else value
            await asyncio.to_thread(bridge.finish, decision, returned)
            return await bridge.shown(decision, value)
        except Withheld as withheld:
            raise ToolFailed(str(withheld)) from None
        except ApprovalRequired:
            bridge.release(decision, "The tool asked for approval. It is judged again when it resumes.")
            raise


def _function_of(tool: Any) -> Any:
    """The schema of the Python function behind a tool, if there is one."""
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    owner = getattr(getattr(tool, "call_func", None), "__self__", None)
    return getattr(owner, "function_schema", owner)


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
