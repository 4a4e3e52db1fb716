"""Finds the clause that each correction was made for, in this edition."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

from stopgo.handbook.sorting.corrections import Correction
from stopgo.parsers.handbooks.clauses import Clause, Handbook, fingerprint, wording

# The share of words that a reworded clause must keep. In another section, similar text is more often another rule.
_ALIKE = 0.75
_ALIKE_ELSEWHERE = 0.85
_LEAD = 0.05  # How far the best match must be ahead of the next.
_MAX_WORDS = 400
_FITS = ("elsewhere", "same", "reworded", "ambiguous", "lost")
_ID = re.compile(r"(.*)#([0-9a-f]{6})(-\d+)?", re.DOTALL)


@dataclass(frozen=True)
class Placed:
    """A correction, the clause that it applies to in this edition if any, and how that clause was found."""

    correction: Correction
    clause: Clause | None
    how: Literal["same", "reworded", "ambiguous", "lost", "elsewhere"]

    @property
    def notice(self) -> str | None:
        old = " ".join(filter(None, (self.correction.clause, self.correction.text and f'"{self.correction.text}"')))
        if self.how in ("same", "elsewhere"):
            return None
        if self.clause:
            return (
                f'The correction for {old} is kept for a reworded clause, {self.clause.id} "{self.clause.text}". '
                "Set it again to confirm it."
            )
        cause = "fits no clause" if self.how == "lost" else "fits several clauses"
        return f"The correction for {old} {cause}, and is not applied. It stays in the file until you edit it."


def title_of(clause: Clause) -> str | None:
    return next((section.title for section in reversed(clause.sections) if section.title), None)


def place(corrections: Sequence[Correction], handbook: Handbook, others: Sequence[Handbook] = ()) -> list[Placed]:
    """Finds each correction's clause.

    One file serves all handbooks, so a correction goes to those that it fits best.
    """
    placed = _place(corrections, handbook.clauses)
    for other in others:
        placed = [
            Placed(here.correction, None, "elsewhere") if _FITS.index(there.how) < _FITS.index(here.how) else here
            for here, there in zip(placed, _place(corrections, other.clauses), strict=True)
        ]
    return placed


def _place(corrections: Sequence[Correction], clauses: Sequence[Clause]) -> list[Placed]:
    by_print: defaultdict[str, list[Clause]] = defaultdict(list)
    if not corrections:
        return []
    for clause in clauses:
        by_print[fingerprint([clause.text])[:6]].append(clause)
    exact = [_same_words(correction, by_print) for correction in corrections]
    taken = {found[0].id for found in exact if len(found) == 1}
    free = [(each, _words(each.text)) for each in clauses if each.id not in taken] if not all(exact) else []
    placed = []
    for correction, same in zip(corrections, exact, strict=True):
        found = same or _alike(correction, free)
        if len(found) == 1:
            placed.append(Placed(correction, found[0], "same" if same else "reworded"))
        else:
            placed.append(Placed(correction, None, "ambiguous" if found else "lost"))
    return placed


def _same_words(correction: Correction, by_print: dict[str, list[Clause]]) -> list[Clause]:
    parts = _ID.fullmatch(correction.clause or "")
    found = []
    if correction.text:
        candidates = by_print.get(fingerprint([correction.text])[:6], [])
        found = [clause for clause in candidates if wording(clause.text) == wording(correction.text)]
    if parts and not found:
        found = by_print.get(parts[2], [])
    titled = [clause for clause in found if _has_title(correction, clause)]
    found = titled if titled or (correction.repeated and correction.section) else found
    found = [clause for clause in found if clause.id == correction.clause] or found
    if parts and len({clause.section for clause in found}) == 1:
        return [clause for clause in found if clause.id.endswith(f"#{parts[2]}{parts[3] or ''}")] or found
    return found


def _alike(correction: Correction, free: Sequence[tuple[Clause, list[str]]]) -> list[Clause]:
    old = _words(correction.text or "")
    if not old:
        return []
    matcher = SequenceMatcher(b=old, autojunk=False)
    vocabulary = set(old)
    number = (correction.clause or "").rpartition("#")[0]
    scored = []
    for clause, new in free:
        at_home = _has_title(correction, clause) if correction.section else number in ("", clause.section)
        if (correction.repeated and not at_home) or 2 * len(vocabulary.intersection(new)) < len(vocabulary):
            continue
        matcher.set_seq1(new)
        least = _ALIKE if at_home else _ALIKE_ELSEWHERE
        if matcher.quick_ratio() >= least and (ratio := matcher.ratio()) >= least:
            scored.append((ratio - least, clause))
    best = max((score for score, _ in scored), default=0)
    return [clause for score, clause in scored if score > best - _LEAD]


def _has_title(correction: Correction, clause: Clause) -> bool:
    return correction.section is not None and wording(correction.section) == wording(title_of(clause) or "")


def _words(text: str) -> list[str]:
    return [word for word in map(wording, text.split()[:_MAX_WORDS]) if word]
