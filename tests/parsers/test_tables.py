"""Reading and comparing the rows of CSV and XLSX files."""

import io
import sys
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stopgo.core.errors import StopgoError, Unclear
from stopgo.parsers.tables import diff_tables, is_table, read_tables
from table_support import csv, patched, xlsx

HEAD = ["ID", "Amount", "Status"]
A, B, C = ["A-1", 5, "open"], ["A-2", 7.5, "open"], ["A-3", 9, "held"]


def changes(before, after, name="t.csv", key="ID", **options):
    return [(c.key, c.change, set(c.columns)) for c in diff_tables(before, after, name, key=key, **options)]


def test_values_have_types_and_a_missing_column_is_unclear():
    noon = datetime(2026, 3, 1, 12)
    data = xlsx(
        ["Title"], [], ["ID ", *"bcdefg"], [" x ", 0.1 + 0.2, True, datetime(2026, 3, 1), noon, None, "007", "stray"]
    )
    [table] = read_tables(data, "T.XLSX")
    [row] = table
    assert (table.sheet, table.columns, row.number) == ("Items", ("ID", *"bcdefg"), 4)
    assert list(row.values()) == ["x", Decimal("0.3"), True, date(2026, 3, 1), noon, None, "007", "stray"]
    assert row["column H"] == "stray" and "Id" not in row
    with pytest.raises(Unclear, match="Did you mean `ID`"):
        row.get("Id", "default")
    assert is_table("a.TSV") and not is_table("a.xls")


def test_formulas_are_kept_apart_from_their_results():
    bare = xlsx(HEAD, ["A-1", "=2+3"])
    saved = patched(bare, rb"</f><v ?(/>|></v>)", b"</f><v>5</v>")
    [[row]] = read_tables(saved, "t.xlsx")
    assert (row["Amount"], row.formulas) == (5, {"Amount": "=2+3"})
    assert read_tables(bare, "t.xlsx")[0].rows[0]["Amount"] == 5
    assert changes(saved, bare, "t.xlsx") == []
    assert changes(saved, xlsx(HEAD, ["A-1", 5]), "t.xlsx") == [("A-1", "changed", {"Amount"})]


@pytest.mark.parametrize("key", ["ID", None])
def test_a_formula_that_moves_with_its_row_is_no_change(key):
    before = xlsx(HEAD, A, ["A-2", 1, "=B3*$B$1"])
    # openpyxl moves a row and leaves its formula as it was, which then reads another row's cell.
    for formula, count in (("=B2*$B$1", 1), ("=B3*$B$1", 2), ("=B9*$B$1", 2)):
        assert len(changes(before, xlsx(HEAD, ["A-2", 1, formula]), "t.xlsx", key)) == count


def test_sheets_are_chosen_by_pattern_and_key():
    data = xlsx(Q1=[HEAD, A], Q2=[["Note"]], Old=[["ID", "of the report"], HEAD, B])
    assert [table.sheet for table in read_tables(data, "t.xlsx", sheet="q*")] == ["Q1", "Q2"]
    assert [(t.sheet, len(t)) for t in read_tables(data, "t.xlsx", key="ID")] == [("Q1", 1), ("Old", 1)]
    for options in ({"sheet": "Q3"}, {"key": "Ident"}, {"sheet": "Q2", "key": "ID"}):
        with pytest.raises(Unclear):
            read_tables(data, "t.xlsx", **options)


@pytest.mark.parametrize("key", ["ID", None])
@pytest.mark.parametrize(
    "data",
    [
        'ID,Näme\n007,"1,5"\n'.encode("utf-8-sig"),
        "ID\tNäme\r\n007\t1,5\r\n".encode("utf-16"),
        "ID\tNäme\r007\t1,5".encode("utf-16-be"),
        "ID;Näme\r\n007;1,5\r\n".encode("cp1252"),
        "sep=|\nID|Näme\n007|1,5\n".encode(),
        'Report,\n\n ID , Näme \n,\n 007 , "1,5" \n\n'.encode(),
    ],
)
def test_csv_as_people_save_it(data, key):
    assert [dict(row) for row in read_tables(data, "t.csv", key=key)[0]] == [{"ID": "007", "Näme": "1,5"}]


