"""Finds the rows of a PDF's tables. Tables are drawn cell by cell, so a jump right and back up starts a cell."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from itertools import groupby, pairwise

from stopgo.core.sentences import MARKER, ends_sentence
from stopgo.parsers.formats.gaps import Gap, Gaps
from stopgo.parsers.formats.pdf_pages import Page, Run

_LABEL = re.compile(r"(?:\d{1,3}|[A-Z])(?:\.\d{1,3})+\.?|[A-Z]\.")
_LOWER = re.compile(r"[a-z]+\b(?![.@_]\w)")
_COLUMN_OF_TEXT = 12
_LINES_IN_CELL = 3
_ROW_SPACING = 1.4
"""In ems. The lines of one cell are closer."""


@dataclass
class Row:
    """A table's row. Each cell is a list of lines, and `first` marks the table's first row."""

    cells: list[list[Run]]
    first: bool = False

    @property
    def runs(self) -> list[Run]:
        return [run for cell in self.cells for run in cell]

    @property
    def texts(self) -> list[str]:
        return [run.text for run in self.runs]


def lines_and_rows(pages: list[Page], gaps: Gaps) -> list[Run | Row]:
    """Everything in reading order."""
    parts: list[Run | Row] = []
    for page in pages:
        # Some programs draw a page's tables after its text.
        drawn = sorted(_rows(_with_markers(page.runs)), key=_depth)
        parts += _with_columns_of_text([each for part in drawn for each in _with_rows_apart(part)])
    return _across_pages(_without_lone_rows(_with_short_rows(parts, gaps), gaps))


def _depth(part: Run | Row) -> int:
    return -(part.y if isinstance(part, Run) else max(cell[0].y for cell in part.cells))


def _with_markers(runs: list[Run]) -> list[Run]:
    """A bullet or a number that stands apart is joined to its line."""
    on_line = Counter(run.y for run in runs)
    joined: list[Run] = []
    for run in runs:
        last = joined[-1] if joined else None
        if last and len(last.text) < 12 and abs(last.y - run.y) < run.size / 2 and last.right <= run.left:
            text = "\u2022" if last.text in ("o", "\u00a7") and last.font != run.font else last.text
            marker = MARKER.match(f"{text} x")
            marks = (marker and marker.end() > len(text)) or (on_line[run.y] == 2 and _LABEL.fullmatch(text))
            if marks and run.left - last.right < 4 * run.size:
                run.text = f"{text} {run.text}"
                run.hang = run.left
                run.left = joined.pop().left
        joined.append(run)
    return joined


def _rows(runs: list[Run]) -> list[Run | Row]:
    parts: list[Run | Row] = []
    last = None
    for run in runs:
        row = parts[-1] if parts and isinstance(parts[-1], Row) else None
        beside = last is not None and run.left >= last.right and run.y > last.y - run.size / 2
        if row and beside:
            row.cells.append([run])
        elif row and last and run.left >= row.cells[-2][0].right and 0 < last.y - run.y < 3.5 * run.size:
            row.cells[-1].append(run)
        elif beside:
            parts.append(Row([_first_cell(parts, run), [run]]))
        else:
            parts.append(run)
        last = run
    return parts


def _first_cell(parts: list[Run | Row], second: Run) -> list[Run]:
    """Removes and returns the last lines of `parts`, if they turn out to be a cell beside `second`."""
    cell: list[Run] = []
    while parts and isinstance(line := parts[-1], Run):
        if cell:
            close = line.y - cell[-1].y < 1.4 * line.size and line.size == cell[-1].size
            if line.right > second.left or line.y <= cell[-1].y or not (close or line.y < second.y + line.size / 2):
                break
        cell.append(line)
        parts.pop()
    return cell[::-1]


def _with_rows_apart(part: Run | Row) -> list[Run | Row]:
    """Splits a table that was drawn column by column, and so looks like one row.

    Its real rows start at the same height in several columns, with a space above them.
    """
    if isinstance(part, Run) or not _may_be_table(part):
        return [part]
    starts = [
        {cell[0].y, *(run.y for above, run in pairwise(cell) if above.y - run.y > _ROW_SPACING * run.size)}
        for cell in part.cells
    ]
    # A cell may be empty, so a row starts wherever the first column and one more do.
    tops = [y for y in sorted(starts[0], reverse=True) if any({y - 1, y, y + 1} & others for others in starts[1:])]
    if len(tops) < 2 or tops[0] + 1 < -_depth(part) or max(map(len, part.cells)) > _LINES_IN_CELL * len(tops):
        return [part]
    if any(run.y in tops and _wraps(above, run) for cell in part.cells for above, run in pairwise(cell)):
        return [part]
    rows: list[Run | Row] = []
    for top, below in pairwise([*tops, -math.inf]):
        cells = [[run for run in cell if below + 1 < run.y <= top + 1] for cell in part.cells]
        rows.append(Row([cell for cell in cells if cell]))
    return rows


def _may_be_table(row: Row) -> bool:
    """Whether its cells are stacks of entries, and neither running text nor lists."""
    return all(len(cell) > 1 and not _is_running_text(cell) for cell in row.cells) and not any(
        MARKER.match(run.text) for run in row.cells[-1]
    )


def _is_running_text(lines: list[Run]) -> bool:
    return 2 * sum(_wraps(above, run) for above, run in pairwise(lines)) >= len(lines) - 1


def _wraps(above: Run, run: Run) -> bool:
    return above.text.count(" ") > 1 and not ends_sentence(above.text) and run.text[0].islower()


def _with_columns_of_text(parts: list[Run | Row]) -> list[Run | Row]:
    """Turns false rows back into text.

    Columns of prose that are drawn line by line across the page look like a table.
    """
    kept: list[Run | Row] = []
    for width, group in groupby(parts, lambda part: len(part.cells) if isinstance(part, Row) else 0):
        alike = list(group)
        rows = [part for part in alike if isinstance(part, Row)]
        columns = [[run for row in rows for run in row.cells[at]] for at in range(width)]
        if len(rows) > 2 and len(columns[0]) == len(rows) and all(map(_is_running_text, columns)):
            alike = [run for column in columns for run in column]
        kept += alike
    return kept


def _with_short_rows(parts: list[Run | Row], gaps: Gaps) -> list[Run | Row]:
    """A line alone in a table's first column is a row. Its other cells are empty, or merged with those above."""
    kept = parts[:2]
    for second_above, above, part, below in zip(parts, parts[1:], parts[2:], [*parts[3:], None], strict=False):
        in_table = isinstance(second_above, Row) and isinstance(above, Row) and _is_short_row(above, part, below)
        if in_table and isinstance(part, Run):
            gaps.add(Gap.SHORT_ROW, part.page)
            part = Row([[part]])
        kept.append(part)
    return kept


