"""What a survey proposes for a workspace's tables. Each proposal is loaded and bound, as a user would paste it."""

import io
import random
import tomllib
from datetime import date, datetime

import openpyxl
import pytest
from openpyxl.worksheet.datavalidation import DataValidation

from stopgo import Gate
from stopgo.authoring.survey import survey, survey_toml
from stopgo.gate.binding.checks import unbound_in
from stopgo.gate.request import RunContext
from stopgo.gate.staging import Staging
from stopgo.hosts.library import engine_of, run_context_of
from stopgo.office.settings import Field
from stopgo.policy.compiled import Policy
from stopgo.policy.source import read_source
from support import write_policy
from table_support import csv, xlsx

SUPPLIERS = [
    ["Supplier ID", "Supplier Name", "Email", "Tax ID", "Status"],
    *([f"S-{n:03}", f"Larch Works {chr(64 + n)}", f"ap{n}@larch.test", f"77-{n:05}", "Active"] for n in range(1, 25)),
]
BILLS = [
    ["Bills of the year"],
    ["Line #", "Supplier ID", "Bill Number", "Amount", "Received", "Status", "Note"],
    [1, "S-001", "B-1001", 1200.5, date(2026, 7, 2), "Open", "Ida Marsh rang"],
    [2, "S-002", "B-1004", 90, date(2026, 7, 3), "Paid", None],
    [3, "S-003", "B-1009", 40, date(2026, 7, 4), "Paid", None],
    ["Total due", None, None, "=SUM(D3:D5)"],
]


class Office:
    """A workspace, and the policy that its survey makes."""

    def __init__(self, folder):
        self.work, self.policy = folder / "work", folder / "policy"
        self.work.mkdir(parents=True)

    def survey(self, files):
        for name, data in files.items():
            (self.work / name).parent.mkdir(parents=True, exist_ok=True)
            (self.work / name).write_bytes(data)
        self.found = survey(self.work)
        self.text = survey_toml(self.found)
        source = read_source(write_policy(self.policy, toml=f"{self.text}\n[review]\nwait = 0\n", tools={}))
        assert source.config.records == {each.name: each.settings for each in self.found.records}
        context = RunContext("check", "agent", cwd=str(self.work), local=True)
        assert [each for each in unbound_in(Policy(source), context) if each.level == "error"] == []
        return source.config.records

    def rules_against(self, name, data):
        """The rules that stop an agent from saving this file."""
        gate = Gate(self.policy)
        with gate.run():
            staging = Staging(engine_of(gate), run_context_of(gate, None, None))
        stage, confinement = staging.begin()
        with stage:
            (stage.overlay.upper / name).write_bytes(data)
            staging.conclude(stage, confinement, {"command": [name, str(hash(data))]})
        decision = next(engine_of(gate).ledger.calls.find(last=1)).decision
        gate.close()
        return [] if decision.permitted else list(decision.rules)


@pytest.fixture
def office(tmp_path, monkeypatch):
    office = Office(tmp_path)
    monkeypatch.chdir(office.work)
    return office


def with_list(data, source, cells, **options):
    book = openpyxl.load_workbook(io.BytesIO(data))
    book.worksheets[0].add_data_validation(DataValidation(type="list", formula1=source, sqref=cells, **options))
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def test_keys_types_links_aliases_and_patterns(office):
    records = office.survey({"suppliers.csv": csv(*SUPPLIERS), "bill_register.xlsx": xlsx(*BILLS)})
    supplier, bill = records["supplier"], records["bill"]
    assert (supplier.key, supplier.aliases) == ("Supplier ID", ["supplier_name", "email"])
    assert (bill.key, bill.pattern, bill.skip) == ("Bill Number", r"\bB-\d{4}\b", ["Total*"])
    assert bill.fields["supplier"] == Field("Supplier ID", record="supplier")
    assert (bill.fields["amount"].type, bill.fields["received"].type) == ("money", "date")
    assert "24 of 24 rows" in office.text


def test_only_few_valued_columns_and_id_shapes_are_printed(office):
    visits = [
        ["Visit ID", "Patient Name", "Ward"],
        *([f"V-{n}", f"Ann Ro{'ew'[n % 2]}", "AB"[n % 2]] for n in range(9)),
    ]
    no_header = [["Tom Reed", "tom@corp.test", "Leeds"], ["Eve Hart", "eve@corp.test", "York"]]
    files = {"suppliers.csv": csv(*SUPPLIERS), "bills.xlsx": xlsx(*BILLS), "visits.csv": csv(*visits)}
    office.survey(files | {"staff.csv": csv(*no_header)})
    assert '# { allowed = { status = ["Paid", "Open"] } },  # seen in 3 of 3 rows' in office.text
    assert "# A | B" in office.text
    for private in ("Larch", "larch.test", "77-0", "Ida", "B-1001", "1200", "Ann", "Tom"):
        assert private not in office.text + repr(office.found)


