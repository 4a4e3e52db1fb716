"""What the ledger shows of rules that were only observed: what each judged, and what it would have stopped."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from stopgo.core.rules import Rule
from stopgo.core.text import brief
from stopgo.ledger.calls import arguments_in
from stopgo.ledger.chain import Record
from stopgo.ledger.records import CallJudged, ResultScreened, RunFinished

MAX_EXAMPLES = 3


@dataclass(frozen=True)
class Example:
    """Something that a rule would have stopped. `stopgo explain` takes its `id`."""

    id: str
    what: str


@dataclass
class RuleRecord:
    """The record of one rule, or of one of stopgo's own reasons. A result or a report counts as a call."""

    since: str | None = None
    judged: int = 0
    judged_by_this_version: int = 0
    """The ledger does not list a policy's rules, so an earlier version may have lacked this one."""
    runs: set[str] = field(default_factory=set)
    would_stop: int = 0
    on_unknown_facts: int = 0
    examples: list[Example] = field(default_factory=list)
    """The latest ones."""


def rule_records(records: Iterable[Record], rules: Sequence[Rule], digest: str) -> dict[str, RuleRecord]:
    """The record of each observed rule, and of whatever else was judged in an observed run, by id."""
    forbids = [rule for rule in rules if rule.forbids]
    found = {rule.id: RuleRecord() for rule in forbids if rule.observed}
    for record in records:
        if not record.is_a(CallJudged, ResultScreened, RunFinished):
            continue
        body = record.body
        watched = [rule for rule in forbids if rule.observed or body.get("observing") == "flag"]
        for rule in watched:
            found.setdefault(rule.id, RuleRecord())
        fired = {name for name in body["observed"] if name in found or name.startswith("stopgo:")}
        for name in fired.union(_meeting(record, watched)):
            entry = found.setdefault(name, RuleRecord())
            entry.since = entry.since or body["at"]
            entry.judged += 1
            entry.judged_by_this_version += body["policy"] == digest
            entry.runs.add(body["run"])
            if name in fired:
                _add_stop(entry, name, record)
    return found


def _meeting(record: Record, rules: Sequence[Rule]) -> list[str]:
    """The rules whose action the record carries. An erased call shows only its tool."""
    actions = record.payload["actions"] if record.payload else [{"name": record.body.get("tool")}]
    names = {action["name"] for action in actions if not action.get("unclear")}
    is_call = record.is_a(CallJudged)
    return [rule.id for rule in rules if (is_call if rule.actions is None else rule.actions & names)]


def _add_stop(entry: RuleRecord, name: str, record: Record) -> None:
    payload = record.payload or {}
    reasons = [reason for reason in payload.get("observed", ()) if reason["rule"] == name]
    entry.would_stop += 1
    entry.on_unknown_facts += bool(reasons) and all(reason.get("unknown") for reason in reasons)
    entry.examples = [*entry.examples, _example(record, payload)][-MAX_EXAMPLES:]


def _example(record: Record, payload: dict[str, Any]) -> Example:
    body = record.body
    if record.is_a(RunFinished):
        return Example(body["run"], "its report")
    if record.is_a(ResultScreened):
        return Example(body["id"], "its result")
    return Example(body["id"], f"{body['tool']} {brief(arguments_in(payload), 100) if payload else '(erased)'}")
