"""The lists of tickets."""

from starlette.responses import Response

from stopgo.console.endpoint import Visit
from stopgo.console.paging import Pager
from stopgo.ledger.tickets import Kind
from stopgo.review.budget import Budget


def queue(visit: Visit) -> Response:
    return _tickets(visit, "review")


def audit(visit: Visit) -> Response:
    return _tickets(visit, "audit")


def _tickets(visit: Visit, kind: Kind) -> Response:
    desk, config = visit.desk, visit.config
    decided = visit.request.query_params.get("show") == "decided"
    total = desk.tickets.count(kind, pending=not decided)
    pager = Pager(visit.request, total)
    tickets = (desk.closed if decided else desk.queue)(kind, limit=pager.size, offset=pager.offset)
    groups = config.reviewers if kind == "review" and not decided else {}
    return visit.page(
        "queue.html",
        audit=kind == "audit",
        decided=decided,
        pager=pager,
        tickets=tickets,
        waiting={ticket.id for ticket in tickets if desk.is_waiting(ticket)},
        budgets=[Budget(desk.tickets, name, group, config.zone) for name, group in groups.items()],
    )
