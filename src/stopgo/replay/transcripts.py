"""Reads a Claude Code transcript as events. Each call has the time and the folder that its entry gives."""

from collections.abc import Iterator
from datetime import tzinfo
from typing import Any

from msgspec.structs import replace

from stopgo.core.values import Outcome
from stopgo.hosts.hooks.events import users_own
from stopgo.policy.host_tools import SHELL_TOOLS
from stopgo.replay.events import AgentSaid, Called, Event, Returned, Started, UserSaid
from stopgo.replay.fields import BadRun, expect, optional
from stopgo.replay.messages import Reader, at, parse_now

_NOT_A_PERSON = ("isMeta", "isSidechain", "isCompactSummary", "isVisibleInTranscriptOnly")
_TURNS = ("user", "assistant")
_SIGNS = ("sessionId", "uuid", "parentUuid", "leafUuid", "messageId")


def is_entry(item: Any) -> bool:
    if not isinstance(item, dict) or "type" not in item or {"messages", "role", "call_id"} & item.keys():
        return False
    return item["type"] == "summary" or isinstance(item.get("message"), dict) or not item.keys().isdisjoint(_SIGNS)


def _is_turn(entry: dict[str, Any]) -> bool:
    """The other kinds of entry are the host's own bookkeeping, unless one holds a turn that would go unjudged."""
    if entry.get("type") in _TURNS:
        return True
    message = entry.get("message")
    if isinstance(message, dict) and message.get("role") in _TURNS:
        raise BadRun(f"it holds a message, so its `type` must be `{message['role']}`")
    return False


def _subagents_turn(entry: dict[str, Any]) -> dict[str, Any] | None:
    """The host copies each turn of a subagent into an entry of the type `progress`."""
    data = entry.get("data") if entry.get("type") == "progress" else None
    turn = data.get("message") if isinstance(data, dict) else None
    if not isinstance(turn, dict) or turn.get("type") not in _TURNS:
        return None
    return {"timestamp": entry.get("timestamp"), "cwd": entry.get("cwd"), **turn, "isSidechain": True}


def session_of(entries: list[Any]) -> str | None:
    found = (entry.get("sessionId") for entry in entries if isinstance(entry, dict))
    return next((session for session in found if isinstance(session, str)), None)


def events_of_transcript(entries: list[Any], name: str, zone: tzinfo) -> Iterator[Event]:
    yield Started(name)
    reader = Reader(name, None, None, {}, partial=True)
    seen = set()
    shell_calls = set()
    cwd = workspace = None
    for index, written in enumerate(entries):
        with at(f"entry {index + 1}"):
            entry = _subagents_turn(expect(written, dict, "an entry")) or written
            if not _is_turn(entry):
                continue
            uuid = optional(entry, "uuid", str)
            if uuid and uuid in seen:
                continue
            seen.add(uuid)
            now = parse_now(optional(entry, "timestamp", str), zone)
            cwd = optional(entry, "cwd", str) or cwd
            workspace = workspace or cwd
            message = {"role": entry["type"], **expect(entry.get("message"), dict, "`message`")}
            events = list(reader.message(message, index))
        for event in events:
            if isinstance(event, Called):
                if event.call.tool in SHELL_TOOLS:
                    shell_calls.add(event.key)
                yield replace(event, now=now, cwd=cwd, workspace=workspace, host="claude-code")
            elif isinstance(event, Returned):
                # As for the hook, a shell line that failed may have done half of its work.
                doubtful = event.key in shell_calls and event.result and event.result.is_error
                yield replace(event, outcome=Outcome.UNKNOWN) if doubtful else event
            elif isinstance(event, AgentSaid) and entry is written:
                yield event
            elif isinstance(event, UserSaid) and not any(map(entry.get, _NOT_A_PERSON)) and users_own(event.text):
                yield UserSaid(name, users_own(event.text))
    for index, entry in enumerate(entries):
        with at(f"entry {index + 1}"):
            reader.strays.check({field: value for field, value in entry.items() if field != "toolUseResult"})
