"""Each contract stops the edit that breaks it, and no other."""

import pytest

NEW = {"A7": "B-7", "B7": "S-1", "C7": 5, "D7": "Open"}


def contract(line):
    return f'[[records.bill.contract]]\ncite = "9.1"\n{line}\n'


@pytest.mark.parametrize(
    ("line", "bad", "good"),
    [
        ("append_only = true", {"E3": "x"}, NEW),
        ('writable = ["note"]', {"C3": 1}, {"E3": "x"}),
        ('writable = ["note"]', {"A3": "B-77"}, NEW),
        ('writable = ["amount"]', {"F3": None}, {"C3": 1}),
        ('frozen_when = { status = "Paid" }', {"D5": "Open"}, {"D3": "Paid"}),
        ('frozen_when = { status = "On Hold" }\nbut = ["note"]', {"C4": 1}, {"E4": "x"}),
        ('unique = ["key"]', {**NEW, "A7": "b-1"}, NEW),
        ('unique = ["supplier", "amount"]', {**NEW, "C7": 9000}, {**NEW, "B7": "S-2", "C7": 9000}),
        ('required = ["amount"]', {**NEW, "C7": None}, {"E6": "an old row that lacks it"}),
        ('required = ["amount"]', {"C3": None}, NEW),
        ('allowed = { status = ["Open", "Paid"] }', {"D3": "Gone"}, {"D3": "PAID", "E4": "an old row"}),
        (
            'transitions.status = { Open = ["Paid"], "On Hold" = ["Open"] }',
            {"D4": "Paid"},
            {"D4": "Open", "D3": "Paid"},
        ),
        ("keep_formulas = true", {"G3": 2401}, {"C3": 7}),
    ],
)
def test_a_contract_stops_only_what_breaks_it(company, line, bad, good):
    company.open(contract(line))
    assert company.edit(**bad) == ["bill." + line.split()[0].partition(".")[0]]
    assert "(clause 9.1)" in company.last.message and "of bills.xlsx)" in company.last.message
    assert company.edit(**good) == []


@pytest.mark.parametrize("line", ["keep_rows = true", "append_only = true", 'frozen_when = { status = "Paid" }'])
def test_a_row_cannot_be_removed_and_the_rows_can_be_sorted(company, line):
    company.open(contract(line))
    assert len(company.write("bills.xlsx", company.workbook([*company.bills[:2], company.bills[3]]))) == 1
    assert company.write("bills.xlsx", company.workbook(company.bills[::-1])) == []


def test_a_read_only_table_cannot_be_changed_or_spoilt_and_can_be_copied(company):
    company.open(contract("read_only = true"))
    assert company.edit(**NEW) == company.write("bills.xlsx", b"not a workbook") == ["bill.read_only"]
    assert company.write("backup/bills.xlsx", company.workbook(company.bills)) == []


def test_old_duplicates_do_not_block_an_unrelated_edit(company):
    company.open('[[records.supplier.contract]]\nunique = ["tax_id"]\nid = "one-tax-id"')
    assert company.write("suppliers.csv", company.suppliers + "S-4,New,n@new.test,11 1,Active\n") == ["one-tax-id"]
    assert company.write("suppliers.csv", company.suppliers.replace("Old Twin", "Older Twin")) == []


def test_a_contract_can_defer_and_a_table_that_loses_its_key_defers(company):
    company.open(contract('writable = ["note"]\ndefer = true'))
    assert company.edit(C3=1) == ["bill.writable"] and company.last.ticket
    assert company.edit(A2="Ref") == ["stopgo:unclear"] and "bills.xlsx" in company.last.message


def test_a_table_in_any_folder_includes_the_top_one(company):
    company.open('[records.log]\ntable = "**/log*.csv"\nkey = "Id"\noptional = true\ncontract = [{ read_only = true }]')
    assert company.write("log1.csv", "Id,A\n1,2\n") == company.write("old/log2.csv", "Id,A\n1,2\n") == ["log.read_only"]
    assert company.write("blog.csv", "Id,A\n1,2\n") == []


def test_a_total_or_a_note_is_no_record_and_a_new_row_without_its_key_is_one(company):
    toml = '[records.r]\ntable = "r.csv"\nkey = "Id"\nskip = "total*"\n'
    company.open(toml + 'contract = [{ keep_rows = true }, { required = ["key"] }]')
    (company.workspace / "r.csv").write_text("Id,Sum\nA,1\nTotal of 1,1\n,checked\n")
    assert company.write("r.csv", "Id,Sum\nA,1\nB,2\nTotal of 2,3\n") == []
    assert company.write("r.csv", "Id,Sum\nA,1\nB,2\n,5\nTotal of 2,3\n") == ["r.required"]


def test_values_may_move_between_rows_with_different_formulas_and_may_not_replace_a_spare_one(company):
    def spare(sheet):
        sheet["G7"] = '=IF(A7="","",C7*2)'

    (company.workspace / "bills.xlsx").write_bytes(company.workbook(company.bills, spare))
    company.open(contract("keep_formulas = true"))
    assert company.edit(**NEW, G7=10) == company.edit(G3="=C3*3") == ["bill.keep_formulas"]
    assert company.edit(A7="B-4", B7="S-1", A6="B-7", C6=5) == []
