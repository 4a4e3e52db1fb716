"""XLSX and XLSM: the cells of each sheet, with formulas beside their saved results."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property, partial
from typing import Any, NamedTuple

from stopgo.core.errors import Unclear
from stopgo.parsers.archives import office_package
from stopgo.parsers.memo import count_cells, remembered
from stopgo.parsers.tables.cells import (
    LAST_COLUMN,
    MOST_CELLS,
    Address,
    Area,
    Cell,
    Grid,
    Sheet,
    Source,
    Value,
    letters,
    tidy,
)
from stopgo.parsers.untrusted import MOST_CHARACTERS, at_most, extra, parsing, quoted

MOST_SHEETS = 250
_MOST_SETUP_TAGS = 100_000
_TARGET = re.compile(rb"""Target=["']([^"']*)""")


class NamedTable(NamedTuple):
    """A range that was made a table in Excel. Formulas name its parts, as in `Claims[Amount]`."""

    sheet: str
    area: Area
    columns: tuple[str, ...]
    header_rows: int
    totals_rows: int


class _Layout:
    """What is noted about a sheet while its cells are read."""

    def __init__(self) -> None:
        self.merges: list[Area] = []
        self.exact: Grid = {}
        self.has_hidden_rows = False


class Workbook:
    """One version of a workbook. Each sheet is parsed once, when it is first asked for."""

    def __init__(self, data: bytes, name: str, calculator: Callable[["Workbook"], Callable[[Address], object]]) -> None:
        """`calculator` makes the function that computes this workbook's formulas."""
        extra("defusedxml")  # openpyxl parses with it when it is there.
        extra("openpyxl")
        with parsing(name, "a workbook"):
            # load_workbook would fill every gap and merged range with cells, so one far cell could take all memory.
            self._book = extra("openpyxl.reader.excel").ExcelReader(office_package(data, name), keep_links=False)
            _read_setup(self._book, name)
            self._parts = _parts(self._book, name)
        self._name = name
        self._parsed: dict[str, tuple[Sheet, int, int]] = {}
        self.titles = list(self._parts)  # Hidden sheets too.
        self._new_calculator = calculator

    @cached_property
    def _calculator(self) -> Callable[[Address], object]:
        return self._new_calculator(self)

    def _compute(self, address: Address) -> object:
        return self._calculator(address)

    @property
    def has_usual_arithmetic(self) -> bool:
        """False if it counts days from 1904, or rounds each result to the digits that its cell shows."""
        book = self._book.wb
        return book.epoch.year != 1904 and getattr(book.calculation, "fullPrecision", None) is not False

    def sheets(self, titles: Iterable[str]) -> dict[str, Sheet]:
        sheets = {}
        cells = characters = 0
        for title in titles:
            if title not in self._parsed:
                self._parsed[title] = self._parse(title)
            sheets[title], more_cells, more_characters = self._parsed[title]
            cells += more_cells
            characters += more_characters
            self._check_size(cells, characters)
        return sheets

    @cached_property
    def defined_names(self) -> dict[str, list[str]]:
        """The definitions of each name, by the name in lower case. Each sheet may have its own definition."""
        names = defaultdict(list)
        for defined in self._book.parser.defined_names.definedName:
            names[defined.name.casefold()].append(defined.value or "")
        return dict(names)

    @cached_property
    def named_tables(self) -> dict[str, NamedTable]:
        """The workbook's named tables, by name in lower case."""
        links = extra("openpyxl.packaging.relationship")
        tables = {}
        with parsing(self._name, "a workbook"):
            for title, part in self._parts.items():
                if (path := links.get_rels_path(part)) not in self._book.valid_files:
                    continue
                for link in links.get_dependents(self._book.archive, path):
                    if link.Type.endswith("/table"):
                        table = extra("defusedxml.ElementTree").fromstring(self._book.archive.read(link.target))
                        columns = tuple(each.get("name").casefold() for each in table.iterfind(".//{*}tableColumn"))
                        name = table.get("displayName").casefold()
                        header_rows = int(table.get("headerRowCount", 1))
                        totals_rows = int(table.get("totalsRowCount", 0))
                        tables[name] = NamedTable(title, _area(table.get("ref")), columns, header_rows, totals_rows)
        return tables

    @cached_property
    def links(self) -> list[bytes]:
        """Where its references to other workbooks lead."""
        parts = sorted(part for part in self._book.valid_files if "externalLinks/_rels/" in part)
        return [target for part in parts for target in _TARGET.findall(self._book.archive.read(part))]

    @remembered  # This also caches the error of a sheet that cannot be parsed.
    def _parse(self, title: str) -> tuple[Sheet, int, int]:
        with parsing(self._name, "a workbook"):
            sheet, cells, characters = self._read(title)
        count_cells(cells)
        return sheet, cells, characters

    def _read(self, title: str) -> tuple[Sheet, int, int]:
        grid: Grid = {}
        layout = _Layout()
        arrays: list[tuple[Area, str]] = []
        cells = characters = 0
        for row, column, cell in _cells(self._book, self._parts[title], title, self._compute, layout):
            cells += 1
            # Shared strings and formulas let a small file repeat a long text.
            characters += len(cell.formula or "") + (len(cell.value) if isinstance(cell.value, str) else 0)
            self._check_size(cells, characters)
            at_most(column, LAST_COLUMN, "columns", self._name)
            if grid.setdefault(row, {}).setdefault(column, cell) is not cell:
                raise Unclear(f"Sheet {quoted(title)} of {quoted(self._name)} holds cell {letters(column)}{row} twice.")
            if cell.formula and cell.formula.startswith("{") and not cell.formula.endswith("}"):
                arrays.append((_area(cell.formula.rpartition(" in ")[2]), cell.formula))
        for area, formula in arrays:
            cells += (area.bottom - area.top + 1) * (area.right - area.left + 1) - 1
            self._check_size(cells, characters)
            _spill(grid, area, formula)
        grid = {row: dict(sorted(line.items())) for row, line in sorted(grid.items())}
        for line in layout.exact.values():
            cells += sum(not tidy(str(cell.value)) for cell in line.values())
            characters += sum(len(str(cell.value)) for cell in line.values())
        sheet = Sheet(title, grid, tuple(sorted(layout.merges)), layout.exact, layout.has_hidden_rows)
        return sheet, cells, characters

    def _check_size(self, cells: int, characters: int) -> None:
        at_most(cells, MOST_CELLS, "cells", self._name)
        at_most(characters, MOST_CHARACTERS, "characters", self._name)


def _spill(grid: Grid, area: Area, formula: str) -> None:
    """Marks every cell of an array formula.

    The file stores the formula in the first cell, and only results in the rest.
    """
    for row in range(area.top, area.bottom + 1):
        line = grid.setdefault(row, {})
        for column in range(area.left, area.right + 1):
            line[column] = line.get(column, Cell(None, computed=False))._replace(formula=formula)


def _area(reference: str) -> Area:
    left, top, right, bottom = extra("openpyxl.utils.cell").range_boundaries(reference)
    return Area(min(left, right), min(top, bottom), max(left, right), max(top, bottom))


def _read_setup(book: Any, name: str) -> None:
    """Reads everything but the cells. openpyxl is slow on these parts, so they have a lower size limit."""

    def check(*parts: str) -> None:
        for part in set(parts) & set(book.valid_files):
            at_most(book.archive.read(part).count(b"<"), _MOST_SETUP_TAGS, f"XML tags in {quoted(part)}", name)

    check("[Content_Types].xml", "xl/styles.xml", *(part for part in book.valid_files if part.endswith(".rels")))
    book.read_manifest()
    check(extra("openpyxl.reader.excel")._find_workbook_part(book.package).PartName[1:])
    book.read_strings()
    book.read_workbook()
    extra("openpyxl.styles.stylesheet").apply_stylesheet(book.archive, book.wb)


def _parts(book: Any, name: str) -> dict[str, str]:
    at_most(len(book.parser.sheets), MOST_SHEETS, "sheets", name)
    parts: dict[str, str] = {}
    for sheet, link in book.parser.find_sheets():
        if sheet.name.casefold() in map(str.casefold, parts) or link.target in parts.values():
            raise Unclear(f"{quoted(name)} holds sheet {quoted(sheet.name)} twice.")
        if "chartsheet" not in link.Type:
            parts[sheet.name] = link.target
    return parts


def _cells(
    book: Any, part: str, title: str, compute: Callable[[Address], object], layout: _Layout
) -> Iterator[tuple[int, int, Cell]]:
    """Each cell with its row and column. `layout` is filled in along the way."""
    formats = {
        style: partial(_as_date, book.wb.epoch, style in book.wb._timedelta_formats) for style in book.wb._date_formats
    }
    reader = extra("openpyxl.worksheet._reader")
    parser = reader.WorkSheetParser(
        None,
        book.shared_strings,
        data_only=True,
        epoch=book.wb.epoch,
        date_formats=book.wb._date_formats,
        timedelta_formats=book.wb._timedelta_formats,
    )
    with book.archive.open(part) as source:
        for _, row in extra("defusedxml.ElementTree").iterparse(source):
            if row.tag != reader.ROW_TAG:
                if row.tag == reader.MERGE_TAG:
                    layout.merges += [_area(merge.get("ref")) for merge in row]
                continue
            if len(row) > LAST_COLUMN:
                raise ValueError("a row has more cells than a sheet has columns")
            layout.has_hidden_rows |= row.get("hidden") in ("1", "true")
            for element, read in zip(row, parser.parse_row(row)[1], strict=True):
                value = _value(read["value"])
                if element.find(reader.FORMULA_TAG) is not None:
                    # An empty result of type `str` is the empty text. Any other was never computed.
                    computed = read["value"] is not None or element.get("t") == "str"
                    address = Address(title, read["row"], read["column"])
                    origin = Source(compute, address, formats.get(read["style_id"], _value))
                    formula = _formula(parser.parse_formula(element))
                    yield read["row"], read["column"], Cell(value, formula, computed, source=origin)
                    continue
                if (value is None or isinstance(value, str)) and (exact := _exact(read, value)):
                    layout.exact.setdefault(read["row"], {})[read["column"]] = exact
                if value is not None:
                    yield read["row"], read["column"], Cell(value, None, True, isinstance(value, bool))
            row.clear()


def _formula(formula: Any) -> str:
    if isinstance(formula, str):
        return formula
    # An array formula or a data table, which also fills other cells.
    text = getattr(formula, "text", None) or f"=TABLE({formula.r1},{formula.r2})"
    corners = set((formula.ref or "").split(":"))  # LibreOffice writes one cell as `B5:B5`.
    return f"{{{text}}} in {formula.ref}" if len(corners) > 1 else f"{{{text}}}"


def _exact(read: dict[str, Any], value: str | None) -> Cell | None:
    """The cell as a formula reads it, if that is not its `value`."""
    stored = read["value"]
    if not isinstance(stored, str | time | timedelta) or stored == "":
        return None
    if not isinstance(stored, str):
        return Cell(_value(extra("openpyxl.utils.datetime").to_excel(stored)))
    if read["data_type"] == "e":
        return Cell(stored, f"={stored}" if stored in extra("openpyxl.cell.cell").ERROR_CODES else "=#VALUE!")
    text = _unescaped(stored)
    return None if text == value else Cell(text)


def _as_date(epoch: datetime, is_duration: bool, result: object) -> Value:
    if isinstance(result, float):
        result = extra("openpyxl.utils.datetime").from_excel(result, epoch, timedelta=is_duration)
    return _value(result)


def _value(value: object) -> Value:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return Decimal(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError("a number is not finite")
        # A spreadsheet keeps 15 digits. Writers differ in the noise after them.
        return Decimal(f"{value:.15g}")
    if isinstance(value, datetime) and value.time() == time():
        return value.date()
    return value if isinstance(value, date) else tidy(_unescaped(str(value))) or None


def _unescaped(text: str) -> str:
    """A spreadsheet shows `_x0041_` as `A`. An emoji is two such escapes, which form a surrogate pair."""
    if "_x" not in text:
        return text
    return str(extra("openpyxl.utils.escape").unescape(text).encode("utf-16", "surrogatepass").decode("utf-16"))
