"""Find a sheet's header, and name its cells by it."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from stopgo.core.errors import Unclear
from stopgo.facts.tables.cells import Grid, Line, folded, label, letters
from stopgo.facts.tables.rows import Row, Table
from stopgo.facts.untrusted import quoted

_SEARCHED_ROWS = 100
_PANDAS_BLANK = re.compile(r"Unnamed: \d+")
_WORDLESS = re.compile(r"[\W\d]*")


def table_of(sheet: str, grid: Grid, key: Sequence[str], expected: Sequence[str] = ()) -> Table | None:
    """None if the sheet lacks the key. `expected` are the columns that the sheet had before."""
    grid = _without_filler(grid)
    if key:
        numbers = _naming(grid, key)
        if not numbers:
            return None
        numbers.sort(key=lambda number: -len(grid[number]))  # A line in a title block may name the key too.
    else:
        numbers = (expected and _naming(grid, expected)[:1]) or _by_structure(grid)
    if not numbers:
        return Table(sheet, (), ())
    first = numbers[0]
    names = _names(sheet, grid[first], strict=bool(key))
    header = {name: column for column, name in names.items()}

    def row(number: int, named: dict[int, str]) -> Row:
        cells = {named.get(at) or _unnamed(at, header): cell for at, cell in grid[number].items()}
        return Row(sheet, number, header, cells)

    spelt = {folded(name): name for name in header}
    return Table(
        sheet,
        tuple(header),
        tuple(row(number, names) for number in grid if number > first),
        key=tuple(spelt[folded(column)] for column in key),
        above=tuple(row(number, {}) for number in grid if number < first),
        headers=tuple(row(number, {}) for number in numbers),
    )


def _without_filler(grid: Grid) -> Grid:
    """pandas writes `Unnamed: 3` into the empty cells of the first row."""
    first = {at: cell for at, cell in grid.get(1, {}).items() if not _PANDAS_BLANK.fullmatch(label(cell))}
    return {number: kept for number, line in grid.items() if (kept := first if number == 1 else line)}


def _naming(grid: Grid, columns: Sequence[str]) -> list[int]:
    wanted = {folded(column) for column in columns}
    return [number for number, line in grid.items() if wanted <= {folded(label(cell)) for cell in line.values()}]


def _by_structure(grid: Grid) -> list[int]:
    """The first row that is about as wide as the table, unless it is a note over a wider row of names."""
    top = dict(islice(grid.items(), _SEARCHED_ROWS))
    widest = max(map(len, top.values()), default=0)
    wide = [number for number, line in top.items() if len(line) * 2 > widest]
    if not wide:
        return []
    first = wide[0]
    wider = next((number for number in wide if len(top[number]) > len(top[first])), None)
    if wider is not None and _all_words(top[wider]):
        set_apart = wider - 1 not in top
        if set_apart or not _all_words(top[first]):
            return [wider]
    return [first]


def _all_words(line: Line) -> bool:
    return all(isinstance(c.value, str) and not c.formula and not _WORDLESS.fullmatch(c.value) for c in line.values())


def _names(sheet: str, line: Line, *, strict: bool) -> dict[int, str]:
    names = {column: label(cell) for column, cell in line.items()}
    counts = Counter(map(folded, names.values()))
    taken = set(names.values())
    for column, name in names.items():
        if counts[folded(name)] > 1:
            if strict:
                raise Unclear(f"Sheet {quoted(sheet)} has the column {quoted(name)} twice. Rename one.")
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
