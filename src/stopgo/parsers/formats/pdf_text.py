"""A PDF as lines of plain text."""

import re
from collections.abc import Iterator, Sequence

from stopgo.parsers.formats.gaps import Gap, Gaps
from stopgo.parsers.formats.pdf_damage import damaged_pages, note_unreadable
from stopgo.parsers.formats.pdf_pages import Page, Run
from stopgo.parsers.formats.pdf_tables import Row, lines_and_rows

_HYPHEN = "\ufffe"
"""PDFium's sign for a hyphen at the end of a line."""
_BROKEN = re.compile(f"\\w[-{_HYPHEN}]$")
_APART = 1.7
"""In ems."""


def pdf_text(pages: list[Page], gaps: Gaps) -> str:
    """A table's row is one line, in its place on the page. A page's comments follow it."""
    note_unreadable(pages, gaps)
    for number in damaged_pages(pages):
        gaps.add(Gap.CHARACTERS, number)
    lines = [line for page in pages for line in (*_lines(page), *page.comments)]
    return "\n".join(lines).replace(f"{_HYPHEN}\n", "-").replace(_HYPHEN, "-")


def _lines(page: Page) -> Iterator[str]:
    # Blocks side by side, such as two addresses, are read one after the other. Nothing is lost, so gaps are ignored.
    line: list[Run] = []
    for part in (each for whole in lines_and_rows([page], Gaps()) for each in _flattened(whole)):
        if line and (isinstance(part, Row) or abs(part.y - line[-1].y) > line[-1].size / 2):
            yield " ".join(run.text for run in line)
            line = []
        if isinstance(part, Row):
            yield from _row(part)
        else:
            line.append(part)
    if line:
        yield " ".join(run.text for run in line)


def _flattened(part: Run | Row) -> Sequence[Run | Row]:
    """A row that fits on one line is only a line."""
    return part.runs if isinstance(part, Row) and len({run.y for run in part.runs}) == 1 else [part]


def _row(row: Row) -> Iterator[str]:
    """The row as one line. Text far below its last cell, such as the page number, gets a line of its own."""
    *others, last = row.cells
    apart = (at for at in range(1, len(last)) if last[at - 1].y - last[at].y > _APART * last[at].size)
    end = next(apart, len(last))
    yield " ".join(_cell(cell) for cell in (*others, last[:end]))
    yield from (run.text for run in last[end:])


def _cell(lines: list[Run]) -> str:
    return "".join(run.text if _BROKEN.search(run.text[-2:]) else f"{run.text} " for run in lines).rstrip()
