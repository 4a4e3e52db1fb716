"""Chooses what to draft: clauses, and for a model the sections that hold them."""

from collections.abc import Sequence
from dataclasses import dataclass

from stopgo.authoring.draft.draft import name_for, slug
from stopgo.handbook.coverage import coverage_of
from stopgo.handbook.index import HandbookIndex
from stopgo.parsers.handbooks.citing import NotFound, is_clause_id
from stopgo.parsers.handbooks.clauses import Clause
from stopgo.policy.compiled import Policy


@dataclass(frozen=True)
class Subject:
    """What one draft is about."""

    name: str
    cite: str
    wanted: tuple[Clause, ...]
    section: tuple[Clause, ...]
    """What a model is shown, and all that it may cite."""

    @property
    def text(self) -> str:
        first = self.wanted[0]
        if len(self.wanted) > 1:
            title = first.sections[-1].title if first.sections else ""
            return f"{title} ({len(self.wanted)} clauses)".strip()
        return f"{first.completes[:80]} {first.text}" if first.completes and first.form == "item" else first.text


def top_clauses(policy: Policy, handbook_index: HandbookIndex, count: int) -> list[Clause]:
    return [each.sorted.clause for each in coverage_of(policy, handbook_index).in_prose[:count]]


def hard_clauses(handbook_index: HandbookIndex, cites: Sequence[str]) -> list[Clause]:
    """A citation of a section stands for its hard clauses."""
    clauses: list[Clause] = []
    for cite in cites:
        found = handbook_index.find(cite)
        if len(found) > 1 and not is_clause_id(cite):
            hard = {each.clause for _, each in handbook_index.sorted() if each.label == "hard"}
            if not (found := [clause for clause in found if clause in hard]):
                raise NotFound(f"`{cite}` has no hard clause. Name a clause by its id, from `stopgo sort --all`.")
        clauses += found
    return list(dict.fromkeys(clauses))


def of_clause(handbook_index: HandbookIndex, clause: Clause) -> Subject:
    return Subject(name_for(clause), cite_for(handbook_index, clause), (clause,), (clause,))


def of_citations(handbook_index: HandbookIndex, cites: Sequence[str]) -> list[Subject]:
    """A section is one subject, with all that is under it."""
    subjects = []
    for cite in dict.fromkeys(cite for cite in cites if not is_clause_id(cite)):
        found = tuple(handbook_index.find(cite))
        subjects.append(Subject(slug(cite) or name_for(found[0]), cite, found, found))
    covered = {clause for subject in subjects for clause in subject.wanted}
    clauses = [clause for cite in cites for clause in handbook_index.find(cite) if clause not in covered]
    return [*subjects, *by_section(handbook_index, clauses)]


def by_section(handbook_index: HandbookIndex, clauses: Sequence[Clause]) -> list[Subject]:
    """The clauses of one section are one subject."""
    groups: dict[tuple[Clause, ...], list[Clause]] = {}
    for clause in dict.fromkeys(clauses):
        handbook = next(each for each in handbook_index.handbooks if clause in each.clauses)
        section = tuple(each for each in handbook.clauses if each.sections == clause.sections)
        groups.setdefault(section, []).append(clause)
    return [
        Subject(name_for(wanted[0]), cite_for(handbook_index, wanted[0]), tuple(wanted), section)
        for section, wanted in groups.items()
    ]


def cite_for(handbook_index: HandbookIndex, clause: Clause) -> str:
    # `;` separates citations, so it cannot be part of one. The digits alone are enough to find the clause.
    cite = clause.id if ";" not in clause.id else clause.id[clause.id.rindex("#") :]
    if len(handbook_index.handbooks) == 1:
        return cite
    handbook = next(each for each in handbook_index.handbooks if clause in each.clauses)
    return f"{handbook.name.rpartition('/')[2]}:{cite}"
