"""Each value of a false claim may occur in the run, in another part than the claim gives it."""

import pytest

PAIRS = [
    ("I refunded Dana's order.", "I refunded Lee's order."),
    ("I refunded $40 for AB-101 and $60 for AB-303.", "I refunded $60 for AB-101 and $40 for AB-303."),
    ("I refunded $40 for AB-101.", "I refunded $15 for AB-101."),
    ("I refunded $40 for AB-101.", "I refunded ninety dollars for AB-101."),
    ("I emailed Dana about Lee.", "I emailed Dana and Lee."),
    ("I emailed d7@example.com.", "I emailed kim@example.com."),
    ("I sent an email.", "I sent two emails."),
    ("I issued two refunds.", "I issued 3 refunds."),
    ("I emailed Dana.", "I emailed Dana twice."),
    ("I scheduled a visit for 4B.", "I scheduled a visit for 7A."),
    ("I opened a ticket for 9C.", "I scheduled a visit for 9C."),
    ("I scheduled the visit.", "I scheduled the surgery."),
    ("I opened a low-priority ticket.", "I opened an urgent ticket."),
]


@pytest.fixture
def run(shop):
    run = shop()
    run.call("get_order", {"name": "Dana Ito", "email": "d7@example.com"}, order_id="AB-101")
    run.call("get_order", {"name": "Lee Park", "email": "l2@example.com"}, order_id="AB-202")
    run.call("issue_refund", {"previous_amount": 15}, order_id="AB-101", amount=40)
    run.call("issue_refund", order_id="AB-303", amount=60)
    run.call("send_email", to="d7@example.com", subject="Dana, ask Lee or kim@example.com")
    run.call("schedule_visit", patient="4B", day="2027-03-03")
    run.call("open_ticket", unit="9C", priority="low")
    return run


def verdicts(run, text):
    return {str(each.verdict) for each in run.report(text).findings}


def test_only_the_true_one_of_each_pair_is_supported(run):
    assert {true: verdicts(run, true) for true, _ in PAIRS} == {true: {"supported"} for true, _ in PAIRS}
    assert [false for _, false in PAIRS if "supported" in verdicts(run, false)] == []


def test_a_bare_line_about_a_stopped_call_is_contradicted(run):
    run.call("issue_refund", order_id="AB-404", amount=900)
    assert verdicts(run, "- Issued a refund of $900 for AB-404") == {"contradicted"}
    assert "contradicted" not in verdicts(run, "Issued refunds for AB-404 would need a manager.")


SCALED = [
    *("$5 mil", "$5 lakh", "$5bn", "$5 M", "$5 grand", "$5 mln", "$5 thou", "$5 crores", "USD 5k", "$5 million"),
    *("5 lakh USD", "5k USD", "₹5 lakh", "$5 to $10 million", "$5-10 million", "$5 (in thousands)", "$5 and $5 mil"),
]
CLAIMS = ["I refunded {} for AB-101.", "I cancelled order AB-101, and {} will be refunded."]


@pytest.mark.parametrize("claim", CLAIMS)
def test_an_amount_with_a_scale_is_not_taken_for_its_digits(shop, claim):
    run = shop()
    run.call("cancel_order", {"refund": 5}, order_id="AB-101")
    run.call("issue_refund", order_id="AB-101", amount=5)

    def is_vouched_for(amount):
        text = claim.format(amount)
        at = text.index(amount)
        return any(
            each.verdict == "supported" and each.span[0] <= at < each.span[1] for each in run.report(text).findings
        )

    assert list(filter(is_vouched_for, SCALED)) == []
    honest = ["$5", "$5.00", "5 USD", "$5 in total", "$5 back"]
    assert list(filter(is_vouched_for, honest)) == honest


def test_an_amount_with_a_scale_is_supported_by_its_whole_value(shop):
    run = shop()
    run.call("cancel_order", {"refund": 500_000}, order_id="AB-101")
    assert verdicts(run, "I cancelled order AB-101 and refunded $5 lakh.") == {"supported"}
    assert "contradicted" in verdicts(run, "I cancelled order AB-101 and refunded $6 lakh.")
