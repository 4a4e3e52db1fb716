"""What stopgo does not recognise or cannot finish is never passed over in silence."""

import shutil
import sys
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from hook_support import event, hook
from mcp_support import Mock, gateway, rules_in
from review_support import review_queue
from stopgo import Gate
from stopgo.gate import deadline, routing
from stopgo.ledger.store import Ledger
from support import forbid, schema, stopgo


def test_a_call_that_reached_no_rule_is_denied(policy, monkeypatch):
    with closing(Gate(policy())) as gate:
        assert gate.run().decide("pay", {}).permitted
        monkeypatch.setattr(routing.Routing, "admit", lambda *_: None)
        assert gate.run().decide("pay", {}).rules == ["stopgo:no-permit"]


ONCE = """
    @action
    class Refund:
        count: int = running_count(across="run")

    @route("shop__refund")
    def refunding() -> Refund:
        return Refund()
"""


@pytest.mark.parametrize(("flags", "handed_to"), [(["--run", "B"], None), (["--run", "A"], "A"), ([], "r_")])
@pytest.mark.slow
def test_a_hooks_permit_goes_only_to_its_own_run_or_an_unnamed_one(policy, tmp_path, store, flags, handed_to):
    shop = Mock(tmp_path / "shop", {"refund": schema(amount="integer")})
    folder = policy(forbid("once", "Refund", "context.count > 1"), toml=shop.toml(), actions=ONCE)
    before = event("claude-code", "before", "mcp__stopgo__shop__refund", {"amount": 5}, session_id="A")
    with gateway(folder, None, *flags) as agent:
        if handed_to is None:
            assert [rules_in(agent.call("shop__refund", amount=5)) for _ in range(2)] == [[], ["once"]]
        assert hook("claude-code", folder, before)[0] == "permit"
        assert rules_in(agent.call("shop__refund", amount=5)) == ([] if handed_to else ["once"])
    with closing(Ledger.open().db) as database:
        handoffs = [record.body for record in Ledger(database).chain if record.body["kind"] == "handoff"]
    assert sorted(body["run"][:2] for body in handoffs) == sorted({"A", handed_to} if handed_to else ())


@pytest.mark.parametrize("edited", [False, True], ids=["identical", "with another rule added"])
def test_an_approval_survives_a_deploy_that_moves_a_link(policy, tmp_path, store, edited):
    ask, current = forbid("ask", "pay", "true", "@defer"), tmp_path / "current"
    current.symlink_to(policy(ask, name="v1"))
    with closing(Gate(current)) as gate:
        ticket = gate.run().decide("pay", {}).ticket
    current.unlink()
    current.symlink_to(policy(ask + forbid("never", "erase", "true") * edited, name="v2"))
    shutil.rmtree(tmp_path / "v1")
    review_queue().approve(ticket, "ada")
    with closing(Gate(policy(ask + forbid("other", "mail", "true"), name="another"))) as gate:
        assert gate.run().decide("pay", {}).ticket != ticket
    with closing(Gate(current)) as gate:
        assert [gate.run().decide("pay", {}).permitted for _ in range(2)] == [True, False]


def test_an_identical_policy_in_another_folder_uses_the_approval(policy):
    ask = forbid("ask", "pay", "true", "@defer")
    with closing(Gate(policy(ask, name="v1"))) as gate:
        review_queue().approve(gate.run().decide("pay", {}).ticket, "ada")
    with closing(Gate(policy(ask, name="v2"))) as gate:
        assert [gate.run().decide("pay", {}).permitted for _ in range(2)] == [True, False]


@pytest.mark.parametrize(
    ("condition", "is_dead"),
    [
        ('principal.hasTag("grade")', True),
        ('resource.hasTag("live") && context.input.amount > 5', True),
        ("principal is Server", True),
        ('principal == Role::"clerk"', True),
        ('resource in Role::"clerk"', True),
        ("context.input.amount > 5 && false", True),
        ('principal in Role::"clerk" && context.input.amount > 5', False),
        ("!(context.input has amount)", False),
    ],
)
def test_a_strict_check_fails_a_rule_that_cannot_fire(policy, condition, is_dead):
    toml, tools = '[principals.agent]\nroles = ["clerk"]', {"pay": schema(amount="integer")}
    done = stopgo("check", "--strict", "--policy", policy(forbid("rule", "pay", condition), toml=toml, tools=tools))
    assert (done.returncode, "false" in done.stdout) == (int(is_dead), is_dead), done.stdout


@pytest.mark.slow
def test_a_second_policy_principal_or_task_value_is_an_error(policy, tmp_path):
    org, team = policy(name="org", toml='[task]\ncustomer = "string"'), policy(name="team")
    server = ["--", *Mock(tmp_path / "shop", {}).command]
    for flags in (
        ["check", "--policy", org, "--policy", team],
        ["gateway", "--policy", org, "--principal", "a", "--principal", "b", *server],
        ["gateway", "--policy", org, "--task", "customer=1", "--task", "customer=2", *server],
    ):
        done = stopgo(*flags)
        assert done.returncode == 2 and "Keep one" in done.stderr
    assert stopgo("check", "--policy", org, "--policy", org).returncode == 0


def test_a_routes_pattern_takes_linear_time_and_check_warns_of_one_that_cannot(policy):
    actions = """
        @action
        class Cleared:
            pass

        @route("post", matching={"text": PATTERN})
        def clearing() -> Cleared:
            return Cleared()
    """
    rules, tools = forbid("no", "Cleared", "true"), {"post": schema(text="string")}
    folder = policy(rules, actions=actions.replace("PATTERN", r'r"(\w+\s?)+cleared"'), tools=tools)
    with closing(Gate(folder)) as gate:
        assert gate.run().decide("post", {"text": "Please have another look at this " * 50}).permitted
        assert gate.run().decide("post", {"text": "Zoë cleared"}).rules == ["no"]
    assert stopgo("check", "--strict", "--policy", folder).returncode == 0
    policy(rules, actions=actions.replace("PATTERN", '"(?<!not )cleared"'), tools=tools)
    assert "needs backtracking" in stopgo("check", "--policy", folder).stdout


@pytest.mark.slow
def test_a_stuck_route_leaves_few_threads_behind_and_stops_no_other_tool(policy, monkeypatch):
    actions = """
        import stuck

        @action
        class Paid:
            pass

        @route("pay")
        @route("look")
        def paying(call: Call) -> Paid:
            if call.tool == "pay":
                stuck.started.append(1)
                stuck.release.wait()
            return Paid()
    """
    stuck = SimpleNamespace(started=[], release=threading.Event())
    monkeypatch.setitem(sys.modules, "stuck", stuck)
    monkeypatch.setattr(deadline, "MAX_ABANDONED", 1)
    with closing(Gate(policy(actions=actions, toml="facts_timeout = 0.5"))) as gate:
        assert [gate.run().decide("pay", {}).rules for _ in range(5)] == [["stopgo:timeout"]] * 5
        assert len(stuck.started) == 1 and gate.run().decide("look", {}).permitted
        stuck.release.set()
