"""A watched table whose shape or name is unusual is judged or unclear, and honest edits of it are committed."""

import os
import unicodedata

import pytest

from stopgo import Gate
from stopgo.core.errors import Unclear
from stopgo.facts.files import Files
from stopgo.gate.effects.workspace import Workspace
from stopgo.gate.request import RunContext
from stopgo.gate.staging import Staging
from stopgo.parsers.tables import read_tables, workbook
from support import forbid
from table_support import csv, patched, xlsx

ACTIONS = """
    @action
    class Clear:
        amount: Decimal

    @route(rows="Claims*.xlsx", key="Claim id", matching={"Status": "(?i)cleared"})
    @route(rows="Claims*.csv", key="Claim id", matching={"Status": "(?i)cleared"})
    @route(rows="Anspr\u00fcche.xlsx", key="Claim id", matching={"Status": "(?i)cleared"})
    @route(rows="books/open.xlsx", key="Claim id", matching={"Status": "(?i)cleared"})
    @route(rows="Unkeyed.xlsx", matching={"Status": "(?i)cleared"})
    def clear(row) -> Clear:
        return Clear(Decimal((row.before or row.after)["Amount"]))

    @action
    class Edit:
        columns: frozenset[str]

    @route(rows="roster.*", key="Employee")
    def edit(row) -> Edit:
        return Edit(row.columns)

    @action
    class Raise:
        employee: str

    @route(rows="staff.*", key="Employee")
    def raise_pay(row, key) -> Raise | None:
        return Raise(key) if row.columns & {"Hourly rate"} else None

    @route(files="*.lock")
    def unlock(file) -> Raise:
        return Raise(file.path)
"""
RULES = (
    forbid("large", "Clear", 'context.amount.greaterThan(decimal("100.0"))')
    + forbid("rates", "Edit", 'context.columns.contains("Hourly rate")')
    + forbid("raise", "Raise", "true")
)
HEAD, SMALL, LARGE = ["Claim id", "Amount", "Status"], ["C-1", 50, "open"], ["C-2", 9000, "open"]
PLAIN = [HEAD, SMALL, LARGE]
COMMITTED, UNCLEAR = "committed", "stopgo:unclear"


class FileEditor:
    """Stages new bytes for a file through the real gate, with no command and so no sandbox."""

    def __init__(self, workspace, policy):
        self.workspace, self._policy = workspace, policy
        workspace.mkdir()
        self.use(RULES)

    def use(self, rules):
        setting = RunContext("run", "agent", cwd=str(self.workspace), local=True)
        self._staging = Staging(Gate(self._policy(rules, actions=ACTIONS))._engine, setting)

    def put(self, path, data):
        (self.workspace / path).parent.mkdir(parents=True, exist_ok=True)
        (self.workspace / path).write_bytes(data)

    def stage(self, path, data=None, link=None):
        """`committed`, or the first rule that stopped it."""
        stage, confinement = self._staging.begin()
        with stage:
            (stage.overlay.upper / path).parent.mkdir(parents=True, exist_ok=True)
            if link:
                (stage.overlay.upper / path).symlink_to(link)
            else:
                (stage.overlay.upper / path).write_bytes(data)
            fate = self._staging.conclude(stage, confinement, {"command": [stage.id]})
        self.message = fate.message
        return COMMITTED if fate.committed else fate.message.split("Rule: ")[1].split()[0]

    def edit(self, name, rows, cell, value, **options):
        """Put the rows in the workspace, and stage them with one cell changed."""
        write = csv if name.endswith(".csv") else xlsx
        self.put(name, write(*rows, **options))
        return self.stage(name, write(*edited(rows, cell, value), **options))


def edited(rows, cell, value):
    rows, column = [list(row) for row in rows], ord(cell[0]) - ord("A")
    row = rows[int(cell[1:]) - 1]
    row += [None] * (column + 1 - len(row))
    row[column] = value
    return rows


@pytest.fixture
def editor(tmp_path, policy):
    return FileEditor(tmp_path / "office", policy)


@pytest.mark.parametrize("header", ["Hourly Rate", "HOURLY_RATE", "Hourly\nrate:", "Hourly\u200b rate"])
@pytest.mark.parametrize(("name", "rule"), [("roster.xlsx", "rates"), ("staff.xlsx", "raise")])
def test_a_rule_holds_however_its_column_is_spelt(editor, header, name, rule):
    rows = [["Employee", "Shift", header], ["E-1", "day", 20]]
    assert editor.edit(name, rows, "C2", 99) == rule
    assert editor.edit(name, rows, "B2", "night") == COMMITTED


