"""A run has two copies, and either can be erased while records are on their way."""

import time

import pytest

from stopgo.core.errors import StopgoError
from stopgo.ledger.receipts.erase import count_payloads, erase
from stopgo.ledger.retention import erase_older, trim_journal
from stopgo.ledger.store import Ledger
from support import write_policy

pytestmark = pytest.mark.slow


def test_a_laptop_erases_nothing_that_the_server_lacks(laptop, company):
    assert laptop.do("note", text="first") == "permit"
    journal = Ledger.open(laptop.folder)
    for dry_run in (True, False):
        with pytest.raises(StopgoError, match="stopgo sync"):
            erase(journal, laptop.run, "ana", dry_run=dry_run)
    (old,) = erase_older(journal, -1, "ana")
    assert "stopgo sync" in old.kept
    laptop.sync()
    assert erase(journal, laptop.run, "ana") > 0
    assert erase(journal, laptop.run, "ana") == 0
    assert [call.arguments for call in company.ledger.calls.find(run=laptop.run)] == [{"text": "first"}]


def test_a_sync_does_not_lift_the_halt_of_a_run_that_the_laptop_erased(laptop, company):
    laptop.do("note")
    laptop.sync()
    erase(Ledger.open(laptop.folder), laptop.run, "ana")
    laptop.sync()
    verdict, why = laptop.before("other")
    assert verdict == "deny" and "stopgo:halted" in why
    laptop.sync()
    assert "erase" not in laptop.kinds() and "refused" not in laptop.kinds()


def test_what_arrives_for_an_erased_run_is_erased_too(laptop, company):
    central = company.ledger
    assert laptop.before("note", "open", text="begun")[0] == "permit"
    laptop.sync()
    laptop.send("after", "note", {"text": "begun"}, call="open", tool_response="a late result")
    assert laptop.do("note", text="a late call") == "permit"
    erase(central, laptop.run, "dana")
    laptop.sync()
    assert laptop.do("pay", account="late", amount=1) == "deny"
    laptop.sync()
    assert count_payloads(central, laptop.run) == 0
    assert laptop.calls() == [("note", "permit", "success")] * 2 + [("pay", "deny", "stopped")]
    assert "refused" not in laptop.kinds()


def test_a_resumed_run_keeps_its_new_records_whatever_the_laptop_erases(laptop, company):
    central = company.ledger
    laptop.do("note")
    laptop.sync()
    erase(central, laptop.run, "dana")
    central.halts.lift("run", laptop.run, "dana")
    assert laptop.do("note", text="kept") == "permit"
    laptop.sync()
    erase(Ledger.open(laptop.folder), laptop.run, "ana")
    laptop.do("note", text="stopped")
    laptop.sync()
    texts = [call.arguments["text"] for call in central.calls.find(run=laptop.run) if call.record.payload]
    assert texts == ["kept", "stopped"]


def test_a_journal_is_trimmed_only_after_delivery_and_its_run_does_not_start_afresh(laptop, company):
    assert laptop.do("note", text="first") == "permit"
    journal = Ledger.open(laptop.folder)
    trim_journal(journal, -1)
    laptop.sync()
    trim_journal(journal, 3600)
    assert count_payloads(journal, laptop.run) == 3
    trim_journal(journal, -1)
    assert count_payloads(journal, laptop.run) == 0
    company.ledger.halts.add("run", "another", "It makes the laptop compare its halts.", "dana")
    laptop.sync()
    verdict, why = laptop.before("note")
    assert verdict == "deny" and "Start a new session" in why
    assert company.ledger.halts.of_run(laptop.run) is None and "refused" not in laptop.kinds()
    assert [call.arguments for call in company.ledger.calls.find(run=laptop.run)] == [{"text": "first"}]
    assert b"deny" not in laptop.send("before", "note", {}, session_id="s2")


def test_a_run_whose_files_carry_its_labels_is_not_trimmed(laptop):
    laptop.do("note")
    laptop.sync()
    journal = Ledger.open(laptop.folder)
    journal.lineage.wrote("/notes.txt", laptop.run, 1)
    trim_journal(journal, -1)
    assert count_payloads(journal, laptop.run) == 3


def test_a_laptop_trims_its_journal_by_itself(own_site, new_front, laptop_of, tmp_path, monkeypatch):
    monkeypatch.setattr("stopgo.hosts.laptop.engine._TRIM_SECONDS", 0)
    site = own_site(write_policy(tmp_path / "policy", toml="[laptops]\nsync = 0.1\nkeep = 2"))
    laptop = laptop_of(site, new_front(site.node))
    assert laptop.do("note", text="sent") == "permit"
    journal, deadline = Ledger.open(laptop.folder), time.monotonic() + 60
    while count_payloads(journal, laptop.run) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert count_payloads(journal, laptop.run) == 0 < count_payloads(site.ledger, laptop.run)
