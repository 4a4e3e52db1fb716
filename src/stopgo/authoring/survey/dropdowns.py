"""Reads a sheet's data validation: the lists of values that a spreadsheet offers in its cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from stopgo.office.values import text_of
from stopgo.parsers.tables.cells import LAST_ROW, Area
from stopgo.parsers.tables.workbook import Workbook
from stopgo.parsers.untrusted import extra, parsing


@dataclass(frozen=True)
class Dropdown:
    """The values that some cells may take."""

    area: Area
    values: tuple[str, ...]
    is_strict: bool
    """False if the spreadsheet only warns of another value."""


def dropdowns_of(book: Workbook, path: str, title: str) -> list[Dropdown]:
    """A list that a formula computes, or that lies in another workbook, is left out."""
    found: list[Dropdown] = []
    with parsing(path, "a workbook"), book._book.archive.open(book._parts[title]) as part:
        for _, element in extra("defusedxml.ElementTree").iterparse(part):
            if element.tag.endswith("}row"):
                element.clear()
            elif element.tag.endswith("}dataValidation") and element.get("type") == "list":
                found += _dropdowns(element, book, title)
    return found


def _dropdowns(element: Any, book: Workbook, title: str) -> Iterator[Dropdown]:
    # Excel stores a list from another sheet in an extension, where the range and the formula are child elements.
    ranges = element.get("sqref") or element.findtext("{*}sqref") or ""
    source = "".join(text for formula in element.iterfind("{*}formula1") for text in formula.itertext())
    values = tuple(dict.fromkeys(filter(None, _values(source.strip().removeprefix("="), book, title))))
    for area in map(_area, ranges.split()):
        if area and values:
            yield Dropdown(area, values, element.get("errorStyle", "stop") == "stop")


def _values(source: str, book: Workbook, title: str) -> list[str]:
    if source.startswith('"'):
        return [text_of(value) for value in source[1:-1].replace('""', '"').split(",")]
    sheet, _, cells = book.defined_names.get(source.casefold(), [source])[0].rpartition("!")
    sheet = sheet.strip("'").replace("''", "'") or title
    area = _area(cells)
    if area is None or sheet not in book.titles:
        return []
    lines = (line for row, line in book.sheets([sheet])[sheet].grid.items() if area.top <= row <= area.bottom)
    listed = [cell for line in lines for column, cell in line.items() if area.left <= column <= area.right]
    return [] if any(cell.formula for cell in listed) else [text_of(cell.value) for cell in listed]


def _area(reference: str) -> Area | None:
    try:
        left, top, right, bottom = extra("openpyxl.utils.cell").range_boundaries(reference)
    except ValueError:
        return None
    return Area(left, top or 1, right, bottom or LAST_ROW) if left else None
