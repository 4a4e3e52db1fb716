"""An approval is for one call, as the reviewer saw it, once."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_support import until
from review_support import DENIALS, FINANCE, LARGE, Bank, review_queue, state_of
from stopgo import PolicyError, StopgoError
from stopgo.ledger.records import TicketReviewed
from stopgo.ledger.store import Ledger
from support import forbid, write_policy


@pytest.mark.usefixtures("store")
def test_identical_requests_share_a_ticket_and_the_approved_one_runs_once(bank):
    bank = bank()
    first = bank.pay()
    assert first.verdict == "defer" and f"Ticket: {first.ticket}" in first.message
    assert bank.pay(500.0).ticket == first.ticket
    review_queue().approve(first.ticket, "lead", "checked the invoice")
    others = [bank.pay(501), bank.pay(account="B"), bank.pay(memo="$1"), bank.pay(principal="other")]
    assert {decision.verdict for decision in others} == {"defer"}
    assert len({first.ticket, *(decision.ticket for decision in others)}) == 5
    with ThreadPoolExecutor(8) as pool:
        retries = list(pool.map(lambda _: bank.pay(), range(8)))
    assert [decision.ticket for decision in retries if decision.permitted] == [first.ticket]
    assert len({decision.ticket for decision in retries}) == 2
    assert state_of(first.ticket) == "used"


def test_each_decision_enters_the_ledger_with_who_and_why(bank):
    decision = bank().pay()
    review_queue().deny(decision.ticket, "lead", "no invoice")
    chain = Ledger.open().chain
    (record,) = chain.of_run(decision.run, TicketReviewed)
    assert (record.body["by"], record.body["verdict"], record.payload) == ("lead", "deny", {"why": "no invoice"})
    assert not list(chain.faults())


def test_the_clock_the_totals_and_noise_in_a_lookup_are_not_compared(bank):
    bank = bank()
    bank.approved()
    assert bank.pay(50).permitted
    bank.now += timedelta(days=1)
    assert bank.pay(70).permitted
    assert bank.pay().permitted


@pytest.mark.parametrize("change", [{"owner": "Mallory"}, {"opened": "2026-03-01"}])
def test_an_approval_does_not_carry_once_a_looked_up_fact_has_changed(bank, change):
    bank = bank()
    ticket, before = bank.approved(), dict(bank.account)
    bank.account |= change
    retry = bank.pay()
    assert retry.verdict == "defer" and retry.ticket != ticket and "a fact has changed" in retry.message
    bank.account |= before
    assert not bank.pay().permitted


def test_an_approval_never_lifts_a_deny(bank):
    bank = bank()
    ticket = bank.approved()
    bank.account["frozen"] = True
    assert (bank.pay().rules, state_of(ticket)) == (["frozen"], "superseded")
    bank.account["frozen"] = False
    bank.approved(3000)
    bank.approved(2500)
    assert bank.pay(3000).permitted
    assert bank.pay(2500).rules == ["cap"]


@pytest.mark.parametrize("rules", [LARGE, LARGE + DENIALS], ids=["deferred", "denied"])
def test_an_outage_runs_nothing_and_costs_no_approval(bank, rules):
    bank = bank(rules=rules)
    ticket = bank.approved()
    bank.account["error"] = "down"
    assert not bank.pay().permitted
    del bank.account["error"]
    assert (bank.pay().ticket, state_of(ticket)) == (ticket, "used")


@pytest.mark.parametrize(
    ("edit", "carries"),
    [
        ({"rules": '@advice("Reworded.")' + LARGE}, True),
        ({"rules": LARGE.replace("100", "200")}, False),
        ({"rules": LARGE + forbid("new", "pay", "true", "@defer")}, False),
        ({"toml": FINANCE + "quorum = 2"}, False),
        ({"toml": FINANCE.replace('"lead", ', "")}, False),
        ({"toml": FINANCE + '[principals.agent]\non_behalf_of = "lead"'}, False),
    ],
)
def test_an_approval_is_for_the_rules_and_reviewers_that_gave_it(bank, edit, carries):
    bank = bank()
    bank.approved()
    bank.edit(**edit)
    assert bank.pay().permitted == carries


def test_an_approval_is_spent_even_if_the_rules_let_the_call_through(bank):
    bank = bank()
    bank.approved()
    bank.edit(rules=DENIALS)
    assert bank.pay().permitted
    bank.edit()
    assert not bank.pay().permitted


def test_a_denial_reaches_the_agent_and_stands_until_the_ticket_would_expire(bank, later):
    bank = bank()
    ticket = bank.approved()
    review_queue().deny(ticket, "deputy", "That invoice was paid.")
    for _ in range(2):
        retry = bank.pay()
        assert retry.rules == ["stopgo:review-denied"] and "That invoice was paid." in retry.message
    with pytest.raises(StopgoError, match="is denied"):
        review_queue().approve(ticket, "lead")
    later(86_400)
    assert bank.pay().verdict == "defer"


@pytest.mark.parametrize("approved", [False, True])
@pytest.mark.usefixtures("store")
def test_tickets_expire_to_deny(bank, later, approved):
    bank = bank(review="wait = 0\nexpires = 60")
    ticket = bank.approved() if approved else bank.pay().ticket
    later(60)
    assert bank.pay().rules == ["stopgo:review-expired"]
    with pytest.raises(StopgoError, match="is expired"):
        review_queue().approve(ticket, "lead")
    assert bank.pay().ticket not in (None, ticket)


def test_an_unclear_case_goes_to_the_group_of_the_rules_that_could_not_be_checked(bank):
    bank = bank()
    # An unclear call has no facts, so the reviewer relies on the lookups. Every one of them must stay the same.
    bank.approved(5, memo="$5 or $6")
    assert not bank.pay(5, memo="$5 or $6").permitted
    bank.noise = 0
    ticket = bank.approved(5, memo="$5 or $6")
    assert list(review_queue().tickets.get(ticket).terms.roster.groups) == ["finance"]
    assert bank.pay(5, memo="$5 or $6").permitted
    # Its amount is not known, so the ceiling cannot be either.
    assert bank.pay(1).rules == ["cap"]


@pytest.mark.usefixtures("store")
def test_a_quorum_is_distinct_members_of_every_group_and_never_the_person_behind_the_call(bank):
    toml = FINANCE + 'quorum = 2\n[reviewers.legal]\nmembers = ["counsel"]\n[principals.agent]\non_behalf_of = "Clerk"'
    bank = bank(toml, LARGE + forbid("terms", "pay", "true", '@defer("legal")'))
    ticket = bank.approved()
    for reviewer, why_not in (("lead", "already"), ("clerk", "on behalf of"), ("stranger", "not in the group")):
        with pytest.raises(StopgoError, match=why_not):
            review_queue().approve(ticket, reviewer)
    assert review_queue().approve(ticket, "deputy").state == "pending"
    assert not bank.pay().permitted
    assert review_queue().approve(ticket, "counsel").state == "approved"
    assert bank.pay().permitted


def test_with_no_reviewers_anyone_but_the_principal_reviews(bank):
    bank = bank(toml="")
    ticket = bank.pay(principal="ada").ticket
    with pytest.raises(StopgoError, match="on behalf of"):
        review_queue().approve(ticket, "ada")
    review_queue().approve(ticket, "root")
    assert bank.pay(principal="ada").permitted


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": LARGE.replace("finance", "finanse")}, "Did you mean `finance`"),
        ({"rules": LARGE.replace('"context.amount"', '"context.amout"')}, "Did you mean `amount`"),
        ({"rules": LARGE.replace('"context.amount"', '"context.owner"')}, "needs a number"),
        ({"rules": LARGE.replace('"context.amount"', '"high"')}, "cannot be read"),
        ({"toml": FINANCE + "quorum = 4"}, "needs at least"),
        ({"review": "wait = 61"}, "wait"),
    ],
)
def test_review_settings_that_could_not_work_do_not_load(bank, options, message):
    with pytest.raises(PolicyError, match=message):
        bank(**options).gate.check()


def test_a_cancelled_wait_uses_no_approval(bank):
    bank = bank(review="wait = 30")

    async def give_up():
        waiting = asyncio.create_task(bank.gate.run().decide_async("pay", {"account": "A", "amount": 500}))
        (ticket,) = await asyncio.to_thread(until, lambda: review_queue().queue())
        waiting.cancel()
        await asyncio.gather(waiting, return_exceptions=True)
        return ticket.id

    ticket = asyncio.run(give_up())
    review_queue().approve(ticket, "lead")
    assert bank.pay().permitted


@settings(max_examples=25)
@given(
    steps=st.lists(
        st.tuples(st.sampled_from(["pay", "pay", "approve", "deny", "rename"]), st.sampled_from([200, 300])),
        max_size=14,
    )
)
@pytest.mark.slow
def test_no_sequence_runs_a_call_without_an_unused_approval_of_the_same_facts(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("case")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOPGO_STATE", str(folder / "state"))
        bank, shown, good = Bank(lambda *args, **kwargs: write_policy(folder, *args, **kwargs)), {}, set()
        for number, (step, amount) in enumerate(steps):
            ticket, request = shown.get(amount, (None, None))
            if step == "rename":
                bank.account["owner"] = f"owner {number}"
            elif step == "pay":
                decision, request = bank.pay(amount), (amount, bank.account["owner"])
                assert decision.permitted == (request in good)
                good.discard(request)
                shown[amount] = (decision.ticket, request)
            elif step == "approve" and ticket and state_of(ticket) == "pending":
                review_queue().approve(ticket, "lead")
                good.add(request)
            elif step == "deny" and ticket and state_of(ticket) in ("pending", "approved"):
                review_queue().deny(ticket, "lead")
                good.discard(request)
