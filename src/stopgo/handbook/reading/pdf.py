"""A PDF's lines, joined into headings, paragraphs, items and rows by their size and place."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from stopgo.core.errors import StopgoError
from stopgo.core.sentences import MARKER, ends_sentence
from stopgo.facts.untrusted import quoted
from stopgo.handbook.reading.blocks import Block, row, tidy
from stopgo.handbook.reading.contents import LEADER
from stopgo.handbook.reading.damage import damage_warnings, has_damaged_ligatures, mend_ligatures
from stopgo.handbook.reading.outline import NUMBERED
from stopgo.handbook.reading.pages import Page, Run, body_size, drop_running_text, read_pages
from stopgo.handbook.reading.tables import Row, lines_and_rows

_HYPHEN = "\ufffe"
_INDENT = 8
_LONGEST_HEADING = 200


def pdf_blocks(data: bytes, name: str, warnings: list[str]) -> list[Block]:
    pages = read_pages(data, name)
    mended: set[int] = set()
    if has_damaged_ligatures(pages):
        pages = read_pages(data, name, glyphs=True)
        mended = mend_ligatures(pages)
    body = body_size(pages)
    drop_running_text(pages, body)
    if not any(page.runs for page in pages):
        raise StopgoError(f"{quoted(name)} has no text on any page. If it is a scan, run OCR on it first.")
    warnings += damage_warnings(pages, mended)
    return list(_Layout(pages, body).blocks(lines_and_rows(pages)))


class _Layout:
    def __init__(self, pages: list[Page], body: float) -> None:
        self._body = body
        runs = [run for page in pages for run in page.runs]
        self._all = " ".join(run.text for run in runs).lower()
        self._vocabulary: set[str] | None = None
        self._margin = sorted(run.right for run in runs)[len(runs) * 95 // 100]
        wrapped = Counter(
            round((above.y - run.y) / run.size, 1)
            for above, run in pairwise(runs)
            if run.text[0].islower() and run.size == body and 0 < above.y - run.y < 3 * body
        )
        self._leading = max(wrapped, key=wrapped.__getitem__, default=1.2)

    def blocks(self, parts: list[Run | Row]) -> Iterator[Block]:
        lines: list[Run] = []
        for part in parts:
            if lines and (isinstance(part, Row) or not self._continues(lines, part)):
                yield self._block(lines)
                lines = []
            if isinstance(part, Run):
                lines.append(part)
                continue
            block = row([self._joined(cell)[0] for cell in part.cells], part.first, all(run.bold for run in part.runs))
            block.page = part.cells[0][0].page
            yield block
        if lines:
            yield self._block(lines)

    def _large(self, line: Run) -> bool:
        return line.size > self._body * (1.05 if line.bold else 1.22)

    def _continues(self, lines: list[Run], line: Run) -> bool:
        first, last = lines[0], lines[-1]
        drop = last.y - line.y
        turned = line.page != last.page or drop < -line.size
        if not turned and drop < line.size / 2:
            return True
        if line.hang is not None or LEADER.search(last.text[-16:]):
            return False
        spaced = not turned and drop > (self._leading + 0.2) * max(line.size, last.size)
        if self._large(line) or self._large(last):
            return line.size == last.size and not (turned or spaced or line.text[0].isdigit())
        finished = ends_sentence(last.text)
        word = (line.right - line.left) * (len(line.text.partition(" ")[0]) + 1) / len(line.text)
        short = last.right + word < self._margin - 4 * line.size
        if marker := MARKER.match(line.text):
            return bool(marker[1]) and not (
                finished or short or spaced or (first.left == line.left and MARKER.match(first.text))
            )
        if line.text[0].islower() and not finished:
            return not spaced or not short
        if spaced or (first.bold and last.bold and not line.bold and (short or NUMBERED.match(first.text))):
            return False
        if NUMBERED.match(line.text) and (finished or line.bold):
            return False
        if first.hang is not None and not turned:
            return (abs(line.left - first.hang) < _INDENT / 2 and not (short and finished)) or not (short or finished)
        if turned and finished:
            return first.hang is not None and abs(line.left - first.hang) < _INDENT / 2
        return not short

    def _block(self, lines: list[Run]) -> Block:
        first = lines[0]
        text, turns = self._joined(lines)
        if self._large(first) and len(text) < _LONGEST_HEADING and not text.endswith((".", ":")):
            return Block("heading", text, -round(first.size), page=first.page)
        bold = all(line.bold for line in lines)
        return Block("paragraph", text, max(first.left, 0) // _INDENT, bold=bold, page=first.page, turns=turns)

    def _joined(self, lines: list[Run]) -> tuple[str, tuple[int, ...]]:
        pieces, turns, length = [], [], 0
        for line, below in zip(lines, [*lines[1:], None], strict=True):
            text = tidy(line.text)
            if below and text.endswith((_HYPHEN, "-")) and text[-2:-1].isalnum():
                text = text[:-1] + ("" if self._one_word(text[:-1], below.text) else "-")
            else:
                text = text.replace(_HYPHEN, "-") + " "
            pieces.append(text)
            length += len(text)
            turns += [length] * (below.page - line.page if below else 0)
        return "".join(pieces).rstrip(), tuple(turns)

    def _one_word(self, before: str, after: str) -> bool:
        """A hyphen at a line's end is kept, unless the handbook elsewhere writes the word without it."""
        if self._vocabulary is None:
            self._vocabulary = {word.strip(".,;:()") for word in set(self._all.split())}
        return (before.rpartition(" ")[2] + re.split(r"\W", after, maxsplit=1)[0]).lower() in self._vocabulary
