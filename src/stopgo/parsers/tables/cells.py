"""Cells and sheets, and how two cells are compared."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from functools import cache, cached_property
from typing import NamedTuple

from stopgo.core.text import is_hidden

Value = str | Decimal | bool | date | datetime | None

MOST_CELLS = 500_000
LAST_COLUMN = 16_384
LAST_ROW = 1_048_576

# Text that is certainly a number. It excludes 00610, which is a code, and 1.500, which is 1500 in many countries.
_NUMBER = re.compile(r"(?!-?[1-9][0-9]{0,2}\.[0-9]{2}0\Z)-?(?:0|[1-9][0-9]{0,40})(?:\.[0-9]{1,40})?")
_JOINERS = re.compile(r"[-_.:*\u2010-\u2015]")
# Strings and references to other sheets are matched only so that they are skipped.
_REFERENCE = re.compile(r""""[^"]*+"?|'[^']*+'?|![\w$:]++|(?<![\w$.])(\$?[A-Z]{1,3})([0-9]{1,7})(?![\w(!])""")


class Address(NamedTuple):
    """Where a cell is in its workbook."""

    sheet: str
    row: int
    column: int


@dataclass(frozen=True, slots=True)
class Source:
    """How to compute a formula's cell. All are equal, so that cells of two versions compare by their content."""

    compute: Callable[[Address], object] = field(compare=False)
    address: Address = field(compare=False)
    as_formatted: Callable[[object], Value] = field(compare=False)  # The cell's format can make a number a date.


class Cell(NamedTuple):
    """One cell's value, and its formula if it has one."""

    value: Value  # For a formula, the result that was saved with it, which may be stale or forged
    formula: str | None = None
    computed: bool = True  # False for a formula that was saved without its result
    logical: bool = False  # Python treats True as equal to 1, so this keeps such cells apart.
    merged: bool = False  # The value is that of a merged range which starts in another cell.
    covered: Value = None  # What the cell itself still holds under that range
    source: Source | None = None


class Area(NamedTuple):
    """A rectangle of cells, with both ends included."""

    left: int
    top: int
    right: int
    bottom: int


Line = dict[int, Cell]  # by column, from 1; empty cells are left out
Grid = dict[int, Line]  # by row number, ascending; empty rows are left out


@dataclass(frozen=True, eq=False)
class Sheet:
    """The cells of a sheet, before its headers have been found."""

    title: str
    grid: Grid
    merges: tuple[Area, ...] = ()
    exact: Grid = field(default_factory=dict)  # The cells that `grid` simplifies: untrimmed text, times and errors
    has_hidden_rows: bool = False

    @cached_property
    def inputs(self) -> Grid:
        """The cells as a formula reads them."""
        if not self.exact:
            return self.grid
        lines = {row: self.grid.get(row, {}) | self.exact.get(row, {}) for row in sorted(self.grid | self.exact)}
        return {row: dict(sorted(line.items())) for row, line in lines.items()}

    @cached_property
    def subtotals(self) -> list[tuple[int, int]]:
        """The row and column of each formula that calls SUBTOTAL."""
        cells = ((row, column, cell) for row, line in self.grid.items() for column, cell in line.items())
        return [(row, column) for row, column, cell in cells if "SUBTOTAL(" in (cell.formula or "").upper()]

    @cached_property
    def places(self) -> Mapping[str, list[tuple[int, int]]]:
        """The row and column of each cell that could be a name, by its `spelling`."""
        places = defaultdict(list)
        spelt = cache(spelling)
        for number, line in self.grid.items():
            for column, cell in line.items():
                if isinstance(cell.value, str) and cell.formula is None:
                    places[spelt(cell.value)].append((number, column))
        return dict(places)


def tidy(text: str) -> str:
    """Removes the differences in spaces that nobody can see in a cell."""
    return text.replace("\xa0", " ").strip()


def comparable(value: Value) -> Hashable:
    """A value in a form that stays the same when the file is saved again."""
    if isinstance(value, bool):
        return ("bool", value)  # Python treats True as equal to 1.
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        return Decimal(value)
    return value


def content(cell: Cell, row: int | None = None) -> Hashable:
    """The part of a cell that is compared. Given the row's number, a formula's references are made relative to it."""
    if cell.covered is not None:
        return (content(cell._replace(covered=None), row), comparable(cell.covered))
    if cell.formula is None:
        return comparable(cell.value)
    if row is None:
        return ("formula", cell.formula)
    return ("formula", _REFERENCE.sub(lambda at: f"{at[1]}\0{int(at[2]) - row}\0" if at[1] else at[0], cell.formula))


def folded(text: str) -> str:
    """A name or key without its case, spaces and hidden characters."""
    text = "".join(unicodedata.normalize("NFKC", text).casefold().split())
    return text if text.isascii() and text.isprintable() else "".join(c for c in text if not is_hidden(c))


def spelling(name: str) -> str:
    """A name without case, spaces or punctuation, so that `Hourly rate`, `HOURLY_RATE` and `Hourly rate:` are equal."""
    plain = folded(name)
    return plain if plain.isalnum() else _JOINERS.sub("", plain) or plain


def label(cell: Cell) -> str:
    """A header cell as a column's name."""
    return " ".join(str(cell.value if cell.formula is None else cell.formula).split())


def letters(column: int) -> str:
    name = ""
    while column:
        column, rest = divmod(column - 1, 26)
        name = chr(ord("A") + rest) + name
    return name


def column_number(name: str) -> int:
    number = 0
    for letter in name.upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number
