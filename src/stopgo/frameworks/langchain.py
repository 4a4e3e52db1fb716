"""Guards LangChain and LangGraph: `create_agent(..., middleware=[..., Guard(gate)])`, or `Guard(gate).tool_node()`."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

from stopgo.frameworks._packages import needs, private, unsupported

with needs("langchain>=1.7"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, hook_config
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
    from langchain_core.tools import BaseTool
    from langgraph._internal._constants import (
        CONFIG_KEY_CHECKPOINT_NS,
        CONFIG_KEY_CHECKPOINTER,
        CONFIG_KEY_TASK_ID,
        NS_SEP,
        PUSH,
    )
    from langgraph.config import get_config
    from langgraph.errors import GraphBubbleUp, GraphInterrupt
    from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode
    from langgraph.types import Command, interrupt

    from stopgo.frameworks._langchain_tools import PACKAGE, Prepared, schema_of

from stopgo.core.errors import StopgoError
from stopgo.core.values import Decision, Outcome, Refused, Result, Withheld
from stopgo.frameworks._bridge import Bridge, ToolRequest, is_deferred, notice, pauses, refusal
from stopgo.hosts.library import Gate
from stopgo.ledger.calls import CallRecord

__all__ = ["Guard"]

_Reply = ToolMessage | Command[Any]
_SUSPENDED = Result("The tool called interrupt().", is_error=True)


class Guard(AgentMiddleware[Any, Any, Any]):
    """Judges each tool call. List it last. `ungated` names the provider's own tools that the model may have."""

    def __init__(self, gate: Gate, *, ungated: Collection[str] = ()) -> None:
        self._bridge = Bridge(gate, "langchain", ungated)
        self._is_node = False

    def tool_node(self, tools: Sequence[Any], **options: Any) -> ToolNode:
        """A guarded `ToolNode`, for a graph of your own."""
        guard = Guard(self._bridge.gate)
        guard._is_node = True
        node = ToolNode(tools, wrap_tool_call=guard.wrap_tool_call, awrap_tool_call=guard.awrap_tool_call, **options)
        self._declare(list(node.tools_by_name.values()))
        return node

    def before_agent(self, state: Any, runtime: Any) -> None:
        if not _is_nested():  # A subgraph's input may be another model's words.
            latest = takewhile(lambda message: not isinstance(message, AIMessage), reversed(state["messages"]))
            texts = [str(message.text) for message in latest if isinstance(message, HumanMessage)]
            self._bridge.record_prompts(_thread(get_config()), reversed(texts))

    async def abefore_agent(self, state: Any, runtime: Any) -> None:
        await asyncio.to_thread(self.before_agent, state, runtime)

    @hook_config(can_jump_to=["model"])
    def after_agent(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        return _jump(self._bridge.close(_thread(get_config()), _output(state), nested=_is_nested()))

    @hook_config(can_jump_to=["model"])
    async def aafter_agent(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        return _jump(await self._bridge.close_async(_thread(get_config()), _output(state), nested=_is_nested()))

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]) -> Any:
        self._declare(request.tools)
        return self._checked(handler(request))

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]) -> Any:
        self._declare(request.tools)
        return self._checked(await handler(request))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Reply]) -> _Reply:
        try:
            prepared = self._prepare(request)
            decision = self._decide(request, prepared, threading.Event())
        except Refused as refused:
            return _failed(request, refused)
        try:
            with self._running(decision):
                reply = handler(prepared.pinned())
            self._finish(decision, prepared, reply)
            return self._shown(decision, reply)
        except Withheld as withheld:
            return _failed(request, withheld)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Reply]]
    ) -> _Reply:
        cancelled = threading.Event()
        try:
            prepared = self._prepare(request)
            decision = await self._bridge.off_loop(lambda: self._decide(request, prepared, cancelled))
        except Refused as refused:
            return _failed(request, refused)
        finally:
            cancelled.set()
        try:
            with self._running(decision):
                reply = await handler(prepared.pinned())
            await asyncio.to_thread(self._finish, decision, prepared, reply)
            screens = self._bridge.engine.screens_results
            return await asyncio.to_thread(self._shown, decision, reply) if screens else reply
        except Withheld as withheld:
            return _failed(request, withheld)

    def _shown(self, decision: Decision, reply: _Reply) -> _Reply:
        """A `Command` is screened whole, since its update may reach the model in any field."""
        is_message = isinstance(reply, ToolMessage)
        screened = self._bridge.engine.screen(decision, reply.content if isinstance(reply, ToolMessage) else reply)
        if screened.effect == "withheld":
            raise Withheld(screened)
        if screened.effect == "passed":
            return reply
        shown: _Reply = reply.model_copy(update={"content": screened.value}) if is_message else screened.value  # type: ignore[union-attr]
        return shown

    def _declare(self, tools: Sequence[Any]) -> None:
        for tool in tools:
            if isinstance(tool, BaseTool):
                self._bridge.declare(tool.name, schema_of(tool))
                continue
            spec = tool.get("function", tool)
            name = str(spec.get("name") or spec.get("type") or next(iter(spec), ""))
            schema = spec.get("parameters") or spec.get("input_schema")
            # A provider's tool may have `parameters` too, for its settings.
            if schema and tool.get("type") in (None, "function", "custom"):
                self._bridge.declare(name, schema)
            else:
                self._bridge.cannot_gate(name, "the model's provider runs it")

    def _checked(self, response: Any) -> Any:
        for message in response.result:
            for block in message.content_blocks:
                if block["type"] == "server_tool_call":
                    self._bridge.provider_ran(block["name"])
        return response

    def _prepare(self, request: ToolCallRequest) -> Prepared:
        # In a process that only resumes, no model call has shown the tools yet.
        known = self._bridge.engine.policy.functions
        self._declare([tool for tool in private(PACKAGE, request.runtime, "tools") if tool.name not in known])
        schema = schema_of(request.tool) if request.tool else {}
        if request.tool:
            self._bridge.declare(request.tool.name, schema)
        return Prepared(request, schema.get("properties", {}))

    def _decide(self, request: ToolCallRequest, prepared: Prepared, cancelled: threading.Event) -> Decision:
        """Return a permit, raise `Refused`, or interrupt the graph. LangGraph runs all of this again on each resume."""
        bridge, config = self._bridge, request.runtime.config
        # The task's id is the same on resume, and tells apart two calls to which a model gave one id.
        task = _configured(config, CONFIG_KEY_TASK_ID) if _has_checkpointer(config) else ""
        ref = f"{task}/{request.tool_call['id']}"
        asked = ToolRequest(prepared.call, ref, _thread(config), prepared.parse_error)
        try:
            earlier = bridge.records(ref, asked.conversation) if _has_checkpointer(config) else []
            self._settle_suspended(earlier)
        except StopgoError as error:
            raise Refused(refusal(prepared.call.tool, error)) from None
        may_pause = _has_checkpointer(config) and self._is_alone(request)
        deferred = [call.decision for call in earlier if may_pause and is_deferred(call.decision)]
        pause = deferred[0] if deferred else None
        if pause is not None:
            # LangGraph replays every earlier answer. Only the last one is new.
            answers = [_ask(each) for each in deferred if each.ticket == pause.ticket]
            decision = self._answered(asked, pause, answers[-1])
        else:
            decision = bridge.judge(asked, wait=None if may_pause else cancelled)
        if may_pause and pauses(decision, pause):
            _ask(decision)  # If this returns, its answer was meant for another question.
        decision.enforce()
        return decision

    def _answered(self, request: ToolRequest, pause: Decision, answer: Any) -> Decision:
        kind = answer.get("type") if isinstance(answer, Mapping) else None
        if answer is True or kind == "approve":
            return self._bridge.resume(request, pause)
        if answer is False or kind == "reject":
            why = str(answer.get("message") or "") if kind else ""
            self._bridge.answer(pause, approves=False, why=why or None)
            raise _Rejected(pause, f"The user rejected it. {why}".strip())
        raise _Rejected(pause, "The answer was neither an approval nor a rejection.")

    def _is_alone(self, request: ToolCallRequest) -> bool:
        """Whether the call has its task to itself. If not, it must not pause: a resume would run the others twice."""
        path = request.runtime.config.get("metadata", {}).get("langgraph_path", ())
        if not self._is_node and PUSH in path:
            return True
        state = request.state
        messages = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", state)
        latest = (
            each for each in reversed(messages if isinstance(messages, list) else []) if isinstance(each, AIMessage)
        )
        return [call["id"] for call in getattr(next(latest, None), "tool_calls", ())] == [request.tool_call["id"]]

    def _settle_suspended(self, earlier: list[CallRecord]) -> None:
        """A tool that interrupted itself starts over, so release what its earlier attempt reserved."""
        for call in earlier:
            if call.state == Outcome.UNKNOWN and self._bridge.engine.ledger.calls.result_of(call) == _SUSPENDED:
                self._bridge.release(call.decision, "The call was resumed, and judged again.")

    @contextmanager
    def _running(self, decision: Decision) -> Iterator[None]:
        try:
            with self._bridge.running(decision, (GraphBubbleUp,)):
                yield
        except GraphInterrupt:
            self._bridge.finish(decision, _SUSPENDED, Outcome.UNKNOWN)
            raise

    def _finish(self, decision: Decision, prepared: Prepared, reply: Any) -> None:
        update = reply.update if isinstance(reply, Command) else None
        found = update.get("messages") if isinstance(update, dict) else reply
        messages = [each for each in (found if isinstance(found, list) else [found]) if isinstance(each, ToolMessage)]
        # An error here is an exception that was turned into text.
        is_sure = prepared.started and all(message.status != "error" for message in messages)
        self._bridge.finish(
            decision, str(messages[-1].text) if messages else None, None if is_sure else Outcome.UNKNOWN
        )


