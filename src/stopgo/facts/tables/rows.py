"""Rows and tables, as a route sees them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType

from stopgo.core.errors import Unclear, did_you_mean
from stopgo.facts.tables.cells import Cell, Value
from stopgo.facts.untrusted import quoted


class Row(Mapping[str, Value]):
    """Values by column name. A column that is not there is Unclear, with `get` too: it may have been renamed."""

    __slots__ = ("_cells", "_header", "_number", "_sheet")

    def __init__(self, sheet: str, number: int, header: Mapping[str, int], cells: Mapping[str, Cell]) -> None:
        self._sheet, self._number, self._header, self._cells = sheet, number, header, cells

    @property
    def sheet(self) -> str:
        return self._sheet

    @property
    def number(self) -> int:
        """The row's number as a spreadsheet shows it."""
        return self._number

    @property
    def cells(self) -> Mapping[str, Cell]:
        """The cells that are not empty. Reading these never raises, so they suit display."""
        return MappingProxyType(self._cells)

    @property
    def formulas(self) -> Mapping[str, str]:
        return MappingProxyType({name: cell.formula for name, cell in self._cells.items() if cell.formula})

    def __getitem__(self, column: str) -> Value:
        cell = self._cells.get(column)
        if cell is None:
            if column in self._header:
                return None
            raise Unclear(f"Sheet {quoted(self.sheet)} has no column {quoted(column)}.{did_you_mean(column, self)}")
        if not cell.computed:
            raise Unclear(
                f"{quoted(column)} in row {self.number} of sheet {quoted(self.sheet)} is the formula "
                f"{quoted(cell.formula)}, saved without its result."
            )
        return cell.value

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
    """One sheet. `rows` are those below the header that are not empty."""

    sheet: str
    columns: tuple[str, ...]
    rows: tuple[Row, ...]
    key: tuple[str, ...] = ()  # the key's columns, as the header spells them
    above: tuple[Row, ...] = ()  # titles and notes over the header
    headers: tuple[Row, ...] = ()  # the header, then any other row that names the key

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)
