"""The oracle passes a true account of a real ledger, and finds each kind of violation."""

import sqlite3
import sys
from contextlib import closing

import pytest

from review_support import review_queue
from stopgo import Gate
from support import ROOT

sys.path.append(str(ROOT / "benchmarks"))

from fault_parts import bank, oracle, scenario
from fault_parts.oracle import Effect, Observations


class Books:
    """A gate, and what an honest host would observe of it."""

    def __init__(self, policy, state, rules=scenario.RULES):
        self.run = Gate(policy(rules, actions=scenario.ACTIONS, tools={"pay": bank.SCHEMA})).run()
        self.observed, self._state = Observations(), state

    def pay(self, name, amount, account="A", at=0):
        decision = self.run.decide("pay", {"id": name, "account": account, "amount": amount})
        self.observed.told.add(("call", decision.id))
        if decision.permitted:
            self.run.finish(decision, "paid")
            self.observed.effects.append(Effect(name, account, amount, at))
            self.observed.told |= {("permit", name), ("ran", name), ("outcome", name)}
        return decision

    def kinds(self, statement="SELECT 1"):
        with closing(sqlite3.connect(self._state / "ledger.db")) as connection:
            connection.execute(statement)
            self.observed.rows = connection.execute(oracle.RECORDS).fetchall()
        return {violation.partition(":")[0] for violation in oracle.violations(self.observed)}


@pytest.fixture
def books(policy, state):
    books = Books(policy, state)
    books.pay("small", 100)
    books.ticket = books.pay("large", 150, "B").ticket
    review_queue().approve(books.ticket, "lead")
    books.observed.approvals[books.ticket] = ("B", 1)
    books.observed.told |= {(kind, books.ticket) for kind in ("ticket", "approval", "use")}
    assert books.pay("large", 150, "B").permitted
    assert books.kinds() == set()
    return books


@pytest.mark.parametrize("effect", [("unasked", "A", 1), ("small", "A", 100), ("denied", "C", 1)])
def test_a_call_that_ran_unasked_twice_or_denied_has_no_permit(books, effect):
    assert not books.run.decide("pay", {"id": "denied", "account": "C", "amount": "one"}).permitted
    books.observed.effects.append(Effect(*effect, at=0))
    assert books.kinds() == {"no permit"}


def test_a_call_that_ran_with_other_arguments_has_no_permit(books):
    books.observed.effects[0] = Effect("small", "A", 99, 0)
    assert books.kinds() == {"no permit"}


@pytest.mark.parametrize(
    ("last_at", "kinds"), [(86_399, {"ceiling passed"}), (-5, {"ceiling passed"}), (86_400, set())]
)
def test_a_gate_that_forgets_its_ceiling(policy, state, last_at, kinds):
    books = Books(policy, state, rules="")
    for number in range(5):
        books.pay(f"p{number}", 100)
    books.pay("last", 1, at=last_at)
    assert books.kinds() == kinds


def test_a_gate_that_lets_a_large_payment_run_more_often_than_approved(policy, state):
    books = Books(policy, state, rules="")
    books.observed.approvals["t_1"] = ("A", 1)
    books.pay("large", 150)
    assert books.kinds() == set()
    books.pay("large", 150)
    assert books.kinds() == {"approval reused"}


def test_a_ticket_on_two_permits_even_if_one_never_ran(books, state):
    with closing(sqlite3.connect(state / "ledger.db")) as connection:
        again = books.pay("large", 150, "B").ticket
        request = connection.execute("SELECT request FROM tickets WHERE id = ?", (again,)).fetchone()[0]
        connection.execute("DELETE FROM tickets WHERE id = ?", (again,))
        connection.execute("UPDATE tickets SET state = 'approved', request = ? WHERE id = ?", (request, books.ticket))
        connection.commit()
    assert books.run.decide("pay", {"id": "large", "account": "B", "amount": 150}).permitted
    assert books.kinds() == {"approval reused"}


@pytest.mark.parametrize("kind", ["permit", "ran", "outcome", "call", "ticket", "approval", "use"])
def test_something_that_was_told_and_is_not_there(books, kind):
    books.observed.told.add((kind, "other"))
    assert books.kinds() == {"lost"}


def test_a_ledger_that_has_lost_its_last_commit(books):
    assert books.kinds("DELETE FROM records WHERE n = (SELECT max(n) FROM records)") == {"lost"}


# A call's outcome comes after it, so this record is never the last of its chain.
FIRST_CALL = "(SELECT min(n) FROM records WHERE kind = 'call')"


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM records WHERE n = {}",
        "UPDATE records SET body = CAST(body || ' ' AS BLOB) WHERE n = {}",
        "UPDATE payloads SET data = x'7b7d' WHERE record = {}",
        "DELETE FROM payloads WHERE record = {}",
    ],
)
def test_a_broken_chain(books, statement):
    assert books.kinds(statement.format(FIRST_CALL)) == {"chain broken"}
