"""Records, found by key or by name in their table or through their lookup. Each field is read only when asked for."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from stopgo.core import jsonio
from stopgo.core.errors import Unclear, Unknown
from stopgo.facts.files import Files, names_in
from stopgo.facts.world import World
from stopgo.office import tables
from stopgo.office.settings import Field, RecordSettings, field_of, listed, number_type
from stopgo.office.table_files import is_table_of
from stopgo.office.values import Converter, at_path, calculated, text_of
from stopgo.office.words import Phrase, Words, matches_of, phrase_of

if TYPE_CHECKING:
    from stopgo.parsers.tables import Row

MAX_LOOKED_UP = 20
"""How many records of one kind a text may name, where each costs a lookup."""


class NoTable(Unknown):
    """No file matches a record's `table`."""


@dataclass(frozen=True)
class TableRow:
    """A row, and the file that it is in."""

    path: str
    row: "Row"


class Values:
    """Typed fields over a source of raw values: a row, a lookup's result, a call's arguments or a form's slots."""

    def __init__(self, store: "Records", fields: Mapping[str, str | Field], source: Any = None) -> None:
        self.store = store
        self.fields = {name: field_of(each) for name, each in fields.items()}
        self._source = source

    def value(self, name: str) -> Any:
        """None if it is empty, and a sorted list for a set. Raises Unclear or Unknown."""
        field = self.fields[name]
        if field.collect:
            kind, _, wanted = field.collect.partition(".")
            return sorted({_known(each, wanted) for each in self.collected(kind, field)} - {None})
        if field.type == "length":
            return len(self._items(name)) if self.sources() else None
        if field.operation:
            operation, operands = field.operation
            result = calculated(operation, [self._operand(each) for each in operands])
            return None if result is None else self.store.converter.typed(number_type(field), result)
        typed = {self._typed(field, item) for item in self._items(name)}
        if field.is_set:
            return sorted(typed)
        if len(typed) > 1:
            raise Unclear(f"it has {len(typed)} different values")
        return typed.pop() if typed else None

    def link(self, name: str) -> "Record":
        field = self.fields[name]
        assert field.record is not None
        if len(field.sources) > 1:
            return self.store.find(field.record, [self._one(source) for source in field.sources])
        keys = {text_of(item): item for item in self._items(name)}
        if len(keys) > 1:
            raise Unclear(f"it has {len(keys)} different values")
        return self.store.find(field.record, [next(iter(keys.values()), None)])

    def at(self, path: Sequence[str]) -> Any:
        """The value, or the record, that a path of links leads to."""
        name, *rest = path
        if self.fields[name].record is None:
            return self.value(name)
        return self.link(name).at(rest) if rest else self.link(name)

    def sources(self) -> list[Any]:
        return [self._source]

    def collected(self, kind: str, field: Field) -> Iterator["Record"]:
        """The record that each item of a list names."""
        for source in self.sources():
            items = _raw(source, field.each or "")
            if not isinstance(items, list | None):
                raise Unclear(f"`{field.each}` is not a list")
            for item in items or ():
                yield self.store.find(kind, [self._read(item, path) for path in field.sources] or [item])

    def raw_values(self, name: str) -> Iterator[Any]:
        """What each source holds for a field. Several columns are joined by a space."""
        for source in self.sources():
            raws = [self._read(source, each) for each in self.fields[name].sources]
            yield raws[0] if len(raws) == 1 else " ".join(filter(None, map(text_of, raws)))

    def _items(self, name: str) -> list[Any]:
        field = self.fields[name]
        found = [self.store.converter.items(field, raw) for raw in self.raw_values(name)]
        if not field.is_set and any(found) and not all(found):
            raise Unclear("it is empty in only some of the rows that have this key")
        return [item for items in found for item in items]

    def _operand(self, text: str) -> Any:
        number = jsonio.numeral(text)
        return self.at(text.split(".")) if number is None else number

    def _one(self, name: str) -> Any:
        return next((self._read(source, name) for source in self.sources()), None)

    def _read(self, source: Any, name: str) -> Any:
        if slot := tables.SLOT.fullmatch(name):
            value = self.at(slot[1].split("."))
            return value.key if isinstance(value, Record) else value
        return _raw(source, name)

    def _typed(self, field: Field, item: Any) -> Any:
        value = self.store.converter.typed(field.type, item)
        if field.type == "days":
            return (self.store.world.today - value).days
        if field.type == "business days":
            return self.store.converter.calendar.business_days(value, self.store.world.today)
        return value


