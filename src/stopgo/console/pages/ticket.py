"""A ticket's page and its form. `ReviewQueue` decides what is allowed. The page only predicts that, to hide buttons."""

from dataclasses import dataclass
from itertools import count
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from stopgo.console.endpoint import PageRequest, see_other
from stopgo.console.evidence import CallView
from stopgo.console.forms import whole_number
from stopgo.console.wording import deed_of
from stopgo.core.counting import fields_of
from stopgo.core.errors import StopgoError
from stopgo.ledger.database import LedgerError
from stopgo.ledger.grants import MAX_USES
from stopgo.ledger.records import TicketMoved
from stopgo.ledger.tickets import OPEN, Ticket
from stopgo.review.queue import MAX_REASON
from stopgo.review.summary import covers_text, grant_summary, hand_over_text

GRANT_SECONDS = {900: "15 minutes", 3600: "1 hour", 28_800: "8 hours", 86_400: "1 day", 604_800: "7 days"}


@dataclass(frozen=True)
class _Value:
    """A value that a grant can be tied to. The form names it by `place`, since a browser may alter an agent's name."""

    place: str
    name: str
    value: Any
    is_total: bool
    """It differs on each call, so a grant that is tied to it would never match."""


def ticket(visit: PageRequest) -> Response:
    found = _find(visit)
    if visit.request.method != "POST":
        return _show(visit, found)
    try:
        _decide(visit, found)
        visit.site.decided(visit.ledger, found.id)
    except LedgerError:
        raise
    except StopgoError as refusal:
        return _show(visit, _find(visit), str(refusal))
    return see_other(f"/tickets/{found.id}")


def _find(visit: PageRequest) -> Ticket:
    if not (found := visit.review_queue.tickets.find(visit.request.path_params["id"])):
        raise HTTPException(404, "There is no such ticket.")
    return found


def _decide(visit: PageRequest, ticket: Ticket) -> None:
    review_queue = visit.review_queue
    form = visit.form
    reviewer = visit.reviewer
    why = form.get("why")
    looked = visit.looked_at(ticket.id)
    match form.get("do"):
        case "approve":
            review_queue.approve(ticket.id, reviewer, why, looked=looked)
        case "waive":
            review_queue.settle(ticket.id, reviewer, "waive", why, looked=looked)
        case "take":
            review_queue.settle(ticket.id, reviewer, "take", why, looked=looked)
        case "deny":
            review_queue.deny(ticket.id, reviewer, why, looked=looked)
        case "grant":
            rule = form.get("rule", "")
            ticked = form.getlist("same")
            same = [each.name for each in _grantable(visit, ticket).get(rule, ()) if each.place in ticked]
            uses, seconds = (whole_number(form.get(name)) or 0 for name in ("uses", "seconds"))
            review_queue.grant(
                ticket.id, reviewer, rule=rule, same=same, uses=uses, seconds=seconds, why=why, looked=looked
            )
        case _:
            raise HTTPException(400, "The form names no decision.")


def _show(visit: PageRequest, ticket: Ticket, error: str | None = None) -> Response:
    review_queue = visit.review_queue
    call = review_queue.call_of(ticket)
    roster = review_queue.roster(ticket)
    evidence = CallView(call, visit.explainer.totals(call))
    if ticket.state in OPEN:
        visit.note_view(ticket.id)
    obstacle = _obstacle(visit, ticket, evidence.erased) if ticket.state == "pending" else None
    can_approve = ticket.state == "pending" and obstacle is None
    return visit.page(
        "ticket.html",
        status=409 if error else 200,
        error=error,
        form=visit.form,
        ticket=ticket,
        call=call,
        finding=review_queue.finding(ticket),
        covers=covers_text(review_queue, ticket),
        hand_over=hand_over_text(review_queue, ticket),
        evidence=evidence,
        result=visit.ledger.calls.result_of(call),
        deed=deed_of(call.record),
        grounds=visit.explainer.of_ticket(ticket, call),
        roster=roster,
        lacking=review_queue.lacking(ticket),
        votes=review_queue.tickets.votes(ticket),
        waiting=review_queue.is_waiting(ticket),
        why=_why_superseded(visit, ticket),
        obstacle=obstacle,
        can_approve=can_approve,
        can_deny=ticket.state in OPEN and bool(roster.groups_of(visit.reviewer)),
        has_approved=ticket.state == "approved" or visit.reviewer in review_queue.tickets.approvers(ticket),
        grantable=_grantable(visit, ticket) if can_approve else {},
        grants=[grant_summary(review_queue, grant) for grant in review_queue.grants.of_ticket(ticket.id)],
        limits={"reason": MAX_REASON, "uses": MAX_USES, "seconds": GRANT_SECONDS},
    )


def _why_superseded(visit: PageRequest, ticket: Ticket) -> str | None:
    moves = visit.ledger.chain.bodies(ticket.run, TicketMoved) if ticket.state == "superseded" else ()
    return next((move["why"] for move in moves if (move["id"], move["state"]) == (ticket.id, "superseded")), None)


def _grantable(visit: PageRequest, ticket: Ticket) -> dict[str, list[_Value]]:
    totals = visit.explainer.totals(visit.review_queue.call_of(ticket))
    places = map(str, count())
    values = {
        rule: [
            _Value(next(places), name, value, name in totals.get(action.name, ()))
            for name, value in fields_of(action).items()
            if value is not None
        ]
        for rule, action in sorted(visit.review_queue.grantable(ticket).items())
    }
    return {rule: fields for rule, fields in values.items() if fields}


def _obstacle(visit: PageRequest, ticket: Ticket, erased: bool) -> str | None:
    """Why the review queue would refuse this reviewer's approval."""
    review_queue = visit.review_queue
    reviewer = visit.reviewer
    roster = review_queue.roster(ticket)
    try:
        roster.check_approver(reviewer)
    except StopgoError as refusal:
        return str(refusal)
    if reviewer in review_queue.tickets.approvers(ticket) and review_queue.lacking(ticket):
        return "You have approved it. It needs someone else too."
    if erased:
        return "Its arguments were erased."
    for budget in review_queue.budgets(ticket):
        if budget.name in roster.groups_of(reviewer) and budget.holds_back(ticket.id):
            return str(budget)
    return None
