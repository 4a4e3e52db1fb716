"""Rows and tables, as a route sees them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType

from stopgo.core.errors import Unclear, did_you_mean
from stopgo.parsers.tables.cells import Cell, Value, column_number
from stopgo.parsers.tables.results import checked_result
from stopgo.parsers.untrusted import quoted


class Row(Mapping[str, Value]):
    """A row's values, by column name. A missing column raises Unclear, even from `get`, as it may have been renamed."""

    __slots__ = ("_cells", "_header", "_number", "_sheet")

    def __init__(self, sheet: str, number: int, header: Mapping[str, int], cells: Mapping[str, Cell]) -> None:
        self._sheet = sheet
        self._number = number
        self._header = header
        self._cells = cells

    @property
    def sheet(self) -> str:
        return self._sheet

    @property
    def number(self) -> int:
        """The row's number as a spreadsheet shows it."""
        return self._number

    @property
    def cells(self) -> Mapping[str, Cell]:
        """The cells that are not empty. These suit display: nothing is computed, checked or raised."""
        return MappingProxyType(self._cells)

    @property
    def formulas(self) -> Mapping[str, str]:
        return MappingProxyType({name: cell.formula for name, cell in self._cells.items() if cell.formula})

    @property
    def header(self) -> Mapping[str, int]:
        """The names in the header that this row stands under, each with its column's number."""
        return MappingProxyType(self._header)

    def position(self, column: str) -> int:
        """The number of a column, given its header's name or a name such as `column F`."""
        return self._header.get(column) or column_number(column.removeprefix("column ").rstrip("'"))

    def __getitem__(self, column: str) -> Value:
        cell = self._cells.get(column)
        if cell is None:
            if column in self._header:
                return None
            raise Unclear(
                f"Sheet {quoted(self.sheet)} has no column {quoted(column)} over row {self.number}."
                + did_you_mean(column, self)
            )
        if cell.covered is not None:
            raise Unclear(
                f"{quoted(column)} in row {self.number} of sheet {quoted(self.sheet)} shows one value, and holds "
                "another under a merged cell. Unmerge it."
            )
        if cell.formula is None:
            return cell.value
        try:
            return checked_result(cell)
        except Unclear as cause:
            raise Unclear(
                f"{quoted(column)} in row {self.number} of sheet {quoted(self.sheet)} is the formula "
                f"{quoted(cell.formula)}. {cause}"
            ) from None

    def __contains__(self, column: object) -> bool:
        return column in self._header or column in self._cells

    def __iter__(self) -> Iterator[str]:
        yield from self._header
        yield from (name for name in self._cells if name not in self._header)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Row):
            return self._cells == other._cells and set(self) == set(other)
        return super().__eq__(other)

    def __repr__(self) -> str:
        shown = {name: cell.formula or cell.value for name, cell in self._cells.items()}
        return f"Row({self.sheet!r}, {self.number}, {shown!r})"


@dataclass(frozen=True, slots=True)
class Table:
    """One sheet. `rows` are those below the first header that are not empty, each named by the nearest header."""

    sheet: str
    columns: tuple[str, ...]
    rows: tuple[Row, ...]
    key: tuple[str, ...] = ()  # the key's columns, as the header spells them
    above: tuple[Row, ...] = ()  # titles and notes over the header
    headers: tuple[Row, ...] = ()  # the header, then those of the tables below it

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)
