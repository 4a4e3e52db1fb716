"""Find the rows of a sheet that are headers."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby, islice

from stopgo.core.errors import Unclear
from stopgo.parsers.tables.cells import Cell, Grid, Line, Sheet, label, letters, spelling
from stopgo.parsers.untrusted import quoted

_SEARCHED_ROWS = 100
_WORDLESS = re.compile(r"[\W\d]*")


def header_rows(sheet: Sheet, grid: Grid, key: Sequence[str], expected: Sequence[str]) -> list[int]:
    """The first table's header, then those of any tables below it. Empty if the sheet lacks the key."""
    if not key:
        first = (expected and _naming(sheet, expected)[:1]) or _by_structure(grid)
        return [*first, *_below(sheet, grid, first[0], key)] if first else []
    naming = _naming(sheet, key)
    if not naming:
        return []
    # A line in a title block may name the key too, and so may a value.
    worded = [number for number in naming if len(grid[number]) > 2 and _all_words(grid[number])]
    widest = max(naming[:1] + worded if worded else naming, key=lambda number: len(grid[number]))
    names = _spellings(grid[widest])
    top = next(number for number in naming if number == widest or len(_spellings(grid[number]) & names) > 1)
    return sorted({top, widest, *_below(sheet, grid, top, key)})


def runs_of(columns: Sequence[int]) -> list[list[int]]:
    """Splits ascending column numbers into groups of adjacent columns."""
    return [[at for _, at in run] for _, run in groupby(enumerate(columns), lambda pair: pair[1] - pair[0])]


def _naming(sheet: Sheet, columns: Sequence[str]) -> list[int]:
    wanted = {spelling(column) for column in columns}
    if rows := [{number for number, _ in sheet.places[name]} for name in wanted if name in sheet.places]:
        numbers = sorted(set.intersection(*rows))
    else:  # A name that is a number or a date is not among the places.
        numbers = list(islice(sheet.grid, _SEARCHED_ROWS))
    return [number for number in numbers if wanted <= _spellings(sheet.grid[number])]


def _below(sheet: Sheet, grid: Grid, first: int, key: Sequence[str]) -> list[int]:
    """The headers of the tables under the first one."""
    header = grid[first]
    names = _spellings(header)
    keys = {spelling(column) for column in key}
    key_places = {(column, name) for column, cell in header.items() if (name := spelling(label(cell))) in keys}
    repeats = Counter(number for name in names for number in {row for row, _ in sheet.places.get(name, ())})
    values: dict[int, set[Cell]] = defaultdict(set)  # The values of the first rows, by column.
    found: list[int] = []
    for number, line in grid.items():
        if number <= first:
            continue
        shared = repeats[number]
        set_apart = len(grid.get(number - 1, ())) <= 1 < len(line) and number + 1 in grid and bool(values)
        if shared > 1 and _is_beside(sheet, number, grid[found[-1]] if found else header, names, keys):
            continue
        if (
            (shared > 1 and 2 * shared >= len(line))
            or (shared and keys and all(at in line and spelling(label(line[at])) == name for at, name in key_places))
            or (set_apart and _all_words(line) and _starts_a_table(line, header, shared, values))
        ):
            found.append(number)
        elif number - first <= _SEARCHED_ROWS and not found:
            for column, cell in line.items():
                values[column].add(cell)
    return found


def _is_beside(sheet: Sheet, number: int, header: Line, names: set[str], keys: set[str]) -> bool:
    """Whether this row is both a row of one table and the header of another beside it."""
    line = sheet.grid[number]
    if line.keys().isdisjoint(header):
        return False
    for run in runs_of(list(line)):
        spelt = _spellings({column: line[column] for column in run})
        if header.keys().isdisjoint(run) and len(spelt & names) > 1:
            if keys and keys <= spelt:
                raise Unclear(
                    f"Sheet {quoted(sheet.title)} has tables side by side: another starts at "
                    f"{letters(run[0])}{number}. Give each a sheet of its own."
                )
            return True
    return False


def _starts_a_table(line: Line, header: Line, shared: int, values: dict[int, set[Cell]]) -> bool:
    """Whether a row of words after a gap or title is a new header.

    It is if it repeats a column's name, or if it is wide and has words in a column of numbers.
    """
    if any(cell in values.get(column, ()) for column, cell in line.items()):
        return False
    over_numbers = any(column in values and not any(map(_is_word, values[column])) for column in line)
    return shared > 0 or (over_numbers and len(line) > max(2, len(header) // 2))


def _spellings(line: Line) -> set[str]:
    return {spelling(label(cell)) for cell in line.values()}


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
    return all(map(_is_word, line.values()))


def _is_word(cell: Cell) -> bool:
    return isinstance(cell.value, str) and not cell.formula and not _WORDLESS.fullmatch(cell.value)
