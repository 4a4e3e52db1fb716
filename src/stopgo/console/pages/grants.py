"""Standing grants: the list, signing and revoking."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from stopgo.console.endpoint import PageRequest, see_other
from stopgo.console.paging import Pager
from stopgo.core.errors import StopgoError
from stopgo.ledger.database import LedgerError
from stopgo.ledger.grants import Grant
from stopgo.review.summary import grant_summary


def grants(visit: PageRequest) -> Response:
    error = None
    if visit.request.method == "POST":
        try:
            _decide(visit)
        except LedgerError:
            raise
        except StopgoError as refusal:
            error = str(refusal)
        else:
            return see_other("/grants")
    pager = Pager(visit.request, visit.ledger.grants.count())
    shown = [
        _line(visit, grant) for grant in visit.review_queue.grants.latest(pager.offset + pager.size)[pager.offset :]
    ]
    return visit.page(
        "grants.html", status=409 if error else 200, error=error, form=visit.form, grants=shown, pager=pager
    )


def _decide(visit: PageRequest) -> None:
    review_queue = visit.review_queue
    grant_id = visit.form.get("id", "")
    why = visit.form.get("why")
    match visit.form.get("do"):
        case "sign":
            looked = visit.looked_at(review_queue.grants.get(grant_id).ticket)
            visit.site.decided(visit.ledger, review_queue.sign(grant_id, visit.reviewer, why, looked=looked).ticket)
        case "revoke":
            review_queue.revoke(grant_id, visit.reviewer, why)
        case _:
            raise HTTPException(400, "The form names no decision.")


def _line(visit: PageRequest, grant: Grant) -> dict[str, Any]:
    line = grant_summary(visit.review_queue, grant)
    roster = visit.review_queue.grant_roster(grant)
    reviewer = visit.reviewer
    member = grant.state == "open" and bool(roster.groups_of(reviewer))
    wanted = bool(line["needs"] and grant.values) and reviewer not in grant.signers
    can_sign = member and wanted and not roster.is_barred(reviewer)
    return {**line, "revoked_by": grant.revoked_by, "can_revoke": member, "can_sign": can_sign}
