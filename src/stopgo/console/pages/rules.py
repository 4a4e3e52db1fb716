"""The rules, with the work that each stopped, and the list of that work for one rule."""

from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import urlencode

from starlette.exceptions import HTTPException
from starlette.responses import Response

from stopgo.console.charts import EFFECTS, SPANS, Span
from stopgo.console.endpoint import PageRequest, download, see_other
from stopgo.console.examples import example_of
from stopgo.console.forms import whole_number
from stopgo.console.grounds import BUILT_IN
from stopgo.console.paging import Pager
from stopgo.console.stories import call_line
from stopgo.core.errors import StopgoError
from stopgo.ledger.calls import is_hand_over
from stopgo.ledger.database import LedgerError
from stopgo.ledger.records import CallJudged, RunFinished
from stopgo.ledger.search.contents import ALWAYS
from stopgo.policy.finish import is_duty
from stopgo.review.queue import MAX_REASON
from stopgo.review.stats import rule_stats
from stopgo.review.stops import Stop, effects_of, mark_stop

_SHOWN: dict[str, Callable[[Stop], bool]] = {
    "stopped": lambda stop: stop.effect != "observe",
    "observed": lambda stop: stop.effect == "observe",
    "wrong": lambda stop: stop.is_wrong,
    "checked": lambda stop: stop.mark is not None,
}


def rules(visit: PageRequest) -> Response:
    visit.catch_up()
    span = _span(visit)
    stats = {each.rule: each for each in rule_stats(visit.ledger)}
    in_force = {rule.id: rule for rule in visit.site.policy.source.rules}
    names = {*in_force, *(name for name, *_ in visit.ledger.statistics.hits()), *stats}
    stops = {name: visit.site.stops.of(name, span.period) for name in names}
    counts = {name: _counts(stops[name]) for name in names}

    def rank(name: str) -> tuple[bool, int, int, str]:
        permits = name in in_force and not in_force[name].forbids
        return permits, -counts[name]["stopped"], -counts[name]["observed"], name

    return visit.page(
        "rules.html",
        ids=sorted(names, key=rank),
        rules=in_force,
        counts=counts,
        bars={name: span.bars(stops[name]) for name in names},
        stats=stats,
        span=span,
        spans=SPANS,
        effects=EFFECTS,
        built_in=BUILT_IN,
        is_duty=is_duty,
    )


def rule(visit: PageRequest) -> Response:
    """The work that one rule stopped. With `record`, just the piece of work that this record is a try at."""
    query = visit.request.query_params
    name = query.get("id", "")
    visit.catch_up()
    span = _span(visit)
    number = whole_number(query.get("record"))
    stops = visit.site.stops.of(name, span.period if number is None else ALWAYS)
    show = query.get("show", "")
    show = show if show in _SHOWN else "stopped"
    shown = [stop for stop in stops if (_SHOWN[show](stop) if number is None else number in stop.records)]
    if visit.request.method == "POST":
        _mark(visit, name, stops)
        return see_other(f"/rule?{urlencode(query)}#stop-{whole_number(visit.form.get('record'))}")
    pager = Pager(visit.request, len(shown))
    return visit.page(
        "rule.html",
        id=name,
        rule=next((each for each in visit.site.policy.source.rules if each.id == name), None),
        show=show if number is None else None,
        span=span,
        counts=_counts(stops),
        lines=[_line(visit, name, stop) for stop in shown[pager.offset : pager.offset + pager.size]],
        pager=pager,
        query=urlencode(query),
        longest=MAX_REASON,
    )


def example(visit: PageRequest) -> Response:
    query = visit.request.query_params
    call = visit.ledger.calls.get(query.get("call", ""))
    name = query.get("rule", "")
    if call is None or call.record.payload is None or name not in effects_of(call.record):
        raise HTTPException(404, "There is no such stop, or its run was erased.")
    text = example_of(call, name, visit.site.policy.source, visit.ledger.runs.terms_of(call.record.body["run"]))
    return download(text.encode(), f"wrong-stop-{call.record.body['id']}.toml", "application/toml")


def _span(visit: PageRequest) -> Span:
    try:
        return Span(visit.request.query_params, visit.config.zone)
    except StopgoError as refusal:
        raise HTTPException(400, str(refusal)) from None


def _counts(stops: Sequence[Stop]) -> dict[str, int]:
    return {name: sum(map(is_shown, stops)) for name, is_shown in _SHOWN.items()}


def _mark(visit: PageRequest, name: str, stops: Sequence[Stop]) -> None:
    form = visit.form
    number = whole_number(form.get("record"))
    if number is None or form.get("do") not in ("right", "wrong") or not any(number in each.records for each in stops):
        raise HTTPException(400, "The form names no stop of this rule in this period.")
    try:
        record = visit.ledger.chain.get(number)
        mark_stop(visit.ledger, record, name, visit.reviewer, wrong=form["do"] == "wrong", why=form.get("why"))
    except LedgerError:
        raise
    except StopgoError as refusal:
        raise HTTPException(409, str(refusal)) from None


def _line(visit: PageRequest, name: str, stop: Stop) -> dict[str, Any]:
    record = visit.ledger.chain.get(stop.records[0])
    call = None if record.is_a(RunFinished) else visit.ledger.calls.get(record.body["id"])
    return {
        "stop": stop,
        "record": record,
        "call": call and call_line(visit.ledger, visit.explainer, call, name),
        "has_example": record.is_a(CallJudged) and record.payload is not None and not is_hand_over(record.body),
    }
