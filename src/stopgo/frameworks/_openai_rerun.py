"""Sends an agent back by running it again, since the OpenAI Agents SDK cannot go on after a final answer."""

from contextvars import ContextVar
from typing import Any

from agents import Agent, Runner, RunResult

from stopgo.frameworks._bridge import Bridge

_sent_back: ContextVar[list[str] | None] = ContextVar("stopgo_sent_back", default=None)
_HOLDS_HISTORY = ("session", "conversation_id", "previous_response_id", "auto_previous_response_id")


async def run(agent: Agent[Any], input: Any, **options: Any) -> RunResult:
    """`Runner.run`, which also sends a guarded agent back while its report is not accepted."""
    messages: list[str] = []
    token = _sent_back.set(messages)
    try:
        result = await Runner.run(agent, input, **options)
        while messages:
            kept = {name for name in _HOLDS_HISTORY if options.get(name) not in (None, False)}
            if kept & {"previous_response_id", "auto_previous_response_id"}:
                options["previous_response_id"] = result.last_response_id
            options["context"] = result.context_wrapper.context
            history = [] if kept else result.to_input_list()
            result = await Runner.run(
                result.last_agent, [*history, {"role": "user", "content": messages.pop()}], **options
            )
        return result
    finally:
        _sent_back.reset(token)


async def close(bridge: Bridge, output: Any) -> None:
    messages = _sent_back.get()
    message = await bridge.close_async(None, output, can_return=messages is not None)
    if message and messages is not None:
        messages.append(message)
