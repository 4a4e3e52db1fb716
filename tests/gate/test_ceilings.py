"""Ceilings are exact: under concurrency, across runs and windows, and whatever becomes of a call."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stopgo import Gate, Outcome, StopgoError
from stopgo.ledger.store import Ledger
from support import forbid, schema, write_policy

TOOLS = {
    "pay": schema(to="string", amount="number"),
    "batch": schema(amounts={"type": "array", "items": {"type": "number"}}),
}
CAP = forbid("cap", "Pay", 'context.spent.greaterThan(decimal("1000.00"))')


def actions(window=""):
    return f"""
        @action
        class Pay:
            to: str
            amount: Decimal
            spent: Decimal = running_total("amount", by="to", {window})

        @route("pay")
        def pay(to, amount) -> Pay:
            return Pay(to or "a", amount)

        @route("batch")
        def batch(amounts) -> list[Pay]:
            return [Pay("a", amount) for amount in amounts]
    """


@pytest.fixture
def gate(policy):
    return lambda window="", toml="", **options: Gate(
        policy(CAP, actions=actions(window), tools=TOOLS, toml=toml), **options
    )


def pays(run, amount, to="a"):
    return run.decide("pay", {"to": to, "amount": amount}).permitted


@pytest.mark.parametrize(
    ("toml", "result", "outcome"),
    [
        ("", {"id": 1}, "success"),
        ("", {"ok": False}, "unknown"),
        ("", {"returncode": 1}, "unknown"),
        ("", '{"error": "bounced"}', "unknown"),
        ("", "Error: no funds", "unknown"),
        ('failure = { text = "^Error" }', "Error: no funds", "failure"),
        ("success = { json = { ok = true } }", {"ok": False}, "failure"),
        ("success = { json = { ok = true } }", {"ok": 1}, "unknown"),
        ("success = { json = { ok = true } }", "<html>", "unknown"),
        ('success = { json = { data = { state = ["paid", "sent"] } } }', {"data": {"state": "sent"}}, "success"),
        ('success = { json = { state = "paid" } }', {"state": "pending"}, "unknown"),
        ('failure = { text = "^Error" }\nunknown = { text = "timed out" }', "Error: timed out", "unknown"),
    ],
)
def test_only_a_known_failure_releases_a_reservation(gate, toml, result, outcome):
    run = gate(toml=f'[tools."p*"]\n{toml}').run()
    first = run.decide("pay", {"amount": 600})
    assert not pays(run, 600)
    assert run.finish(first, result) == outcome
    assert pays(run, 600) == (outcome == "failure")


def test_a_policy_can_define_success_in_python(policy):
    test = """
        @success_test("pay")
        def settled(result):
            return {"yes": True, "no": False, "odd": 1}[result]
    """
    run = Gate(policy(actions=actions() + test, tools=TOOLS)).run()
    outcomes = [run.finish(run.decide("pay", {"amount": 1}), result) for result in ("yes", "no", "odd", "raises")]
    assert outcomes == ["success", "failure", "unknown", "unknown"]


@pytest.mark.usefixtures("store")
def test_a_call_is_settled_once_and_a_stopped_one_never(gate):
    run = gate().run()
    paid, stopped = run.decide("pay", {"amount": 900}), run.decide("pay", {"amount": 900})
    run.finish(paid, "done")
    for decision in (paid, stopped):
        with pytest.raises(StopgoError, match="not running"):
            run.finish(decision, outcome=Outcome.FAILURE)


@pytest.mark.usefixtures("store")
def test_a_ceiling_holds_against_negative_tiny_and_batched_amounts(gate):
    run = gate().run()
    assert not run.decide("batch", {"amounts": [600, 600, -600]}).permitted
    assert pays(run, 1000) and pays(run, -500)
    assert not pays(run, Decimal("0.00000001"))
    assert pays(run, 1000, to="b")


@pytest.mark.parametrize(
    ("across", "others"), [("run", [True, True]), ("principal", [False, True]), ("all", [False, False])]
)
@pytest.mark.usefixtures("store")
def test_whose_calls_count(gate, across, others):
    shared = gate(f'across="{across}"')
    assert pays(shared.run(principal="ada"), 600)
    assert [pays(shared.run(principal=name), 600) for name in ("ada", "bo")] == others


@pytest.mark.parametrize(
    ("window", "still", "anew"),
    [
        ("within=timedelta(hours=24)", "2026-03-29T12:00Z", "2026-03-29T12:01Z"),
        ('per="day"', "2026-03-28T22:59Z", "2026-03-28T23:00Z"),
        ('per="week"', "2026-03-29T21:59Z", "2026-03-29T22:00Z"),
        ('per="month"', "2026-03-31T21:59Z", "2026-03-31T22:00Z"),
        ('per="year"', "2026-12-31T22:59Z", "2026-12-31T23:00Z"),
    ],
)
def test_windows_follow_the_policys_time_zone_across_a_change_of_clocks(gate, window, still, anew):
    times = iter(["2026-03-28T12:00Z", "2026-03-01T00:00Z", still, anew])
    run = gate(window, 'timezone = "Europe/Oslo"', clock=lambda: datetime.fromisoformat(next(times))).run()
    assert [pays(run, 600) for _ in range(4)] == [True, False, False, True]


@pytest.mark.usefixtures("store")
def test_a_new_total_counts_the_calls_from_before_it(policy):
    plain = actions().replace("spent: Decimal =", "#")
    run = Gate(policy(actions=plain, tools=TOOLS)).run()
    assert pays(run, 700)
    run.finish(run.decide("pay", {"amount": 5000}), outcome=Outcome.FAILURE)
    capped = Gate(policy(CAP, actions=actions(), tools=TOOLS, name="capped")).run()
    assert pays(capped, 100)
    assert pays(run, 100)  # The other policy has no such total, and keeps it current all the same.
    assert not pays(capped, 101) and pays(capped, 100)


@pytest.mark.usefixtures("store")
def test_an_erased_amount_is_unknown_to_a_new_total(policy):
    assert pays(Gate(policy(actions=actions().replace("spent: Decimal =", "#"), tools=TOOLS)).run(), 1)
    Ledger.open().db.run("DELETE FROM payloads")
    assert "is not known" in Gate(policy(CAP, actions=actions())).run().decide("pay", {"amount": 1}).message


def test_totals_come_from_the_index(gate):
    run = gate('per="day"').run()
    statements = []
    ledger = run._engine.ledger
    ledger.db._connection.set_trace_callback(statements.append)
    pays(run, 1)
    query = next(statement for statement in statements if "JOIN tallies" in statement)
    assert "USING PRIMARY KEY (series=? AND key=? AND at>? AND at<?" in str(
        ledger.db.rows(f"EXPLAIN QUERY PLAN {query}")
    )


@pytest.mark.usefixtures("store")
@pytest.mark.slow
def test_threads_fill_a_ceiling_exactly(policy):
    by_hand = (
        actions()
        .replace('= running_total("amount", by="to", )', "= Decimal(0)")
        .replace("def pay(to, amount)", "def pay(to, amount, world)")
    )
    by_hand = by_hand.replace(
        'Pay(to or "a", amount)', 'Pay(to, amount, world.history.total("pay", "amount") + amount)'
    )
    gate = Gate(policy(CAP, actions=by_hand, tools=TOOLS))
    with ThreadPoolExecutor(16) as pool:
        assert sum(pool.map(lambda _: pays(gate.run(), 30), range(48))) == 33


WORKER = """
import sys, stopgo
sys.stdin.read()
run = stopgo.Gate(sys.argv[1]).run()
print(sum(run.decide("pay", {"amount": 7}).permitted for _ in range(50)))
"""


@pytest.mark.slow
def test_processes_that_start_on_an_empty_state_fill_a_ceiling_exactly(policy):
    command = [sys.executable, "-c", WORKER, policy(CAP, actions=actions(), tools=TOOLS)]
    workers = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(4)]
    for worker in workers:
        worker.stdin.close()
    assert sum(int(worker.stdout.read()) for worker in workers) == 1000 // 7
    assert not list(Ledger.open().chain.faults())


steps = st.tuples(st.sampled_from("ab"), st.integers(-200, 700), st.integers(0, 20), st.sampled_from([None, *Outcome]))


@settings(max_examples=25)
@given(history=st.lists(steps, max_size=12))
@pytest.mark.slow
def test_the_index_agrees_with_a_plain_sum(tmp_path_factory, history):
    folder, now, held = tmp_path_factory.mktemp("case"), datetime(2026, 1, 1, tzinfo=UTC), []
    write_policy(folder, CAP, actions=actions("within=timedelta(hours=24)"), tools=TOOLS)
    run = Gate(folder, state=folder / "state", clock=lambda: now).run()
    for to, amount, hours, outcome in history:
        now += timedelta(hours=hours)
        spent = sum(
            max(paid, 0)
            for key, paid, at in [*held, (to, amount, now)]
            if key == to and now - at <= timedelta(hours=24)
        )
        decision = run.decide("pay", {"to": to, "amount": amount})
        assert decision.permitted == (spent <= 1000)
        if decision.permitted and outcome is not None:
            run.finish(decision, outcome=outcome)
        if decision.permitted and outcome is not Outcome.FAILURE:
            held.append((to, amount, now))
