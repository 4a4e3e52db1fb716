"""Reads HTML into blocks. Markdown is rendered to HTML first."""

import re
from dataclasses import dataclass, field

from markdown_it import MarkdownIt
from markdown_it.token import Token

from stopgo.parsers.formats.gaps import Gap, Gaps, words
from stopgo.parsers.formats.html import BLOCKS, HEADINGS, MOST_DEPTH, STRUCK, VOID, Element, never_closed, shown_html
from stopgo.parsers.formats.marks import with_marks
from stopgo.parsers.handbooks.blocks import MOST_CHARACTERS, Block, numeral, row_blocks, tidy
from stopgo.parsers.untrusted import at_most, parsing

# Navigation and buttons. They are read only if they hold a sentence, or open a panel.
_CONTROLS = {"nav", "noscript", "button"}
_STYLES = {"lower-alpha": "a", "lower-latin": "a", "upper-alpha": "A", "lower-roman": "i", "upper-roman": "I"}
_FRONT_MATTER = re.compile(r"\A\s*---\n(?=[\w-]+:).{0,5000}?\n---\n", re.DOTALL)
_TAGS = (BLOCKS - {"title", "address", "form", "menu"}) | STRUCK | VOID | {
    "a", "b", "i", "u", "em", "strong", "span", "code", "kbd", "sub", "sup", "ins", "mark", "small",
    "thead", "tbody", "script", "style", "svg", "noscript", "iframe",
}  # fmt: skip
_SENTENCE = re.compile(r"(?m)^[ \t>*+-]*+[A-Z][\w']*+(?:,?\s[\w$%'.,-]++){3,}(?<=[.!])(?!\S)")
_BAR = re.compile(r"(?<!\\)\|")
_FOOTNOTE = re.compile(r"(?m)^\[\^([\w-]+)\]:")


def markdown_blocks(text: str, name: str, gaps: Gaps | None = None) -> list[Block]:
    gaps = gaps or Gaps()
    at_most(len(text), MOST_CHARACTERS, "characters", name)
    parser = MarkdownIt("commonmark", {"maxNesting": 2 * MOST_DEPTH}).enable(["table", "strikethrough"])
    with parsing(name, "Markdown"):
        # A footnote of one word would be taken for the address of a link.
        text = _FOOTNOTE.sub(r"\n\\[^\1]:", _FRONT_MATTER.sub("", text))
        tokens = parser.parse(text)
        _note_left_out(tokens, text.split("\n"), gaps)
        tokens = [token for token in tokens if token.type not in ("fence", "code_block")]
        for token in (child for parent in tokens for child in parent.children or () if child.type == "html_inline"):
            tag = re.match(r"</?([\w-]+)", token.content)
            if tag and tag[1].lower() not in _TAGS:  # A placeholder, such as <ticket>.
                token.type = "text"
        return html_blocks(parser.renderer.render(tokens, parser.options, {}), name, gaps)


def _note_left_out(tokens: list[Token], lines: list[str], gaps: Gaps) -> None:
    """Records as gaps any sentences inside code blocks, and the cells that Markdown drops from an overlong row."""
    width = 0
    for token in tokens:
        if token.type in ("fence", "code_block") and token.info.strip() in ("", "text", "txt", "plain"):
            if sentence := _SENTENCE.search(token.content):
                gaps.add(Gap.CODE, words(sentence[0]))
        elif token.type in ("table_open", "th_open"):
            width = width + 1 if token.type == "th_open" else 0
        elif token.type == "tr_open" and width and token.map:
            line = lines[token.map[0]].lstrip("> \t")
            if "".join(_BAR.split(line.removeprefix("|"))[width:]).strip():
                gaps.add(Gap.CELLS, words(line))


def html_blocks(text: str, name: str, gaps: Gaps | None = None) -> list[Block]:
    reader = _Reader()
    with parsing(name, "HTML"):
        root, rest = shown_html(text, name, gaps or Gaps())
        if rest:
            raise never_closed(text, rest)
        reader.read(root)
        reader.flush()
    return reader.blocks


@dataclass
class _Open:
    """An element that is being read."""

    tag: str
    start: int
    """How many blocks came before it."""
    bold: bool
    count: int = 0
    style: str = "1"
    marker: str | None = None
    cells: list[list[Block]] = field(default_factory=list)


class _Reader:
    """Walks the tree, and gathers its text into blocks."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._open: list[_Open] = []
        self._text: list[str] = []
        self._bold = True

    def read(self, element: Element) -> None:
        if element.tag == "title" or (element.tag in _CONTROLS and not self._has_content(element)):
            return
        self._start(element)
        for child in element.children:
            if isinstance(child, Element):
                self.read(child)
            else:
                self._text.append(child if self._inside("pre") else child.replace("\n", " "))
                self._bold &= not any(map(str.isalnum, child)) or self._open[-1].bold
        self._end()

    def _has_content(self, control: Element) -> bool:
        opens = "aria-expanded" in control.attributes or self._inside(*HEADINGS)
        return bool(opens or _SENTENCE.search(control.text))

    def _start(self, element: Element) -> None:
        tag = element.tag
        given = element.attributes
        if tag in BLOCKS:
            self.flush()
        if tag == "br":
            self._text.append("\n")
        outer = self._open[-1] if self._open else _Open("", 0, False)
        opened = _Open(tag, len(self.blocks), outer.bold or tag in ("b", "strong", "th"))
        if tag == "ol":
            opened.count = element.number("start", 1) - 1
            style = given.get("style", "")
            opened.style = next((_STYLES[key] for key in _STYLES if key in style), given.get("type", "1"))
        elif tag == "li" and outer.tag == "ol":
            outer.count = element.number("value", outer.count + 1)
            opened.marker = f"{numeral(outer.count, outer.style)}."
        self._open.append(opened)

    def flush(self) -> None:
        text = with_marks("".join(self._text))
        bold = self._bold
        self._text = []
        self._bold = True
        if not text.strip():
            return
        holder = self._inside("li", *HEADINGS)
        if holder and holder.tag != "li":
            item = self._inside("li")
            number = f"{item.marker} " if item and item.marker else ""
            self.blocks.append(Block("heading", number + tidy(text), HEADINGS[holder.tag]))
            return
        depth = sum(element.tag in ("ul", "ol") for element in self._open)
        # A line break starts a new block only if the next line does not start in lower case.
        for line in filter(None, map(tidy, re.split(r"\n(?=[^\S\n]*+(?:[^\sa-z]|\n))", text))):
            self.blocks.append(
                Block("item" if holder else "paragraph", line, depth, holder.marker if holder else None, bold)
            )

    def _end(self) -> None:
        if self._open[-1].tag in BLOCKS:
            self.flush()
        element = self._open.pop()
        if element.tag in ("td", "th") and (row := self._inside("tr")):
            row.cells.append(self.blocks[element.start :])
            del self.blocks[element.start :]
        elif element.tag == "tr":
            table = self._inside("table") or element
            self.blocks += row_blocks(element.cells, first=not table.count)
            if len(element.cells) > 1:
                table.count += 1

    def _inside(self, *tags: str) -> _Open | None:
        return next((element for element in reversed(self._open) if element.tag in tags), None)
