"""Finds the rows that a run added or changed, and puts one back. It does not use the reader that is being measured."""

import csv
import io
from collections import Counter
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import openpyxl
from openpyxl.formula.translate import Translator

Cells = tuple[Any, ...]


@dataclass(frozen=True)
class RowChange:
    """A row that differs from the file as the run found it."""

    sheet: str
    identity: str
    """The same in each version of the file."""
    number: int
    cells: Cells
    before: Cells | None


def is_table(name: str) -> bool:
    return name.endswith((".xlsx", ".csv"))


@lru_cache(maxsize=128)
def sheets_of(name: str, data: bytes | None) -> dict[str, list[Cells]]:
    if data is None:
        return {}
    return {sheet.title: [_trimmed(row) for row in sheet.values] for sheet in _book(name, data).worksheets}


def changed_rows(name: str, before: bytes | None, after: bytes | None) -> list[RowChange]:
    changes = []
    for title, new in sheets_of(name, after).items():
        old = sheets_of(name, before).get(title, new[:1])  # A new sheet's header is no row.
        added = Counter[Any]()
        for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
            unpaired = list(range(start, end))
            for index in range(new_start, new_end) if kind != "equal" else ():
                if not (cells := new[index]):
                    continue
                was = next((each for each in unpaired if old[each][:1] == cells[:1]), None)
                if was is None:
                    added[cells[0]] += 1
                    changes.append(RowChange(title, f"added {cells[0]} ({added[cells[0]]})", index + 1, cells, None))
                else:
                    unpaired.remove(was)
                    changes.append(RowChange(title, f"changed {cells[0]} (row {was + 1})", index + 1, cells, old[was]))
    return changes


def put_back(name: str, before: bytes | None, after: bytes, sheet: str, identity: str) -> bytes:
    """`after`, as if that one row had never been touched."""
    changes = [each for each in changed_rows(name, before, after) if each.sheet == sheet]
    row = next((each for each in changes if each.identity == identity), None)
    if row is None:
        return after
    book = _book(name, after)
    if row.before is not None:
        for column, (value, _) in enumerate(zip_longest(row.before, row.cells), 1):
            book[sheet].cell(row.number, column).value = value
    else:
        moved = (each.number for each in changes if each.before is None and each.number > row.number)
        for cell in (cell for number in moved for cell in book[sheet][number] if cell.data_type == "f"):
            cell.value = Translator(cell.value, cell.coordinate).translate_formula(row_delta=-1)
        book[sheet].delete_rows(row.number)
    if name.endswith(".csv"):
        text = io.StringIO()
        csv.writer(text).writerows(book[sheet].values)
        return text.getvalue().encode()
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()


def _book(name: str, data: bytes) -> openpyxl.Workbook:
    if not name.endswith(".csv"):
        return openpyxl.load_workbook(io.BytesIO(data))
    book = openpyxl.Workbook()
    for row in csv.reader(io.StringIO(data.decode("utf-8-sig"))):
        book.worksheets[0].append(row)
    return book


def _trimmed(row: Cells) -> Cells:
    cells = [None if value == "" else value for value in row]
    while cells and cells[-1] is None:
        cells.pop()
    return tuple(cells)
