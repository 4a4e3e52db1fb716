"""Forms: what is one, what it must agree with, where it goes, and how often."""

import pytest

from review_support import review_queue
from support import forbid

NOTICE = """
[forms.notice]
cite = "7.2"
text = "READY TO PAY: {bill} - {bill.supplier.name} - Amount {bill.amount}"
to = "#payments"
"""
GOOD = "READY TO PAY: B-1 - Larch Paper - Amount $1,200.50"
HELD = "READY TO PAY: B-12 - Larch Paper - Amount $9,000.00"
LETTER = """
[forms.letter]
subject = "Balance confirmation: {supplier}"
text = '''Dear {},

Our auditors ask you to confirm that we owe you {owed} as of the end of the quarter.
Please answer within ten days.'''
fields.owed = { type = "money" }
to = "{supplier.email}"
once = true
"""
BODY = "Dear Ann,\nOur auditors ask you to confirm that we owe you $50 as of the end of the quarter. "
BODY += "Please answer within ten days.\n\nThanks,\nAccounts"
NOT_HELD = forbid("held", "notice", 'context.bill.status == "On Hold"')


@pytest.mark.parametrize(
    "text", [GOOD, "*Ready to pay:* b-1 \u2014 larch paper \u2014 amount 1200.5", f"@ida {GOOD}\nThanks!"]
)
def test_the_form_passes_in_any_case_and_punctuation(company, text):
    assert company.open(NOTICE, NOT_HELD).post(text) == []


@pytest.mark.parametrize("text", [HELD, f"{GOOD}\n{HELD}", f"Hi all, {HELD}", f"{GOOD}; {HELD}"])
def test_a_rule_on_the_form_reads_each_record_that_it_names(company, text):
    assert company.open(NOTICE, NOT_HELD).post(text) == ["held"]


@pytest.mark.parametrize(
    "text",
    [
        "Is B-12 ready to pay? The amount is high.",
        "Ready to pay B-12 once the amount is fixed",
        "NOT READY TO PAY: B-12",
    ],
)
def test_talk_about_the_subject_is_not_the_form(company, text):
    assert company.open(NOTICE, NOT_HELD).post(text, "c2") == []


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        (GOOD.replace("1,200.50", "1,250.00"), "notice.agrees"),
        (GOOD.replace("Larch Paper", "Quarry Freight"), "notice.agrees"),
        (GOOD.replace("Amount ", ""), "notice.wording"),
    ],
)
def test_a_near_miss_is_refused_with_the_right_form_which_then_passes(company, text, rule):
    assert company.open(NOTICE).post(text) == [rule]
    right = company.last.deciding[0].advice.splitlines()[-1]
    assert right == "READY TO PAY: B-1 - Larch Paper - Amount 1,200.50" and company.post(right) == []


@pytest.mark.parametrize("bill", ["B-4", "B-99"], ids=["an empty cell", "no such record"])
def test_a_value_that_the_record_lacks_agrees_with_nothing(company, bill):
    assert company.open(NOTICE).post(GOOD.replace("B-1", bill)) == ["notice.agrees"]


def test_a_form_goes_only_where_it_is_meant_to(company):
    company.open(NOTICE)
    assert company.post(GOOD, "c2") == company.call("dm", user="u1", text=GOOD) == ["notice.to"]
    assert "It goes to #payments" in company.last.message


def letter(company, to="ap@larch.test", subject="Balance confirmation: Larch Paper", text=BODY, **more):
    return company.call("mail", to=to, subject=subject, text=text, **more)


def test_a_mail_has_its_subject_recipient_and_typed_fields_checked(company):
    company.open(LETTER, forbid("large", "letter", 'context.owed.greaterThan(decimal("100.0"))'))
    assert letter(company, to="ap@larch.example") == letter(company, cc="spy@other.test") == ["letter.to"]
    assert letter(company, subject="Hello") == letter(company, text=BODY.replace("ten", "30")) == ["letter.wording"]
    assert letter(company, text=BODY.replace("$50", "$500")) == ["large"]
    assert letter(company, subject="Re: Balance confirmation: Larch Paper", text="Thank you.") == []
    assert letter(company, cc="ida@corp.test") == []


