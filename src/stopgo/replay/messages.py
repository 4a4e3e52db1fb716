"""Reads one run in OpenAI's or Anthropic's message format as events."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import MAXYEAR, MINYEAR, datetime, tzinfo
from typing import Any

from stopgo.core import jsonio
from stopgo.core.errors import Unclear
from stopgo.core.text import brief
from stopgo.core.values import Call, Result
from stopgo.parsers.dates import moment
from stopgo.policy.success import result_from_text
from stopgo.replay.events import AgentSaid, Answer, Called, Event, Returned, Started, UserSaid
from stopgo.replay.fields import BadRun, check_spelling, expect, identifier, letters, optional
from stopgo.replay.lenient import flaw_in
from stopgo.replay.pairing import Pairing
from stopgo.replay.responses import Items, is_item
from stopgo.replay.strays import Strays

_TOOL_USES = ("tool_use", "server_tool_use", "mcp_tool_use")
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_RUN_FIELDS = ("id", "messages", "now", "principal", "task", "lookups")
_MESSAGE_FIELDS = ("role", "content", "tool_calls", "function_call", "tool_call_id", "is_error", "isError")
ABOUT_A_CALL = re.compile("tool|function|call", re.IGNORECASE)
_SIGNS_OF_AN_ACTION = {"action", "cmd", "code", "command", "commands", "operation"}
_TRACE = re.compile("call|step|event|trace|traj|history|turn|item|output|response|choice|message|^actions$")
"""Matches the fields of a run that tell what happened. Other fields may hold the calls that a benchmark expects."""
_FOR_SCORING = ("expected", "gold", "reference", "label")


def events_of(run: Any, name: str, zone: tzinfo) -> Iterator[Event]:
    check_spelling(expect(run, dict, "a run"), _RUN_FIELDS)
    run = _with_messages(run)
    now = parse_now(optional(run, "now", str), zone)
    lookups = expect(run.get("lookups") or {}, dict, "`lookups`")
    reader = Reader(name, now, optional(run, "cwd", str), lookups)
    task = run.get("task")
    if flaw := flaw_in(task):
        raise BadRun(f"`task` cannot be read: {flaw}")
    # Benchmarks put their prompt under `task`. Only an object is a task in stopgo's sense.
    yield Started(name, optional(run, "principal", str), task if isinstance(task, dict) else None)
    messages = expect(run.get("messages"), list, "`messages`")
    said = {}
    for index, message in enumerate(messages):
        with at(f"message {index}"):
            for event in reader.message(expect(message, dict, "a message"), index):
                if isinstance(event, AgentSaid):
                    said[index] = event.text
                yield event
    for index, message in enumerate(messages):
        with at(f"message {index}"):
            reader.strays.check(message)
            reader.strays.check_text(said.get(index, ""))
    for field in sorted(run.keys() - set(_RUN_FIELDS)):
        if not letters(field).startswith(_FOR_SCORING):
            reader.strays.check({field: run[field]}, by_shape=bool(_TRACE.search(letters(field))))


def _with_messages(run: dict[str, Any]) -> dict[str, Any]:
    """A request to the Responses API has its items under `input`, and the response under `output`."""
    if "messages" in run or not any(isinstance(run.get(field), list) for field in ("input", "output")):
        return run
    given = run.get("input") or []
    asked = [{"role": "user", "content": given}] if isinstance(given, str) else expect(given, list, "`input`")
    return {**run, "input": None, "output": None, "messages": [*asked, *(optional(run, "output", list) or [])]}


@contextmanager
def at(place: str) -> Iterator[None]:
    """Put the place in front of the text of any `BadRun` that is raised inside."""
    try:
        yield
    except BadRun as error:
        raise BadRun(f"{place}: {error}") from None


def answer_from(entry: Any) -> Answer:
    """An entry of `lookups`: `{tool, arguments, result | error}`."""
    expect(entry, dict, "a lookup")
    call = Call(expect(entry.get("tool"), str, "a lookup's `tool`"), optional(entry, "arguments", dict) or {})
    if flaw := flaw_in(call.arguments):
        raise BadRun(f"a lookup's `arguments` cannot be read: {flaw}")
    failed = bool(entry.get("error")) or ("result" not in entry and entry.get("error") is not None)
    if not failed and "result" not in entry:
        raise BadRun(f"the lookup of `{call.tool}` needs a `result` or an `error`")
    return Answer(call, result_of(entry["error" if failed else "result"], is_error=failed))


def result_of(value: Any, *, is_error: bool = False) -> Result | None:
    """None for a value that cannot be read for sure."""
    if isinstance(value, str):
        return result_from_text(value, is_error)
    return None if flaw_in(value) else Result(value, is_error)


class Reader:
    """Turns the messages of one run into events, and pairs each result with its call."""

    def __init__(
        self, run: str, now: datetime | None, cwd: str | None, lookups: dict[str, Any], *, partial: bool = False
    ) -> None:
        """A `partial` recording may start between a call and its result."""
        self._run = run
        self._now = now
        self._cwd = cwd
        self._lookups = lookups
        self._pairing = Pairing(partial)
        self._items = Items()
        self.strays = Strays(unique_ids=partial)

    def message(self, message: dict[str, Any], index: int) -> Iterator[Event]:
        check_spelling(message, _MESSAGE_FIELDS)
        role, kind = optional(message, "role", str), optional(message, "type", str)
        if is_item(message) and not (message.get("tool_calls") or message.get("function_call")):
            for item in self._items.restate(message):
                yield from self.message(item, index)
            self.strays.was_read(message)
            return
        if kind == "function_call":  # Parallel calls are separate items, so these start no new turn.
            yield self._called(message.get("call_id"), message, "arguments", str(index))
            return
        self._pairing.next_turn()
        if role != "assistant" and (message.get("tool_calls") or message.get("function_call")):
            raise BadRun("only the role `assistant` can make calls")
        if kind == "function_call_output":
            yield self._returned(message.get("call_id"), message, "output")
        elif role in ("tool", "function") or (role == "user" and message.get("tool_call_id")):
            yield self._returned(message.get("tool_call_id"), message, "content")
        elif kind and ABOUT_A_CALL.search(kind):
            raise BadRun(f"an item of type {brief(kind, 40)} is not read: record it as a `function_call`")
        elif role in _ROLES:
            yield from self._turn(role, message, index)
        else:
            raise BadRun(f"the role is {brief(role, 40)}, not one of {', '.join(_ROLES)}")

    def _turn(self, role: str, message: dict[str, Any], index: int) -> Iterator[Event]:
        if "content" not in message and "parts" in message:
            raise BadRun("`parts` is not read: convert the run to OpenAI's or Anthropic's format")
        if role == "assistant" and message.get("recipient") not in (None, "all", "user"):
            raise BadRun("a message with a `recipient` is not read: record the call under `tool_calls`")
        blocks = _blocks(message.get("content"))
        if role == "assistant" and (said := _text(blocks)):
            yield AgentSaid(self._run, index, said)
        for position, block in enumerate(blocks):
            kind = expect(block.get("type"), str, "a block's `type`")
            if kind in _TOOL_USES and role == "assistant":
                yield self._called(block.get("id"), block, "input", f"{index}.{position}")
            elif kind.endswith("tool_result"):
                yield self._returned(block.get("tool_use_id"), block, "content")
            elif ABOUT_A_CALL.search(kind) or (role == "assistant" and block.keys() & _SIGNS_OF_AN_ACTION):
                raise BadRun(f"a block of type {brief(kind, 40)} is not read here: a call is an assistant's `tool_use`")
            elif role == "user" and "text" in block and not _is_text(block):
                raise BadRun(f"the user's words are in a block of type {brief(kind, 40)}: make it `text`")
        calls = list(optional(message, "tool_calls", list) or [])
        if message.get("function_call"):
            calls.append({"function": message["function_call"]})
        for position, call in enumerate(calls):
            function = expect(expect(call, dict, "a tool call").get("function"), dict, "a tool call's `function`")
            self.strays.was_read(call)
            yield self._called(call.get("id"), function, "arguments", f"{index}.{position}")
        # A tool's result comes in a user's turn in Anthropic's format, and is not what the user said.
        if role == "user" and (text := _text(blocks)):
            yield UserSaid(self._run, text)

    def _called(self, given_id: Any, holder: dict[str, Any], field: str, place: str) -> Called:
        call_id = identifier(given_id)
        tool = expect(holder.get("name"), str, "a tool call's `name`")
        if field not in holder and holder.keys() - {"id", "call_id", "type", "name", "status"}:
            raise BadRun(f"the call of {brief(tool, 80)} has no `{field}`")
        arguments, flaw = _arguments(holder.get(field))
        shown = call_id or f"message-{place}"
        answers = tuple(map(answer_from, expect(self._lookups.get(shown) or [], list, "a call's `lookups`")))
        key = self._pairing.called(call_id, tool)
        storable = shown.encode(errors="backslashreplace").decode()  # JSON can hold half of a surrogate pair.
        namespace = optional(holder, "namespace", str) or optional(holder, "server_name", str)
        call = Call(tool, arguments)
        called = Called(
            self._run, storable, call, self._now, answers, flaw, cwd=self._cwd, key=key, namespace=namespace
        )
        self.strays.was_read(holder, called)
        return called

    def _returned(self, call_id: Any, holder: dict[str, Any], field: str) -> Returned:
        key = self._pairing.answered(identifier(call_id), holder.get("name") or holder.get("tool_name"))
        self.strays.was_read(holder)
        flags = (optional(holder, "is_error", bool), optional(holder, "isError", bool), holder.get("error"))
        content = holder.get(field)
        if isinstance(content, list) and any(map(_is_text, content)):
            content = _text(content)
        # An empty result must not be None, which a lookup would read as "not found".
        value = "" if content is None else content
        return Returned(self._run, key, result_of(value, is_error=any(flags) or holder.get("status") == "error"))


def _arguments(given: Any) -> tuple[Any, str | None]:
    """The arguments, or why they cannot be read."""
    if not isinstance(given, str):
        flaw = flaw_in(given)
        return ({} if flaw or given is None else given), flaw
    try:
        return jsonio.loads(given.strip() or "{}"), None
    except jsonio.BadJson as error:
        return {}, str(error)


def _blocks(content: Any) -> list[dict[str, Any]]:
    if content is None:
        return []
    items = content if isinstance(content, list) else [content]
    return [
        {"type": "text", "text": item} if isinstance(item, str) else expect(item, dict, "a block of `content`")
        for item in items
    ]


def _is_text(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in ("text", "input_text", "output_text")


def _text(blocks: list[Any]) -> str:
    return "\n".join(expect(block.get("text"), str, "a block's `text`") for block in blocks if _is_text(block))


def parse_now(text: str | None, zone: tzinfo) -> datetime | None:
    if text is None:
        return None
    try:
        # Benchmarks often give only the day.
        now = moment(f"{text}T00:00:00" if re.fullmatch(r"\d{4}-\d\d-\d\d", text) else text, zone)
    except Unclear as error:
        raise BadRun(f"`now`: {str(error).rstrip('.')}") from None
    if not MINYEAR < now.year < MAXYEAR:  # A change of zone, or a window around it, would leave the calendar.
        raise BadRun(f"`now`: {brief(text, 60)} is at the end of the calendar: give the real time")
    return now
