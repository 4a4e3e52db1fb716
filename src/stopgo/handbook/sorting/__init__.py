"""Sorts a handbook's clauses into hard, soft and none, and ranks the hard ones."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from stopgo.handbook.sorting.corrections import (
    CORRECTIONS,
    Correction,
    parse_setting,
    read_corrections,
    write_corrections,
)
from stopgo.handbook.sorting.editions import Placed, place, title_of
from stopgo.handbook.sorting.kinds import kind_of, stakes_of
from stopgo.handbook.sorting.labels import label_all
from stopgo.handbook.sorting.language import cannot_sort, not_in_english
from stopgo.parsers.handbooks.clauses import Clause, Handbook, Label, Sorted, wording

__all__ = ["CORRECTIONS", "correct", "ranked", "sort_and_place", "sort_clauses", "unsorted"]

_NOT_IN_ENGLISH: tuple[Label, str] = ("none", "not in English")


def sort_clauses(handbook: Handbook, corrections: Path | None = None) -> list[Sorted]:
    """Labels the clauses, in the handbook's order. A missing file of corrections is treated as empty.

    It logs a warning for a correction whose clause was reworded or is gone, and for text that is not in English.
    """
    clauses, placed = sort_and_place(handbook, corrections)
    for notice in filter(None, (*(each.notice for each in placed), unsorted(handbook, clauses))):
        logging.getLogger(__name__).warning("%s", notice)
    return clauses


def sort_and_place(
    handbook: Handbook, corrections: Path | None, others: Sequence[Handbook] = ()
) -> tuple[list[Sorted], list[Placed]]:
    placed = place(read_corrections(corrections) if corrections else (), handbook, others)
    by_id: dict[str, list[Correction]] = {}
    for each in placed:
        if each.clause:
            by_id.setdefault(each.clause.id, []).append(each.correction)
    foreign = {clause.id for clause in not_in_english(handbook.clauses)}
    labelled = (
        (clause, _NOT_IN_ENGLISH if clause.id in foreign else verdict)
        for clause, verdict in zip(handbook.clauses, label_all(handbook.clauses), strict=True)
    )
    return [_sorted(clause, label, why, by_id.get(clause.id, ())) for clause, (label, why) in labelled], placed


def unsorted(handbook: Handbook, clauses: Iterable[Sorted]) -> str | None:
    """Names the clauses that are in another language, unless a person has corrected them."""
    foreign = [each.clause for each in clauses if (each.label, each.why) == _NOT_IN_ENGLISH]
    return cannot_sort(handbook.name, foreign, len(handbook.clauses)) if foreign else None


def ranked(clauses: Iterable[Sorted]) -> list[Sorted]:
    """The hard clauses, highest stakes first. Ties keep the handbook's order."""
    return sorted((each for each in clauses if each.label == "hard"), key=lambda each: -each.stakes)


def correct(
    handbook: Handbook, corrections: Path, settings: Sequence[str], others: Sequence[Handbook] = ()
) -> set[str]:
    """Saves each `CLAUSE=VALUE`, or none if one is wrong. Returns the clauses' ids."""
    wanted: dict[Clause, dict[str, object]] = {}
    for setting in settings:
        clause, keys = parse_setting(setting, handbook.clauses)
        wanted.setdefault(clause, {}).update(keys)
    positions = {each.clause: at for at, each in enumerate(place(read_corrections(corrections), handbook, others))}
    wordings = [wording(clause.text) for clause in handbook.clauses]
    changes = []
    for clause, keys in wanted.items():
        repeated = wordings.count(wording(clause.text)) > 1
        name = {"clause": clause.id, "text": clause.text, "section": title_of(clause), "repeated": repeated or None}
        changes.append((positions.get(clause), {**name, **keys}))
    write_corrections(corrections, changes)
    return {clause.id for clause in wanted}


def _sorted(clause: Clause, label: Label, why: str, corrections: Sequence[Correction]) -> Sorted:
    kind = stakes = None
    for each in corrections:  # A later correction overrides an earlier one.
        label = each.label or label
        kind = each.kind or kind
        stakes = stakes if each.stakes is None else each.stakes
        why = f"corrected: {each.note}" if each.note else "corrected"
    if label == "hard":
        kind = kind or kind_of(clause)
        if stakes is None:
            stakes, grounds = stakes_of(clause, kind)
            why = f"{why}; {', '.join(grounds)}" if grounds else why
    return Sorted(clause, label, kind if label == "hard" else None, stakes or 0, why, bool(corrections))
