"""What was stored in format 1 opens whole. The files in `format1/` must never be made again or edited.

Their signing key was made for them alone.
"""

import shutil
import time
from pathlib import Path

import pytest

from review_support import review_queue
from stopgo import Gate
from support import json_lines, stopgo

STORED = Path(__file__).with_name("format1")
PLACE = Path("/srv/stopgo-format1/policy")
WRITTEN = 1798226723


def test_the_receipt_verifies_and_its_verdicts_follow_from_the_policy():
    flags = ("--key", STORED / "key.pub", "--policy", STORED / "policy", "--checkpoint", STORED / "checkpoint.txt")
    (answer,) = json_lines(stopgo("verify", STORED / "receipt.json", *flags, "--require-clean", "--json"))
    assert answer["status"] == "valid"


@pytest.mark.slow
def test_the_state_folder_goes_on(state, monkeypatch):
    shutil.copytree(STORED / "state", state)
    (state / "signing-key.json").chmod(0o600)  # git does not keep the mode.
    goes_on(monkeypatch)


@pytest.mark.slow
def test_the_backup_goes_on(store, monkeypatch):
    assert stopgo("restore", STORED / "backup.gz").returncode == 0
    goes_on(monkeypatch)


def goes_on(monkeypatch):
    assert stopgo("log", "--verify").returncode == 0
    calls = json_lines(stopgo("log", "--run", "paid", "--json"))
    assert [call["verdict"] for call in calls] == ["deny", "defer", "permit"] and calls[-1]["outcome"] == "success"
    assert json_lines(stopgo("explain", calls[-1]["id"], "--json"))[0]["input"] == {"account": "A", "amount": 950}
    assert stopgo("key").stdout == (STORED / "key.pub").read_text()
    assert stopgo("receipt", "paid", "--since", STORED / "checkpoint.txt").returncode == 0

    monkeypatch.setattr(time, "time", lambda: WRITTEN + 60)  # Before the tickets and the grant expire.
    resolve = Path.resolve  # A ticket is bound to the place of its policy.
    monkeypatch.setattr(
        Path, "resolve", lambda path, *rest: PLACE if path == STORED / "policy" else resolve(path, *rest)
    )
    gate = Gate(STORED / "policy")

    def pay(account, amount, run="later"):
        return gate.run(run).decide("pay", {"account": account, "amount": amount})

    assert pay("A", 51).rules == ["cap"] and pay("A", 50).permitted
    review_queue().approve(pay("B", 500).ticket, "lead")
    assert pay("B", 500).permitted
    assert [pay("C", 500).permitted, pay("C", 500).permitted] == [True, False]
    assert [pay("D", 300).permitted, pay("D", 301).permitted] == [True, False]
    assert pay("E", 1, run="halted").rules == ["stopgo:halted"]
