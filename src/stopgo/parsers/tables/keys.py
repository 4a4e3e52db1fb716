"""Match rows by their key."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

from stopgo.core.errors import Unclear
from stopgo.parsers.tables.align import Pair, align
from stopgo.parsers.tables.cells import Value, comparable, folded, label
from stopgo.parsers.tables.rows import Row, Table
from stopgo.parsers.untrusted import quoted

_COMPUTED = object()


def key_of(row: Row, key: Sequence[str]) -> Value | tuple[Value, ...]:
    values = tuple(row[column] if column in row else None for column in key)  # noqa: SIM401 (`get` raises)
    if all(value is None for value in values):
        return None
    return values[0] if len(values) == 1 else values


def by_key(old: Table, new: Table, differing: Callable[[Row | None, Row | None], frozenset[str]]) -> Iterator[Pair]:
    """Pairs each row with its other version. Raises Unclear if a changed row's key is not unique or is a formula."""
    olds, news = _grouped(old), _grouped(new)
    key = old.key or new.key
    for identity in olds | news:
        before, after = olds.get(identity, []), news.get(identity, [])
        if identity is not None and identity is not _COMPUTED and len(before) <= 1 and len(after) <= 1:
            yield next(iter(before), None), next(iter(after), None)
        elif identity is None or (identity is not _COMPUTED and _is_merged(before, key) and _is_merged(after, key)):
            yield from align(before, after)
        elif touched := next((pair for pair in align(before, after) if differing(*pair)), None):
            if identity is _COMPUTED:
                row = next(row for row in reversed(touched) if row is not None)
                raise Unclear(f"Row {row.number} of sheet {quoted(row.sheet)} changed, and its key is a formula.")
            table, rows = (new, after) if len(after) > 1 else (old, before)
            shown = ", ".join(quoted(label(rows[0].cells[column])) for column in table.key if column in rows[0].cells)
            raise Unclear(
                f"Sheet {quoted(table.sheet)} has the key {shown} twice, in rows {rows[0].number} and {rows[1].number}."
            )


def _is_merged(rows: Sequence[Row], key: Sequence[str]) -> bool:
    """Whether these are the lines of one record, whose key is one merged cell."""
    return all(row.cells[column].merged for row in rows[1:] for column in key if column in row.cells)


def _grouped(table: Table) -> dict[Hashable, list[Row]]:
    groups = defaultdict(list)
    headers = {row.number for row in table.headers}
    for row in table:
        groups[None if row.number in headers else _identity(row, table.key)].append(row)
    return groups


def _identity(row: Row, key: Sequence[str]) -> Hashable:
    cells = [row.cells.get(column) for column in key]
    if not any(cells):
        return None
    # A formula's saved result can be anything, so it cannot identify a row.
    if any(cell and cell.formula for cell in cells):
        return _COMPUTED
    values = (cell.value if cell else None for cell in cells)
    return tuple(comparable(folded(value) if isinstance(value, str) else value) for value in values)
