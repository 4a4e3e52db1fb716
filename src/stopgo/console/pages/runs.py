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
from stopgo.ledger.store import Ledger
from stopgo.review.stops import effects_of


def runs(visit: PageRequest) -> Response:
    pager = Pager(visit.request, visit.ledger.runs.count())
    shown = [run_line(visit.ledger, each) for each in visit.ledger.runs.latest(pager.size, pager.offset)]
    return visit.page("runs.html", pager=pager, runs=shown)


def run(visit: PageRequest) -> Response:
    ledger = visit.ledger
    name = visit.request.query_params.get("name", "")
    summary = ledger.runs.summary(name)
    if summary is None:
        raise HTTPException(404, "There is no such run.")
    reports = reports_of(ledger, name)
    if "export" in visit.request.query_params:
        if not reports.attempts:
            raise HTTPException(404, "This run has no report.")
        return download(exported(ledger, name).encode(), f"report-{name}.html", "text/html")
    pager = Pager(visit.request, summary.length)
    events = [_event(ledger, record) for record in ledger.chain.page(name, pager.offset, pager.size)]
    return visit.page("run.html", run=run_line(ledger, summary), pager=pager, events=events, reports=reports)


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


def _event(ledger: Ledger, record: Record) -> dict[str, Any]:
    body = record.body
    event: dict[str, Any] = {"body": body, "payload": record.payload}
    if body["kind"] == CallJudged.kind:
        event["arguments"] = arguments_in(record.payload or {})
        event["deed"] = deed_of(record)
    elif body["kind"] == CallEnded.kind:
        event["tool"] = (ledger.calls.tool_and_state(body["id"]) or ("",))[0]
    return event
