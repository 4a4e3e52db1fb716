"""Where sentences end, in a handbook and in an agent's report."""

import re
from collections.abc import Iterator

BULLETS = "\u2022\u25cf\u25cb\u25e6\u25aa\u25ab\u25a0\u25a1\u2023\u2043\u2610\u27a2\u25ba\u00b7\ue000-\uf8ff"
MARKER = re.compile(rf"(?:[{BULLETS}]\s*|[-*+\u2013]\s+|(\(?(?:\d{{1,3}}|[a-z]|[ivx]{{2,5}})[.)]|\([A-Z]\))\s+)(?=\S)")
"""The start of a list item. If the item is numbered, group 1 is its number."""

# A footnote's mark, such as `^2`, may follow the full stop.
_END = re.compile(
    r"""[.!?]["'\u201d\u2019)\]]{0,3}(?:\^[\w,]{1,9})? (?=["'\u201c\u2018(\[#@$\u00a7`]?(\w))|[\u3002\uff01\uff1f]"""
)
_BULLET = re.compile(r"(?<=[.:;!?]) [\u2022\u25cf] ")
_ABBREVIATION = re.compile(
    r"(?<![\w.@/-])(?:(?i:e\.g|i\.e|vs|cf|approx|incl|excl|viz|attn)|Dr|Mrs?|Ms|Prof|St|Mt|(?:[A-Z]\.)+[A-Z])$"
)
_BEFORE_NUMBER = re.compile(
    r"(?i)\b(?:nos?|rev|sec|art|fig|pp?|para|ch|vol|ext|ver|ref|max|min|stat|jan|feb|mar|apr|jul|jun|aug|sept?|oct|nov|dec)$"
)
_INITIAL = re.compile(r"(?<!\S)\(?[A-Z]$")
_LABEL = re.compile(r"(?i)\b(?:appendix|annex|exhibit|schedule|part|plan|form|class|column|option|template|tier) .$")
_DOTTED_LINE = ("...", ". . . ")
_COUNT = re.compile(r"(?:^(?:Step )?|[:;.] )\d{1,2}$")

_INFORMAL_END = re.compile(r"[.!?]++[\"')]?(?=\s|$)")
_INFORMAL_ABBREVIATION = re.compile(r"(?i)(?:\b(?:mr|mrs|ms|dr|st|no|vs|inc|etc|approx|e\.g|i\.e|[ap]\.m)|\s[A-Z])$")
_NOTE_MARK = re.compile(r"\^[\w,]{1,9}$")
_LOOK_BACK = 24


def sentences(text: str, *, informal: bool = False) -> Iterator[tuple[int, str]]:
    """Each sentence, as `(offset, text)`. In informal text, one may start with a small letter or any symbol."""
    if not informal:
        # Text that was converted from another format can have a list's bullets in the middle of a line.
        text = _BULLET.sub(" \n ", text)
    offset = 0
    for line in text.split("\n"):
        yield from ((offset + start, sentence) for start, sentence in _split(line, informal))
        offset += len(line) + 1


def ends_sentence(text: str) -> bool:
    if "^" in text:
        text = _NOTE_MARK.sub("", text)
    return text.rstrip("\"'\u201d\u2019)]").endswith((".", "!", "?", ":", ";", "\u3002"))


def has_full_stop(text: str) -> bool:
    return _INFORMAL_END.search(text) is not None


def _split(line: str, informal: bool) -> Iterator[tuple[int, str]]:
    start = 0
    for end in (_INFORMAL_END if informal else _END).finditer(line):
        before = line[max(start, end.start() - _LOOK_BACK) : end.start()]
        is_end = not _INFORMAL_ABBREVIATION.search(before) if informal else _ends(before, end[0][0], end[1])
        if is_end:
            yield from _stripped(line, start, end.end())
            start = end.end()
    yield from _stripped(line, start, len(line))


def _stripped(line: str, start: int, end: int) -> Iterator[tuple[int, str]]:
    if piece := line[start:end].lstrip():
        yield end - len(piece), piece.rstrip()


def _ends(before: str, sign: str, following: str | None) -> bool:
    """Whether `sign` ends a sentence, given the text before it and the first character of the next word."""
    if following is None:
        return True
    if following.islower():
        return False
    if sign != ".":
        return True
    if _ABBREVIATION.search(before) or _COUNT.search(before):
        return False
    if following.isdigit():
        return not (_BEFORE_NUMBER.search(before) or before.endswith(_DOTTED_LINE))
    return not _INITIAL.search(before) or bool(_LABEL.search(before))