class Record(Values):
    """One record. It need not exist: a text or a link may name a key that its table lacks."""

    def __init__(self, store: "Records", kind: str, key: Sequence[Any], found: Sequence[Any] | None = None) -> None:
        super().__init__(store, store.settings[kind].fields)
        self.kind = kind
        self.settings = store.settings[kind]
        self._asked = key
        self._found = found

    def __str__(self) -> str:
        rows = [each for each in self._found or () if isinstance(each, TableRow)]
        where = f" (row {rows[-1].row.number} of {rows[-1].path})" if rows else ""
        return f"{self.kind} {self.key or 'with no key'}{where}"

    @property
    def key(self) -> str:
        """As its own table spells it."""
        if self._found and isinstance(self._found[0], TableRow):
            return tables.key_in(self._found[0].row, self.settings)
        return " / ".join(filter(None, map(text_of, self._asked)))

    @property
    def exists(self) -> bool:
        return bool(self.sources())

    @cached_property
    def names(self) -> list[str]:
        """Its key and its aliases."""
        names = [self.key]
        for alias in self.settings.aliases:
            parts = {name: text_of(self.value(name)) for name in tables.fields_of_alias(alias)}
            with suppress(KeyError):
                names.append(tables.filled(alias, {name: text for name, text in parts.items() if text}))
        return [name for name in dict.fromkeys(names) if phrase_of(name)]

    def is_named_in(self, text: str) -> bool:
        if self.settings.table and self.exists:
            return any(phrase_of(each.key) == phrase_of(self.key) for each in self.store.named_in(self.kind, text))
        words = Words(text)
        return any(words.holds(phrase_of(name)) for name in self.names)

    def sources(self) -> list[Any]:
        if self._found is None:
            self._found = self.store.fetch(self.kind, self._asked)
        return list(self._found[-1:] if self.settings.repeats == "last" else self._found)

    def value(self, name: str) -> Any:
        return (self.key or None) if name == "key" else super().value(name)

    def at(self, path: Sequence[str]) -> Any:
        return self.value("key") if list(path) == ["key"] else super().at(path)

    def shows_private(self, path: Sequence[str]) -> bool:
        """Whether the value at a path of links is that of a private record, or lies behind one."""
        if self.settings.private or len(path) < 2:
            return self.settings.private
        return self.link(path[0]).shows_private(path[1:])

    def written_by_agent(self) -> list[str]:
        """The fields whose present value the agent wrote."""
        written = set()
        for each in (each for each in self.sources() if isinstance(each, TableRow)):
            key_columns = [] if self.settings.slot else listed(self.settings.key)
            key = [tables.header_for(each.row, column) for column in key_columns]
            for name, field in self.fields.items():
                columns = (tables.header_for(each.row, column) for column in field.own_sources)
                if any(self.store.files.cell_by_agent(each.path, each.row, column, key=key) for column in columns):
                    written.add(name)
        return sorted(written)

    def collected(self, kind: str, field: Field) -> Iterator["Record"]:
        if not self.exists:
            raise Unknown(f"there is no {self}")
        if field.each:
            return super().collected(kind, field)
        own = phrase_of(self.key)
        return (each for each in self.store.all(kind) if phrase_of(each.link(listed(field.by)[0]).key) == own)


