"""Computes a workbook's formulas when they are read: one column at a time, with the formulas that it depends on."""

import threading
import time
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from stopgo.core.errors import Unclear
from stopgo.parsers.tables import engine
from stopgo.parsers.tables.cells import Address, Cell, Value, letters
from stopgo.parsers.tables.translation import Range, engine_name, translate
from stopgo.parsers.tables.workbook import Workbook
from stopgo.parsers.untrusted import extra, quoted

MOST_SECONDS = 10.0  # For all the columns of one version of a workbook
MOST_FORMULAS = 50_000
MOST_DEPENDENCIES = 1_000_000

_ERRORS = {"Div": "#DIV/0!", "Na": "#N/A", "Name": "#NAME?", "Num": "#NUM!", "Ref": "#REF!", "Value": "#VALUE!"}
_Node = Address | Range


class _Failure(NamedTuple):
    """Why a formula has no result."""

    cause: str
    culprit: Address | None = None  # If it is set, `cause` is the rest of a sentence about the formula there.


class _Column(NamedTuple):
    """The cells of one column of a sheet, by row."""

    cells: dict[int, Cell]
    formula_rows: list[int]


class Calculator:
    """Gives the result of the formula at an address, or raises Unclear with the cause."""

    def __init__(self, book: Workbook) -> None:
        self._book = book
        self._sheets: dict[str, dict[int, _Column]] = {}
        self._results: dict[Address, object] = {}
        self._seconds_spent = 0.0
        self._lock = threading.Lock()  # Routes run in threads of their own, and share a parsed workbook.

    def __call__(self, address: Address) -> object:
        with self._lock:
            if address not in self._results:
                self._compute_column(address)
        result = self._results[address]
        if not isinstance(result, _Failure):
            return result
        cause = result.cause
        if result.culprit == address:
            cause = f"it {cause}"
        elif result.culprit:
            sheet, row, column = result.culprit
            cause = f"it depends on {letters(column)}{row} of sheet {quoted(sheet)}, which {cause}"
        raise Unclear(f"It cannot be computed: {cause}. Correct the formula, or put a value in its place.")

    def columns(self, title: str) -> dict[int, _Column]:
        if title not in self._sheets:
            columns: dict[int, _Column] = defaultdict(lambda: _Column({}, []))
            for row, line in self._book.sheets([*self._sheets, title])[title].inputs.items():
                for number, cell in line.items():
                    columns[number].cells[row] = cell
                    if cell.formula is not None:
                        columns[number].formula_rows.append(row)
            self._sheets[title] = dict(columns)
        return self._sheets[title]

    def _compute_column(self, address: Address) -> None:
        extra("formualizer")
        rows = self.columns(address.sheet)[address.column].formula_rows
        wanted = [address._replace(row=row) for row in rows]
        started = time.monotonic()
        results: dict[Address, object]
        try:
            results = _Job(self._book, self, started + MOST_SECONDS - self._seconds_spent).run(wanted)
        except TimeoutError:
            results = dict.fromkeys(wanted, _Failure(f"the workbook's formulas take more than {MOST_SECONDS:g} s"))
        except ChildProcessError:
            results = dict.fromkeys(wanted, _Failure("a formula of its column is malformed, or needs too much memory"))
        except Unclear as error:
            results = dict.fromkeys(wanted, _Failure(str(error).rstrip(".")))
        self._seconds_spent += time.monotonic() - started
        self._results = results | self._results


