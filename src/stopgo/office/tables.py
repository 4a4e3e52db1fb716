"""The rows of one file, indexed by every name that they go by. An unchanged file is read once."""

import hashlib
import re
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from stopgo.core.errors import Unclear
from stopgo.facts.files import Files, digest_in
from stopgo.office.settings import Field, RecordSettings, field_of, listed
from stopgo.office.table_files import is_among, read_tables_of
from stopgo.office.values import text_of
from stopgo.office.words import Phrase, Words, matches_of, phrase_of, respellings

if TYPE_CHECKING:
    from stopgo.parsers.tables import Row

MAX_KEPT_ROWS = 500_000
MAX_KEPT_FILES = 256
SLOT = re.compile(r"\{([^{}]*)\}")
_IN_A_NUMBER = re.compile(r"[\d][-/.,:]$|[$£€¥]\s?$"), re.compile(r"[-/.,:]\d|\s?%")


class TableIndex:
    """The rows of one kind of record in one file."""

    def __init__(self, path: str, data: bytes, settings: RecordSettings) -> None:
        self.by_key: dict[Phrase, list[Row]] = {}
        self.columns: set[str] = set()
        self.size = 0
        self._by_name: dict[Phrase, set[Phrase]] = {}
        self._lengths: dict[str, set[int]] = {}
        self.tables = read_tables_of(settings, path, data)
        for table in self.tables:
            self.columns.update(table.columns)
            headers = {row.number for row in table.headers}
            for row in table:
                if row.number not in headers:
                    self._add(row, settings)
        # A name that a row really has is never taken for another's.
        respelt = [(name, key) for key in self.by_key for name in respellings(key) if name not in self._by_name]
        for name, key in respelt:
            self._name(name, key)

    def keys_called(self, name: Phrase) -> set[Phrase]:
        return {name} if name in self.by_key else self._by_name.get(name, set())

    def keys_in(self, text: Words) -> Iterator[Phrase]:
        """The key of each record that the text names. Of two names that start at one word, the longer counts."""
        for start, word in enumerate(text.words):
            for length in sorted(self._lengths.get(word, ()), reverse=True):
                name = text.words[start : start + length]
                if len(name) == length and name in self._by_name and not _is_part_of_a_number(text, start, name):
                    yield from sorted(self._by_name[name])
                    break

    def _add(self, row: "Row", settings: RecordSettings) -> None:
        key = phrase_of(key_in(row, settings))
        if not key or is_skipped(row, settings):
            return
        self.size += 1
        self.by_key.setdefault(key, []).append(row)
        for name in (key, *map(phrase_of, aliases_in(row, settings))):
            if name:
                self._name(name, key)

    def _name(self, name: Phrase, key: Phrase) -> None:
        self._by_name.setdefault(name, set()).add(key)
        self._lengths.setdefault(name[0], set()).add(len(name))


def cell(row: "Row", column: str) -> Any:
    """The value under a header that may differ from `column` in case, spaces or punctuation."""
    return row[header_for(row, column)]


def header_for(row: "Row", column: str) -> str:
    from stopgo.parsers.tables.cells import spelling

    if column in row:
        return column
    alike = [name for name in row.header if spelling(name) == spelling(column)]
    return alike[0] if len(alike) == 1 else column


def is_skipped(row: "Row", settings: RecordSettings) -> bool:
    if not settings.skip:
        return False
    first = next((text for each in row.cells.values() if not each.formula and (text := text_of(each.value))), "")
    label = " / ".join(filter(None, (text_of(cell(row, column)) for column in settings.key_columns)))
    return is_among(label or first, settings.skip)


def key_in(row: "Row", settings: RecordSettings) -> str:
    return " / ".join(filter(None, (text_of(cell(row, column)) for column in listed(settings.key))))


def aliases_in(row: "Row", settings: RecordSettings) -> Iterator[str]:
    """A missing column raises Unclear, since the row could then be named unseen. An empty cell gives no name."""
    for alias in settings.aliases:
        parts = {name: _text_in(row, field_of(settings.fields[name])) for name in fields_of_alias(alias)}
        with suppress(KeyError):
            yield filled(alias, {name: text for name, text in parts.items() if text})


def fields_of_alias(alias: str) -> list[str]:
    """An alias is a field's name, or a text such as `{first} {last}`."""
    return SLOT.findall(alias) or [alias]


def filled(alias: str, parts: dict[str, str]) -> str:
    return SLOT.sub(lambda slot: parts[slot[1]], alias) if SLOT.search(alias) else parts[alias]


def _text_in(row: "Row", field: Field) -> str:
    text = " ".join(filter(None, (text_of(cell(row, column)) for column in field.sources)))
    return next(iter(matches_of(field.pattern, text)), "") if field.pattern else text


def _is_part_of_a_number(text: Words, start: int, name: Phrase) -> bool:
    """The key 120 is not named by `$120`, `120.50` or `2026-120`."""
    if not all(word.isdecimal() for word in name):
        return False
    first, last = text.starts[start], text.ends[start + len(name) - 1]
    before, after = _IN_A_NUMBER
    return bool(before.search(text.text[max(first - 2, 0) : first]) or after.match(text.text, last))


_kept: OrderedDict[tuple[object, ...], TableIndex | Unclear] = OrderedDict()
_keeping = threading.Lock()


def index_of(files: Files, path: str, settings: RecordSettings) -> TableIndex:
    """Raises Unclear if the file cannot be read as this record's table."""
    names = [settings.fields[name] for alias in settings.aliases for name in fields_of_alias(alias)]
    reading = (path, repr((settings.table, settings.sheet, settings.key, settings.skip, settings.aliases, names)))
    with _keeping:
        found = _kept.get((*reading, digest := digest_in(files, path)))
        if found is not None:
            _kept.move_to_end((*reading, digest))
    if found is None:
        data = files.read(path)
        try:
            found = TableIndex(path, data, settings)
        except Unclear as error:
            found = error.with_traceback(None)
        # Under the digest of what was really read, since the file may just have changed.
        _keep((*reading, hashlib.sha256(data).hexdigest()), found)
    if isinstance(found, Unclear):
        raise Unclear(*found.args)
    return found


def _keep(key: tuple[object, ...], index: TableIndex | Unclear) -> None:
    with _keeping:
        # Two versions of a file are enough: the one on disk, and the one that is staged.
        for old in [each for each in _kept if each[:-1] == key[:-1]][:-1]:
            del _kept[old]
        _kept[key] = index
        while len(_kept) > 1 and (
            len(_kept) > MAX_KEPT_FILES
            or sum(each.size for each in _kept.values() if isinstance(each, TableIndex)) > MAX_KEPT_ROWS
        ):
            _kept.popitem(last=False)
