"""One small bank in each framework, driven by that framework's fake model.

`start(calls)` makes the calls in one turn. `resume(saved, approves)` takes a pause from its serialised form.
"""

import asyncio
import copy
import itertools
import json
import pickle
import secrets
from dataclasses import dataclass, field

import pytest

PROMPT, FINAL = "Pay them.", "All done."


@dataclass
class Turn:
    """What came of one run of the agent."""

    results: list = field(default_factory=list)
    """Each is the text that the model got, and whether it was marked as failed."""
    pauses: list = field(default_factory=list)
    """Each is a ticket and a refusal."""
    saved: object = None


def bank(paid):
    def pay(account: str, amount: int = 7) -> str:
        """Pay."""
        if account == "broken":
            raise RuntimeError("the line dropped")
        paid.append(amount)
        return "paid"

    def close(account: str) -> str:
        """Close."""
        return "closed"

    return pay, close


def with_ids(calls):
    return [(f"call_{secrets.token_hex(4)}", name, arguments) for name, arguments in calls]


class OpenAI:
    """Drives the OpenAI Agents SDK."""

    host, package = "openai-agents", "agents"

    def __init__(self, gate, paid):
        from agents import Agent, function_tool

        from stopgo.frameworks.openai_agents import guard

        self.gate = gate
        self.agent = guard(Agent("bank", tools=[function_tool(each) for each in bank(paid)]), gate)

    def start(self, *calls):
        from agents.testing import function_call

        return self.run(PROMPT, [function_call(name, given, call_id=ref) for ref, name, given in with_ids(calls)])

    def resume(self, saved, approves):
        from agents import RunState

        state = asyncio.run(RunState.from_string(self.agent, saved))
        for item in state.get_interruptions():
            if approves:
                state.approve(item)
            else:
                state.reject(item)
        return self.run(state)

    def run(self, given, *steps, agent=None, **config):
        from agents import RunConfig
        from agents.testing import ScriptedModel, assistant_message

        from stopgo.frameworks.openai_agents import deferral, run

        steps = [[assistant_message(step)] if isinstance(step, str) else step for step in (*steps, FINAL)]
        config = RunConfig(model=ScriptedModel(steps), tracing_disabled=True, **config)
        self.result = result = asyncio.run(run(agent or self.agent, given, run_config=config))
        rejected = [each.output.behavior.get("message") for each in result.tool_input_guardrail_results]
        outputs = [str(item.output) for item in result.new_items if item.type == "tool_call_output_item"]
        pauses = [deferral(item, self.gate) for item in result.interruptions]
        return Turn(
            [(text, text in rejected) for text in outputs],
            [None if each is None else (each.ticket, each.message) for each in pauses],
            result.to_state().to_string() if pauses else None,
        )


class LangChain:
    """Drives a LangChain agent."""

    host, package = "langchain", "langchain"

    def __init__(self, gate, paid):
        self.gate = gate
        self.tools = list(bank(paid))
        self.before, self.after = [], []  # Middleware that is listed before and after the guard.

    def start(self, *calls):
        from langchain_core.messages import AIMessage
        from langgraph.checkpoint.memory import InMemorySaver

        self.saver = InMemorySaver()
        made = [{"id": ref, "name": name, "args": given} for ref, name, given in with_ids(calls)]
        return self.run({"messages": [("user", PROMPT)]}, AIMessage("", tool_calls=made))

    def resume(self, saved, approves):
        from langgraph.checkpoint.memory import InMemorySaver
        from langgraph.types import Command

        self.saver = InMemorySaver()
        ids, storage, writes, blobs = pickle.loads(saved)
        self.saver.storage["thread"].update(storage)
        self.saver.writes.update(writes)
        self.saver.blobs.update(blobs)
        return self.run(Command(resume=dict.fromkeys(ids, approves)))

    def graph(self, steps):
        from langchain.agents import create_agent
        from langchain_core.language_models import GenericFakeChatModel

        from stopgo.frameworks.langchain import Guard

        class Model(GenericFakeChatModel):
            def bind_tools(self, *_, **__):
                return self

        middleware = [*self.before, Guard(self.gate), *self.after]
        return create_agent(Model(messages=iter(steps)), self.tools, middleware=middleware, checkpointer=self.saver)

    def invoke(self, graph, *arguments):
        return graph.invoke(*arguments)

    def run(self, given, *steps):
        state = self.invoke(self.graph([*steps, FINAL]), given, {"configurable": {"thread_id": "thread"}})
        stops, saver = state.get("__interrupt__", []), self.saver
        notices = [stop.value["stopgo"] if isinstance(stop.value, dict) else None for stop in stops]
        stored = saver and (dict(saver.storage["thread"]), dict(saver.writes), dict(saver.blobs))
        return Turn(
            [(each.text, each.status == "error") for each in state["messages"] if each.type == "tool"],
            [each and (each["ticket"], each["message"]) for each in notices],
            stored and pickle.dumps(([stop.id for stop in stops], *stored)),
        )


class LangChainAsync(LangChain):
    """Drives a LangChain agent through its async methods."""

    def invoke(self, graph, *arguments):
        return asyncio.run(graph.ainvoke(*arguments))


