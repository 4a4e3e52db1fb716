"""Sorts a handbook's clauses into hard, soft and none, and ranks the hard ones."""

from pathlib import Path

from stopgo.handbook.clauses import Handbook, Sorted
from stopgo.handbook.sorting.labels import label_of


def sort_clauses(handbook: Handbook, corrections: Path | None = None) -> list[Sorted]:
    return [Sorted(clause, label, why=why) for clause in handbook.clauses for label, why in [label_of(clause)]]
