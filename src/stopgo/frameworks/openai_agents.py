"""Guards the OpenAI Agents SDK: `guard(agent, gate)`."""

import asyncio
import logging
from collections.abc import Collection, Sequence
from itertools import takewhile
from typing import Any, TypeVar

from stopgo.frameworks._packages import needs, private, unsupported

with needs("openai-agents>=0.28"):
    from agents import (
        Agent,
        AgentHooks,
        ComputerTool,
        FunctionTool,
        Handoff,
        ProgrammaticToolCallingTool,
        RunContextWrapper,
        ToolApprovalItem,
        ToolSearchTool,
    )

    from stopgo.frameworks._openai_functions import PACKAGE, agent_in, check_sdk, gated_function
    from stopgo.frameworks._openai_native import gated_native, native_schema
    from stopgo.frameworks._openai_rerun import close, run

from stopgo.core.errors import StopgoError
from stopgo.core.values import Decision
from stopgo.frameworks._bridge import Bridge
from stopgo.frameworks._openai_calls import release_unused
from stopgo.hosts.library import Gate

__all__ = ["deferral", "guard", "run"]

_A = TypeVar("_A", bound=Agent[Any])
_HOST = "openai-agents"
_LOCAL_CALLS = (
    "function_call",
    "custom_tool_call",
    "shell_call",
    "local_shell_call",
    "apply_patch_call",
    "tool_search_call",
)
log = logging.getLogger("stopgo")


def guard(agent: _A, gate: Gate, *, ungated: Collection[str] = ()) -> _A:
    """Guard an agent in place, with its clones and every agent that it hands off to or uses as a tool.

    `ungated` names the tools that may run where stopgo cannot see them.
    """
    if not isinstance(agent, Agent):
        raise StopgoError(f"guard() takes an agents.Agent, not a {type(agent).__name__}.")
    check_sdk()
    _GuardedAgents(Bridge(gate, _HOST, ungated)).adopt(agent)
    return agent


def deferral(interruption: ToolApprovalItem, gate: Gate) -> Decision | None:
    """The defer behind an interruption, with its `ticket` and `message`. None if the pause is not stopgo's."""
    return Bridge(gate, _HOST).pause_of(interruption.call_id, None)


