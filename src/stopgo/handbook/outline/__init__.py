"""Turns a handbook's sorted clauses into an outline: controls, ranked by what an agent can do in its workspace."""

from collections.abc import Sequence

from stopgo.handbook.outline.controls import Control, Entry
from stopgo.handbook.outline.grouping import group
from stopgo.handbook.outline.names import NameFinder, Names, template_label
from stopgo.handbook.outline.ranking import rank
from stopgo.handbook.outline.references import merge_restatements, with_uses
from stopgo.parsers.handbooks.clauses import Sorted

__all__ = ["Control", "Entry", "Names", "outline"]


def outline(clauses: Sequence[Sorted], names: Names | None = None) -> list[Control]:
    """The controls of one handbook, first to last. `clauses` is all that `sort_clauses` gave for it.

    Each clause belongs to exactly one control. A template also lists the clauses that call for it.
    """
    titles = dict.fromkeys(section.title for each in clauses for section in each.clause.sections)
    finder = NameFinder(names or Names(), filter(None, map(template_label, titles)))
    return rank(with_uses(merge_restatements(group(clauses, finder))), finder)
