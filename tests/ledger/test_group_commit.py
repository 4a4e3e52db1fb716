import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from stopgo.ledger.database import LedgerError
from stopgo.ledger.records import PolicyReloaded, ReloadFailed
from stopgo.ledger.store import Ledger


def together(ledger, jobs):
    """Each job is a transaction of its own thread. All are queued before the first ends."""
    db = ledger.db

    def transact(job):
        with db.transaction():
            job()

    with ThreadPoolExecutor(len(jobs)) as pool:
        with db.transaction():
            futures = [pool.submit(transact, job) for job in jobs]
            while len(db._writer._waiting) < len(jobs):
                time.sleep(0.001)
        return [future.exception() for future in futures]


def test_threads_share_a_commit_and_one_that_fails_undoes_only_its_own(state):
    ledger, statements = Ledger.open(), []
    ledger.db._connection.set_trace_callback(statements.append)

    def fail():
        ledger.note(ReloadFailed(), "")
        raise ValueError

    errors = together(
        ledger,
        [lambda: ledger.note(PolicyReloaded(), "")] * 3 + [fail] + [lambda: ledger.note(PolicyReloaded(), "")] * 3,
    )
    assert [type(error) for error in errors if error] == [ValueError] and statements.count("COMMIT") == 1
    assert sqlite3.connect(state / "ledger.db").execute("SELECT kind FROM records").fetchall() == [("reload",)] * 6
    assert list(ledger.chain.faults()) == []


def test_a_commit_that_fails_fails_everyone_in_it():
    ledger = Ledger.open()
    ledger.db._connection.set_authorizer(lambda kind, word, *_: kind == sqlite3.SQLITE_TRANSACTION and word == "COMMIT")
    with pytest.raises(LedgerError):
        together(ledger, [lambda: ledger.note(ReloadFailed(), "")] * 3)
    assert list(ledger.chain) == []


def test_a_read_does_not_see_what_is_not_committed():
    ledger = Ledger.open()
    with ThreadPoolExecutor(1) as pool, ledger.transaction():
        ledger.note(PolicyReloaded(), "")
        assert pool.submit(lambda: list(ledger.chain)).result(5) == []
    assert len(list(ledger.chain)) == 1
