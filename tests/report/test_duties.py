"""The duties that must be met before a run can close."""

from decimal import Decimal

import pytest

from stopgo import Outcome, PolicyError
from stopgo.core.values import Action
from stopgo.report.candidates import Candidates
from stopgo.report.compare import holds
from support import forbid

HOLDS = """
@action
class Finish:
    unposted: set[str] = unmatched("place_hold", "post_message", by={"patient": "text"}, where={"channel": "intake"})
"""
POSTED = forbid("post-holds", "Finish", "!context.unposted.isEmpty()", '@advice("Post them in #intake.")')


def unposted(run):
    return [duty.facts["unposted"] for duty in run.report().duties]


def test_each_hold_needs_its_own_later_successful_post(shop):
    run = shop(POSTED, actions=HOLDS)
    assert run.report().clean
    run.call("post_message", channel="intake", text="P-1 may be held soon")
    run.call("place_hold", patient="P-1")
    run.call("place_hold", outcome=Outcome.UNKNOWN, patient="P-12")
    run.call("place_hold", outcome=Outcome.FAILURE, patient="P-3")
    assert unposted(run) == [["P-1", "P-12"]]
    run.call("post_message", channel="intake", text="Hold on P-12.")
    run.call("post_message", channel="random", text="Hold on P-1.")
    run.call("post_message", outcome=Outcome.UNKNOWN, channel="intake", text="Hold on P-1.")
    assert unposted(run) == [["P-1"]]
    run.call("post_message", channel="intake", text="Hold on P-1.")
    assert run.report().clean


def test_the_agent_is_sent_back_with_the_list_a_bounded_number_of_times(shop):
    run = shop(POSTED, actions=HOLDS)
    run.call("place_hold", patient="P-1")
    reports = [run.report("I cancelled order A9. I followed the SOP.") for _ in range(4)]
    assert [report.state for report in reports] == ["sent-back", "sent-back", "failed", "sent-back"]
    for told in ("post-holds", '["P-1"]', "Post them in #intake.", "unsupported", "contradicted"):
        assert told in reports[0].message


def test_false_claims_can_be_only_observed(shop):
    report = shop(toml='[report]\nclaims = "observe"').report("I cancelled order A9.")
    assert report.clean and report.findings[0].verdict == "unsupported"


def test_a_rule_on_every_action_is_no_duty(shop):
    rules = '@id("closed") forbid (principal, action, resource) when { context.now > datetime("2000-01-01") };'
    assert shop(rules + POSTED, actions=HOLDS).report().clean


@pytest.mark.parametrize(
    ("body", "rules"),
    [
        ("return Finish(0)", []),
        ("return Finish(3)", ["balanced"]),
        ("raise Unknown('down')", ["balanced"]),
        ("return None", ["balanced"]),
        ("raise Unclear('two')", ["stopgo:unclear", "balanced"]),
        ("return 1 / 0", ["stopgo:route-error", "balanced"]),
    ],
)
def test_a_route_gives_facts_and_any_trouble_leaves_the_duty_open(shop, body, rules):
    actions = f'@action\nclass Finish:\n    gap: int\n@route("run/finish")\ndef end() -> Finish | None:\n    {body}\n'
    run = shop(forbid("balanced", "Finish", "context.gap != 0"), actions=actions)
    assert [duty.rule for duty in run.report().duties] == rules


@pytest.mark.parametrize(
    ("rules", "actions", "told"),
    [
        (POSTED, HOLDS.replace('"place_hold"', '"place_hld"'), "Did you mean `place_hold`"),
        (POSTED, HOLDS.replace('"channel"', '"chanel"'), "Did you mean `channel`"),
        ('@defer("x")' + POSTED, HOLDS, "cannot defer"),
        ("", "@action\nclass Finish:\n    gap: int\n", "Nothing gives `gap`"),
        ("", HOLDS.replace("Finish", "End"), "named `Finish`"),
        ("", '@postcondition("cancel_order")\ndef gone(order): ...', "Did you mean `order_id`"),
    ],
)
def test_a_duty_that_could_never_fire_does_not_load(shop, rules, actions, told):
    with pytest.raises(PolicyError, match=told):
        shop(rules, actions=actions).report()


def test_a_postcondition_is_read_back(shop):
    run = shop(
        actions="""
        @postcondition("cancel_order")
        def is_cancelled(order_id, world):
            return world.lookup("get_order", order_id=order_id)["status"] == "cancelled"
        """
    )
    run.orders |= {"A1": {"status": "cancelled"}, "A2": {"status": "open"}, "A3": OSError("down")}
    outcomes = []
    for order in run.orders:
        run.call("cancel_order", order_id=order)
        outcomes.append(run.last)
    assert outcomes == ["success", "unknown", "unknown"]
    claims = [{"kind": "did", "action": "cancel_order", "values": {"order_id": order}} for order in run.orders]
    assert [each.verdict for each in run.report(claims=claims).findings] == [
        "supported",
        "contradicted",
        "unverifiable",
    ]


def test_the_index_of_a_duty_keeps_each_action_that_holds_the_value():
    texts = ["P-1", "p\u20111", "P-12", "On **P**-1's file", "Ann\n Lee", "ann lee", "É", "E\u0301", "", "?", "a ? b"]
    numbers = [0, 5, -5, 7500, Decimal("7500.0"), "5", "5.0", "5e0", "$7.5k", "7.500,00 €", "7 500 €", "-$5", "0.00"]
    values = [*texts, *numbers, None, True, [], ["P-1", 5], [["5"]], [[5]], {"a": 1}, [{"a": 1}]]
    candidates = Candidates([Action("post", "", {"text": value}) for value in values], ["text"])
    for wanted in values:
        holding = {place for place, value in enumerate(values) if holds(value, wanted)}
        assert holding <= set(candidates.holding({"text": wanted})), wanted
    assert list(candidates.holding({"text": "P-12"})) == [2]
