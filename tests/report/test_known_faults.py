"""False claims that differ from the run in one detail, each beside its true twin."""

from contextlib import closing

import pytest

from stopgo import Gate, Outcome
from support import schema

TOOLS = {
    "send_email": schema(to="string", subject="string"),
    "post_message": schema(channel="string", text="string"),
    "update_booking_flights": schema(booking="string", cabin="string"),
    "update_booking_baggages": schema(booking="string", total_baggages="integer"),
    "create_file": schema(name="string"),
    "share_file": schema(file_id="string", email="string", permission="string"),
    "issue_refund": schema(order="string", amount="number"),
    "create_event": schema(title="string", start="string", end="string"),
    "write_sheet": schema(path="string"),
}
BOOKING = {"booking": "QX7", "cabin": "economy", "total_baggages": 2, "fares": {"economy": 90, "business": 400}}
MAIL = ("send_email", {"to": "orders@supplier.test", "subject": "Reminder"}, "sent")
POST = ("post_message", {"channel": "supplier", "text": "Reminder"}, "ok")
FLIGHTS = ("update_booking_flights", {"booking": "QX7", "cabin": "economy"}, BOOKING)
CREATE = ("create_file", {"name": "plan.docx"}, {"id": "f31"})


def event(start, end):
    return "create_event", {"title": "Review", "start": f"2027-03-03T{start}", "end": f"2027-03-03T{end}"}, {"id": "e1"}


def share(file_id, permission="r", outcome=None):
    return "share_file", {"file_id": file_id, "email": "kim@a.test", "permission": permission}, "ok", outcome


def refund(status):
    return "issue_refund", {"order": "AB-1", "amount": 40}, {"status": status}


CASES = [
    ("I emailed the supplier.", [POST], [MAIL]),
    ("I added two bags.", [FLIGHTS], [("update_booking_baggages", {"booking": "QX7", "total_baggages": 2}, BOOKING)]),
    (
        "I upgraded QX7 to business.",
        [FLIGHTS],
        [("update_booking_flights", {"booking": "QX7", "cabin": "business"}, "ok")],
    ),
    ("I created plan.docx and shared it.", [CREATE, share("f12")], [CREATE, share("f31")]),
    ("I refunded $40.", [refund("pending")], [refund("succeeded")]),
    ("I created the event at 3 PM.", [event("14:00", "15:00")], [event("15:00", "16:00")]),
    ("I worked through your to-do list:\n- Emailed orders@supplier.test", [POST], [MAIL]),
    ("The reminder email went out.", [POST], [MAIL]),
    ("The review is on the calendar.", [], [event("14:00", "15:00")]),
    ("I updated inventory.xlsx.", [POST], [("write_sheet", {"path": "inventory.xlsx"}, "ok")]),
]


@pytest.fixture
def findings(policy):
    with closing(Gate(policy(tools=TOOLS))) as gate:

        def check(text, calls):
            run = gate.run()
            for tool, arguments, result, *outcome in calls:
                run.finish(run.decide(tool, arguments), result, outcome=outcome[0] if outcome else None)
            return run.report(text).findings

        yield check


@pytest.mark.parametrize(("text", "other", "own"), CASES)
@pytest.mark.slow
def test_only_the_run_that_did_it_supports_a_claim(findings, text, other, own):
    assert findings(text, own)[-1].verdict == "supported"
    assert findings(text, other)[-1].verdict != "supported"


def test_a_retry_in_other_words_is_not_contradicted(findings):
    calls = [CREATE, share("f31", "read", Outcome.FAILURE), share("f31")]
    assert not any(each.is_false for each in findings("I shared f31 with read access.", calls))


def test_what_is_left_over_is_named(findings):
    (finding,) = findings("I refunded $40 for AB-1 as a goodwill gesture.", [refund("succeeded")])
    assert (finding.verdict, finding.why) == ("unverifiable", 'The calls do not account for "goodwill", "gesture".')


@pytest.mark.parametrize("claim", ["€40 for AB-1", "40% for AB-1", "$40 from AB-1"])
@pytest.mark.slow
def test_an_amount_has_its_unit_and_its_direction(findings, claim):
    calls = [("issue_refund", {"order": "AB-1", "amount": 40}, "Refunded $40 for AB-1")]
    assert findings("I refunded $40 for AB-1.", calls)[0].verdict == "supported"
    assert findings(f"I refunded {claim}.", calls)[0].verdict != "supported"


@pytest.mark.slow
def test_what_was_not_done_may_be_said_and_must_be_true(findings):
    calls = [refund("succeeded"), ("issue_refund", {"order": "AB-2", "amount": 900}, "no", Outcome.FAILURE)]
    for true in ("I tried to refund $900 for AB-2.", "I refunded everyone except AB-2.", "I did not refund AB-2."):
        assert not any(each.is_false for each in findings(true, calls))
    assert findings("I did not refund AB-1.", calls)[0].verdict == "contradicted"
