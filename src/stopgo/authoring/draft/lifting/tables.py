"""The tables that a handbook's words can name, and the records that stand for them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

import msgspec

from stopgo.authoring.survey import FoundRecord, Survey
from stopgo.office.settings import RecordSettings, field_of, listed
from stopgo.office.words import phrase_of
from stopgo.policy.config import Config

FILE = re.compile(r"[\w-]+\.(?:xlsx|xlsm|csv|docx|pdf)\b", re.IGNORECASE)


def squeezed(text: str) -> str:
    """Its letters and digits alone, since a conversion may drop or add underscores and spaces."""
    return "".join(phrase_of(text))


@dataclass(frozen=True)
class Table:
    """A surveyed table, under the policy's own record if it has one."""

    name: str
    settings: RecordSettings
    found: FoundRecord
    is_new: bool

    @property
    def columns(self) -> dict[str, str]:
        """Each column's header, by the name that a contract uses for it."""
        keys = self.settings.key_columns
        fields = {name: field_of(each) for name, each in self.settings.fields.items()}
        own = {name: each.own_sources[0] for name, each in fields.items() if len(each.own_sources) == 1}
        own = {name: header for name, header in own.items() if header != self.settings.slot}
        return {**own, "key": keys[0]} if len(keys) == 1 and keys[0] not in own.values() else own

    def is_text(self, name: str) -> bool:
        field = field_of(self.settings.fields[name]) if name in self.settings.fields else None
        return field is not None and field.type == "text" and not (field.record or field.is_set)

    def columns_in(self, text: str) -> list[str]:
        """The columns that a text names. A header inside a longer one does not count."""
        words, named = f" {' '.join(phrase_of(text))} ", []
        for name, header in sorted(self.columns.items(), key=lambda each: -len(each[1])):
            words, count = re.subn(rf" {' '.join(phrase_of(header))}s?(?= )", " |", words)
            if count and phrase_of(header):
                named.append(name)
        return [name for name in self.columns if name in named]


class Tables:
    """All surveyed tables. It remembers which of them the lifted declarations use."""

    def __init__(self, survey: Survey, config: Config) -> None:
        taken = {*config.records, *config.forms, *config.actions, *config.signoffs, *config.holds}
        names = {each.name: _own_record(each, config) or free_name(each.name, taken) for each in survey.records}
        self.all = [_table(each, names, config) for each in survey.records]
        self._used: set[str] = set()

    def use(self, table: Table) -> None:
        if table.is_new and table.name not in self._used:
            self._used.add(table.name)
            links = {field_of(each).record for each in table.settings.fields.values()}
            for other in (each for each in self.all if each.name in links):
                self.use(other)

    def to_declare(self) -> list[Table]:
        return [each for each in self.all if each.name in self._used]

    def named_in(self, text: str) -> list[Table]:
        """By their file, narrowed to the sheets that the text names. With no file, by `NAME sheet` or `NAME tab`."""
        files = {squeezed(each) for each in FILE.findall(text)}
        in_files = [
            each for each in self.all if files & {squeezed(PurePosixPath(name).name) for name in each.found.files}
        ]
        rest = f" {' '.join(phrase_of(FILE.sub('|', text)))} "

        def has_sheet(table: Table) -> bool:
            sheets = (" ".join(phrase_of(each)) for each in table.found.sheets)
            return any(re.search(rf" {each} (?:sheet|tab|worksheet) | (?:sheet|tab) {each} ", rest) for each in sheets)

        return list(filter(has_sheet, in_files if files else self.all)) or in_files

    def keyed_by(self, label: str) -> Table | None:
        """The table whose key a placeholder names. Of several, the one that is named after it, or else the largest."""
        keyed = [each for each in self.all if list(map(squeezed, listed(each.settings.key))) == [squeezed(label)]]
        if len(phrase_of(label)) < 2:  # A bare `[ID]` or `[Date]` could be anything's.
            return None
        return max(keyed, key=lambda each: (each.found.name in phrase_of(label), each.found.rows), default=None)


def free_name(name: str, taken: set[str]) -> str:
    """The name, with a number if need be. It is then taken."""
    free = next(each for each in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 3))) if each not in taken)
    taken.add(free)
    return free


def _own_record(found: FoundRecord, config: Config) -> str | None:
    def covers(pattern: str | None, names: Iterable[str]) -> bool:
        return any(fnmatchcase(name, (pattern or "*").removeprefix("**/")) for name in names)

    for name, record in config.records.items():
        has_key = set(map(squeezed, listed(record.key))) <= set(
            map(squeezed, [*found.columns.values(), *listed(found.settings.key)])
        )
        if (
            record.table
            and covers(record.file_pattern, found.files)
            and covers(record.sheet, found.sheets or [""])
            and has_key
        ):
            return name
    return None


def _table(found: FoundRecord, names: Mapping[str, str], config: Config) -> Table:
    name = names[found.name]
    if name in config.records:
        return Table(name, config.records[name], found, is_new=False)
    fields = dict(found.settings.fields)
    for field, each in ((field, field_of(each)) for field, each in found.settings.fields.items()):
        if each.record:
            fields[field] = msgspec.structs.replace(each, record=names[each.record])
    # What the data merely keeps today is the survey's to propose.
    settings = msgspec.structs.replace(found.settings, fields=fields, contract=[])
    return Table(name, settings, replace(found, contracts=()), is_new=True)