@pytest.mark.parametrize("header", ["Hourly rate (EUR)", "Stundenlohn", None])
@pytest.mark.parametrize("name", ["roster.csv", "staff.csv"])
def test_a_column_that_the_policy_names_must_be_found(editor, header, name):
    assert editor.edit(name, [["Employee", "Shift", header], ["E-1", "day", 20]], "C2", 99) == UNCLEAR
    assert "Cell C2" in editor.message and "`Hourly rate`" in editor.message


def test_a_list_of_writable_columns_and_an_observed_rule_need_not_be_found(editor):
    editor.use(
        forbid("only", "Edit", '!["Shift", "Notes"].containsAll(context.columns)')
        + forbid("trial", "Edit", 'context.columns.containsAny(["Bonus", "SHIFT"])', "@observe")
    )
    rows = [["Employee", "shift", "Grade"], ["E-1", "day", "B"]]
    assert [editor.edit("roster.csv", rows, cell, "x") for cell in ("B2", "C2")] == [COMMITTED, "only"]


@pytest.mark.parametrize("merges", [["A1:A2", "B1:B2", "C1:D1"], ["C1:D1"]])
def test_a_header_of_two_rows_names_its_columns_by_the_lower(editor, merges):
    rows = [["Employee", "Shift", "Pay"], [None, None, "Grade", "Hourly rate"], ["E-1", "day", "B", 20]]
    assert editor.edit("roster.xlsx", rows, "D3", 99, merges=merges) == "rates"
    assert editor.edit("roster.xlsx", rows, "C3", "C", merges=merges) == COMMITTED
    assert editor.edit("roster.xlsx", rows, "D2", "Other", merges=merges) == UNCLEAR
    assert editor.edit("roster.csv", rows, "D3", 99) == UNCLEAR


@pytest.mark.parametrize("name", ["Claims.xlsx", "Claims.csv", "Unkeyed.xlsx"])
@pytest.mark.parametrize(
    ("lower", "status"),
    [
        ([["Claim id", "Status", "Amount"], ["T-1", "open", 9000], ["T-2", "open", 5]], "B"),
        ([["Claim id", "Days", "Amount", "STATUS"], ["T-1", 3, 9000, "open"], ["T-2", 300, 5, "open"]], "D"),
        ([["Ref", "Status", "Amount"], ["T-1", "open", 9000], ["T-2", "open", 5]], "B"),
    ],
)
def test_each_table_on_a_sheet_is_read_under_its_own_header(editor, name, lower, status):
    rows = [["Medical"], HEAD, SMALL, [], ["Travel"], *lower]
    assert editor.edit(name, rows, f"{status}7", "cleared") == "large"
    assert editor.edit(name, rows, f"{status}8", "cleared") == COMMITTED
    assert editor.edit(name, rows, "C3", "cleared") == COMMITTED


@pytest.mark.parametrize(
    ("rows", "cell"),
    [
        ([HEAD, SMALL, [], ["Claim id", "State", "Amount"], ["T-1", "open", 9000]], "B5"),
        ([HEAD, SMALL, [], ["Vorgang", "Stand", "Betrag"], ["T-1", "open", 9000]], "B5"),
        ([HEAD, SMALL, [], ["Ref", "Status"], ["T-1", "open"]], "B5"),
        ([[*HEAD, None, "Ref", "Sum", "State"], [*SMALL, None, *LARGE]], "G2"),
        ([["Claim id", "Amount", None, "Ref", "Status"], ["C-1", 5, None, "T-1", "open"], [*[None] * 3, "T-2"]], "E2"),
        ([HEAD, SMALL, ["C-2", 9000, "see mail", "open"]], "D3"),
    ],
)
def test_a_watched_value_in_a_table_that_is_half_understood_is_unclear(editor, rows, cell):
    assert editor.edit("Claims.xlsx", rows, cell, "cleared") == UNCLEAR
    assert editor.edit("Claims.xlsx", rows, cell, "waiting") == COMMITTED


@pytest.mark.parametrize(
    "rows",
    [[[*HEAD, None, *HEAD], SMALL, [*SMALL, None, *LARGE]], [HEAD, [*SMALL, None, *HEAD], [*[None] * 4, *LARGE]]],
)
def test_two_tables_side_by_side_with_one_key_are_unclear(editor, rows):
    assert editor.edit("Claims.xlsx", rows, "G3", "cleared") == UNCLEAR
    assert "a sheet of its own" in editor.message


@pytest.mark.parametrize("name", ["Claims.xlsx", "Unkeyed.xlsx"])
def test_a_header_may_be_added_for_a_summary_but_not_over_rows(editor, name):
    editor.put(name, xlsx(*PLAIN))
    forged = xlsx(HEAD, SMALL, ["Ref", "Status", "Amount"], ["C-2", 9000, "cleared"])
    assert editor.stage(name, forged) == UNCLEAR
    assert editor.stage(name, xlsx(*PLAIN, [], ["Status", "Count"], ["open", 2])) == COMMITTED


