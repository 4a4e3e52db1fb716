"""Reads plain text into blocks, by its blank lines, indents and underlines."""

import re

from stopgo.core.sentences import MARKER, ends_sentence
from stopgo.parsers.handbooks.blocks import MOST_CHARACTERS, Block, row, tidy
from stopgo.parsers.handbooks.contents import LEADER
from stopgo.parsers.handbooks.outline import NUMBERED
from stopgo.parsers.untrusted import at_most

_RULE = re.compile(r"[-=_*~+|: ]{3,}")
_NUMBER = re.compile(r"(?:\d{1,3}\.?|(?i:section|chapter|appendix|annex|part) \w{1,4}[.:]?) +[^\Wa-z\d]")
_SHORT = 60


def text_blocks(text: str, name: str) -> list[Block]:
    at_most(len(text), MOST_CHARACTERS, "characters", name)
    lines = ["", *(line.rstrip() for line in text.replace("\f", "\n").split("\n")), ""]
    width = min(max(map(len, lines)), 100)
    blocks: list[Block] = []
    parts: list[list[str]] = []
    last = ""
    for above, line, below in zip(lines, lines[1:], lines[2:], strict=False):
        words = tidy(line)
        if not words or _RULE.fullmatch(words):
            last = ""
            continue
        marker = MARKER.match(words)
        cells = _cells(line)
        if heading := _heading(above, words, below):
            block = heading
        elif len(cells) > 1 and (_cells(above)[1:] or _cells(below)[1:] or _RULE.fullmatch(above.strip() or below)):
            block = row(cells, first=not (blocks and blocks[-1].kind == "row" and above))
        elif last and not (marker or NUMBERED.match(words) or _broken(last, words, width)):
            parts[-1].append(words)
            last = words
            continue
        elif last and not MARKER.match(parts[-1][0]) and not ends_sentence(last) and len(last) > _SHORT and not marker:
            parts[-1].append(words)  # A reference to a section, wrapped to the start of a line.
            last = words
            continue
        else:
            block = Block("paragraph", words, len(line) - len(line.lstrip()))
        blocks.append(block)
        parts.append([block.text])
        last = words if block.kind == "paragraph" and not LEADER.search(words) else ""
    for block, pieces in zip(blocks, parts, strict=True):
        block.text = " ".join(pieces)
    return blocks


def _heading(above: str, words: str, below: str) -> Block | None:
    if hashes := re.match(r"(#{1,6}) (.+)", words):
        return Block("heading", hashes[2], len(hashes[1]))
    if len(words) > _SHORT + 20 or ends_sentence(words) or LEADER.search(words) or "|" in words:
        return None
    if re.fullmatch(r"={3,}|-{3,}", below.strip()):
        return Block("heading", words, 1 if "=" in below else 2)
    if above or (MARKER.match(below.strip()) and words[0].isdigit() and below.strip()[0].isdigit()):
        return None
    numbered = _NUMBER.match(words) and len(words) <= _SHORT and not below.strip()[:1].islower()
    return Block("heading", words, 1) if numbered or (words.isupper() and not below and words[0].isalpha()) else None


def _cells(line: str) -> list[str]:
    line = line.strip()
    if MARKER.match(line) or NUMBERED.match(line.replace("\t", " ")):
        return [line]
    return [tidy(cell) for cell in re.split(r"\t|\|", line.strip("|"))]


def _broken(last: str, words: str, width: int) -> bool:
    """Whether the writer ended the line: the next word would have fitted on it, and is not in lower case."""
    return not words[0].islower() and len(last) + len(words.partition(" ")[0]) < 0.7 * width
