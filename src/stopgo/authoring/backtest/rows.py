"""The rows that are there, each judged as if the agent had just added it; and edits that bend them."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from random import Random
from typing import Any

from stopgo.authoring.backtest.findings import Findings, Stop, stops_in
from stopgo.authoring.backtest.hints import Hints, hints_of
from stopgo.authoring.backtest.judge import Judge, Judged
from stopgo.core.errors import StopgoError, Unclear, Unknown
from stopgo.core.text import brief
from stopgo.core.values import Action, Reason
from stopgo.facts.files import key_columns, names_in, path_matches
from stopgo.facts.routes import COMMIT
from stopgo.office import tables
from stopgo.office.settings import RecordSettings, field_of, listed
from stopgo.office.table_files import is_table_of, named_by, with_slot
from stopgo.office.values import text_of
from stopgo.parsers.tables import Row, is_table, read_tables
from stopgo.policy.office.shapes import VERBS
from stopgo.replay.example_tables import Writes, with_cells

MAX_ROUNDS = 16
MAX_FRUITLESS = 4
"""Bending a table ends after so many rounds in a row in which no rule fires for the first time."""
BENT_ROWS = 30
MAX_NARROWED = 3
"""How many of a table's rows are found for a rule whose verdict names none. Each takes several more edits."""
_ROW = re.compile(r"\b[Rr]ow (\d+)")


@dataclass(frozen=True)
class WatchedTable:
    """One sheet that a record or a route watches."""

    path: str
    sheet: str
    key: list[str]
    rows: list[Row]
    end: int
    """The number of the sheet's last row."""
    actions: tuple[str, ...]
    record: RecordSettings | None

    def record_keys(self) -> list[str]:
        if self.record is None:
            return []
        named = named_by(self.record, self.path)
        return [tables.key_in(with_slot(row, named), self.record) for row in self.rows]

    def __str__(self) -> str:
        return f"{self.path}, sheet {self.sheet}" if self.path.lower().endswith((".xlsx", ".xlsm")) else self.path


def watched_tables(judge: Judge, findings: Findings) -> dict[str, list[WatchedTable]]:
    """By the record's name, or the route's."""
    paths = sorted(filter(is_table, names_in(judge.systems.world().files)))
    found: dict[str, list[WatchedTable]] = {}

    def add(name: str, pattern: str, matching: list[str], where: Any, actions: tuple[str, ...]) -> None:
        if not matching and not (isinstance(where, RecordSettings) and where.optional):
            findings.gaps.append(f"`{name}`: the workspace has no file `{pattern}`.")
        for path in matching:
            try:
                found.setdefault(name, []).extend(tables_in(judge, path, where, actions))
            except (Unclear, Unknown) as error:
                findings.gaps.append(f"`{name}`: {error}")

    for kind, record in judge.policy.config.records.items():
        if record.table:
            matching = [path for path in paths if is_table_of(record, path)]
            add(kind, record.table, matching, record, (kind, *(f"{kind}.{verb}" for verb in VERBS)))
    for route, trigger in judge.policy.routes_for(COMMIT):
        if (
            trigger.files
            and not route.is_builtin
            and (own := [each for each in paths if path_matches(trigger.files, each)])
        ):
            add(route.name, trigger.files, own, trigger, route.gives)
        if trigger.rows:
            add(
                route.name,
                trigger.rows,
                [each for each in paths if path_matches(trigger.rows, each)],
                trigger,
                route.gives,
            )
    return found


def tables_in(judge: Judge, path: str, where: Any, actions: tuple[str, ...]) -> Iterator[WatchedTable]:
    """`where` is the record or the route's trigger that gives the sheet and the key, if any does."""
    record = where if isinstance(where, RecordSettings) else None
    key = record.key_columns if record else list(key_columns(where and where.key))
    named = named_by(record, path) if record else {}
    for table in read_tables(judge.systems.world().files.read(path), path, sheet=where and where.sheet, key=key):
        headers = {row.number for row in table.headers}
        rows = [row for row in table if row.number not in headers and _is_record(with_slot(row, named), record)]
        end = max((row.number for row in (*table.above, *table.headers, *table)), default=0)
        yield WatchedTable(path, table.sheet, key, rows, end, actions, record)


def try_past_rows(judge: Judge, findings: Findings, table: WatchedTable, last: int) -> None:
    """The rows of a read-only table are other people's work, so they are left out."""
    rows = table.rows[-last:] if last else []
    if not rows or (table.record and any(contract.read_only for contract in table.record.contract)):
        return
    original = (judge.scratch.root / table.path).read_bytes()
    try:
        past = _PastRows(judge, table, original)
        findings.add_stops(past.judged(rows), past.stops(rows, findings.wants))
        findings.tried["row"] += len(rows)
    except (StopgoError, Unclear) as error:
        findings.gaps.append(f"The rows of {table} were not tried. {error}")
    finally:
        judge.scratch.put(table.path, original)


