"""The cells that a reference in a formula stands for."""

import re

from stopgo.parsers.tables.cells import LAST_COLUMN, LAST_ROW, Area, column_number
from stopgo.parsers.tables.workbook import NamedTable

_CORNER = re.compile(r"\$?([A-Za-z]*)\$?(\d*)")
_PART = re.compile(r"\[((?:[^][']|'.)*+)\]")


def area_of(reference: str) -> Area:
    """The area of `B2`, `$B$2:C9`, `B:C` or `2:9`."""
    corners = [_CORNER.findall(corner)[0] for corner in reference.split(":")]
    columns = [column_number(name) for name, _ in corners if name] or [1, LAST_COLUMN]
    rows = [int(number) for _, number in corners if number] or [1, LAST_ROW]
    return Area(min(columns), min(rows), max(columns), max(rows))


def area_in_table(table: NamedTable, parts: str, row: int) -> Area | None:
    """The area of `Table[parts]` for a formula in this row. None if the table has no such part."""
    named = [part.casefold() for part in _PART.findall(parts) or [parts.removeprefix("@")] if part]
    columns = [re.sub("'(.)", r"\1", part) for part in named if not part.startswith("#")]
    sections = ["#this row"] if parts.startswith("@") else [part for part in named if part.startswith("#")]
    left, top, right, bottom = table.area
    data = range(top + table.header_rows, bottom - table.totals_rows + 1)
    rows_of = {
        "#all": range(top, bottom + 1),
        "#headers": range(top, data.start),
        "#data": data,
        "#totals": range(data.stop, bottom + 1),
        "#this row": range(row, row + 1) if row in data else None,
    }
    spans = [span for section in sections or ["#data"] if (span := rows_of.get(section))]
    if len(spans) < max(len(sections), 1) or not set(columns) <= set(table.columns):
        return None
    places = [left + table.columns.index(column) for column in columns] or [left, right]
    return Area(min(places), min(span[0] for span in spans), max(places), max(span[-1] for span in spans))
