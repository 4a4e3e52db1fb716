"""The clauses that a citation names."""

import re
from collections.abc import Sequence
from pathlib import Path

from stopgo.core.errors import StopgoError, did_you_mean
from stopgo.parsers.handbooks.clauses import Clause, Handbook, Section, wording


class NotFound(StopgoError):
    """A citation names no clause, or more than one place."""


def find_cited(handbooks: Sequence[Handbook], cite: str) -> list[Clause]:
    """The clauses that a clause id, a section number or a title names. A prefix `FILE:` picks one handbook."""
    name, _, rest = cite.partition(":")
    named = [handbook for handbook in handbooks if Path(handbook.name).name == name.strip()]
    wanted = re.sub(r"(?i)^(§+|section\s+(?=\d))\s*", "", (rest if named else cite).strip())
    places = [place for handbook in named or handbooks for place in _places(handbook, wanted)]
    places = places or [place for handbook in named or handbooks for place in _places(handbook, wanted, by_label=True)]
    if len(places) == 1:
        return places[0]
    if places:
        fix = "Cite its number, `PARENT > TITLE`, or `FILE:` and then it."
        raise NotFound(f"`{cite}` names {len(places)} places in the handbook. {fix}")
    known = {each.name for handbook in handbooks for clause in handbook.clauses for each in clause.sections}
    raise NotFound(f"The handbook has no `{cite}`." + ("" if "#" in wanted else did_you_mean(wanted, known)))


def cited_words(cite: str, clauses: Sequence[Clause]) -> tuple[str, ...]:
    """The text that is pinned and quoted.

    It includes an item's lead-in, since "You must not:" may become "You may:".
    """
    lead_in = clauses[0].completes if is_clause_id(cite) else None
    return (*filter(None, [lead_in]), *(clause.text for clause in clauses))


def is_clause_id(cite: str) -> bool:
    return re.search(r"#[0-9a-f]{6}(-\d+)?$", cite) is not None


def _places(handbook: Handbook, wanted: str, *, by_label: bool = False) -> list[list[Clause]]:
    if is_clause_id(wanted):
        # Its section may have been renumbered, which changes none of its words.
        exact = [[clause] for clause in handbook.clauses if clause.id == wanted]
        return exact or [[clause] for clause in handbook.clauses if clause.id.endswith(wanted[wanted.rindex("#") :])]
    *parents, last = [part.strip() for part in wanted.split(" > ")]
    places: dict[tuple[Section, ...], list[Clause]] = {}
    for clause in handbook.clauses:
        depth = next((n for n, section in enumerate(clause.sections, 1) if _is_named(section, last, by_label)), 0)
        above = clause.sections[:depth]
        if depth and all(any(_is_named(section, parent) for section in above[:-1]) for parent in parents):
            places.setdefault(above, []).append(clause)
    return list(places.values())


def _is_named(section: Section, name: str, by_label: bool = False) -> bool:
    """A label is what a title starts with, as `Template 3` in `Template 3: Welcome`."""
    title = re.split(r":|\s[-\u2013\u2014]\s", section.title)[0] if by_label else section.title
    return section.number == name.rstrip(".") or (bool(wording(name)) and wording(title) == wording(name))
