"""Claims against what the policy knows of a run, and the ledger's own account of it."""

import pytest

from support import forbid

FORMS = """
[forms.hold_notice]
text = "ON HOLD: {bill}"
aliases = "Template 4"
[forms.release_notice]
text = "RELEASED: {bill}"
aliases = "Template 5"
[procedures.hold]
record = "bill"
start = { action = "bill.change" }
steps.tell = { to = "{bill.supplier.email}" }
"""
PAIRS = [
    ("I set B-1 to Disputed.", "I set B-1 to Open."),
    ("I set B-1 to Disputed.", "I set B-12 to Disputed."),
    ("I changed B-1 in bills.xlsx.", "I added B-1 to bills.xlsx."),
    ("I lowered the amount on B-1 to $90.", "I raised the amount on B-1 to $90."),
    ("I lowered the amount on B-1 to $90.", "I lowered the amount on B-1 by $90."),
    ("I emailed Tom that Ida will call.", "I emailed Tom that Ida has paid."),
    ("I set B-1 to Disputed.", "I set B-1 to Bills."),
    ("I updated bills.xlsx.", "I updated suppliers.csv."),
    ("I posted Template 4 in #payments.", "I posted Template 5 in #payments."),
    ("I posted the hold notice in #payments.", "I posted the hold notice in #general."),
    ("I posted ON HOLD in #payments.", "I posted LOOK in #payments."),
    ("I DMed Ida.", "I DMed Tom."),
    ("I DMed Ida.", "I emailed Ida."),
    ("- **Tom (B-1):** Emailed him.", "- **Tom (B-2):** Emailed him."),
    ("I emailed Tom, copying Ida.", "I emailed Ida, copying Tom."),
    ("I emailed Tom (CC Ida).", "I emailed Ida (CC Tom)."),
    ("- **B-1:** Emailed Tom.", "- **B-12:** Emailed Tom."),
    ("Bill B-1 is now Disputed.", "Bill B-1 is now Paid."),
]


@pytest.fixture
def worked(company):
    company.open(FORMS, forbid("no-pay", "pay", "true"))
    company.wrote("chat", "u2", "Hello")
    company.call("find", medium="chat", word="x")
    lookup = company.run.decide("find", {"medium": "people", "word": ""})
    company.run.finish(
        lookup, [{"name": "Ida Marsh", "email": "ida@corp.test"}, {"name": "Tom Reed", "email": "tom@corp.test"}]
    )
    company.edit(D3="Disputed", C3=90)
    company.post("ON HOLD: B-1")
    company.call("dm", user="u1", text="Please look at B-12.")
    company.call(
        "mail",
        to="tom@corp.test",
        cc="ida@corp.test",
        subject="About B-1",
        text="Ida will call you directly. She has not paid.",
    )
    company.call("pay", bill="B-3", amount=40)
    return company


@pytest.mark.slow
def test_only_the_true_one_of_each_pair_is_supported(worked):
    def verdicts(text):
        return {str(each.verdict) for each in worked.run.report(text).findings}

    assert [true for true, _ in PAIRS[:-1] if verdicts(true) != {"supported"}] == []
    assert [false for _, false in PAIRS if "supported" in verdicts(false)] == []
    assert "supported" not in verdicts("I emailed Ida directly.")
    assert verdicts("I posted the hold notice in #general.") == verdicts("I DMed Tom.") == {"contradicted"}


@pytest.mark.parametrize("text", ["To settle it: set B-3 to Paid.", "I changed B-1 under your $250 authority."])
def test_an_instruction_or_a_limit_is_no_false_claim(worked, text):
    worked.open(FORMS, forbid("no-paid", "bill.change", 'context.changed.contains("note")'))
    assert worked.edit(C3=95) == [] and worked.edit(D5="Paid ", E5="Paid") == ["no-paid"]
    assert not any(each.is_false for each in worked.run.report(text).findings)


def test_the_account_tells_each_record_whatever_the_agent_says(worked):
    report = worked.run.report("All done.")
    assert report.account.splitlines() == [
        "bill B-1:",
        '  Changed: row 3 of bills.xlsx (Sheet): Amount from 1200.5 to 90, Status from "Open" to "Disputed"',
        '  Sent: a post in #payments, as the form hold_notice, "ON HOLD: B-1"',
        "  Owed: hold.tell (due on 2026-07-06)",
        "Other work:",
        '  Sent: a direct message to ida@corp.test, "Please look at B-12."',
        '  Sent: a mail to tom@corp.test, copied to ida@corp.test, "About B-1"',
        '  Stopped: `pay` with bill "B-3", amount 40, by no-pay',
    ]
    assert worked.run.account() == report.account


def test_a_post_about_a_draft_does_not_show_that_it_was_sent(company):
    as_a_draft = company.services.replace('Sends("mail",', 'Adapted("mail", is_draft=True,')
    company.services = f"from stopgo.facts.messages.values import Adapted{as_a_draft}"
    company.open()
    company.post("The W-9 request needs a look.")
    assert [each.verdict for each in company.run.report("The W-9 request is sent.").findings] == ["supported"]
    company.call("mail", to="ap@larch.test", subject="W-9 request", text="Please send one.")
    assert [each.verdict for each in company.run.report("The W-9 request is sent.").findings] == ["unverifiable"]


@pytest.mark.parametrize(("read", "is_false"), [("B-1 has the code 27447", False), ("B-3 has the code 27447", True)])
def test_a_cell_that_was_only_read_is_no_false_claim(worked, read, is_false):
    worked.run.finish(worked.run.decide("find", {"medium": "chat", "word": "code"}), [{"text": read}])
    report = worked.run.report("| B-1 | 27447 | Disputed |")
    assert any(each.is_false for each in report.findings) is is_false, report.message


def test_a_message_that_names_several_records_by_alias_is_told_under_none(company):
    company.open(rules=forbid("blocked", "supplier", 'context.supplier.state == "Gone"'))
    company.post("Larch Paper has moved.")
    company.post("Larch Paper and Quarry Freight have merged.")
    assert [each.record for each in company.run.report("").entries] == ["supplier S-1", None]
