"""The calls that a rule with `@per` defers on one value share one ticket."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from review_support import FINANCE, review_queue, state_of
from stopgo import Gate, PolicyError, StopgoError
from stopgo.ledger.receipts.erase import erase
from stopgo.ledger.store import Ledger
from support import forbid, schema, stopgo

ACTIONS = """
    from dataclasses import dataclass

    @dataclass
    class Invoice:
        prose: bool
        evidence: str | None

    @action
    class Pay:
        invoice: Invoice
        amount: int

    @action
    class Post:
        invoice: Invoice

    @route("pay")
    def pay(notes, amount) -> Iterator[Pay]:
        for note in notes:
            yield Pay(Invoice(True, None if note == "none" else note), amount)

    @route("post")
    def post(note) -> Post:
        return Post(Invoice(True, note))
"""
TOOLS = {
    "pay": schema(notes={"type": "array", "items": {"type": "string"}}, amount="integer"),
    "post": schema(note="string", channel="string"),
}
PROSE = """
    @id("prose") @defer("finance") @per("invoice.evidence")
    forbid (principal, action in [Action::"Pay", Action::"Post"], resource) when { context.invoice.prose };
"""
OTHERS = forbid("large", "Pay", "context.amount > 100", '@defer("finance")') + forbid(
    "huge", "Pay", "context.amount > 5000"
)


class Payables:
    def __init__(self, policy):
        self._policy = policy
        self.edit()

    def edit(self, rules=PROSE, toml=FINANCE):
        self.folder = self._policy(rules + OTHERS, toml=toml, actions=ACTIONS, tools=TOOLS)
        self.gate = Gate(self.folder)

    def pay(self, *notes, amount=1, run=None, principal=None):
        arguments = {"notes": list(notes or ["fine by me"]), "amount": amount}
        return self.gate.run(run, principal=principal).decide("pay", arguments)

    def post(self, note="fine by me"):
        return self.gate.run().decide("post", {"note": note})

    def approved(self, *notes):
        return review_queue().approve(self.pay(*notes).ticket, "lead").id


@pytest.fixture
def payables(policy):
    return Payables(policy)


def test_one_ticket_serves_every_step_however_many_run_at_once(store, payables):
    with ThreadPoolExecutor(6) as pool:
        first = list(pool.map(lambda n: payables.pay(amount=n) if n % 2 else payables.post(), range(6)))
        (ticket,) = review_queue().queue()
        assert {(each.verdict, each.ticket) for each in first} == {("defer", ticket.id)}
        review_queue().approve(ticket.id, "lead")
        again = list(pool.map(lambda n: payables.pay(amount=n) if n % 2 else payables.post(), range(6)))
    assert {(each.verdict, each.ticket) for each in again} == {("permit", ticket.id)}
    assert state_of(ticket.id) == "approved"
    assert not list(Ledger.open().chain.faults())


def test_another_value_or_principal_has_another_ticket(payables):
    ticket = payables.approved()
    others = [payables.pay("Fine by me"), payables.pay(principal="other")]
    assert {each.verdict for each in others} == {"defer"}
    assert len({ticket, *(each.ticket for each in others)}) == 3


@pytest.mark.parametrize("note", ["none", "", " "])
def test_an_absent_or_blank_value_shares_nothing(payables, note):
    ticket = payables.approved(note)
    assert not payables.pay(note, amount=2).permitted
    assert payables.pay(note).permitted
    assert state_of(ticket) == "used"


def test_a_rule_that_could_not_be_checked_is_not_lifted(policy):
    rule = forbid("late", "post", 'context.input.channel == "all"', '@defer @per("context.input.note")')
    run = Gate(policy(rule, toml=FINANCE, tools=TOOLS)).run()
    review_queue().approve(run.decide("post", {"note": "n", "channel": "all"}).ticket, "lead")
    assert run.decide("post", {"note": "n", "channel": "all"}).permitted
    assert not run.decide("post", {"note": "n"}).permitted


@pytest.mark.parametrize("shared_first", [True, False])
def test_it_lifts_no_other_rule_and_spends_no_approval_early(store, payables, shared_first):
    own = payables.pay(amount=500).ticket
    shared = payables.post().ticket
    assert {each.id: list(each.terms.rules) for each in review_queue().queue()} == {own: ["large"], shared: ["prose"]}
    first, second = (shared, own) if shared_first else (own, shared)
    review_queue().approve(first, "lead")
    waiting = payables.pay(amount=500)
    assert (waiting.verdict, waiting.ticket) == ("defer", second)
    review_queue().approve(second, "lead")
    permit = payables.pay(amount=500)
    assert (permit.verdict, permit.ticket, permit.grants) == ("permit", own, (shared,))
    assert payables.pay(amount=500).verdict == "defer"
    assert payables.pay(amount=9000).rules == ["huge"]
    assert payables.post().permitted


def test_a_call_with_several_values_needs_each_ticket(payables):
    payables.approved("a")
    both = payables.pay("a", "b")
    assert (both.verdict, both.ticket) == ("defer", payables.post("b").ticket)
    review_queue().approve(both.ticket, "lead")
    assert payables.pay("a", "b").permitted


def test_a_call_with_many_values_opens_one_ticket(payables):
    notes = "abcdefghijk"
    payables.approved(*notes)
    assert not review_queue().queue()
    assert payables.pay(*notes).permitted
    assert not payables.post("a").permitted


def test_a_denial_stands_for_all_until_it_is_reopened(store, payables):
    ticket = payables.approved()
    review_queue().deny(ticket, "lead", "not a sign-off")
    for decision in (payables.post(), payables.pay(amount=500), payables.pay("other", "fine by me")):
        assert (decision.rules, decision.ticket) == (["stopgo:review-denied"], ticket)
        assert "not a sign-off" in decision.message
    assert not review_queue().queue()
    review_queue().reopen(ticket, "lead")
    assert payables.post().verdict == "defer"


@pytest.mark.parametrize("answer", ["approve", "deny"])
def test_an_answer_ends_when_the_ticket_would_have_expired(payables, later, answer):
    ticket = getattr(review_queue(), answer)(payables.pay().ticket, "lead").id
    later(86_399)
    assert payables.post().ticket == ticket
    later(1)
    again = payables.post()
    assert again.verdict == "defer" and again.ticket != ticket


@pytest.mark.parametrize(
    ("change", "holds"),
    [
        ({"rules": PROSE.replace("invoice.prose", "invoice.prose && true")}, False),
        ({"toml": FINANCE + "quorum = 2\n"}, False),
        ({"toml": FINANCE.replace('"lead", ', "")}, False),
        ({"rules": '@advice("Wait.")' + PROSE}, True),
    ],
)
def test_a_changed_rule_or_roster_voids_it(payables, change, holds):
    ticket = payables.approved()
    payables.edit(**change)
    assert payables.post().permitted == holds
    assert state_of(ticket) == ("approved" if holds else "superseded")


def test_an_approval_for_one_call_does_not_become_a_shared_one(payables):
    payables.edit(PROSE.replace('@per("invoice.evidence")', ""))
    payables.approved()
    payables.edit()
    assert not payables.post().permitted


def test_erasing_the_value_voids_it(payables):
    ticket = review_queue().tickets.get(payables.approved())
    erase(Ledger.open(), ticket.run, "me")
    assert payables.post().verdict == "defer"


def test_a_full_budget_stops_only_a_new_value(payables):
    payables.edit(toml=FINANCE + 'budget = 1\nover_budget = "deny"\n')
    ticket = payables.pay().ticket
    assert payables.post().ticket == ticket
    assert payables.post("other").rules == ["stopgo:review-budget"]
    assert review_queue().count() == 1


def test_the_reviewer_is_told_what_it_covers(payables):
    payables.edit(toml="")
    ticket = payables.pay().ticket
    covers = 'that `prose` defers with `invoice.evidence` = "fine by me", whatever its other arguments'
    assert covers in stopgo("review", "show", ticket).stdout
    with pytest.raises(StopgoError, match="already covers"):
        review_queue().grant(ticket, "lead", same=["amount"], uses=1, seconds=60)
    assert covers in stopgo("review", "approve", ticket).stdout


@pytest.mark.parametrize(
    ("annotations", "problem"),
    [
        ('@per("invoice.evidence")', "needs `@defer`"),
        ("@defer @per", "names no fact"),
        ('@defer @per("task.case")', "names no fact"),
        ('@defer @per("invoice.evidense")', "Did you mean `evidence`"),
        ('@defer @per("invoice")', "is not text"),
        ('@defer @per("amount")', "in every action"),
    ],
)
def test_a_wrong_annotation_is_refused_at_load(payables, annotations, problem):
    with pytest.raises(PolicyError, match=rf"main.cedar:\d+.*{problem}"):
        payables.edit(PROSE.replace('@defer("finance") @per("invoice.evidence")', annotations))
        payables.pay()
