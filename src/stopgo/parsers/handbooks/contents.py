"""Removes a table of contents, which repeats the headings and states no rule."""

import re

from stopgo.parsers.handbooks.blocks import Block
from stopgo.parsers.handbooks.clauses import wording

LEADER = re.compile(r"(?:\.{4}|(?:\. ){4}|\u2026\u2026|_{4}) ?(?:\d{1,4}|[ivx]{1,5})$")
_TITLES = {"contents", "tableofcontents", "toc"}
_FEWEST_ENTRIES = 3


def without_contents(blocks: list[Block]) -> list[Block]:
    """Drops a run of entries that later headings repeat. A list that only names some sections is kept."""
    keys = [_key(block.text) if len(block.text) < 300 else "" for block in blocks]
    last_seen = {key: at for at, key in enumerate(keys) if blocks[at].kind == "heading" or blocks[at].text[0].isdigit()}
    dropped: set[int] = set()
    at = 0
    while at < len(blocks):
        titled = keys[at] in _TITLES
        start = end = at + 1 if titled else at
        named = set()
        while end < len(blocks) and keys[end] and keys[end] not in named:
            block = blocks[end]
            repeated = last_seen.get(keys[end], 0) > end and block.kind != "heading"
            if not (LEADER.search(block.text) or (repeated and (titled or _paged(block.text)))):
                break
            named.add(keys[end])
            end += 1
        # A list of limits may have dotted lines too, but no heading repeats it.
        names_headings = any(last_seen.get(keys[entry], 0) >= end for entry in range(start, end))
        if titled or (end - start >= _FEWEST_ENTRIES and names_headings):
            dropped.update(range(at if end > start or keys[at] != "contents" else end, end))
        at = max(end, at + 1)
    return [block for at, block in enumerate(blocks) if at not in dropped]


def _paged(text: str) -> bool:
    return text.rpartition(" ")[2].isdigit() and any(map(str.isalpha, text))


def _key(text: str) -> str:
    return wording(text).strip("0123456789.")
