"""XLSX and XLSM: the cells of each sheet, with formulas beside their saved results."""

import math
from collections.abc import Callable, Iterator
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from stopgo.core.errors import Unclear
from stopgo.facts.archives import office_package
from stopgo.facts.tables.cells import MOST_CELLS, Cell, Grid, Value, letters, tidy
from stopgo.facts.untrusted import MOST_CHARACTERS, at_most, extra, parsing, quoted

MOST_SHEETS = 250
_LAST_COLUMN = 16_384
_MOST_SETUP_TAGS = 100_000


def read_workbook(data: bytes, name: str, wanted: Callable[[str], bool]) -> tuple[list[str], dict[str, Grid]]:
    """The names of all sheets, hidden ones too, and the cells of those that are wanted."""
    extra("defusedxml")  # openpyxl parses with it when it is there.
    extra("openpyxl")
    with parsing(name, "a workbook"):
        # load_workbook would fill every gap and merged range with cells, so one far cell could take all memory.
        book = extra("openpyxl.reader.excel").ExcelReader(office_package(data, name), keep_links=False)
        _read_setup(book, name)
        parts = _parts(book, name)
        grids: dict[str, Grid] = {}
        cells = characters = 0
        for sheet in filter(wanted, parts):
            grid: Grid = {}
            for row, column, cell in _cells(book, parts[sheet]):
                cells += 1
                # Shared strings and formulas let a small file repeat a long text.
                characters += len(cell.formula or "") + (len(cell.value) if isinstance(cell.value, str) else 0)
                at_most(cells, MOST_CELLS, "cells", name)
                at_most(characters, MOST_CHARACTERS, "characters", name)
                at_most(column, _LAST_COLUMN, "columns", name)
                if grid.setdefault(row, {}).setdefault(column, cell) is not cell:
                    raise Unclear(f"Sheet {quoted(sheet)} of {quoted(name)} holds cell {letters(column)}{row} twice.")
            grids[sheet] = {row: dict(sorted(line.items())) for row, line in sorted(grid.items())}
        return list(parts), grids


def _read_setup(book: Any, name: str) -> None:
    """Everything but the cells. openpyxl is slow on these parts, so they have a lower limit."""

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


def _cells(book: Any, part: str) -> Iterator[tuple[int, int, Cell]]:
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
                continue
            if len(row) > _LAST_COLUMN:
                raise ValueError("a row has more cells than a sheet has columns")
            for element, read in zip(row, parser.parse_row(row)[1], strict=True):
                value = _value(read["value"])
                if element.find(reader.FORMULA_TAG) is not None:
                    # An empty result of type `str` is the empty text. Any other was never computed.
                    computed = read["value"] is not None or element.get("t") == "str"
                    yield read["row"], read["column"], Cell(value, _formula(parser.parse_formula(element)), computed)
                elif value is not None:
                    yield read["row"], read["column"], Cell(value)
            row.clear()


def _formula(formula: Any) -> str:
    if isinstance(formula, str):
        return formula
    # An array formula or a data table, which also fills other cells.
    text = getattr(formula, "text", None) or f"=TABLE({formula.r1},{formula.r2})"
    return f"{{{text}}} in {formula.ref}" if ":" in (formula.ref or "") else f"{{{text}}}"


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
    return value if isinstance(value, date) else tidy(str(value)) or None
