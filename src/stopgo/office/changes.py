"""The actions of staged changes: rows of a record's table, and other rows and files that name a record."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from stopgo.core.errors import Unclear
from stopgo.core.values import Action
from stopgo.facts.files import names_in
from stopgo.office import tables
from stopgo.office.facts import ActionBuilder, Facts, Getter
from stopgo.office.mentions import mention_actions, naming_actions, no_message, touch_action
from stopgo.office.records import Record, Records, TableRow
from stopgo.office.settings import RecordSettings, field_of, listed
from stopgo.office.table_files import is_blank_of, is_table_of, named_by, with_slot
from stopgo.office.values import text_of
from stopgo.office.words import Phrase, phrase_of
from stopgo.parsers.tables import Row, RowChange, diff_tables, is_table
from stopgo.parsers.tables.cells import content

if TYPE_CHECKING:
    from stopgo.facts.files import Files

MAX_ROWS = 5000
VERBS = {"added": "add", "changed": "change", "removed": "remove"}


class Changes:
    """The changes of one staged command."""

    def __init__(self, builder: ActionBuilder, changes: Sequence[Mapping[str, Any]]) -> None:
        self._builder = builder
        self._company = builder.systems.company
        self._before = builder.systems.records
        self._after = builder.systems.records_after
        self._changes = [change for change in changes if change["kind"] != "folder" or change.get("was")]
        self._groups: dict[tuple[str, ...], dict[tuple[Phrase, ...], int]] = {}

    def actions(self) -> Iterator[Action | Unclear]:
        """What cannot be understood in one table leaves the others to be judged."""
        for change in self._changes:
            path = change["path"]
            own = [kind for kind, settings in self._company.records.items() if is_table_of(settings, path)]
            for kind in own:
                try:
                    yield from self._of_table(kind, path)
                except Unclear as error:
                    yield Unclear(f"In {path}, the table of `{kind}`: {error}")
                    yield from self._of_read_only(kind, path)
            for kind in (kind for kind, settings in self._company.records.items() if is_blank_of(settings, path)):
                yield from self._of_read_only(kind, path)
            try:
                yield from self._mentions(change, own)
            except Unclear as error:
                yield Unclear(f"It is not clear which records the change to {path} names: {error}")

    def _of_table(self, kind: str, path: str) -> list[Action]:
        settings = self._company.records[kind]
        linked = [each.record for each in map(field_of, settings.fields.values()) if each.record]
        if not self._builder.gives(kind, *linked, *(f"{kind}.{verb}" for verb in VERBS.values())):
            return []
        changes = self._diff(settings, path)
        rows = [change for change in changes if _is_of_a_record(change, settings)]
        is_new = not self._before.files.exists(path)
        if is_new:
            self._check_name(kind, path)
        if is_new or settings.slot:
            rows = self._below_headers(settings, path, rows)
        actions = [action for row in rows for action in self._of_row(kind, path, row)]
        if len(rows) == len(changes):
            return actions
        keeps_formulas = any(contract.keep_formulas and not contract.observe for contract in settings.contract)
        if keeps_formulas and (lost := _totals_lost(settings, changes)):
            raise Unclear(f"a row that is no record, such as a total, lost its formula under `{lost[0]}`. Leave it.")
        return [*actions, *self._of_read_only(kind, path)]

    def _check_name(self, kind: str, path: str) -> None:
        """A second file for one case, under another spelling, would have its rights and none of its rows."""
        settings = self._company.records[kind]
        for slot, name in named_by(settings, path).items():
            links = [each.record for each in map(field_of, settings.fields.values()) if each.sources == [slot]]
            meant = [each.key for link in links if link and (each := self._before.find(link, [name])).exists]
            others = [
                named_by(settings, each)[slot] for each in names_in(self._before.files) if is_table_of(settings, each)
            ]
            meant += [each for each in others if "".join(phrase_of(each)) == "".join(phrase_of(name))]
            for key in (key for key in meant if phrase_of(key) != phrase_of(name)):
                raise Unclear(f"its name has `{name}`, which stands for `{key}`. Spell it in that way.")

    def _below_headers(self, settings: RecordSettings, path: str, changes: list[RowChange]) -> list[RowChange]:
        """Titles and headers are no records, though a new file adds them and a file's name gives them a key."""

        @cache
        def headings(files: "Files") -> set[tuple[str, int]]:
            own = tables.index_of(files, path, settings).tables
            return {(table.sheet, row.number) for table in own for row in (*table.above, *table.headers)}

        def is_below(files: "Files", row: Row | None) -> bool:
            return bool(row and (row.sheet, row.number) not in headings(files))

        before, after = self._before.files, self._after.files
        return [each for each in changes if is_below(before, each.before) or is_below(after, each.after)]

    def _diff(self, settings: RecordSettings, path: str) -> list[RowChange]:
        before, after = _bytes(self._before.files, path), _bytes(self._after.files, path)
        if after is None and before is not None:
            raise Unclear("it was deleted or renamed.")
        try:
            rows = diff_tables(before, after, path, sheet=settings.sheet, key=settings.key_columns or None)
        except Unclear:
            # A key that stands twice cannot pair rows, so they are paired by their place. `unique` then speaks.
            views = [files for files, data in ((self._before.files, before), (self._after.files, after)) if data]
            indexes = [tables.index_of(files, path, settings) for files in views]
            groups = [rows for index in indexes for rows in index.by_key.values()]
            if all(len(rows) == 1 for rows in groups) or indexes[0].columns - indexes[-1].columns:
                raise
            sheets = {rows[0].sheet for rows in groups}
            rows = [row for row in diff_tables(before, after, path, sheet=settings.sheet) if row.sheet in sheets]
        if len(rows) > MAX_ROWS:
            raise Unclear(f"over {MAX_ROWS:,} rows were changed.")
        named = named_by(settings, path)
        return [_with_slot(change, named) for change in rows]

    def _of_row(self, kind: str, path: str, change: RowChange) -> Iterator[Action]:
        before = _record(self._before, kind, path, change.before)
        after = _record(self._after, kind, path, change.after)
        current, verb = before if before.exists else after, VERBS[change.change]
        settings = self._company.records[kind]
        edited = _edited_columns(change)
        changed = sorted({name for column in edited for name in _changed_in(column, change, before, after)})
        given = {kind: current, "before": before, "after": after, "changed": changed, "file": path}
        on_demand: dict[str, Getter] = {
            "missing": partial(_missing, after, None if change.before is None else changed),
            "duplicates": partial(self._duplicates, after, None if change.before is None else changed),
            "formulas_changed": lambda: _fields_in(
                settings, change, self._formulas_lost(settings, path, change, edited)
            ),
        }
        about = f"The {current} is {change.change}"
        yield from self._builder.build(f"{kind}.{verb}", about, Facts(given, on_demand))
        yield from touch_action(self._builder, current, verb)
        for name, field in current.fields.items():
            if field.record and self._builder.gives(field.record):
                links = {each.link(name).key: each.link(name) for each in (before, after) if each.exists}
                for link in (link for link in links.values() if link.key):
                    yield from touch_action(self._builder, link, "row")

    def _of_read_only(self, kind: str, path: str) -> list[Action]:
        """A read-only table was changed, whatever became of its rows."""
        if not any(contract.read_only for contract in self._company.records[kind].contract):
            return []
        return [Action(f"{kind}.change", "", {"file": path}, about=f"The table {path} is changed.")]

    def _formulas_lost(self, settings: RecordSettings, path: str, change: RowChange, edited: list[str]) -> list[str]:
        """The columns in which a value, or a formula that the column did not have, has replaced a formula."""
        after = change.after
        if after is None or not self._before.files.exists(path):
            return []
        index = tables.index_of(self._before.files, path, settings)
        rows = [row for table in index.tables if table.sheet == after.sheet for row in table]
        # A new record may fill a spare row, which holds only the table's formulas.
        spare = (row for row in rows if row.number == after.number and all(cell.formula for cell in row.cells.values()))
        before = change.before or next(spare, None)
        lost = []
        for column in (column for column in edited if before and column in before.formulas):
            held = [row for row in rows if column in row.formulas]
            # Values that are sorted into another row meet that row's formula.
            is_known = column in after.formulas and any(_held(row, column) == _held(after, column) for row in held)
            if not is_known and (change.before or len(held) > 1):
                lost.append(column)
        return lost

    def _duplicates(self, record: Record, changed: list[str] | None) -> list[str]:
        """The `unique` groups of fields in which this change makes the row equal to another."""
        found = []
        for names in (contract.unique for contract in record.settings.contract if contract.unique):
            if record.exists and (changed is None or not set(names).isdisjoint(changed)):
                values = _values(record, names)
                if all(values) and self._counts(record.kind, names).get(values, 0) > 1:
                    found.append("+".join(names))
        return found

    def _counts(self, kind: str, names: list[str]) -> dict[tuple[Phrase, ...], int]:
        if (kind, *names) not in self._groups:
            counts = self._groups[kind, *names] = {}
            for record in self._after.all(kind):
                with suppress(Unclear):  # An old row that cannot be read does not block a new one.
                    values = _values(record, names)
                    counts[values] = counts.get(values, 0) + 1
        return self._groups[kind, *names]

    def _mentions(self, change: Mapping[str, Any], own: Sequence[str]) -> Iterator[Action]:
        kinds = [kind for kind in self._company.records if self._builder.gives(*naming_actions(kind))]
        path = change["path"]
        for kind in kinds:
            yield from mention_actions(
                self._builder,
                self._after,
                kind,
                partial(str, path),
                "file",
                no_message(self._builder, "file", path, (path,)),
            )
        kinds = [kind for kind in kinds if kind not in own]
        if kinds and is_table(path) and change["kind"] == "file" and change["change"] != "deleted":
            rows = diff_tables(_bytes(self._before.files, path), _bytes(self._after.files, path), path)
            text = "\n".join(_text_of(row) for each in rows for row in (each.before, each.after) if row)
            for kind in kinds:
                yield from mention_actions(
                    self._builder,
                    self._after,
                    kind,
                    partial(str, text),
                    "row",
                    no_message(self._builder, "row", text, (path,)),
                )