class _Job:
    """One run of the engine. It gets only those formulas whose inputs can all be computed."""

    def __init__(self, book: Workbook, calculator: Calculator, deadline: float) -> None:
        self._book = book
        self._columns = calculator.columns
        self._deadline = deadline
        self._texts: dict[Address, str] = {}
        self._failures: dict[_Node, _Failure] = {}
        self._columns_read: set[tuple[str, int]] = set()

    def run(self, wanted: list[Address]) -> dict[Address, object]:
        if not self._book.has_usual_arithmetic:
            raise Unclear("the workbook counts days from 1904, or rounds results to the digits that it shows")
        inputs = self._graph(wanted)
        ready = [node for node in self._computable(inputs) if isinstance(node, Address)]
        results: dict[Address, object] = {
            address: self._failures.get(address, _Failure("it depends on a circular reference")) for address in wanted
        }
        for address, result in zip(ready, self._evaluate(ready), strict=True):
            results[address] = _checked(address, result)
        return results

    def _graph(self, wanted: list[Address]) -> dict[_Node, set[_Node]]:
        """The ranges that each formula reads, and the formulas that each range holds."""
        inputs: dict[_Node, set[_Node]] = {}
        stack: list[_Node] = list(wanted)
        formulas = dependencies = 0
        while stack:
            node = stack.pop()
            if node in inputs:
                continue
            inputs[node] = set(self._read_by(node) if isinstance(node, Address) else self._held_in(node))
            stack += inputs[node]
            formulas += isinstance(node, Address)
            dependencies += len(inputs[node])
            if formulas > MOST_FORMULAS:
                raise Unclear(f"its column needs more than {MOST_FORMULAS:,} formulas")
            if dependencies > MOST_DEPENDENCIES:
                raise Unclear(f"its column has more than {MOST_DEPENDENCIES:,} dependencies")
            if time.monotonic() >= self._deadline:
                raise TimeoutError
        return inputs

    def _read_by(self, address: Address) -> list[Range]:
        cell = self._columns(address.sheet)[address.column].cells[address.row]
        formula = cell.formula or ""
        if cell.source is None and formula.startswith("=#"):
            self._texts[address] = formula  # A cell that holds an error, which IFERROR or a lookup may pass over.
            return []
        try:
            self._texts[address], ranges = translate(self._book, address, formula)
        except Unclear as cause:
            self._failures[address] = _Failure(str(cause), address)
            return []
        return ranges

    def _held_in(self, cells: Range) -> Iterator[Address]:
        left, top, right, bottom = cells.area
        columns = self._columns(cells.sheet)
        for number in columns.keys() & range(left, right + 1):
            self._columns_read.add((cells.sheet, number))
            rows = columns[number].formula_rows
            for row in rows[bisect_left(rows, top) : bisect_right(rows, bottom)]:
                yield Address(cells.sheet, row, number)

    def _computable(self, inputs: dict[_Node, set[_Node]]) -> list[_Node]:
        """The nodes that depend on no failure and no cycle. A failure is passed on here, or IFERROR would hide it."""
        readers = defaultdict(list)
        for node, parts in inputs.items():
            for part in parts:
                readers[part].append(node)
        waiting = {node: len(parts) for node, parts in inputs.items()}
        ordered = [node for node, count in waiting.items() if not count]
        for node in ordered:  # It grows as nodes become ready.
            for reader in readers[node]:
                if node in self._failures:
                    self._failures.setdefault(reader, self._failures[node])
                waiting[reader] -= 1
                if not waiting[reader]:
                    ordered.append(reader)
        return [node for node in ordered if node not in self._failures]

    def _evaluate(self, addresses: list[Address]) -> list[object]:
        if not addresses:
            return []
        names = {title: engine_name(self._book, title) for title in self._book.titles}
        values: list[engine.Placed] = []
        for title, number in sorted(self._columns_read):
            cells = self._columns(title)[number].cells.items()
            values += [(names[title], row, number, _plain(cell.value)) for row, cell in cells if cell.formula is None]
        formulas: list[engine.Placed] = [(names[at.sheet], at.row, at.column, self._texts[at]) for at in addresses]
        return engine.evaluate(list(names.values()), values, formulas, self._deadline - time.monotonic())


def _plain(value: Value) -> object:
    """A value as a spreadsheet stores it: a date is a count of days."""
    if isinstance(value, date):
        return float(extra("openpyxl.utils.datetime").to_excel(value))
    return float(value) if isinstance(value, Decimal) else value


def _checked(address: Address, result: object) -> object:
    if isinstance(result, dict):
        return _Failure(f"comes to {_ERRORS.get(result.get('kind', ''), 'an error')}", address)
    if isinstance(result, str | bool):
        return result
    if isinstance(result, int | float):
        return float(result)
    return _Failure("does not come to one value", address)
