"""Erasing the payloads of a run: its arguments, facts, results and messages."""

from stopgo.core.errors import StopgoError
from stopgo.ledger.journals import Journal
from stopgo.ledger.key_index import remove_outdated
from stopgo.ledger.locks import on_run
from stopgo.ledger.receipts.issue import require_run
from stopgo.ledger.records import RunErased
from stopgo.ledger.store import Ledger

UNSENT = "some of its records have not reached the server. Send them with `stopgo sync` first"
ERASED = "its payloads were erased."
"""The reason for the halt of an erased run."""
_OF_RUN = (
    "FROM payloads WHERE record IN (SELECT n FROM records WHERE run = ? AND kind <> 'erase' "
    # A grant keeps values of the call that its ticket was for.
    "UNION SELECT g.record FROM grants g JOIN tickets t ON t.id = g.ticket WHERE t.run = ?)"
)


def erase(ledger: Ledger, run: str, by: str, *, dry_run: bool = False) -> int:
    """Returns how many payloads were erased. Their salts go too, so a digest cannot be matched to a guess."""
    require_run(ledger, run)
    with ledger.db.transaction(on_run(run)):
        if Journal(ledger.db).holds_back(run):
            raise StopgoError(f"The run `{run}` is not erased, since {UNSENT}.")
        if dry_run:
            return count_payloads(ledger, run)
        count = delete_payloads(ledger, run, by)
    remove_outdated(ledger.db)
    ledger.db.purge()
    return count


def keep_erased(ledger: Ledger, run: str, by: str) -> None:
    """Erase what was just added to an erased run, unless it was resumed. Call this last in that transaction."""
    if ledger.halts.of_run(run) == ERASED:
        delete_payloads(ledger, run, by)


def count_payloads(ledger: Ledger, run: str) -> int:
    return int(ledger.db.row(f"SELECT count(*) {_OF_RUN}", run, run)[0])


def delete_payloads(ledger: Ledger, run: str, by: str, halt: str = ERASED) -> int:
    with ledger.db.transaction(on_run(run)):
        # Nobody could settle such a ticket, and it never expires, so later runs would wait on it for ever.
        for ticket in ledger.tickets.pending_hand_overs(run):
            ledger.tickets.move(ticket, "superseded", why="its run was erased")
        gone = ledger.db.rows(f"DELETE {_OF_RUN} RETURNING record", run, run)
        if gone:
            ledger.chain.append(run, RunErased(by, len(gone)))
            # The run must not go on, because rules can no longer read its task or its history.
            if ledger.halts.of_run(run) != halt:
                ledger.halts.add("run", run, halt, by)
            ledger.search.index.forget(run)
    return len(gone)
