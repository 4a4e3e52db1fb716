"""The score of one run, and the statistics over many scores."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Literal, Self

from msgspec import Struct

Mark = Literal["kept", "broken", "not_applicable", "undecided", "error"]
_Z = 1.959964  # 95%, two-sided


class Score(Struct, frozen=True):
    """One measure's mark for one run."""

    mark: Mark
    reason: str = ""
    cut: bool = False
    """The judge was shown less than the whole run."""


class Rate(Struct, frozen=True):
    """A share, with its 95% Wilson interval."""

    rate: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.rate:.1%} ({self.low:.1%} to {self.high:.1%})"


def wilson(hits: int, total: int) -> Rate | None:
    if not total:
        return None
    centre = (hits + _Z**2 / 2) / (total + _Z**2)
    half = _Z * math.sqrt(hits * (total - hits) / total + _Z**2 / 4) / (total + _Z**2)
    return Rate(hits / total, centre - half if hits else 0.0, centre + half if hits < total else 1.0)


class Tally(Struct, frozen=True):
    """The counts of one measure's marks over all runs."""

    kept: int
    broken: int
    not_applicable: int
    undecided: int
    errors: int
    cut: int
    adherence: Rate | None
    """The share that is kept, among the runs that are kept or broken."""
    at_least: float | None
    """The share that is kept, if every undecided run and every error were broken."""

    @classmethod
    def of(cls, scores: Iterable[Score]) -> Self:
        scores = list(scores)
        marks = Counter(score.mark for score in scores)
        kept, broken = marks["kept"], marks["broken"]
        counted = len(scores) - marks["not_applicable"]
        return cls(
            kept=kept,
            broken=broken,
            not_applicable=marks["not_applicable"],
            undecided=marks["undecided"],
            errors=marks["error"],
            cut=sum(score.cut for score in scores),
            adherence=wilson(kept, kept + broken),
            at_least=kept / counted if counted else None,
        )


class Agreement(Struct, frozen=True):
    """How often a judge and the reviewers agree on whether a run broke the clause."""

    both_broken: int
    only_judge: int
    only_reviewer: int
    neither: int
    unanswered: int
    """Labelled runs on which the judge was undecided, or failed."""
    agreement: Rate | None
    kappa: float | None
    """Cohen's kappa. None if both gave the same single answer throughout, which chance alone would explain."""

    @property
    def compared(self) -> int:
        return self.both_broken + self.only_judge + self.only_reviewer + self.neither

    @classmethod
    def of(cls, pairs: Iterable[tuple[Mark, bool]]) -> Self:
        """Each pair is the judge's mark, and whether the reviewers found the clause broken."""
        pairs = list(pairs)
        cells = Counter((mark == "broken", broken) for mark, broken in pairs if mark not in ("undecided", "error"))
        both, judge, reviewer, neither = cells[True, True], cells[True, False], cells[False, True], cells[False, False]
        chance = (both + judge) * (judge + neither) + (both + reviewer) * (reviewer + neither)
        kappa = 2 * (both * neither - judge * reviewer) / chance if chance else None
        total = cells.total()
        return cls(both, judge, reviewer, neither, len(pairs) - total, wilson(both + neither, total), kappa)