class _PastRows:
    """Adds a table's rows again in one edit. Where a verdict names no row, it adds halves of them to find which."""

    def __init__(self, judge: Judge, table: WatchedTable, original: bytes) -> None:
        self._judge = judge
        self._table = table
        self._original = original
        # Both versions are saved in the same way, so that they differ in these rows alone.
        self._whole = edited(table, original, {})
        self._judged: dict[tuple[int, int], Judged] = {}

    def judged(self, rows: list[Row]) -> Judged:
        span = rows[0].number, rows[-1].number
        if span not in self._judged:
            without = edited(self._table, self._original, {at: "" for row in rows for at in places_of(row)})
            self._judge.scratch.put(self._table.path, without)
            self._judged[span] = self._judge.files({self._table.path: self._whole})
        return self._judged[span]

    def stops(self, rows: list[Row], wants: Callable[[str], bool]) -> Iterator[Stop]:
        names = {row.number: _name(self._table, row) for row in rows}
        for stop in stops_in(lambda action: _row_of(self._table, names, action) or "", self.judged(rows)):
            if stop.item:
                yield replace(stop, is_row=True)
            elif wants(stop.reason.rule):
                yield from self._narrowed(rows, stop.reason)

    def _narrowed(self, rows: list[Row], reason: Reason) -> list[Stop]:
        """In the table's order. The newest are searched first."""
        found: list[Stop] = []
        waiting = [(rows, reason)]
        while waiting:
            rows, reason = waiting.pop()
            middle = len(rows) // 2
            halves = [rows[:middle], rows[middle:]] if middle and len(found) < MAX_NARROWED else []
            stopped = [
                (half, stop.reason)
                for half in halves
                for stop in stops_in("", self.judged(half))
                if stop.reason.rule == reason.rule
            ]
            waiting += stopped
            if not stopped:
                span = f"rows {rows[0].number} to {rows[-1].number} of {self._table}"
                item = f"{span}, only when added together" if halves else f"one or more of {span}"
                found.append(Stop(item if middle else _name(self._table, rows[0]), reason, is_row=True))
        return found[::-1]


