"""Parses an HTML page into a tree of what a browser shows, with collapsed panels opened."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from html.parser import HTMLParser

from stopgo.parsers.formats.css import Stylesheet
from stopgo.parsers.formats.gaps import Gap, Gaps, after, words
from stopgo.parsers.formats.marks import LEVEL, LOWERED, RAISED, TICKED, UNTICKED, with_marks
from stopgo.parsers.formats.note_references import is_mark, may_be_reference
from stopgo.parsers.untrusted import MOST_CHARACTERS, at_most

MOST_TAGS = 1_000_000
MOST_DEPTH = 200

HEADINGS = {f"h{rank}": rank for rank in range(1, 7)}
BLOCKS = {
    "p", "div", "hr", "li", "ul", "ol", "dl", "dt", "dd", "table", "tr", "td", "th", "caption", "pre", "blockquote",
    "section", "article", "header", "footer", "main", "aside", "details", "summary", "figcaption", *HEADINGS,
    "title", "nav", "address", "center", "figure", "fieldset", "legend", "form", "dialog", "menu",
}  # fmt: skip
VOID = {"br", "hr", "img", "meta", "link", "input", "col", "wbr", "source", "area", "base", "embed", "track", "frame"}
STRUCK = {"del", "s", "strike"}

_NEVER_SHOWN = {"script", "style", "template", "datalist", "rt", "rp"}
_EMBEDDED = {"iframe", "frame", "object", "embed", "video", "audio", "canvas"}
# Each opening tag closes an open tag of its first set, unless one of its second set was opened since.
_IMPLIED = {
    "li": ({"li"}, {"ul", "ol", "table"}),
    "tr": ({"tr"}, {"table"}),
    "option": ({"option"}, {"select"}),
    **dict.fromkeys(("thead", "tbody", "tfoot"), ({"thead", "tbody", "tfoot"}, {"table"})),
    **dict.fromkeys(("td", "th"), ({"td", "th"}, {"table"})),
    **dict.fromkeys(("dt", "dd"), ({"dt", "dd"}, {"dl"})),
}
_SHIFTS = {"sup": RAISED, "super": RAISED, "sub": LOWERED}
_PANEL = re.compile(r"(?i)expand|collaps|accordion|toggle|tab-?(?:pane|content)|until-found")
_ORNAMENT = re.compile(r"(?i)(?<![a-z])(?:logo|icon|badge|avatar|emoji|emoticon|spacer|shield|presentation)s?(?![a-z])")
_SMALL = 200
"""In pixels. A picture that is no wider, or half as high, is taken for a logo."""


@dataclass(slots=True)
class Element:
    """An HTML element and its children."""

    tag: str
    attributes: dict[str, str] = field(default_factory=dict)
    children: list["Element | str"] = field(default_factory=list)

    def inside(self, *tags: str) -> Iterator["Element"]:
        """The outermost elements in it with one of the tags."""
        for child in self.children:
            if isinstance(child, Element):
                yield from [child] if child.tag in tags else child.inside(*tags)

    @property
    def text(self) -> str:
        return "".join(child if isinstance(child, str) else child.text for child in self.children)

    def number(self, attribute: str, otherwise: int) -> int:
        given = self.attributes.get(attribute, "").removesuffix("px")
        return int(given) if given.isdecimal() and len(given) < 7 else otherwise


def shown_html(text: str, name: str, gaps: Gaps) -> tuple[Element, str]:
    """Returns the tree, and any text at the end that was swallowed by markup that is never closed."""
    at_most(text.count("<"), MOST_TAGS, "tags", name)
    parser = _Parser(name)
    # The last tag stands in for close(), which takes quadratic time on markup that is never closed.
    parser.feed(f"{text}<p>")
    _Browser(parser.root, parser.controlled, name, gaps).show_children(parser.root)
    return parser.root, parser.rawdata.removesuffix("<p>")


def never_closed(text: str, rest: str) -> ValueError:
    line = text.count("\n", 0, len(text) - len(rest)) + 1
    return ValueError(f"the markup at line {line} is never closed")


def html_text(text: str, name: str, gaps: Gaps) -> str:
    """A line for each block, and for each row of a table, with tabs between the cells."""
    root, rest = shown_html(text, name, gaps)
    if ">" in rest or rest.startswith("<!--"):  # More is lost than a last tag that was cut short.
        raise never_closed(text, rest)
    lines = with_marks("".join(_pieces(root, in_cell=False))).split("\n")
    rows = ("\t".join(" ".join(cell.split()) for cell in line.split("\t")).removeprefix("\t") for line in lines)
    return "\n".join(row for row in rows if row.strip())


def _pieces(parent: Element, in_cell: bool) -> Iterator[str]:
    for child in parent.children:
        if isinstance(child, str):
            yield re.sub(r"\s+", " ", child)
        elif child.tag in ("td", "th"):
            yield "\t"
            yield from _pieces(child, in_cell=True)
        elif child.tag in BLOCKS or child.tag == "br":
            edge = " " if in_cell and child.tag != "tr" else "\n"
            yield edge
            yield from _pieces(child, in_cell)
            yield edge
        else:
            yield from _pieces(child, in_cell)


class _Parser(HTMLParser):
    """Builds the tree, and closes the elements whose end tags may be left out."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.root = Element("")
        self.controlled: set[str] = set()
        """The ids of the elements that a control opens."""
        self._name = name
        self._open = [self.root]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in BLOCKS or tag in _IMPLIED:
            self._close(*_IMPLIED.get(tag, ({"p"}, BLOCKS - {"p"})))
        element = Element(tag, {key: value or "" for key, value in attrs})
        self.controlled.update(element.attributes.get("aria-controls", "").split())
        self._open[-1].children.append(element)
        if tag not in VOID:
            at_most(len(self._open) - 1, MOST_DEPTH, "levels of nesting", self._name)
            self._open.append(element)

    def handle_endtag(self, tag: str) -> None:
        self._close({tag}, set() if tag == "table" else {"table"})

    def handle_data(self, data: str) -> None:
        self._open[-1].children.append(data)

    def _close(self, tags: set[str], within: set[str]) -> None:
        for at in reversed(range(len(self._open))):
            if self._open[at].tag in tags:
                del self._open[at:]
                return
            if self._open[at].tag in within:
                return


