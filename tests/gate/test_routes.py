"""Routes and lookups: what cannot be known, or read, never passes for irrelevant."""

import threading
from datetime import UTC, datetime

import pytest

from stopgo import Gate, Outcome
from stopgo.ledger.store import Ledger
from support import forbid, schema

TOOLS = {name: schema(account="string", note="string") for name in ("pay", "verify")} | {
    "dispatch": schema(job="object")
}
TOML = """
    timezone = "Asia/Tokyo"
    [lookups.get_account]
    hidden = true
    timeout = 0.3
    not_found = { text = "^no such" }
"""
PAY = """
@action
class Pay:
    small: bool
    frozen: bool | None
    score: Private[int] = 7
"""
LOOKUP = 'world.lookup("get_account", account=account)'
FROZEN = forbid("frozen", "Pay", "!context.small && context has frozen && context.frozen")


@pytest.fixture
def start(policy):
    released = threading.Event()

    def make(body, rules=FROZEN, returns="Pay", toml="", route='"pay"', **options):
        actions = f"{PAY}\n@route({route})\ndef pay(account, note, world) -> {returns}:\n    {body}\n"
        gate = Gate(policy(rules, toml=toml + TOML, actions=actions, tools=TOOLS), **options)

        @gate.lookup
        def get_account(account: str):
            make.lookups.append(account)
            if account == "slow":
                released.wait()
            if account == "down":
                raise ConnectionError("db7.internal refused")
            return {"gone": "no such account", "odd": {"ok": False}}.get(account, {"frozen": account == "frozen"})

        return gate.run()

    make.lookups = []
    yield make
    released.set()


@pytest.mark.parametrize(
    ("account", "rules"),
    [
        ("fine", []),
        ("gone", []),
        ("frozen", ["frozen"]),
        ("down", ["frozen"]),
        ("slow", ["frozen"]),
        ("odd", ["frozen"]),
    ],
)
def test_not_found_is_a_value_and_an_outage_is_unknown(start, account, rules):
    decision = start(f'return Pay(False, ({LOOKUP} or {{}}).get("frozen"))').decide("pay", {"account": account})
    assert decision.rules == rules
    assert ("Retry later" in decision.message) == (account in ("down", "slow", "odd"))
    assert "db7.internal" not in decision.message


def test_facts_are_unknown_one_by_one(start):
    run = start(f'return Pay(note == "small", maybe(lambda: {LOOKUP}["frozen"]))')
    assert run.decide("pay", {"account": "down", "note": "small"}).permitted
    assert run.decide("pay", {"account": "down"}).rules == ["frozen"]


@pytest.mark.parametrize("use", ["bool(x)", "x == 1", "1 in x", "x.get('a')", "f'{x}' == ''", "x in {1}", "[x] == [1]"])
def test_an_unknown_fact_cannot_be_used_as_a_value(start, use):
    run = start(f"x = maybe(lambda: {LOOKUP}); return Pay(True, {use})")
    assert run.decide("pay", {"account": "down"}).rules == ["frozen"]


def test_each_read_is_recorded_with_its_source_and_time_and_made_once(start):
    run = start(
        f"{LOOKUP}; {LOOKUP}; return Pay(world.today.day == 2, False)",
        clock=lambda: datetime(2026, 1, 1, 20, tzinfo=UTC),
    )
    action = Ledger.open().calls.get(run.decide("pay", {"account": "fine"}).id).actions[1]
    assert action.facts == {"small": True, "frozen": False, "score": 7}
    assert [(read.source, read.at, read.value) for read in action.reads] == [
        ("get_account", "2026-01-02T05:00:00+09:00", {"frozen": False}),
        ("clock", "2026-01-02T05:00:00+09:00", "2026-01-02T05:00:00+09:00"),
    ]
    assert start.lookups == ["fine"]


def test_a_hidden_lookup_is_not_for_the_agent(start):
    assert start("...").decide("get_account", {"account": "fine"}).rules == ["stopgo:unknown-tool"]


@pytest.mark.parametrize(
    "body",
    [
        "raise KeyError('s3cret')",
        "return True",
        "return Pay('s3cret', False)",
        "return Pay(None, False)",
        "return Call('verify')",
        "return world.lookup('verify', account='s3cret')",
        "return Pay(world.history.count('pay', where={'acount': 's3cret'}) > 0, False)",
        "return Pay(world.history.count('pya') > 0, False)",
        "return iter(lambda: Pay(True, False), 0)",
    ],
)
def test_a_route_that_fails_denies_and_leaks_nothing(start, body):
    decision = start(body).decide("pay", {})
    assert decision.rules == ["stopgo:route-error"]
    assert "s3cret" not in decision.message


@pytest.mark.slow
def test_a_route_that_exits_or_never_returns_denies(start):
    assert start("raise SystemExit").decide("pay", {}).rules == ["stopgo:error"]
    assert start("import time; time.sleep(5)", toml="facts_timeout = 0.05\n").decide("pay", {}).rules == [
        "stopgo:timeout"
    ]


