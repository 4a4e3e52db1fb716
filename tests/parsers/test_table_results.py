"""Reading a formula's cell computes it, or says why it cannot be computed."""

from contextlib import suppress
from datetime import date, time
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.utils.datetime import MAC_EPOCH
from openpyxl.worksheet.formula import ArrayFormula

from stopgo.core.errors import Unclear
from stopgo.parsers.tables import calculation, diff_tables, engine, read_tables
from stopgo.parsers.tables.cells import Address
from stopgo.parsers.tables.reading import read_version
from stopgo.parsers.tables.translation import translate
from table_support import edited, patched, with_results, xlsx

CLAIMS = [
    ["Received", "Amount", "Status", "Count"],
    [date(2026, 3, 4), 1100.1, "Open", 1],
    [date(2026, 1, 1), 2200.2, "paid", 2],
    ["2026-04-03", "5", " paid ", 4],
]
OTHER = [["=TODAY()", "=1/0", "#N/A", time(12), "=SUBTOTAL(9,C!D2:D4)", "=F1", "=C!B2*2"]]
NAMES = {"Rate": "C!$D$3", "Limit": "500", "Moving": "C!D$3", "Clock": "NOW()"}
RESULTS = {
    "=C!B2*2": Decimal("2200.2"),
    "=sum(c!b2:b4)": Decimal("3300.3"),
    "=SUM(C!D:D)": 7,
    "='It''s 2'!G1+1": Decimal("2201.2"),
    "=Rate*Limit": 1000,
    "=SUM(Claims[Count])+COUNTA(Claims[[#Headers],[Amount]:[Count]])": 10,
    "=SUBTOTAL(109,Claims[Count])": 7,
    '=IF(C!B2+C!B3=3300.3,"equal","not")': "equal",
    "=3300.3-C!B2-C!B3": 0,
    "=INT(4.35*100)": 435,
    '=(0.1+0.2)&"%"': "0.3%",
    "=C!B2>1000": True,
    '=IF(C!Z9="","","filled")': None,
    "=LEN(C!C4)": 6,
    '=VLOOKUP("OPEN",C!C2:D4,2,FALSE)': 1,
    '=_xlfn.XLOOKUP("paid",C!C2:C4,C!D2:D4)': 2,
    '=INDEX(C!D2:D4,MATCH("paid",C!C2:C4,0))': 2,
    '=SUMIFS(C!D2:D4,C!A2:A4,">="&DATE(2026,2,1),C!C2:C4,"op*")': 1,
    "=SUMPRODUCT((C!D2:D3*0.1+0.2=0.3)*C!B2:B3)": Decimal("1100.1"),
    "=C!A2-C!A3": 62,
    '=TEXT(WORKDAY(C!A4,5),"yyyy-mm-dd")': "2026-04-10",
    "='It''s 2'!D1*24": 12,
    "=IFERROR('It''s 2'!B1,7)": 7,
    "=ISNA('It''s 2'!C1)": True,
}
CAUSES = {
    "=TODAY()-C!A2": "it calls TODAY, whose result changes by itself",
    "=IFERROR('It''s 2'!A1,0)": "it depends on A1 of sheet `It's 2`, which calls TODAY",
    "=IFERROR(SUM('It''s 2'!A:A),0)": "which calls TODAY",
    "=IFERROR(MYMACRO(1),0)": "`MYMACRO`, which is not supported",
    '=_xlfn.WEBSERVICE("text")': "not supported",
    '=INDIRECT("C!B2")': "not supported",
    "=[1]Rates!A1": "another workbook",
    "='[rates.xlsx]Rates'!A1": "another workbook",
    "=IFERROR(Gone!A1,0)": "not a range",
    "=IFERROR(Unknown,0)": "not a range",
    "=Claims[[#This Row],[Count]]": "not a range",
    "=Moving": "not one fixed range",
    "=Clock": "not one fixed range",
    "=1/0": "#DIV/0!",
    "='It''s 2'!C1": "#N/A",
    "=IFERROR(#REF!,0)": "#REF!",
    "=IFERROR('It''s 2'!F1,0)": "circular",
    "=C!D2:D4": "a range where one value belongs",
    "=SUM(C!D2:D4*2)": "a range where one value belongs",
    "=INDEX(C!C2:D4,0,2)": "#VALUE!",
    '=SUMIF(C!C2:C4,"paid",C!D2)': "different sizes",
    "=SUBTOTAL(9,'It''s 2'!E1:E2)": "other subtotals",
    "=SUM(1": "malformed",
    "=" + "(" * 70 + "1" + ")" * 70: "levels of nesting",
}


def book(*formulas):
    sheets = {"C": CLAIMS, "It's 2": OTHER, "Out": [["ID", "Result"], *(["x", formula] for formula in formulas)]}
    return xlsx(names=NAMES, table="A1:D4", **sheets)


def rows(data):
    return read_tables(data, "t.xlsx", key="ID")[0].rows


def pay(formula="=B2*20", hours=8):
    return xlsx(["ID", "Hours", "Result"], ["A", hours, formula])


@pytest.fixture(scope="module")
def row_of():
    """All stand in one column, so a formula that cannot be computed must not harm the others."""
    formulas = [*RESULTS, *CAUSES]
    return dict(zip(formulas, rows(book(*formulas)), strict=True))


@pytest.fixture
def engine_runs(monkeypatch):
    runs = []
    evaluate = engine.evaluate
    monkeypatch.setattr(engine, "evaluate", lambda *job: runs.append(job) or evaluate(*job))
    return runs


