"""Our own ledger is a recording too."""

import sqlite3
from contextlib import closing
from datetime import datetime

import pytest

from replay.recorded import NOW
from stopgo import Gate
from stopgo.cli import main
from stopgo.core.values import Outcome


@pytest.fixture
def gate(shop):
    with closing(Gate(shop, clock=lambda: datetime.fromisoformat(NOW))) as gate:
        yield gate


def do(run, tool, result="done", **arguments):
    decision = run.decide(tool, arguments)
    if decision.permitted:
        run.finish(decision, result)
    return decision


def edit(state, statement):
    with closing(sqlite3.connect(state / "ledger.db")) as db, db:
        db.execute(statement)


def test_the_same_policy_gives_the_same_verdicts_and_changes_nothing(gate, judge, state):
    @gate.lookup
    def get_account(id: str = "A"):
        return {"frozen": False}

    a, b = gate.run("a"), gate.run("b")
    live = [do(a, "refund", amount=900), do(a, "refund", amount=700), do(b, "refund", amount=700), do(b, "close")]
    b.user_said("yes")
    live += [do(b, "close"), do(a, "pay"), do(a, "refund", amount=float("nan")), do(a, "nothing")]
    gate.close()
    before = {path: path.read_bytes() for path in state.iterdir()}
    for path in (state, state / "ledger.db"):
        assert [(line["run"], line["call"], line["rules"]) for line in judge(path)] == [
            (decision.run, decision.id, decision.rules) for decision in live
        ]
    assert [decision.permitted for decision in live].count(True) == 3
    assert {path: path.read_bytes() for path in state.iterdir()} == before


def test_a_new_policy_is_judged_against_what_ran(gate, shop, judge, state):
    run = gate.run("a")
    do(run, "refund", amount=900)
    do(run, "refund", amount=700)
    rules = shop / "rules/main.cedar"
    rules.write_text(rules.read_text().replace("800.00", "950.00"))
    assert [line["verdict"] for line in judge(state)] == ["permit", "permit"]


def test_an_outcome_that_was_settled_later(gate, judge, state):
    run = gate.run("a")
    first = run.decide("refund", {"amount": 700})
    run.finish(first, outcome=Outcome.UNKNOWN)
    run.finish(first, outcome=Outcome.FAILURE)
    assert do(run, "refund", amount=700).permitted
    assert [line["verdict"] for line in judge(state)] == ["permit", "permit"]


def test_halts_are_replayed_and_two_ledgers_keep_their_runs_apart(gate, judge, state, capsys):
    run = gate.run("a")
    for command in (["stop", "a"], ["stop", "a", "--resume"], ["stop", "a"]):
        do(run, "note")
        main(command)
    capsys.readouterr()
    lines = judge(state, state)
    assert [line["run"] for line in lines] == ["a"] * 3 + ["a#2"] * 3
    assert [line["rules"] for line in lines] == [[], ["stopgo:halted"], []] * 2


@pytest.mark.parametrize(("kind", "last"), [("user", "close"), ("call", "note")])
def test_what_was_erased_is_unknown(gate, judge, state, kind, last):
    run = gate.run("a")
    run.user_said("yes")
    run.user_said("no, wait")
    do(run, last)
    edit(state, f"DELETE FROM payloads WHERE record = (SELECT max(n) FROM records WHERE kind = '{kind}')")
    assert judge(state)[-1]["verdict"] == "deny"


def test_an_erased_result_answers_no_lookup(gate, shop, judge, state):
    run = gate.run("a")
    do(run, "get_account", {"frozen": False})
    do(run, "note")
    actions = shop / "actions.py"
    actions.write_text(actions.read_text().replace('@route("pay")', '@route("note")'))
    assert judge(state)[-1]["rules"] == []
    edit(state, "DELETE FROM payloads WHERE record IN (SELECT n FROM records WHERE kind = 'outcome')")
    assert judge(state)[-1]["rules"] == ["frozen"]


def test_a_damaged_ledger_is_refused(gate, refusal, state):
    do(gate.run("a"), "note")
    edit(state, "DELETE FROM records WHERE kind = 'start'")
    assert "is damaged" in refusal(state)
