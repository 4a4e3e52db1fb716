"""The changed columns of a row, and whether one of them may be a column that the policy spells differently."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

from stopgo.core.errors import Unclear, did_you_mean
from stopgo.parsers.tables.cells import Sheet, letters, spelling
from stopgo.parsers.tables.header import runs_of
from stopgo.parsers.tables.rows import Row, Table
from stopgo.parsers.untrusted import quoted

_RESEMBLANCE = 0.8


@dataclass(frozen=True)
class Layout:
    """A table, with the sheet that it was read from and the other watched tables of its file."""

    sheet: Sheet
    table: Table
    watched: Sequence[Table]

    def may_be(self, row: Row, column: str, wanted: str) -> bool:
        """Whether a column that goes by another name may be the wanted one."""
        name = spelling(wanted)
        own = set(map(spelling, row.header))
        if self._is_labelled(row, column, name):
            return True
        if name in own:
            return False
        holders = [(sheet, names) for sheet, names in self._headers if name in names]
        if not holders or _resembles(spelling(column), name):
            return True
        keys = set(map(spelling, self.table.key))
        return any(
            spelling(column) not in names and (sheet == row.sheet or are_alike(own - keys, names - keys))
            for sheet, names in holders
        )

    def is_outside(self, row: Row, column: str, wanted: str) -> bool:
        """Whether the cell has no name, or stands past an empty column in what may be a table of its own."""
        if column not in row.header:
            return row.number > self.table.headers[0].number or len(row.cells) > 2
        runs = runs_of(sorted(row.header.values()))
        home = next(run for run in runs if self._key_position(row) in run)
        run = next(run for run in runs if row.position(column) in run)
        if run is home or len(run) == 1:
            return False
        # An empty column may be only a spacer. It separates two tables if one side has rows that the other lacks.
        lines = (self.sheet.grid[each.number].keys() for each in self.table)
        return column != wanted or any(line.isdisjoint(home) and not line.isdisjoint(run) for line in lines)

    def _key_position(self, row: Row) -> int:
        return next((row.header[name] for name in self.table.key if name in row.header), min(row.header.values()))

    def _is_labelled(self, row: Row, column: str, name: str) -> bool:
        """Whether the name stands over the cell, in a row that was not taken for a header."""
        above = bisect_right(self._starts, row.number)
        since = self._starts[above - 1] if above and column in row.header else 0
        position = row.position(column)
        return any(at == position and since < number < row.number for number, at in self.sheet.places.get(name, ()))

    @cached_property
    def _starts(self) -> list[int]:
        return [header.number for header in self.table.headers]

    @cached_property
    def _headers(self) -> set[tuple[str, frozenset[str]]]:
        return {(row.sheet, frozenset(map(spelling, row.header))) for table in self.watched for row in table.headers}


class Columns(frozenset[str]):
    """The names of a row's changed columns.

    `in` accepts any spelling of a name, and raises Unclear if False could be the wrong answer.
    """

    row: Row | None = None
    layout: Layout | None = None

    def check(self, wanted: str, known: Collection[str] = ()) -> None:
        """Raise Unclear if a changed column, other than the `known` ones, may be the wanted one."""
        if self.row is None or self.layout is None:
            return
        settled = set(map(spelling, (wanted, *known, *self.layout.table.key)))
        for column in sorted(self):
            if spelling(column) not in settled and column in self.row and self.layout.may_be(self.row, column, wanted):
                raise ambiguous_column(self.row, column, wanted)

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str):
            return False
        if super().__contains__(name):
            return True
        if self.row is not None and name in self.row:
            self.check(name)
            return False
        if spelling(name) in map(spelling, self):
            return True
        self.check(name)
        return False

    def __and__(self, names: AbstractSet[object]) -> frozenset[str]:
        return self.intersection(names)

    def intersection(self, *others: Iterable[object]) -> frozenset[str]:
        asked = [frozenset(name for name in names if isinstance(name, str) and name in self) for names in others]
        return frozenset.intersection(*asked) if asked else frozenset(self)

    def isdisjoint(self, names: Iterable[object]) -> bool:
        return not self.intersection(names)

    def issuperset(self, names: Iterable[object]) -> bool:
        return all(name in self for name in names)

    __ge__ = issuperset

    def __reduce__(self) -> tuple[Callable[..., frozenset[str]], tuple[list[str]]]:
        return frozenset, (list(self),)  # So that a copy does not include the whole workbook.

    def __repr__(self) -> str:
        return repr(frozenset(self))


def ambiguous_column(row: Row, column: str, wanted: str) -> Unclear:
    """The error for a changed cell that may or may not be in the wanted column."""
    place = f"Cell {letters(row.position(column))}{row.number} of sheet {quoted(row.sheet)} changed"
    if column == wanted:
        return Unclear(f"{place}, and may belong to another table than its row. Give each table a sheet of its own.")
    return Unclear(
        f"{place} under {quoted(column)}, which may be the column that the policy calls {quoted(wanted)}."
        f"{'' if wanted in row else did_you_mean(wanted, row.header)} Give the column one name in the sheet and the "
        "policy, or narrow the route with sheet=."
    )


def are_alike(names: AbstractSet[str], others: AbstractSet[str]) -> bool:
    """Whether two headers share half the names of the longer one."""
    return 2 * len(names & others) >= max(len(names), len(others))


def _resembles(name: str, other: str) -> bool:
    return name in other or other in name or SequenceMatcher(None, name[:80], other[:80]).ratio() >= _RESEMBLANCE
