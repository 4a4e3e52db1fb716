"""Erasing the payloads of a run: its arguments, facts, results and messages."""

from stopgo.ledger.key_index import remove_outdated
from stopgo.ledger.locks import on_run
from stopgo.ledger.receipts.issue import require_run
from stopgo.ledger.records import RunErased
from stopgo.ledger.store import Ledger

_OF_RUN = (
    "FROM payloads WHERE record IN (SELECT n FROM records WHERE run = ? AND kind <> 'erase' "
    # A grant keeps values of the call that its ticket was for.
    "UNION SELECT g.record FROM grants g JOIN tickets t ON t.id = g.ticket WHERE t.run = ?)"
)


def erase(ledger: Ledger, run: str, by: str, *, dry_run: bool = False) -> int:
    """Returns how many payloads were erased. Their salts go too, so a digest cannot be matched to a guess."""
    require_run(ledger, run)
    if dry_run:
        return count_payloads(ledger, run)
    count = delete_payloads(ledger, run, by)
    remove_outdated(ledger.db)
    ledger.db.purge()
    return count


def count_payloads(ledger: Ledger, run: str) -> int:
    return int(ledger.db.row(f"SELECT count(*) {_OF_RUN}", run, run)[0])


def delete_payloads(ledger: Ledger, run: str, by: str) -> int:
    with ledger.db.transaction(on_run(run)):
        gone = ledger.db.rows(f"DELETE {_OF_RUN} RETURNING record", run, run)
        if gone:
            ledger.chain.append(run, RunErased(by, len(gone)))
            # The run must not go on, because rules can no longer read its task or its history.
            ledger.halts.add("run", run, "its payloads were erased.", by)
            ledger.search.index.forget(run)
    return len(gone)
