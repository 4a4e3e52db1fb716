"""The form that exports the evidence on a clause."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import IO

from starlette.responses import Response

from stopgo.console.dossier import Dossier, clauses_in
from stopgo.console.endpoint import PageRequest, download
from stopgo.console.periods import period_in
from stopgo.core.errors import StopgoError
from stopgo.ledger.database import LedgerError

_CHUNK = 1 << 20


def evidence(visit: PageRequest) -> Response:
    error = None
    if visit.request.method == "POST":
        try:
            return _export(visit)
        except LedgerError:
            raise
        except StopgoError as refusal:
            error = str(refusal)
    clauses = clauses_in(visit.ledger.rule_versions.all())
    return visit.page(
        "export_evidence.html",
        status=400 if error else 200,
        error=error,
        clauses={name: sorted(clauses[name]) for name in sorted(clauses, key=_in_order)},
        asked=visit.form or visit.request.query_params,
    )


def _export(visit: PageRequest) -> Response:
    form = visit.form
    visit.catch_up()
    dossier = Dossier(visit.ledger, visit.site.stops, visit.explainer, visit.config.zone, withhold="withhold" in form)
    found = dossier.gather(form.get("clause", ""), *period_in(form, visit.config.zone), visit.reviewer)
    # The file is whole before any of it is sent, so that a failure shows as an error and not as a short download.
    with ExitStack() as stack:
        file = stack.enter_context(TemporaryFile())
        dossier.write(found, file)
        stack.pop_all()
    name = "-".join(filter(None, ("evidence", found["clause"], form.get("from"), form.get("to"))))
    return download(_chunks(file), f"{name}.zip", "application/zip")


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(_CHUNK):
            yield chunk


def _in_order(clause: str) -> str:
    """2.10 comes after 2.9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(8), clause)
