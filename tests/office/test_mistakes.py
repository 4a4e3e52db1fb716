"""A wrong declaration gets its file, its line and the fix."""

import pytest

from stopgo import PolicyError
from support import forbid

FORM = '[forms.f]\ntext = "READY TO PAY: {bill}"\n'


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('[forms.f]\ntext = "READY: {bill.amont}"', "Did you mean `amount`"),
        ('[forms.f]\ntext = "READY: {bil.amount}"', "Did you mean `bill`"),
        ('[forms.f]\ntext = "{bill}"', "no word of its own"),
        ('[forms.f]\ntext = "READY: {bill"', "a brace has no partner"),
        (f'{FORM}to = "finanse"', "Did you mean `finance`"),
        (f'{FORM}to = "{{bill.supplier.mail}}"', "Did you mean `email`"),
        (f'{FORM}fields.sum = {{ type = "money" }}', "no slot of this form"),
        (f'{FORM}tools = "psot"', "Did you mean `post`"),
        ('[[records.bill.contract]]\nwritable = ["notes"]', "Did you mean `note`"),
        ('[[records.bill.contract]]\ncite = "1"', "says nothing"),
        ('[records.r]\ntable = "a.csv"\nkey = "Id"\nfields.x = { column = "X", record = "suplier" }', "`supplier`"),
        ('[records.r]\ntable = "a.csv"\nkey = "Id"\nfields.x = { colum = "X" }', "Did you mean `column`"),
        ('[records.r]\ntable = "a.csv"\nkey = "Id"\npattern = "(a"', "not a regular expression"),
        ('[records.r]\nkey = "id"\nlookup = "fetch"', r"Add \[lookups.fetch\]"),
        ('[actions.a]\ntools = "pay"\nfields.x = "amont"', "Did you mean `amount`"),
        ('[signoffs.s]\nrecord = "bill"\nby = "finance"\nrequired_for = "bill.chnge"', "`bill.change`"),
        ('[signoffs.s]\nrecord = "bill"\nby = "finance"\nrequired_for = "supplier.add"', "names no `bill`"),
        ('[holds.h]\nstarts = "sue"\nends = "OVER"', "go together"),
        ('[calendar]\ncountry = "Atlantis"', "Give ISO codes"),
    ],
)
def test_the_error_is_within_the_declaration(company, toml, message):
    with pytest.raises(PolicyError, match=message) as raised:
        company.open(toml)
    lines = (company.folder / "stopgo.toml").read_text().splitlines()
    (problem,) = raised.value.problems
    assert problem.file == "stopgo.toml" and problem.line > len(lines) - len(toml.splitlines())


def test_a_rule_that_misspells_a_field_does_not_load(company):
    with pytest.raises(PolicyError, match=r"rules/main.cedar:1: .*`status`"):
        company.open(rules=forbid("r", "bill", 'context.bill.staus == "Open"'))