def test_a_new_table_that_is_only_a_header_is_committed(editor):
    assert editor.stage("Claims.csv", csv([*HEAD, "Cleared by"])) == COMMITTED


def test_a_value_that_equals_a_name_or_a_spacer_column_starts_no_table(editor):
    rows = [["Employee", "Kind", None, "Shift", "Hourly rate"], ["E-1", "Employee", None, "day", 20], []]
    editor.put("roster.csv", csv(*rows))
    assert editor.stage("roster.csv", csv(*rows, ["E-2", "Employee", None, "day"], ["E-3", "Intern"])) == COMMITTED
    spaced = [["Claim id", "Amount", None, "Status", "Note"], ["C-1", 5, None, "open"]]
    assert editor.edit("Claims.csv", spaced, "D2", "cleared") == COMMITTED


@pytest.mark.parametrize(
    ("header", "fate"),
    [
        (HEAD, "large"),
        (["claim_id", *HEAD[1:]], "large"),
        (["Ref", *HEAD[1:]], UNCLEAR),
        ([*HEAD[:2], "State"], UNCLEAR),
    ],
)
def test_a_second_sheet_is_watched_though_hidden_or_spelt_otherwise(editor, header, fate):
    def book(status):
        return xlsx(HEAD, SMALL, Old=[header, ["C-2", 9000, status]], hidden=["Old"])

    editor.put("Claims.xlsx", book("open"))
    assert [editor.stage("Claims.xlsx", book(status)) for status in ("cleared", "waiting")] == [fate, COMMITTED]


def test_another_sheet_with_the_key_need_not_have_the_rules_column(editor):
    def book(phone, rate):
        head = ["Employee", "Shift", "Hourly rate"]
        return xlsx(head, Phones=[["Employee", "Phone"], ["E-1", phone]], Temps=[["No", *head[1:]], ["T", "day", rate]])

    editor.put("roster.xlsx", book(1, 20))
    assert [editor.stage("roster.xlsx", book(*cells)) for cells in ((1, 99), (2, 20))] == [UNCLEAR, COMMITTED]


def test_a_watched_cell_changes_through_its_formula(editor):
    rows = [[*HEAD, "Signed by", "Note"], ["C-2", 9000, '=IF(D2="","open","cleared")']]
    assert editor.edit("Claims.xlsx", rows, "D2", "bot") == UNCLEAR
    assert editor.edit("Claims.xlsx", rows, "E2", "called") == COMMITTED
    assert editor.edit("Claims.csv", PLAIN, "C3", "=CHAR(99)&D1") == UNCLEAR

    def roster(rate, shift):
        return xlsx(["Employee", "Shift", "Hourly rate"], ["E-1", shift, "=Rates!B1"], Rates=[["day", rate]])

    editor.put("roster.xlsx", roster(20, "day"))
    assert [editor.stage("roster.xlsx", roster(*new)) for new in ((99, "day"), (20, "night"))] == ["rates", COMMITTED]


def test_a_watched_cell_changes_through_a_merge(editor):
    rows = [*PLAIN, ["C-3", 5, "open"], ["C-4", 5]]
    assert editor.edit("Claims.xlsx", rows, "C2", "cleared", merges=["C2:C3"]) == "large"
    assert editor.edit("Claims.xlsx", rows, "C4", "cleared", merges=["C4:C5"]) == COMMITTED
    rows = [HEAD, ["C-1", 50, "cleared"], LARGE]
    editor.put("Claims.xlsx", xlsx(*rows))
    assert editor.stage("Claims.xlsx", xlsx(*rows, merges=["C2:C3"])) == "large"
    # LibreOffice can keep a cell's own value under the merge.
    covered = patched(xlsx(*rows), b"</sheetData>", b'</sheetData><mergeCells><mergeCell ref="C2:C3"/></mergeCells>')
    assert editor.stage("Claims.xlsx", covered) == UNCLEAR
    across = [["Claim id", "Amount", "Note", "Status"], ["C-2", 9000, "open"]]
    assert editor.edit("Claims.xlsx", across, "C2", "cleared", merges=["C2:D2"]) == "large"


def test_a_merged_key_holds_for_each_of_its_lines_and_a_merged_note_fills_no_column(editor):
    rows, merges = [HEAD, SMALL, [None, 9000, "open"], ["Not cleared yet"]], ["A2:A3", "A4:C4"]
    assert editor.edit("Claims.xlsx", rows, "C3", "cleared", merges=merges) == "large"
    assert editor.edit("Claims.xlsx", rows, "C2", "cleared", merges=merges) == COMMITTED
    [table] = read_tables(xlsx(*rows, merges=merges), "t.xlsx", key="Claim id")
    assert [(row["Claim id"], row["Amount"]) for row in table] == [("C-1", 50), ("C-1", 9000), (rows[3][0], None)]


