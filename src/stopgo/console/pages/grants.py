"""Standing grants: the list, signing and revoking."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from stopgo.console.endpoint import Visit, see_other
from stopgo.console.paging import Pager
from stopgo.core.errors import StopgoError
from stopgo.ledger.database import LedgerError
from stopgo.ledger.grants import Grant
from stopgo.review.summary import grant_summary


def grants(visit: Visit) -> Response:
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
    shown = [_line(visit, grant) for grant in visit.desk.grants.latest(pager.offset + pager.size)[pager.offset :]]
    return visit.page("grants.html", status=409 if error else 200, error=error, grants=shown, pager=pager)


def _decide(visit: Visit) -> None:
    desk, grant_id, why = visit.desk, visit.form.get("id", ""), visit.form.get("why")
    match visit.form.get("do"):
        case "sign":
            looked = visit.site.looks.seconds(visit.reviewer, desk.grants.get(grant_id).ticket)
            visit.site.decided(visit.ledger, desk.sign(grant_id, visit.reviewer, why, looked=looked).ticket)
        case "revoke":
            desk.revoke(grant_id, visit.reviewer, why)
        case _:
            raise HTTPException(400, "The form names no decision.")


def _line(visit: Visit, grant: Grant) -> dict[str, Any]:
    line, roster, reviewer = grant_summary(visit.desk, grant), visit.desk.grant_roster(grant), visit.reviewer
    member = grant.state == "open" and bool(roster.groups_of(reviewer))
    wanted = bool(line["needs"] and grant.values) and reviewer not in grant.signers
    can_sign = member and wanted and not roster.is_barred(reviewer)
    return {**line, "revoked_by": grant.revoked_by, "can_revoke": member, "can_sign": can_sign}