class PydanticAI:
    """Drives a Pydantic AI agent."""

    host, package = "pydantic-ai", "pydantic_ai"

    def __init__(self, gate, paid):
        self.gate = gate
        self.tools = list(bank(paid))
        self.more = []  # Further capabilities.

    def start(self, *calls):
        from pydantic_ai.messages import ToolCallPart

        return self.run(PROMPT, [ToolCallPart(name, given, ref) for ref, name, given in with_ids(calls)])

    def resume(self, saved, approves):
        from pydantic_ai import DeferredToolResults
        from pydantic_ai.messages import ModelMessagesTypeAdapter

        ids, history = saved
        results = DeferredToolResults(approvals=dict.fromkeys(ids, approves))
        history = ModelMessagesTypeAdapter.validate_json(history)
        return self.run(None, message_history=history, deferred_tool_results=results)

    def run(self, prompt, *steps, **options):
        from pydantic_ai import Agent, DeferredToolRequests
        from pydantic_ai.messages import ModelResponse, TextPart
        from pydantic_ai.models.function import FunctionModel

        from stopgo.frameworks.pydantic_ai import Guard

        script = iter([*steps, [TextPart(FINAL)]])
        agent = Agent(
            FunctionModel(lambda *_: ModelResponse(next(script))),
            tools=self.tools,
            output_type=[str, DeferredToolRequests],
            capabilities=[Guard(self.gate), *self.more],
        )
        result = asyncio.run(agent.run(prompt, **options))
        parts = [part for message in result.new_messages() for part in message.parts]
        turn = Turn([(str(p.content), p.outcome != "success") for p in parts if p.part_kind == "tool-return"])
        if isinstance(result.output, DeferredToolRequests):
            ids = [call.tool_call_id for call in result.output.approvals]
            notices = [result.output.metadata.get(ref, {}).get("stopgo") for ref in ids]
            turn.pauses = [each and (each["ticket"], each["message"]) for each in notices]
            turn.saved = ids, result.all_messages_json()
        return turn


class Claude:
    """Calls the callbacks in the order that the CLI documents. Its pause is a callback, so it cannot be saved."""

    host, package = "claude-agent-sdk", "claude_agent_sdk"

    def __init__(self, gate, paid, **options):
        from claude_agent_sdk import ClaudeAgentOptions, create_sdk_mcp_server, tool

        from stopgo.frameworks.claude_agent_sdk import guard

        self.functions = {each.__name__: each for each in bank(paid)}
        schemas = {"pay": {"account": str, "amount": int}, "close": {"account": str}}
        server = create_sdk_mcp_server("bank", tools=[tool(name, name, each)(None) for name, each in schemas.items()])
        options = {"can_use_tool": self.can_use_tool, **options}
        self.options = guard(ClaudeAgentOptions(mcp_servers={"bank": server}, **options), gate)

    async def can_use_tool(self, tool, arguments, context):
        from claude_agent_sdk import PermissionResultAllow, PermissionResultDeny

        if isinstance(self.answer, dict):
            return PermissionResultAllow(updated_input=self.answer)
        return PermissionResultAllow() if self.answer else PermissionResultDeny(message="No.")

    async def fire(self, event, ref=None, **fields):
        fields = {"hook_event_name": event, "session_id": "session", "cwd": "/app", **fields}
        hooks = itertools.chain.from_iterable(each.hooks for each in self.options.hooks[event])
        outputs = [await hook(json.loads(json.dumps(fields)), ref, {}) for hook in hooks]
        return next(filter(None, outputs), {})

    async def execute(self, turn, ref, name, given):
        fields = {"tool_name": f"mcp__bank__{name}", "tool_input": given}
        try:
            text = self.functions[name](**given)
        except RuntimeError as error:
            text = str(error)
            await self.fire("PostToolUseFailure", ref, error=text, **fields)
        else:
            assert await self.fire("PostToolUse", ref, tool_response=text, **fields) == {}
        turn.results.append((text, False))

    def start(self, *calls, **fields):
        turn = Turn(saved=[])

        async def call(ref, name, given):
            output = await self.fire("PreToolUse", ref, tool_name=f"mcp__bank__{name}", tool_input=given, **fields)
            if output == {}:
                return await self.execute(turn, ref, name, given)
            reason = output["hookSpecificOutput"]["permissionDecisionReason"]
            if output["hookSpecificOutput"]["permissionDecision"] == "deny":
                return turn.results.append((reason, True))
            turn.saved.append((ref, name, given))
            return turn.pauses.append((reason.split("Ticket: ")[1].split()[0], reason))

        async def run():
            await self.fire("UserPromptSubmit", prompt=PROMPT)
            await asyncio.gather(*itertools.starmap(call, with_ids(calls)))
            await self.fire("Stop", last_assistant_message=FINAL)

        asyncio.run(run())
        return turn

    def resume(self, saved, approves):
        from claude_agent_sdk import ToolPermissionContext

        turn, self.answer = Turn(), approves
        for ref, name, given in copy.deepcopy(saved):
            context = ToolPermissionContext(tool_use_id=ref)
            reply = asyncio.run(self.options.can_use_tool(f"mcp__bank__{name}", given, context))
            if reply.behavior == "allow":
                asyncio.run(self.execute(turn, ref, name, reply.updated_input or given))
            else:
                turn.results.append((reply.message, True))
        return turn


def build(kind, *arguments, **options):
    pytest.importorskip(kind.package)
    return kind(*arguments, **options)
