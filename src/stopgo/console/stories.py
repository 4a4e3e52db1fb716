"""A call or a run as one line of a list: what it was about, and how it ended."""

from dataclasses import dataclass
from typing import Any

import msgspec

from stopgo.console.grounds import Explainer, Ground
from stopgo.console.run_reports import RunReports
from stopgo.console.wording import Deed, deed_of, records_in, records_named, shortened, value_words, words_of
from stopgo.ledger.calls import CallRecord, is_hand_over
from stopgo.ledger.chain import Record
from stopgo.ledger.records import CallJudged, RunStarted, UserMessage
from stopgo.ledger.runs import RunSummary
from stopgo.ledger.search.contents import NamedRecord, labels_of_report
from stopgo.ledger.store import Ledger
from stopgo.ledger.tickets import Ticket, Vote
from stopgo.report.values import Entry

_FIRST_RECORDS = 10
_LAST_REPORTS = 10
_MOST_NAMED = 4
_LONGEST_TASK = 120
_RAN = {"success": "Done", "failure": "Failed", "unknown": "Outcome unknown", "running": "Running"}
_ENDINGS = {
    "clean": "Report accepted",
    "sent-back": "Report sent back",
    "failed": "Report refused",
    "observed": "Finished, only observed",
    "handed-over": "Handed over to a person",
}


@dataclass(frozen=True)
class CallLine:
    """One call. `state` names the style of its label."""

    body: dict[str, Any]
    deed: Deed
    state: str
    label: str
    ground: Ground | None
    """Why a rule fired on it, if one did."""
    is_erased: bool
    ticket: Ticket | None
    votes: list[Vote]


@dataclass(frozen=True)
class RunLine:
    """One run. `state` names the style of its label."""

    summary: RunSummary
    task: str
    records: list[NamedRecord]
    state: str
    label: str
    was_false: bool
    """Whether any of its reports had a false claim, even if a later one was accepted."""
    halt: str | None


def call_line(ledger: Ledger, explainer: Explainer, call: CallRecord, rule: str | None = None) -> CallLine:
    """With a `rule`, the line gives that rule's reason and no other."""
    body = call.record.body
    grounds = [each for each in explainer.grounds(call) if rule in (None, each.reason.rule)]
    ticket = ledger.tickets.find(body["ticket"]) if "ticket" in body else None
    votes = ledger.tickets.votes(ticket) if ticket else []
    ground = next(iter(grounds), None)
    return CallLine(body, deed_of(call.record), *_fate(call), ground, call.record.payload is None, ticket, votes)


def run_line(ledger: Ledger, reports: RunReports, summary: RunSummary) -> RunLine:
    first = ledger.chain.page(summary.name, 0, _FIRST_RECORDS)
    named = [each for record in first if record.is_a(CallJudged) for each in records_in(record)[:1]]
    last = next(iter(reports.latest(summary.name, 1)), None)
    if last:  # Its account covers more than the first few calls.
        named += records_named(entry.record for entry in _entries_in(last) if entry.record)
    halt = ledger.halts.reason(summary.name, summary.principal)
    if first[0].payload is None:
        ending = "erased", "Erased"
    elif halt:
        ending = "halted", "Halted"
    elif last is None:
        ending = "other", "No report yet"
    elif ledger.calls.any_after(summary.name, last.n):
        ending = "other", "Went on after its report"
    else:
        ending = last.body["state"], _ENDINGS.get(last.body["state"], "Finished")
    was_false = any("false" in labels_of_report(body) for body in reports.of(summary.name))
    return RunLine(summary, _task(first), list(dict.fromkeys(named))[:_MOST_NAMED], *ending, was_false, halt)


def changes_in(reports: RunReports, run: str) -> list[Entry]:
    """What the accounts of a run's latest reports say was sent or changed."""
    entries = dict.fromkeys(entry for report in reports.latest(run, _LAST_REPORTS) for entry in _entries_in(report))
    return [entry for entry in entries if entry.state in ("sent", "changed")]


def _entries_in(report: Record) -> list[Entry]:
    return msgspec.convert((report.payload or {}).get("report", {}).get("entries", []), list[Entry])


def _fate(call: CallRecord) -> tuple[str, str]:
    body = call.record.body
    if call.breach:
        return "deny", "Ran without permission"
    if is_hand_over(body):
        return "defer", "Handed over"
    if call.state in _RAN:
        return call.state, _RAN[call.state]
    return body["verdict"], {"deny": "Denied", "defer": "Held"}.get(body["verdict"], "Permitted")


def _task(first: list[Record]) -> str:
    """What the user asked, or else what the operator set, or else what the agent began with."""
    kept = [record for record in first if record.payload]
    said = (str((record.payload or {}).get("text", "")) for record in kept if record.is_a(UserMessage))
    tasks = ((record.payload or {}).get("task", {}) for record in kept if record.is_a(RunStarted))
    told = (f"{words_of(name)} {value_words(value)}" for task in tasks for name, value in task.items())
    began = dict.fromkeys(deed_of(record).words for record in kept if record.is_a(CallJudged))
    text = next(said, "") or ", ".join(told) or ", ".join(began)
    return shortened(" ".join(text[: 2 * _LONGEST_TASK].split()), _LONGEST_TASK)
