"""Turns a handbook's sorted clauses into an outline: controls, ranked by what an agent can do in its workspace."""

from collections.abc import Sequence

from stopgo.handbook.outline.controls import Control, Entry
from stopgo.handbook.outline.grouping import group
from stopgo.handbook.outline.names import Names
from stopgo.handbook.outline.ranking import rank
from stopgo.handbook.outline.references import merge_restatements, with_uses
from stopgo.parsers.handbooks.clauses import Sorted

__all__ = ["Control", "Entry", "Names", "outline"]


def outline(clauses: Sequence[Sorted], names: Names | None = None) -> list[Control]:
    """The controls of one handbook, first to last. `clauses` is all that `sort_clauses` gave for it.

    Each clause belongs to exactly one control. A template also lists the clauses that call for it.
    """
    return rank(with_uses(merge_restatements(group(clauses))), names or Names())
