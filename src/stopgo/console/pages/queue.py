"""The lists of tickets."""

from starlette.responses import Response

from stopgo.console.endpoint import PageRequest
from stopgo.console.paging import Pager
from stopgo.ledger.tickets import Kind
from stopgo.review.budget import Budget


def queue(visit: PageRequest) -> Response:
    return _tickets(visit, "review")


def audit(visit: PageRequest) -> Response:
    return _tickets(visit, "audit")


def _tickets(visit: PageRequest, kind: Kind) -> Response:
    review_queue = visit.review_queue
    config = visit.config
    decided = visit.request.query_params.get("show") == "decided"
    total = review_queue.tickets.count(kind, pending=not decided)
    pager = Pager(visit.request, total)
    tickets = (review_queue.closed if decided else review_queue.queue)(kind, limit=pager.size, offset=pager.offset)
    groups = config.reviewers if kind == "review" and not decided else {}
    return visit.page(
        "queue.html",
        audit=kind == "audit",
        decided=decided,
        pager=pager,
        tickets=tickets,
        waiting={ticket.id for ticket in tickets if review_queue.is_waiting(ticket)},
        budgets=[Budget(review_queue.tickets, name, group, config.zone) for name, group in groups.items()],
    )
