"""Runs, a run's timeline, and one call."""

from typing import Any

from msgspec.structs import asdict
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, Response

from stopgo.console.endpoint import PageRequest
from stopgo.console.evidence import CallView
from stopgo.console.paging import PAGE_SIZE, Pager
from stopgo.console.reports import exported, reports_of
from stopgo.ledger.calls import arguments_in
from stopgo.ledger.chain import Record
from stopgo.ledger.records import CallEnded, CallJudged
from stopgo.ledger.runs import RunSummary
from stopgo.ledger.store import Ledger


def runs(visit: PageRequest) -> Response:
    pager = Pager(visit.request, visit.ledger.runs.count())
    shown = [_summary(visit.ledger, each) for each in visit.ledger.runs.latest(pager.size, pager.offset)]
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
        return HTMLResponse(
            exported(ledger, name), headers={"Content-Disposition": 'attachment; filename="report.html"'}
        )
    pager = Pager(visit.request, summary.length)
    events = [_event(ledger, record) for record in ledger.chain.page(name, pager.offset, pager.size)]
    return visit.page("run.html", run=_summary(ledger, summary), pager=pager, events=events, reports=reports)


def call(visit: PageRequest) -> Response:
    found = visit.ledger.calls.get(visit.request.path_params["id"])
    if found is None:
        raise HTTPException(404, "There is no such call.")
    body = found.record.body
    source = visit.site.policy.source
    # A rule's current text is shown only if that same policy judged the call.
    same_policy = body["policy"] == source.folder.digest
    return visit.page(
        "call.html",
        call=found,
        body=body,
        evidence=CallView(found),
        result=visit.ledger.calls.result_of(found),
        texts={rule.id: rule.text for rule in source.rules} if same_policy else {},
        page=body["seq"] // PAGE_SIZE + 1,
    )


def _summary(ledger: Ledger, summary: RunSummary) -> dict[str, Any]:
    return {**asdict(summary), "halted": ledger.halts.reason(summary.name, summary.principal)}


def _event(ledger: Ledger, record: Record) -> dict[str, Any]:
    body = record.body
    event: dict[str, Any] = {"body": body, "payload": record.payload}
    if body["kind"] == CallJudged.kind:
        event["arguments"] = arguments_in(record.payload or {})
    elif body["kind"] == CallEnded.kind:
        event["tool"] = (ledger.calls.tool_and_state(body["id"]) or ("",))[0]
    return event
