"""Prints a run's reports with their findings, for `stopgo explain RUN`."""

from stopgo.cli.output import emit, plural, say
from stopgo.console.reports import Attempt, Reports
from stopgo.core.text import brief
from stopgo.report.values import account_lines


def print_reports(reports: Reports, as_json: bool) -> None:
    if reports.older and not as_json:
        say(f"Not shown: {plural(reports.older, 'older report')}.")
    for attempt in reversed(reports.attempts):
        if as_json:
            fields = {name: attempt.body[name] for name in ("run", "id", "at", "state", "duties", "observed")}
            emit({**fields, "report": None if attempt.erased else attempt.report})
        else:
            _print_attempt(reports, attempt)
            say()
    if reports.calls_since and not as_json:
        say(f"{plural(reports.calls_since, 'call')} came after the last report.")


def _print_attempt(reports: Reports, attempt: Attempt) -> None:
    def named(call: str) -> str:
        tool, state = reports.calls[call]
        return f"{call} {tool} ({state})"

    report = attempt.report
    say(f"{attempt.label}: the report of run {reports.run}, at {attempt.body['at']}")
    if attempt.erased:
        say(f"  Its content was erased. Open duties: {', '.join(attempt.body['duties']) or 'none'}.")
        return
    for line in account_lines(report.entries) if report.entries else ():
        say(f"  {line}")
    for line in report.text.splitlines():
        say(f"  > {line}")
    if report.text:
        say(f"  {attempt.coverage}")
    for duty in report.duties:
        say(f"  Open duty: {duty.rule}" + (f" (clause {duty.cite})" if duty.cite else ""))
        for text in "\n".join(filter(None, (duty.detail, duty.internal, duty.advice))).splitlines():
            say(f"    {text}")
        for name, value in duty.facts.items():
            say(f"    {name} = {brief(value, 2000)}")
    for handed in report.handed_over if not report.entries else ():
        say(f"  Handed over: {handed}")
    for duty in report.later:
        say(f"  Left for later: {duty.rule}, due on {duty.due}")
        say(f"    {duty.detail}")
    for rule in attempt.body["observed"]:
        say(f"  Open, but only observed: {rule}")
    for finding in report.findings:
        say(f"  {finding.verdict}: {report.quote(finding)}")
        say(f"    {finding.why}")
        cited = [call for call in finding.calls if call in reports.calls]
        for call in cited:
            say(f"    evidence: {named(call)}")
        if more := len(finding.calls) - len(cited):
            say(f"    and {more:,} more")
    for each in report.undecided:
        say(f"  Undecided: {brief(each.quote)}")
        say(f"    {each.why}")
    for omission in report.omitted:
        say(f"  Left out: {named(omission.call)}")
