"""A policy's handbooks, and the clauses that a citation names."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from stopgo.core.errors import StopgoError, did_you_mean
from stopgo.handbook.clauses import Clause, Handbook, Section, Sorted, wording
from stopgo.handbook.reading import read_handbook
from stopgo.policy.source import Source

CORRECTIONS = "corrections.toml"


class NotFound(StopgoError):
    """A citation names no clause, or more than one place."""


class HandbookIndex:
    """A policy's handbooks. It finds the clauses that a citation names, and sorts them on demand."""

    def __init__(self, handbooks: Sequence[Handbook], folder: Path) -> None:
        self.handbooks = tuple(handbooks)
        self._folder = folder

    @classmethod
    def of(cls, source: Source, given: Sequence[str] = ()) -> "HandbookIndex":
        """The `given` files, else those of `[handbook]`."""
        folder = source.folder.path
        paths = list(map(Path, given)) or [folder / name for name in source.config.handbook.files]
        return cls([read_handbook(path) for path in paths], folder)

    @classmethod
    def required(cls, source: Source, given: Sequence[str] = ()) -> "HandbookIndex":
        if not given and not source.config.handbook.files:
            raise StopgoError('The policy names no handbook. Add [handbook] files = ["FILE"], or pass --handbook FILE.')
        return cls.of(source, given)

    @property
    def warnings(self) -> list[str]:
        return [warning for handbook in self.handbooks for warning in handbook.warnings]

    def sorted(self) -> list[tuple[Handbook, Sorted]]:
        return self._sorting[0]

    @property
    def notices(self) -> list[str]:
        """Messages about the corrections whose clause was reworded or is gone."""
        return self._sorting[1]

    @property
    def unsorted(self) -> list[str]:
        """Messages about the clauses that cannot be sorted because they are not in English."""
        from stopgo.handbook.sorting import unsorted

        found = (unsorted(own, (each for book, each in self.sorted() if book is own)) for own in self.handbooks)
        return list(filter(None, found))

    @cached_property
    def _sorting(self) -> tuple[list[tuple[Handbook, Sorted]], list[str]]:
        from stopgo.handbook.sorting import sort_and_place

        everything: list[tuple[Handbook, Sorted]] = []
        notices: list[str] = []
        for handbook in self.handbooks:
            others = [other for other in self.handbooks if other is not handbook]
            clauses, placed = sort_and_place(handbook, self._folder / CORRECTIONS, others)
            everything += [(handbook, each) for each in clauses]
            notices += filter(None, (each.notice for each in placed))
        return everything, list(dict.fromkeys(notices))

    def find(self, cite: str) -> list[Clause]:
        """The clauses that a clause id, a section number or a title names. A prefix `FILE:` picks one handbook."""
        name, _, rest = cite.partition(":")
        named = [handbook for handbook in self.handbooks if Path(handbook.name).name == name.strip()]
        wanted = re.sub(r"(?i)^(§+|section\s+(?=\d))\s*", "", (rest if named else cite).strip())
        places = [place for handbook in named or self.handbooks for place in _places(handbook, wanted)]
        if len(places) == 1:
            return places[0]
        if places:
            fix = "Cite its number, `PARENT > TITLE`, or `FILE:` and then it."
            raise NotFound(f"`{cite}` names {len(places)} places in the handbook. {fix}")
        known = {each.name for handbook in self.handbooks for clause in handbook.clauses for each in clause.sections}
        raise NotFound(f"The handbook has no `{cite}`." + ("" if "#" in wanted else did_you_mean(wanted, known)))


def cited_words(cite: str, clauses: Sequence[Clause]) -> tuple[str, ...]:
    """The text that is pinned and quoted.

    It includes an item's lead-in, since "You must not:" may become "You may:".
    """
    lead_in = clauses[0].completes if is_clause_id(cite) else None
    return (*filter(None, [lead_in]), *(clause.text for clause in clauses))


def is_clause_id(cite: str) -> bool:
    return re.search(r"#[0-9a-f]{6}(-\d+)?$", cite) is not None


def _places(handbook: Handbook, wanted: str) -> list[list[Clause]]:
    if is_clause_id(wanted):
        # Its section may have been renumbered, which changes none of its words.
        exact = [[clause] for clause in handbook.clauses if clause.id == wanted]
        return exact or [[clause] for clause in handbook.clauses if clause.id.endswith(wanted[wanted.rindex("#") :])]
    *parents, last = [part.strip() for part in wanted.split(" > ")]
    places: dict[tuple[Section, ...], list[Clause]] = {}
    for clause in handbook.clauses:
        depth = next((n for n, section in enumerate(clause.sections, 1) if _is_named(section, last)), 0)
        above = clause.sections[:depth]
        if depth and all(any(_is_named(section, parent) for section in above[:-1]) for parent in parents):
            places.setdefault(above, []).append(clause)
    return list(places.values())


def _is_named(section: Section, name: str) -> bool:
    return section.number == name.rstrip(".") or (bool(wording(name)) and wording(section.title) == wording(name))