@pytest.mark.parametrize(("formula", "expected"), RESULTS.items())
def test_an_ordinary_formula_is_computed(row_of, formula, expected):
    result = row_of[formula]["Result"]
    assert result == expected
    assert isinstance(result, bool) == isinstance(expected, bool)


@pytest.mark.parametrize(("formula", "cause"), CAUSES.items())
def test_any_other_formula_is_unclear_with_its_cause(row_of, formula, cause):
    with pytest.raises(Unclear) as raised:
        row_of[formula]["Result"]
    assert cause in str(raised.value).partition("It cannot be computed")[2]


def test_a_date_format_makes_the_result_a_date():
    def as_date(book):
        for cell in book["Out"]["B"]:
            cell.number_format = "yyyy-mm-dd"

    near, far = rows(edited(book("=C!A2+30", "=10^9"), as_date))
    assert near["Result"] == date(2026, 4, 3)
    with pytest.raises(Unclear, match="out of range"):
        far["Result"]


def test_a_formula_in_a_table_reads_its_own_row():
    lines = ([name, hours, "=Claims[[#This Row],[Hours]]*2"] for name, hours in (("A", 8), ("B", 4)))
    assert [row["Result"] for row in rows(xlsx(["ID", "Hours", "Result"], *lines, table="A1:C3"))] == [16, 8]


def test_an_array_formula_is_computed_if_it_fills_one_cell():
    assert rows(book(ArrayFormula("B2:B2", "=SUM(C!D2:D4*2)")))[0]["Result"] == 14
    for row in rows(book(ArrayFormula("B2:B3", "=C!D2:D3*2"), None)):
        with pytest.raises(Unclear, match="fills several cells"):
            row["Result"]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda book: setattr(book, "epoch", MAC_EPOCH), "1904"),
        (lambda book: setattr(book.calculation, "fullPrecision", False), "digits that it shows"),
        (lambda book: setattr(book["C"].row_dimensions[3], "hidden", True), "hidden rows"),
    ],
)
def test_a_setting_that_the_engine_ignores_is_unclear(edit, cause):
    with pytest.raises(Unclear, match=cause):
        rows(edited(book("=SUBTOTAL(109,C!D2:D4)"), edit))[0]["Result"]


def test_a_saved_result_is_checked():
    assert rows(with_results(pay(), 160))[0]["Result"] == 160
    for forged in (5, 9000):
        with pytest.raises(Unclear, match="wrong or outdated"):
            rows(with_results(pay(), forged))[0]["Result"]


def test_a_saved_result_does_not_stand_in_for_one_that_cannot_be_computed():
    [added] = diff_tables(xlsx(["ID", "Hours", "Result"]), with_results(pay("=9000+0*NOW()"), 5), "t.xlsx", key="ID")
    with pytest.raises(Unclear, match="calls NOW"):
        added.after["Result"]


def test_the_saved_result_of_an_input_is_not_used():
    data = patched(pay(hours="=4+4"), rb"4\+4</f><v ?(/>|></v>)", b"4+4</f><v>1</v>")
    assert rows(data)[0]["Result"] == 160


def test_each_version_is_computed_from_its_own_cells():
    [change] = diff_tables(pay(), pay(hours=9), "t.xlsx", key="ID")
    assert (change.before["Result"], change.after["Result"]) == (160, 180)


def test_a_column_is_computed_once_and_only_when_it_is_read(engine_runs):
    data = xlsx(["ID", "Other", "Result"], ["A", "=1+1", "=2+2"], ["B", "=1+2", "=C2+1"])
    assert len(diff_tables(with_results(data, 1), data, "t.xlsx", key="ID")) == 0
    table = rows(data)
    assert [row["ID"] for row in table] == ["A", "B"]
    assert engine_runs == []
    assert [row["Result"] for row in table] == [4, 5]
    [(_, _, formulas, _)] = engine_runs
    assert {column for _, _, column, _ in formulas} == {3}


@pytest.mark.slow
def test_a_running_balance_is_computed_to_its_end():
    data = xlsx(["ID", "Result"], ["x", 0.1], *(["x", f"=B{row}+0.1"] for row in range(2, 1501)))
    assert rows(data)[-1]["Result"] == 150


@pytest.mark.parametrize(
    ("limit", "cause"),
    [("MOST_SECONDS", "take more"), ("MOST_FORMULAS", "formulas"), ("MOST_DEPENDENCIES", "dependen")],
)
def test_a_column_over_a_limit_is_unclear(monkeypatch, limit, cause):
    monkeypatch.setattr(calculation, limit, 0)
    [row] = rows(pay())
    assert row["Hours"] == 8
    with pytest.raises(Unclear, match=cause):
        row["Result"]


def test_the_engine_is_stopped_at_its_deadline_and_reports_a_failure():
    with pytest.raises(TimeoutError):
        engine.evaluate(["S"], [], [("S", 1, 1, "=1")], 0)
    with pytest.raises(ChildProcessError):
        engine.evaluate(["S"], [("S", 0, 0, 1)], [], 60)


WORKBOOK = read_version(book(), "t.xlsx", None, ()).book
PIECES = [*"'\"[]!:#@$(),;{}1 +=&%", "B2", "C", "Rate", "Claims", "Count", "SUM(", "IF(", "NOW(", "A:A", "#REF!", "A0"]


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8))
@pytest.mark.slow
def test_any_text_is_translated_or_unclear(pieces):
    with suppress(Unclear):
        text, ranges = translate(WORKBOOK, Address("Out", 2, 2), "=" + "".join(pieces))
        outside_strings = "".join(text.split('"')[::2])
        assert outside_strings.count("!") == len(ranges)
        assert "NOW" not in outside_strings
