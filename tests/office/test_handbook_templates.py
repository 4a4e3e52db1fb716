"""A form can be a template of the handbook, which the lock pins."""

import pytest

from stopgo import PolicyError
from stopgo.handbook.coverage import coverage_of
from stopgo.handbook.index import HandbookIndex
from stopgo.parsers.handbooks import read_handbook
from stopgo.policy.compiled import Policy
from stopgo.policy.office.templates import with_slots
from stopgo.policy.source import read_source
from support import stopgo

HANDBOOK = """# 7 Payments

When a bill is ready, post this. READY TO PAY: [Bill number], Amount $[Amount], on [Day]

Post nothing else there.

# Template 2: Reminder

Use this for late statements.

Subject: Statement for [Supplier]

Dear [Name],

Please send us your statement for the last quarter.

Kind regards, [Your name]
"""
FORMS = """
[forms.notice]
template = "7"
starts = "READY TO PAY"
placeholders = { "bill number" = "bill", Amount = "bill.amount" }
[forms.reminder]
template = "Template 2"
ends = "Kind regards"
placeholders.Supplier = "supplier"
[handbook]
files = ["../handbook.md"]
"""


@pytest.fixture
def handbook(tmp_path):
    (tmp_path / "handbook.md").write_text(HANDBOOK)
    return tmp_path / "handbook.md"


def accept(company):
    done = stopgo("accept", "--policy", company.folder, "--clauses")
    assert done.returncode == 0, done.stderr


def test_the_template_becomes_the_form(company, handbook):
    forms = read_source(company.open(FORMS).folder).config.forms
    assert forms["notice"].text == "READY TO PAY: {bill}, Amount ${bill.amount}, on {}"
    assert forms["reminder"].subject == "Statement for {supplier}"
    assert forms["reminder"].text == "Dear {},\nPlease send us your statement for the last quarter."
    assert company.post("READY TO PAY: B-1, Amount $1,200.50, on Monday") == []
    assert company.post("READY TO PAY: B-1, Amount $12, on Monday") == ["notice.agrees"]
    assert "(clause 7)" in company.last.message


@pytest.mark.parametrize("quote", [True, False])
@pytest.mark.slow
def test_an_edited_handbook_changes_no_rule_until_it_is_accepted(company, handbook, quote):
    accept(company.open(f"{FORMS}quote = {str(quote).lower()}"))
    handbook.write_text(HANDBOOK.replace("last quarter", "whole year"))
    if quote:
        assert "last quarter" in read_source(company.folder).config.forms["reminder"].text
    else:
        with pytest.raises(PolicyError, match="has changed since it was accepted"):
            read_source(company.folder)
    accept(company)
    assert "whole year" in read_source(company.folder).config.forms["reminder"].text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("placeholders.Supplier", "placeholders.Suplier", "Did you mean `Supplier`"),
        ("Template 2", "Template 9", "has no"),
    ],
)
def test_a_name_that_the_handbook_lacks_is_an_error_at_its_line(company, handbook, old, new, message):
    with pytest.raises(PolicyError, match=rf"stopgo.toml:\d+: .*{message}"):
        company.open(FORMS.replace(old, new))


def test_a_template_covers_its_own_lines_and_not_the_rest_of_its_section(company, handbook):
    source = read_source(company.open(FORMS).folder)
    found = coverage_of(Policy(source), HandbookIndex.of(source))
    assert [each.sorted.clause.text for each in found.clauses if each.by and not each.shared] == [
        "READY TO PAY: [Bill number], Amount $[Amount], on [Day]",
        "Subject: Statement for [Supplier]",
        "Dear [Name],",
        "Please send us your statement for the last quarter.",
    ]


def ids_of(handbook, *openings):
    clauses = read_handbook(handbook).clauses
    return [next(each.id for each in clauses if each.text.startswith(opening)) for opening in openings]


def test_a_template_may_be_a_list_of_clauses_with_a_subject_by_its_ends(company, handbook):
    subject, greeting, request = ids_of(handbook, "Subject", "Dear", "Please")
    settings = (
        f'template = "{subject}; {greeting}; ...; {request}"\nsubject = "Statement ... [Supplier]"\nstarts = "Dear"'
    )
    forms = FORMS.replace('template = "Template 2"\nends = "Kind regards"', settings)
    form = read_source(company.open(forms).folder).config.forms["reminder"]
    assert form.subject == "Statement for {supplier}"
    assert form.text == "Dear {},\n{}\nPlease send us your statement for the last quarter."
    assert form.cite == f"{subject}; {greeting}; {request}"
    with pytest.raises(PolicyError, match="Copy the subject's words exactly"):
        company.open(forms.replace("Statement ...", "Invoice ..."))


@pytest.mark.parametrize(
    ("text", "slots"),
    [
        ("[ON HOLD] ORDER_ID, ORDER_ID: [id]", "[ON HOLD] {}, ORDER_ID: {}"),
        ("Load [weight]kg in Q[n], ask @ida.marsh or ida@corp.test", "Load {} in {}, ask {} or ida@corp.test"),
        ("Paid [by cheque [number] / in cash] today", "Paid {} today"),
    ],
)
def test_the_shapes_of_a_placeholder(text, slots):
    assert with_slots(text, {"ON HOLD": "[ON HOLD]"}) == slots