class RowBender:
    """Edits many rows of one table at once, each in another way, until its rules have all fired."""

    def __init__(
        self, judge: Judge, findings: Findings, table: WatchedTable, others: Mapping[str, list[WatchedTable]]
    ) -> None:
        self._judge = judge
        self._findings = findings
        self._table = table
        self._others = others
        self._random = Random(str(table))
        self._data = (judge.scratch.root / table.path).read_bytes()
        self._fields = {name: field_of(each) for name, each in table.record.fields.items()} if table.record else {}

    def run(self) -> None:
        if not self._table.rows:
            return
        rounds = [self._removed, self._repeated, *[self._changed, self._added] * (MAX_ROUNDS // 2)]
        fruitless = -2  # The first two rounds are each made only once, and few rules are about them.
        for bend in rounds:
            rules = self._findings.unfired(self._table.actions)
            if not rules or fruitless >= MAX_FRUITLESS:
                return
            writes: Writes = {}
            names = dict(bend(hints_of(rules), writes))
            fruitless += 1
            with suppress(StopgoError, Unclear):  # Such as a merged cell, which takes no value.
                judged = self._judge.files({self._table.path: edited(self._table, self._data, writes)})
                if self._findings.add_bent(partial(_item, self._table, names), judged, len(names)):
                    fruitless = min(fruitless, 0)

    def _removed(self, hints: Hints, writes: Writes) -> Iterator[tuple[int, str]]:
        for row in self._sample():
            writes |= dict.fromkeys(places_of(row), "")
            yield row.number, f"{_name(self._table, row)}, removed"

    def _repeated(self, hints: Hints, writes: Writes) -> Iterator[tuple[int, str]]:
        for number, row in enumerate(self._sample()[:3], self._table.end + 1):
            writes |= copy_of(row, number)
            yield number, f"{_name(self._table, row)}, added a second time"

    def _changed(self, hints: Hints, writes: Writes) -> Iterator[tuple[int, str]]:
        for row in self._sample():
            cells = self._bends(row, hints)
            writes |= {(row.number, row.position(column)): value for column, value in cells.items()}
            yield row.number, f"{_name(self._table, row)}, changed to {_shown(cells)}"

    def _added(self, hints: Hints, writes: Writes) -> Iterator[tuple[int, str]]:
        taken = {tuple(map(text_of, self._key(row).values())) for row in self._table.rows}
        for number in range(self._table.end + 1, self._table.end + 1 + BENT_ROWS):
            row = self._random.choice(self._table.rows)
            key = self._key(row)
            for column in list(key)[-1:]:
                key[column] = self._random.choice(self._linked_keys(row, column) or [f"{text_of(key[column])}{number}"])
            if not key or tuple(map(text_of, key.values())) not in taken:
                taken.add(tuple(map(text_of, key.values())))
                cells = self._bends(row, hints) | key
                writes |= copy_of(row, number) | {(number, row.position(name)): value for name, value in cells.items()}
                yield number, f"a copy of {_name(self._table, row)}, added with {_shown(cells)}"

    def _sample(self) -> list[Row]:
        return self._random.sample(self._table.rows, min(BENT_ROWS, len(self._table.rows)))

    def _key(self, row: Row) -> dict[str, Any]:
        columns = (tables.header_for(row, column) for column in self._table.key)
        return {column: _value(row, column) for column in columns}

    def _bends(self, row: Row, hints: Hints) -> dict[str, Any]:
        """New values for a few columns, most often those that the rules read."""
        columns = [column for column in row.header if column not in self._key(row)]
        named = {*hints.fields, *hints.texts}
        weights = [8 if named & self._names_of(row, column) else 1 for column in columns]
        chosen = self._random.choices(columns, weights, k=self._random.randint(1, 3)) if columns else []
        return {column: self._another_value(row, column, hints) for column in chosen}

    def _names_of(self, row: Row, column: str) -> set[str]:
        own = self._fields.items()
        return {
            column,
            *(name for name, each in own if column in (tables.header_for(row, c) for c in each.own_sources)),
        }

    def _another_value(self, row: Row, column: str, hints: Hints) -> Any:
        value = _value(row, column)
        seen = list(dict.fromkeys(_value(each, column) for each in self._table.rows))
        choices: list[list[Any]] = [seen, seen, [""], self._linked_keys(row, column)]
        if isinstance(value, date):
            today = self._judge.now.replace(tzinfo=None)
            choices.append([today + timedelta(days) for days in (-400, -40, -4, 0, 4, 40, 400)])
        elif isinstance(value, int | Decimal) or column in row.formulas:
            choices += [[(value or 1) * factor for factor in (-1, 2, 100) if not isinstance(value, str)], hints.numbers]
        else:
            choices += [[text for text in hints.texts if text not in self._fields]] * 2 + [["Something else"]]
        others = [[each for each in group if each != value] for group in choices]
        return self._random.choice(self._random.choice([group for group in others if group] or [[""]]))

    def _linked_keys(self, row: Row, column: str) -> list[Any]:
        kinds = [self._fields[name].record for name in self._names_of(row, column) if name in self._fields]
        linked = (table for kind in kinds if kind for table in self._others.get(kind, ()) if table is not self._table)
        return [key for table in linked for key in table.record_keys()]


def _is_record(row: Row, record: RecordSettings | None) -> bool:
    return record is None or (bool(tables.key_in(row, record)) and not tables.is_skipped(row, record))


def edited(table: WatchedTable, data: bytes, writes: Writes) -> bytes:
    return with_cells(data, table.path, table.key, {table.sheet: writes})


def places_of(row: Row) -> list[tuple[int, int]]:
    return [(row.number, row.position(column)) for column in row.cells]


def _value(row: Row, column: str) -> Any:
    value = row.cells[column].value if column in row.cells else None
    if isinstance(value, datetime):
        return value.replace(tzinfo=None)
    return "" if value is None else value


def copy_of(row: Row, number: int) -> Writes:
    return {(number, row.position(column)): _value(row, column) for column in row.cells}


def _name(table: WatchedTable, row: Row) -> str:
    key = " / ".join(text_of(_value(row, tables.header_for(row, column))) for column in listed(table.key))
    return f"row {row.number} of {table}" + (f" ({key})" if key else "")


def _shown(cells: Mapping[str, Any]) -> str:
    return ", ".join(f"{column} = {brief(text_of(value), 40)}" for column, value in cells.items())


def _row_of(table: WatchedTable, names: Mapping[int, str], action: Action | None) -> str | None:
    """The row that an action is about. One on a linked record does not say which row led to it."""
    found = _ROW.search(action.about or "") if action and action.name in table.actions else None
    return names.get(int(found[1])) if found else None


def _item(table: WatchedTable, names: Mapping[int, str], action: Action | None) -> str:
    about = f": {action.about.rstrip('.')}" if action and action.about else ""
    return _row_of(table, names, action) or f"an edit of {len(names):,} rows of {table} at once{about}"