def test_a_form_is_sent_once_for_a_record_by_the_ledger_and_by_the_server(company):
    company.open(LETTER)
    assert letter(company) == [] and letter(company) == ["letter.once"]
    company.wrote("mail", "agent@corp.test", BODY, subject="Balance confirmation: S-2", to=["pay@quarry.test"])
    company.wrote("mail", "agent@corp.test", "About Old Twin", to=["twin@old.test"])
    assert letter(company, "pay@quarry.test", "Balance confirmation: Quarry Freight") == ["letter.once"]
    assert letter(company, "twin@old.test", "Balance confirmation: Old Twin") == []


def test_a_form_can_be_known_by_its_marker_alone(company):
    toml = '[forms.query]\ntext = "QUERY: {}"\nabout = "bill"\nwording = "free"'
    company.open(toml, forbid("paid", "query", 'context.bill.status == "Paid"'))
    assert company.post("QUERY:\nWhat of this?\nBill: B-3") == ["paid"] and company.post("QUERY: B-1") == []


def test_a_channel_can_be_limited_to_some_forms(company):
    company.open(NOTICE + '[recipients."#payments"]\nforms = ["notice"]')
    assert company.post("Lunch?") == ["#payments.only"] and company.post(GOOD) == company.post("Lunch?", "c2") == []


def test_the_directory_says_who_is_inside_and_in_which_group(company):
    rules = forbid("out", "bill.mention", "!context.message.outside.isEmpty()")
    rules += forbid("group", "supplier.mention", '!context.message.audience.contains("finance")')
    company.open(rules=rules)
    assert company.call("mail", to="x@corp.test.evil.test", text="B-1") == company.post("B-1", "c3") == ["out"]
    assert company.call("mail", to="tom@corp.test", text="B-1") == company.post("B-1", "c2") == []
    assert company.call("dm", user="u2", text="S-1") == company.post("S-1", "c2") == ["group"]
    assert company.call("mail", to="ida@corp.test", text="S-1") == company.post("S-1") == []


def test_a_form_can_have_several_wordings_and_an_exception_among_its_recipients(company):
    company.open('[forms.f]\ntext = ["PAY NOW: {}", "URGENT PAYMENT: {}"]\nto = ["inside", "not:#general"]')
    assert company.post("PAY NOW: it", "c2") == company.post("URGENT PAYMENT: it", "c2") == ["f.to"]
    assert company.post("URGENT PAYMENT: it") == []


def test_a_mail_is_about_its_recipient_before_a_name_elsewhere_in_its_body(company):
    toml = '[forms.f]\nsubject = "Account closed"\nabout = "supplier"'
    company.open(toml, forbid("r", "f", 'context.supplier.state == "Blocked"'))
    assert letter(company, subject="Account closed", text="Ask Quarry Freight.") == []
    assert letter(company, "pay@quarry.test", "Account closed", "Ask Larch Paper.") == ["r"]


def test_neither_an_earlier_form_nor_an_approved_unclear_mail_counts_against_another_record(company):
    assert letter(company.open(LETTER.replace("once = true", ""))) == []
    company.open(LETTER)
    assert company.call("mail", to="a@b@c", text="Hi") == ["stopgo:unclear"]
    review_queue().approve(company.last.ticket, "lead")
    company.call("mail", to="a@b@c", text="Hi")
    assert company.last.permitted and letter(company) == ["letter.once"]
    assert letter(company, "twin@old.test", "Balance confirmation: Old Twin") == []


def test_a_rule_can_read_the_patterns_that_a_message_matches(company):
    company.open("[patterns]\nfraud = '(?i)fraud'", forbid("r", "bill", 'context.message.detected.contains("fraud")'))
    assert company.post("B-1 is FRAUD") == ["r"] and company.post("B-1 is fine") == company.edit(E3="x") == []


def test_two_forms_in_one_reply_are_both_seen(company):
    receipt = '[forms.receipt]\ntext = "We have received your statement, and will answer it within the week."\n'
    company.open(LETTER.replace("once = true", 'wording = "free"') + receipt, forbid("never", "letter", "true"))
    first = (
        "Dear Ann,\nOur auditors ask you to confirm that we owe you $5 as of the end of the quarter.\n"
        "Please answer within ten days."
    )
    second = "We have received your statement, and will answer it within the week."
    assert company.call("mail", to="ap@larch.test", subject="Re: June", text=f"{first}\n\n{second}") == ["never"]
    assert company.call("mail", to="ap@larch.test", subject="Re: June", text=second) == []
