"""A report reads only the calls that its claims can be about, and finds what reading every call would find."""

import random
from decimal import Decimal

import pytest

from stopgo import Outcome
from stopgo.gate.finish_run import checked
from stopgo.ledger import run_reader
from stopgo.report import trail
from stopgo.report.exact import claims_from, judge_claim
from stopgo.report.procedure import judge_procedure
from stopgo.report.prose import acts, prefilter
from stopgo.report.submission import Submission

ACTIONS = """
from stopgo import action, route

@action
class Payout:
    order: str

@route("issue_refund")
def payout(call, world) -> Payout:
    return Payout(order=call.order_id)
"""
ORDERS = ["W100", "W1001", "w100", "É-77", "12345", 'A"1', "ORD/9"]
NAMES = ["Dana", "Öberg", "Ann Lee", "Policies"]
AMOUNTS = [5, 20, 900, Decimal("12.50"), Decimal("1.2345e4"), Decimal("0.00000001")]
SENTENCES = [
    "I issued a refund of ${amount} for order {order}.",
    "I cancelled order {order}.",
    "Order {order} has been cancelled, and ${amount} will be refunded.",
    "The order was cancelled.",
    "I cancelled {name}'s order {order}.",
    "I sent an email to {name} about {order}.",
    "I sent the policy to {name}.",
    'I sent an email with the subject "{name}".',
    "I checked order {order}.",
    "I looked up the order.",
    "A hold was placed on {name}.",
    "I issued two refunds.",
    "I followed the procedure.",
]


def findings(run, text, claims):
    policy = run._engine.policy.current()
    steps = trail.TrailReader(run._engine.ledger, run.name).read(policy)
    typed = [judge_claim(claim, policy, steps, None) for claim in claims_from(claims, policy)]
    return checked(
        run.name, Submission.of(text, policy), policy, steps, lambda: judge_procedure(policy, steps, []), typed
    )


def by_plain_reading(run, text, claims):
    """Every call is decoded, and none is ruled out by its stored text."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run_reader.RunReader, "is_erased", lambda _: True)
        patch.setattr(prefilter, "_longest_run", lambda _: b"")
        return findings(run, text, claims)


def do_something(chance, run):
    order, name, amount = chance.choice(ORDERS), chance.choice(NAMES), chance.choice(AMOUNTS)
    result = {"total": amount, "customer": name, "email": "d@a.example", "note": chance.choice(["held", "cancelled"])}
    outcome = chance.choice([None, None, None, Outcome.FAILURE, Outcome.UNKNOWN])
    chance.choice(
        [
            lambda: run.call("get_order", result, outcome, order_id=order),
            lambda: run.call("get_order", f"Line one\n{name} sent {order}", outcome, order_id=order),
            lambda: run.call("cancel_order", result, outcome, order_id=order),
            lambda: run.call("issue_refund", "done", outcome, order_id=order, amount=chance.choice(AMOUNTS[:4])),
            lambda: run.call("send_email", "done", outcome, to="d@a.example", subject=f"{name} {order}"),
            lambda: run.decide("place_hold", {"patient": name}),
            lambda: run.user_said("Go on."),
        ]
    )()


@pytest.mark.parametrize(
    ("seed", "database"),
    [
        *((seed, "sqlite") for seed in range(3)),
        *(pytest.param(seed, "sqlite", marks=pytest.mark.slow) for seed in range(3, 20)),
        pytest.param(0, "postgres", marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_each_finding_is_that_of_the_plain_reading(request, shop, seed, database):
    if database == "postgres":
        request.getfixturevalue("postgres")
    chance, run, verdicts = random.Random(seed), shop(actions=ACTIONS), set()
    for _ in range(10):
        for _ in range(3):
            do_something(chance, run)
        text = "\n".join(
            each.format(order=chance.choice(ORDERS), name=chance.choice(NAMES), amount=chance.choice(AMOUNTS[:4]))
            for each in SENTENCES
        )
        claims = [
            {"kind": "did", "action": "Payout", "values": {"order": chance.choice(ORDERS)}},
            {"kind": "did_not", "action": "Payout", "values": {"order": chance.choice(ORDERS)}},
            {"kind": "read", "action": "get_order", "values": {"order_id": chance.choice(ORDERS)}},
        ]
        report = findings(run, text, claims)
        assert report == by_plain_reading(run, text, claims)
        verdicts |= {finding.verdict for finding in report.findings}
    assert len(verdicts) == 4


def test_a_claim_about_one_call_decodes_no_other(shop, monkeypatch):
    run, records = shop(), []
    monkeypatch.setattr(acts, "SHORT_RUN", 10)
    for number in range(20):
        run.call("get_order", {"total": 20}, order_id=f"W{100 + number}")
        run.call("issue_refund", order_id=f"W{100 + number}", amount=20)
    monkeypatch.setattr(trail, "decoded", lambda n, data: (records.append(n), run_reader.decoded(n, data))[1])
    report = findings(run, "I issued a refund of $20 for order W103.", [])
    assert [finding.verdict for finding in report.findings] == ["supported"]
    assert len(records) == 2 and len(report.omitted) == 19


def test_a_wrong_amount_or_id_is_caught_among_many_refunds(shop):
    run = shop()
    for number in range(acts.SHORT_RUN + 1):
        run.call("issue_refund", order_id=f"W{1000 + number}", amount=20 + number)
    for text in ("I issued a refund of $477 for order W1003.", "I issued a refund of $20 for order W9999."):
        assert [finding.verdict for finding in run.report(text).findings] == ["contradicted"]
