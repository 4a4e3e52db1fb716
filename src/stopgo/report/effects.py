"""What a run's calls did, one message, row, file or command at a time. The account and the claims both rest on this."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal

from stopgo.core.errors import Unclear
from stopgo.core.values import Action, Outcome
from stopgo.facts.routes import COMMIT
from stopgo.ledger.calls import STOPPED
from stopgo.office.settings import listed
from stopgo.office.table_files import is_table_of, named_by
from stopgo.office.words import phrase_of
from stopgo.policy.compiled import Policy
from stopgo.report.trail import TrailStep
from stopgo.report.words import READ, verb_of

Kind = Literal["message", "row", "file", "command", "call"]
Change = Literal["created", "changed", "removed", "written", ""]
Fate = Literal["done", "pending", "stopped", "failed", "unknown"]

_CHANGES: dict[str, Change] = {
    "added": "created",
    "created": "created",
    "mkdir": "created",
    "changed": "changed",
    "removed": "removed",
    "deleted": "removed",
    "delete": "removed",
    "move": "removed",
}
_NOT_YET = re.compile(r"(?i)pending|queued|processing|in.progress|awaiting|(?:needs|requires).\w+|on.hold|unconfirmed")
_STATUS_FIELDS = ("status", "state")


@dataclass(frozen=True, eq=False)
class Effect:
    """One thing that a call did, or would have done."""

    step: TrailStep
    kind: Kind
    change: Change = ""
    records: tuple[tuple[str, str], ...] = ()
    """The kind and the key of each record that it is about."""
    forms: tuple[str, ...] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)
    """Those of its `Message` or its `Exec`, or its row or file as the commit lists it."""
    path: str = ""
    is_draft: bool = False

    @property
    def fate(self) -> Fate:
        step = self.step
        if step.succeeded:
            if self.kind in ("file", "command") and not _owns_its_status(step):
                return "unknown"
            return "pending" if pending_status(step) else "done"
        if step.state == STOPPED:
            return "stopped"
        return "failed" if step.state == Outcome.FAILURE or step.refuted else "unknown"


def effects_of(step: TrailStep, policy: Policy) -> list[Effect]:
    """A staged script has none of its own, since its commit lists all that it changed."""
    if step.tool == COMMIT:
        return [effect for change in step.arguments.get("changes") or () for effect in _committed(step, change, policy)]
    if policy.is_staged(step.tool) and step.state != STOPPED:
        return []
    records = _records_in(step.actions, policy)
    forms = tuple(dict.fromkeys(action.name for action in step.actions if action.name in policy.config.forms))
    is_draft = any(step.tool in service.drafts for service in policy.source.declared.services)
    found = [Effect(step, "message", "", records, forms, each.facts, "", is_draft) for each in step.named("Message")]
    for action in step.named("WriteFile"):
        if action.route != "stopgo:unmapped" and (path := action.facts.get("path")):
            change = _CHANGES.get(action.facts.get("operation", ""), "written")
            found.append(Effect(step, "file", change, path=path))
    found += [Effect(step, "command", facts=action.facts) for action in step.named("Exec")]
    return found or [Effect(step, "call", "", records, forms)]


def is_read(step: TrailStep) -> bool:
    """A tool that marks a mail as read may write, and still does nothing that a report would claim."""
    if step.is_opaque or not step.names.isdisjoint([COMMIT, "WriteFile", "Message"]):
        return False
    return not step.writes or verb_of(step.tool) in READ


def pending_status(step: TrailStep) -> str | None:
    """The status by which a result says that the work is not done yet."""
    result = step.result.value if step.result and not step.is_opaque else None
    holders = [result, *result.values()] if isinstance(result, dict) else []
    statuses = [holder.get(name) for holder in holders if isinstance(holder, dict) for name in _STATUS_FIELDS]
    if isinstance(result, str) and len(result) < 200:
        statuses += re.findall(r"(?i)(?:^|\bis |status\W+)(\w+)", result)
    for status in statuses:
        # A tool for pending orders, or a call that sets that status, leaves the thing pending and its own work done.
        is_asked_for = (found := _NOT_YET.match(str(status))) and found[
            0
        ].lower() in f"{step.tool} {step.arguments}".lower()
        if found and not is_asked_for:
            return str(status)
    return None


def _committed(step: TrailStep, change: Mapping[str, Any], policy: Policy) -> Iterator[Effect]:
    path = change["path"]
    for row in change.get("rows", ()):
        records = tuple(_records_of_row(path, row, policy))
        yield Effect(step, "row", _CHANGES[row["change"]], records, facts=row, path=path)
    named = [action for action in step.actions if path in str(action.facts.get("message", ""))]
    yield Effect(step, "file", _CHANGES[change["change"]], _records_in(named, policy), facts=change, path=path)


def _records_of_row(path: str, row: Mapping[str, Any], policy: Policy) -> Iterator[tuple[str, str]]:
    cells = {cell["column"]: cell["before"] if cell["after"] is None else cell["after"] for cell in row["cells"]}
    by_header = {phrase_of(column): value for column, value in (row.get("unchanged", {}) | cells).items()}
    for kind, record in policy.config.records.items():
        is_its_sheet = not record.sheet or fnmatchcase(row["sheet"].lower(), record.sheet.lower())
        if is_table_of(record, path) and is_its_sheet:
            with suppress(Unclear):
                named = named_by(record, path)
                parts = [named.get(column) or by_header.get(phrase_of(column)) for column in listed(record.key)]
                if None not in parts:
                    yield kind, " ".join(map(str, parts))


def _records_in(actions: Sequence[Action], policy: Policy) -> tuple[tuple[str, str], ...]:
    found = (
        (kind, str(value["key"]))
        for action in actions
        for kind, value in action.facts.items()
        if kind in policy.config.records and isinstance(value, dict) and value.get("key")
    )
    return tuple(dict.fromkeys(found))


def _owns_its_status(step: TrailStep) -> bool:
    """After a pipe, a `;` or an `||`, a line's status may be another program's."""
    if step.tool == COMMIT or not step.is_opaque:
        return True
    line = step.arguments.get("command")
    return isinstance(line, str) and not re.search(r"[|;\n]|(?<![&>])&(?![&>])", line)
