"""Groups tables that hold the same kind of record, such as one log for each quarter."""

import glob
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath

from stopgo.authoring.survey.columns import Column
from stopgo.authoring.survey.names import file_family, is_dated, nouns_of, sheet_family, words_of
from stopgo.authoring.survey.sheets import SheetTable
from stopgo.office.settings import RecordSettings, listed
from stopgo.office.table_files import is_table_of
from stopgo.parsers.tables.cells import spelling

_LOG_WORDS = frozenset({"log", "logs", "history", "journal"})


@dataclass(eq=False)
class Family:
    """The tables that one record's `table` and `sheet` stand for."""

    table: str
    sheet: str | None
    tables: list[SheetTable]
    has_siblings: bool
    """Whether its files hold other records too."""
    slot: str | None = None
    """Where each file is one record's: what `table` calls the id in its name."""
    skip: list[str] = field(default_factory=list)

    @cached_property
    def columns(self) -> list[Column]:
        """Those that every table has. A header in braces would be taken for a path to another field."""
        shared = set.intersection(*(set(map(spelling, table.columns)) for table in self.tables))
        headers = [name for name in self.tables[0].columns if spelling(name) in shared and not name.startswith("{")]
        return [Column(header, self.tables) for header in (*listed(self.slot), *headers)]

    @property
    def left_out(self) -> list[str]:
        used = {spelling(column.header) for column in self.columns}
        return list(dict.fromkeys(name for each in self.tables for name in each.columns if spelling(name) not in used))

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(table.path for table in self.tables))

    @property
    def rows(self) -> int:
        return sum(len(table.rows) for table in self.tables)

    @property
    def titles(self) -> list[str]:
        """The names of its file and its sheet, with the more telling one first."""
        file, sheet = PurePosixPath(self.tables[0].path).stem, self.tables[0].sheet
        if self.slot:
            file = PurePosixPath(self.table.replace(f"{{{self.slot}}}", "")).stem
        return [sheet, file] if self.has_siblings else [file, sheet]

    @property
    def _own_titles(self) -> list[str]:
        """The name of a file with several tables says little about any one of them."""
        return self.titles[:1] if self.has_siblings else self.titles

    @property
    def is_log(self) -> bool:
        return bool(_LOG_WORDS.intersection(words_of(" ".join(self._own_titles))))

    def is_named_for(self, column: Column) -> bool:
        """Whether the header says what the table is about, as `Invoice number` does in an invoice register."""
        noun = nouns_of(column.header)[-1:]
        return bool(noun) and any(nouns_of(title)[-1:] == noun for title in self._own_titles)

    def apart(self) -> list["Family"]:
        """Each table by its own exact names."""
        has_siblings = self.has_siblings or len(self.tables) > len(self.files)
        return [Family(glob.escape(each.path), _sheet_of(each), [each], has_siblings) for each in self.tables]


def families_of(tables: Sequence[SheetTable], paths: Sequence[str]) -> Iterator[Family]:
    """`paths` has every file that a pattern could match, those that could not be read included."""
    by_file = defaultdict(list)
    for table in tables:
        by_file[file_family(table.path)].append(table)
    for pattern, members in by_file.items():
        files = list(dict.fromkeys(table.path for table in members))
        matched = [path for path in paths if is_table_of(RecordSettings("", pattern), path)]
        if matched == files and (len(files) > 1 or is_dated(files[0])):
            yield from _in_files(pattern, members)
        else:
            for path in files:
                yield from _in_files(glob.escape(path), [table for table in members if table.path == path])


def _in_files(pattern: str, tables: list[SheetTable]) -> Iterator[Family]:
    groups: list[list[SheetTable]] = []
    for table in tables:
        if group := next((each for each in groups if _is_alike(each[0], table)), None):
            group.append(table)
        else:
            groups.append([table])
    files = {table.path for table in tables}
    for group in groups:
        sheets = {_sheet_of(table) for table in group}
        patterns = {sheet and sheet_family(sheet) for sheet in sheets}
        if len(sheets) == 1 and not is_dated(group[0].sheet):
            sheet = sheets.pop()
        else:
            sheet = patterns.pop() if len(patterns) == 1 else None
        family = Family(pattern, sheet, group, has_siblings=len(groups) > 1)
        yield from [family] if set(family.files) == files else family.apart()


def _is_alike(one: SheetTable, other: SheetTable) -> bool:
    """Sheets of one file must have the same columns. From one file to the next, a few may differ."""
    ours, theirs = (set(map(spelling, table.columns)) for table in (one, other))
    is_next_file = one.path != other.path and sheet_family(one.sheet) == sheet_family(other.sheet)
    return ours == theirs or (is_next_file and 2 * len(ours & theirs) > max(len(ours), len(theirs)))


def _sheet_of(table: SheetTable) -> str | None:
    return None if table.place == table.path else table.sheet
