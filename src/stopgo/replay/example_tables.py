"""Writes and edits the CSV and XLSX tables of examples."""

import csv
import io
from collections.abc import Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any

from stopgo.core.errors import StopgoError, did_you_mean
from stopgo.office.tables import cell, header_for
from stopgo.office.values import text_of
from stopgo.parsers.tables import Row, Table, is_table, read_tables
from stopgo.parsers.tables.delimited import read_delimited
from stopgo.parsers.untrusted import extra

Rows = list[list[Any]]
Writes = dict[tuple[int, int], Any]
"""New values by row and column, each counted from 1."""


def new_table(name: str, content: str | Rows | Mapping[str, Rows]) -> bytes:
    if not is_table(name) or isinstance(content, str):
        raise StopgoError(f"`{name}`: give a list of rows for an XLSX file, either for a CSV file, or else a text.")
    if _is_delimited(name):
        if isinstance(content, Mapping):
            raise StopgoError(f"`{name}` has no sheets. Give a list of rows.")
        return _delimited(name, content)
    book = extra("openpyxl").Workbook()
    book.remove(book.active)
    for title, rows in (content or {"Sheet1": []}).items() if isinstance(content, Mapping) else [("Sheet1", content)]:
        try:
            sheet = book.create_sheet(title)
        except ValueError as error:
            raise StopgoError(f"`{name}` cannot have a sheet `{title}`: {error}.") from None
        for number, row in enumerate(rows, 1):
            _set_cells(sheet, {(number, column): value for column, value in enumerate(row, 1)})
    return _saved(book)


def edited_table(
    data: bytes, name: str, sheet: str | None, where: Mapping[str, Any] | None, cells: Mapping[str, Any] | None
) -> bytes:
    """Sets the cells of the row that `where` picks. With no `where` it adds a row, and with no `cells` removes one."""
    key = list(where) if where else list(cells or ())[:1]
    tables = read_tables(data, name, sheet=sheet, key=key)
    if where:
        row = _only_row(tables, name, where)
        number = row.number
    elif len(tables) == 1:
        row = (tables[0].headers + tables[0].rows)[-1]
        number = max(each.number for each in (row, *tables[0].above)) + 1
    else:
        raise StopgoError(f"`{name}` has {len(tables)} sheets with the column `{key[0]}`. Name one with `sheet`.")
    if cells:
        writes = {(number, _position(row, name, column)): value for column, value in cells.items()}
    else:
        # The row is emptied in place. Moving the rows below it up would break their formulas.
        writes = {(number, row.position(column)): "" for column in row.cells}
    if where and cells and all(_holds(row, column, value) for column, value in cells.items()):
        raise StopgoError("The row already has these values, so no rule would see the edit.")
    return with_cells(data, name, key, {row.sheet: writes})


def with_cells(data: bytes, name: str, key: list[str], writes: Mapping[str, Writes]) -> bytes:
    """The file with these cells of each sheet set. An empty text clears a cell."""
    if _is_delimited(name):
        return _edited_delimited(data, name, key, {at: value for each in writes.values() for at, value in each.items()})
    book = extra("openpyxl").load_workbook(io.BytesIO(data))
    for title, cells in writes.items():
        _set_cells(book[title] if title in book else book.create_sheet(title), cells)
    return _saved(book)


def _only_row(tables: Iterable[Table], name: str, where: Mapping[str, Any]) -> Row:
    wanted = [text_of(value) for value in where.values()]
    rows = [(row, [text_of(cell(row, column)) for column in where]) for table in tables for row in table]
    found = [row for row, values in rows if values == wanted]
    if len(found) == 1:
        return found[0]
    shown = ", ".join(f"{column} = {value}" for column, value in zip(where, wanted, strict=True))
    if found:
        raise StopgoError(f"`{name}` has {len(found)} rows with {shown}. Give more columns, or `sheet`.")
    hint = did_you_mean(", ".join(wanted), {", ".join(values) for _, values in rows})
    raise StopgoError(f"`{name}` has no row with {shown}.{hint}")


def _position(row: Row, name: str, column: str) -> int:
    header = header_for(row, column)
    if header not in row.header:
        raise StopgoError(f"`{name}` has no column `{column}`.{did_you_mean(column, row.header)}")
    return row.header[header]


def _edited_delimited(data: bytes, name: str, key: list[str], writes: Writes) -> bytes:
    grid = read_delimited(data, name, key).grid
    old = {(number, column): each.value for number, line in grid.items() for column, each in line.items()}
    values = old | writes
    height, width = (max(numbers) for numbers in zip(*values, strict=True))
    rows = [[values.get((row, column), "") for column in range(1, width + 1)] for row in range(1, height + 1)]
    return _delimited(name, rows)


def _delimited(name: str, rows: Rows) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t" if name.lower().endswith(".tsv") else ",", lineterminator="\n")
    writer.writerows([_checked(value) for value in row] for row in rows)
    return text.getvalue().encode()


def _set_cells(sheet: Any, writes: Writes) -> None:
    illegal = extra("openpyxl.utils.exceptions").IllegalCharacterError
    for (row, column), value in writes.items():
        try:
            sheet.cell(row, column).value = _checked(value)
        except (illegal, AttributeError):  # A part of a merged range has no value to set.
            raise StopgoError(f"The cell in row {row} and column {column} cannot take {value!r}.") from None


def _holds(row: Row, column: str, value: Any) -> bool:
    held = row.cells.get(header_for(row, column))
    return text_of(held and (held.formula or held.value)) == text_of(value)


def _checked(value: Any) -> Any:
    is_odd_number = isinstance(value, Decimal) and not value.is_finite()
    if isinstance(value, list | dict) or is_odd_number or (isinstance(value, datetime) and value.tzinfo):
        raise StopgoError(f"A cell holds a text, a number, true or false, or a date with no zone, and not {value}.")
    return None if value == "" else value


def _is_delimited(name: str) -> bool:
    return name.lower().endswith((".csv", ".tsv"))


def _saved(book: Any) -> bytes:
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()
