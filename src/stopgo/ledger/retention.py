"""Erasing the payloads of runs that ended long ago. Totals are stored apart, so no ceiling moves."""

import time
from collections import defaultdict
from collections.abc import Iterator, Set
from datetime import datetime

from msgspec import Struct

from stopgo.core import jsonio
from stopgo.ledger.journals import TRIMMED, TRIMMER, Journal
from stopgo.ledger.key_index import remove_outdated
from stopgo.ledger.locks import on_run
from stopgo.ledger.receipts.erase import ERASED, UNSENT, count_payloads, delete_payloads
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
    """A run that is past the retention period, and how many payloads it had."""

    run: str
    payloads: int
    kept: str | None = None
    """Why it was not erased."""


def erase_older(ledger: Ledger, seconds: float, by: str, *, dry_run: bool = False) -> Iterator[OldRun]:
    """Erase each run that has no record in the last `seconds`. Only one run is locked at a time, so calls go on."""
    return _erase_older(ledger, seconds, by, ERASED, frozenset(), dry_run=dry_run)


def trim_journal(journal: Ledger, seconds: float) -> None:
    """Erase a laptop's own copy of each idle run that the server has.

    A run that wrote a file is kept if provenance follows that file, or every later reader's labels would be unknown.
    """
    carriers = {run for (run,) in journal.db.rows("SELECT DISTINCT run FROM carriers")}
    for _ in _erase_older(journal, seconds, TRIMMER, TRIMMED, carriers, dry_run=False):
        pass


def _erase_older(
    ledger: Ledger, seconds: float, by: str, halt: str, spared: Set[str], *, dry_run: bool
) -> Iterator[OldRun]:
    db = ledger.db
    cutoff = time.time() - seconds
    old: dict[str, int] = {}
    recent: set[str] = set()
    sources: defaultdict[str, set[str]] = defaultdict(set)
    with db.snapshot() as read:
        for run, length, body in read(_LAST_RECORDS):
            is_idle = datetime.fromisoformat(jsonio.load_own(body)["at"]).timestamp() < cutoff
            if is_idle and run != OPERATIONS and run not in spared:
                old[run] = length
            else:
                recent.add(run)
        for run, body in read("SELECT run, body FROM records WHERE kind = 'link'"):
            sources[run].add(jsonio.load_own(body)["from"])
    linked = _reached(recent | {run for run in sources if run in old and _need(ledger, run)}, sources)
    for run, length in old.items():
        with db.transaction(on_run(run)):
            kept = _need(ledger, run)
            if not kept and run in linked:
                kept = "a run that is kept rests on it"
            if not kept and ledger.chain.length(run) != length:
                kept = "it has just gone on"
            count = count_payloads(ledger, run) if kept or dry_run else delete_payloads(ledger, run, by, halt)
        yield OldRun(run, count, kept)
    # A trim is routine, and most find nothing to do.
    if not dry_run and (old or by != TRIMMER):
        remove_outdated(db)
        db.purge()


def _need(ledger: Ledger, run: str) -> str | None:
    """Why a review or the server still needs the run's payloads, if one does."""
    if Journal(ledger.db).holds_back(run):
        return UNSENT
    return next((why for why, query in _NEEDS.items() if ledger.db.row(query, run, time.time())), None)


def _reached(runs: set[str], sources: defaultdict[str, set[str]]) -> set[str]:
    """The runs that these are linked to, directly or through others."""
    reached: set[str] = set()
    while runs := {source for run in runs for source in sources[run]} - reached:
        reached |= runs
    return reached
