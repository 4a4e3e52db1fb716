"""The text that Word shows, with tracked changes accepted."""

import math
import re
from collections.abc import Iterator
from typing import Any

from stopgo.parsers.archives import office_package
from stopgo.parsers.formats.gaps import Gap, Gaps, after, words
from stopgo.parsers.formats.marks import LEVEL, LOWERED, RAISED, TICKED, UNTICKED, with_marks
from stopgo.parsers.untrusted import MOST_CHARACTERS, at_most, extra

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
ON = ("", "1", "true", "on")

_MATH = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"
_SIGNS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_SHIFTS = {"superscript": RAISED, "subscript": LOWERED}
# Properties, text that tracked changes took away, and a guide to pronunciation.
_SKIPPED = {"pPr", "rPr", "sdtPr", "del", "moveFrom", "rt"}
_NOT_BLOCKS = {"del", "moveFrom", "sdtPr", "Fallback"}
_EMBEDDED = {"altChunk", "object", "subDoc", "contentPart", "control", "chart", "relIds"}
# Word stores a character of these fonts by its place in the font.
_SYMBOLS = {
    "Symbol": {0xA3: "\u2264", 0xB3: "\u2265", 0xB1: "\u00b1", 0xB4: "\u00d7", 0xB7: "\u2022", 0xB0: "\u00b0"},
    "Wingdings": {0xFC: "\u2713", 0xFB: "\u2717", 0xFE: TICKED, 0xFD: TICKED, 0xA8: UNTICKED, 0x6F: UNTICKED},
}
_LARGE = 5
"""In square inches. A smaller picture is taken for a logo or a signature."""
_IN_AN_INCH = {"emu": 914_400, "pt": 72, "in": 1, "cm": 2.54, "mm": 25.4, "px": 96}
_SIDE = re.compile(r"(?<![\w-])(?:width|height):\s*(\d*\.?\d+)(pt|in|cm|mm|px)")


def find(element: Any, path: str) -> Any:
    return None if element is None else element.find("/".join(W + step for step in path.split("/")))


def value(element: Any, path: str) -> str | None:
    found = find(element, path)
    return None if found is None else str(found.get(f"{W}val", ""))


def keyed(parent: Any, tag: str, key: str) -> dict[str | None, Any]:
    return {} if parent is None else {child.get(W + key): child for child in parent.iterchildren(W + tag)}


def _tag(element: Any) -> str:
    return str(element.tag.rpartition("}")[2])


