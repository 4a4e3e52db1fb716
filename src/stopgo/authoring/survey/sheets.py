"""Finds the tables on a file's sheets, and tells their records from their totals and notes."""

import glob
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from statistics import median

from stopgo.authoring.survey.dropdowns import Dropdown, dropdowns_of
from stopgo.authoring.survey.values import Unread
from stopgo.core.errors import Unclear
from stopgo.office.values import text_of
from stopgo.parsers.tables import Row, Table
from stopgo.parsers.tables.cells import Sheet, letters
from stopgo.parsers.tables.reading import read_version
from stopgo.parsers.tables.table import table_of

_TOTAL = re.compile(r"(?:grand |sub-?)?totals?\b", re.IGNORECASE)
_LABEL = re.compile(r"\D{1,40}:")
_NO_NAME = re.compile(r"[\W\d]*|=.*|.{80,}")
_DATA = re.compile(r"\S+@\S+\.\w+|(?!20\d\d$)\S*\d{3}\S*")


@dataclass(frozen=True)
class SheetTable:
    """The rows of one sheet that stand under the same header."""

    path: str
    sheet: str
    columns: tuple[str, ...]
    rows: tuple[Row, ...]
    """The records."""
    others: tuple[Row, ...]
    """Totals, notes, and spare rows that hold only formulas."""
    dropdowns: dict[str, Dropdown]
    shares_sheet: bool = False

    @property
    def place(self) -> str:
        return place_of(self.path, self.sheet)


def place_of(path: str, sheet: str) -> str:
    return f"{path}, sheet {sheet}" if path.lower().endswith((".xlsx", ".xlsm")) else path


def tables_in(path: str, data: bytes) -> Iterator[SheetTable | Unread]:
    """Raises Unclear if the file cannot be read at all."""
    version = read_version(data, path, None, ())
    for title, sheet in version.sheets.items():
        try:
            dropdowns = dropdowns_of(version.book, path, title) if version.book else []
            found = list(_on_sheet(path, sheet, dropdowns))
        except Unclear as error:
            yield Unread(place_of(path, title), str(error))
            continue
        if not found:
            cause = "It has no row of column names, so it is taken for notes." if sheet.grid else "It is empty."
            yield Unread(place_of(path, title), cause)
        yield from (replace(each, shares_sheet=len(found) > 1) for each in found)


def skip_patterns(tables: Sequence[SheetTable], keys: Sequence[str]) -> list[str]:
    """For totals and for labels such as `Checked by:`. None of them fits a record's key."""
    patterns = {}
    for label in (_label(row) for table in tables for row in table.others):
        total = _TOTAL.match(label)
        choices = [f"{total[0]}*", glob.escape(total[0])] if total else []
        if _LABEL.fullmatch(label):
            choices.append(glob.escape(label))
        for pattern in choices:
            if _fits(pattern, label) and not any(_fits(pattern, key) for key in keys):
                patterns[pattern.casefold()] = pattern
                break
    return list(patterns.values())


def _fits(pattern: str, text: str) -> bool:
    return fnmatchcase(text.casefold(), pattern.casefold())


def _on_sheet(path: str, sheet: Sheet, dropdowns: list[Dropdown]) -> Iterator[SheetTable]:
    table = table_of(sheet, (), ())
    if table is None or not table.headers:
        return
    # The reader starts at the widest table, so a narrower one may stand above it, among the titles.
    top = table.headers[0].number
    above = table_of(replace(sheet, grid={row: line for row, line in sheet.grid.items() if row < top}), (), ())
    if above and len(above.columns) > 2:
        yield from _under_headers(path, above, dropdowns)
    yield from _under_headers(path, table, dropdowns)


def _under_headers(path: str, table: Table, dropdowns: list[Dropdown]) -> Iterator[SheetTable]:
    headers = {tuple(row.header): row for row in table.headers}
    numbers = {row.number for row in table.headers}
    for columns, header in headers.items():
        rows = [row for row in table if tuple(row.header) == columns and row.number not in numbers]
        if not _is_header(columns, rows):
            continue
        usual = median([len(row.cells) for row in rows] or [0])
        records = tuple(row for row in rows if _is_record(row, usual))
        kept = {row.number for row in records}
        last = records[-1].number if records else header.number + 1
        lists = {
            name: each
            for name, column in header.header.items()
            for each in dropdowns
            if each.area.left <= column <= each.area.right and each.area.top <= last <= each.area.bottom
        }
        yield SheetTable(path, table.sheet, columns, records, tuple(r for r in rows if r.number not in kept), lists)


def _is_header(names: Sequence[str], rows: Sequence[Row]) -> bool:
    """A first row of data, taken for a header, would be printed."""
    is_label_and_value = len(names) == 2 and names[0].endswith(":")
    if is_label_and_value or 2 * sum(not _NO_NAME.fullmatch(name) for name in names) <= len(names):
        return False
    if len(names) == 1:
        return len(rows) > 2 and all(len(_label(row).split()) < 5 for row in rows)
    # A year may head a column of amounts, but an id or an address does not head more of its own shape.
    below = ((name, text_of(row.cells[name].value)) for row in rows[:1] for name in names if name in row.cells)
    return not any(_DATA.fullmatch(name) and _shape(name) == _shape(text) for name, text in below)


def _shape(text: str) -> str:
    return "@" if "@" in text else re.sub(r"\d", "0", text)


def _is_record(row: Row, usual: float) -> bool:
    """`usual` is how many cells a row of its table fills."""
    typed = [cell for cell in row.cells.values() if not cell.formula]
    label = _label(row)
    if not typed or _LABEL.fullmatch(label) or any(_sums_its_column(row, name) for name in row.formulas):
        return False
    if _TOTAL.match(label):  # A company may be called Total Office Supply.
        texts = [cell for cell in typed if re.search(r"[^\W\d]", text_of(cell.value))]
        return not (_TOTAL.fullmatch(label) or (len(texts) == 1 and len(row.cells) < usual))
    return len(row.cells) > 1 or usual < 3


def _sums_its_column(row: Row, name: str) -> bool:
    column = letters(row.position(name))
    own_range = rf"=(?:SUM|SUBTOTAL|AVERAGE|COUNTA?)\((?:\d+,)?\$?{column}\$?\d+(?::\$?{column}\$?\d+)?\)"
    return bool(re.fullmatch(own_range, row.formulas[name], re.IGNORECASE))


def _label(row: Row) -> str:
    return next((text_of(cell.value) for cell in row.cells.values() if not cell.formula), "")