@pytest.mark.parametrize("value", ["cle\u200bared", "\uff43leared", "cl_x0065_ared"])
def test_a_watched_value_is_matched_as_it_looks(editor, value):
    assert editor.edit("Claims.xlsx", PLAIN, "C3", value) == "large"


@pytest.mark.parametrize(
    ("name", "links"),
    [
        (unicodedata.normalize("NFD", "Ansprüche.xlsx"), {}),
        ("old/CLAIMS.XLSX", {}),
        ("Cla\u200bims.xlsx", {}),
        ("data/2026.xlsx", {"Claims.xlsx": "data/2026.xlsx"}),
        ("store/ab12", {"in/Claims.xlsx": "../now", "now": "{}/store/ab12"}),
        ("v1/open.xlsx", {"books": "v1", "v1/loop": ".."}),
    ],
)
def test_a_file_is_watched_under_each_of_its_names(editor, name, links):
    editor.put(name, b"")
    for link, target in links.items():
        (editor.workspace / link).parent.mkdir(exist_ok=True)
        (editor.workspace / link).symlink_to(target.format(editor.workspace))
    assert editor.edit(name, PLAIN, "C3", "cleared") == "large"
    assert editor.edit(name, PLAIN, "C2", "cleared") == COMMITTED


def test_a_link_on_the_way_to_a_watched_file_cannot_be_turned(editor):
    editor.put("v1/open.xlsx", xlsx(*PLAIN))
    editor.put("v2/open.xlsx", xlsx(*edited(PLAIN, "C3", "cleared")))
    (editor.workspace / "books").symlink_to("v1")
    assert editor.stage("books", link="v2") == UNCLEAR
    assert editor.stage("latest", link="v2") == COMMITTED


def test_a_route_on_files_follows_links_too(editor):
    editor.put("state", b"1")
    (editor.workspace / "db.lock").symlink_to("state")
    assert [editor.stage(name, b"2") for name in ("state", "other")] == ["raise", COMMITTED]


def test_a_write_to_a_hard_link_leaves_the_watched_file_as_it_was(editor):
    editor.put("Claims.csv", csv(*PLAIN))
    os.link(editor.workspace / "Claims.csv", editor.workspace / "twin.csv")
    assert editor.stage("twin.csv", csv(*edited(PLAIN, "C3", "cleared"))) == COMMITTED
    assert (editor.workspace / "Claims.csv").read_bytes() == csv(*PLAIN)


def test_a_watched_table_that_is_kept_in_another_format_is_unclear_and_an_export_is_not(editor):
    assert editor.edit("Unkeyed.xlsm", PLAIN, "C3", "cleared") == UNCLEAR
    editor.put("Unkeyed.xlsx", xlsx(*PLAIN))
    assert editor.edit("Unkeyed.csv", PLAIN, "C3", "cleared") == COMMITTED


def test_evidence_is_found_by_a_composed_name_and_is_never_missing_because_of_a_link(editor):
    editor.put(unicodedata.normalize("NFD", "Büro/Sperre.txt"), b"hold")
    (editor.workspace / "linked").symlink_to(unicodedata.normalize("NFD", "Büro"))
    files = Files(Workspace(editor.workspace, None, None))
    assert files.read("Büro/Sperre.txt") == b"hold" and not files.exists("Büro/other.txt")
    with pytest.raises(Unclear, match="symlink"):
        files.exists("linked/Sperre.txt")


def test_each_version_of_a_workbook_is_parsed_once_for_a_stage_and_then_forgotten(editor, monkeypatch):
    parsed, cells = [], workbook._cells
    monkeypatch.setattr(workbook, "_cells", lambda *arguments: parsed.append(arguments[1]) or cells(*arguments))
    (editor.workspace / "roster.xlsx").symlink_to("Claims.xlsx")  # So two routes watch it.
    rows = [[*HEAD, "Employee", "Hourly rate"], [*SMALL, "E-1", 20]]
    assert editor.edit("Claims.xlsx", rows, "C2", "cleared") == COMMITTED
    assert len(parsed) == 2
    read_tables((editor.workspace / "Claims.xlsx").read_bytes(), "Claims.xlsx")
    assert len(parsed) == 3


def test_a_stage_too_large_to_keep_in_memory_is_judged_the_same(editor, monkeypatch):
    monkeypatch.setattr("stopgo.parsers.memo.MOST_KEPT_CELLS", 1)
    assert [editor.edit("Claims.xlsx", PLAIN, cell, "cleared") for cell in ("C2", "C3")] == [COMMITTED, "large"]