def test_a_long_register_is_held_to_its_ids_and_honest_edits_pass(office):
    office.survey({"suppliers.csv": csv(*SUPPLIERS)})
    assert office.rules_against("suppliers.csv", csv(*SUPPLIERS[:-1])) == ["supplier.keep_rows"]
    assert office.rules_against("suppliers.csv", csv(*SUPPLIERS, ["S-001", "Twin Ltd"])) == ["supplier.unique"]
    assert office.rules_against("suppliers.csv", csv(*SUPPLIERS, ["S-025", "New Ltd", "", "", "Pending"])) == []


def test_what_a_short_table_keeps_by_chance_stops_nothing(office):
    assert office.survey({"suppliers.csv": csv(*SUPPLIERS[:9])})["supplier"].contract == []
    assert office.rules_against("suppliers.csv", csv(*SUPPLIERS[:8], ["S-001", "", "", "", "Closed"])) == []


def test_a_sheets_own_list_is_live_and_a_cell_may_be_cleared_where_others_are_empty(office):
    def orders(hold):
        return with_list(xlsx(["Order ID", "Hold"], ["O-1", hold], ["O-2", None]), '"Audit,Legal"', "B2:B99")

    office.survey({"orders.xlsx": orders("Audit")})
    assert office.rules_against("orders.xlsx", orders("Whim")) == ["order.allowed"]
    assert office.rules_against("orders.xlsx", orders("Legal")) == []
    assert office.rules_against("orders.xlsx", orders(None)) == []


@pytest.mark.parametrize(
    ("source", "status", "options", "is_live"),
    [
        ("'My lists'!$A$1:$A$2", "Open", {}, True),
        ("States", "open", {}, True),
        ('"Open,Shut"', "Open", {"errorStyle": "warning"}, False),
        ('"Open,Shut"', "Lost", {}, False),
    ],
)
def test_a_list_is_live_only_if_the_sheet_and_its_rows_hold_to_it(office, source, status, options, is_live):
    lists = {"My lists": [["Open"], ["Shut"]]}
    book = xlsx(["Order ID", "Status"], ["O-1", status], names={"States": "'My lists'!$A:$A"}, **lists)
    office.survey({"orders.xlsx": with_list(book, source, "B2:B9", **options)})
    [found] = office.found.records[0].contracts
    assert (found.contract.allowed, found.is_live) == ({"status": ["Open", "Shut"]}, is_live)


@pytest.mark.parametrize(("last", "is_live"), [("=B5*2", True), (7, False)])
def test_formulas_are_kept_unless_people_type_over_them(office, last, is_live):
    rows = [["Order ID", "Net", "Gross"], *([f"O-{n}", n, f"=B{n}*2"] for n in (2, 3, 4)), ["O-9", 1, last]]
    order = office.survey({"orders.xlsx": xlsx(*rows)})["order"]
    assert [each.keep_formulas for each in order.contract] == [True] * is_live
    assert order.fields["gross"].type == "number"


def test_dated_files_are_one_record_and_a_log_repeats(office):
    header = ["Bill Number", "Result"]
    first, second = [header, ["B-1001", "Fail"], ["B-1001", "Pass"]], [[*header, "Extra"], ["B-1004", "Pass", "x"]]
    files = {
        "check_log_2026_Q1.xlsx": xlsx(**{"Jan 2026": first}),
        "check_log_2026_Q2.xlsx": xlsx(**{"Apr 2026": second}),
    }
    files["check_log_template.xlsx"] = xlsx(header)
    records = office.survey(files | {"bills.xlsx": xlsx(*BILLS)})
    check = records["check"]
    assert (check.table, check.repeats, check.pattern) == ("check_log_[0-9]*.xlsx", "last", None)
    assert check.fields == {"bill": Field("Bill Number", record="bill"), "result": "Result"}
    assert "no field for Extra" in office.text
    assert "check_template" in records


def test_a_family_never_takes_in_a_file_that_cannot_be_read(office):
    good = csv(["Bill ID", "Amount"], ["B-1", 5])
    records = office.survey({"run_1.csv": good, "run_2.csv": good, "run_3.csv": b'a,"b\n'})
    assert sorted(each.table for each in records.values()) == ["run_1.csv", "run_2.csv"]
    assert [each.what for each in office.found.unread] == ["run_3.csv"]


