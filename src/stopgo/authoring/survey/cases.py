"""Finds the tables that are kept once for each case, such as `intake_C-101.xlsx` beside `claim_C-101.xlsx`."""

import glob
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median

from stopgo.authoring.survey.families import Family
from stopgo.authoring.survey.names import free_name, is_a_period, words_of
from stopgo.authoring.survey.sheets import SheetTable
from stopgo.core.errors import Unclear
from stopgo.office.settings import RecordSettings
from stopgo.office.table_files import is_table_of, named_by, with_slot
from stopgo.office.values import text_of
from stopgo.office.words import phrase_of

_ID = re.compile(r"(?=.*\d{3})(?=[^\W\d])[^/{}]+")


def case_families(tables: Sequence[SheetTable], paths: Sequence[str]) -> Iterator[Family]:
    """An id counts if it is a folder's name, or ends a file's name, in at least two kinds of table."""
    by_path = defaultdict(list)
    for table in tables:
        by_path[table.path].append(table)
    lone = {path: own[0] for path, own in by_path.items() if len(own) == 1}
    kinds = defaultdict(set)
    for path in lone:
        for before, case, after in _splits(path):
            kinds[case].add((before, after))
    shapes: dict[tuple[str, str], dict[str, SheetTable]] = defaultdict(dict)
    for path, table in lone.items():
        shared = (each for each in _splits(path) if len(kinds[each[1]]) > 1)
        if found := next(shared, None):
            shapes[found[0], found[2]][found[1]] = table
    slot = _slot_for([pair for own in shapes.values() for pair in own.items()])
    for (before, after), own in shapes.items():
        settings = RecordSettings(slot, f"{glob.escape(before)}{{{slot}}}{glob.escape(after)}")
        matching = [path for path in paths if is_table_of(settings, path)]
        try:
            names = {path: named_by(settings, path) for path in matching if path in lone}
        except Unclear:  # The pattern also fits a file that names no case, such as one in a deeper folder.
            continue
        cases = [path for path, named in names.items() if named[slot] in own or _ID.fullmatch(named[slot])]
        # What is left has the name of no case, as a blank form does.
        skip = [glob.escape(named[slot]) for path, named in names.items() if path not in cases]
        # Where a file has several rows, they are things of their own, with a key in a column.
        has_one_row = median([len(lone[path].rows) for path in cases if lone[path].rows] or [0]) <= 1
        if has_one_row and len(names) == len(matching):
            members = [_with_slot(lone[path], names[path]) for path in cases]
            yield Family(settings.table or "", None, members, has_siblings=False, slot=slot, skip=skip)


def _splits(path: str) -> Iterator[tuple[str, str, str]]:
    """Each part that may be a case's id, longest first, with what stands before and after it."""
    folder, _, name = path.rpartition("/")
    start, end = len(path) - len(name), path.rindex(".")
    spans = [(start + each.end(), end) for each in re.finditer(r"[-_ ]+", path[start:end])]
    if folder:
        spans.append((folder.rfind("/") + 1, len(folder)))
    for first, last in spans:
        if _ID.fullmatch(case := path[first:last]) and not is_a_period(case):
            yield path[:first], case, path[last:]


def _slot_for(cases: Sequence[tuple[str, SheetTable]]) -> str:
    """After a column that repeats the id, since the handbook's templates will call it that."""
    headers = [
        header
        for case, table in cases
        for row in table.rows[:1]
        for header, cell in row.cells.items()
        if phrase_of(text_of(cell.value)) == phrase_of(case)
    ]
    taken = {column for _, table in cases for column in table.columns}
    return free_name([*map(words_of, headers), ["case"]], taken, "in_name")


def _with_slot(table: SheetTable, named: dict[str, str]) -> SheetTable:
    return replace(table, rows=tuple(with_slot(row, named) for row in table.rows))
