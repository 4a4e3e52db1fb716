"""A ledger's file that is removed, replaced or repaired under a process that has it open."""

import shutil

import pytest

from hook_support import event, read_answer
from stopgo import Gate
from stopgo.hosts.hooks.handler import Hooks, Operator
from stopgo.ledger.records import PolicyReloaded
from stopgo.ledger.store import Ledger
from support import forbid, schema

ACTIONS = """
    @action
    class Pay:
        amount: int
        spent: int = running_total("amount")

    @route("pay")
    def pay(amount) -> Pay:
        return Pay(amount)
"""


@pytest.fixture
def folder(policy):
    return policy(forbid("cap", "Pay", "context.spent > 100"), actions=ACTIONS, tools={"pay": schema(amount="integer")})


def stopped_by(run, amount=1):
    return list(run.decide("pay", {"amount": amount}).rules)


def test_no_call_runs_on_a_ledger_that_was_removed_or_replaced(folder, state, caplog):
    run = Gate(folder).run()
    assert stopped_by(run) == []
    shutil.rmtree(state)
    assert stopped_by(run) == ["stopgo:ledger"]
    Ledger.open()
    assert stopped_by(run) == ["stopgo:ledger"]
    assert "removed or replaced" in caplog.text


def test_a_hook_denies_without_its_ledger_and_takes_up_the_next(folder, state):
    hooks = Hooks(str(folder))

    def verdict():
        payload = event("codex", "before", "pay", {"amount": 1}).encode()
        return read_answer("codex", hooks.handle("codex", payload, Operator("agent")))[0]

    assert verdict() == "permit"
    shutil.rmtree(state)
    assert verdict() == "deny"
    ledger = Ledger.open()
    assert verdict() == "permit"
    assert len(list(ledger.calls.find())) == 1


def test_a_damaged_file_that_is_overwritten_with_an_older_copy_keeps_its_ceilings(folder, state):
    run, file = Gate(folder).run(), state / "ledger.db"
    other = Ledger.open()
    other.db.purge()
    older = file.read_bytes()  # From before the total was first asked for.
    assert stopped_by(run) == stopped_by(run) == []
    other.note(PolicyReloaded(), "so that the gate reads the file again")
    other.db.purge()
    other.db.close()
    file.write_bytes(older[:4096] + b"\xff" * (file.stat().st_size - 4096))
    assert stopped_by(run) == ["stopgo:ledger"]
    file.write_bytes(older)
    assert [stopped_by(run, 60), stopped_by(run, 60)] == [[], ["cap"]]
