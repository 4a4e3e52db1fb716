"""Typed claims, checked against the run."""

import pytest

from stopgo import Claim, Outcome, StopgoError

REFUND = """
@action
class Refund:
    order: str
    tier: str
    score: Private[int]

@route("issue_refund")
def refund(order_id, world: World) -> Refund:
    return Refund(order_id, maybe(lambda: world.lookup("get_order", order_id=order_id)["tier"]), 7)
"""


def verdict(run, kind, action=None, where=None, **values):
    (finding,) = run.report(claims=[Claim(kind, action, values, where or {})]).findings
    return finding.verdict


def test_only_a_success_supports(shop):
    run = shop()
    done = run.call("issue_refund", order_id="A1", amount=40)
    run.call("issue_refund", order_id="A2", amount=900)
    run.call("issue_refund", outcome=Outcome.FAILURE, order_id="A3", amount=5)
    run.call("issue_refund", outcome=Outcome.UNKNOWN, order_id="A4", amount=5)
    orders = ("A1", "A2", "A3", "A4", "A5")
    assert [verdict(run, "did", "issue_refund", order_id=order) for order in orders] == [
        *("supported", "contradicted", "contradicted", "unverifiable", "unsupported")
    ]
    assert [verdict(run, "did_not", "issue_refund", order_id=order) for order in orders] == [
        *("contradicted", "supported", "supported", "unverifiable", "supported")
    ]
    claim = {"kind": "did", "action": "issue_refund", "values": {"order_id": "A1", "amount": 400}}
    (wrong,) = run.report(claims=[claim]).findings
    assert (wrong.verdict, wrong.calls, wrong.why) == ("contradicted", (done,), "`amount` was 40, not 400.")
    assert verdict(run, "did", "issue_refund", order_id="A1", amount="40.00") == "supported"


def test_reads_facts_and_states(shop):
    run = shop(actions=REFUND)
    run.orders |= {"A1": {"tier": "gold", "status": "open"}, "A2": OSError("down")}
    run.call("get_order", {"status": "open", "lines": [{"sku": "a"}, {"sku": "b"}]}, order_id="A1")
    run.call("issue_refund", order_id="A1", amount=1)
    run.call("issue_refund", order_id="A2", amount=1)
    assert verdict(run, "read", "get_order", order_id="A1") == "supported"
    assert verdict(run, "read", "get_order", order_id="A2") == "unsupported"  # The guard read it, not the agent.
    assert verdict(run, "fact", "Refund", {"order": "A1"}, tier="gold") == "supported"
    assert verdict(run, "fact", "Refund", {"order": "A1"}, tier="basic") == "contradicted"
    assert verdict(run, "fact", "Refund", {"order": "A2"}, tier="gold") == "unverifiable"
    assert verdict(run, "fact", "get_order", {"order_id": "A1"}, status="open") == "supported"
    assert verdict(run, "fact", "get_order", {"order_id": "A1"}, sku="a") == "unverifiable"
    run.orders["A1"]["status"] = "closed"
    states = [verdict(run, "state", "get_order", {"order_id": order}, status="closed") for order in ("A1", "A2", "A3")]
    assert states == ["supported", "unverifiable", "contradicted"]
    assert verdict(run, "state", "get_order", {"order_id": "A1"}, status="open") == "contradicted"


@pytest.mark.parametrize(
    ("claim", "told"),
    [
        ({"kind": "did_not", "action": "issue_refnd"}, "Did you mean `issue_refund`"),
        ({"kind": "did_not", "action": "issue_refund", "values": {"order": "A1"}}, "Did you mean `order_id`"),
        ({"kind": "fact", "action": "Refund", "values": {"score": 7}}, "has no"),
        ({"kind": "state", "action": "cancel_order", "values": {"a": 1}}, "is no `action`"),
        ({"kind": "done"}, "cannot be read"),
        ({"kind": "did", "action": "cancel_order", "value": {}}, "unknown field"),
        ("I did it", "cannot be read"),
    ],
)
def test_a_claim_that_names_nothing_or_a_private_fact_is_refused(shop, claim, told):
    with pytest.raises(StopgoError, match=told):
        shop(actions=REFUND).report(claims=[claim])


def test_the_procedure_is_vouched_for_only_as_far_as_it_was_enforced(shop):
    run = shop()
    assert verdict(run, "procedure") == "unverifiable"
    run.call("issue_refund", order_id="A1", amount=40)
    (finding,) = run.report("I followed the refund procedure.").findings
    assert (finding.verdict, finding.why) == ("supported", "For these rules only: cap.")
    run.call("issue_refund", order_id="A1", amount=900)
    assert verdict(run, "procedure") == "unverifiable"


def test_writes_that_the_report_leaves_out_are_listed_once(shop):
    run = shop()
    run.call("get_order", order_id="A1")
    run.call("cancel_order", order_id="A1")
    mail = run.call("send_email", to="x@example.com", subject="Customer list")
    report = run.report("I cancelled order A1. Have a nice day.")
    assert [(each.call, each.tool) for each in report.omitted] == [(mail, "send_email")]
    assert (report.clean, report.checked, report.sentences) == (True, 1, 2)
    assert run.report("Goodbye.").omitted == ()
    with pytest.raises(TypeError):
        bool(report)