@pytest.mark.parametrize("data", [b'a,b\n1,"2\n3,4\n', b"a,b;c\n1,2;3\n", b"a,b\n\0\0\0", b"PK\x03\x04"])
def test_damaged_or_ambiguous_csv_is_unclear(data):
    with pytest.raises(Unclear):
        read_tables(data, "t.csv")


def test_rows_match_by_key():
    assert changes(csv(HEAD, A, B, C), csv(HEAD, ["A-4", 1], ["A-3", "9.0", "done"], A)) == [
        ("A-4", "added", {"ID", "Amount"}),
        ("A-2", "removed", set(HEAD)),
        ("A-3", "changed", {"Status"}),
    ]
    assert changes(csv(HEAD, A), csv(HEAD, ["a-1", *A[1:]])) == [("A-1", "changed", {"ID"})]
    assert changes(None, csv(HEAD, A), key=["ID", "Status"]) == [(("A-1", "open"), "added", set(HEAD))]
    assert changes(csv(HEAD, A), None) == [("A-1", "removed", set(HEAD))]
    assert changes(xlsx(HEAD, A), xlsx(Items=[HEAD, A], New=[HEAD, B]), "t.xlsx") == [("A-2", "added", set(HEAD))]


def test_values_that_only_look_alike_differ():
    for old, new in (("007", 7), (True, 1), ("1.500", "1.5"), (0, None)):
        assert changes(xlsx(HEAD, ["A", old]), xlsx(HEAD, ["A", new]), "t.xlsx") == [("A", "changed", {"Amount"})]


def test_saving_again_with_pandas_is_no_change():
    pandas = pytest.importorskip("pandas")
    before = xlsx(["Title"], [], [*HEAD, "Due"], [*A, date(2026, 3, 1)], ["A-2", None, "48"], [], C)
    pandas.read_excel(io.BytesIO(before)).to_excel(after := io.BytesIO(), sheet_name="Items", index=False)
    assert changes(before, after.getvalue(), "t.xlsx") == []


@pytest.mark.parametrize(
    ("after", "said"),
    [
        ({"Other": [HEAD, A]}, "lost its sheet"),
        ({"Items": [["Id", *HEAD[1:]], A]}, "lost its column `ID`"),
        ({"Items": [HEAD[:2], A[:2]]}, "lost its column `Status`"),
        ({"Items": [[*HEAD, "status "], A]}, "column `Status` twice"),
        ({"Items": [HEAD, A, [" a-1\u200b", 1]]}, "key `A-1` twice"),
        ({"Items": [HEAD, A, [*HEAD, "More"], A]}, "header twice"),
        ({"Items": [HEAD, A, ['="A-1"', 1]]}, "key is a formula"),
    ],
)
def test_a_table_that_cannot_be_matched_is_unclear(after, said):
    with pytest.raises(Unclear, match=said):
        changes(xlsx(HEAD, A), xlsx(**after), "t.xlsx")


def test_a_column_that_a_rule_needs_must_be_there():
    for key, after, columns in (("ID", csv(HEAD, B), ["State"]), (None, csv(HEAD[:2], A[:2]), ["Status"])):
        with pytest.raises(Unclear, match="`Status`"):
            changes(csv(HEAD, A), after, key=key, columns=columns)


def test_an_old_duplicate_blocks_only_edits_of_its_own_rows():
    twin = ["A-1", 6, "open"]
    assert changes(csv(HEAD, A, twin, B), csv(HEAD, twin, A, ["A-2", 8, "open"])) == [("A-2", "changed", {"Amount"})]
    with pytest.raises(Unclear, match="twice"):
        changes(csv(HEAD, A, twin), csv(HEAD, A, ["A-1", 6, "done"]))


def test_cells_outside_the_keyed_rows_are_seen():
    before = csv(["Title"], HEAD, A, [None, 5, "total"])
    assert changes(before, before.replace(b"5,total", b"6,total")) == [(None, "changed", {"Amount"})]
    assert changes(before, before.replace(b"open", b"open,,x")) == [("A-1", "changed", {"column E"})]
    assert changes(before, before.replace(b"Status", b"Status,New")) == [(None, "changed", {"column D"})]
    assert changes(before, before.replace(b"Title", b"Other")) == [(None, "changed", {"column A"})]


