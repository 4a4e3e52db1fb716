"""Backup, restore, the move to PostgreSQL, and retention."""

import gzip
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from review_support import Bank, review_queue
from stopgo import StopgoError
from stopgo.ledger import retention
from stopgo.ledger.backup import back_up, inspect, restore
from stopgo.ledger.receipts.issue import checkpoint, issue
from stopgo.ledger.receipts.keys import public_keys
from stopgo.ledger.receipts.verify import verify
from stopgo.ledger.records import RunLinked
from stopgo.ledger.state import State
from stopgo.ledger.store import Ledger
from support import json_lines, stopgo


def pay(run, amount, account="A", **more):
    return run.decide("pay", {"account": account, "amount": amount, **more})


@pytest.mark.slow
def test_ceilings_tickets_grants_and_receipts_move_to_another_state(store, policy, tmp_path, monkeypatch):
    file = tmp_path / "backup"
    with monkeypatch.context() as old:
        old.setenv("STOPGO_STATE", str(tmp_path / "old"))
        bank, ledger = Bank(policy), Ledger.open()
        bank.approved(4950)
        assert pay(bank.gate.run("r"), 4950).permitted
        pending, approved = bank.pay(account="B").ticket, bank.approved(account="C")
        review_queue().grant(bank.pay(account="D").ticket, "lead", same=["account"], uses=1, seconds=600)
        receipt, note = issue(ledger, "r")[0], checkpoint(ledger)
        assert json_lines(stopgo("backup", file, "--with-key", "--json"))[0]["has_key"]
    assert file.stat().st_mode & 0o077 == 0
    assert stopgo("restore", file).returncode == 0
    bank, ledger = Bank(policy), Ledger.open()
    assert bank.pay(51).rules == ["cap"] and bank.pay(50).permitted
    assert review_queue().approve(pending, "lead") and bank.pay(account="B").permitted
    assert bank.pay(account="C").ticket == approved and not bank.pay(account="C").permitted
    assert [bank.pay(amount, "D").permitted for amount in (600, 700)] == [True, False]
    assert verify(receipt, public_keys(ledger)).run == "r" and issue(ledger, "r", since=[note])
    with pytest.raises(StopgoError, match="holds a ledger already"):
        restore(file, State.named())


@pytest.mark.slow
def test_a_backup_in_use_is_consistent_and_leaves_the_key_out(store, policy, tmp_path):
    bank, ledger, done = Bank(policy), Ledger.open(), threading.Event()
    bank.pay(1)
    public_keys(ledger)

    def write():
        while not done.is_set():
            bank.pay(1)

    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(write) for _ in range(2)]
        try:
            copied = back_up(ledger, tmp_path / "backup")
        finally:
            done.set()
    assert not copied.has_key and not any(writer.exception() for writer in writers)
    restore(tmp_path / "backup", State.named(tmp_path / "new"))
    new = Ledger.open(tmp_path / "new")
    assert new.db.row("SELECT sum(count) FROM sums") == new.db.row("SELECT 2 * count(*) FROM calls")
    assert len(list(new.chain)) == copied.records
    with pytest.raises(StopgoError, match="copy its file here"):
        checkpoint(new)


def test_a_backup_says_whether_it_holds_the_key_that_was_asked_for(policy, tmp_path):
    Bank(policy).pay(1)
    assert "It holds no signing key" in stopgo("backup", tmp_path / "before", "--with-key").stdout
    public_keys(Ledger.open())
    assert "It holds the signing key" in stopgo("backup", tmp_path / "after", "--with-key").stdout


@pytest.mark.slow
def test_damage_is_refused_on_both_sides(policy, tmp_path):
    Bank(policy).pay(1)
    ledger, file, bad = Ledger.open(), tmp_path / "backup", tmp_path / "bad"
    back_up(ledger, file)
    with pytest.raises(StopgoError, match="exists already"):
        back_up(ledger, file)
    plain = gzip.decompress(file.read_bytes())

    @given(st.integers(0, len(plain) - 1), st.integers(1, 255), st.booleans())
    def changed(at, bits, cut):
        bad.write_bytes(gzip.compress(plain[:at] + (b"" if cut else bytes([plain[at] ^ bits]) + plain[at + 1 :])))
        with pytest.raises(StopgoError):
            restore(bad, State.named(tmp_path / "new"))

    changed()
    assert not (tmp_path / "new").exists() and inspect(file).records
    ledger.db.run("DELETE FROM records WHERE n = 1")
    with pytest.raises(StopgoError, match="No backup was made"):
        back_up(ledger, tmp_path / "second")
    assert not list(tmp_path.glob("*second*")) + list(tmp_path.glob(".*partial"))


@pytest.mark.slow
def test_retention_spares_ceilings_tickets_grants_and_receipts(store, policy, monkeypatch):
    bank, ledger = Bank(policy), Ledger.open()
    old = bank.gate.run("old")
    review_queue().approve(pay(old, 4950, memo="7").ticket, "lead")
    old.finish(pay(old, 4950, memo="7"), "paid")
    ticket = pay(bank.gate.run("waiting"), 500, "B").ticket
    granting = bank.gate.run("granting")
    review_queue().grant(pay(granting, 500, "C").ticket, "lead", same=["account"], uses=1, seconds=600)
    assert pay(granting, 500, "C").permitted
    bank.gate.run("parent")
    receipt = issue(ledger, "old")[0]
    time.sleep(0.01)
    cutoff = time.time()
    time.sleep(0.01)
    ledger.runs.start("child", "agent", None)
    ledger.chain.append("child", RunLinked("parent", "parent", None, None))
    assert json_lines(stopgo("erase", "--older-than", "90d", "--json")) == []
    assert [stopgo("erase", "--older-than", age).returncode for age in ("3m", "0d")] == [2, 2]
    monkeypatch.setattr(retention, "time", type("Clock", (), {"time": staticmethod(lambda: cutoff + 60)}))
    planned = list(retention.erase_older(ledger, 60, "me", dry_run=True))
    assert {each.run: bool(each.kept) for each in planned} == {"old": 0, "waiting": 1, "granting": 1, "parent": 1}
    assert all(record.payload is not None for record in ledger.chain)
    assert list(retention.erase_older(ledger, 60, "me")) == planned
    assert not any(call.arguments for call in ledger.calls.find(run="old"))
    assert bank.pay(51).rules == ["cap"] and bank.pay(50).permitted
    assert review_queue().approve(ticket, "lead") and bank.pay(account="B").permitted and bank.pay(600, "C").permitted
    assert verify(receipt, public_keys(ledger)) and issue(ledger, "old") and not list(ledger.chain.faults())
