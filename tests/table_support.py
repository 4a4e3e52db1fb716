"""Workbooks made in code."""

import io
import re
import zipfile

import openpyxl
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.table import Table

SHEET = "xl/worksheets/sheet1.xml"


def xlsx(*rows, merges=(), names=None, table=None, hidden=(), **sheets):
    """`rows` are the sheet `Items`. `merges` and `table` are ranges of the first sheet."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, lines in (({"Items": rows} if rows else {}) | sheets).items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "veryHidden" if title in hidden else "visible"
        for line in lines:
            sheet.append(line)
    for merge in merges:
        book.worksheets[0].merge_cells(merge)
    for name, meaning in (names or {}).items():
        book.defined_names[name] = DefinedName(name, attr_text=meaning)
    if table:
        book.worksheets[0].add_table(Table(displayName="Claims", ref=table))
    book.save(out := io.BytesIO())
    return out.getvalue()


def csv(*rows):
    return "".join(",".join("" if cell is None else str(cell) for cell in row) + "\n" for row in rows).encode()


def patched(data, old, new):
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(out := io.BytesIO(), "w") as copy:
        assert re.search(old, source.read(SHEET))
        for name in source.namelist():
            copy.writestr(name, re.sub(old, new, source.read(name)) if name == SHEET else source.read(name))
    return out.getvalue()


def with_results(data, result):
    """Each formula of the first sheet gets this saved result."""
    return patched(data, rb"</f><v ?(/>|></v>)", b"</f><v>%d</v>" % result)


def edited(data, edit):
    """The workbook after `edit` was called on it."""
    book = openpyxl.load_workbook(io.BytesIO(data))
    edit(book)
    book.save(out := io.BytesIO())
    return out.getvalue()
