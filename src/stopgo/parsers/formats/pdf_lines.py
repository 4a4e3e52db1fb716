"""Extracts each page's runs of text and their positions, as JSON. It runs inside `stopgo.parsers.pdf_worker`."""

import ctypes
import json
import math
import re
import sys
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from statistics import median_low, mode
from typing import Any

from pypdfium2 import raw  # type: ignore[import-untyped]

from stopgo.parsers.formats.marks import LEVEL, LOWERED, RAISED, with_marks
from stopgo.parsers.formats.pdf_objects import Box, Objects, objects_of

_GAP = 0.7
"""In ems. A wider space lies between two cells, or after a bullet."""
_SPACE = 0.12
_SMALLER = 0.9

# PDFium ends a line with a control character where it ends with a hyphen.
_LINE = re.compile(r"\S[^\r\n\x02\ufffe]*[\x02\ufffe]?")
_WORD = re.compile(r"\S+")
_DIGIT = re.compile(r"\d")
_NUMBER = re.compile(r"(\d+)(?:\s*[^\s\d])?")
_LETTER = re.compile(r"[^\W\d]{2}")


class _Page:
    """One page's text. Positions are given with the page rotated so that most of its text is upright."""

    def __init__(self, page: Any, text_page: Any, objects: Objects, glyphs: bool) -> None:
        self._glyphs = glyphs
        self._objects = objects
        self._page = text_page.raw
        self._no_space: set[int] = set()
        self._box = raw.FS_RECTF()
        self._matrix = raw.FS_MATRIX()
        self._numbers = [ctypes.c_double() for _ in range(4)]
        self._name = ctypes.create_string_buffer(256)
        self.text = text_page.get_text_range()
        if len(self.text) != (count := text_page.count_chars()):  # Offsets must be those of PDFium's characters.
            codes = (raw.FPDFText_GetUnicode(self._page, at) for at in range(count))
            self.text = "".join(chr(code) if 0 < code <= sys.maxunicode else "\ufffd" for code in codes)
        angles = (raw.FPDFText_GetCharAngle(self._page, at) for at in range(0, count, count // 15 + 1))
        self._quarters = mode([round(angle / (math.pi / 2)) % 4 for angle in angles] or [0])
        self.bounds = self._turned(*page.get_bbox())
        strokes = (self._turned(*stroke) for stroke in objects.strokes)
        self._strokes = sorted(((low + high) / 2, left, right) for left, low, right, high in strokes if high - low < 3)

    def runs(self) -> list[list[Any]]:
        """Each run as a list of the fields of `pdf_pages.Run`: text, left, right, y, size, font, bold and glyphs."""
        runs = []
        left, bottom, right, top = self.bounds
        for run in self._drawn():
            text, run_left, run_right, y, size = run[:5]
            if not (run_left <= right and run_right >= left and bottom - size <= y <= top):
                self._objects.gaps.add("HIDDEN")
            elif text:
                runs.append(run)
        for box, text in self._objects.entries:
            self._insert(runs, self._turned(*box), text)
        return runs

    def _lines(self) -> list[tuple[int, int]]:
        """PDFium also ends a line at a superscript, so those pieces are joined again."""
        lines: list[tuple[int, int]] = []
        for line in _LINE.finditer(self.text):
            start, end = line.start(), line.start() + len(line[0].rstrip())
            if lines and (gap := self._gap_at_mark(lines[-1][1] - 1, start)) is not None:
                if gap < _SPACE:
                    self._no_space.update(range(lines[-1][1], start))
                start = lines.pop()[0]
            lines.append((start, end))
        return lines

    def _gap_at_mark(self, last: int, following: int) -> float | None:
        """The gap between two characters in ems, if one is a smaller mark beside the other. Otherwise None."""
        left, y = self._origin(last)
        right, following_y = self._origin(following)
        if right < left:
            return None
        small, large = sorted((self._size(last), self._size(following)))
        if small >= _SMALLER * large or abs(y - following_y) > 0.7 * large:
            return None
        gap = (self._edges(following)[0] - self._edges(last)[1]) / large
        return gap if -0.5 < gap < _GAP else None

    def _drawn(self) -> Iterator[list[Any]]:
        for start, end in self._lines():
            style = self._style(start, end)
            # Most lines are one rectangle, so their words need not be measured one by one.
            boxes = self._rectangles(start, end)
            if any(not -style[0] < box[0] - last[2] < _GAP * style[0] for last, box in pairwise(boxes)):
                for left, right in pairwise(_WORD.finditer(self.text, start, end)):
                    gap = self._edges(right.start())[0] - self._edges(left.end() - 1)[1]
                    if not -style[0] < gap < _GAP * style[0]:
                        yield self._run(start, left.end(), self._style(start, left.end()), mixed=True)
                        start = right.start()
                style = self._style(start, end)
            yield self._run(start, end, style, mixed=bool(boxes))

    def _run(self, start: int, end: int, style: tuple[float, str, bool], mixed: bool) -> list[Any]:
        left, y = self._origin(start)
        right = self._edges(end - 1)[1]
        text = stored = self.text[start:end].replace("\x02", "\ufffe")
        shifted = self._shifted(start, end) if mixed and self._leaves_baseline(start, end, y) else {}
        if start in shifted:
            y = self._origin(next(at for at in range(start, end) if at not in shifted))[1]
        struck = self._struck(start, end, (left, y, right, y + style[0]))
        if struck:
            self._objects.gaps.add("CROSSED_OUT")
        if struck or shifted or "\n" in stored:
            kept = (
                (at, character)
                for at, character in enumerate(stored, start)
                if at not in struck and at not in self._no_space
            )
            text = with_marks("".join(f"{shifted[at]}{own}{LEVEL}" if at in shifted else own for at, own in kept))
            text = " ".join(text.split())
        glyphs = []
        if self._glyphs:
            glyphs = [self._glyph(at) for at in range(start, end)] if text == stored else [("", 0)] * len(text)
        return [text, round(left), round(right), round(y), *style, glyphs]

    def _leaves_baseline(self, start: int, end: int, y: float) -> bool:
        """Whether a number, or the character after it, is off the baseline. This quick test rules out most lines."""
        numbers = _NUMBER.finditer(self.text, start, end)
        places = {at for number in numbers for at in (number.start(), number.end(1) - 1, number.end() - 1)}
        return any(abs(self._origin(at)[1] - y) > 0.5 for at in places)

    def _shifted(self, start: int, end: int) -> dict[int, str]:
        """The superscripts and subscripts, in the words that have a digit."""
        shifted = {}
        for word in _WORD.finditer(self.text, start, end):
            if not _DIGIT.search(word[0]):
                continue
            # The text beside it gives the size and the baseline. PDFium adds spaces of its own, which have neither.
            places = range(max(word.start() - 3, start), min(word.end() + 3, end))
            sizes = {at: self._size(at) for at in places if not self.text[at].isspace()}
            largest = max(sizes, key=sizes.__getitem__)
            for at in range(*word.span()):
                rise = (self._origin(at)[1] - self._origin(largest)[1]) / sizes[largest]
                is_smaller = sizes[at] < _SMALLER * sizes[largest]
                is_shifted = (0.1 < abs(rise) < 0.7) if is_smaller else (0.25 < rise < 0.7)
                if is_shifted:
                    shifted[at] = RAISED if rise > 0 else LOWERED
        return shifted

    def _struck(self, start: int, end: int, box: Box) -> set[int]:
        """The characters that are struck through. A line that runs far past the text is part of a drawing instead."""
        left, base, right, top = box
        size = top - base
        low, high = (bisect_left(self._strokes, (base + share * size,)) for share in (0.15, 0.5))
        lines = [(a, b) for _, a, b in self._strokes[low:high] if left - size < a < b < right + size]
        middles = ((at, sum(self._edges(at)) / 2) for at in range(start, end)) if lines else ()
        return {at for at, middle in middles if any(a < middle < b and b - a > size / 5 for a, b in lines)}

    def _insert(self, runs: list[list[Any]], box: Box, text: str) -> None:
        """Inserts a form field's value beside its label, or else under the line above it."""
        left, bottom, right, top = box
        beside = [at for at, run in enumerate(runs) if max(bottom, top - 3 * run[4]) - 2 <= run[3] < top - 2]
        before = [at for at in beside if runs[at][1] <= left]
        above = [at for at, run in enumerate(runs) if run[3] >= top - 2]
        if before:
            near = max(before, key=lambda at: runs[at][1])
            place = near + 1
            left = max(left, runs[near][2])
        elif beside:
            place = near = min(beside, key=lambda at: runs[at][1])
        else:
            place = min(reversed(above), key=lambda at: runs[at][3], default=-1) + 1
        size = runs[near][4] if beside else median_low([run[4] for run in runs] or [10])
        y = runs[near][3] if beside else round(top - size)
        right = min(right, left + len(text) * size / 2)
        runs.insert(place, [text, round(left), round(right), y, size, "", False, [("", 0)] * len(text)])

    def _turned(self, left: float, bottom: float, right: float, top: float) -> Box:
        for _ in range(self._quarters):
            left, bottom, right, top = -top, left, -bottom, right
        return left, bottom, right, top

    def _origin(self, at: int) -> tuple[float, float]:
        x, y = self._numbers[:2]
        raw.FPDFText_GetCharOrigin(self._page, at, x, y)
        return self._turned(x.value, y.value, x.value, y.value)[:2] if self._quarters else (x.value, y.value)

    def _glyph(self, at: int) -> tuple[str, int]:
        """A character's font and width. Letters that share a box are a correctly stored ligature, and get no width."""
        left, right = edges = self._edges(at)
        if any(
            0 <= near < len(self.text) and self.text[near].isalpha() and self._edges(near) == edges
            for near in (at - 1, at + 1)
        ):
            return "", 0
        return self._font(at), round(50 * (right - left) / self._size(at))

    def _size(self, at: int) -> float:
        raw.FPDFText_GetMatrix(self._page, at, self._matrix)
        scale = math.hypot(self._matrix.c, self._matrix.d)
        return round(float(abs(raw.FPDFText_GetFontSize(self._page, at))) * scale, 1) or 1.0

    def _style(self, start: int, end: int) -> tuple[float, str, bool]:
        """The size and font of its first letter, and whether it is bold from there to its end."""
        letter = _LETTER.search(self.text, start, end)
        at = letter.start() if letter else start
        font = self._font(at)
        return self._size(at), font, "bold" in font and "bold" in self._font(end - 1)

    def _font(self, at: int) -> str:
        known = raw.FPDFText_GetFontInfo(self._page, at, self._name, len(self._name), None)
        return ascii(self._name.value).lower() if known else ""

    def _edges(self, at: int) -> tuple[float, float]:
        raw.FPDFText_GetLooseCharBox(self._page, at, self._box)
        return self._turned(self._box.left, self._box.bottom, self._box.right, self._box.top)[::2]

    def _rectangles(self, start: int, end: int) -> list[Box]:
        """The rectangles that the text covers, or an empty list if it covers only one."""
        count = raw.FPDFText_CountRects(self._page, start, end - start)
        left, top, right, bottom = self._numbers
        boxes = []
        for at in range(count if count > 1 else 0):
            raw.FPDFText_GetRect(self._page, at, *self._numbers)
            boxes.append(self._turned(left.value, bottom.value, right.value, top.value))
        return boxes


def _pages(document: Any, most_characters: int, glyphs: bool) -> Iterator[list[object]]:
    size = 0
    for page in document:
        text_page = page.get_textpage()
        objects = objects_of(page, text_page)
        size += text_page.count_chars() + sum(map(len, [*objects.comments, *(text for _, text in objects.entries)]))
        if size > most_characters:
            raise ValueError(f"it has more than {most_characters:,} characters")
        reader = _Page(page, text_page, objects, glyphs)
        runs = reader.runs()
        yield [*reader.bounds[1::2], runs, objects.comments, sorted(objects.gaps)]
        page.close()


def read(document: Any, most_characters: int, glyphs: bool) -> str:
    document.init_forms()
    attachments = [document.get_attachment(at).get_name() for at in range(document.count_attachments())]
    if document.get_formtype() == raw.FORMTYPE_XFA_FULL:  # Its pages only ask for another viewer.
        attachments.append("an XFA form")
    return json.dumps({"attachments": attachments, "pages": list(_pages(document, most_characters, glyphs))})
