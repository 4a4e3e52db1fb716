"""The lists of tickets."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from stopgo.console.endpoint import PageRequest
from stopgo.console.paging import Pager
from stopgo.console.periods import period_in
from stopgo.console.wording import deed_of
from stopgo.core.errors import StopgoError
from stopgo.ledger.tickets import Kind, Ticket, VoteFilter
from stopgo.review.budget import Budget


def queue(visit: PageRequest) -> Response:
    return _tickets(visit, "review")


def audit(visit: PageRequest) -> Response:
    return _tickets(visit, "audit")


def _tickets(visit: PageRequest, kind: Kind) -> Response:
    store = visit.review_queue.tickets
    config = visit.config
    show = visit.request.query_params.get("show")
    duties = _duties(visit) if kind == "review" else []
    votes = _vote_filter(visit) if show == "decided" else None
    if votes:
        pager = Pager(visit.request, store.count_voted_on(kind, votes))
        tickets = store.voted_on(kind, votes, pager.size, pager.offset)
    elif show == "duties" and kind == "review":
        pager = Pager(visit.request, len(duties))
        tickets = duties[pager.offset : pager.offset + pager.size]
    else:
        show = "decided" if show == "decided" else "pending"
        pager = Pager(visit.request, store.count(kind, pending=show == "pending"))
        tickets = (store.pending if show == "pending" else store.decided)(kind, pager.size, pager.offset)
    groups = config.reviewers if kind == "review" and show == "pending" else {}
    return visit.page(
        "queue.html",
        audit=kind == "audit",
        show=show,
        asked=visit.request.query_params,
        is_filtered=votes is not None,
        voters=store.voters() if show == "decided" else [],
        duties=len(duties),
        pager=pager,
        lines=[_line(visit, ticket) for ticket in tickets],
        budgets=[Budget(store, name, group, config.zone) for name, group in groups.items()],
    )


def _vote_filter(visit: PageRequest) -> VoteFilter | None:
    query = visit.request.query_params
    try:
        since, until = (day.timestamp() if day else None for day in period_in(query, visit.config.zone))
    except StopgoError as refusal:
        raise HTTPException(400, str(refusal)) from None
    votes = VoteFilter(query.get("reviewer") or None, since, until)
    return None if votes == VoteFilter() else votes


def _duties(visit: PageRequest) -> list[Ticket]:
    """The hand-overs that wait for an answer, and then those that someone took on and that are not done yet."""
    store = visit.review_queue.tickets
    found = store.open_hand_overs()
    taken = [each for each in found if each.state == "approved" and any(v.choice == "take" for v in store.votes(each))]
    rules = {rule for ticket in taken for rule in ticket.terms.rules}
    standing = {ticket.id for ticket in visit.ledger.duties.handed_over(rules).values()}
    left = {duty.id for duty in visit.ledger.duties.open()} if taken else set()
    owed = [each for each in taken if each.id in standing and not left.isdisjoint(each.terms.cases)]
    return [each for each in found if each.state == "pending"] + owed


def _line(visit: PageRequest, ticket: Ticket) -> dict[str, Any]:
    review_queue = visit.review_queue
    call = review_queue.call_of(ticket)
    return {
        "ticket": ticket,
        "deed": deed_of(call.record),
        "ground": next(iter(visit.explainer.of_ticket(ticket, call)), None),
        "waiting": review_queue.is_waiting(ticket),
        "votes": review_queue.tickets.votes(ticket),
    }
