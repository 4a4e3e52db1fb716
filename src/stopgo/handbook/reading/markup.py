"""HTML, and Markdown by way of it."""

import re
from dataclasses import dataclass, field
from html.parser import HTMLParser

from markdown_it import MarkdownIt

from stopgo.facts.documents import MOST_HTML_TAGS
from stopgo.facts.untrusted import at_most, parsing
from stopgo.handbook.reading.blocks import MOST_CHARACTERS, MOST_DEPTH, Block, numeral, row_blocks, tidy

_UNREAD = {"script", "style", "template", "title", "nav", "svg", "noscript", "del", "s", "strike", "button", "select"}
_VOID = {"br", "hr", "img", "meta", "link", "input", "col", "wbr", "source", "area", "base", "embed", "track"}
_HEADINGS = {f"h{rank}": rank for rank in range(1, 7)}
_BLOCKS = {
    *("p", "div", "hr", "li", "ul", "ol", "dl", "dt", "dd", "table", "tr", "td", "th", "caption", "pre", "blockquote"),
    *("section", "article", "header", "footer", "main", "aside", "details", "summary", "figcaption", *_HEADINGS),
}
# An opening tag ends these, unless one of the second set was opened since.
_IMPLIED = {
    "li": ({"li"}, {"ul", "ol", "table"}),
    "tr": ({"tr"}, {"table"}),
    **dict.fromkeys(("td", "th"), ({"td", "th"}, {"table"})),
    **dict.fromkeys(("dt", "dd"), ({"dt", "dd"}, {"dl"})),
}
_HIDDEN = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_STYLES = {"lower-alpha": "a", "lower-latin": "a", "upper-alpha": "A", "lower-roman": "i", "upper-roman": "I"}
_FRONT_MATTER = re.compile(r"\A\s*---\n(?=[\w-]+:).{0,5000}?\n---\n", re.DOTALL)
_TAGS = (_UNREAD - {"title", "button", "select", "template"}) | _VOID | _BLOCKS | {
    *("a", "b", "i", "u", "em", "strong", "span", "code", "kbd", "sub", "sup", "ins", "mark", "small", "thead", "tbody")
}  # fmt: skip


def markdown_blocks(text: str, name: str) -> list[Block]:
    at_most(len(text), MOST_CHARACTERS, "characters", name)
    parser = MarkdownIt("commonmark", {"maxNesting": 2 * MOST_DEPTH}).enable(["table", "strikethrough"])
    with parsing(name, "Markdown"):
        tokens = parser.parse(_FRONT_MATTER.sub("", text))
        tokens = [token for token in tokens if token.type not in ("fence", "code_block")]
        for token in (child for parent in tokens for child in parent.children or () if child.type == "html_inline"):
            tag = re.match(r"</?([\w-]+)", token.content)
            if tag and tag[1].lower() not in _TAGS:  # A placeholder, such as <ticket>.
                token.type = "text"
        return html_blocks(parser.renderer.render(tokens, parser.options, {}), name)


def html_blocks(text: str, name: str) -> list[Block]:
    at_most(text.count("<"), MOST_HTML_TAGS, "tags", name)
    reader = _Reader(name)
    with parsing(name, "HTML"):
        # The last tag stands in for close(), which takes quadratic time on markup that is never closed.
        reader.feed(f"{text}<p>")
        if reader.rawdata:
            raise ValueError(f"the markup at line {reader.getpos()[0]} is never closed")
        reader.close_from(0)
        reader.flush()
    return reader.blocks


@dataclass
class _Element:
    tag: str
    start: int
    """How many blocks came before it."""
    unread: bool
    bold: bool
    count: int = 0
    style: str = "1"
    marker: str | None = None
    cells: list[list[Block]] = field(default_factory=list)


class _Reader(HTMLParser):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.blocks: list[Block] = []
        self._name = name
        self._open: list[_Element] = []
        self._text: list[str] = []
        self._bold = True

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {key: value or "" for key, value in attrs}
        if tag in _BLOCKS:
            self.flush()
            self._close(*_IMPLIED.get(tag, ({"p"}, _BLOCKS - {"p"})))
        if tag == "br":
            self._text.append("\n")
        if tag in _VOID:
            return
        at_most(len(self._open), MOST_DEPTH, "levels of nesting", self._name)
        outer = self._open[-1] if self._open else _Element("", 0, False, False)
        style = given.get("style", "")
        unread = outer.unread or tag in _UNREAD or "hidden" in given or bool(_HIDDEN.search(style))
        element = _Element(tag, len(self.blocks), unread, outer.bold or tag in ("b", "strong", "th"))
        if tag == "ol":
            element.count = _whole(given.get("start"), 1) - 1
            element.style = next((_STYLES[key] for key in _STYLES if key in style), given.get("type", "1"))
        elif tag == "li" and outer.tag == "ol":
            outer.count = _whole(given.get("value"), outer.count + 1)
            element.marker = f"{numeral(outer.count, outer.style)}."
        self._open.append(element)

    def handle_endtag(self, tag: str) -> None:
        self._close({tag}, set() if tag == "table" else {"table"})

    def handle_data(self, data: str) -> None:
        inner = self._open[-1] if self._open else None
        if not (inner and inner.unread):
            self._text.append(data if self._inside("pre") else data.replace("\n", " "))
            self._bold &= not data.strip() or bool(inner and inner.bold)

    def flush(self) -> None:
        text, bold = "".join(self._text), self._bold
        self._text, self._bold = [], True
        if not text.strip():
            return
        holder = self._inside("li", *_HEADINGS)
        if holder and holder.tag != "li":
            item = self._inside("li")
            number = f"{item.marker} " if item and item.marker else ""
            self.blocks.append(Block("heading", number + tidy(text), _HEADINGS[holder.tag]))
            return
        depth = sum(element.tag in ("ul", "ol") for element in self._open)
        # A line break is layout, unless what follows it starts afresh.
        for line in filter(None, map(tidy, re.split(r"\n(?=[^\S\n]*+(?:[^\sa-z]|\n))", text))):
            self.blocks.append(
                Block("item" if holder else "paragraph", line, depth, holder.marker if holder else None, bold)
            )

    def close_from(self, at: int) -> None:
        while len(self._open) > at:
            if self._open[-1].tag in _BLOCKS:
                self.flush()
            element = self._open.pop()
            if element.tag in ("td", "th") and (row := self._inside("tr")):
                row.cells.append(self.blocks[element.start :])
                del self.blocks[element.start :]
            elif element.tag == "tr" and (table := self._inside("table")):
                self.blocks += row_blocks(element.cells, first=not table.count)
                table.count += len(element.cells) > 1

    def _close(self, tags: set[str], within: set[str]) -> None:
        for at in reversed(range(len(self._open))):
            if self._open[at].tag in tags:
                self.close_from(at)
                return
            if self._open[at].tag in within:
                return

    def _inside(self, *tags: str) -> _Element | None:
        return next((element for element in reversed(self._open) if element.tag in tags), None)


def _whole(text: str | None, otherwise: int) -> int:
    return int(text) if text and text.isdecimal() and len(text) < 7 else otherwise
