"""The verdict rules, and each way in which bare Cedar fails open."""

import sqlite3
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from stopgo import Gate, StopgoError, Verdict
from stopgo.ledger import database
from stopgo.ledger.records import ReloadFailed
from stopgo.ledger.store import Ledger
from support import forbid, schema

LINE = schema(sku="string", qty="integer")
TOOLS = {
    "pay": schema(
        amount={"type": ["number", "null"]},
        days="integer",
        limit={"type": "integer", "default": 99},
        payee=schema(country="string"),
        lines={"type": "array", "items": LINE},
        due={"type": "string", "format": "date-time"},
        price={"anyOf": [{"type": "number"}, {"type": "string"}]},
        extra="object",
        **{"reply-to": "string"},
    )
}
OVER = 'context.input.amount.greaterThan(decimal("500.00"))'


@pytest.fixture
def judge(policy):
    def make(rules, tools=TOOLS, **options):
        run = Gate(policy(rules, tools=tools, **options)).run()
        return lambda **arguments: run.decide("pay", arguments)

    return make


@pytest.mark.parametrize(
    ("condition", "arguments", "rules"),
    [
        (OVER, {"amount": 500}, []),
        (OVER, {"amount": Decimal("500.00001")}, ["r"]),
        (OVER, {"amount": Decimal("499.99999")}, []),
        (OVER, {"amount": Decimal("1e-400")}, []),
        (OVER, {"amount": None}, ["r"]),
        (OVER, {}, ["r"]),
        (OVER, {"amount": 1e30}, ["stopgo:rule-error"]),
        (OVER, {"amount": "5"}, ["stopgo:bad-input"]),
        (OVER, {"amount": True}, ["stopgo:bad-input"]),
        (OVER, {"amount": float("nan")}, ["stopgo:bad-input"]),
        (OVER, {"amount": {"__extn": {"fn": "decimal", "arg": "1.0"}}}, ["stopgo:bad-input"]),
        (OVER, {"amount": 1, "days": 2**70, "undeclared": [1.5, None], "extra": {"__entity": 1}}, []),
        (f"{OVER} && context.input.days > 3", {"days": 1}, []),
        ("context.input.days * 1000000 > 30", {"days": 2**62}, ["stopgo:rule-error"]),
        ("context.input.days > 30", {"days": 31.0}, ["r"]),
        ("context.input.limit > 50", {}, ["r"]),
        ("context.input has days && context.input.days > 30", {}, []),
        ('context.input["reply-to"] == "x"', {"reply-to": "x"}, ["r"]),
        ("context.length.lines > 1", {"lines": [{"sku": "a"}, {"sku": "a"}]}, ["r"]),
        ("context.input.lines.isEmpty()", {"lines": [{"other": 1}]}, []),
        ('context.input.lines.contains({sku: "a", qty: 1})', {"lines": [{"sku": "a", "qty": 2}]}, []),
        ('context.input.lines.contains({sku: "a", qty: 1})', {"lines": [{"sku": "a", "qty": 1, "pad": 0}]}, ["r"]),
        ('context.input.payee != {country: "NO"}', {"payee": {"country": "NO"}}, []),
        ('context.input.payee != {country: "NO"}', {"payee": {"country": "NO", "via": "KP"}}, ["r"]),
        ("context.input.due < context.now", {"due": "2001-01-01T00:00:00+02:00"}, ["r"]),
        ("context.input.due < context.now", {"due": "2999-01-01T00:00:00Z"}, []),
        ("context.input.due < context.now", {"due": "2999-01-01T00:00:00"}, ["stopgo:rule-error"]),
        ('context.input.price.greaterThan(decimal("5.0"))', {"price": "4.50"}, []),
        ('context.input.price.greaterThan(decimal("5.0"))', {"price": "1_000"}, ["stopgo:rule-error"]),
        ("context.input.extra.level > 2", {"extra": {"level": 1}}, []),
        ("context.input.extra.level > 2", {"extra": {"level": "3"}}, ["stopgo:rule-error"]),
        (
            "context.input.extra has level && context.input.extra.level > 2",
            {"extra": {"LEVEL": 3}},
            ["stopgo:rule-error"],
        ),
    ],
)
def test_arguments(judge, condition, arguments, rules):
    decision = judge(forbid("r", "pay", condition))(**arguments)
    assert decision.rules == rules
    assert decision.permitted == (not rules)


def test_what_runs_holds_no_default(judge):
    assert judge("")(days=1).call.arguments == {"days": 1}


def test_a_defer_is_no_way_round_the_default_deny(judge):
    decision = judge(forbid("r", "pay", "true", "@defer"), baseline=False)()
    assert (decision.verdict, decision.rules) == ("deny", ["stopgo:no-permit"])


def test_a_permit_that_needs_a_missing_value_does_not_permit(judge):
    ask = judge(
        'permit (principal, action == Action::"pay", resource) when { context.input.days < 3 };', baseline=False
    )
    assert ask(days=1).permitted
    assert "`input.days` is absent" in ask().message


