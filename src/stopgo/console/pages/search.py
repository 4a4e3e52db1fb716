"""The search for calls, and the page of one record."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from urllib.parse import urlencode

from msgspec.structs import replace
from starlette.exceptions import HTTPException
from starlette.responses import Response

from stopgo.console.endpoint import PageRequest
from stopgo.console.paging import PAGE_SIZE
from stopgo.console.periods import period_in
from stopgo.console.record_values import values_for
from stopgo.console.stories import call_line, changes_in
from stopgo.console.wording import records_in
from stopgo.core.errors import StopgoError
from stopgo.ledger.database import LedgerError
from stopgo.ledger.records import RunFinished
from stopgo.ledger.search.contents import NamedRecord, labels_of_report, time_of
from stopgo.ledger.search.finder import Hit, Search
from stopgo.ledger.search.words import holds, phrase_of
from stopgo.ledger.store import Ledger

VERDICTS = {"permit": "Permitted", "defer": "Held for a person", "deny": "Denied"}
REPORTS = {
    "false": "Had a false claim",
    "sent-back": "Was sent back",
    "failed": "Was refused",
    "handed-over": "Handed a duty over",
    "clean": "Was accepted",
}
_MOST_RUNS_MERGED = 100
_MOST_PASSED_OVER = 5000
_MOST_RECORDS = 12


@dataclass
class _Found:
    """A page of hits."""

    hits: list[Hit] = field(default_factory=list)
    before: str | None = None
    """Where the next page starts, if there may be one."""


def search(visit: PageRequest) -> Response:
    asked = {name: value.strip() for name, value in visit.request.query_params.items() if value.strip()}
    found, records, error = _Found(), [], None
    try:
        since, until = period_in(asked, visit.config.zone)
        if asked.get("verdict", "deny") not in VERDICTS or asked.get("report", "false") not in REPORTS:
            raise StopgoError("That is not a verdict or a kind of report. Choose one from the list.")
        wanted = Search(
            text=asked.get("q"),
            since=since,
            until=until,
            principal=asked.get("agent"),
            verdict=asked.get("verdict"),
            run=asked.get("run"),
            rule=asked.get("rule"),
        )
        found = _find(visit, wanted, asked.get("report"))
        records = _records_among(found.hits, wanted)
    except LedgerError:
        raise
    except StopgoError as refusal:
        error = str(refusal)
    return visit.page(
        "search.html",
        status=400 if error else 200,
        error=error,
        asked=asked,
        verdicts=VERDICTS,
        reports=REPORTS,
        records=records,
        changes={},
        named=_named_by_id(visit.ledger, asked["q"]) if "q" in asked and not error else [],
        **_listed(visit, found),
    )


def record(visit: PageRequest) -> Response:
    key = visit.request.query_params.get("key", "")
    try:
        found = _find(visit, Search(record=key), None)
    except LedgerError:
        raise
    except StopgoError as refusal:
        raise HTTPException(400, str(refusal)) from None
    named = (each for hit in found.hits for each in records_in(hit.call.record))
    kinds = dict.fromkeys(each.kind for each in named if each.kind and phrase_of(each.key) == phrase_of(key))
    accounts = defaultdict(list)
    for run in {hit.call.record.body["run"] for hit in found.hits}:
        for entry in changes_in(visit.site.reports, run):
            accounts[entry.call].append(entry)
    calls = {hit.call.record.body["id"]: hit.call for hit in found.hits}
    changes = {call_id: values_for(key, call, accounts[call_id]) for call_id, call in calls.items()}
    return visit.page("record.html", key=key, kinds=list(kinds), changes=changes, **_listed(visit, found))


def _listed(visit: PageRequest, found: _Found) -> dict[str, Any]:
    rule = visit.request.query_params.get("rule") or None
    lines = [(call_line(visit.ledger, visit.explainer, hit.call, rule), hit.found) for hit in found.hits]
    older = found.before and "?" + urlencode({**visit.request.query_params, "before": found.before})
    return {"lines": lines, "older": older}


def _find(visit: PageRequest, wanted: Search, report: str | None) -> _Found:
    visit.catch_up()
    hits, is_wanted = _candidates(visit.ledger, wanted, report, visit.request.query_params.get("before") or None)
    found = _Found()
    passed_over = 0
    position = None
    for hit in hits:
        if len(found.hits) == PAGE_SIZE or passed_over == _MOST_PASSED_OVER:
            found.before = position
            break
        position = hit.position
        if is_wanted(hit.call.record.body["run"]):
            found.hits.append(hit)
        else:
            passed_over += 1
    return found


def _candidates(
    ledger: Ledger, wanted: Search, report: str | None, before: str | None
) -> tuple[Iterator[Hit], Callable[[str], bool]]:
    """The calls to go through, and a test of their runs. If few runs have such a report, only those are searched."""
    hits = ledger.search.find(wanted, before=before)
    if report is None:
        return hits, lambda run: True
    runs = ledger.search.index.runs_listed("report", report, _MOST_RUNS_MERGED + 1)
    if len(runs) > _MOST_RUNS_MERGED:
        bodies = ledger.chain.bodies
        return hits, cache(lambda run: any(report in labels_of_report(each) for each in bodies(run, RunFinished)))
    each = [ledger.search.find(replace(wanted, run=run), before=before) for run in runs if wanted.run in (None, run)]
    merged = heapq.merge(*each, key=lambda hit: (time_of(hit.call.record.body), hit.call.record.n), reverse=True)
    return iter(merged), lambda run: True


def _records_among(hits: list[Hit], wanted: Search) -> list[NamedRecord]:
    """The records that these calls name, and whose keys were searched for."""
    phrases = wanted.phrases()
    named = {each.key: each for hit in reversed(hits) for each in records_in(hit.call.record)}
    return [each for each in named.values() if any(holds(each.key, phrase) for phrase in phrases)][:_MOST_RECORDS]


def _named_by_id(ledger: Ledger, text: str) -> list[tuple[str, str]]:
    """The kind and the address of whatever has this id."""
    places = (
        ("ticket", ledger.tickets.find(text), f"/tickets/{text}"),
        ("call", ledger.calls.tool_and_state(text), f"/calls/{text}"),
        ("run", ledger.runs.summary(text), "/run?" + urlencode({"name": text})),
    )
    return [(kind, path) for kind, found, path in places if found]
