"""DOCX, with the numbers that Word would print."""

import re
from collections.abc import Iterator
from typing import Any

from stopgo.facts.archives import office_package
from stopgo.facts.documents import word_pieces
from stopgo.facts.untrusted import extra, parsing
from stopgo.handbook.reading.blocks import Block, numeral, row_blocks, tidy
from stopgo.handbook.reading.outline import NUMBERED

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_FORMATS = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I"}
_WRAPPERS = {f"{_W}{tag}" for tag in ("sdt", "sdtContent", "customXml", "ins", "moveTo")}
_BODY_TEXT = "9"


def word_blocks(data: bytes, name: str, warnings: list[str]) -> list[Block]:
    docx = extra("docx")
    with parsing(name, "a Word document"):
        document = docx.Document(office_package(data, name))
        parts = {link.reltype.rpartition("/")[2]: link for link in document.part.rels.values() if not link.is_external}
        numbering = parts["numbering"].target_part.element if "numbering" in parts else None
        if any(True for _ in document.element.body.iter(f"{_W}footnoteReference", f"{_W}endnoteReference")):
            warnings.append("Footnotes and endnotes were not read. Move any rule that they state into the text.")
        return list(_Reader(document.styles.element, numbering).blocks(document.element.body))


def _find(element: Any, path: str) -> Any:
    return None if element is None else element.find("/".join(_W + step for step in path.split("/")))


def _value(element: Any, path: str, attribute: str = "val") -> str | None:
    found = _find(element, path)
    return None if found is None else str(found.get(_W + attribute, ""))


def _keyed(parent: Any, tag: str, key: str) -> dict[str | None, Any]:
    return {} if parent is None else {child.get(_W + key): child for child in parent.iterchildren(_W + tag)}


def _children(parent: Any, *tags: str) -> Iterator[Any]:
    for child in parent.iterchildren("*"):
        if child.tag in _WRAPPERS:
            yield from _children(child, *tags)
        elif child.tag.removeprefix(_W) in tags:
            yield child


class _Reader:
    def __init__(self, styles: Any, numbering: Any) -> None:
        self._styles = _keyed(styles, "style", "styleId")
        self._numbering = _Numbering(numbering, self._styles)

    def blocks(self, parent: Any) -> Iterator[Block]:
        for element in _children(parent, "p", "tbl"):
            if element.tag == f"{_W}p":
                yield from self._paragraph(element)
                continue
            first = True
            for row in _children(element, "tr"):
                cells = [list(self.blocks(cell)) for cell in _children(row, "tc")]
                yield from row_blocks(cells, first)
                first = first and len(cells) < 2

    def _paragraph(self, paragraph: Any) -> Iterator[Block]:
        style_id = _value(paragraph, "pPr/pStyle")
        chain, style = [paragraph], self._styles.get(style_id)
        while style is not None and style not in chain:
            chain.append(style)
            style = self._styles.get(_value(style, "basedOn"))

        def setting(path: str) -> str | None:
            return next((value for link in chain if (value := _value(link, path)) is not None), None)

        style_name = (setting("name") or style_id or "").lower()
        level, label = self._numbering.next(setting("pPr/numPr/numId"), setting("pPr/numPr/ilvl"), style_id)
        text = "".join(word_pieces(paragraph))
        if not text.strip() or re.fullmatch(r"toc ?(\d|heading)", style_name):
            return
        named = re.fullmatch(r"heading ?(\d)", style_name)
        outline = setting("pPr/outlineLvl") or _BODY_TEXT
        rank = int(named[1]) if named else int(outline) + 1 if outline != _BODY_TEXT else None
        if rank is not None or style_name == "title":
            yield Block("heading", tidy(f"{label} {text}"), rank or 0)
            return
        runs = [run for run in paragraph.iter(f"{_W}r") if (run.findtext(f"{_W}t") or "").strip()]
        weights = [_value(run, "rPr/b") for run in runs]
        bold = all((setting("rPr/b") if b is None else b) in ("", "1", "true", "on") for b in weights)
        if NUMBERED.match(f"{label} A") or (bold and level == 0 and label[:1].isalnum() and _titled(text)):
            text, level, label = f"{label} {text}", None, ""
        for line in filter(None, map(tidy, re.split(r"\n(?=[^\S\n]*+(?:[^\sa-z]|\n))", text))):
            yield Block("paragraph" if level is None else "item", line, level or 0, label or None, bold)


def _titled(text: str) -> bool:
    return len(text) < 80 and text.rstrip()[-1].isalnum()


class _Numbering:
    """Word's counters. Lists that share a definition share them, unless one says where it starts."""

    def __init__(self, numbering: Any, styles: dict[str | None, Any]) -> None:
        self._lists = _keyed(numbering, "num", "numId")
        self._definitions = _keyed(numbering, "abstractNum", "abstractNumId")
        self._styles = styles
        self._counts: dict[str | None, dict[int, int]] = {}
        self._begun: set[tuple[str | None, int]] = set()

    def next(self, list_id: str | None, depth: str | None, style_id: str | None) -> tuple[int | None, str]:
        """A paragraph's level in its list, and its number. A bullet has no number."""
        if (listed := self._lists.get(list_id)) is None:
            return None, ""
        key = _value(listed, "abstractNumId")
        if linked := _value(self._definitions.get(key), "numStyleLink"):
            key = _value(self._lists.get(_value(self._styles.get(linked), "pPr/numPr/numId")), "abstractNumId")
        levels = _keyed(self._definitions.get(key), "lvl", "ilvl")
        overrides = _keyed(listed, "lvlOverride", "ilvl")
        levels |= {at: own for at, override in overrides.items() if (own := _find(override, "lvl")) is not None}
        if depth is None:
            depth = next((at for at, own in levels.items() if style_id and _value(own, "pStyle") == style_id), None)
        level = int(depth or 0)
        own, counts = levels.get(str(level)), self._counts.setdefault(key, {})

        def start(at: int) -> int:
            return int(_value(overrides.get(str(at)), "startOverride") or _value(levels.get(str(at)), "start") or 1)

        if (list_id, level) not in self._begun and _value(overrides.get(str(level)), "startOverride"):
            counts.pop(level, None)
        self._begun.add((list_id, level))
        counts[level] = counts[level] + 1 if level in counts else start(level)
        for deeper in [at for at in counts if at > level]:
            del counts[deeper]
        if _value(own, "numFmt") in ("bullet", "none"):
            return level, ""

        def printed(place: re.Match[str]) -> str:
            at = int(place[1]) - 1
            style = "" if _value(own, "isLgl") is not None else _value(levels.get(str(at)), "numFmt")
            return numeral(counts.setdefault(at, start(at)), _FORMATS.get(style or "", "1"))

        return level, tidy(re.sub(r"%(\d)", printed, _value(own, "lvlText") or ""))