class _Browser:
    """Rewrites the tree in place to what a browser shows, and records what it leaves out as gaps."""

    def __init__(self, root: Element, controlled: set[str], name: str, gaps: Gaps) -> None:
        self._sheet = Stylesheet(sheet.text for sheet in root.inside("style"))
        self._controlled = controlled
        self._name = name
        self._gaps = gaps
        self._recent = ""
        self._repeated = 0
        self._in_superscript = False

    def show_children(self, parent: Element, in_panel: bool = False) -> None:
        shown: list[Element | str] = []
        for child in parent.children:
            if isinstance(child, str):
                self._recent = (self._recent + child)[-200:] if child.strip() else f"{self._recent.rstrip()} "
                shown.append(child)
            elif child.tag not in _NEVER_SHOWN:
                shown += self._shown(child, in_panel)
        parent.children = shown

    def _shown(self, element: Element, in_panel: bool) -> list[Element | str]:
        tag = element.tag
        given = element.attributes
        style = self._sheet.style_of(tag, given)
        if tag in STRUCK or "line-through" in style.get("text-decoration", "") + style.get("text-decoration-line", ""):
            return self._left_out(Gap.STRUCK, element)
        is_panel = tag in BLOCKS and self._is_panel(given)
        is_hidden = "hidden" in given or style.get("display") == "none" or style.get("visibility") == "hidden"
        if is_hidden and not (is_panel or (in_panel and tag in BLOCKS)):
            return self._left_out(Gap.HIDDEN, element)
        if tag in _EMBEDDED:
            self._gaps.add(Gap.EMBEDDED, after(self._recent))
            return []
        if tag in ("img", "svg"):
            if _may_hold_words(element):
                self._gaps.add(Gap.PICTURE, after(self._recent))
            return [f" {given['alt']} "] if len(given.get("alt", "")) == 1 else []  # A tick or an emoji.
        if tag in ("input", "select"):
            return [f" {_entered(element)} "]
        if tag == "math":
            self._gaps.add(Gap.FORMULA, after(self._recent))
        if tag in BLOCKS:
            self._recent += " "
        shift = self._shift_of(element, style)
        was_in_superscript = self._in_superscript
        self._in_superscript |= shift == RAISED
        self.show_children(element, is_panel)
        self._in_superscript = was_in_superscript
        if tag in ("table", "thead", "tbody", "tfoot"):
            self._repeat_merged_cells(element)
        if shift:
            return [shift, element, LEVEL]
        return [" ", element, " "] if tag in ("button", "textarea", "mn") else [element]

    def _shift_of(self, element: Element, style: dict[str, str]) -> str | None:
        """RAISED for a superscript or a reference to a note, LOWERED for a subscript, and otherwise None."""
        if shift := _SHIFTS.get(element.tag) or _SHIFTS.get(style.get("vertical-align", "")):
            return shift
        if element.tag in BLOCKS or self._in_superscript:
            return None
        if may_be_reference(element.tag, element.attributes, style, self._recent[-2:]) and _starts_with_mark(element):
            return RAISED
        return None

    def _is_panel(self, given: dict[str, str]) -> bool:
        names = " ".join(given.get(key, "") for key in ("class", "id", "role", "hidden"))
        return given.get("id") in self._controlled or "aria-labelledby" in given or bool(_PANEL.search(names))

    def _left_out(self, gap: Gap, element: Element) -> list[Element | str]:
        for unseen in element.inside(*_NEVER_SHOWN):
            unseen.children = []
        if element.text.strip():
            # No control can reveal a plain `<p hidden>`, so no person ever reads it.
            withdrawn = element.tag == "p" and element.attributes.keys() == {"hidden"}
            self._gaps.add(Gap.WITHDRAWN if withdrawn else gap, words(element.text))
        return [Element(element.tag)] if element.tag in ("td", "th") else []

    def _repeat_merged_cells(self, group: Element) -> None:
        """A cell that spans several rows is put into each of them."""
        spanning: dict[int, tuple[Element, int, int]] = {}
        for row in (child for child in group.children if isinstance(child, Element) and child.tag == "tr"):
            cells: list[Element | str] = []
            own = list(row.inside("td", "th"))[::-1]
            column = 0
            above, spanning = spanning, {}
            if not above and not any("rowspan" in cell.attributes for cell in own):
                continue
            while own or above:
                if above and (not own or min(above) <= column):
                    column = min(above)
                    cell, rows, size = above.pop(column)
                    self._repeated += size
                    at_most(self._repeated, MOST_CHARACTERS, "characters", self._name)
                else:
                    cell = own.pop()
                    rows = cell.number("rowspan", 1) or MOST_TAGS  # 0 means all the rest.
                    size = _size(cell) if rows > 1 else 0
                if rows > 1:
                    spanning[column] = cell, rows - 1, size
                cells.append(cell)
                column += cell.number("colspan", 1) or 1
            row.children = cells


