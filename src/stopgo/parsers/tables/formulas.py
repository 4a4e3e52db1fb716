"""Tells whether a formula's inputs have changed. They are followed and hashed, and nothing is computed."""

import hashlib
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from stopgo.parsers.tables.cells import Area, Cell, Grid, column_number
from stopgo.parsers.tables.functions import VOLATILE
from stopgo.parsers.tables.references import area_in_table, area_of
from stopgo.parsers.tables.workbook import Workbook

MOST_READS = 5_000_000
_TOKEN = re.compile(
    r"""
    "[^"]*+"? | \#[A-Z/0]++[!?]? | (?<![\w$])\d++(?:\.\d*+)?(?:E[-+]?\d++)?(?![\d:])
    | (?P<call>[\w.]++)\(
    | (?P<table>[\w.]*+)\[(?P<parts>(?:[^][']|'.|\[(?:[^][']|'.)*+\])*+)\](?![\w!])
    | (?:(?P<sheet>'(?:[^']|'')*+'|[\w.\[\]]++(?::[\w.]++)?)!)?
      (?: (?P<area>\$?[A-Z]{1,3}\$?\d{1,7}(?::\$?[A-Z]{1,3}\$?\d{1,7})?
                   |\$?[A-Z]{1,3}:\$?[A-Z]{1,3}|\$?\d{1,7}:\$?\d{1,7})(?![\w.(])
        | (?P<name>[\w.\\]++) )
    | (?P<other>[:\#])
    """,
    re.VERBOSE | re.IGNORECASE,
)
_TOTAL = re.compile(
    r"=\+?(?:SUM|AVERAGE|COUNTA?|MIN|MAX|SUBTOTAL)\((?:\d+, ?)?\$?([A-Z]+)\$?\d+:\$?\1\$?\d+\)", re.IGNORECASE
)
# These work out which cells to read, so the formula's text does not show them.
_INDIRECT = frozenset({"INDIRECT", "OFFSET", "TABLE", "ANCHORARRAY", "EVALUATE"})


class Digest(NamedTuple):
    """A hash of everything that a formula or a range reads, directly or not."""

    inputs: bytes
    volatile: bool = False  # Its result changes by itself, as with TODAY().


class _Formula(NamedTuple):
    """A formula and its position: a node in the graph of inputs."""

    sheet: str
    row: int
    text: str


class _Range(NamedTuple):
    """A range of cells: a node in the graph of inputs."""

    sheet: str
    area: Area


_Node = _Formula | _Range


def is_total(formula: str, column: int) -> bool:
    """Whether the formula is a plain total of its own column, whose changed cells are reported anyway."""
    found = _TOTAL.fullmatch(formula)
    return found is not None and column_number(found[1]) == column


