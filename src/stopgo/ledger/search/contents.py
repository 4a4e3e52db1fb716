"""What a search sees of a call: the values in its payloads, and the fields of its body that it can be filtered by."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from stopgo.core import jsonio
from stopgo.ledger.records import ResultScreened, RunFinished, StopMarked

MAX_RESULT_BYTES = 2000
"""A short result, such as the id of what was created, is searched. A file or a list that was read is not."""

ALWAYS = range(-(2**62), 2**62)
EVERY_CALL = ("call", "")
_EPOCH = datetime.fromtimestamp(0, UTC)


class Value(NamedTuple):
    """A text or a number in a call, and where it stands, such as `input.lines.0.sku` or `result.id`."""

    path: str
    text: str


class NamedRecord(NamedTuple):
    """One of the company's records. `kind` is the name of its fact, which for a link is the name of the field."""

    kind: str
    key: str


def milliseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(milliseconds=1)


def time_of(body: dict[str, Any]) -> int:
    return milliseconds(datetime.fromisoformat(body["at"]))


def fields_of(body: dict[str, Any]) -> set[tuple[str, str]]:
    """These outlast an erasure, as the body does."""
    fields = {(name, body[name]) for name in ("principal", "verdict", "tool", "run")}
    return {EVERY_CALL, *fields, *(("rule", rule) for rule in (*body["rules"], *body["observed"]))}


def fields_of_other(body: dict[str, Any]) -> set[tuple[str, str]]:
    """The fields under which a report, a screened result or a mark is listed. A search for calls uses none of them."""
    if body["kind"] == StopMarked.kind:
        return {("marked", body["rule"])}
    if body["kind"] == ResultScreened.kind:
        return {("rule elsewhere", rule) for rule in (*body["rules"], *body["observed"])}
    if body["kind"] == RunFinished.kind:
        rules = {("rule elsewhere", rule) for rule in (*body["duties"], *body["observed"])}
        return rules | {("report", label) for label in labels_of_report(body)}
    return set()


def labels_of_report(body: dict[str, Any]) -> set[str]:
    """Its state, and `false` if it had a false claim."""
    is_false = any(body["claims"].get(verdict) for verdict in ("contradicted", "unsupported"))
    return {body["state"], "false"} if is_false else {body["state"]}


def values_of_call(payload: dict[str, Any] | None) -> Iterator[Value]:
    """The arguments, and the facts and subject of each action."""
    for action in (payload or {}).get("actions", ()):
        if about := action.get("about"):
            yield Value("about", about)
        for name, fact in action.get("facts", {}).items():
            if name == "input" and isinstance(fact, dict):
                for argument, value in fact.items():
                    # Within an argument, a key can be data too, as in {"INV-7": 120}.
                    yield from _values(f"input.{argument}", value, with_keys=True)
            else:
                yield from _values(name, fact, with_keys=False)


def values_of_outcome(payload: dict[str, Any] | None) -> Iterator[Value]:
    result = (payload or {}).get("result", {}).get("value")
    if len(jsonio.dumps(result)) <= MAX_RESULT_BYTES:
        yield from _values("result", result, with_keys=False)


def records_of(payload: dict[str, Any] | None) -> list[NamedRecord]:
    """The declared records that a call's actions were about. One that no rule is about has no action."""
    found = []
    for action in (payload or {}).get("actions", ()):
        for name, fact in action.get("facts", {}).items():
            if name != "input" and isinstance(fact, dict) and isinstance(key := fact.get("key"), str) and key:
                kind = action["name"].partition(".")[0] if name in ("before", "after") else name
                found.append(NamedRecord(kind, key))
    return list(dict.fromkeys(found))


def _values(path: str, value: Any, *, with_keys: bool) -> Iterator[Value]:
    if isinstance(value, dict):
        for key, item in value.items():
            if with_keys:
                yield Value(path, key)
            yield from _values(f"{path}.{key[:100]}", item, with_keys=with_keys)
    elif isinstance(value, list):
        for position, item in enumerate(value):
            yield from _values(f"{path}.{position}", item, with_keys=with_keys)
    elif value is not None and not isinstance(value, bool):
        yield Value(path, str(value))