def _starts_with_mark(element: Element) -> bool:
    """Only the first text counts, since a hidden label or a pop-up of the note may follow the mark."""
    for child in element.children:
        if isinstance(child, str):
            if child.strip():
                return is_mark(child)
        elif child.children:
            return _starts_with_mark(child)
    return False


def _size(element: Element) -> int:
    """Roughly what it costs to repeat the element, in characters."""
    return 100 + sum(len(child) if isinstance(child, str) else _size(child) for child in element.children)


def _may_hold_words(picture: Element) -> bool:
    if picture.tag == "svg":
        return any(label.text.strip() for label in picture.inside("text", "foreignobject"))
    if picture.number("width", _SMALL + 1) <= _SMALL or picture.number("height", _SMALL) <= _SMALL / 2:
        return False
    names = " ".join(picture.attributes.get(key, "")[:300] for key in ("src", "alt", "class", "role"))
    return not _ORNAMENT.search(names)


def _entered(control: Element) -> str:
    """What a form's field shows."""
    if control.tag == "select":
        options = list(control.inside("option"))
        chosen = [option for option in options if "selected" in option.attributes] or options[:1]
        return ", ".join(option.text for option in chosen)
    kind = control.attributes.get("type", "").lower()
    if kind in ("checkbox", "radio"):
        return TICKED if "checked" in control.attributes else UNTICKED
    return "" if kind in ("hidden", "password", "submit", "reset", "button") else control.attributes.get("value", "")
