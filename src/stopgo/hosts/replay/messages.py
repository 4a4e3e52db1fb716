"""One run in OpenAI's or Anthropic's message format, as events."""

from collections.abc import Iterator
from datetime import datetime, tzinfo
from typing import Any

from stopgo.core import jsonio
from stopgo.core.errors import Unclear
from stopgo.core.text import brief
from stopgo.core.values import Call, Result
from stopgo.facts.dates import moment
from stopgo.hosts.replay.events import Answer, Called, Event, Returned, Started, UserSaid
from stopgo.policy.success import result_from_text

_TOOL_USES = ("tool_use", "server_tool_use", "mcp_tool_use")
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")


class BadRun(ValueError):
    """The recording cannot be read without guessing."""


def events_of(run: Any, name: str, zone: tzinfo) -> Iterator[Event]:
    _expect(run, dict, "a run")
    reader = _Reader(name, _now(run.get("now"), zone), _expect(run.get("lookups") or {}, dict, "`lookups`"))
    principal = run.get("principal") and _expect(run["principal"], str, "`principal`")
    yield Started(name, principal or None, run.get("task") if isinstance(run.get("task"), dict) else None)
    for index, message in enumerate(_expect(run.get("messages"), list, "`messages`")):
        try:
            yield from reader.message(_expect(message, dict, "a message"), index)
        except BadRun as error:
            raise BadRun(f"message {index}: {error}") from None


def answer_from(entry: Any) -> Answer:
    """An entry of `lookups`: `{tool, arguments, result | error}`."""
    _expect(entry, dict, "a lookup")
    call = Call(
        _expect(entry.get("tool"), str, "a lookup's `tool`"),
        _expect(entry.get("arguments", {}), dict, "a lookup's `arguments`"),
    )
    if entry.get("error") is not None:
        return Answer(call, result_of(entry["error"], is_error=True))
    if "result" not in entry:
        raise BadRun(f"the lookup of `{call.tool}` needs a `result` or an `error`")
    return Answer(call, result_of(entry["result"]))


def result_of(value: Any, *, is_error: bool = False) -> Result:
    return result_from_text(value, is_error) if isinstance(value, str) else Result(value, is_error)


class _Reader:
    def __init__(self, run: str, now: datetime | None, lookups: dict[str, Any]) -> None:
        self._run, self._now, self._lookups = run, now, lookups
        self._last_id = ""

    def message(self, message: dict[str, Any], index: int) -> Iterator[Event]:
        role, content = message.get("role"), message.get("content")
        blocks = [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
        if message.get("type") == "function_call":
            yield self._called(message.get("call_id"), message.get("name"), message.get("arguments"), index)
        elif message.get("type") == "function_call_output":
            yield self._returned(message.get("call_id"), message.get("output"), message)
        elif role in ("tool", "function"):
            yield self._returned(message.get("tool_call_id"), content, message)
        elif role == "assistant":
            yield from self._calls(message, blocks, index)
        elif role not in _ROLES and message.get("type") != "reasoning":
            raise BadRun(f"the role is {brief(role, 40)}, not one of {', '.join(_ROLES)}")
        for block in blocks:
            if str(block.get("type")).endswith("tool_result"):
                yield self._returned(block.get("tool_use_id"), block.get("content"), block)
        # A tool's result comes in a user's turn in Anthropic's format, and is not what the user said.
        if role == "user" and (text := _text(content)):
            yield UserSaid(self._run, text)

    def _calls(self, message: dict[str, Any], blocks: list[dict[str, Any]], index: int) -> Iterator[Called]:
        calls = list(_expect(message.get("tool_calls") or [], list, "`tool_calls`"))
        calls += [{"function": message["function_call"]}] if message.get("function_call") else []
        for position, call in enumerate(calls):
            function = _expect(_expect(call, dict, "a tool call").get("function"), dict, "a tool call's `function`")
            yield self._called(call.get("id"), function.get("name"), function.get("arguments"), f"{index}.{position}")
        for block in blocks:
            if block.get("type") in _TOOL_USES:
                yield self._called(block.get("id"), block.get("name"), block.get("input"), index)

    def _called(self, call_id: Any, name: Any, arguments: Any, place: int | str) -> Called:
        self._last_id = str(call_id if call_id is not None else f"message-{place}")
        flaw = None
        if isinstance(arguments, str):
            try:
                arguments = jsonio.loads(arguments.strip() or "{}")
            except jsonio.BadJson as error:
                arguments, flaw = {}, str(error)
        call = Call(_expect(name, str, "a tool call's `name`"), {} if arguments is None else arguments)
        answers = _expect(self._lookups.get(self._last_id, []), list, "a call's `lookups`")
        return Called(self._run, self._last_id, call, self._now, tuple(map(answer_from, answers)), flaw)

    def _returned(self, call_id: Any, content: Any, holder: dict[str, Any]) -> Returned:
        is_error = bool(holder.get("is_error") or holder.get("isError") or holder.get("status") == "error")
        is_blocks = isinstance(content, list) and all(isinstance(block, dict) and "type" in block for block in content)
        result = result_of(_text(content) or content if is_blocks else content, is_error=is_error)
        return Returned(self._run, self._last_id if call_id is None else str(call_id), result)


def _text(content: Any) -> str:
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    blocks = (block for block in content if isinstance(block, dict))
    return "\n".join(str(block.get("text", "")) for block in blocks if block.get("type") in ("text", "input_text"))


def _now(value: Any, zone: tzinfo) -> datetime | None:
    try:
        return None if value in (None, "") else moment(_expect(value, str, "`now`"), zone)
    except Unclear as error:
        raise BadRun(f"`now`: {error}") from None


def _expect(value: Any, kind: type, what: str) -> Any:
    if not isinstance(value, kind):
        wanted = {"dict": "an object", "list": "a list", "str": "a string"}[kind.__name__]
        raise BadRun(f"{what} must be {wanted}, not {brief(value, 40)}")
    return value
