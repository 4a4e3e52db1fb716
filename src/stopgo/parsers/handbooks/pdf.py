"""A PDF's lines, joined into headings, paragraphs, items and rows by their size and place."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from stopgo.core.errors import StopgoError
from stopgo.core.sentences import MARKER, ends_sentence
from stopgo.parsers.documents import MOST_PAGES
from stopgo.parsers.formats.gaps import Gap, Gaps
from stopgo.parsers.formats.pdf_damage import has_damaged_ligatures, note_unreadable, repair_ligatures
from stopgo.parsers.formats.pdf_pages import Page, Run, read_pages
from stopgo.parsers.formats.pdf_tables import Row, lines_and_rows
from stopgo.parsers.handbooks.blocks import MOST_CHARACTERS, Block, margin_notes, row, tidy
from stopgo.parsers.handbooks.contents import LEADER
from stopgo.parsers.handbooks.outline import NUMBERED
from stopgo.parsers.handbooks.pages import body_size, drop_running_text
from stopgo.parsers.untrusted import quoted

SECONDS = 60

_HYPHEN = "\ufffe"
_INDENT = 8
_LONGEST_HEADING = 200


def pdf_blocks(data: bytes, name: str, gaps: Gaps) -> list[Block]:
    pages = _pages(data, name, gaps, glyphs=False)
    if has_damaged_ligatures(pages):
        pages = _pages(data, name, gaps, glyphs=True)
        for number in repair_ligatures(pages):
            gaps.add(Gap.LIGATURES, number)
    body = body_size(pages)
    running = drop_running_text(pages, body)
    if not any(page.runs for page in pages):
        raise StopgoError(f"{quoted(name)} has no text on any page. If it is a scan, run OCR on it first.")
    note_unreadable(pages, gaps)
    for page in (page for page in pages if page.comments):
        gaps.add(Gap.COMMENT, page.number)
    notes = margin_notes(Block("paragraph", tidy(run.text), page=run.page) for run in running)
    return [*notes, *_Layout(pages, body).blocks(lines_and_rows(pages, gaps))]


def _pages(data: bytes, name: str, gaps: Gaps, glyphs: bool) -> list[Page]:
    try:
        return read_pages(data, gaps, SECONDS, MOST_PAGES, MOST_CHARACTERS, glyphs)
    except TimeoutError:
        raise StopgoError(
            f"{quoted(name)} could not be read in {SECONDS} seconds. Split it into several files."
        ) from None
    except ValueError as cause:
        fix = "Split it into several files" if "more than" in str(cause) else "Export it again, with no password"
        raise StopgoError(f"{quoted(name)} cannot be read as a PDF: {cause}. {fix}.") from None


def _column_edges(parts: list[Run | Row]) -> dict[tuple[int | None, int], int]:
    """The right edge of each column of text, by page and left edge. The page None stands for the whole document."""
    ends: defaultdict[tuple[int | None, int], list[int]] = defaultdict(list)
    for above, line in pairwise(parts):
        if not (isinstance(above, Run) and isinstance(line, Run)):
            continue
        if line.text[0].islower() and above.y > line.y and not ends_sentence(above.text):
            ends[above.page, line.left].append(above.right)
            ends[None, line.left].append(above.right)
    return {place: sorted(rights)[len(rights) * 3 // 4] for place, rights in ends.items() if len(rights) > 1}


class _Layout:
    """Joins lines into blocks. The margins and line spacing tell a line that wrapped from one that the writer ended."""

    def __init__(self, pages: list[Page], body: float) -> None:
        self._body = body
        runs = [run for page in pages for run in page.runs]
        self._all = " ".join(run.text for run in runs).lower()
        self._vocabulary: set[str] | None = None
        self._columns: dict[tuple[int | None, int], int] = {}
        self._margin = sorted(run.right for run in runs)[len(runs) * 95 // 100]
        wrapped = Counter(
            round((above.y - run.y) / run.size, 1)
            for above, run in pairwise(runs)
            if run.text[0].islower() and run.size == body and 0 < above.y - run.y < 3 * body
        )
        self._leading = max(wrapped, key=wrapped.__getitem__, default=1.2)

    def blocks(self, parts: list[Run | Row]) -> Iterator[Block]:
        self._columns = _column_edges(parts)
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

    def _edge(self, line: Run) -> int:
        """Where its column ends, if that is well short of the page's margin."""
        start = line.hang or line.left
        edge = self._columns.get((line.page, start)) or self._columns.get((None, start), self._margin)
        return edge if line.right - 4 * line.size < edge < self._margin - 8 * line.size else self._margin

    def _large(self, line: Run) -> bool:
        return line.size > self._body * (1.05 if line.bold else 1.22)

    def _continues(self, lines: list[Run], line: Run) -> bool:
        """Whether `line` belongs to the same paragraph as the `lines` before it."""
        first, last = lines[0], lines[-1]
        drop = last.y - line.y
        new_page = line.page != last.page or drop < -line.size
        if not new_page and drop < line.size / 2:
            return True
        if line.hang is not None or LEADER.search(last.text[-16:]):
            return False
        spaced = not new_page and drop > (self._leading + 0.2) * max(line.size, last.size)
        if self._large(line) or self._large(last):
            return line.size == last.size and not (new_page or spaced or line.text[0].isdigit())
        finished = ends_sentence(last.text)
        word = (line.right - line.left) * (len(line.text.partition(" ")[0]) + 1) / len(line.text)
        short = last.right + word < self._edge(last) - 4 * line.size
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
        if first.hang is not None and not new_page:
            return (abs(line.left - first.hang) < _INDENT / 2 and not (short and finished)) or not (short or finished)
        if new_page and finished:
            return first.hang is not None and abs(line.left - first.hang) < _INDENT / 2
        return not short

    def _block(self, lines: list[Run]) -> Block:
        first = lines[0]
        text, page_breaks = self._joined(lines)
        if self._large(first) and len(text) < _LONGEST_HEADING and not text.endswith((".", ":")):
            return Block("heading", text, -round(first.size), page=first.page)
        bold = all(line.bold for line in lines)
        return Block(
            "paragraph", text, max(first.left, 0) // _INDENT, bold=bold, page=first.page, page_breaks=page_breaks
        )

    def _joined(self, lines: list[Run]) -> tuple[str, tuple[int, ...]]:
        """The lines as one text, and the offsets at which a new page begins."""
        pieces = []
        page_breaks = []
        length = 0
        for line, below in zip(lines, [*lines[1:], None], strict=True):
            text = tidy(line.text)
            if below and text.endswith((_HYPHEN, "-")) and text[-2:-1].isalnum():
                text = text[:-1] + ("" if self._one_word(text[:-1], below.text) else "-")
            else:
                text = text.replace(_HYPHEN, "-") + " "
            pieces.append(text)
            length += len(text)
            if below:
                page_breaks += [length] * (below.page - line.page)
        return "".join(pieces).rstrip(), tuple(page_breaks)

    def _one_word(self, before: str, after: str) -> bool:
        """Whether a hyphen at a line's end only splits a word, which is so if the handbook has that word elsewhere."""
        if self._vocabulary is None:
            self._vocabulary = {word.strip(".,;:()") for word in set(self._all.split())}
        return (before.rpartition(" ")[2] + re.split(r"\W", after, maxsplit=1)[0]).lower() in self._vocabulary