def _with_slot(change: RowChange, named: dict[str, str]) -> RowChange:
    before, after = (None if row is None else with_slot(row, named) for row in (change.before, change.after))
    return replace(change, before=before, after=after)


def _is_of_a_record(change: RowChange, settings: RecordSettings) -> bool:
    """A note or a total has no key, or is skipped. A new row that merely lacks its key is still judged."""
    rows = [row for row in (change.before, change.after) if row is not None]
    if all(tables.is_skipped(row, settings) for row in rows):
        return False
    return change.change == "added" or any(tables.key_in(row, settings) for row in rows)


def _totals_lost(settings: RecordSettings, changes: Sequence[RowChange]) -> list[str]:
    """The columns with fewer formulas in skipped rows. They are counted, since such a row may move."""

    def formulas(rows: Iterable[Row | None]) -> Counter[str]:
        return Counter(column for row in rows if row and tables.is_skipped(row, settings) for column in row.formulas)

    return sorted(formulas(change.before for change in changes) - formulas(change.after for change in changes))


def _bytes(files: "Files", path: str) -> bytes | None:
    return files.read(path) if files.exists(path) else None


def _record(store: Records, kind: str, path: str, row: Row | None) -> Record:
    return Record(store, kind, [], [] if row is None else [TableRow(path, row)])


