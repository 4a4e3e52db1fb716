"""`stopgo log`, `explain` and `stop`."""

import sqlite3
from contextlib import closing

import pytest

from replay.recorded import ACTIONS, RULES, TOML, TOOLS
from stopgo import Gate
from support import json_lines, stopgo


@pytest.fixture
def gate(policy):
    with closing(Gate(policy(RULES, toml=TOML, actions=ACTIONS, tools=TOOLS), principal="ada")) as gate:
        yield gate


@pytest.fixture
def ids(gate):
    a, b = gate.run("a"), gate.run("b", principal="bob")
    made = [a.decide("note", {"text": "\x1b[2J"}), a.decide("refund", {"amount": 900}), b.decide("pay", {})]
    a.finish(made[0], "\x1b[2J")
    return [decision.id for decision in made]


def edit(state, statement):
    with closing(sqlite3.connect(state / "ledger.db")) as db, db:
        db.execute(statement)


def test_log_lists_and_filters_calls(ids, cli):
    lines = json_lines(stopgo("log", "--json"))
    assert [(line["run"], line["id"], line["tool"], line["verdict"]) for line in lines] == [
        ("a", ids[0], "note", "permit"),
        ("a", ids[1], "refund", "deny"),
        ("b", ids[2], "pay", "deny"),
    ]
    assert cli("log").stdout.splitlines()[2].split()[1:] == ["a", ids[1], "refund", "deny", "stopped", "large"]
    filters = {"--run a": ids[:2], "--principal bob": ids[2:], "--tool note": ids[:1], "--last 2": ids[1:]}
    for flags, expected in {**filters, "--verdict deny --last 1": ids[2:], "--last 0": []}.items():
        assert [line["id"] for line in json_lines(cli("log", "--json", *flags.split()))] == expected


def test_reading_makes_no_ledger(cli, state):
    assert [cli(*command).returncode for command in (["log"], ["log", "--verify"], ["explain", "c_1"])] == [0, 2, 2]
    assert not state.exists()


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE records SET body = CAST(replace(body, 'deny', 'permit') AS BLOB)",
        "UPDATE payloads SET data = CAST(replace(data, '900', '9') AS BLOB)",
        "DELETE FROM records WHERE n = (SELECT max(n) FROM records)",
    ],
)
def test_verify_finds_a_damaged_ledger(ids, cli, state, damage):
    assert cli("log", "--verify").returncode == 0
    edit(state, damage)
    done = cli("log", "--verify", "--json")
    assert (done.returncode, bool(json_lines(done)[0]["faults"])) == (1, True)


def test_explain_shows_a_calls_rules_and_facts(ids, cli):
    assert all(text in stopgo("explain", ids[1]).stdout for text in ("Rule large (deny)", "amount = 900"))
    assert all(text in cli("explain", ids[2]).stdout for text in ("frozen is unknown", "read get_account"))
    assert "\x1b" not in cli("explain", ids[0]).stdout
    [line] = json_lines(cli("explain", ids[1], "--json"))
    assert (line["id"], line["verdict"], line["input"]) == (ids[1], "deny", {"amount": 900})
    assert cli("explain", "c_none").returncode == 2


def test_explain_an_erased_call(ids, cli, state):
    edit(state, "DELETE FROM payloads")
    assert all(text in cli("explain", ids[1]).stdout for text in ("were erased", "Rule large"))
    assert cli("log", "--verify").returncode == 0


@pytest.mark.parametrize("target", [["a"], ["--principal", "ada"], ["ada"]])
def test_stop_and_resume(gate, ids, cli, target):
    assert stopgo("stop", *target, "--reason", "audit").returncode == 0
    assert "audit" in gate.run("a").decide("note", {}).message
    assert gate.run("b", principal="bob").decide("note", {}).permitted
    assert json_lines(cli("stop", *target, "--resume", "--json"))[0]["halted"] is False
    assert gate.run("a").decide("note", {}).permitted
    assert cli("stop", *target, "--resume").returncode == 2


def test_stopping_an_unknown_run_warns_and_holds(gate, cli):
    assert "Check the name" in cli("stop", "later").stderr
    assert gate.run("later").decide("note", {}).rules == ["stopgo:halted"]
