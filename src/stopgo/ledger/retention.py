"""Erasing the payloads of runs that ended long ago. Totals are in the index, so no ceiling moves."""

import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from stopgo.core import jsonio
from stopgo.ledger.key_index import remove_outdated
from stopgo.ledger.locks import on_run
from stopgo.ledger.receipts.erase import count_payloads, delete_payloads
from stopgo.ledger.records import OPERATIONS
from stopgo.ledger.store import Ledger

_LAST_RECORDS = (
    "SELECT runs.run, length, body FROM runs JOIN records r ON r.run = runs.run AND seq = length - 1 WHERE EXISTS "
    "(SELECT 1 FROM records e JOIN payloads ON record = e.n WHERE e.run = runs.run AND e.kind <> 'erase') ORDER BY 1"
)
_NEEDS = {
    "a ticket is open or a denial stands": (
        "SELECT 1 FROM tickets WHERE run = ? AND coalesce(expires, 1e300) > ? "
        "AND (state = 'pending' OR (kind = 'review' AND state IN ('approved', 'denied')))"
    ),
    "a grant is open": (
        "SELECT 1 FROM grants g JOIN tickets t ON t.id = g.ticket "
        "WHERE t.run = ? AND until > ? AND uses_left > 0 AND revoked_by IS NULL"
    ),
}


class OldRun(Struct, frozen=True):
    run: str
    payloads: int
    kept: str | None = None
    """Why it was not erased."""


def erase_older(ledger: Ledger, seconds: float, by: str, *, dry_run: bool = False) -> Iterator[OldRun]:
    """Each run with no record in that time. One run is held at a time, so calls go on."""
    db, cutoff = ledger.db, time.time() - seconds
    old: dict[str, int] = {}
    recent: set[str] = set()
    sources: defaultdict[str, set[str]] = defaultdict(set)
    with db.snapshot() as read:
        for run, length, body in read(_LAST_RECORDS):
            if run != OPERATIONS and datetime.fromisoformat(jsonio.load_own(body)["at"]).timestamp() < cutoff:
                old[run] = length
            else:
                recent.add(run)
        for run, body in read("SELECT run, body FROM records WHERE kind = 'link'"):
            sources[run].add(jsonio.load_own(body)["from"])
    linked = _reached(recent | {run for run in sources if run in old and _need(ledger, run)}, sources)
    for run, length in old.items():
        with db.transaction(on_run(run)):
            kept = _need(ledger, run) or ("a run that is kept rests on it" if run in linked else None)
            kept = kept or ("it has just gone on" if ledger.chain.length(run) != length else None)
            count = count_payloads(ledger, run) if kept or dry_run else delete_payloads(ledger, run, by)
        yield OldRun(run, count, kept)
    if not dry_run:
        remove_outdated(db)
        db.purge()


def _need(ledger: Ledger, run: str) -> str | None:
    return next((why for why, query in _NEEDS.items() if ledger.db.row(query, run, time.time())), None)


def _reached(runs: set[str], sources: defaultdict[str, set[str]]) -> set[str]:
    reached: set[str] = set()
    while runs := {source for run in runs for source in sources[run]} - reached:
        reached |= runs
    return reached