def test_each_table_of_a_sheet_is_a_record(office):
    upper = [["Claim ID", "Payer", "Amount"], ["C-1", "North", 5], ["C-2", "South", 6], [], ["Adjustments"]]
    lower = [["Adjustment ID", "Reason", "Amount"], ["A-1", "Late", 1], ["A-2", "Short", 2]]
    records = office.survey({"advice.xlsx": xlsx(*upper, *lower)})
    assert [each.key for each in records.values()] == ["Claim ID", "Adjustment ID"]


def test_a_total_is_skipped_and_a_company_called_total_is_not(office):
    rows = [
        ["Name", "City", "Owed"],
        ["Total Office Supply", "Leeds", 5],
        ["Larch Paper", "York", 6],
        ["Total", "", 11],
    ]
    [record] = office.survey({"debts.csv": csv(*rows)}).values()
    assert (record.key, record.skip, office.found.records[0].rows) == ("Name", ["Total"], 2)


def test_a_key_may_be_two_columns_and_is_never_a_secret(office):
    rates = [["Grade", "Region", "Rate"], ["A", "North", 1], ["A", "South", 2], ["B", "North", 2]]
    payees = [["Bank Account Number", "Name"], ["11112222", "Larch Paper"], ["33334444", "Quarry Freight"]]
    records = office.survey({"rates.csv": csv(*rates), "payees.csv": csv(*payees)})
    assert (records["rate"].key, records["payee"].key) == (["Grade", "Region"], "Name")


def test_a_person_is_linked_by_name(office):
    header = ["Employee ID", "First Name", "Last Name", "Supervisor"]
    rows = [[1001, "Ida", "Marsh", ""], [1002, "Tom", "Reed", "Ida Marsh"], [1003, "Eve", "Hart", "Tom Reed"]]
    days = [["Employee ID", "Days"], [1001, 1002], [1002, 1003]]
    records = office.survey({"employees.csv": csv(header, *rows), "leave.csv": csv(*days)})
    assert records["employee"].aliases == ["{first_name} {last_name}"]
    assert records["employee"].fields["supervisor"].record == "employee"
    assert records["leave"].fields == {
        "employee": Field("Employee ID", record="employee"),
        "days": Field("Days", type="number"),
    }


@pytest.mark.parametrize(
    ("header", "cells", "kind"),
    [
        ("Sum", ["$1,200.00", "$5"], "money"),
        ("Days", [1, 2], "number"),
        ("Branch", ["0061", "1234"], "text"),
        ("Zip", [80203, 10001], "text"),
        ("Sent", ["3 March 2026", "n/a"], "date"),
        ("Sent", [datetime(2026, 3, 3, 9, 30)] * 2, "time"),
        ("Remark", ["Paid 2026-03-03", "Paid $5 on 2026-03-04"], "text"),
        ("Done", [True, False], "boolean"),
        ("Due date", [None, None], "date"),
    ],
)
def test_a_columns_type(office, header, cells, kind):
    rows = [["Item ID", header], *([f"I-{n}", cell] for n, cell in enumerate(cells))]
    field = list(office.survey({"items.xlsx": xlsx(*rows)})["item"].fields.values())[1]
    assert getattr(field, "type", "text") == kind


@pytest.mark.parametrize(
    ("other", "order"), [("25/04/2026", "dmy"), ("04/25/2026", "mdy"), ("05/04/2026", None), ("2026-04-05", None)]
)
def test_the_order_of_dates_is_never_guessed(office, other, order):
    office.survey({"items.csv": csv(["Item ID", "Due"], ["I-1", "03/04/2026"], ["I-2", other])})
    assert tomllib.loads(office.text).get("calendar", {}).get("date_order") == order
    assert order or "Set `date_order`" in office.text


def test_a_column_that_belies_its_header_says_so_and_spellings_are_one_value(office):
    rows = [["Item ID", "Due date", "Status"], ["I-1", "soon", "Open"], ["I-2", "later", "OPEN"], ["I-3", "", "Open"]]
    office.survey({"items.csv": csv(*rows)})
    assert 'fields.due_date = "Due date"  # too few of its cells can be read as `date`' in office.text
    assert office.found.records[0].values == {"status": ("Open",)}


