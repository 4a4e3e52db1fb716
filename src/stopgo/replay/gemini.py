"""Reads a Gemini CLI session as events.

The file is a log of edits: a message is written again each time it grows, and history may be rewound or replaced by
a summary. A call that ran stays a call, so every one that ever appears is judged, once.
"""

from collections.abc import Iterator
from datetime import tzinfo
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from stopgo.core.values import Outcome
from stopgo.hosts.hooks import events as hooks
from stopgo.hosts.mcp.wire import object_at
from stopgo.replay.events import AgentSaid, Called, Event, Returned, Started, UserSaid
from stopgo.replay.fields import expect, identifier, optional
from stopgo.replay.lenient import flaw_in
from stopgo.replay.messages import Reader, at, parse_now
from stopgo.replay.responses import Item, call

PROJECT_ROOT = ".project_root"
"""The file beside `chats` in which Gemini notes the project's folder. A session does not hold it."""
_REFERENCED = "--- Content from referenced files ---"
_HOSTS_OWN = ("<session_context>", "<state_snapshot>")


def is_session_start(item: Any) -> bool:
    return isinstance(item, dict) and {"sessionId", "projectHash"} <= item.keys()


def project_of(path: Path) -> str | None:
    for folder in path.absolute().parents[:3]:
        if (folder / PROJECT_ROOT).is_file():
            return (folder / PROJECT_ROOT).read_text(encoding="utf-8").strip()
    return None


def events_of_session(records: list[Any], name: str, zone: tzinfo, cwd: str | None) -> Iterator[Event]:
    yield Started(name)
    reader = Reader(name, None, None, {}, partial=True)
    versions, rest = _messages(records)
    calls = _calls(versions)
    for index, (key, messages) in enumerate(versions.items()):
        with at(f"message {key}"):
            first = messages[0]
            if first.get("type") == "gemini" and (text := _text(first.get("content"))):
                yield AgentSaid(name, index, text)
            elif first.get("type") == "user" and records[0].get("kind") != "subagent" and (text := _users_own(first)):
                yield UserSaid(name, text)
            results = []
            for record in calls.get(key, ()):
                item = call(record.get("id"), record.get("name"), record.get("args"))
                now = parse_now(optional(record, "timestamp", str) or optional(first, "timestamp", str), zone)
                for called in reader.message(item, index):
                    assert isinstance(called, Called)
                    yield replace(called, now=now, cwd=cwd, workspace=cwd, host="gemini")
                    results.append(_returned(called, record))
            yield from results
            for message in messages:
                reader.strays.check({**message, "toolCalls": None, "content": None})
    reader.strays.check({"records": rest})


def _messages(records: list[Any]) -> tuple[dict[str, list[Item]], list[Item]]:
    """Each message's versions, in the order in which they were written, and all that is not a message."""
    versions: dict[str, list[Item]] = {}
    rest = []
    for index, record in enumerate(records):
        with at(f"entry {index + 1}"):
            messages = [record]
            if "id" not in expect(record, dict, "an entry"):
                fields = optional(record, "$set", dict) or record
                rest.append({**fields, "messages": None})
                messages = optional(fields, "messages", list) or []
            for message in messages:
                key = identifier(expect(message, dict, "a message").get("id")) or f"at {len(versions)}"
                # A message that first appears in a new history is the host's, such as a summary.
                versions.setdefault(key, []).append({**message, "rewritten": "$set" in record})
    return versions, rest


def _calls(versions: dict[str, list[Item]]) -> dict[str, list[Item]]:
    """The calls of each message. A call's first result counts, since Gemini later masks long ones."""
    calls: dict[str, dict[str, Item]] = {key: {} for key in versions}
    for key, messages in versions.items():
        with at(f"message {key}"):
            for message in messages:
                for position, record in enumerate(optional(message, "toolCalls", list) or []):
                    call_id = identifier(expect(record, dict, "a tool call").get("id")) or f"at {position}"
                    earlier = calls[key].get(call_id)
                    if not earlier or not earlier.get("result"):
                        calls[key][call_id] = record
    # If the session ended during a call, the model's request is its only trace.
    recorded = [(each.get("name"), each.get("args") or {}) for some in calls.values() for each in some.values()]
    for key, messages in versions.items():
        for part in (part for message in messages for part in _parts(message.get("content"))):
            if "functionCall" in part:
                request = expect(part["functionCall"], dict, "a `functionCall`")
                if (made := (request.get("name"), request.get("args") or {})) not in recorded:
                    recorded.append(made)
                    calls[key][f"request {len(recorded)}"] = request
    return {key: list(some.values()) for key, some in calls.items()}


def _returned(called: Called, record: Item) -> Returned:
    key = called.key or called.id
    answers = [object_at(part, "functionResponse") for part in _parts(record.get("result"))]
    response = next((object_at(each, "response") for each in answers if each.get("id", called.id) == called.id), {})
    if record.get("status") not in ("success", "error") or not response or flaw_in(response):
        return Returned(called.run, key, None, Outcome.UNKNOWN)
    failed = record["status"] == "error" or "error" in response
    content = response.get("error", response.get("output", response))
    # The hook's own reading, so that both give one outcome.
    fields = {
        "hook_event_name": "AfterTool",
        "tool_name": called.call.tool or "unnamed",
        "tool_input": called.call.arguments,
        "tool_response": {"llmContent": content, "error": failed},
    }
    return Returned(called.run, key, *hooks.Event("gemini", fields).ending())


def _users_own(message: Item) -> str:
    """Without the files that Gemini has put in for `@name`."""
    if message["rewritten"] or any("functionResponse" in part for part in _parts(message.get("content"))):
        return ""
    text = _text(message.get("displayContent") or message.get("content")).partition(_REFERENCED)[0]
    return "" if text.lstrip().startswith(_HOSTS_OWN) else hooks.users_own(text)


def _parts(content: Any) -> list[Item]:
    items = content if isinstance(content, list) else [content]
    return [{"text": item} if isinstance(item, str) else expect(item, dict, "a part") for item in items if item]


def _text(content: Any) -> str:
    return "".join(optional(part, "text", str) or "" for part in _parts(content) if not part.get("thought"))
