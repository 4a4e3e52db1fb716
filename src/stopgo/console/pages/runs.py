"""Runs, a run's timeline, and one call."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, Response

from stopgo.console.evidence import Evidence
from stopgo.console.paging import PAGE_SIZE, Pager
from stopgo.console.reports import exported, reports_of
from stopgo.console.visit import Visit
from stopgo.core import jsonio
from stopgo.ledger.chain import OPERATIONS, Record
from stopgo.ledger.store import Ledger, arguments_in

_COLUMNS = "run, length, permitted, deferred, denied"


def runs(visit: Visit) -> Response:
    db = visit.ledger.db
    pager = Pager(visit.request, db.row("SELECT count(*) FROM runs WHERE run <> ?", OPERATIONS)[0])
    query = f"SELECT {_COLUMNS} FROM runs WHERE run <> ? ORDER BY last_call DESC NULLS LAST, run LIMIT ? OFFSET ?"
    rows = db.rows(query, OPERATIONS, pager.size, pager.offset)
    return visit.page("runs.html", pager=pager, runs=[_summary(visit.ledger, *row) for row in rows])


def run(visit: Visit) -> Response:
    ledger, name = visit.ledger, visit.request.query_params.get("name", "")
    row = ledger.db.row(f"SELECT {_COLUMNS} FROM runs WHERE run = ? AND run <> ?", name, OPERATIONS)
    if row is None:
        raise HTTPException(404, "There is no such run.")
    reports = reports_of(ledger, name)
    if "export" in visit.request.query_params:
        if not reports.attempts:
            raise HTTPException(404, "This run has no report.")
        return HTMLResponse(
            exported(ledger, name), headers={"Content-Disposition": 'attachment; filename="report.html"'}
        )
    pager = Pager(visit.request, row[1])
    # A range of the chain, so that the last page of a long run costs what the first does.
    query = "SELECT n FROM records WHERE run = ? AND seq >= ? ORDER BY seq LIMIT ?"
    records = [ledger.chain.get(n) for (n,) in ledger.db.rows(query, name, pager.offset, pager.size)]
    events = [_event(ledger, record) for record in records]
    return visit.page("run.html", run=_summary(ledger, *row), pager=pager, events=events, reports=reports)


def call(visit: Visit) -> Response:
    found = visit.ledger.call(visit.request.path_params["id"])
    if found is None:
        raise HTTPException(404, "There is no such call.")
    body, source = found.record.body, visit.site.policy.source
    # Today's text is shown only if it is the text that judged the call.
    same_policy = body["policy"] == source.folder.digest
    return visit.page(
        "call.html",
        call=found,
        body=body,
        evidence=Evidence(found),
        result=visit.ledger.result_of(found),
        texts={rule.id: rule.text for rule in source.rules} if same_policy else {},
        page=body["seq"] // PAGE_SIZE + 1,
    )


def _summary(ledger: Ledger, name: str, length: int, permitted: int, deferred: int, denied: int) -> dict[str, Any]:
    rows = ledger.db.rows("SELECT body FROM records WHERE run = ? AND seq IN (0, ?) ORDER BY seq", name, length - 1)
    ends = [jsonio.load_own(body) for (body,) in rows]
    principal = ends[0].get("principal") or ""
    return {
        "name": name,
        "principal": principal,
        "started": ends[0]["at"],
        "latest": ends[-1]["at"],
        "halted": ledger.halted(name, principal),
        "verdicts": {"permit": permitted, "defer": deferred, "deny": denied},
    }


def _event(ledger: Ledger, record: Record) -> dict[str, Any]:
    body = record.body
    event: dict[str, Any] = {"body": body, "payload": record.payload}
    if body["kind"] == "call":
        event["arguments"] = arguments_in(record.payload or {})
    elif body["kind"] == "outcome":
        event["tool"] = (ledger.db.row("SELECT tool FROM calls WHERE id = ?", body["id"]) or ("",))[0]
    return event
