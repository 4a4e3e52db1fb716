"""Erasing what a run's records hold apart: arguments, facts, results and messages."""

from stopgo.ledger.database import LedgerError
from stopgo.ledger.receipts.issue import require_run
from stopgo.ledger.store import Ledger


def erase(ledger: Ledger, run: str, by: str) -> int:
    """Returns how many payloads went. The salts go too, so a digest cannot be matched to a guess."""
    require_run(ledger, run)
    db = ledger.db
    with db.transaction():
        gone = db.rows(
            "DELETE FROM payloads WHERE record IN (SELECT n FROM records WHERE run = ? AND kind <> 'erase' "
            # A grant keeps values of the call that its ticket was for.
            "UNION SELECT g.record FROM grants g JOIN tickets t ON t.id = g.ticket WHERE t.run = ?) RETURNING record",
            *(run, run),
        )
        if gone:
            ledger.chain.append(run, "erase", {"by": by, "payloads": len(gone)}, {})
            # Rules could no longer see its task or its past.
            ledger.halt("run", run, "its payloads were erased.", by)
    # Until now, SQLite's write-ahead log and the file itself keep the old pages.
    if db.row("PRAGMA wal_checkpoint(TRUNCATE)")[0]:
        raise LedgerError("The payloads are deleted, but a reader keeps copies of them on disk. Run this again.")
    return len(gone)
