"""What the reader of each format gives: headings, paragraphs, items and rows, in reading order."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from stopgo.core.sentences import ends_sentence

MOST_CHARACTERS = 4_000_000
CELLS = " | "

_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\u00ad\u200b\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_LIGATURES = {0xFB00: "ff", 0xFB01: "fi", 0xFB02: "fl", 0xFB03: "ffi", 0xFB04: "ffl", 0xFB05: "st", 0xFB06: "st"}
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40, "x": 10, "ix": 9, "v": 5}


@dataclass
class Block:
    """A heading, paragraph, item, row or note. A note is outside the main text, as a footnote or a footer is."""

    kind: Literal["heading", "paragraph", "item", "row", "note"]
    text: str
    level: int = 0
    """A heading's rank, or how far an item is indented. Only the order matters."""
    marker: str | None = None
    bold: bool = False
    first_row: bool = False
    header: bool = False
    page: int | None = None
    page_breaks: tuple[int, ...] = ()
    """The offsets in the text at which a new page begins."""


def tidy(text: str) -> str:
    if not (text.isascii() and text.isprintable()):
        text = _INVISIBLE.sub("", _COLOUR.sub("", text)).translate(_LIGATURES)
    return " ".join(text.split())


def row_blocks(cells: list[list[Block]], first: bool) -> list[Block]:
    """The blocks of a table's row. If the table only frames a note or lays out a page, the blocks inside it instead."""
    inside = [block for cell in cells for block in cell]
    if len(cells) < 2 or any(block.kind == "row" or (block.kind == "heading" and len(inside) > 8) for block in inside):
        return inside
    cells = [[block for block in cell if block.kind != "note"] for cell in cells]
    texts = [" ".join(f"{block.marker or ''} {block.text}".strip() for block in cell) for cell in cells]
    notes = [block for block in inside if block.kind == "note"]
    return [row(texts, first, all(block.bold for cell in cells for block in cell)), *notes]


def row(cells: list[str], first: bool, bold: bool = False) -> Block:
    """A first row is the header if it is set in bold, or holds only short labels."""
    labels = all(len(cell) < 40 and not re.search(r"[\d@]|\.$", cell) for cell in cells)
    return Block("row", CELLS.join(cells).strip(" |"), first_row=first, header=first and (bold or labels))


def margin_notes(blocks: Iterable[Block]) -> list[Block]:
    """The whole sentences of running headers and footers, once each. Titles and page numbers state no rule."""
    notes: dict[str, Block] = {}
    for block in blocks:
        if ends_sentence(block.text) and sum(word.islower() for word in block.text.split()) > 2:
            notes.setdefault(block.text, replace(block, kind="note"))
    return list(notes.values())


def numeral(count: int, style: str) -> str:
    """A count in the style of `1`, `a`, `A`, `i` or `I`."""
    if style not in ("a", "A", "i", "I") or not 0 < count < 4000:
        return str(count)
    if style in "aA":
        return chr(ord(style) + (count - 1) % 26) * ((count - 1) // 26 + 1)
    text = ""
    for letters, worth in (*_ROMAN.items(), ("iv", 4), ("i", 1)):
        times, count = divmod(count, worth)
        text += letters * times
    return text if style == "i" else text.upper()
