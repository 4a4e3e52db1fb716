"""Where a paragraph's sentences end."""

import re
from collections.abc import Iterator

_END = re.compile(r"""[.!?]["'\u201d\u2019)\]]{0,3} (?=["'\u201c\u2018(\[#@$\u00a7`]?(\w))|[\u3002\uff01\uff1f]""")
_BULLET = re.compile(r"(?<=[.:;!?]) [\u2022\u25cf] ")
_ABBREVIATION = re.compile(
    r"(?<![\w.@/-])(?:(?i:e\.g|i\.e|vs|cf|approx|incl|excl|viz|attn)|Dr|Mrs?|Ms|Prof|St|Mt|(?:[A-Z]\.)+[A-Z])$"
)
_BEFORE_NUMBER = re.compile(
    r"(?i)\b(?:nos?|rev|sec|art|fig|pp?|para|ch|vol|ext|ver|ref|max|min|stat|jan|feb|mar|apr|jul|jun|aug|sept?|oct|nov|dec)$"
)
_INITIAL = re.compile(r"(?<!\S)\(?[A-Z]$")
_LABEL = re.compile(r"(?i)\b(?:appendix|annex|exhibit|schedule|part|plan|form|class|column|option|template|tier) .$")
_COUNT = re.compile(r"(?:^(?:Step )?|[:;.] )\d{1,2}$")


def sentences(text: str) -> Iterator[tuple[int, str]]:
    """Each sentence, after its offset."""
    # A conversion can leave a list's bullets in the middle of a line.
    text = _BULLET.sub(" \n ", text)
    offset = 0
    for line in text.split("\n"):
        yield from ((offset + start, sentence) for start, sentence in _split(line))
        offset += len(line) + 1


def _split(text: str) -> Iterator[tuple[int, str]]:
    start = 0
    for end in _END.finditer(text):
        if end[1] and not _ends(text[max(start, end.start() - 24) : end.start()], end[0][0], end[1]):
            continue
        yield start, text[start : end.end()].strip()
        start = end.end()
    if text[start:].strip():
        yield start, text[start:].strip()


def _ends(before: str, sign: str, following: str) -> bool:
    if following.islower():
        return False
    if sign != ".":
        return True
    if _ABBREVIATION.search(before) or _COUNT.search(before):
        return False
    if following.isdigit():
        return not _BEFORE_NUMBER.search(before)
    return not _INITIAL.search(before) or bool(_LABEL.search(before))
