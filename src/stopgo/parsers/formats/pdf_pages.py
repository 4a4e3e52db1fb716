"""Reads a PDF's pages as runs of text with their positions."""

import json
from dataclasses import dataclass
from importlib.util import find_spec

from stopgo.parsers.formats.gaps import Gap, Gaps, words
from stopgo.parsers.pdf_worker import read_in_subprocess
from stopgo.parsers.untrusted import extra

_READER = "stopgo.parsers.formats.pdf_lines"


@dataclass(slots=True)
class Run:
    """A line of text, or the part of one that lies in one cell. Positions are in points, and `y` grows upwards."""

    text: str
    left: int
    right: int
    y: int
    size: float
    font: str
    bold: bool
    glyphs: list[tuple[str, int]]
    """The font and width of each character. They are slow to get, so only on request."""
    page: int = 0
    hang: int | None = None
    """Where its text begins, if a bullet or a number stands apart before it."""


@dataclass
class Page:
    """One page of a PDF. Its runs are in the order in which they are drawn."""

    number: int
    bottom: float
    top: float
    runs: list[Run]
    comments: list[str]


def read_pages(data: bytes, gaps: Gaps, seconds: float, pages: int, characters: int, glyphs: bool) -> list[Page]:
    """Reads the pages within the given limits. Raises TimeoutError, or ValueError with the cause."""
    if find_spec("pypdfium2") is None:
        extra("pypdfium2")
    answer = json.loads(read_in_subprocess(_READER, data, seconds, pages, characters, glyphs))
    for name in answer["attachments"]:
        gaps.add(Gap.EMBEDDED, words(name))
    read = []
    for number, (bottom, top, runs, comments, unread) in enumerate(answer["pages"], 1):
        for gap in unread:
            gaps.add(Gap[gap], number)
        read.append(Page(number, bottom, top, [Run(*run) for run in runs], comments))
        for run in read[-1].runs:
            run.page = number
    return read
