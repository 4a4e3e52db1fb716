"""A reader for `stopgo.facts.pdf_worker`: each page's runs of text with their places, as JSON."""

import ctypes
import importlib
import json
import math
import re
import sys
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

_GAP = 0.7
"""In ems. A wider space lies between two cells, or after a bullet."""

# PDFium ends a line with a control character where it ends with a hyphen.
_LINE = re.compile(r"\S[^\r\n\x02\ufffe]*[\x02\ufffe]?")
_WORD = re.compile(r"\S+")
_LETTER = re.compile(r"[^\W\d]{2}")


class _Page:
    def __init__(self, raw: Any, text_page: Any, glyphs: bool) -> None:
        self._glyphs = glyphs
        self._raw, self._page = raw, text_page.raw
        self._box, self._matrix = raw.FS_RECTF(), raw.FS_MATRIX()
        self._numbers = [ctypes.c_double() for _ in range(4)]
        self._name = ctypes.create_string_buffer(256)
        self.text = text_page.get_text_range()
        if len(self.text) != (count := text_page.count_chars()):  # Offsets must be those of PDFium's characters.
            codes = (raw.FPDFText_GetUnicode(self._page, at) for at in range(count))
            self.text = "".join(chr(code) if 0 < code <= sys.maxunicode else "\ufffd" for code in codes)

    def runs(self) -> Iterator[list[object]]:
        for line in _LINE.finditer(self.text):
            start, end = line.start(), line.start() + len(line[0].rstrip())
            style = self._style(start, end)
            if not self._has_gap(start, end, style[0]):
                yield self._run(start, end, style)
                continue
            for left, right in pairwise(_WORD.finditer(self.text, start, end)):
                if not -style[0] < self._edges(right.start())[0] - self._edges(left.end() - 1)[1] < _GAP * style[0]:
                    yield self._run(start, left.end(), self._style(start, left.end()))
                    start = right.start()
            yield self._run(start, end, self._style(start, end))

    def _run(self, start: int, end: int, style: tuple[float, str, bool]) -> list[object]:
        x, y = self._numbers[:2]
        self._raw.FPDFText_GetCharOrigin(self._page, start, x, y)
        text = self.text[start:end].replace("\x02", "\ufffe")
        glyphs = [self._glyph(at) for at in range(start, end)] if self._glyphs else []
        return [text, round(x.value), round(self._edges(end - 1)[1]), round(y.value), *style, glyphs]

    def _glyph(self, at: int) -> tuple[str, int]:
        """Letters that share a box are a ligature that is stored well. They are given no width."""
        left, right = edges = self._edges(at)
        if any(
            0 <= near < len(self.text) and self.text[near].isalpha() and self._edges(near) == edges
            for near in (at - 1, at + 1)
        ):
            return "", 0
        return self._font(at), round(50 * (right - left) / self._size(at))

    def _size(self, at: int) -> float:
        self._raw.FPDFText_GetMatrix(self._page, at, self._matrix)
        scale = math.hypot(self._matrix.c, self._matrix.d)
        return round(float(abs(self._raw.FPDFText_GetFontSize(self._page, at))) * scale, 1) or 1.0

    def _style(self, start: int, end: int) -> tuple[float, str, bool]:
        """The size and font of its first letter, and whether it is bold from there to its end."""
        letter = _LETTER.search(self.text, start, end)
        at = letter.start() if letter else start
        font = self._font(at)
        return self._size(at), font, "bold" in font and "bold" in self._font(end - 1)

    def _font(self, at: int) -> str:
        known = self._raw.FPDFText_GetFontInfo(self._page, at, self._name, len(self._name), None)
        return self._name.value.decode(errors="replace").lower() if known else ""

    def _edges(self, at: int) -> tuple[float, float]:
        self._raw.FPDFText_GetLooseCharBox(self._page, at, self._box)
        return self._box.left, self._box.right

    def _has_gap(self, start: int, end: int, size: float) -> bool:
        """Most lines are one rectangle, which spares asking where each word is."""
        count = self._raw.FPDFText_CountRects(self._page, start, end - start)
        left, _, right, _ = self._numbers
        edge = None
        for at in range(count if count > 1 else 0):
            self._raw.FPDFText_GetRect(self._page, at, *self._numbers)
            if edge is not None and not -size < left.value - edge < _GAP * size:
                return True
            edge = right.value
        return False


def _pages(document: Any, most_characters: int, glyphs: bool) -> Iterator[list[object]]:
    pdfium, size = importlib.import_module("pypdfium2"), 0
    for page in document:
        text_page = page.get_textpage()
        size += text_page.count_chars()
        if size > most_characters:
            raise ValueError(f"it has more than {most_characters:,} characters")
        reader = _Page(pdfium.raw, text_page, glyphs)
        _, bottom, _, top = page.get_bbox()
        images = page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE]) if len(reader.text) < 200 else ()
        yield [bottom, top, any(True for _ in images), list(reader.runs())]
        page.close()


def read(document: Any, most_characters: int, glyphs: bool) -> str:
    return json.dumps(list(_pages(document, most_characters, glyphs)))
