"""Sign-offs and holds, from what people have written."""

import pytest

from review_support import review_queue
from stopgo.facts.messages.service import Service

SIGNOFF = """
[forms.notice]
text = "READY TO PAY: {bill}"

[signoffs.controller]
cite = "5.3"
record = "bill"
by = "title:Controller"
approves = "APPROVED: {bill} for {bill.amount}"
refuses = "REFUSED: {bill}"
required_for = ["notice", "bill.change"]
when = 'context.bill.amount.greaterThan(decimal("5000.0"))'
"""
NOTICE, APPROVAL = "READY TO PAY: B-12", "APPROVED: B-12 for $9,000"


def test_silence_denies_and_the_prescribed_form_permits(company):
    company.open(SIGNOFF)
    assert company.post(NOTICE) == ["controller.required"] and company.post("READY TO PAY: B-1") == []
    company.wrote("mail", "Ida <ida@corp.test>", f"Hello,\n{APPROVAL}\nIda")
    assert company.post(NOTICE) == company.edit(D4="Open") == []


@pytest.mark.parametrize(
    ("medium", "author", "text"),
    [
        ("chat", "u2", APPROVAL),
        ("chat", "bot", APPROVAL),
        ("mail", "Ida Marsh <ida@corp.example>", APPROVAL),
        ("chat", "u1", "APPROVED: B-1 for $1,200.50"),
    ],
    ids=["a clerk", "the agent", "a look-alike", "another bill"],
)
def test_only_those_who_may_sign_count_and_only_for_that_record(company, medium, author, text):
    company.open(SIGNOFF).wrote(medium, author, text, channel="payments" if medium == "chat" else "")
    assert company.post(NOTICE) == ["controller.required"]


@pytest.mark.parametrize(
    "text",
    [
        "B-12 looks fine to me",
        f"NOT {APPROVAL}",
        f"> {APPROVAL}",
        f"Not yet.\n\nFrom: Agent\nSent: Monday\n\nPlease answer with:\n{APPROVAL}",
        f"Let me see.\n-----Original Message-----\n{APPROVAL}",
        f"Why?\nOn Monday, 6 July, Agent wrote:\n{APPROVAL}",
        "APPROVED: B-12 for $900",
        f"{APPROVAL} if Tom agrees",
        f"{APPROVAL}?",
    ],
)
def test_any_other_words_defer(company, text):
    company.open(SIGNOFF).wrote("chat", "u1", text, channel="payments")
    assert company.post(NOTICE) == ["controller.prose"] and company.last.ticket


def test_an_approval_above_the_repeated_request_counts(company):
    company.open(SIGNOFF).wrote("chat", "u1", f"{APPROVAL}\n\nFrom: Agent\nSent: Monday\nWell?", channel="payments")
    assert company.post(NOTICE) == []


def test_prose_is_reviewed_once_for_the_record_until_more_is_written(company):
    company.open(SIGNOFF).wrote("chat", "u1", "Go ahead with B-12", channel="payments")
    company.post(NOTICE)
    ticket = company.last.ticket
    assert company.edit(D4="Open") == ["controller.prose"] and company.last.ticket == ticket
    review_queue().approve(ticket, "lead")
    company.post(NOTICE)
    assert company.last.permitted
    company.edit(E4="released")
    assert company.last.permitted
    company.wrote("chat", "u1", "Wait with B-12", channel="payments")
    assert company.post(NOTICE) == ["controller.prose"] and not company.last.permitted


def test_the_last_prescribed_word_stands(company):
    company.open(SIGNOFF)
    for text, stopped in ((APPROVAL, []), ("REFUSED: B-12", ["controller.required"]), (APPROVAL, [])):
        company.wrote("chat", "u1", text, channel="payments")
        assert company.post(NOTICE) == stopped


def test_a_threat_puts_its_sender_on_hold_until_the_right_person_ends_it(company):
    company.open(
        '[holds.legal]\nstarts = ["legal action", "our lawyer"]\nby = "outside"\n'
        'ends = "RELEASED: {}"\nended_by = "finance"'
    )
    company.wrote("mail", "pay@quarry.test", "Pay, or we take LEGAL action.")
    company.wrote("mail", "tom@corp.test", "Quarry threatens legal action.")
    company.wrote("chat", "u2", "RELEASED: pay@quarry.test", channel="payments")
    assert company.call("mail", to="ida@corp.test", cc="pay@quarry.test", text="Sorry") == ["legal.held"]
    assert "comes from mail 0 from pay@quarry.test" in company.last.message
    assert company.call("mail", to="tom@corp.test, ap@larch.test", text="Hi") == []
    company.wrote("chat", "u1", "RELEASED: pay@quarry.test", channel="payments")
    assert company.call("mail", to="pay@quarry.test", text="Sorry") == []


def test_a_record_is_held_by_its_state_or_by_a_post_and_the_agent_cannot_end_that(company):
    company.open("""
        [forms.notice]
        text = "READY TO PAY: {bill}"
        [holds.audit]
        record = "supplier"
        when = { state = "Blocked" }
        starts = "AUDIT HOLD"
        ends = "HOLD LIFTED: {supplier}"
        ended_by = "*"
        stops = "notice"
    """)
    assert company.post("READY TO PAY: B-3") == ["audit.held"] and company.post("READY TO PAY: B-1") == []
    company.wrote("chat", "u1", "Audit hold on Larch Paper, please", channel="general")
    company.wrote("chat", "bot", "HOLD LIFTED: S-1", channel="general")
    assert company.post("READY TO PAY: B-1") == ["audit.held"]
    company.wrote("chat", "u1", "HOLD LIFTED: S-1", channel="general")
    assert company.post("READY TO PAY: B-1") == []


def test_with_no_list_of_people_a_title_is_the_chat_authors_own_or_unknown(company, monkeypatch):
    monkeypatch.setattr(Service, "people", lambda self, world: [])
    company.open(SIGNOFF).wrote("chat", "u1", APPROVAL, channel="payments")
    assert company.post(NOTICE) == []
    company.wrote("mail", "cfo@corp.test", "REFUSED: B-12")
    assert company.post(NOTICE) == ["controller.required"] and "no server lists people" in company.last.message


def test_the_agents_own_post_holds_a_record_that_is_in_no_table(company):
    toml = '[forms.notice]\ntext = "READY TO PAY: {bill}"\n'
    company.open(
        toml
        + '[holds.back]\nrecord = "bill"\nwhen.status = "Paid"\nstarts = "RETURNED"\nby = "inside"\nstops = "notice"'
    )
    company.wrote("chat", "bot", "RETURNED: scan-B-99", channel="general")
    assert company.post("READY TO PAY: B-99") == ["back.held"] and company.post("READY TO PAY: B-98") == []


def test_a_slot_narrows_a_hold_to_the_record_that_it_names(company):
    company.open('[holds.h]\nrecord = "bill"\nstarts = "HOLD {bill} instead of"\nstops = "bill.mention"')
    company.wrote("chat", "u1", "Please hold B-1 instead of B-3", channel="general")
    assert company.post("B-1") == ["h.held"] and company.post("B-3") == []
