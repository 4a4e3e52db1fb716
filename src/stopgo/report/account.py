"""The ledger's own account of a run: what was really done, by record. It needs no claim and no model."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from stopgo.core.text import brief, visible
from stopgo.core.values import Reason, Verdict
from stopgo.ledger.chain import Record
from stopgo.office.words import phrase_of
from stopgo.policy.compiled import Policy
from stopgo.report.effects import Effect, effects_of, is_read, pending_status
from stopgo.report.trail import Trail, TrailStep
from stopgo.report.values import Entry, EntryState, HandOver
from stopgo.report.words import stems, stems_in, verb_of

MAX_CALLS = 200
"""So many of the latest calls are told one by one in a report. `stopgo account` tells them all."""

_MOST_CELLS = 6
_MOST_ROWS = 50
_MOST_ARGUMENTS = 4
_MEDIA = {"mail": "a mail", "chat": "a post", "ticket": "a ticket", "event": "an event", "document": "a document"}
_IDENTIFYING = stems("id key start")
_STATES: dict[str, EntryState] = {"pending": "pending", "stopped": "stopped", "failed": "failed", "unknown": "unknown"}


def account_of(policy: Policy, trail: Trail, *, since: int = 0, limit: int | None = MAX_CALLS) -> list[Entry]:
    """Of the calls after the record `since`. Reads are left out, unless they were stopped."""
    steps = [step for step in trail.others if step.seq > since and (step.state == "stopped" or not is_read(step))]
    told = steps[-limit:] if limit else steps
    effects = {step: [] if step.erased else effects_of(step, policy) for step in told}
    rows = {record for found in effects.values() for each in found if each.kind == "row" for record in each.records}
    order = list(policy.config.records)
    changed = {key: kind for kind, key in sorted(rows, key=lambda record: -order.index(record[0]))}
    entries = [entry for step in told for entry in _entries_of(step, effects[step], changed, policy, trail)]
    if untold := Counter(step.tool for step in steps[: len(steps) - len(told)]):
        counts = ", ".join(f"{count:,} of `{tool}`" for tool, count in untold.most_common(10))
        entries.insert(0, Entry("unknown", visible(f"earlier calls, which `stopgo account` lists: {counts}")))
    return entries


def stored_entries(reports: Iterable[Record]) -> list[Entry]:
    """The account of a run's recorded reports. Each tells of the calls since the run last closed."""
    records, entries = list(reports), []
    for record in records:
        is_last = record is records[-1]
        if record.payload and (is_last or record.body["state"] != "sent-back"):
            own = msgspec.convert(record.payload["report"].get("entries", []), list[Entry])
            entries += [each for each in own if is_last or not each.is_owed]
    return entries


def still_owed(duties: Sequence[Reason], later: Sequence[Reason], handed: Sequence[HandOver]) -> list[Entry]:
    entries = []
    for duty in (*duties, *later):
        if not duty.rule.startswith("stopgo:"):
            details = [f"clause {duty.cite}"] * bool(duty.cite) + [f"due on {duty.due}"] * bool(duty.due)
            text = duty.rule + (f" ({', '.join(details)})" if details else "")
            entries.append(Entry("owed", visible(text), duty.subject and visible(duty.subject)))
    return entries + [
        Entry("handed over", str(each), visible(each.subjects[0]) if len(each.subjects) == 1 else None)
        for each in handed
    ]


def _entries_of(
    step: TrailStep, effects: Sequence[Effect], changed: Mapping[str, str], policy: Policy, trail: Trail
) -> Iterator[Entry]:
    if step.erased:
        yield Entry("unknown", f"a call of `{step.tool}`, whose details were erased", call=step.id)
        return
    tables = {each.path for each in effects if each.kind == "row"}
    rows = [each for each in effects if each.kind == "row"]
    # A table's rows say more than its file, and one line tells of a whole command.
    files = [each for each in effects if each.kind == "file" and each.path not in tables]
    others = [each for each in effects if each.kind in ("message", "call")]
    commands = [each for each in effects if each.kind == "command"][:1]
    for effect in (*others, *commands, *rows[:_MOST_ROWS], *files[:_MOST_ROWS]):
        state, why = _state_of(effect)
        if state == "pending" and _was_retried(step, trail):
            continue
        yield Entry(state, visible(_described(effect, policy) + why), _record_of(effect, changed), step.id)
    if more := len(rows[_MOST_ROWS:]) + len(files[_MOST_ROWS:]):
        yield Entry(_state_of((rows + files)[-1])[0], f"{more:,} more rows and files", call=step.id)


