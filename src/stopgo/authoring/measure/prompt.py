"""Turns the handbook's soft clauses into a short prompt."""

from dataclasses import dataclass

from stopgo.core.text import visible
from stopgo.handbook.coverage import Coverage, Covered, Rung
from stopgo.parsers.handbooks.clauses import Clause, wording

_OPENING = "Follow this guidance from the handbook wherever it applies to your work."


@dataclass(frozen=True)
class Prompt:
    """The prompt's text, with counts of the clauses that it has and leaves out."""

    text: str
    clauses: int
    enforced: int
    """Soft clauses left out because a rule enforces them."""
    left_out: int
    """Soft clauses left out because they did not fit."""


def prompt_of(coverage: Coverage, max_chars: int) -> Prompt:
    """Whole clauses in the handbook's order. Where not all fit, the measured ones go in first."""
    # A lead-in comes with each of its items, and says nothing by itself.
    soft = [each for each in coverage.clauses if each.sorted.label == "soft" and each.sorted.clause.text[-1:] != ":"]
    # A rule that cites a whole section does not show that it holds this clause.
    unenforced = [each for each in soft if each.rung < Rung.ENFORCED or each.shared]
    chosen: dict[tuple[str, str], int] = {}
    headings: set[str] = set()
    room = max_chars - len(_OPENING) - 1
    left_out = set()
    for index, each in sorted(enumerate(unenforced), key=lambda item: item[1].rung is not Rung.MEASURED):
        heading, line = _heading(each), _line(each.sorted.clause)
        key = (heading, wording(line))
        cost = len(line) + 1 + (0 if heading in headings else len(heading) + 2)
        if key in chosen:
            continue
        if cost > room:
            left_out.add(key)
            continue
        chosen[key] = index
        room -= cost
        headings.add(heading)
    sections: dict[str, list[str]] = {}
    for each in (unenforced[index] for index in sorted(chosen.values())):
        sections.setdefault(_heading(each), []).append(_line(each.sorted.clause))
    parts = ["\n".join([heading, *lines]) for heading, lines in sections.items()]
    text = "\n\n".join([_OPENING, *parts]) + "\n" if parts else ""
    return Prompt(text, len(chosen), len(soft) - len(unenforced), len(left_out))


def in_context(clause: Clause) -> str:
    """The clause with its lead-in, without which a list item or a table row means little."""
    return " ".join(f"{clause.lead_in or ''} {clause.text}".split())


def _line(clause: Clause) -> str:
    return f"- {visible(in_context(clause))}"


def _heading(each: Covered) -> str:
    titled = [section for section in each.sorted.clause.sections if section.title]
    return visible(f"## {titled[-1].number or ''} {titled[-1].title}".replace("  ", " ") if titled else "## General")
