"""Runs, a run's timeline, and one call."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from stopgo.console.endpoint import PageRequest, download
from stopgo.console.evidence import CallView
from stopgo.console.paging import PAGE_SIZE, Pager
from stopgo.console.reports import exported, reports_of
from stopgo.console.stories import call_line, run_line
from stopgo.console.wording import deed_of
from stopgo.ledger.calls import arguments_in
from stopgo.ledger.chain import Record
from stopgo.ledger.records import CallEnded, CallJudged
from stopgo.ledger.runs import RunSummary
from stopgo.ledger.store import Ledger
from stopgo.review.stops import effects_of


def runs(visit: PageRequest) -> Response:
    ledger = visit.ledger
    only_false = visit.request.query_params.get("show") == "false"
    if only_false:
        pager, summaries = _with_false_reports(visit)
    else:
        pager = Pager(visit.request, ledger.runs.count())
        summaries = ledger.runs.latest(pager.size, pager.offset)
    shown = [run_line(ledger, visit.site.reports, each) for each in summaries]
    return visit.page("runs.html", pager=pager, runs=shown, only_false=only_false)


def run(visit: PageRequest) -> Response:
    ledger = visit.ledger
    name = visit.request.query_params.get("name", "")
    summary = ledger.runs.summary(name)
    if summary is None:
        raise HTTPException(404, "There is no such run.")
    reports = reports_of(ledger, name, visit.site.reports)
    if "export" in visit.request.query_params:
        if not reports.attempts:
            raise HTTPException(404, "This run has no report.")
        return download(exported(ledger, name).encode(), f"report-{name}.html", "text/html")
    pager = Pager(visit.request, summary.length)
    events = [_event(ledger, record) for record in ledger.chain.page(name, pager.offset, pager.size)]
    line = run_line(ledger, visit.site.reports, summary)
    return visit.page("run.html", run=line, pager=pager, events=events, reports=reports)


def call(visit: PageRequest) -> Response:
    found = visit.ledger.calls.get(visit.request.path_params["id"])
    if found is None:
        raise HTTPException(404, "There is no such call.")
    body = found.record.body
    return visit.page(
        "call.html",
        call=found,
        body=body,
        evidence=CallView(found, visit.explainer.totals(found)),
        result=visit.ledger.calls.result_of(found),
        line=call_line(visit.ledger, visit.explainer, found),
        grounds=visit.explainer.grounds(found),
        fired=effects_of(found.record),
        page=body["seq"] // PAGE_SIZE + 1,
    )


def _with_false_reports(visit: PageRequest) -> tuple[Pager, list[RunSummary]]:
    """The runs of a page of false reports. A search of calls would miss a run that claimed work and made no call."""
    visit.catch_up()
    ledger = visit.ledger
    numbers = sorted(ledger.search.index.listed("report", "false"), reverse=True)
    pager = Pager(visit.request, len(numbers))
    names = dict.fromkeys(ledger.chain.get(n).body["run"] for n in numbers[pager.offset : pager.offset + pager.size])
    return pager, list(filter(None, map(ledger.runs.summary, names)))


def _event(ledger: Ledger, record: Record) -> dict[str, Any]:
    body = record.body
    event: dict[str, Any] = {"body": body, "payload": record.payload}
    if body["kind"] == CallJudged.kind:
        event["arguments"] = arguments_in(record.payload or {})
        event["deed"] = deed_of(record)
    elif body["kind"] == CallEnded.kind:
        event["tool"] = (ledger.calls.tool_and_state(body["id"]) or ("",))[0]
    return event