def test_an_observed_rule_is_recorded_and_cannot_change_the_verdict(judge):
    ask = judge(forbid("watch", "pay", OVER, "@observe"))
    for amount, observed in ((1, []), (900, ["watch"]), (1e30, ["stopgo:rule-error"])):
        decision = ask(amount=amount)
        assert decision.permitted
        assert Ledger.open().calls.get(decision.id).record.body["observed"] == observed


def test_without_tools_the_types_come_from_the_rules(judge):
    ask = judge(forbid("big", "pay", OVER) + forbid("many", "pay", "context.length.lines > 1"), tools=None)
    assert ask(amount=1, lines=[1]).permitted
    assert ask(amount=501, lines=[1, 1]).rules == ["big", "many"]
    assert ask(amount="1", lines=[]).rules == ["stopgo:rule-error"]


def test_rules_are_scoped_to_principals_and_roles(policy):
    toml = '[principals.ada]\nroles = ["intern"]\n[principals.bo]\n[principals.cy]'
    rules = """
        @id("interns") forbid (principal in Role::"intern", action, resource);
        @id("cy") @defer forbid (principal == Principal::"cy", action, resource);"""
    gate = Gate(policy(rules, toml=toml, tools=TOOLS))
    verdicts = [gate.run(principal=name).decide("pay", {}).verdict for name in ("ada", "bo", "cy")]
    assert verdicts == ["deny", "permit", "defer"]
    with pytest.raises(StopgoError, match="Did you mean `ada`"):
        gate.run(principal="adda")


def test_rules_read_the_task_and_refusals_do_not_show_it(policy):
    rules = forbid("own", "pay", "context.input.payee.country != context.task.country")
    gate = Gate(policy(rules, toml='[task]\ncountry = "string"', tools=TOOLS))
    run = gate.run("r1", task={"country": "Norway"})
    assert run.decide("pay", {"payee": {"country": "Norway"}}).permitted
    refused = gate.run("r1").decide("pay", {"payee": {"country": "SE"}})
    assert refused.rules == ["own"] and "Norway" not in refused.message
    assert gate.run().decide("pay", {"payee": {"country": "Norway"}}).rules == ["own"]
    for name, task in (("r1", {"country": "SE"}), ("r2", {"country": 5}), ("r2", {"county": "SE"})):
        with pytest.raises(StopgoError):
            gate.run(name, task=task)


def test_a_refusal_gives_the_rule_the_clause_the_facts_and_the_next_step(judge):
    decision = judge(forbid("big", "pay", OVER, '@cite("4.2") @advice("Ask Finance.")'))(amount=900)
    assert decision.message.splitlines() == [
        "stopgo: deny. `pay` did not run.",
        "Rule: big (clause 4.2)",
        "  Fact: input.amount = 900",
        "  Next: Ask Finance.",
        f"Reference: {decision.id}",
    ]


def test_neither_a_decision_nor_a_verdict_has_a_truth_value(judge):
    for thing in (judge("")(), *Verdict):
        with pytest.raises(TypeError, match="no truth value"):
            bool(thing)


@pytest.mark.parametrize(("tool", "arguments"), [("pay", None), ("pay", [1]), (None, {}), ("\ud800", {}), ("nope", {})])
def test_odd_calls_are_denied_and_recorded(policy, tool, arguments):
    decision = Gate(policy(tools=TOOLS)).run().decide(tool, arguments)
    assert Ledger.open().calls.get(decision.id).decision.verdict == decision.verdict == "deny"


def test_a_ledger_that_cannot_be_written_denies(judge, state, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.05)
    ask = judge("")
    other = sqlite3.connect(state / "ledger.db", isolation_level=None)
    other.execute("BEGIN IMMEDIATE")
    assert ask().rules == ["stopgo:ledger"]
    other.execute("ROLLBACK")
    assert ask().permitted


@pytest.mark.parametrize("clock", [lambda: datetime(2026, 1, 1), lambda: 1 / 0, lambda: "noon"])
def test_a_broken_clock_denies(policy, clock):
    assert Gate(policy(tools=TOOLS), clock=clock).run().decide("pay", {}).rules == ["stopgo:error"]


def test_a_good_edit_takes_effect_and_a_bad_one_keeps_the_last_good_policy(policy, caplog):
    folder = policy(tools=TOOLS)
    run = Gate(folder, clock=lambda: datetime(2026, 1, 1, tzinfo=UTC)).run()
    assert run.decide("pay", {"amount": 900}).permitted
    policy(forbid("big", "pay", OVER))
    assert run.decide("pay", {"amount": 900}).rules == ["big"]
    for broken in ("forbid (", forbid("big", "pay", "context.input.amont == 1")):
        policy(broken)
        caplog.clear()
        assert run.decide("pay", {"amount": 900}).rules == ["big"]
        assert run.decide("pay", {"amount": 1}).permitted
        assert caplog.text.count("stays in force") == 1 and "main.cedar:" in caplog.text
    assert len(Ledger.open().chain.of_run("stopgo:operations", ReloadFailed)) == 2


def test_deleting_the_lock_unpins_nothing_in_a_live_gate(policy):
    folder = policy(tools=TOOLS)
    run = Gate(folder).run()
    assert run.decide("pay", {}).permitted
    (folder / "stopgo.lock").unlink()
    assert run.decide("other", {}).rules == ["stopgo:unknown-tool"]