class _Rejected(Refused):
    """The refusal of a paused call that the user did not approve."""

    def __init__(self, pause: Decision, why: str) -> None:
        super().__init__(pause)
        self._why = why

    def __str__(self) -> str:
        return f"stopgo: deny. `{self.decision.call.tool}` did not run. {self._why}\nTicket: {self.decision.ticket}"


def _output(state: Any) -> Any:
    return state.get("structured_response") or "".join(str(last.text) for last in state["messages"][-1:])


def _jump(message: str | None) -> dict[str, Any] | None:
    return None if message is None else {"messages": [HumanMessage(message)], "jump_to": "model"}


def _ask(decision: Decision) -> Any:
    return interrupt({"stopgo": notice(decision)})


def _failed(request: ToolCallRequest, refused: Refused | Withheld) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(str(refused), name=call["name"], tool_call_id=call["id"], status="error")


def _thread(config: Mapping[str, Any]) -> str | None:
    thread = config.get("configurable", {}).get("thread_id")
    return None if thread is None else str(thread)


def _has_checkpointer(config: Mapping[str, Any]) -> bool:
    return config.get("configurable", {}).get(CONFIG_KEY_CHECKPOINTER) is not None


def _is_nested() -> bool:
    return NS_SEP in _configured(get_config(), CONFIG_KEY_CHECKPOINT_NS)


def _configured(config: Mapping[str, Any], key: str) -> Any:
    if key not in config.get("configurable", {}):
        raise unsupported("langgraph", f"its config has no `{key}`")
    return config["configurable"][key]