def _edited_columns(change: RowChange) -> list[str]:
    """A formula that only gets another result, or moves with its row, is not edited."""
    return sorted(each for each in change.columns if _held(change.before, each) != _held(change.after, each))


def _held(row: Row | None, column: str) -> object:
    cell = row.cells.get(column) if row else None
    return content(cell, row.number) if row and cell else None


def _fields_in(settings: RecordSettings, change: RowChange, columns: Sequence[str]) -> list[str]:
    """Each column by its field's name, or else by its own."""
    row = change.after if change.after is not None else change.before
    assert row is not None
    sources = {"key": listed(settings.key)} | {
        name: field_of(each).own_sources for name, each in settings.fields.items()
    }
    found = set()
    for column in columns:
        names = {name for name, own in sources.items() if column in (tables.header_for(row, each) for each in own)}
        found |= names or {column}
    return sorted(found)


def _changed_in(column: str, change: RowChange, before: Record, after: Record) -> list[str]:
    """If no field shows the edit of a column, its own name does."""
    names = _fields_in(before.settings, change, [column])
    return [name for name in names if not _is_kept(name, before, after)] or [column]


def _is_kept(name: str, before: Record, after: Record) -> bool:
    """Whether the field is only a part of its cell, and that part is as it was."""
    if name not in before.fields or not before.fields[name].pattern:
        return False
    with suppress(Unclear):
        return bool(before.value(name) == after.value(name))
    return False


def _missing(record: Record, changed: list[str] | None) -> list[str]:
    """The `required` fields that a new row lacks, or that this change empties."""
    names = {name for contract in record.settings.contract for name in contract.required or ()}
    touched = sorted(name for name in names if changed is None or name in changed)
    return [name for name in touched if record.exists and not _values(record, [name])[0]]


def _values(record: Record, names: Sequence[str]) -> tuple[Phrase, ...]:
    def text(name: str) -> str:
        value = record.at([name])
        return value.key if isinstance(value, Record) else text_of(None if value == [] else value)

    return tuple(phrase_of(text(name)) for name in names)


def _text_of(row: Row) -> str:
    return " | ".join(text_of(cell.value) for cell in row.cells.values())
