"""Groups clauses into controls, by the handbook's own sections, paragraphs, lists and tables."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from stopgo.handbook.outline.concerns import concern_of
from stopgo.handbook.outline.controls import MAX_CLAUSES, Control, Entry, Role
from stopgo.handbook.outline.names import NameFinder, template_label
from stopgo.handbook.sorting import words
from stopgo.handbook.sorting.bans import is_ban
from stopgo.handbook.sorting.labels import TEMPLATE_FIELD, TEMPLATE_TITLE, TEMPLATE_WORDS
from stopgo.handbook.sorting.mood import is_conditional
from stopgo.parsers.handbooks.clauses import Section, Sorted, wording

_PLACEHOLDER = re.compile(r"\[[^\[\]]+\]|\{[^{}]+\}|_{4}")
_REFERS_BACK = re.compile(r"(?:\S+ ){0,3}(?:it|they|them|these|those|so|otherwise)\b|If not\b", re.IGNORECASE)
_TITLE_WORDS = 8
_FEWEST_STEPS = 3

Path = tuple[Section, ...]


def group(clauses: Sequence[Sorted], finder: NameFinder) -> list[Control]:
    """The controls in the handbook's order. None spans two headings."""
    cites = _cites({each.clause.sections[:depth] for each in clauses for depth in range(len(each.clause.sections) + 1)})
    controls = []
    for path, section in groupby(clauses, _headings):
        heading = path[-1].title if path else ""
        is_template = bool(template_label(heading) or TEMPLATE_TITLE.search(heading))
        entries = [_entry(each, is_template, finder) for each in section]
        main, steps = (entries, []) if is_template else _set_steps_apart(entries)
        for name, side in ((heading, main), (f"{heading}: other steps", steps)):
            parts = list(_pack(list(_passages(side)))) if side else []
            for number, part in enumerate(parts, 1):
                first = part[0].sorted.clause
                title = name if heading else " ".join(first.text.split()[:_TITLE_WORDS])
                if heading and len(parts) > 1:
                    title = f"{title} ({number} of {len(parts)})"
                controls.append(Control(title, cites.get(path, first.id), path, tuple(part)))
    return controls


def _set_steps_apart(entries: list[Entry]) -> tuple[list[Entry], list[Entry]]:
    """Splits a section into the clauses that could stop a call, and its routine steps if there are enough of them."""
    is_main = [bool(entry.concern) or entry.sorted.corrected for entry in entries]
    for at, (before, entry) in enumerate(pairwise(entries), 1):
        if entry.role == "template":
            # A template stays with the sentence that calls for it.
            is_main[at] = is_main[at - 1]
        elif entry.concern and before.sorted.clause.block == entry.sorted.clause.block:
            # A rule makes no sense without the condition before it, or the sentence that it points back at.
            is_condition = is_conditional(words.spelt_out(before.sorted.clause.text))
            is_main[at - 1] |= is_condition or bool(_REFERS_BACK.match(entry.sorted.clause.text))
    main = [entry for entry, stays in zip(entries, is_main, strict=True) if stays]
    steps = [entry for entry, stays in zip(entries, is_main, strict=True) if not stays]
    return (main, steps) if main and _size(steps) >= _FEWEST_STEPS else (entries, [])


def _headings(each: Sorted) -> Path:
    """Its sections, without the numbered paragraph that it may stand in."""
    path = each.clause.sections
    while path and not path[-1].title:
        path = path[:-1]
    return path


def _cites(paths: set[Path]) -> dict[Path, str]:
    """For each section, its number, its title or `PARENT > TITLE`: the first that names no other section."""
    paths = paths - {()}
    numbers = Counter(path[-1].number for path in paths)
    titles = Counter(wording(path[-1].title) for path in paths)
    pairs = Counter(
        (name, wording(path[-1].title))
        for path in paths
        for above in path[:-1]
        for name in (above.number, wording(above.title))
    )
    cites = {}
    for path in paths:
        number, title = path[-1].number, path[-1].title
        if number and numbers[number] == 1:
            cites[path] = number
        elif not _can_be_cited(title):
            continue
        elif titles[wording(title)] == 1:
            cites[path] = title
        elif len(path) > 1 and all(wording(above.title) != wording(title) for above in path[:-1]):
            parent = path[-2]
            if pairs[parent.number or wording(parent.title), wording(title)] == 1 and _can_be_cited(parent.name):
                cites[path] = f"{parent.name} > {title}"
    return cites


def _can_be_cited(name: str) -> bool:
    """A citation is split at `;` and at ` > `."""
    return bool(wording(name)) and ";" not in name and " > " not in name


def _entry(each: Sorted, in_template: bool, finder: NameFinder) -> Entry:
    role = _role(each, in_template)
    return Entry(each, role, concern_of(each, finder) if role == "clause" else None)


def _role(each: Sorted, in_template: bool) -> Role:
    if each.corrected and each.label != "hard":
        return "context"
    if _is_template_line(each, in_template):
        return "template"
    # The sorter cannot tell whether "never show" is a call, so a ban is left out only if it asks for judgement.
    is_plain_ban = each.label == "soft" and is_ban(each.clause) and not words.JUDGEMENT.search(each.clause.text)
    return "clause" if each.label == "hard" or is_plain_ban else "context"


def _is_template_line(each: Sorted, in_template: bool) -> bool:
    if each.why.startswith((TEMPLATE_WORDS[1], TEMPLATE_FIELD[1])):
        return True
    if each.label == "hard" or each.clause.form == "row":
        return False
    return in_template or bool(_PLACEHOLDER.search(each.clause.text))


def _passages(entries: list[Entry]) -> Iterator[list[Entry]]:
    """Runs of clauses that are best read together: a paragraph with the list, table or template that it opens."""
    start = 0
    for at in range(1, len(entries)):
        before, clause = entries[at - 1].sorted.clause, entries[at].sorted.clause
        is_joined = (
            before.block == clause.block
            or before.text.endswith(":")
            or entries[at].role == "template"
            or (clause.form != "sentence" and (clause.lead_in or clause.form == before.form == "item"))
        )
        if not is_joined:
            yield from _cut(entries[start:at])
            start = at
    yield from _cut(entries[start:])


def _cut(passage: list[Entry]) -> Iterator[list[Entry]]:
    """Cuts a passage that is too long for a control: between its items or rows if it can, else between sentences."""
    if _size(passage) <= MAX_CLAUSES:
        yield passage
        return
    pieces: list[list[Entry]] = []
    for _, grouped in groupby(passage, lambda entry: entry.sorted.clause.block):
        block = list(grouped)
        for piece in [block] if _size(block) <= MAX_CLAUSES else [[entry] for entry in block]:
            if pieces and not _size(piece):
                pieces[-1] += piece
            else:
                pieces.append(piece)
    yield from pieces


def _pack(passages: list[list[Entry]]) -> Iterator[list[Entry]]:
    """Joins neighbours into the fewest parts, of sizes as even as they can be."""
    count = len(_fill(passages, MAX_CLAUSES))
    even = math.ceil(sum(map(_size, passages)) / count)
    tries = (_fill(passages, limit) for limit in range(even, MAX_CLAUSES + 1))
    yield from next(parts for parts in tries if len(parts) == count)


def _fill(passages: list[list[Entry]], limit: int) -> list[list[Entry]]:
    parts: list[list[Entry]] = []
    size = 0
    for passage in passages:
        if not parts or (size and size + _size(passage) > limit):
            parts.append([])
            size = 0
        parts[-1] += passage
        size += _size(passage)
    return parts


def _size(entries: list[Entry]) -> int:
    return sum(entry.role == "clause" for entry in entries)
