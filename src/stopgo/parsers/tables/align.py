"""Match rows that have no key, by their content, in near-linear time."""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence

from stopgo.parsers.tables.cells import content
from stopgo.parsers.tables.rows import Row

Pair = tuple[Row | None, Row | None]

# A value that is shared by more rows than this does not help to identify a row.
_MOST_SHARING = 4
_MOST_CANDIDATES = 8


def differing(before: Row | None, after: Row | None) -> frozenset[str]:
    """The columns whose value or formula differ. A formula that only moved with its row does not."""
    if before is None or after is None:
        return frozenset(name for row in (before, after) if row is not None for name in row.cells)
    old, new = before.cells, after.cells
    if old == new:
        return frozenset()
    return frozenset(old.keys() ^ new.keys()) | {
        name
        for name in old.keys() & new.keys()
        if content(old[name]) != content(new[name])
        and content(old[name], before.number) != content(new[name], after.number)
    }


def align(before: Sequence[Row], after: Sequence[Row]) -> list[Pair]:
    """Pairs each old row with its new version, or with None.

    Two rows that differ are paired if they share half the cells of the shorter, or share one cell and their row number.
    """
    pairs: list[Pair] = []
    # Most rows neither change nor move, and that is much quicker to detect than a move.
    unmoved = {row.number: row for row in before}
    others = []
    for row in after:
        if row.number in unmoved and unmoved[row.number].cells == row.cells:
            pairs.append((unmoved.pop(row.number), row))
        else:
            others.append(row)
    before = list(unmoved.values())
    after = others
    for relative in (False, True):
        before, after = _without_equal(before, after, relative, pairs)
    unpaired = {index: _contents(row, relative=True) for index, row in enumerate(before)}
    rows_with = defaultdict(list)
    for index, cells in unpaired.items():
        for cell in cells:
            rows_with[cell].append(index)
    in_place = {row.number: index for index, row in enumerate(before)}
    following = 0
    for row in after:
        cells = _contents(row, relative=True)
        distinctive = [cell for cell in cells if len(rows_with[cell]) <= _MOST_SHARING]
        alike = sorted({i for cell in distinctive for i in rows_with[cell] if i in unpaired})
        candidates = [i for i in (in_place.get(row.number, -1), following, *alike[:_MOST_CANDIDATES]) if i in unpaired]
        best = max(candidates, key=lambda index: len(unpaired[index] & cells), default=None)
        if best is not None and _is_same_row(unpaired[best], cells, before[best].number == row.number):
            del unpaired[best]
            following = best + 1
            pairs.append((before[best], row))
        else:
            pairs.append((None, row))
    return pairs + [(before[index], None) for index in unpaired]


def _is_same_row(old: frozenset[Hashable], new: frozenset[Hashable], in_place: bool) -> bool:
    shared = len(old & new)
    return 2 * shared >= min(len(old), len(new)) or (in_place and (shared > 0 or len(old) == len(new) == 1))


def _contents(row: Row, relative: bool) -> frozenset[Hashable]:
    return frozenset((name, content(cell, row.number if relative else None)) for name, cell in row.cells.items())


def _without_equal(
    before: Sequence[Row], after: Sequence[Row], relative: bool, pairs: list[Pair]
) -> tuple[list[Row], list[Row]]:
    """The rows that have no equal. Those that have one are added to `pairs`."""
    waiting: dict[Hashable, deque[Row]] = defaultdict(deque)
    for row in before:
        waiting[_contents(row, relative)].append(row)
    new = []
    for row in after:
        if equal := waiting.get(_contents(row, relative)):
            pairs.append((equal.popleft(), row))
        else:
            new.append(row)
    return sorted((row for rows in waiting.values() for row in rows), key=lambda row: row.number), new
