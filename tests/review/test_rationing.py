"""Budgets, ranking, grants, the audit sample and what is learnt from them."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from review_support import DENIALS, FINANCE, LARGE, review_queue
from stopgo import Gate, StopgoError
from stopgo.ledger.store import Ledger
from stopgo.review import approvals
from stopgo.review.stats import rule_stats
from support import forbid, json_lines, schema, stopgo


def queue():
    current = review_queue()
    return [(ticket.stakes, current.is_waiting(ticket)) for ticket in current.queue()]


@pytest.mark.usefixtures("store")
def test_the_budget_goes_to_the_highest_stakes_and_the_rest_wait(bank, later):
    bank = bank(FINANCE + "budget = 2")
    small, large, middle = (bank.pay(amount) for amount in (200, 900, 400))
    assert "budget" in middle.message and middle.verdict == "defer"
    assert queue() == [(900, False), (400, False), (200, True)]
    with pytest.raises(StopgoError, match="higher stakes first"):
        review_queue().approve(small.ticket, "lead")
    review_queue().approve(large.ticket, "lead")
    review_queue().deny(middle.ticket, "lead")
    with pytest.raises(StopgoError, match="no room in its budget"):
        review_queue().approve(small.ticket, "lead")
    assert not bank.pay(200).permitted
    later(12 * 3600)
    assert queue() == [(200, False)]
    assert review_queue().approve(small.ticket, "lead").state == "approved"


def test_a_ticket_with_a_quorum_spends_one_review(bank, later):
    ticket = bank(FINANCE + "budget = 1\nquorum = 2").approved()
    assert queue() == [(500, False)]
    assert review_queue().approve(ticket, "deputy").state == "approved"


def test_past_the_budget_calls_can_be_denied_instead(bank):
    bank = bank(FINANCE + 'budget = 3\nover_budget = "deny"')
    with ThreadPoolExecutor(8) as pool:
        decisions = list(pool.map(bank.pay, range(200, 208)))
    assert sorted(decision.rules for decision in decisions) == [["large"]] * 3 + [["stopgo:review-budget"]] * 5


def test_stakes_that_cannot_be_sized_come_first(bank):
    bank = bank(rules=LARGE + forbid("fixed", "close", "true", '@defer @stakes("600")'))
    bank.pay(500)
    bank.pay(700)
    bank.gate.run().decide("close", {})
    bank.account["error"] = "down"
    bank.pay(101)
    assert [stakes for stakes, _ in queue()] == [1e18, 700, 600, 500]


def granted(bank, **terms):
    return review_queue().grant(bank.pay().ticket, "lead", **{"same": ["account"], "uses": 2, "seconds": 60, **terms})


def test_a_grant_is_for_its_rule_values_principal_and_uses(bank):
    bank = bank()
    grant = granted(bank)
    assert bank.pay().permitted and review_queue().grants.get(grant.id).uses_left == 2
    assert not bank.pay(account="B").permitted and not bank.pay(principal="other").permitted
    assert bank.pay(9000).rules == ["cap"]
    with ThreadPoolExecutor(6) as pool:
        decisions = list(pool.map(bank.pay, range(200, 206)))
    assert [decision.grants for decision in decisions if decision.permitted] == [(grant.id,)] * 2


@pytest.mark.parametrize("end", ["time", "revoked", "rule changed", "second rule", "outage"])
def test_a_grant_stops_applying_when_its_conditions_end(bank, later, end):
    bank = bank(rules=LARGE)
    grant = granted(bank)
    assert bank.pay(200).permitted
    {
        "time": lambda: later(60),
        "revoked": lambda: review_queue().revoke(grant.id, "clerk"),
        "rule changed": lambda: bank.edit(rules=LARGE.replace("100", "99")),
        "second rule": lambda: bank.edit(rules=LARGE + forbid("new", "pay", "true", "@defer")),
        "outage": lambda: bank.account.update(error="down"),
    }[end]()
    assert bank.pay(300).verdict == "defer"
    assert review_queue().grants.get(grant.id).uses_left == 1


def test_a_grant_needs_the_quorum_and_falls_with_its_ticket(bank):
    bank = bank(FINANCE + "quorum = 2")
    grant = granted(bank)
    review_queue().approve(grant.ticket, "deputy")  # That approves the one call, and not the grant.
    assert not bank.pay(200).permitted
    review_queue().sign(grant.id, "deputy")
    assert bank.pay(200).permitted
    review_queue().deny(grant.ticket, "clerk")
    assert not bank.pay(300).permitted


@pytest.mark.parametrize(
    "terms", [{"same": []}, {"same": ["acount"]}, {"uses": 0}, {"seconds": 10**9}, {"rule": "cap"}]
)
def test_a_grant_must_be_narrow(bank, terms):
    with pytest.raises(StopgoError):
        granted(bank(), **terms)
    assert not review_queue().grants.latest() and len(review_queue().queue()) == 1


def test_one_termination_by_five_tools_costs_one_review_and_a_batch_one_use_each(policy):
    actions = """
        @action
        class Terminate:
            employee: str

        @route("*")
        def terminate(employees) -> list[Terminate]:
            return [Terminate(employee) for employee in employees]
    """
    tools = {name: schema(employees="array") for name in ("badge", "mail", "payroll", "laptop", "roster")}
    run = Gate(policy(forbid("hr", "Terminate", "true", "@defer"), actions=actions, tools=tools)).run()
    review_queue().grant(
        run.decide("badge", {"employees": ["E-1"]}).ticket, "lead", same=["employee"], uses=4, seconds=60
    )
    for batch in (["E-1", "E-2"], ["E-1"] * 5):
        assert not run.decide("mail", {"employees": batch}).permitted
    assert all(run.decide(tool, {"employees": ["E-1"]}).permitted for tool in tools)
    assert not run.decide("mail", {"employees": ["E-1"]}).permitted


@pytest.mark.slow
def test_a_share_of_permitted_calls_is_sampled_for_audit(bank, monkeypatch):
    monkeypatch.setattr(approvals, "_chance", random.Random(7))
    bank = bank(review='wait = 0\naudit = 0.25\naudit_tools = ["close"]')
    run = bank.gate.run()
    assert all(run.decide("close", {}).permitted and bank.pay(1).permitted for _ in range(80))
    sample = review_queue().queue("audit")
    assert 10 <= len(sample) <= 30 and {ticket.tool for ticket in sample} == {"close"} and not review_queue().queue()
    assert review_queue().deny(sample[0].id, "lead", "wrong account").state == "denied"
    assert run.decide("close", {}).permitted


@pytest.mark.usefixtures("store")
@pytest.mark.slow
def test_stats_point_out_the_rule_that_is_always_approved_within_seconds(bank, later):
    bank = bank(rules=LARGE + forbid("closing", "close", "true", "@defer"))
    for number in range(5):
        closing, paying = bank.gate.run().decide("close", {"account": str(number)}), bank.pay(200 + number)
        later(300)
        review_queue().approve(closing.ticket, "lead", looked=2)
        decide = review_queue().approve if number else review_queue().deny
        decide(paying.ticket, "lead", looked=2)
    bank.pay(201)
    bank.pay(999)
    found = [
        (each.rule, each.tickets, each.approval_rate, each.median_seconds, each.rubber_stamp)
        for each in rule_stats(Ledger.open())
    ]
    assert found == [("large", 6, 0.8, 300, False), ("closing", 5, 1, 300, True)]
    assert "`closing` is always approved within seconds" in stopgo("review", "stats").stdout


def test_replay_forecasts_the_load_and_opens_no_ticket(bank, tmp_path):
    folder = bank(
        FINANCE + "budget = 2\nquorum = 2", DENIALS + forbid("closing", "close", "true", '@defer("finance")')
    ).folder
    (folder / "stopgo.lock").unlink()

    def run(day, accounts):
        calls = [
            {"id": str(n), "function": {"name": "close", "arguments": {"account": a}}} for n, a in enumerate(accounts)
        ]
        return json.dumps({"now": f"2026-03-0{day}T10:00Z", "messages": [{"role": "assistant", "tool_calls": calls}]})

    (tmp_path / "runs.jsonl").write_text("\n".join([run(2, "aab"), run(2, "c"), run(3, "d"), run(3, "")]))
    (load,) = json_lines(stopgo("replay", "--policy", folder, tmp_path / "runs.jsonl", "--forecast", "--json"))
    assert load == {
        "group": "finance",
        "tickets": 4,
        "reviews": 8,
        "runs": 3,
        "per": "day",
        "peak": 3,
        "budget": 2,
        "over_budget": 1,
    }
    assert not review_queue().queue()


def test_a_grant_does_not_outlive_the_facts_on_its_ticket(bank):
    bank = bank()
    grant = granted(bank)
    bank.account["owner"] = "Mallory"
    assert [bank.pay().verdict for _ in range(2)] == ["defer", "defer"]
    assert review_queue().grants.get(grant.id).state == "revoked"


def test_a_grant_does_not_release_what_a_reviewer_denied_until_that_is_taken_back(bank):
    bank = bank()
    denied = review_queue().deny(bank.pay(4000).ticket, "deputy", "fraud")
    granted(bank)
    assert not bank.pay(4000, memo="$1").permitted
    review_queue().reopen(denied.id, "deputy")
    assert bank.pay(4000).permitted


def test_a_group_with_no_members_is_not_open_to_strangers_beside_one_that_has_some(bank):
    ticket = bank('[reviewers.finance]\n[reviewers.hr]\nmembers = ["hr-lead"]').pay().ticket
    with pytest.raises(StopgoError, match="not in the group"):
        review_queue().approve(ticket, "stranger")
    assert review_queue().approve(ticket, "hr-lead").state == "approved"
