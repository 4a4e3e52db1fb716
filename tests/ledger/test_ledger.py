"""The stored format, read here with nothing but sqlite3, json and hashlib."""

import hashlib
import json
import sqlite3
import subprocess
import sys

import pytest

from stopgo import Gate, StopgoError
from stopgo.ledger.store import Ledger
from support import forbid, schema

TOOLS = {"pay": schema(to="string")}


@pytest.fixture
def db(policy, state):
    gate = Gate(policy(forbid("no", "pay", 'context.input.to == "mallory"'), tools=TOOLS))
    for name in ("r1", "r2"):
        run = gate.run(name)
        run.user_said("pay alice")
        run.finish(run.decide("pay", {"to": "alice"}), "paid alice")
        run.decide("pay", {"to": "mallory"})
    return sqlite3.connect(state / "ledger.db", isolation_level=None)


def test_each_run_is_a_chain_of_rfc_9162_leaves_with_its_payloads_apart(db):
    heads, kinds = {}, []
    for body, leaf, salt, data in db.execute("SELECT body, hash, salt, data FROM records JOIN payloads ON record = n"):
        record = json.loads(body)
        assert leaf == hashlib.sha256(b"\x00" + body).hexdigest()
        assert record["payload"] == hashlib.sha256(salt + data).hexdigest()
        assert (record["v"], record["prev"]) == (1, heads.get(record["run"]))
        assert b"alice" not in body and b"mallory" not in body
        heads[record["run"]] = leaf
        kinds.append(record["kind"])
    assert kinds == ["start", "user", "call", "outcome", "call"] * 2


def test_erasing_payloads_breaks_no_chain(db):
    db.execute("DELETE FROM payloads")
    ledger = Ledger.open()
    assert not list(ledger.chain.faults())
    assert [call.decision.rules for call in ledger.calls.find(run="r1")] == [[], ["no"]]
    assert not any("alice" in line or b"alice".hex().upper() in line for line in db.iterdump())


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE records SET body = CAST(replace(body, 'deny', 'permit') AS BLOB)",
        "UPDATE payloads SET data = CAST(replace(data, 'alice', 'bob') AS BLOB)",
        "UPDATE records SET kind = 'user' WHERE n = 3",
        "DELETE FROM records WHERE n = 1",
        "DELETE FROM records WHERE n = 3",
        "DELETE FROM records WHERE n = 10",
        "DELETE FROM records WHERE run = 'r1'",
    ],
)
def test_damage_is_found(db, damage):
    assert not list(Ledger.open().chain.faults())
    db.execute(damage)
    assert list(Ledger.open().chain.faults())


def test_the_state_is_private(db, state):
    assert [path.stat().st_mode & 0o077 for path in (state, *state.iterdir())] == [0] * 4


@pytest.mark.parametrize(
    ("statement", "message"),
    [("PRAGMA user_version = 99", "Upgrade"), ("PRAGMA application_id = 1", "not a stopgo ledger")],
)
def test_another_format_is_refused(db, statement, message):
    db.execute(statement)
    with pytest.raises(StopgoError, match=message):
        Ledger.open()


def test_a_file_that_is_no_database_is_refused_and_kept(state):
    state.mkdir()
    (state / "ledger.db").write_text("precious" * 100)
    with pytest.raises(StopgoError, match="cannot be used"):
        Ledger.open()
    assert (state / "ledger.db").read_text() == "precious" * 100


KILLED = """
import os, sys, stopgo
gate = stopgo.Gate(sys.argv[1])

@gate.guard
def pay(to: str):
    os.kill(os.getpid(), 9)

pay("alice")
"""


def test_the_verdict_is_stored_before_the_call_runs(policy):
    assert subprocess.run([sys.executable, "-c", KILLED, policy()]).returncode == -9
    ledger = Ledger.open()
    assert [(call.arguments, call.state) for call in ledger.calls.find()] == [({"to": "alice"}, "running")]
    assert ledger.db.row("PRAGMA synchronous") == (2,)


FORKED = """
import os, sys, stopgo
run = stopgo.Gate(sys.argv[1]).run()
child = os.fork()
assert all(run.decide("pay", {}).permitted for _ in range(20))
sys.exit(os.wait()[1] if child else 0)
"""


@pytest.mark.usefixtures("store")
@pytest.mark.slow
def test_a_gate_survives_a_fork(policy):
    assert subprocess.run([sys.executable, "-c", FORKED, policy()]).returncode == 0
    assert len(list(Ledger.open().calls.find())) == 40
    assert not list(Ledger.open().chain.faults())
