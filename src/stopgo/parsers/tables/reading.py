"""From the bytes of a file to its tables."""

import unicodedata
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from typing import NamedTuple

from stopgo.core.errors import Unclear, did_you_mean
from stopgo.parsers.memo import remembered
from stopgo.parsers.tables.calculation import Calculator
from stopgo.parsers.tables.cells import Sheet, label
from stopgo.parsers.tables.delimited import read_delimited
from stopgo.parsers.tables.rows import Table
from stopgo.parsers.tables.table import table_of
from stopgo.parsers.tables.workbook import Workbook
from stopgo.parsers.untrusted import quoted

_WORKBOOKS = (".xlsx", ".xlsm")
_DELIMITED = (".csv", ".tsv")

Key = str | Sequence[str] | None


class Version(NamedTuple):
    """One version of a file: the titles of all its sheets, and the cells of those that were asked for."""

    titles: list[str]
    sheets: dict[str, Sheet]
    book: Workbook | None  # None for CSV, which has no formulas


def is_table(name: str) -> bool:
    return name.lower().endswith(_WORKBOOKS + _DELIMITED)


def read_tables(data: bytes, name: str, *, sheet: str | None = None, key: Key = None) -> list[Table]:
    """The sheets that match `sheet`, a name or a `*` pattern. With a key, only those that have its columns."""
    columns = key_columns(key)
    titles, sheets, _ = read_version(data, name, sheet, columns)
    if sheet is not None and not sheets:
        raise no_sheet(name, sheet, titles)
    tables = [table for each in sheets.values() if (table := table_of(each, columns, ())) is not None]
    if columns and not tables:
        raise no_key(name, columns, sheets.values())
    return tables


def key_columns(key: Key) -> tuple[str, ...]:
    return (key,) if isinstance(key, str) else tuple(key or ())


def read_version(data: bytes, name: str, sheet: str | None, key: Sequence[str]) -> Version:
    """A CSV file is one sheet, which always matches."""
    if name.lower().endswith(_DELIMITED):
        only = read_delimited(data, name, key)
        return Version([only.title], {only.title: only}, None)
    if not is_table(name):
        raise Unclear(f"{quoted(name)} is not a table. Tables end in {', '.join(_WORKBOOKS + _DELIMITED)}.")
    pattern = _sheet_name("*" if sheet is None else sheet).replace("[", "[[]").replace("?", "[?]")
    book = _read_workbook(data, name)
    wanted = [title for title in book.titles if fnmatchcase(_sheet_name(title), pattern)]
    return Version(book.titles, book.sheets(wanted), book)


@remembered
def _read_workbook(data: bytes, name: str) -> Workbook:
    return Workbook(data, name, Calculator)


def _sheet_name(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text.casefold()).split())


def no_sheet(name: str, sheet: str, names: Iterable[str]) -> Unclear:
    return Unclear(f"{quoted(name)} has no sheet {quoted(sheet)}.{did_you_mean(sheet, names)}")


def no_key(name: str, key: Sequence[str], sheets: Iterable[Sheet]) -> Unclear:
    top = (cell for sheet in sheets for line in islice(sheet.grid.values(), 10) for cell in line.values())
    seen = {text for cell in islice(top, 2_000) if len(text := label(cell)) <= 80 and text.isprintable()}
    missing = next((column for column in key if column not in seen), key[0])
    # Only a near miss is named: a list of what is there could show the file's data.
    hint = did_you_mean(missing, seen - {missing})
    return Unclear(
        f"{quoted(name)} has no header with the key {', '.join(map(quoted, key))}."
        + (hint if hint.endswith("?") else "")
    )
