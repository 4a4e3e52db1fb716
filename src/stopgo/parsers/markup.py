"""Renders Markdown or HTML to the text that a reader sees, and maps its positions back to the source."""

import html
import re
import unicodedata
from bisect import bisect_right

_ROWS = "br|p|div|tr|li|ul|ol|dl|h[1-6]|pre|blockquote|table|thead|tbody"
_CELLS = "td|th|dt|dd"
_INLINE = "a|b|i|u|s|em|strong|code|kbd|samp|tt|var|span|font|mark|small|big|sub|sup|label|ins|del|wbr|nobr|q"
_ATTRIBUTES = r"(?:\s[^<>]{0,500}+|/)?>"
_MARKUP = re.compile(
    r"(?=[<&\\*`~_\[\]]|[^\x00-\x7f])(?:"
    rf"(?P<cell></(?i:{_CELLS})>\s{{0,80}}+(?=<(?i:{_CELLS})\b))"
    rf"|(?P<row></?(?i:{_ROWS}){_ATTRIBUTES}\s{{0,80}}+)"
    rf"|</?(?i:{_INLINE}|{_CELLS}){_ATTRIBUTES}|<!--[^<>]{{0,200}}-->|<!\[CDATA\["
    r"|(?P<entity>&(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z]{2,20});)"
    r"|\\(?=[_*.+=#|-])"
    # A longer run of stars is a mask, and one star or an underscore within a word is a part of it.
    r"|\[/?(?i:b|i|u|s|code)\]|\[(?=[^\[\]\n]{1,200}+\]\()|(?P<link>\](?=\())"
    r"|(?!(?<=\w)\*\w)(?<![*\\])\*{1,3}+(?!\*)|`++|~~|(?<![\w\\])_{1,3}+(?!_)|(?<![_\\])_{1,3}+(?!\w)"
    r"|[\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff])"
)


class Rendered:
    """A text without its tags, emphasis, escapes and invisible characters. Table cells are separated by `|`."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._starts = [0]  # Where each piece starts in `text`.
        self._sources = [0]  # Where it starts in the source.
        pieces: list[str] = []
        position = length = 0
        for found in _MARKUP.finditer(source):
            shown = source[position : found.start()] + _shown(found)
            pieces.append(shown)
            position = found.end()
            length += len(shown)
            self._starts.append(length)
            self._sources.append(position)
        self.text = "".join([*pieces, source[position:]])

    def source_span(self, start: int, end: int) -> tuple[int, int]:
        """Where a stretch of `text` stands in the source."""
        last = self._source_of(end - 1)
        entity = _MARKUP.match(self._source, last)
        return self._source_of(start), entity.end() if entity and entity["entity"] else last + 1

    def _source_of(self, position: int) -> int:
        piece = bisect_right(self._starts, position) - 1
        return self._sources[piece] + position - self._starts[piece]


def _shown(found: re.Match[str]) -> str:
    if found["entity"]:
        text = html.unescape(found[0])
        return "".join(char for char in text if unicodedata.category(char) != "Cf")
    if found["link"]:
        return " "
    if found["cell"]:
        return "|"
    return "\n" if found["row"] else ""