def _is_short_row(above: Row, line: Run | Row, below: Run | Row | None) -> bool:
    first, second = above.cells[0][-1], above.cells[-1][0]
    if isinstance(line, Row) or line.bold or ends_sentence(line.text) or line.right >= second.left:
        return False
    if (line.page, line.left, line.size) != (first.page, first.left, first.size) or first.y - line.y > 3.5 * line.size:
        return False
    if isinstance(below, Row):
        return [cell[0].left for cell in below.cells] == [cell[0].left for cell in above.cells]
    return below is not None and below.left < line.left


def _without_lone_rows(parts: list[Run | Row], gaps: Gaps) -> list[Run | Row]:
    """Turns a row with no row above or below it back into text: it is columns of prose, or a line with wide spaces."""
    rows = [isinstance(part, Row) and min(map(len, part.cells)) < _COLUMN_OF_TEXT for part in parts]
    kept: list[Run | Row] = []
    for at, part in enumerate(parts):
        if isinstance(part, Row) and not (rows[at] and (any(rows[max(at - 1, 0) : at]) or any(rows[at + 1 : at + 2]))):
            kept += part.runs
            if _may_be_table(part) and len({len(cell) for cell in part.cells}) == 1:
                gaps.add(Gap.COLUMNS, part.runs[0].page)
        else:
            kept.append(part)
    return kept


def _across_pages(parts: list[Run | Row]) -> list[Run | Row]:
    """Drops a header that a new page repeats, and rejoins a row that a page break cut in two."""
    kept: list[Run | Row] = []
    header: list[str] = []
    for part in parts:
        above = kept[-1] if kept and isinstance(kept[-1], Row) else None
        row = part if isinstance(part, Row) else Row([[part]])
        if above is None:
            row.first = True
            header = row.texts
        elif row.cells[0][0].page > above.cells[0][0].page and (row.texts == header or _rejoined(above, row)):
            continue
        kept.append(part)
    return kept


def _rejoined(above: Row, row: Row) -> bool:
    """If `row` is the rest of `above` after a page break, appends its cells to that row and returns True."""
    columns = {cell[0].left: at for at, cell in enumerate(above.cells)}
    places = [columns.get(cell[0].left, -1) for cell in row.cells]
    if -1 in places:
        return False
    pairs = [(above.cells[place], cell) for place, cell in zip(places, row.cells, strict=True)]
    mid_sentence = any(
        start[0].text[0].isupper() and not ends_sentence(start[-1].text) and _LOWER.match(rest[0].text)
        for start, rest in pairs
    )
    end = pairs[0][0][-1]
    first = row.cells[0][0]
    below = first.page > end.page or end.y - first.y < 1.6 * first.size
    resumed = any(run.page == first.page for run in above.runs)
    if not (below and (places[0] > 0 or mid_sentence)) or (resumed and len(places) > 1):
        return False
    for start, rest in pairs:
        start += rest
    return True