def test_an_unclear_case_defers_and_names_the_rules_that_were_not_checked(start):
    decision = start("return one(money(note))").decide("pay", {"note": "$5 or $7001"})
    assert (decision.verdict, decision.rules, decision.reasons[0].unchecked) == (
        "defer",
        ["stopgo:unclear"],
        ("frozen",),
    )
    assert "7001" in decision.reasons[0].internal and "7001" not in decision.message


def test_a_route_that_only_observed_rules_read_cannot_stop_a_call(start):
    decision = start("return 1 / 0", forbid("watch", "Pay", "context.small", "@observe")).decide("pay", {})
    assert decision.permitted
    assert {reason.rule for reason in decision.observed} == {"stopgo:route-error", "watch"}


def test_a_private_fact_reaches_the_ledger_and_not_the_agent(start):
    decision = start("return Pay(True, False, 4242)", forbid("risky", "Pay", "context.score > 9")).decide("pay", {})
    assert "score = (private)" in decision.message and "4242" not in decision.message.replace(decision.id, "")
    assert Ledger.open().calls.get(decision.id).decision.reasons[0].facts == {"score": 4242}


def test_a_trigger_filters_and_renames(start):
    run = start("return Pay(False, account == 'x')", route='"p*", matching={"note": "(?i)urgent"}, account="note"')
    assert run.decide("pay", {"note": "x"}).permitted
    assert len(Ledger.open().calls.get(run.decide("pay", {"note": "URGENT"}).id).actions) == 2


def test_a_wrapper_is_judged_as_what_it_wraps(policy):
    actions = """
        @route("dispatch")
        def unwrap(job, call) -> Call:
            tool, arguments = job["tool"], job.pop("arguments", {})
            call.arguments.clear()
            return Call(tool, arguments)
    """
    run = Gate(policy(forbid("never", "pay", "true"), actions=actions, tools=TOOLS)).run()

    def rules(job):
        return run.decide("dispatch", {"job": job}).rules

    job = {"tool": "verify", "arguments": {"account": "a"}}
    assert run.decide("dispatch", {"job": job}).call.arguments == {"job": job}
    assert rules({"tool": "dispatch", "arguments": {"job": {"tool": "pay"}}}) == ["never"]
    assert rules({"tool": "other"}) == ["stopgo:unknown-tool"]
    assert rules({"tool": None}) == rules({}) == ["stopgo:route-error"]
    for _ in range(9):
        job = {"tool": "dispatch", "arguments": {"job": job}}
    assert rules(job) == ["stopgo:route-error"]


def test_a_prerequisite_counts_only_this_runs_successes(start):
    body = "return Pay(world.history.succeeded('verify', where={'account': account}), True)"
    run = start(body)
    for outcome in (None, Outcome.UNKNOWN, Outcome.FAILURE, Outcome.SUCCESS):
        verified = run.decide("verify", {"account": "a"})
        if outcome:
            run.finish(verified, outcome=outcome)
        assert run.decide("pay", {"account": "a"}).permitted == (outcome is Outcome.SUCCESS)
    assert not run.decide("pay", {"account": "b"}).permitted
    assert not start(body).decide("pay", {"account": "a"}).permitted


def test_earlier_results_and_the_users_words(start):
    run = start(
        "verified = world.history.calls('verify')[0].result['id']; "
        "return Pay(any(mentions(text, verified) for text in world.history.user_messages), True)"
    )
    run.finish(run.decide("verify", {}), {"id": "A-1"})
    assert "does not show the user's messages" in run.decide("pay", {}).message
    run.user_said("Pay A-12.")
    assert not run.decide("pay", {}).permitted
    run.user_said("Sorry, A-1.")
    assert run.decide("pay", {}).permitted


def test_earlier_actions_come_back_with_their_types(policy):
    actions = """
        @action
        class Verify:
            on: date
            valid_for: timedelta
            limit: Decimal

        @action
        class Pay:
            until: set[date]
            limit: Decimal

        @route("verify")
        def verify() -> Verify:
            return Verify(date(2026, 1, 1), timedelta(days=2), Decimal("1.25"))

        @route("pay")
        def pay(world) -> Pay:
            earlier = world.history.actions(Verify)
            return Pay({each.on + each.valid_for for each in earlier}, sum(each.limit for each in earlier))
    """
    run = Gate(
        policy(forbid("long", "Verify", 'context.valid_for > duration("2d")'), actions=actions, tools=TOOLS)
    ).run()
    for outcome in Outcome:
        run.finish(run.decide("verify", {}), outcome=outcome)
    assert Ledger.open().calls.get(run.decide("pay", {}).id).actions[1].facts == {
        "until": ["2026-01-03"],
        "limit": 1.25,
    }