def _state_of(effect: Effect) -> tuple[EntryState, str]:
    step, fate = effect.step, effect.fate
    if fate == "stopped":
        decision = step.decision
        rules = dict.fromkeys(each.rule + (f", clause {each.cite}" if each.cite else "") for each in decision.deciding)
        if decision.verdict is Verdict.DEFER:
            return "pending", f", which was held for a person by {'; '.join(rules)}"
        return "stopped", f", by {'; '.join(rules)}"
    if fate == "pending":
        return "pending", f", whose result says {brief(pending_status(step), 40)}"
    if fate != "done" and not (effect.kind == "command" and step.succeeded):
        return _STATES[fate], ""
    breach = ", against the rules" if step.breach else ""
    if effect.kind == "message" and effect.facts.get("medium") in ("mail", "chat") and not effect.is_draft:
        return "sent", breach
    return ("ran" if effect.kind in ("command", "call") else "changed"), breach


def _was_retried(held: TrailStep, trail: Trail) -> bool:
    """A deferred call is judged again once its ticket is decided, and that verdict is the one to tell."""
    ticket = held.recorded.get("ticket") if held.state == "stopped" else None
    later = (step for step in trail.others if step.seq > held.seq and step.tool == held.tool)
    return bool(ticket) and any(step.recorded.get("ticket") == ticket for step in later)


def _record_of(effect: Effect, changed: Mapping[str, str]) -> str | None:
    """Of several records, one whose row the run changed, and then the first that is named."""
    text = str(effect.facts.get("text", ""))
    keys = {key: kind for kind, key in reversed(effect.records)}
    key = min(keys, key=lambda each: (each not in changed, each not in text, text.find(each)), default=None)
    if key is not None and key not in changed and key not in text and len(keys) > 1:
        return None  # It names several only by an alias, such as its recipient and a colleague.
    # Tables that share a key, such as a register and its queue, are about the same thing.
    return None if key is None else visible(f"{changed.get(key, keys[key])} {key}")


def _described(effect: Effect, policy: Policy) -> str:
    if effect.kind == "message":
        return _message(effect)
    if effect.kind == "row":
        return _row(effect, any(policy.config.records[kind].private for kind, _ in effect.records))
    if effect.kind == "file":
        what = "folder" if effect.facts.get("kind") == "folder" else "file"
        return f"the {what} {effect.path}, {effect.change}"
    if effect.kind == "command":
        return f"the command {brief(effect.step.arguments.get('command', effect.facts.get('program')), 160)}"
    given = (each.name for each in effect.step.actions[1:] if each.route != "stopgo:unmapped")
    actions = [name for name in given if name in policy.actions and "." not in name]
    name = ", ".join(dict.fromkeys(actions)) or effect.step.tool
    return f"`{name}`{_values(effect.step.arguments, _MOST_ARGUMENTS, ' with ')}"


def _message(effect: Effect) -> str:
    facts = effect.facts
    medium, to = facts.get("medium", ""), facts.get("to", ())
    what = "a direct message" if medium == "chat" and facts.get("visibility") == "direct" else _MEDIA.get(medium)
    what = "a draft" if effect.is_draft else what or "a message"
    if what == "a mail" and verb_of(effect.step.tool) == "forward":
        what = "a forwarded mail"
    if medium in ("ticket", "event", "document"):
        what += f" through `{effect.step.tool}`{_values(_which(effect.step.arguments), _MOST_ARGUMENTS, ' with ')}"
    parts = [what + (f" {'in' if facts.get('channel') else 'to'} {', '.join(to)}" if to else "")]
    parts += [f"copied to {', '.join(copies)}"] if (copies := [*facts.get("cc", ()), *facts.get("bcc", ())]) else []
    parts += [f"with {_some(facts['files'], _MOST_ARGUMENTS)}"] if facts.get("files") else []
    parts += [f"as the form {' and '.join(effect.forms)}"] if effect.forms else []
    headline = facts.get("subject") or facts.get("body") or facts.get("text", "")
    return ", ".join([*parts, brief(textwrap.shorten(headline, 80, placeholder=" ..."))] if headline else parts)


def _which(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that say which ticket or event it is: its key, and when it starts."""
    return {name: value for name, value in arguments.items() if stems_in(name) & _IDENTIFYING}


def _row(effect: Effect, is_private: bool) -> str:
    row = effect.facts
    place = f"row {row['row']} of {effect.path}" + (f" ({row['sheet']})" if row["sheet"] else "")
    if effect.change == "removed" or is_private:
        return f"{place}, {effect.change}"
    if effect.change == "created":
        return f"{place}, added{_values({cell['column']: cell['after'] for cell in row['cells']}, _MOST_CELLS, ': ')}"
    cells = [
        f"{cell['column']} "
        + (f"from {brief(cell['before'], 40)} " if cell["before"] else "")
        + f"to {brief(cell['after'], 60)}"
        for cell in row["cells"]
        if cell["before"] != cell["after"]  # A formula whose inputs changed is listed too.
    ]
    return f"{place}: {_some(cells, _MOST_CELLS)}"


def _values(values: Mapping[str, Any], most: int, lead: str) -> str:
    shown = [f"{name} {brief(value, 60)}" for name, value in values.items() if phrase_of(str(value))]
    return lead + _some(shown, most) if shown else ""


def _some(items: Sequence[str], most: int) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")
