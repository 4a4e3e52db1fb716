"""Merged cells, read as a person sees them: the value stands in each cell of the range."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence

from stopgo.parsers.tables.cells import LAST_COLUMN, MOST_CELLS, Grid, Sheet, content, folded, label, spelling
from stopgo.parsers.untrusted import at_most

_MOST_HEADER_ROWS = 4


def header_labels(sheet: Sheet, grid: Grid, number: int, key: Sequence[str]) -> tuple[dict[int, str], int]:
    """The names of the header in this row, and its last row. Under a merged group, the lowest label is the name."""
    line = grid[number]
    merges = [
        area for area in sheet.merges if area.top <= number <= area.bottom and area.left in grid.get(area.top, ())
    ]
    at_most(sum(area.right - area.left for area in merges), LAST_COLUMN, "merged columns", sheet.title)
    labels = {column: label(cell) for column, cell in line.items()}
    for area in merges:
        labels.setdefault(area.left, label(grid[area.top][area.left]))
    groups = [area for area in merges if area.right > area.left and area.top == area.bottom]
    last = min(max((area.bottom for area in merges), default=number), number + _MOST_HEADER_ROWS - 1)
    if groups and last == number and _holds_subheadings(grid, number, key):
        last += 1
    over = {column: labels[area.left] for area in groups for column in range(area.left, area.right + 1)}
    for lower in range(number + 1, last + 1):
        labels |= {column: label(cell) for column, cell in grid.get(lower, {}).items()}
    return _qualified(labels, over), last


def with_merges(sheet: Sheet, grid: Grid, headers: Sequence[int]) -> Grid:
    """The grid with the merged ranges under the first header filled in. Empty rows stay empty."""
    numbers = list(grid)
    filled = dict(grid)
    count = 0
    left = min(grid[headers[0]])
    starts = set(headers)
    for area in sheet.merges:
        first = grid.get(area.top, {}).get(area.left)
        if area.bottom <= headers[0] or area.top in starts or first is None:
            continue
        # A range that starts at the table's edge and runs across it is a note or a label, such as `Total`.
        right = area.left if area.left <= left else area.right
        covered = numbers[bisect_left(numbers, area.top) : bisect_right(numbers, area.bottom)]
        count += len(covered) * (right - area.left + 1)
        at_most(count, MOST_CELLS, "merged cells", sheet.title)
        for number in covered:
            if filled[number] is grid[number]:
                filled[number] = dict(grid[number])
            for column in range(area.left, right + 1):
                own = grid[number].get(column)
                if own is not first:
                    hidden = None
                    if own and content(own) != content(first):
                        hidden = own.formula or own.value
                    filled[number][column] = first._replace(merged=True, covered=hidden)
    return filled


def _holds_subheadings(grid: Grid, number: int, key: Sequence[str]) -> bool:
    """Whether the next row has only text, and nothing under the key or, with no key, under the first name."""
    line = grid[number]
    lower = grid.get(number + 1, {})
    keys = set(map(spelling, key))
    columns = [column for column, cell in line.items() if spelling(label(cell)) in keys] or [min(line)]
    is_text = all(isinstance(cell.value, str) and not cell.formula for cell in lower.values())
    return len(lower) > 1 and is_text and lower.keys().isdisjoint(columns)


def _qualified(labels: dict[int, str], groups: dict[int, str]) -> dict[int, str]:
    """`Amount` under both `Q1` and `Q2` becomes `Q1 Amount` and `Q2 Amount`."""
    counts = Counter(map(folded, labels.values()))
    return {
        column: f"{groups[column]} {name}" if counts[folded(name)] > 1 and column in groups else name
        for column, name in sorted(labels.items())
    }
