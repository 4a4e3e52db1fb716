"""The rows that differ between two versions of a file."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from stopgo.core.errors import Unclear, did_you_mean
from stopgo.core.patterns import Pattern
from stopgo.core.text import is_hidden
from stopgo.parsers.memo import remembered
from stopgo.parsers.tables.align import Pair, align, differing
from stopgo.parsers.tables.cells import Sheet, Value, comparable, spelling
from stopgo.parsers.tables.columns import Columns, Layout, ambiguous_column, are_alike
from stopgo.parsers.tables.formulas import Inputs, is_total
from stopgo.parsers.tables.keys import by_key, key_of
from stopgo.parsers.tables.reading import Key, Version, key_columns, no_key, no_sheet, read_version
from stopgo.parsers.tables.results import has_wrong_result
from stopgo.parsers.tables.rows import Row, Table
from stopgo.parsers.tables.table import table_of
from stopgo.parsers.untrusted import quoted

_NO_FILE = Version([], {}, None)
_inputs_of = remembered(Inputs)


@dataclass(frozen=True, slots=True)
class RowChange:
    """One row that was added, changed or removed."""

    sheet: str
    key: Value | tuple[Value, ...]  # None without a key, and for a row whose key is empty
    change: Literal["added", "changed", "removed"]
    before: Row | None
    after: Row | None
    columns: frozenset[str]  # those whose value, formula or formula's inputs differ


def diff_tables(
    before: bytes | None,
    after: bytes | None,
    name: str,
    *,
    sheet: str | None = None,
    key: Key = None,
    columns: Sequence[str] = (),
    matching: Mapping[str, Pattern] | None = None,
) -> list[RowChange]:
    """The changed rows. None stands for a file that is not there.

    `columns` are those that a rule depends on, and `matching` has the values that it watches for in some of them.
    """
    if before is None and after is None:
        return []
    keys = key_columns(key)
    old, new = (_NO_FILE if data is None else read_version(data, name, sheet, keys) for data in (before, after))
    if sheet is not None and not old.sheets and not new.sheets:
        raise no_sheet(name, sheet, old.titles + new.titles)
    comparison = _Comparison(old, new)
    tables = {title: comparison.tables(title, keys) for title in old.sheets | new.sheets}
    watched = [table for pair in tables.values() for table in pair if table is not None]
    if keys and not watched:
        raise no_key(name, keys, (old.sheets | new.sheets).values())
    changes: list[RowChange] = []
    for title, (was, now) in tables.items():
        if was is not None and after is not None:
            if keys and title not in new.sheets:
                raise Unclear(f"{quoted(name)} lost its sheet {quoted(title)}, or the sheet was renamed.")
            _check_kept(name, was, now, was.columns if keys else [each for each in columns if each in was.columns])
        if was is None and now is None:
            _check_unwatched(name, comparison, title, keys, watched, matching or {})
        else:
            changes += comparison.changes(title, keys, watched)
    known = {column for table in watched for column in table.columns}
    for column in columns:
        if column not in known:
            raise Unclear(f"{quoted(name)} has no column {quoted(column)}.{did_you_mean(column, known)}")
    if matching:
        for change in changes:
            _check_placed(change, matching)
    return changes


def is_found(pattern: Pattern, value: Value) -> bool:
    """Whether the pattern matches the value, either as it is stored or as it looks without hidden characters."""
    text = "" if value is None else str(value)
    if pattern.search(text):
        return True
    return bool(pattern.search("".join(c for c in unicodedata.normalize("NFKC", text) if not is_hidden(c))))


class _Comparison:
    """Compares two versions of a file, sheet by sheet."""

    def __init__(self, old: Version, new: Version) -> None:
        self._old = old
        self._new = new
        self._inputs = (_inputs_of(old.book), _inputs_of(new.book)) if old.book and new.book else None

    def tables(self, title: str, key: tuple[str, ...]) -> tuple[Table | None, Table | None]:
        return _tables(self._old.sheets.get(title), self._new.sheets.get(title), key)

    def changes(self, title: str, key: tuple[str, ...], watched: Sequence[Table]) -> list[RowChange]:
        sheets = (self._old.sheets.get(title), self._new.sheets.get(title))
        old, new = (Table(title, (), ()) if table is None else table for table in _tables(*sheets, key))
        layouts = [
            Layout(sheet or Sheet(title, {}), table, watched) for sheet, table in zip(sheets, (old, new), strict=True)
        ]
        found = _changed_rows(*sheets, key, self._inputs)
        changes = [_change(layouts, pair, names) for pair, names in found]
        # A column with no values appears in no row, so its addition or removal is reported as a change of the header.
        unseen = (set(old.columns) ^ set(new.columns)).difference(*(change.columns for change in changes))
        if unseen and not (changes and not (old.columns and new.columns)):
            headers = (next(iter(old.headers), None), next(iter(new.headers), None))
            if names := differing(*headers):
                changes.append(_change(layouts, headers, names))
        return sorted(changes, key=_position)


def _tables(old: Sheet | None, new: Sheet | None, key: tuple[str, ...]) -> tuple[Table | None, Table | None]:
    was = table_of(old, key, ()) if old else None
    expected = tuple(was.headers[0].header) if was is not None and was.headers and not key else ()
    return was, table_of(new, key, expected) if new else None


@remembered
def _changed_rows(
    was: Sheet | None, now: Sheet | None, key: tuple[str, ...], inputs: tuple[Inputs, Inputs] | None
) -> list[tuple[Pair, frozenset[str]]]:
    """Each row that differs, with the columns in which it does."""
    old, new = (Table("", (), ()) if table is None else table for table in _tables(was, now, key))
    compare = partial(_with_recalculated, inputs, new.key) if inputs else differing
    rows = by_key(old, new, compare) if old.key or new.key else align(old.rows, new.rows)
    above = [(pair, names) for pair in align(old.above, new.above) if (names := differing(*pair))]
    return above + [(pair, names) for pair in rows if (names := compare(*pair))]


def _with_recalculated(
    inputs: tuple[Inputs, Inputs], key: Sequence[str], before: Row | None, after: Row | None
) -> frozenset[str]:
    """The columns that differ, and those whose formula is the same and whose result may not be."""
    names = differing(before, after)
    if before is None or after is None:
        return names
    for name, cell in after.cells.items():
        if cell.formula is None or name in names or is_total(cell.formula, after.position(name)):
            continue
        if key and after.cells.keys().isdisjoint(key) and "!" not in cell.formula:
            continue  # A row with no key is a total of the others, whose own changes are reported.
        was = before.cells[name]
        old = inputs[0].of(before.sheet, before.number, was.formula or "")
        new = inputs[1].of(after.sheet, after.number, cell.formula)
        is_edited = was.computed and cell.computed and comparable(was.value) != comparable(cell.value)
        # A spreadsheet program adds the results that openpyxl left out, which is no change if they are right.
        is_added = cell.computed and not was.computed
        if old != new or (is_edited and not new.volatile) or (is_added and has_wrong_result(cell)):
            names |= {name}
    return names


def _check_kept(name: str, old: Table, new: Table | None, columns: Sequence[str]) -> None:
    """Raises Unclear if the table lost a needed column, or gained a second header that renames existing rows."""
    where = f"Sheet {quoted(old.sheet)} of {quoted(name)}"
    kept = set(() if new is None else new.columns)
    if lost := [column for column in (*old.key, *columns) if column not in kept]:
        raise Unclear(f"{where} lost its column {quoted(lost[0])}, or the column was renamed.")
    if new is None or not columns or len(new.headers) <= len(old.headers):
        return
    # A new header gives other names to all the rows under it. A summary that is added at the end does no harm.
    end = max(row.number for row in (*old.headers, *old.rows[-1:]))
    had = Counter(tuple(row.header.items()) for row in old.headers)
    for row in new.headers:
        had[tuple(row.header.items())] -= 1
        names_key = set(map(spelling, new.key)) <= {spelling(str(cell.value)) for cell in row.cells.values()}
        if had[tuple(row.header.items())] < 0 and ((new.key and names_key) or row.number <= end):
            other = new.headers[1 if row is new.headers[0] else 0]
            first, second = sorted((row.number, other.number))
            raise Unclear(f"{where} has its header twice, in rows {first} and {second}.")


def _check_unwatched(
    name: str,
    comparison: _Comparison,
    title: str,
    key: Sequence[str],
    watched: Sequence[Table],
    matching: Mapping[str, Pattern],
) -> None:
    """A sheet without the key is skipped. Raises Unclear if it looks like a watched table with a renamed key."""
    was, now = comparison.tables(title, ())
    names = set(map(spelling, () if now is None else now.columns))
    others = [set(map(spelling, table.columns)) for table in watched]
    is_alike = any(len(names & other) > 1 and names - other and are_alike(names, other) for other in others)
    patterns = {spelling(column): pattern for column, pattern in matching.items() if spelling(column) in names}
    if not is_alike and not patterns:
        return
    for change in comparison.changes(title, (), ()):
        cells = {} if change.after is None else change.after.cells
        is_watched_value = any(
            is_found(patterns[spelling(column)], cells[column].value)
            for column in change.columns
            if column in cells and spelling(column) in patterns
        )
        if is_watched_value or (is_alike and was is not None and not matching):
            raise Unclear(
                f"Row {_position(change)} of sheet {quoted(title)} of {quoted(name)} changed. The sheet has columns of "
                f"the watched table, but not the key {', '.join(map(quoted, key))}. Give it the key, or leave it out "
                "with sheet=."
            )


def _check_placed(change: RowChange, matching: Mapping[str, Pattern]) -> None:
    """Raises Unclear if a watched value appears in a column that may be the watched one under another name."""
    row = change.after
    columns = change.columns
    if row is None or not isinstance(columns, Columns) or columns.layout is None:
        return
    layout = columns.layout
    if any(header.number == row.number for header in layout.table.headers):
        return  # It holds names, and no values.
    for column in sorted(row.cells.keys() & frozenset(columns)):
        cell = row.cells[column]
        for wanted, pattern in matching.items():
            if not cell.formula and not is_found(pattern, cell.value):
                continue
            if (column != wanted and layout.may_be(row, column, wanted)) or (
                not cell.formula and layout.is_outside(row, column, wanted)
            ):
                raise ambiguous_column(row, column, wanted)


def _position(change: RowChange) -> int:
    return next(row.number for row in (change.after, change.before) if row is not None)


def _change(layouts: Sequence[Layout], pair: Pair, names: frozenset[str]) -> RowChange:
    before, after = pair
    row, layout = (after, layouts[1]) if before is None else (before, layouts[0])
    assert row is not None
    change: Literal["added", "changed", "removed"]
    if before is None:
        change = "added"
    elif after is None:
        change = "removed"
    else:
        change = "changed"
    columns = Columns(names)
    columns.row, columns.layout = (before, layouts[0]) if after is None else (after, layouts[1])
    return RowChange(row.sheet, key_of(row, layout.table.key), change, before, after, columns)
