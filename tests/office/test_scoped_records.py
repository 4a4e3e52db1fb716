"""A run's scope on records, recipients and staged files, in a policy that has no rule about any of them."""

import pytest

from stopgo import StopgoError

OUT = ["stopgo:scope"]
PAYING = '[actions.payment]\ntools = "pay"\nfields.bill = { path = "bill", record = "bill" }\n'
STAGED = "[tools.pay]\nstaged = true\n"


def scoped(company, toml="", **scope):
    company.open(toml)
    company.run = company.gate.run(scope=scope)
    return company


def test_only_the_rows_in_scope_may_change(company):
    scoped(company, records={"bill": ["b-1"]})
    assert company.edit(E3="checked") == []
    assert company.edit(E4="checked") == OUT
    said = "The bill B-12 (row 4 of bills.xlsx) is outside this run's scope, which has records.bill `b-1`."
    assert said in company.last.message
    assert company.edit(A3="B-77") == OUT
    assert company.write("suppliers.csv", company.suppliers.replace("Blocked", "Active")) == []
    assert company.write("bills.xlsx", b"not a workbook") == OUT


def test_a_new_record_needs_its_key_in_scope(company, caplog):
    scoped(company, records={"bill": ["B-5"]})
    assert "taken as the key of a new record" in caplog.text
    assert company.edit(A7="B-6", C7=5) == OUT
    assert company.edit(A7="B-5", C7=5) == []


def test_a_link_a_mention_and_a_files_name_touch_a_record(company):
    scoped(company, records={"supplier": "S-1"})
    assert (company.edit(E3="seen"), company.edit(E5="seen")) == ([], OUT)
    assert (company.post("Larch Paper wrote"), company.post("Quarry Freight wrote")) == ([], OUT)
    assert company.call("mail", to="pay@quarry.test", text="Hello") == OUT
    assert (company.write("s-1.txt", "x"), company.write("s-2.txt", "x")) == ([], OUT)


def test_a_form_and_a_declared_action_touch_their_records(company):
    scoped(company, PAYING + '[forms.ready]\ntext = "READY TO PAY: {bill}"\n', records={"bill": ["B-1"]})
    assert (company.post("READY TO PAY: B-1"), company.post("READY TO PAY: B-12")) == ([], OUT)
    assert "stopgo:scope" in company.post("READY TO PAY: B-999")
    assert (company.call("pay", bill="B-1"), company.call("pay", bill="B-3")) == ([], OUT)


def test_an_actions_link_through_another_link_touches_its_record(company):
    payee = 'fields.payee = { path = "{bill.supplier}", record = "supplier" }\n'
    scoped(company, PAYING + payee, records={"supplier": ["S-1"]})
    assert (company.call("pay", bill="B-1"), company.call("pay", bill="B-3")) == ([], OUT)


def test_records_that_cannot_be_worked_out_deny(company):
    scoped(company, records={"bill": ["B-1"]})
    assert company.post("Good morning") == []
    (company.workspace / "bills.xlsx").unlink()
    assert company.post("Good morning") == OUT and "cannot be worked out" in company.last.message


def test_a_table_may_not_be_written_unstaged(company):
    scoped(company, records={"bill": ["B-1"]})
    assert company.call("Write", file_path="notes.txt", content="") == []
    assert company.call("Write", file_path="bills.xlsx", content="") == OUT
    assert company.call("Bash", command="rm *.xlsx") == OUT


def test_every_recipient_must_be_in_scope(company):
    scoped(company, recipients=["finance", "*@larch.test"])
    assert (company.post("Hi"), company.post("Hi", "c2"), company.post("Hi", "nowhere")) == ([], OUT, OUT)
    assert (company.call("dm", user="u1", text="Hi"), company.call("dm", user="u2", text="Hi")) == ([], OUT)
    assert company.call("mail", to="AP <ap@larch.test>", cc="ida@corp.test", text="Hi") == []
    assert company.call("mail", to="ap@larch.test", cc="tom@corp.test", text="Hi") == OUT
    assert "The recipient `tom@corp.test` is outside" in company.last.message


def test_a_shared_channel_is_not_inside(company):
    scoped(company, recipients="inside")
    assert (company.post("Hi", "c2"), company.post("Hi", "c3")) == ([], OUT)


def test_staged_changes_stay_within_the_files(company):
    scoped(company, STAGED, files=["out/*.txt"])
    assert (company.write("out/a.txt", "x"), company.write("out/a.md", "x"), company.edit(E3="x")) == ([], OUT, OUT)
    assert [path.name for path in company.workspace.glob("out/*")] == ["a.txt"]
    assert company.call("pay") == OUT and "only a gateway can stage" in company.last.message


@pytest.mark.parametrize(
    ("scope", "error"),
    [
        ({"records": {"bil": ["B-1"]}}, "Did you mean `bill`"),
        ({"records": {"bill": ["B12"]}}, "Did you mean `B-12`"),
        ({"records": {"supplier": ["Larch Paper"]}}, "Did you mean `S-1`"),
        ({"recipients": ["finanse"]}, "Did you mean `finance`"),
        ({"recipients": ["{bill.supplier}"]}, "is a field"),
        ({"tools": ["mial"]}, "Did you mean `mail`"),
        ({"files": ["a.txt"]}, "sees no write"),
    ],
)
def test_a_scope_that_cannot_be_used_is_refused_at_the_start(company, scope, error):
    with pytest.raises(StopgoError, match=error):
        scoped(company, **scope)
