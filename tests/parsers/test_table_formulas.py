"""A formula's cell has changed when something that it reads has."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.worksheet.formula import ArrayFormula

from stopgo.core.errors import Unclear
from stopgo.parsers.tables import diff_tables
from table_support import with_results, xlsx

HEAD = ["ID", "Hours", "Note", "Pay"]


def recalculated(before, after, key="ID", **options):
    found = diff_tables(before, after, "t.xlsx", key=key, **options)
    return [change.after["ID"] for change in found if "Pay" in frozenset(change.columns)]


def book(formula, hours=8, note="a", rate=20, other=1, **options):
    rows = [HEAD, ["A", hours, note, formula], ["B", 4, "b", 80]]
    sheets = {"Rates": [["day", rate], ["night", 30], [], [], [other]], "It's 2": [["=Rates!B1+1"]]}
    return xlsx(*rows, **{"names": {"Rate": "Rates!$B$1"}, "table": "A1:D3"} | options, **sheets)


@pytest.mark.parametrize(
    ("formula", "edit"),
    [
        ("=B2*20", {"hours": 9}),
        ("=$b$2*2E3", {"hours": 9}),
        ("=Rates!B1", {"rate": 99}),
        ("=rates!$B$1", {"rate": 99}),
        ("='It''s 2'!A1", {"rate": 99}),
        ('=VLOOKUP("C2",Rates!A1:B2,2,FALSE)', {"rate": 99}),
        ("=SUM(Rates!B:B)", {"rate": 99}),
        ("=MAX(Rates!1:2)", {"rate": 99}),
        ("=IFERROR(LOG10(Rate),#N/A)", {"rate": 99}),
        ("=Rate", {"names": {"Rate": "Rates!$B$2"}}),
        ("=Claims[[#This Row],[Hours]]*20", {"hours": 9}),
        ("=SUM(Claims[Hours])", {"hours": 9}),
    ],
)
def test_a_formula_changes_with_its_inputs_and_with_nothing_else(formula, edit):
    before = book(formula)
    assert recalculated(before, book(formula, **edit), sheet="Items") == ["A"]
    assert recalculated(before, book(formula, note="c", other=2), key=None) == []


@pytest.mark.parametrize(
    "formula", ['=INDIRECT("Rates!B"&1)', "=OFFSET(Rates!A1,0,1)", "=SUM(Items:Rates!B1)", "=D2+1", "=Rates!A1:Rate"]
)
def test_a_formula_whose_inputs_cannot_be_told_changes_with_any_cell(formula):
    assert recalculated(book(formula), book(formula, rate=99)) == ["A"]
    assert recalculated(book(formula), book(formula)) == []


def test_an_array_formula_changes_each_cell_that_it_fills():
    def filled(hours):
        return xlsx(HEAD, ["A", 8, None, ArrayFormula("D2:D3", "=B2:B3*20")], ["B", hours, None, 80])

    assert recalculated(filled(4), filled(5)) == ["A", "B"]


@pytest.mark.slow
def test_a_long_chain_is_followed_to_its_end():
    def chain(first):
        return xlsx(HEAD, ["0", 1, None, first], *([f"R{n}", 1, None, f"=D{n - 1}+B{n}"] for n in range(3, 1500)))

    assert len(recalculated(chain(1), chain(2))) == 1498


def test_a_total_does_not_change_with_the_column_that_it_sums():
    def summed(pay):
        totals = [["Total", None, None, "=SUM(D3:D3)"], [None, None, None, '=SUMIF(B3:B3,">1",D3:D3)']]
        return xlsx(["=MAX(D:D)"], HEAD, ["A", 8, None, pay], *totals)

    assert [change.key for change in diff_tables(summed(1), summed(2), "t.xlsx", key="ID")] == ["A"]


def test_a_saved_result_that_changes_by_itself_is_a_change():
    for formula, expected in (("=B2*20", ["A"]), ("=TODAY()-B2", [])):
        assert recalculated(with_results(book(formula), 160), with_results(book(formula), 999)) == expected


def test_a_saved_result_that_appears_is_a_change_only_if_it_is_wrong():
    bare = book("=B2*20")
    assert recalculated(bare, with_results(bare, 160)) == []
    assert recalculated(bare, with_results(bare, 999)) == ["A"]


@pytest.mark.parametrize(("formula", "edit"), [('=IF(C2="a",1,2)', {"note": "a "}), ("=SUM(B2:B3)*2", {"hours": "8"})])
def test_an_edit_that_only_a_formula_can_see_changes_the_formula(formula, edit):
    assert recalculated(book(formula), book(formula, **edit)) == ["A"]


def test_a_saved_result_that_outlives_its_inputs_is_not_believed():
    before = with_results(book("=B2*20"), 160)
    [stale] = diff_tables(before, with_results(book("=B2*20", hours=9), 160), "t.xlsx", key="ID")
    with pytest.raises(Unclear, match="outdated"):
        stale.after["Pay"]
    [fresh] = diff_tables(before, with_results(book("=B2*20", hours=9), 180), "t.xlsx", key="ID")
    assert (fresh.before["Pay"], fresh.after["Pay"]) == (160, 180)


PIECES = [*"'\"[]!:#@$(),1 ", "B2", "Rates", "Rate", "Claims", "Hours", "{", "}", " in ", "A:A"]


@settings(max_examples=25, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8))
@pytest.mark.slow
def test_no_formula_is_a_crash_or_a_change_by_itself(pieces):
    data = book("=" + "".join(pieces))
    with suppress(Unclear):
        assert recalculated(data, data) == []
