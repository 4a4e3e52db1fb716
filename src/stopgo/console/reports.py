"""A run's reports, marked up against their evidence."""

from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any
from zoneinfo import ZoneInfo

import msgspec

from stopgo.console.grounds import Explainer
from stopgo.console.render import standalone
from stopgo.console.run_reports import RunReports
from stopgo.core.errors import StopgoError
from stopgo.ledger.calls import STOPPED
from stopgo.ledger.store import Ledger
from stopgo.report.values import Entry, Report, Support, by_record

MAX_ATTEMPTS = 10
MAX_CITED = 20
MAX_STOPPED = 500
STATES = {
    "clean": "Accepted",
    "sent-back": "Sent back",
    "failed": "Failed",
    "observed": "Observed",
    "handed-over": "Handed over",
}
_WORST_FIRST = (Support.CONTRADICTED, Support.UNSUPPORTED, Support.UNVERIFIABLE, Support.SUPPORTED)


@dataclass(frozen=True)
class Attempt:
    """One report that the agent gave. A run has several if a report was sent back."""

    body: dict[str, Any]
    report: Report
    erased: bool

    @property
    def label(self) -> str:
        return STATES[self.report.state]

    @property
    def coverage(self) -> str:
        checked = f"{self.report.checked:,} of {self.report.sentences:,}"
        return f"Sentences with a claim that could be decided: {checked}. Nothing else in the text was checked."

    @property
    def account(self) -> dict[str | None, list[Entry]]:
        return by_record(self.report.entries)

    @property
    def cited(self) -> list[str]:
        shown = [call for finding in self.report.findings for call in finding.calls[:MAX_CITED]]
        told = [each.call for each in self.report.entries if each.call]
        return shown + told + [each.call for each in self.report.omitted]

    def pieces(self) -> list[tuple[str, int | None]]:
        """The text in order, each piece with the index of the worst claim that covers it."""
        findings = self.report.findings
        text = self.report.text
        spans = sorted(
            (_WORST_FIRST.index(each.verdict), index, each.span) for index, each in enumerate(findings) if each.span
        )
        cuts = sorted({0, len(text), *(end for *_, span in spans for end in span)})
        return [
            (text[start:end], next((index for _, index, span in spans if span[0] <= start < span[1]), None))
            for start, end in pairwise(cuts)
        ]


@dataclass(frozen=True)
class Reports:
    """A run's reports, with the calls that they cite."""

    run: str
    attempts: list[Attempt]
    """The latest first."""
    older: int
    calls: dict[str, tuple[str, str]]
    """The tool and the state of each call that is cited."""
    calls_since: int
    """How many calls were made after the last report, which therefore does not cover them."""


def reports_of(ledger: Ledger, run: str, known: RunReports | None = None) -> Reports:
    known = known or RunReports(ledger)
    records = known.latest(run, MAX_ATTEMPTS)[::-1]
    attempts = []
    for record in records:
        body = record.body
        payload = record.payload
        report = msgspec.convert(payload["report"], Report) if payload else Report(run, body["state"])
        if body["state"] == "handed-over":
            report = msgspec.structs.replace(report, state="handed-over")
        attempts.append(Attempt(body, report, payload is None))
    cited = dict.fromkeys(call for attempt in attempts for call in attempt.cited)
    calls = {call: ledger.calls.tool_and_state(call) or (call, "unknown") for call in cited}
    since = ledger.calls.count(run, after=records[0].n) if records else 0
    return Reports(run, attempts, len(known.of(run)) - len(attempts), calls, since)


def exported(ledger: Ledger, run: str) -> str:
    """The reports as one HTML file that runs no script and loads nothing."""
    reports = reports_of(ledger, run)
    if not reports.attempts:
        raise StopgoError(f"The run `{run}` has no report.")
    cited = filter(None, map(ledger.calls.get, reports.calls))
    stopped = list(ledger.calls.find(run=run, state=STOPPED, last=MAX_STOPPED + 1))
    calls = {call.record.n: call for call in (*cited, *stopped[-MAX_STOPPED:])}
    explainer = Explainer(ledger)
    evidence = [(call, explainer.grounds(call), ledger.calls.result_of(call)) for _, call in sorted(calls.items())]
    # The times among the facts are in the policy's zone, so the page's own must be too.
    version = ledger.rule_versions.with_digest(reports.attempts[0].body["policy"])
    now = reports.attempts[0].body["now"]
    zone = ZoneInfo(version.zone) if version else (now and datetime.fromisoformat(now).tzinfo) or UTC
    is_cut = len(stopped) > MAX_STOPPED
    return standalone("export.html", reports=reports, evidence=evidence, zone=zone, most=is_cut and MAX_STOPPED)