def test_with_no_key_rows_align_by_content():
    rows = [[f"A-{n}", n % 7, "open"] for n in range(2000)]
    after = [*rows[1:900], ["A-900", 900 % 7, "done"], *rows[901:]]
    assert changes(csv(HEAD, *rows), csv(HEAD, *after), key=None) == [
        (None, "removed", set(HEAD)),
        (None, "changed", {"Status"}),
    ]
    assert changes(csv(HEAD, A), csv(HEAD[:2], A[:2]), key=None) == [(None, "changed", {"Status"})]
    lost = diff_tables(xlsx(One=[HEAD, A], Two=[HEAD]), xlsx(One=[HEAD, A]), "t.xlsx")
    assert [(change.sheet, change.change) for change in lost] == [("Two", "removed")]


CELLS = st.lists(st.sampled_from([None, "x", "y", 1, 2]), min_size=2, max_size=2)
KEYED = st.dictionaries(st.sampled_from("pqrstu"), CELLS)


@settings(max_examples=50)
@given(KEYED, KEYED)
def test_a_keyed_diff_is_the_difference_of_two_dicts(old, new):
    found = changes(*(csv(HEAD, *([key, *cells] for key, cells in rows.items())) for rows in (old, new)))
    assert sorted(key for key, _, _ in found) == sorted(key for key in old | new if old.get(key) != new.get(key))


@settings(max_examples=50)
@given(st.lists(CELLS, min_size=1, max_size=6), st.data(), st.sampled_from(["ID", None]))
def test_no_edit_of_a_cell_goes_unseen(rows, data, key):
    grid = [["Title", None, None, None], [*HEAD, None], *([None, *row, None] for row in rows)]
    before = csv(*grid)
    data.draw(st.sampled_from(grid))[data.draw(st.integers(0, 3))] = "edited"
    with suppress(Unclear):
        assert changes(before, csv(*grid), key=key)


GOOD = xlsx(HEAD, A, ["A-2", "=B2"])


@settings(max_examples=20)
@given(st.integers(0, 700), st.sampled_from([b"", b"<", b'"', b"9", b"-", b"</c>"]), st.binary(max_size=40))
def test_damage_is_never_a_crash(at, piece, noise):
    with suppress(Unclear):
        diff_tables(GOOD, patched(GOOD, rb"(?s)\A(.{%d})." % at, lambda found: found[1] + piece), "t.xlsx", key="ID")
    for name in ("t.csv", "t.xlsx"):
        with suppress(Unclear):
            diff_tables(csv(HEAD, A), noise, name)


def test_hostile_workbooks_are_refused_or_cost_little(monkeypatch):
    far = patched(GOOD, b'<row r="3"><c r="A3"', b'<row r="1048576"><c r="XFD1048576"')
    assert read_tables(far, "t.xlsx")[0].rows[-1]["column XFD"] == "A-2"
    for old, new, said in (
        (b'r="B2"', b'r="A2"', "cell A2 twice"),
        (b"<worksheet", b'<!DOCTYPE x [<!ENTITY a "b">]><worksheet', "entities"),
        (b"<sheetData>", b"<sheetData>" + b"<a/>" * 3_000_001, "XML tags"),
    ):
        with pytest.raises(Unclear, match=said):
            read_tables(patched(GOOD, old, lambda found, new=new: new), "t.xlsx")
    monkeypatch.setattr("stopgo.parsers.tables.workbook.MOST_CELLS", 5)
    with pytest.raises(Unclear, match="cells"):
        read_tables(GOOD, "t.xlsx")
    with pytest.raises(Unclear, match="fields"):
        read_tables(b"," * 3_000_000, "t.csv")


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "defusedxml", None)
    with pytest.raises(StopgoError, match=r'pip install "\.\[documents\]"'):
        read_tables(GOOD, "t.xlsx")
