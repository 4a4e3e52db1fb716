"""Which files hold a record's rows, and the part of the key that a file's name gives, as in `intake_{case}.xlsx`."""

import re
from dataclasses import replace
from fnmatch import fnmatchcase, translate
from typing import TYPE_CHECKING

from stopgo.core.errors import Unclear
from stopgo.facts.files import path_matches
from stopgo.office.settings import RecordSettings, listed

if TYPE_CHECKING:
    from stopgo.parsers.tables import Row, Table

_MARK = "\0"
"""Stands for the slot while a pattern is translated. No file's name has it."""


def is_table_of(settings: RecordSettings, path: str) -> bool:
    return _matches(settings, path) and not _is_skipped(settings, path)


def is_blank_of(settings: RecordSettings, path: str) -> bool:
    """It is named like a record's file, and `skip` says that it is none."""
    return _is_skipped(settings, path) and _matches(settings, path)


def is_among(label: str, patterns: str | list[str]) -> bool:
    return any(fnmatchcase(label.casefold(), pattern.casefold()) for pattern in listed(patterns))


def named_by(settings: RecordSettings, path: str) -> dict[str, str]:
    """The slot's value in the file's name, if the table has a slot. Raises Unclear if it cannot be told."""
    if settings.slot is None:
        return {}
    named = _slot_in(settings, path)
    if named is None:
        raise Unclear(f"its name does not give one `{settings.slot}`, as `{settings.table}` needs. Rename it.")
    return {settings.slot: named}


def read_tables_of(settings: RecordSettings, path: str, data: bytes) -> list["Table"]:
    from stopgo.parsers.tables import read_tables

    tables = read_tables(data, path, sheet=settings.sheet, key=settings.key_columns or None)
    named = named_by(settings, path)
    return [replace(each, rows=tuple(with_slot(row, named) for row in each)) for each in tables] if named else tables


def with_slot(row: "Row", named: dict[str, str]) -> "Row":
    """The row with one more cell, which no header has."""
    from stopgo.parsers.tables import Row
    from stopgo.parsers.tables.cells import Cell

    for slot in named.keys() & row.header.keys():
        raise Unclear(f"it has a column `{slot}`, which is also the slot in its name. Give the slot another name.")
    cells = {slot: Cell(value) for slot, value in named.items()}
    return Row(row.sheet, row.number, row.header, {**row.cells, **cells}) if cells else row


def _matches(settings: RecordSettings, path: str) -> bool:
    """A bare name means the workspace's top folder, so that a copy in another folder is not taken for the table."""
    name, pattern = path.rpartition("/")[2], settings.file_pattern
    is_lock_file = name.startswith(("~$", ".~lock."))
    return bool(pattern) and not is_lock_file and ("/" in pattern or name == path) and path_matches(pattern, path)


def _is_skipped(settings: RecordSettings, path: str) -> bool:
    named = _slot_in(settings, path)
    return named is not None and is_among(named, settings.skip)


def _slot_in(settings: RecordSettings, path: str) -> str | None:
    if settings.slot is None or settings.table is None:
        return None
    pattern = settings.table.removeprefix("./").replace(f"{{{settings.slot}}}", _MARK)
    folders = "(?:.*/)?" if pattern.startswith("**/") else ""
    first, *rest = translate(pattern.removeprefix("**/")).split(_MARK)
    found = re.match(f"{folders}{first}(?P<slot>[^/]+){'(?P=slot)'.join(rest)}", path, re.IGNORECASE)
    return found["slot"] if found else None
