"""Brace expansion: `{a,b}` and `{1..3}`."""

import re
from collections.abc import Iterator
from itertools import groupby, islice

from stopgo.coding.actions.partial import SOME
from stopgo.coding.shell.limits import Unreadable
from stopgo.coding.shell.syntax import Part, Text, Word

MAX_ALTERNATIVES = 256
MAX_BRACES = 64
_SEQUENCE = re.compile(r"(?:(-?[0-9]{1,9})\.\.(-?[0-9]{1,9})|([A-Za-z])\.\.([A-Za-z]))(?:\.\.-?([0-9]{1,9}))?")

Atoms = list[str | Part]


def expand_braces(word: Word) -> list[Word]:
    opened = sum(part.text.count("{") for part in word if isinstance(part, Text) and not part.quoted)
    if not opened:
        return [word]
    atoms: Atoms = []
    for part in word:
        atoms += re.findall(r"[{,}]|[^{,}]+", part.text) if isinstance(part, Text) and not part.quoted else [part]
    found = list(islice(_expand(atoms), MAX_ALTERNATIVES + 1)) if opened <= MAX_BRACES else []
    if not found or len(found) > MAX_ALTERNATIVES:
        raise Unreadable(f"braces give more than {MAX_ALTERNATIVES} words")
    return [tuple(_parts(each)) for each in found]


def _expand(atoms: Atoms) -> Iterator[Atoms]:
    for start, atom in enumerate(atoms):
        if atom == "{" and (group := _group(atoms, start)):
            choices, end = group
            for choice in choices:
                for middle in _expand(choice):
                    yield from ([*atoms[:start], *middle, *tail] for tail in _expand(atoms[end + 1 :]))
            return
    yield atoms


def _group(atoms: Atoms, start: int) -> tuple[list[Atoms], int] | None:
    """The alternatives of the braces that open at `start`, and where they close. None if they do not expand."""
    choices: list[Atoms] = [[]]
    depth = 0
    for index, atom in enumerate(atoms[start + 1 :], start + 1):
        if atom == "}" and not depth:
            found = choices if len(choices) > 1 else _sequence(choices[0])
            if found:
                return found, index
        if atom == "{":
            depth += 1
        elif atom == "}":
            depth = max(depth - 1, 0)
        if atom == "," and not depth:
            choices.append([])
        else:
            choices[-1].append(atom)
    return None


def _sequence(atoms: Atoms) -> list[Atoms]:
    found = _SEQUENCE.fullmatch(atoms[0]) if len(atoms) == 1 and isinstance(atoms[0], str) else None
    if not found:
        return []
    first, last = (int(found[1]), int(found[2])) if found[1] else (ord(found[3]), ord(found[4]))
    direction = 1 if first <= last else -1
    steps = range(first, last + direction, direction * (int(found[5] or 1) or 1))
    if not found[1]:
        return [[chr(step)] for step in steps]
    ends = (found[1], found[2])
    width = max(map(len, ends)) if any(re.match(r"-?0.", end) for end in ends) else 0
    return [[f"{step:0{width}}"] for step in steps] if len(steps) <= 16 else [[SOME]]


def _parts(atoms: Atoms) -> Iterator[Part]:
    for is_text, run in groupby(atoms, lambda atom: isinstance(atom, str)):
        if is_text:
            yield Text("".join(map(str, run)), False)
        else:
            yield from (atom for atom in run if not isinstance(atom, str))
