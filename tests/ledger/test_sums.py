from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stopgo.core import jsonio
from stopgo.core.counting import Question, Series, Tally
from stopgo.core.values import Action, Call, Decision, Outcome, Principal, Result, Verdict
from stopgo.ledger.calls import Grounds
from stopgo.ledger.migrations import known_tables
from stopgo.ledger.store import Ledger

START = datetime(2026, 1, 1, tzinfo=UTC)
MINUTES = st.integers(0, 9).map(lambda minutes: START + timedelta(minutes=minutes))
CALL = st.tuples(st.just("call"), st.sampled_from("ab?"), st.none() | st.integers(-5, 10**12), st.none() | MINUTES)
END = st.tuples(st.just("end"), st.integers(0, 30), st.sampled_from(Outcome))
ASK = st.tuples(st.just("ask"), st.sampled_from("ab"), st.none() | MINUTES, st.none() | MINUTES, st.booleans())


def naively(calls, key, since, until):
    counted = [
        call
        for call in calls
        if call["key"] in (key, "?")
        and call["state"] != "failure"
        and (not call["at"] or (since or call["at"]) <= call["at"] <= (until or call["at"]))
    ]
    amounts = [call["amount"] for call in counted]
    proofs = sum(
        call["state"] == "success" and call["key"] == key and bool(call["at"] or not since) for call in counted
    )
    return Tally(len(counted), None if None in amounts else Decimal(sum(max(each, 0) for each in amounts)), proofs)


@pytest.mark.slow
def test_running_sums_agree_with_a_count_from_the_start_even_if_the_clock_steps_back(store):
    db = Ledger.open().db

    @settings(max_examples=30 if db.concurrent else 100)
    @given(st.lists(CALL | END | ASK, min_size=5, max_size=40))
    def agree(steps):
        with db.transaction():
            for table in set(known_tables()) - {"meta"}:
                db.run(f"DELETE FROM {table}")
        follow(Ledger(db), steps)

    agree()


def follow(ledger, steps):
    calls = []
    ledger.runs.start("r", "agent", None)
    for kind, *step in steps:
        if kind == "call":
            key, amount, at = step
            facts, unknown = ({}, {"key": "down"}) if key == "?" else ({"key": key}, {})
            actions = [Action("pay", "", {"input": {}}), Action("Pay", "", facts | {"amount": amount}, unknown)]
            decision = Decision(str(len(calls)), "r", Call("pay"), Verdict.PERMIT)
            ledger.calls.record(decision, Grounds(Principal("agent"), "", at, actions), runs=True)
            calls.append({"key": key, "amount": amount, "at": at, "state": "running"})
        elif kind == "end" and step[0] < len(calls) and calls[step[0]]["state"] in ("running", "unknown"):
            ledger.calls.record_outcome(str(step[0]), step[1], Result())
            calls[step[0]]["state"] = str(step[1])
        elif kind == "ask":
            key, since, until, moves = step
            until = until and since and max(until, since)
            question = Question(
                Series("Pay", ("key",), "amount", "w" if since else ""), jsonio.canonical([key]), since, until
            )
            if moves:
                with ledger.transaction():
                    ledger.counters.answer(question)
            assert ledger.counters.answer(question) == naively(calls, key, since, until)
