"""Finds the things of a workspace that a clause names."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePath

from stopgo.handbook.sorting import words

_WORD = re.compile(r"#?[^\W_]+")
_LABEL = re.compile(r"(?i:template|format|form|script|letter) (?:[A-Z]{1,2}-?\d+|\d+[a-z]?|[A-Z])\b")
_PART = words.word_set("column columns col field fields sheet tab")
_SAME = {"email": "mail", "gmail": "mail"}
# What a name of each kind looks like, for when the workspace's own are not known.
_SHAPES = {
    "files": re.compile(r"(?<![\w-])[\w-]+\.(?:xlsx?|csv|pdf|docx?|txt|json|md|ya?ml|toml)\b"),
    "channels": re.compile(r"(?<!\w)#[a-z][\w-]+"),
}


@dataclass(frozen=True)
class Names:
    """What an agent can reach. `people` has names and job titles."""

    files: Collection[str] = ()
    sheets: Collection[str] = ()
    columns: Collection[str] = ()
    channels: Collection[str] = ()
    people: Collection[str] = ()
    tools: Collection[str] = ()


def template_label(title: str) -> str | None:
    """The label that a template's title starts with, such as `Template 4` or `Format B-1`."""
    match = _LABEL.match(title)
    return match[0] if match else None


def templates_in(text: str) -> set[str]:
    return {label.casefold() for label in _LABEL.findall(text)}


class NameFinder:
    """Looks up names by their words, so that `order_book.xlsx` is found in "the Order Book"."""

    def __init__(self, names: Names, templates: Iterable[str]) -> None:
        self._shapes = {kind: shape for kind, shape in _SHAPES.items() if not getattr(names, kind)}
        self._templates = {label.casefold(): label for label in templates}
        self._known: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
        for kind, name, spelling in _spellings(names):
            if key := _key(_WORD.findall(spelling)):
                self._known[key].setdefault(kind, name)
        self._starts = {key[:length] for key in self._known for length in range(1, len(key) + 1)}

    def find(self, text: str) -> Iterator[tuple[str, str]]:
        """The kind and the name of each thing that the text names."""
        text = text[: words.MAX_CHARACTERS]
        for kind, shape in self._shapes.items():
            yield from ((kind, name) for name in shape.findall(text))
        for label in sorted(templates_in(text) & self._templates.keys()):
            yield "templates", self._templates[label]
        tokens = _WORD.findall(text)
        keys = _key(tokens)
        start = 0
        while start < len(keys):
            end = self._longest(keys, start)
            for kind, name in self._known.get(keys[start:end], {}).items():
                # A column called Date is not named by every "date".
                is_beside_part = not _PART.isdisjoint(keys[max(start - 1, 0) : end + 1])
                if kind not in ("sheets", "columns") or is_beside_part or _is_proper(tokens[start:end]):
                    yield kind, name
            start = max(end, start + 1)

    def _longest(self, keys: tuple[str, ...], start: int) -> int:
        """Where the longest name that begins at `start` ends."""
        longest = start
        for end in range(start + 1, len(keys) + 1):
            if keys[start:end] not in self._starts:
                break
            if keys[start:end] in self._known:
                longest = end
        return longest


def _is_proper(tokens: list[str]) -> bool:
    return len(tokens) > 1 and tokens[0][0].isupper()


def _key(tokens: Iterable[str]) -> tuple[str, ...]:
    return tuple(_SAME.get(token, token) for token in map(str.casefold, tokens))


def _spellings(names: Names) -> Iterator[tuple[str, str, str]]:
    """Each name's kind, the name, and a way that a handbook may write it."""
    for path in map(PurePath, names.files):
        yield "files", path.name, path.name
        # A handbook leaves out the date of `match_log_2025_Q3.xlsx`, and a PDF may lose its underscores.
        undated = [word for word in _WORD.findall(path.stem) if word.isalpha()]
        if len(undated) > 1:
            yield "files", path.name, " ".join(undated)
            yield "files", path.name, "".join(undated)
    for kind in ("sheets", "columns", "people"):
        yield from ((kind, name, name) for name in getattr(names, kind))
    for channel in (f"#{name.removeprefix('#')}" for name in names.channels):
        yield "channels", channel, channel
    for tool in names.tools:
        server, _, own = tool.rpartition("__")
        yield "tools", tool, own
        # A handbook says "Slack" or "email", not `slack__post_message`.
        yield "tools", server, server.rpartition("_")[2]
