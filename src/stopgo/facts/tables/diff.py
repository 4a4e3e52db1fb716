"""The rows that differ between two versions of a file."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from stopgo.core.errors import Unclear, did_you_mean
from stopgo.facts.tables.align import Pair, align, differing
from stopgo.facts.tables.cells import Value, comparable, folded, label
from stopgo.facts.tables.header import table_of
from stopgo.facts.tables.reading import Key, key_columns, no_key, no_sheet, read_grids
from stopgo.facts.tables.rows import Row, Table
from stopgo.facts.untrusted import quoted

_COMPUTED = object()


@dataclass(frozen=True, slots=True)
class RowChange:
    sheet: str
    key: Value | tuple[Value, ...]  # None without a key, and for a row whose key is empty
    change: Literal["added", "changed", "removed"]
    before: Row | None
    after: Row | None
    columns: frozenset[str]  # those whose value or formula differ


def diff_tables(
    before: bytes | None,
    after: bytes | None,
    name: str,
    *,
    sheet: str | None = None,
    key: Key = None,
    columns: Sequence[str] = (),
) -> list[RowChange]:
    """The changed rows. None stands for a file that is not there. `columns` are those that a rule depends on."""
    if before is None and after is None:
        return []
    keys = key_columns(key)
    old_names, old_grids = ([], {}) if before is None else read_grids(before, name, sheet, keys)
    new_names, new_grids = ([], {}) if after is None else read_grids(after, name, sheet, keys)
    if sheet is not None and not old_grids and not new_grids:
        raise no_sheet(name, sheet, old_names + new_names)
    changes: list[RowChange] = []
    watched: list[Table] = []
    for title in old_grids | new_grids:
        old = table_of(title, old_grids[title], keys) if title in old_grids else None
        expected = () if old is None else old.columns
        new = table_of(title, new_grids[title], keys, expected) if title in new_grids else None
        if old is not None and after is not None:
            if keys and title not in new_grids:
                raise Unclear(f"{quoted(name)} lost its sheet {quoted(title)}, or the sheet was renamed.")
            _check_kept(name, old, new, expected if keys else [column for column in columns if column in expected])
        watched += [table for table in (old, new) if table is not None]
        changes += _changes(Table(title, (), ()) if old is None else old, Table(title, (), ()) if new is None else new)
    if keys and not watched:
        raise no_key(name, keys, (old_grids | new_grids).values())
    known = {column for table in watched for column in table.columns}
    for column in columns:
        if column not in known:
            raise Unclear(f"{quoted(name)} has no column {quoted(column)}.{did_you_mean(column, known)}")
    return changes


def _check_kept(name: str, old: Table, new: Table | None, columns: Sequence[str]) -> None:
    where = f"Sheet {quoted(old.sheet)} of {quoted(name)}"
    kept = set(() if new is None else new.columns)
    if lost := [column for column in (*old.key, *columns) if column not in kept]:
        raise Unclear(f"{where} lost its column {quoted(lost[0])}, or the column was renamed.")
    if new is not None and new.key and len(new.headers) > len(old.headers):
        first, second = new.headers[0].number, new.headers[-1].number
        raise Unclear(f"{where} has its header twice, in rows {min(first, second)} and {max(first, second)}.")


def _changes(old: Table, new: Table) -> list[RowChange]:
    key = old.key or new.key
    pairs = [*align(old.above, new.above), *(_by_key(old, new) if key else align(old.rows, new.rows))]
    changes = [change for pair in pairs if (change := _change(old, new, pair)).columns]
    # A column with nothing under its name shows in no row, so the header itself is the change.
    unseen = (set(old.columns) ^ set(new.columns)).difference(*(change.columns for change in changes))
    if unseen and not (changes and not (old.columns and new.columns)):
        changes.append(_change(old, new, (next(iter(old.headers), None), next(iter(new.headers), None))))
    return sorted(changes, key=_position)


def _position(change: RowChange) -> int:
    return next(row.number for row in (change.after, change.before) if row is not None)


def _change(old: Table, new: Table, pair: Pair) -> RowChange:
    before, after = pair
    row, table = (after, new) if before is None else (before, old)
    assert row is not None
    values = tuple(row[column] for column in table.key)
    key = None if all(value is None for value in values) else values[0] if len(values) == 1 else values
    change: Literal["added", "changed", "removed"] = (
        "added" if before is None else "removed" if after is None else "changed"
    )
    return RowChange(row.sheet, key, change, before, after, differing(before, after))


def _by_key(old: Table, new: Table) -> Iterator[Pair]:
    olds, news = _grouped(old), _grouped(new)
    for identity in olds | news:
        before, after = olds.get(identity, []), news.get(identity, [])
        if identity is None:
            yield from align(before, after)
        elif identity is not _COMPUTED and len(before) <= 1 and len(after) <= 1:
            yield next(iter(before), None), next(iter(after), None)
        elif touched := align(before, after):
            if identity is _COMPUTED:
                row = next(row for row in reversed(touched[0]) if row is not None)
                raise Unclear(f"Row {row.number} of sheet {quoted(row.sheet)} changed, and its key is a formula.")
            table, rows = (new, after) if len(after) > 1 else (old, before)
            shown = ", ".join(quoted(label(rows[0].cells[column])) for column in table.key if column in rows[0].cells)
            raise Unclear(
                f"Sheet {quoted(table.sheet)} has the key {shown} twice, in rows {rows[0].number} and {rows[1].number}."
            )


def _grouped(table: Table) -> dict[Hashable, list[Row]]:
    groups = defaultdict(list)
    for row in table:
        groups[_identity(row, table.key)].append(row)
    return groups


def _identity(row: Row, key: Sequence[str]) -> Hashable:
    cells = [row.cells.get(column) for column in key]
    if not any(cells):
        return None
    # A saved result can say anything, so it cannot tell which row this is.
    if any(cell and cell.formula for cell in cells):
        return _COMPUTED
    values = (cell.value if cell else None for cell in cells)
    return tuple(comparable(folded(value) if isinstance(value, str) else value) for value in values)