class Records:
    """The company's records as they are at one moment: before staged changes, or with `after` once they are made."""

    def __init__(
        self, settings: Mapping[str, RecordSettings], converter: Converter, world: World, *, after: bool = False
    ) -> None:
        self.settings = settings
        self.converter = converter
        self.world = world
        self._after = after
        self._indexes: dict[str, dict[str, tables.TableIndex]] = {}

    @cached_property
    def files(self) -> Files:
        return self.world.files.after if self._after else self.world.files

    def find(self, kind: str, key: Sequence[Any]) -> Record:
        """By its key or, in a table, by an alias. Nothing is read until a fact of it is needed."""
        record = Record(self, kind, key)
        if self.settings[kind].table:
            with suppress(Unclear, Unknown):
                record.sources()
        return record

    def fetch(self, kind: str, key: Sequence[Any]) -> list[Any]:
        """The rows, or the results, that hold a record."""
        settings = self.settings[kind]
        name = phrase_of(" ".join(map(text_of, key)))
        if not name:
            return []
        if settings.lookup:
            return self._look_up(settings, key)
        indexes = self.indexes(kind).values()
        keys = {name} if any(name in index.by_key for index in indexes) else set()
        keys = keys or {each for index in indexes for each in index.keys_called(name)}
        if len(keys) > 1:
            raise Unclear(f"{len(keys)} records of `{kind}` go by that name")
        return [row for each in keys for row in self._rows(kind, each)]

    def named_in(self, kind: str, text: str) -> list[Record]:
        """The records that exist, and that the text names by key or alias."""
        settings = self.settings[kind]
        if settings.lookup:
            return [record for record in self.keyed_in(kind, text) if record.exists]
        words = Words(text)
        keys = dict.fromkeys(key for index in self.indexes(kind).values() for key in index.keys_in(words))
        return [Record(self, kind, key, self._rows(kind, key)) for key in keys]

    def keyed_in(self, kind: str, text: str) -> list[Record]:
        """A record for each key that `pattern` finds in the text, whether it exists or not."""
        settings = self.settings[kind]
        keys = dict.fromkeys(matches_of(settings.pattern, text) if settings.pattern else ())
        if settings.lookup and len(keys) > MAX_LOOKED_UP:
            raise Unclear(f"the text names over {MAX_LOOKED_UP} records of `{kind}`")
        return [self.find(kind, [key]) for key in keys]

    def all(self, kind: str) -> Iterator[Record]:
        """One for each row of a table."""
        for path, index in self.indexes(kind).items():
            for key, rows in index.by_key.items():
                yield from (Record(self, kind, key, [TableRow(path, row)]) for row in rows)

    def indexes(self, kind: str) -> dict[str, tables.TableIndex]:
        """By file. Raises NoTable if there is none, unless the table is optional."""
        if kind not in self._indexes:
            settings = self.settings[kind]
            paths = [path for path in self._tables if is_table_of(settings, path)]
            if not paths and not settings.optional:
                raise NoTable(f"the workspace has no file `{settings.table}`")
            self._indexes[kind] = {path: tables.index_of(self.files, path, settings) for path in paths}
        return self._indexes[kind]

    @cached_property
    def _tables(self) -> list[str]:
        from stopgo.parsers.tables import is_table

        return sorted(filter(is_table, names_in(self.files)))

    def _rows(self, kind: str, key: Phrase) -> list[TableRow]:
        return [TableRow(path, row) for path, index in self.indexes(kind).items() for row in index.by_key.get(key, ())]

    def _look_up(self, settings: RecordSettings, key: Sequence[Any]) -> list[Any]:
        assert settings.lookup is not None
        arguments = dict(zip(listed(settings.key), key, strict=True))
        if settings.arguments is not None:
            parts = {name: text_of(value) for name, value in arguments.items()}
            if any(set(text) & set("\"'\\") for text in parts.values()):  # It may be put into a query.
                raise Unclear("its key holds a quote or a backslash")
            arguments = {
                name: tables.SLOT.sub(lambda slot: parts[slot[1]], value) if isinstance(value, str) else value
                for name, value in settings.arguments.items()
            }
        result = self.world.lookup(settings.lookup, **arguments)
        if result is None or settings.items is None:
            return [] if result is None else [result]
        hits = at_path(result, settings.items)
        if not isinstance(hits, list):
            raise Unknown(f"`{settings.lookup}` gave no list at `{settings.items}`")
        asked = {slot for value in (settings.arguments or {}).values() for slot in tables.SLOT.findall(str(value))}
        if settings.arguments is not None and (rest := set(listed(settings.key)) - asked):
            # These parts of the key pick one item of the result, by the members of the same names.
            given = dict(zip(listed(settings.key), key, strict=True))
            return [hit for hit in hits if all(text_of(at_path(hit, name)) == text_of(given[name]) for name in rest)]
        # A search may match a part of a key, as `OPS-1` finds `OPS-12`.
        return [hit for hit in hits if all(_holds(hit, phrase_of(text_of(part))) for part in key)]


def _known(record: Record, name: str) -> Any:
    """A set that lacked the value of a record which does not exist would look complete."""
    if name != "key" and not record.exists:
        raise Unknown(f"there is no {record}")
    return record.value(name)


def _holds(value: Any, phrase: Phrase) -> bool:
    if isinstance(value, Mapping | list):
        return any(_holds(item, phrase) for item in (value.values() if isinstance(value, Mapping) else value))
    return Words(text_of(value)).holds(phrase)


def _raw(source: Any, name: str) -> Any:
    return tables.cell(source.row, name) if isinstance(source, TableRow) else at_path(source, name)
