"""A ledger of format 1 moves on to a made-up next format: whole, once, and all or nothing."""

import runpy
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from stopgo import Gate
from stopgo.ledger import backup, migrations
from stopgo.ledger.database import LedgerError
from stopgo.ledger.state import State
from stopgo.ledger.store import Ledger
from support import stopgo

NEXT_RELEASE = Path(__file__).with_name("next_format.py")
BACKUP = Path(__file__).with_name("format1") / "backup.gz"
LATEST = migrations.latest_format()
next_format = runpy.run_path(str(NEXT_RELEASE))["next_format"]


@pytest.fixture
def records(store):
    """Fills the state with what the first release stored, and gives its records."""
    backup.restore(BACKUP, State.named())
    return stored()


def stored():
    ledger = Ledger.open()
    with closing(ledger.db):
        assert not list(ledger.chain.faults())
        return list(ledger.chain)


def open_as_next_release(*arguments, processes=1):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    started = [subprocess.Popen([sys.executable, NEXT_RELEASE, *arguments], **pipes) for _ in range(processes)]
    assert [process.stdout.readline() for process in started] == ["ready\n"] * processes
    for process in started:
        process.stdin.close()
    return [(process.stdout.read().strip(), process.wait()) for process in started]


@pytest.mark.slow
def test_processes_that_start_together_migrate_once_and_lose_nothing(records, monkeypatch):
    calls = sum(record.body["kind"] == "call" for record in records)
    assert open_as_next_release(processes=4) == [(f"[('pay', {calls})]", 0)] * 4
    monkeypatch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, next_format()])
    assert stored() == records


@pytest.mark.slow
def test_a_migration_that_is_killed_halfway_leaves_the_old_format_and_can_run_again(records):
    assert open_as_next_release("killed") == [("", -9)]
    assert stored() == records
    with closing(Ledger.open().db) as db:
        assert db.stored_format() == LATEST and "tools_seen" not in db.tables()
    assert open_as_next_release()[0][1] == 0


def test_a_migration_that_fails_changes_nothing(records, monkeypatch):
    broken = migrations.Migration(["ALTER TABLE no_such_table ADD since REAL"])
    with monkeypatch.context() as patch, pytest.raises(LedgerError, match="no_such_table"):
        patch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, next_format(), broken])
        Ledger.open()
    assert stored() == records


@pytest.mark.slow
def test_a_newer_format_is_refused_by_name_also_by_a_process_that_was_running(store, policy, caplog):
    with closing(Gate(policy())) as gate:
        run = gate.run()
        assert run.decide("pay", {}).permitted
        open_as_next_release()
        assert run.decide("pay", {}).rules == ["stopgo:ledger"]
    done = stopgo("log")
    assert done.returncode == 2
    assert all(
        f"has format {LATEST + 1}, and this stopgo reads {LATEST}" in text for text in (caplog.text, done.stderr)
    )


def test_an_old_backup_is_migrated_as_it_is_restored_and_a_newer_one_is_refused(store, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, next_format()])
        backup.restore(BACKUP, State.named())
        ledger = Ledger.open()
        with closing(ledger.db):
            seen = ledger.db.rows("SELECT * FROM tools_seen")
            backup.back_up(ledger, tmp_path / "newer")
        backup.restore(tmp_path / "newer", State.named(tmp_path / "copy"))
        with closing(Ledger.open(tmp_path / "copy").db) as copy:
            assert seen and copy.rows("SELECT * FROM tools_seen") == seen
    assert f"a ledger of format {LATEST + 1}" in stopgo("restore", "--dry-run", tmp_path / "newer").stderr