class _GuardedAgents:
    """The agents under one `guard`."""

    def __init__(self, bridge: Bridge) -> None:
        self.bridge = bridge
        self._classes: dict[type, type] = {}

    def adopt(self, first: Agent[Any], offered: Sequence[Any] = ()) -> list[Agent[Any]]:
        """Guard each agent that can be reached. Done again at each turn, for what was added since.

        `offered` is the first agent's tools for this turn, to which a subclass may have added.
        """
        agents = [first]
        for agent in agents:
            self._adopt_one(agent)
            reached = [agent_in(tool) for tool in (*agent.tools, *(offered if agent is first else ()))]
            reached += [self._target(each) if isinstance(each, Handoff) else each for each in agent.handoffs]
            for other in reached:
                if other is not None and not any(other is each for each in agents):
                    agents.append(other)
        return agents

    async def tools_for(self, agent: Agent[Any], context: RunContextWrapper[Any], tools: list[Any]) -> list[Any]:
        """The agent's tools for this turn, each in its guarded form."""
        release_unused()
        for other in self.adopt(agent, tools)[1:]:
            await self._declare_servers(other, context)
        # The SDK checks that a paused tool is the same object on resume.
        kept = vars(agent).setdefault("_stopgo_tools", {})
        own = {id(tool) for tool in agent.tools}
        for gone in kept.keys() - own:
            kept.pop(gone, None)
        gated = []
        for tool in tools:
            self._declare(tool)
            entry = kept.get(id(tool))
            if entry is None or entry[0] is not tool or not _same_fields(entry[1], vars(tool)):
                entry = (tool, dict(vars(tool)), self._gated(tool))
            if id(tool) in own:
                kept[id(tool)] = entry
            gated.append(entry[2])
        await asyncio.to_thread(self._record_rejections, context)
        return gated

    def _adopt_one(self, agent: Agent[Any]) -> None:
        if not isinstance(agent, Agent):
            raise StopgoError(f"A handoff leads to a {type(agent).__name__}, which cannot be guarded. Give an Agent.")
        guarded_agents: _GuardedAgents = getattr(agent, "_stopgo_team", self)
        if guarded_agents.bridge.gate is not self.bridge.gate:
            raise StopgoError(f"The agent `{agent.name}` is already guarded by another Gate.")
        for tool in agent.tools:
            guarded_agents._declare(tool)
        if not hasattr(agent, "_stopgo_team"):
            agent.__class__ = self._subclass(type(agent))
        if not isinstance(agent.hooks, _Hooks):
            agent.hooks = _Hooks(guarded_agents.bridge, agent.hooks)

    def _subclass(self, base: Any) -> type:
        """A subclass with guarded tools. A patched method would not do: `clone()` keeps only the class and fields."""

        async def get_all_tools(agent: Agent[Any], run_context: RunContextWrapper[Any]) -> list[Any]:
            return await self.tools_for(agent, run_context, await base.get_all_tools(agent, run_context))

        if base not in self._classes:
            members = {"get_all_tools": get_all_tools, "_stopgo_team": self, "__module__": base.__module__}
            self._classes[base] = type(base.__name__, (base,), members)
        return self._classes[base]

    def _target(self, handoff: Handoff[Any, Any]) -> Any:
        """The agent that a handoff names, if any. It may still choose another when it is taken."""
        choose = handoff.on_invoke_handoff

        async def guarded(context: RunContextWrapper[Any], arguments: str) -> Any:
            return self.adopt(await choose(context, arguments))[0]

        if not hasattr(choose, "_stopgo_team"):
            vars(guarded)["_stopgo_team"] = self
            handoff.on_invoke_handoff = guarded
        named = private(PACKAGE, handoff, "_agent_ref")
        return named() if named else None

    def _declare(self, tool: Any) -> None:
        if isinstance(tool, FunctionTool):
            self.bridge.declare(tool.qualified_name, tool.params_json_schema)
        elif schema := native_schema(tool):
            self.bridge.declare(tool.name, schema)
        elif isinstance(tool, ComputerTool):
            self.bridge.cannot_gate(tool.name, "the SDK has no way to refuse or pause one of its actions")
        elif not isinstance(tool, ToolSearchTool | ProgrammaticToolCallingTool):  # These only lead to other tools.
            self.bridge.cannot_gate(tool.name, "the model's provider runs it")

    async def _declare_servers(self, agent: Agent[Any], context: RunContextWrapper[Any]) -> None:
        """A rule may name the MCP tool of an agent whose turn has not come."""
        if agent.mcp_servers and not vars(agent).get("_stopgo_listed"):
            try:
                tools = await agent.get_mcp_tools(context)
            except Exception as error:
                log.debug("The MCP tools of `%s` cannot be listed yet. %s", agent.name, error)
                return
            for tool in tools:
                self._declare(tool)
            vars(agent)["_stopgo_listed"] = True

    def _gated(self, tool: Any) -> Any:
        if not _needs_gate(tool):
            return tool
        gated = (gated_function if isinstance(tool, FunctionTool) else gated_native)(self.bridge, tool)
        vars(gated)["_stopgo_gated"] = True
        return gated

    def _record_rejections(self, context: RunContextWrapper[Any]) -> None:
        """A rejected call reaches no callback, so rejections are read from the run's approvals."""
        taken = vars(context).setdefault("_stopgo_rejections", set())
        for record in list(private(PACKAGE, context, "_approvals").values()):
            for call_id in set(record.rejected) - taken:
                taken.add(call_id)
                if (pause := self.bridge.pause_of(call_id, None)) is not None:
                    self.bridge.answer(pause, approves=False, why=record.rejection_messages.get(call_id))


class _Hooks(AgentHooks[Any]):
    """Records the prompt, closes the run, and passes everything on to the application's hooks."""

    def __init__(self, bridge: Bridge, own: AgentHooks[Any] | None) -> None:
        self._bridge = bridge
        self._own = own or AgentHooks()
        for name in dir(self._own):
            if name.startswith("on_") and name not in vars(_Hooks):
                setattr(self, name, getattr(self._own, name))

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_own"), name)

    async def on_start(self, context: Any, agent: Any) -> None:
        if context.usage.requests == 0:  # Not again after a handoff or a resume.
            latest = takewhile(
                lambda item: item.get("role") in ("user", "system", "developer"), context.turn_input[::-1]
            )
            texts = [_text(item.get("content")) for item in latest if item["role"] == "user"]
            await asyncio.to_thread(self._bridge.record_prompts, None, texts[::-1])
        await self._own.on_start(context, agent)

    async def on_llm_end(self, context: Any, agent: Any, response: Any) -> None:
        for item in response.output:
            kind = item["type"] if isinstance(item, dict) else item.type
            if kind.endswith("_call") and kind not in _LOCAL_CALLS:
                self._bridge.provider_ran(kind.removesuffix("_call"))
        await self._own.on_llm_end(context, agent, response)

    async def on_tool_start(self, context: Any, agent: Any, tool: Any) -> None:
        if _needs_gate(tool) and "_stopgo_gated" not in vars(tool):
            raise unsupported(PACKAGE, f"`{tool.name}` did not come from the agent's `get_all_tools`")
        await self._own.on_tool_start(context, agent, tool)

    async def on_end(self, context: Any, agent: Any, output: Any) -> None:
        await close(self._bridge, output)
        await self._own.on_end(context, agent, output)


def _needs_gate(tool: Any) -> bool:
    return isinstance(tool, FunctionTool) or native_schema(tool) is not None


def _same_fields(then: dict[str, Any], now: dict[str, Any]) -> bool:
    return then.keys() == now.keys() and all(then[name] is value for name, value in now.items())


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "\n".join(part["text"] for part in content or () if "text" in part)