class Inputs:
    """The inputs of the formulas in one version of a workbook."""

    def __init__(self, book: Workbook) -> None:
        self._book = book
        self._titles = {title.casefold(): title for title in book.titles}
        self._grids: dict[str, tuple[Grid, list[int]]] = {}
        self._digests: dict[_Node, Digest] = {}
        self._reads = 0

    def of(self, sheet: str, row: int, formula: str) -> Digest:
        start = _Formula(sheet, row, formula)
        # A running balance is a chain as long as its table, which is too deep for recursion.
        stack: list[_Node] = [start]
        entered: dict[_Node, list[_Node | Digest]] = {}
        while stack:
            node = stack[-1]
            if node in self._digests:
                stack.pop()
            elif node in entered:
                self._digests[node] = self._joined(entered.pop(node))
            else:
                entered[node] = list(self._read_by(node) if isinstance(node, _Formula) else self._held_in(node))
                stack += [part for part in entered[node] if not isinstance(part, Digest) and part not in entered]
        return self._digests[start]

    def _joined(self, parts: list[_Node | Digest]) -> Digest:
        # A part that has no digest yet is in a circular reference.
        digests = [part if isinstance(part, Digest) else self._digests.get(part) or self._everything for part in parts]
        joined = hashlib.sha256(b"".join(b"%d:%b" % (len(each.inputs), each.inputs) for each in digests))
        return Digest(joined.digest(), any(each.volatile for each in digests))

    def _read_by(self, formula: _Formula) -> Iterator[_Node | Digest]:
        text = formula.text.rpartition("}")[0] if formula.text.startswith("{") else formula.text
        for token in _TOKEN.finditer(text):
            sheet = (token["sheet"] or "").removeprefix("'").removesuffix("'").replace("''", "'")
            title = self._titles.get(sheet.casefold()) if sheet else formula.sheet
            if token["call"]:
                yield from self._called(token["call"])
            elif token["parts"] is not None:
                yield self._in_table(formula, token["table"], token["parts"])
            elif "[" in sheet:
                yield Digest(b"\0".join(self._book.links))
            elif title is None or token["other"]:
                yield self._everything
            elif token["area"]:
                yield from self._referred(title, area_of(token["area"]))
            elif token["name"]:
                yield from self._named(formula, token["name"].casefold())

    def _referred(self, title: str, area: Area) -> Iterator[_Node | Digest]:
        if area.left == area.right and area.top == area.bottom:
            cell = self._grid(title)[0].get(area.top, {}).get(area.left)
            yield from _parts_of(title, area.top, cell) if cell else [Digest(b"")]
        else:
            yield _Range(title, area)

    def _called(self, function: str) -> Iterator[Digest]:
        name = function.rpartition(".")[2].upper()
        if name in _INDIRECT or function.casefold() in self._book.defined_names:
            yield self._everything
        elif name in VOLATILE:
            yield Digest(b"", volatile=True)

    def _named(self, formula: _Formula, name: str) -> Iterator[_Node | Digest]:
        if table := self._book.named_tables.get(name):
            yield _Range(table.sheet, table.area)
        for meaning in self._book.defined_names.get(name, ()):
            yield Digest(meaning.encode())
            # A reference with no `$` in a name moves with the cell that uses the name.
            is_fixed = all(area.count("$") > area.count(":") for area in _areas_in(meaning))
            yield formula._replace(text=meaning) if is_fixed else self._everything

    def _in_table(self, formula: _Formula, name: str, parts: str) -> _Range | Digest:
        table = self._book.named_tables.get(name.casefold())
        area = table and area_in_table(table, parts, formula.row)
        return _Range(table.sheet, area) if table and area else self._everything

    def _held_in(self, cells: _Range) -> Iterator[_Node | Digest]:
        grid, numbers = self._grid(cells.sheet)
        area = cells.area
        if self._reads > MOST_READS:
            yield self._everything
            return
        for number in numbers[bisect_left(numbers, area.top) : bisect_right(numbers, area.bottom)]:
            self._reads += len(grid[number])
            for column, cell in grid[number].items():
                if area.left <= column <= area.right:
                    yield Digest(b"%d,%d" % (number - area.top, column - area.left))
                    yield from _parts_of(cells.sheet, number, cell)

    def _grid(self, title: str) -> tuple[Grid, list[int]]:
        if title not in self._grids:
            grid = self._book.sheets([*self._grids, title])[title].inputs
            self._grids[title] = grid, list(grid)
        return self._grids[title]

    @cached_property
    def _everything(self) -> Digest:
        """A digest of the whole workbook, for a formula whose inputs are unknown."""
        digest = hashlib.sha256(repr(sorted(self._book.defined_names.items())).encode())
        for title in self._book.titles:
            for number, line in self._grid(title)[0].items():
                cells = [(column, cell.formula or _text(cell)) for column, cell in line.items()]
                digest.update(repr((title, number, cells)).encode())
        return Digest(digest.digest())


def _parts_of(sheet: str, row: int, cell: Cell) -> list[_Node | Digest]:
    if cell.formula is None:
        return [Digest(_text(cell).encode())]
    # Hash the formula without its references, so that moving it with its row is no change. Their values count instead.
    shape = _TOKEN.sub(lambda token: "\0" if token["area"] else token[0], cell.formula)
    return [Digest(shape.encode()), _Formula(sheet, row, cell.formula)]


def _text(cell: Cell) -> str:
    # The number 5 and the text `5` differ here, since SUM skips text.
    value = cell.value
    return str(value.normalize()) if isinstance(value, Decimal) else repr(value)


def _areas_in(formula: str) -> list[str]:
    return [token["area"] for token in _TOKEN.finditer(formula) if token["area"]]