def test_what_cannot_be_read_or_keyed_is_named_with_its_cause(office):
    (office.work / "link.csv").symlink_to("same.csv")
    files = {
        "broken.xlsx": b"not a workbook",
        "old.xls": b"",
        "same.csv": csv(["Colour", "Size"], ["red", "big"], ["red", "big"]),
        "twice.csv": csv(["Id", "Note", "Note"], ["A-1", "x", "y"]),
        "book.xlsx": xlsx(Empty=[], Summary=[["Total claims:", 5], ["Open:", 2]]),
        "~$book.xlsx": b"a lock file",
        "forms/letter.docx": b"",
    }
    assert office.survey(files) == {}
    causes = {each.what: each.cause for each in office.found.unread}
    wanted = {
        "broken.xlsx": "broken.xlsx",
        "old.xls": "Save it as XLSX",
        "link.csv": "symlink",
        "same.csv": "tells its rows apart",
        "twice.csv": "twice",
        "book.xlsx, sheet Empty": "empty",
        "book.xlsx, sheet Summary": "no row of column names",
    }
    assert causes.keys() == wanted.keys()
    assert all(wanted[what] in cause and what.split(",")[0] in office.text for what, cause in causes.items())
    assert "# Other files: forms/letter.docx, old.xls" in office.text


@pytest.mark.parametrize("seed", range(6))
def test_any_headers_and_cells_give_a_policy_that_loads_and_binds(tmp_path, seed):
    chance = random.Random(seed)
    headers = [
        "ID",
        "key",
        "if",
        "Status",
        "Name",
        'a"b\\c',
        "{x}",
        "名前",
        "90+ %",
        "it's\u202e",
        "Date",
        "Email",
        "x]",
    ]
    cells = [None, "A-{}", "Ida Marsh {}", 5, "1/2/2026", 'o"k\\', "é\u200b", "a{}@b.test", "Total", "#\n[x]", True]
    files = {}
    for name in ("message", "a[1]", "log 2026-01", "log 2026-02", "été\x1b", "2026"):
        columns = chance.sample(headers, chance.randint(1, 6))
        kinds = [chance.choices(cells, k=2) for _ in columns]
        rows = [[chance.choice(kind) for kind in kinds] for _ in range(chance.randint(0, 6))]
        rows = [[cell.format(n) if isinstance(cell, str) else cell for cell in row] for n, row in enumerate(rows)]
        files[f"{name}.xlsx"] = xlsx(columns, *rows)
    office = Office(tmp_path)
    office.survey(files)
    named = {path for each in office.found.records for path in each.files}
    assert named | {each.what.split(", sheet")[0] for each in office.found.unread} == files.keys()
    assert office.text.replace("\n", "").isprintable()


@pytest.mark.parametrize("name", ["{kind}_{case}.csv", "cases/{case}/{kind}.csv"])
def test_the_files_of_a_case_become_records_that_link_to_each_other(office, name):
    files = {}
    for case, first in (("LN-2041", "Ida"), ("LN-2042", "Tom")):
        person = [["Borrower first name", "Borrower last name", "Town"], [first, "Marsh", "Leeds"]]
        files[name.format(kind="application", case=case)] = csv(*person)
        files[name.format(kind="valuation", case=case)] = csv(["Loan ID", "Value", "Result"], [case, 9000, "Passed"])
    files[name.format(kind="valuation", case="blank")] = csv(["Loan ID", "Value", "Result"])
    records = office.survey(files)
    loan, valuation = records.pop("loan"), records.pop("valuation")
    assert (loan.table, loan.key) == (name.format(kind="application", case="{loan_id}"), "loan_id") and not records
    assert loan.aliases == ["{borrower_first_name} {borrower_last_name}"] and loan.pattern == r"\bLN-\d{4}\b"
    assert loan.fields["valuation"] == Field("loan_id", record="valuation") and valuation.skip == ["blank"]
    assert valuation.fields["loan"] == Field("loan_id", record="loan") and valuation.optional


def test_files_of_one_month_are_not_those_of_a_case(office):
    rows = csv(["Ref", "Amount"], ["R-1", 5])
    records = office.survey({"sales_April2026.csv": rows, "costs_April2026.csv": rows})
    assert [each.key for each in records.values()] == ["Ref", "Ref"]


def test_a_file_that_fits_a_cases_pattern_and_names_no_case_does_not_stop_the_survey(office):
    rows = csv(["Ref", "Amount"], ["R-1", 5])
    names = ["cases/LN-2041/offer.csv", "cases/LN-2041/deed.csv", "cases/old/LN-1999/offer.csv"]
    office.survey(dict.fromkeys(names, rows))
    assert sorted(path for each in office.found.records for path in each.files) == sorted(names)
