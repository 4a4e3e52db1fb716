"""Verdicts derived again. A forged record is put into a receipt that was already opened."""

import copy
from decimal import Decimal

import pytest

from review_support import Bank, review_queue
from stopgo import Gate
from stopgo.ledger.receipts.issue import issue
from stopgo.ledger.store import Ledger
from stopgo.policy.source import read_source
from stopgo.report.rederive import policy_of, rederive
from support import forbid


@pytest.fixture
def receipt(books):
    books.pay(5)
    books.pay(9000)
    books.pay("many")
    review_queue().grant(books.bank.pay(200).ticket, "lead", same=["account"], uses=2, seconds=600)
    assert books.pay(200).ticket
    assert books.pay(300).grants
    review_queue().deny(books.pay(400, account="B").ticket, "lead")
    assert books.pay(400, account="B").rules == ["stopgo:review-denied"]
    books.pay(7, memo="1 or 2")
    review_queue().approve(books.pay(7, memo="1 or 2").ticket, "lead")
    assert books.pay(7, memo="1 or 2").permitted
    books.ledger.halts.add("run", "r", "enough", "me")
    books.pay(5)
    books.close()
    return books.opened(books.receipt()).loaded()


def test_an_honest_run_follows(books, receipt):
    assert list(rederive(receipt, [books.policy])) == []


@pytest.mark.slow
def test_no_stopped_call_can_be_passed_off_as_permitted(books, receipt):
    stopped = [n for n, call in enumerate(receipt.of_kind("call")) if call.body["verdict"] != "permit"]
    assert len(stopped) == 7
    for n in stopped:
        forged = copy.deepcopy(receipt)
        call = forged.of_kind("call")[n]
        call.body.update(verdict="permit", rules=[])
        assert call.body["id"] in "".join(rederive(forged, [books.policy]))


@pytest.mark.parametrize(
    ("kind", "part", "change"),
    [
        ("ticket", "body", {"rules": {"other": ""}}),
        ("review", "body", {"verdict": "deny"}),
        ("ticket-state", "body", {"call": "c_other"}),
        ("grant", "body", {"rule": "other"}),
        ("grant", "body", {"principal": "other"}),
        ("grant", "body", {"until": 5}),
        ("grant", "body", {"uses": 0}),
        ("grant", "payload", {"values": {"account": "B"}}),
        ("grant-signed", "body", {"kind": "grant-revoked"}),
    ],
)
def test_an_approval_or_grant_must_cover_its_call(books, receipt, kind, part, change):
    for record in receipt.related:
        if record.body["kind"] == kind:
            getattr(record, part).update(change)
    (problem,) = rederive(receipt, [books.policy])
    assert "`large` defers it" in problem


def test_facts_and_roles_are_judged(books, receipt):
    first, second, *_ = receipt.of_kind("call")
    first.payload["actions"][1]["facts"]["frozen"] = True
    second.body["roles"] = ["admin"]
    facts, roles = rederive(receipt, [books.policy])
    assert "the policy gives deny (frozen)" in facts
    assert "other roles" in roles


def test_another_policy_or_missing_facts_prove_nothing(books, receipt):
    first = books.policy
    assert "withheld or erased" in next(rederive(books.opened(books.receipt(withhold=True)), [first]))
    books.bank.edit(rules="")
    assert "was not given" in next(rederive(receipt, [books.policy]))
    assert list(rederive(receipt, [books.policy, first])) == []


def test_duties_follow_from_a_real_report(policy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    actions = """
        @action
        class Finish:
            unposted: list[str] = unmatched("hold", "post", by="case")
    """
    rules = forbid("post-holds", "Finish", "!context.unposted.isEmpty()")
    folder = policy(rules + forbid("cap", "hold", 'context.input.amount.greaterThan(decimal("9.5"))'), actions=actions)
    gate = Gate(folder)

    @gate.guard
    def hold(case: str, amount: Decimal): ...

    @gate.guard
    def post(case: str): ...

    with gate.run("r") as run:
        hold("H-1", Decimal(9))
        assert not run.decide("hold", {"case": "H-2", "amount": Decimal("9.50001")}).permitted
        assert run.report().sent_back
        post("H-1")
        assert run.report().clean
    receipt, policies = issue(Ledger.open(), "r")[1].loaded(), [policy_of(read_source(folder))]
    assert receipt.clean
    assert list(rederive(receipt, policies)) == []
    early = receipt.of_kind("finish")[0]
    early.body["state"] = "clean"
    assert "clean, with the open duties ['post-holds']" in next(rederive(receipt, policies))
    early.body["duties"] = []
    assert "the policy gives ['post-holds']" in next(rederive(receipt, policies))
    early.payload["actions"] = []
    assert "no facts" in next(rederive(receipt, policies))


@pytest.mark.parametrize("forgery", [None, "value", "principal", "expired", "denied", "unapproved"])
def test_a_shared_ticket_lifts_only_what_it_was_approved_for(policy, forgery):
    bank = Bank(policy, rules=forbid("large", "Pay", "context.amount > 100", '@defer("finance") @per("account")'))
    ticket = bank.approved()
    assert bank.gate.run("r").decide("pay", {"account": "A", "amount": 300}).ticket == ticket
    receipt = issue(Ledger.open(), "r")[1].loaded()
    opened, _, approved = receipt.related
    if forgery in ("value", "principal"):
        opened.payload[forgery] = "B"
    elif forgery == "expired":
        opened.body["expires"] = 0
    elif forgery == "denied":
        receipt.related.append(copy.deepcopy(approved))
        approved.body.update(state="denied", at=opened.body["at"])
    elif forgery == "unapproved":
        receipt.related.remove(approved)
    problems = list(rederive(receipt, [policy_of(read_source(bank.folder))]))
    assert len(problems) == (1 if forgery else 0)