class WordFile:
    """Reads the text of a DOCX file. It keeps state, so read each part once and in order."""

    def __init__(self, data: bytes, name: str, gaps: Gaps) -> None:
        document = extra("docx").Document(office_package(data, name))
        links = [link for link in document.part.rels.values() if not link.is_external]
        self._parts = {link.target_part: link.reltype.rpartition("/")[2] for link in links}
        self.body = document.element.body
        self.styles = keyed(document.styles.element, "style", "styleId")
        self._notes = {
            f"{kind}Reference": keyed(part, kind, "id")
            for kind in ("footnote", "endnote")
            for part in self.parts(f"{kind}s")
        }
        self._name = name
        self._gaps = gaps
        self._asides: list[Any] = []
        self._fields: list[bool] = []
        """For each open field, whether its instruction is still being read."""
        self._recent = ""
        self._repeated = 0

    def parts(self, *kinds: str) -> list[Any]:
        return [extra("docx.oxml").parse_xml(part.blob) for part, kind in self._parts.items() if kind in kinds]

    def style_chain(self, style_id: str | None) -> list[Any]:
        chain: list[Any] = []
        style = self.styles.get(style_id)
        while style is not None and style not in chain:
            chain.append(style)
            style = self.styles.get(value(style, "basedOn"))
        return chain

    def children(self, parent: Any, *tags: str) -> Iterator[Any]:
        """The descendants with one of the tags, looking through wrappers such as content controls."""
        for child in parent.iterchildren("*"):
            tag = _tag(child)
            if tag in tags:
                yield child
            elif tag in _EMBEDDED:
                self._gaps.add(Gap.EMBEDDED, after(self._recent))
            elif tag not in _NOT_BLOCKS and not _is_placeholder(child):
                yield from self.children(child, *tags)

    def rows(self, table: Any) -> Iterator[list[tuple[int, Any]]]:
        """Each row as pairs of column and cell. The cell is None if it is merged with the one above."""
        for row in self.children(table, "tr"):
            if find(row, "trPr/del") is not None:
                continue
            column = int(value(row, "trPr/gridBefore") or 0)
            cells = []
            for cell in self.children(row, "tc"):
                merged = value(cell, "tcPr/vMerge") in ("", "continue") and not "".join(cell.itertext()).strip()
                cells.append((column, None if merged else cell))
                column += int(value(cell, "tcPr/gridSpan") or 1)
            yield cells

    def count_repeated(self, size: int) -> None:
        """Limits repeated text. A merged cell is read in each of its rows, so a small file could give a huge text."""
        self._repeated += size
        at_most(self._repeated, MOST_CHARACTERS, "characters", self._name)

    def text(self, paragraph: Any) -> tuple[str, list[Any]]:
        """A paragraph's own text, and the text boxes and notes that belong to it."""
        self._asides = []
        styles = self.style_chain(value(paragraph, "pPr/pStyle"))
        text = with_marks("".join(self._pieces(paragraph, styles)))
        self._recent += " "
        return text, self._asides

    def _pieces(self, parent: Any, styles: list[Any]) -> Iterator[str]:
        for element in parent.iterchildren("*"):
            tag = _tag(element)
            if element.tag == f"{W}r":
                yield self._run(element, styles)
            elif tag == "t":
                yield element.text or ""
            elif tag in _SIGNS:
                yield _SIGNS[tag]
            elif tag == "sym":
                yield self._symbol(element)
            elif tag == "fldChar":
                yield self._field(element)
            elif tag in ("footnoteReference", "endnoteReference"):
                self._note(element)
            elif tag == "txbxContent":
                self._asides.append(element)
            elif tag == "AlternateContent":  # Each branch is a copy, for another version of Word.
                yield from self._pieces(element[0], styles)
            elif tag in _EMBEDDED:
                self._gaps.add(Gap.EMBEDDED, after(self._recent))
            elif element.tag == f"{_MATH}oMath":
                yield self._equation(element)
            elif tag not in _SKIPPED and not _is_placeholder(element):
                if _is_large_picture(element):
                    self._gaps.add(Gap.PICTURE, after(self._recent))
                yield from self._pieces(element, styles)

    def _run(self, run: Any, styles: list[Any]) -> str:
        text = "".join(self._pieces(run, styles))
        if not text or any(self._fields):
            return ""
        settings: dict[str, str] = {}
        for source in reversed([run, *self.style_chain(value(run, "rPr/rStyle")), *styles]):
            settings |= {_tag(each): each.get(f"{W}val", "") for each in source.iterfind(f"{W}rPr/*")}
        for setting, gap in (("vanish", Gap.HIDDEN), ("strike", Gap.STRUCK), ("dstrike", Gap.STRUCK)):
            if settings.get(setting) in ON and text.strip():
                self._gaps.add(gap, words(text))
                return ""
        self._recent = (self._recent + text)[-200:]
        shift = _SHIFTS.get(settings.get("vertAlign", ""))
        # Text can also be raised by a distance in half points. Long text is raised only to line it up with a picture.
        if not shift and len(text) < 4 and (raised := settings.get("position", "")).isdecimal() and int(raised) > 3:
            shift = RAISED
        return f"{shift}{text}{LEVEL}" if shift else text

    def _symbol(self, symbol: Any) -> str:
        known = _SYMBOLS.get(symbol.get(f"{W}font"), {}).get(int(symbol.get(f"{W}char", "0"), 16) & 0xFF)
        if known is None:
            self._gaps.add(Gap.CHARACTERS, after(self._recent))
        return known or "\ufffd"

    def _field(self, sign: Any) -> str:
        """Tracks the start and end of a field, whose instruction is not shown.

        Returns a check box's or list's value.
        """
        kind = sign.get(f"{W}fldCharType")
        if kind == "begin":
            box = find(sign, "ffData/checkBox")
            choices = find(sign, "ffData/ddList")
            self._fields.append(box is None and choices is None)
            if box is not None:
                state = value(box, "checked" if find(box, "checked") is not None else "default")
                return TICKED if state in ON else UNTICKED
            if choices is not None and (entries := choices.findall(f"{W}listEntry")):
                return str(entries[int(value(choices, "result") or value(choices, "default") or 0)].get(f"{W}val"))
        elif self._fields and kind == "separate":
            self._fields[-1] = False
        elif self._fields:
            self._fields.pop()
        return ""

    def _note(self, reference: Any) -> None:
        notes = self._notes.get(_tag(reference), {})
        key = reference.get(f"{W}id")
        if key not in notes:
            self._gaps.add(Gap.NOTE, after(self._recent))
        elif notes[key] is not None:
            self._asides.append(notes[key])
            notes[key] = None  # It is read once, even if it refers to itself.

    def _equation(self, equation: Any) -> str:
        flat = all(_tag(child) == "r" for child in equation.iterchildren(f"{_MATH}*"))
        text = ("" if flat else " ").join(piece.text or "" for piece in equation.iter(f"{_MATH}t"))
        if not flat:
            self._gaps.add(Gap.FORMULA, words(text))
        return text

    def finish(self) -> None:
        if any(self._fields):
            raise ValueError(f"the field {after(self._recent)} is never closed")


def _is_placeholder(element: Any) -> bool:
    """A content control that nobody filled shows a prompt, such as "Click here to enter a date"."""
    return element.tag == f"{W}sdt" and value(element, "sdtPr/showingPlcHdr") in ON


def _is_large_picture(element: Any) -> bool:
    """Whether a picture is large enough to hold a rule.

    One in a header or footer is a letterhead, whatever its size.
    """
    tag = _tag(element)
    if tag == "imagedata":  # The older kind.
        sides = _SIDE.findall(element.getparent().get("style", ""))
    elif tag in ("inline", "anchor") and element.find(".//{*}blip") is not None:
        sides = [(extent.get(side, 0), "emu") for extent in element.iterfind("{*}extent") for side in ("cx", "cy")]
    else:
        return False
    if _tag(element.getroottree().getroot()) in ("hdr", "ftr"):
        return False
    return len(sides) != 2 or math.prod(float(length) / _IN_AN_INCH[unit] for length, unit in sides) >= _LARGE


def word_text(file: WordFile) -> str:
    """The body, then the headers, footers and comments. A note or a text box follows its paragraph."""
    parts = [file.body, *file.parts("header", "footer", "comments")]
    lines = [line for part in parts for line in _lines(file, part)]
    file.finish()
    return "\n".join(lines).strip()


def _lines(file: WordFile, parent: Any) -> Iterator[str]:
    for element in file.children(parent, "p", "tbl"):
        if element.tag == f"{W}p":
            text, asides = file.text(element)
            yield text
            for aside in asides:
                yield from _lines(file, aside)
            continue
        columns: dict[int, str] = {}
        for row in file.rows(element):
            for column, cell in row:
                if cell is None:
                    file.count_repeated(len(columns.setdefault(column, "")))
                else:
                    columns[column] = " ".join(" ".join(_lines(file, cell)).split())
            yield "\t".join(columns[column] for column, _ in row)
