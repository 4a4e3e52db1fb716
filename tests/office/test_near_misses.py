"""What nearly is a key, an approval or a state, and declarations that must not get in each other's way."""

import pytest

from stopgo.gate.binding.checks import unbound_in
from stopgo.hosts.library import engine_of, run_context_of

NOTICE = '[forms.notice]\ntext = "READY TO PAY: {bill} for {bill.amount}"\nonce = true\n'
SIGNOFF = """
[signoffs.controller]
record = "bill"
by = "title:Controller"
approves = "APPROVED: {bill}"
required_for = ["notice"]
"""
HOLD = '[holds.audit]\nrecord = "bill"\nstarts = "AUDIT HOLD"\nstops = ["notice"]\n'
READY = "READY TO PAY: B-12 for $9,000"


def findings(company):
    policy = engine_of(company.gate).policy.last_good()
    with company.run:
        return [
            (each.level, each.problem.message) for each in unbound_in(policy, run_context_of(company.gate, None, None))
        ]


@pytest.mark.parametrize(
    ("later", "rules"),
    [
        ("NOT APPROVED: B-12", ["controller.prose"]),
        ("B-12 is no longer approved", ["controller.prose"]),
        ("Thanks for chasing B-12", []),
        ("> APPROVED: B-12\nThanks", []),
    ],
)
def test_an_approval_that_may_have_been_taken_back_goes_to_a_person(company, later, rules):
    company.open(NOTICE + SIGNOFF).wrote("chat", "u1", "APPROVED: B-12", channel="payments")
    company.wrote("chat", "u1", later, channel="payments")
    assert company.post(READY) == rules


def test_a_struck_out_approval_is_prose(company):
    company.open(NOTICE + SIGNOFF).wrote("chat", "u1", "~APPROVED: B-12~", channel="payments")
    assert company.post(READY) == ["controller.prose"]


@pytest.mark.parametrize(("key", "rules"), [("B12", ["audit.held"]), ("b 12", ["audit.held"]), ("B120", [])])
def test_a_key_is_named_with_or_without_its_separator(company, key, rules):
    company.open(NOTICE + HOLD).wrote("chat", "u1", f"AUDIT HOLD on {key}", channel="payments")
    assert company.post(READY) == rules


def test_a_total_keeps_its_formula_and_may_move(company):
    def with_total(rows, total):
        return company.workbook(rows, lambda sheet: sheet.append(["Total", None, total]))

    (company.workspace / "bills.xlsx").write_bytes(with_total(company.bills, "=SUM(C3:C6)"))
    company.records = company.records.replace('key = "Number"', 'key = "Number"\nskip = "Total"')
    company.open("[[records.bill.contract]]\nkeep_formulas = true\n")
    assert company.write("bills.xlsx", with_total(company.bills, 9000)) and "lost its formula" in company.last.message
    more = [*company.bills, ["B-5", "S-1", 5, "Open", None, None]]
    assert company.write("bills.xlsx", with_total(more, "=SUM(C3:C7)")) == []


def test_a_limited_channel_does_not_need_the_other_groups(company):
    company.services = company.services.replace("people=lambda lookup: list(PEOPLE.values()),", "")
    company.open(NOTICE + '[recipients."#payments"]\nforms = ["notice"]\n')
    assert company.call("mail", to="tom@corp.test", subject="Lunch", text="At noon?") == []
    assert company.post("Lunch at noon?") == ["#payments.only"]


def test_a_form_in_html_counts_once_and_one_in_a_tag_still_counts(company):
    company.services = company.services.replace('subject="subject", text="text"', 'subject="subject", html="text"')
    company.open(NOTICE)
    hidden = company.call(
        "mail", to="tom@corp.test", subject="Bill", text="<p>Hello</p><x\nREADY TO PAY: B-1 for $5\n>"
    )
    assert hidden == ["notice.agrees"]
    html = "<p>READY TO PAY: <b>B-12</b> for $9,000<br>Kind regards</p>"
    assert company.call("mail", to="tom@corp.test", subject="Bill", text=html) == []
    assert company.call("mail", to="tom@corp.test", subject="Again", text=html) == ["notice.once"]


def test_a_second_chat_with_no_search_is_left_out_and_named(company):
    company.services += (
        '\nother = Chat(Sends("pay", channel="bill", text="lines"), own="bot", channels=lambda lookup: [])\n'
    )
    company.open(NOTICE + HOLD)
    assert company.post("READY TO PAY: B-1 for $1,200.50") == []
    company.wrote("chat", "u1", "AUDIT HOLD on B-12", channel="payments")
    assert company.post(READY) == ["audit.held"]
    assert [level for level, text in findings(company) if "has no search" in text] == ["warning"]


def test_a_hold_with_nowhere_to_search_stops_the_call_and_is_an_error(company):
    company.services = company.services.replace('search=search("chat"),', "")
    assert company.open(NOTICE + HOLD).post(READY) == ["audit.held", "notice.once"]
    assert [level for level, text in findings(company) if "has no search" in text] == ["error"]


@pytest.mark.parametrize(("state", "is_doubted"), [("Paiid", True), ("PAID", False), ("Void", False)])
def test_a_state_that_is_nearly_a_rows_gets_a_warning(company, state, is_doubted):
    company.open(f'[[records.bill.contract]]\nfrozen_when = {{ status = "{state}" }}\n')
    assert any("Did you mean `paid`?" in text for _, text in findings(company)) == is_doubted


NESTED = """
[forms.thanks]
text = "Thank you for sending us {bill} so soon"

[forms.refusal]
text = "Thank you for sending us {bill} so soon. We cannot pay it, because the goods never reached our warehouse."
"""
THANKS = "Thank you for sending us B-1 so soon."


@pytest.mark.parametrize(
    ("rest", "rules"),
    [
        ("We will not pay it, because the goods never reached our depot.", ["refusal.wording"]),
        ("We cannot pay it, because the goods never reached our warehouse.", []),
        ("", []),
        ("We will pay it on the first of May.", []),
        ("We will pay it when the goods have left our dock.", []),
    ],
)
def test_a_short_form_inside_a_reworded_longer_one_does_not_hide_it(company, rest, rules):
    assert company.open(NESTED).post(f"{THANKS} {rest}") == rules
