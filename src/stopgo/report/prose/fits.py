"""How far effects account for one reading of a claim."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from stopgo.report.effects import Fate
from stopgo.report.prose.kinds.base import OfEffect
from stopgo.report.prose.terms import Term, Terms
from stopgo.report.trail import TrailStep

_MOST_CITED = 20
_LOOSE_IT = ("pronoun", ())


@dataclass(frozen=True)
class Fit:
    """One effect against a reading. `peers` are the others that fit as well."""

    evidence: OfEffect
    accounted: tuple[Term, ...]
    left: tuple[Term, ...]
    peers: tuple[OfEffect, ...] = ()

    @property
    def fate(self) -> Fate:
        return self.evidence.effect.fate

    @property
    def left_values(self) -> list[Term]:
        return [term for term in self.left if term.is_value or term.kind == "topic"]

    @property
    def steps(self) -> list[TrailStep]:
        steps = {each.step for each in (self.evidence, *self.peers)}
        return sorted(steps, key=lambda step: step.seq)[-_MOST_CITED:]

    @property
    def rank(self) -> tuple[int, bool, int, int]:
        """Values come before words, since a failed call may repeat the claim's words better than its retry."""
        values = [term for term in self.left_values if term.kind != "count"]
        return -len(values), self.fate == "done", -len(self.left), self.evidence.step.seq


def fit_of(reading: Terms, evidence: OfEffect) -> Fit:
    left = tuple(term for term in reading if not evidence.accounts_for(term))
    return Fit(evidence, tuple(term for term in reading if term not in left), left)


def best_of(fits: Sequence[Fit]) -> Fit | None:
    """With the counts and the totals that only several effects together can account for."""
    best = max(fits, key=lambda fit: fit.rank, default=None)
    if best is None or best.fate != "done":
        return best
    rest = set(_singular(best.left))
    peers = [fit for fit in fits if fit.fate == "done" and rest.issuperset(_singular(fit.left))]
    # A file and its rows are the same work twice.
    group = tuple(fit.evidence for fit in peers if fit.evidence.effect.kind == best.evidence.effect.kind)
    met = [term for term in best.left if not rest and _is_met(term, group)]
    left = tuple(term for term in best.left if term not in met)
    alike = group if met else tuple(fit.evidence for fit in peers if set(fit.left) <= set(best.left))
    return replace(best, accounted=(*best.accounted, *met), left=left, peers=alike)


def _singular(terms: Terms) -> list[Term]:
    """Those that one effect alone must account for."""
    return [term for term in terms if term.kind not in ("count", "amount") and (term.kind, term.value) != _LOOSE_IT]


def _is_met(term: Term, group: Sequence[OfEffect]) -> bool:
    if term.kind == "pronoun":  # With nothing to refer to, it can only be the one effect that fits.
        return len(group) == 1 and term.role == "object"
    if term.kind == "count":
        return bool(term.role in ("object", "other") and len(group) == term.value)
    totals: defaultdict[str, Decimal] = defaultdict(Decimal)
    for each in group:
        for label, number in dict(each.numbers_by_label()).items():
            totals[label] += number
    return len(group) > 1 and term.value in totals.values()
