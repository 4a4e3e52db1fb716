"""Compares the words of two editions of a handbook. A change of layout or file format does not count."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

from stopgo.parsers.handbooks.clauses import Handbook, Section, wording

_CONTEXT = 3
_LONGEST = 24
_MOST_PLACES = 6


@dataclass(frozen=True)
class ClauseChange:
    """How one section differs between two editions."""

    kind: Literal["added", "removed", "reworded", "renumbered"]
    section: str
    """Its name in the new edition, or in the old one if it was removed."""
    difference: str
    was: str | None = None
    """Its name in the old edition, if that was another."""


def compare(old: Handbook, new: Handbook) -> list[ClauseChange]:
    """The sections that differ, in the order of the new edition, and then those that it dropped."""
    before, after = _sections(old), _sections(new)
    pairs = _pairs(before, after)
    changes = []
    for name, part in after.items():
        if name not in pairs:
            changes.append(ClauseChange("added", name, word_difference("", part.text)))
            continue
        was = pairs[name] if pairs[name] != name else None
        if difference := word_difference(before[pairs[name]].text, part.text):
            changes.append(ClauseChange("reworded", name, difference, was))
        elif was:
            changes.append(ClauseChange("renumbered", name, "", was))
    kept = set(pairs.values())
    gone = [name for name in before if name not in kept]
    return changes + [ClauseChange("removed", name, word_difference(before[name].text, "")) for name in gone]


def word_difference(old: str, new: str) -> str:
    """A short `… a few words [-old-] {+new+} a few words …`. It is empty if only the layout differs."""
    if wording(old) == wording(new):
        return ""
    before, after = _words(old), _words(new)
    places = list(_places(before, after)) or [(0, len(before), 0, len(after))]
    pieces: list[str] = []
    shown = 0
    for start, end, new_start, new_end in places[:_MOST_PLACES]:
        between = before[shown:start]
        head = between[:_CONTEXT] if pieces else []
        pieces += between if len(between) <= len(head) + _CONTEXT else [*head, "…", *between[-_CONTEXT:]]
        if end > start:
            pieces.append(f"[-{_short(before[start:end])}-]")
        if new_end > new_start:
            pieces.append(f"{{+{_short(after[new_start:new_end])}+}}")
        shown = end
    if len(places) > _MOST_PLACES:
        return " ".join([*pieces, f"… and {len(places) - _MOST_PLACES} more"])
    pieces += before[shown : shown + _CONTEXT]
    if shown + _CONTEXT < len(before):
        pieces.append("…")
    return " ".join(pieces)


def _words(text: str) -> list[str]:
    """A lone sign, such as a dash or the bar between two cells, goes with the word before it."""
    words: list[str] = []
    for word in text.split():
        if wording(word):
            words.append(word)
        elif words and len(words[-1]) < 80:
            words[-1] += f" {word}"
    return words


def _places(before: list[str], after: list[str]) -> Iterator[tuple[int, int, int, int]]:
    old, new = list(map(wording, before)), list(map(wording, after))
    # Without its shortcut for common words, difflib takes quadratic time.
    matcher = SequenceMatcher(None, old, new, autojunk=len(new) > 2_000)
    for _, start, end, new_start, new_end in matcher.get_opcodes():
        if "".join(old[start:end]) != "".join(new[new_start:new_end]):
            yield start, end, new_start, new_end


def _short(words: list[str]) -> str:
    return " ".join(words if len(words) <= _LONGEST else [*words[: _LONGEST - 6], "…", *words[-5:]])


@dataclass(frozen=True)
class _Part:
    """The title and the whole text of one section."""

    title: str
    text: str


def _sections(handbook: Handbook) -> dict[str, _Part]:
    """The sections by name.

    An unnumbered heading counts as text of its numbered section, since formats differ on it.
    """
    texts: dict[str, list[str]] = {}
    titles: dict[str, str] = {}
    names: dict[tuple[Section, ...], str] = {}
    last: tuple[Section, ...] = ()
    numbered = any(section.number for clause in handbook.clauses for section in clause.sections)
    for clause in handbook.clauses:
        path = clause.sections
        depth = max((at + 1 for at, section in enumerate(path) if section.number), default=0 if numbered else len(path))
        if path[:depth] not in names:
            name = path[depth - 1].name if depth else ""
            name = " > ".join(section.name for section in path[:depth]) if name in texts else name
            names[path[:depth]] = name
            titles[name] = wording(path[depth - 1].title) if depth else ""
        words = texts.setdefault(names[path[:depth]], [])
        words += [path[at].title for at in range(depth, len(path)) if path[: at + 1] != last[: at + 1]]
        words.append(clause.text)
        last = path
    return {name: _Part(titles[name], " ".join(words)) for name, words in texts.items()}


def _pairs(before: dict[str, _Part], after: dict[str, _Part]) -> dict[str, str]:
    """Maps each new section to its old one: by the same words, else by the same title, else by the same number."""
    pairs: dict[str, str] = {}
    for keys in (("name", "text"), ("text",), ("name", "title"), ("title",), ("name",)):
        taken = set(pairs.values())
        free = {_key(name, part, keys): name for name, part in reversed(before.items()) if name not in taken}
        for name, part in after.items():
            if name not in pairs and (part.title or "title" not in keys) and _key(name, part, keys) in free:
                pairs[name] = free.pop(_key(name, part, keys))
    return pairs


def _key(name: str, part: _Part, keys: tuple[str, ...]) -> tuple[str, ...]:
    values = {"name": name, "title": part.title}
    return tuple(wording(part.text) if key == "text" else values[key] for key in keys)
