"""From a sheet to a table: each cell is named by the header that it stands under."""

import re
from collections import Counter

from stopgo.core.errors import Unclear
from stopgo.parsers.memo import remembered
from stopgo.parsers.tables.cells import Grid, Line, Sheet, folded, label, letters, spelling
from stopgo.parsers.tables.header import header_rows
from stopgo.parsers.tables.merges import header_labels, with_merges
from stopgo.parsers.tables.rows import Row, Table
from stopgo.parsers.untrusted import at_most, quoted

MOST_TABLES = 5_000
_PANDAS_BLANK = re.compile(r"Unnamed: \d+")


@remembered
def table_of(sheet: Sheet, key: tuple[str, ...], expected: tuple[str, ...]) -> Table | None:
    """The sheet's table, or None if it lacks the key. `expected` holds the header's names in the earlier version."""
    title = sheet.title
    grid = _without_filler(sheet.grid)
    numbers = [number for number in header_rows(sheet, grid, key, expected) if number in grid]
    if not numbers:
        return None if key else Table(title, (), ())
    at_most(len(numbers), MOST_TABLES, "tables", title)
    first = numbers[0]
    starts = set(numbers)
    labels, last = header_labels(sheet, grid, first, key)
    names = _names(title, labels, strict=bool(key))
    header = top = {name: column for column, name in names.items()}
    spelt = {spelling(name): name for name in top} | {folded(name): name for name in top}
    keys = tuple(spelt.get(folded(column)) or spelt.get(spelling(column), "") for column in key)
    if "" in keys:
        raise Unclear(f"Sheet {quoted(title)} has several columns under its key in row {first}. Name one as the key.")
    columns = dict.fromkeys(top)
    above = []
    rows = []
    headers = [_row(title, first, grid[first], {}, top)]
    for number, line in with_merges(sheet, grid, numbers).items():
        if number <= last:
            # The lower rows of a header are kept, so that a change of them is seen.
            if number != first:
                above.append(_row(title, number, grid[number], {}, top))
            continue
        if number in starts:
            labels, _ = header_labels(sheet, grid, number, key)
            names = _later_names(_names(title, labels, strict=bool(key)), spelt, {name: top[name] for name in keys})
            header = {name: column for column, name in names.items()}
            columns |= dict.fromkeys(header)
        rows.append(_row(title, number, line, names, header))
        if number in starts:
            headers.append(rows[-1])
    return Table(title, tuple(columns), tuple(rows), key=keys, above=tuple(above), headers=tuple(headers))


def _row(sheet: str, number: int, line: Line, names: dict[int, str], header: dict[str, int]) -> Row:
    return Row(sheet, number, header, {names.get(at) or _unnamed(at, header): cell for at, cell in line.items()})


def _later_names(names: dict[int, str], spelt: dict[str, str], key: dict[str, int]) -> dict[int, str]:
    """The names of a lower table, spelt as in the first.

    If it lacks the key, the column under the key gets that name.
    """
    for column, name in names.items():
        if (known := spelt.get(spelling(name), name)) not in names.values():
            names[column] = known
    for name, column in key.items():
        if name not in names.values() and names.get(column) not in spelt.values():
            names[column] = name
    return names


def _without_filler(grid: Grid) -> Grid:
    """pandas writes `Unnamed: 3` into the empty cells of the first row."""
    first = {at: cell for at, cell in grid.get(1, {}).items() if not _PANDAS_BLANK.fullmatch(label(cell))}
    return {number: kept for number, line in grid.items() if (kept := first if number == 1 else line)}


def _names(sheet: str, labels: dict[int, str], *, strict: bool) -> dict[int, str]:
    names = dict(labels)
    counts = Counter(map(folded, names.values()))
    taken = set(names.values())
    for column, name in names.items():
        if counts[folded(name)] > 1:
            if strict:
                raise Unclear(
                    f"Sheet {quoted(sheet)} has the column {quoted(name)} twice. Rename one, or give each table a "
                    "sheet of its own."
                )
            # Neither keeps the plain name, so reading it is Unclear.
            names[column] = f"{name} ({letters(column)})"
            while names[column] in taken:
                names[column] += "'"
    return names


def _unnamed(column: int, header: dict[str, int]) -> str:
    name = f"column {letters(column)}"
    while name in header:
        name += "'"
    return name
