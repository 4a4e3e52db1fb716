"""Reads a DOCX file into blocks, with the list and heading numbers that Word would print."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from stopgo.parsers.formats.gaps import Gap, Gaps, words
from stopgo.parsers.formats.word import ON, W, WordFile, find, keyed, value
from stopgo.parsers.handbooks.blocks import Block, margin_notes, numeral, row_blocks, tidy
from stopgo.parsers.handbooks.outline import NUMBERED
from stopgo.parsers.untrusted import parsing

_FORMATS = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I"}
_BODY_TEXT = "9"


def word_blocks(data: bytes, name: str, gaps: Gaps) -> list[Block]:
    with parsing(name, "a Word document"):
        file = WordFile(data, name, gaps)
        reader = _Reader(file)
        body = list(reader.blocks(file.body))
        margins = margin_notes(block for part in file.parts("header", "footer") for block in reader.blocks(part))
        for comment in (comment for part in file.parts("comments") for comment in file.children(part, "comment")):
            gaps.add(Gap.COMMENT, words(" ".join(block.text for block in reader.blocks(comment))))
        file.finish()
        return [*margins, *body]


class _Reader:
    """Turns the paragraphs and tables of one part of the file into blocks, with their ranks and numbers."""

    def __init__(self, file: WordFile) -> None:
        self._file = file
        self._numbering = _Numbering(next(iter(file.parts("numbering")), None), file.styles)

    def blocks(self, parent: Any) -> Iterator[Block]:
        for element in self._file.children(parent, "p", "tbl"):
            if element.tag != f"{W}p":
                yield from self._table(element)
                continue
            text, asides = self._file.text(element)
            # A paragraph that tracked changes took away has no number.
            if text.strip() or all(find(element, f"pPr/rPr/{change}") is None for change in ("del", "moveFrom")):
                yield from self._paragraph(element, text)
            for block in (block for aside in asides for block in self.blocks(aside)):
                yield replace(block, kind="note") if block.kind == "paragraph" and text.strip() else block

    def _table(self, table: Any) -> Iterator[Block]:
        first = True
        columns: dict[int, list[Block]] = {}
        for row in self._file.rows(table):
            for column, cell in row:
                if cell is None:
                    columns[column] = list(map(replace, columns.get(column, ())))
                    self._file.count_repeated(sum(len(block.text) + 100 for block in columns[column]))
                else:
                    columns[column] = list(self.blocks(cell))
            yield from row_blocks([columns[column] for column, _ in row], first)
            first = first and len(row) < 2

    def _paragraph(self, paragraph: Any, text: str) -> Iterator[Block]:
        style_id = value(paragraph, "pPr/pStyle")
        chain = [paragraph, *self._file.style_chain(style_id)]

        def setting(path: str) -> str | None:
            return next((given for link in chain if (given := value(link, path)) is not None), None)

        style_name = (setting("name") or style_id or "").lower()
        level, label = self._numbering.next(setting("pPr/numPr/numId"), setting("pPr/numPr/ilvl"), style_id)
        if not text.strip() or re.fullmatch(r"toc ?(\d|heading)", style_name):
            return
        named = re.fullmatch(r"heading ?(\d)", style_name)
        outline = setting("pPr/outlineLvl") or _BODY_TEXT
        rank = None
        if named:
            rank = int(named[1])
        elif outline != _BODY_TEXT:
            rank = int(outline) + 1
        if rank is not None or style_name == "title":
            yield Block("heading", tidy(f"{label} {text}"), rank or 0)
            return
        runs = [run for run in paragraph.iter(f"{W}r") if (run.findtext(f"{W}t") or "").strip()]
        weights = [value(run, "rPr/b") for run in runs]
        bold = all((setting("rPr/b") if b is None else b) in ON for b in weights)
        if NUMBERED.match(f"{label} A") or (bold and level == 0 and label[:1].isalnum() and _titled(text)):
            text = f"{label} {text}"
            level = None
            label = ""
        for line in filter(None, map(tidy, re.split(r"\n(?=[^\S\n]*+(?:[^\sa-z]|\n))", text))):
            yield Block("paragraph" if level is None else "item", line, level or 0, label or None, bold)


def _titled(text: str) -> bool:
    return len(text) < 80 and text.rstrip()[-1].isalnum()


class _Numbering:
    """Word's list counters. Lists with the same definition share counters, unless one sets its own start."""

    def __init__(self, numbering: Any, styles: dict[str | None, Any]) -> None:
        self._lists = keyed(numbering, "num", "numId")
        self._definitions = keyed(numbering, "abstractNum", "abstractNumId")
        self._styles = styles
        self._counts: dict[str | None, dict[int, int]] = {}
        self._begun: set[tuple[str | None, int]] = set()

    def next(self, list_id: str | None, depth: str | None, style_id: str | None) -> tuple[int | None, str]:
        """A paragraph's level in its list, and its number. A bullet has no number."""
        if (listed := self._lists.get(list_id)) is None:
            return None, ""
        key = value(listed, "abstractNumId")
        if linked := value(self._definitions.get(key), "numStyleLink"):
            key = value(self._lists.get(value(self._styles.get(linked), "pPr/numPr/numId")), "abstractNumId")
        levels = keyed(self._definitions.get(key), "lvl", "ilvl")
        overrides = keyed(listed, "lvlOverride", "ilvl")
        levels |= {at: own for at, override in overrides.items() if (own := find(override, "lvl")) is not None}
        if depth is None:
            depth = next((at for at, own in levels.items() if style_id and value(own, "pStyle") == style_id), None)
        level = int(depth or 0)
        own = levels.get(str(level))
        counts = self._counts.setdefault(key, {})

        def start(at: int) -> int:
            return int(value(overrides.get(str(at)), "startOverride") or value(levels.get(str(at)), "start") or 1)

        if (list_id, level) not in self._begun and value(overrides.get(str(level)), "startOverride"):
            counts.pop(level, None)
        self._begun.add((list_id, level))
        counts[level] = counts[level] + 1 if level in counts else start(level)
        for deeper in [at for at in counts if at > level]:
            del counts[deeper]
        if value(own, "numFmt") in ("bullet", "none"):
            return level, ""

        def printed(place: re.Match[str]) -> str:
            at = int(place[1]) - 1
            style = "" if value(own, "isLgl") is not None else value(levels.get(str(at)), "numFmt")
            return numeral(counts.setdefault(at, start(at)), _FORMATS.get(style or "", "1"))

        return level, tidy(re.sub(r"%(\d)", printed, value(own, "lvlText") or ""))
