"""Chooses what to draft: clauses, and for a model the sections that hold them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from stopgo.authoring.draft.draft import name_for, slug
from stopgo.handbook.coverage import Rung, coverage_of
from stopgo.handbook.index import HandbookIndex
from stopgo.handbook.outline import Names, outline
from stopgo.parsers.handbooks.citing import NotFound, is_clause_id
from stopgo.parsers.handbooks.clauses import Clause
from stopgo.policy.compiled import Policy

IsBan = Callable[[Clause], bool]
"""Whether a clause bans a command, a file or a URL, which it may do without sounding hard."""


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


def top_clauses(
    policy: Policy, handbook_index: HandbookIndex, names: Names, count: int, is_ban: IsBan = lambda _: False
) -> list[Clause]:
    """The uncited clauses of the outline's first controls. A cited one with no hard clause or ban left is done."""
    in_prose = {each.sorted.clause for each in coverage_of(policy, handbook_index).clauses if each.rung is Rung.PROSE}
    outlines = [
        outline([each for book, each in handbook_index.sorted() if book is handbook], names)
        for handbook in handbook_index.handbooks
    ]
    chosen = []
    # Ranks do not compare across handbooks, so they take turns.
    for control in filter(None, chain.from_iterable(zip_longest(*outlines))):
        # The outline may file a ban as context, or as a restatement of a ban on something else.
        bans = [each for each in control.clauses if each.clause in in_prose and is_ban(each.clause)]
        own = [each.sorted for each in control.entries if each.role in ("clause", "template") or each.sorted in bans]
        left = [each for each in own if each.clause in in_prose]
        if bans or (own and left == own) or any(each.label == "hard" for each in left):
            chosen.append([each.clause for each in left])
    return list(chain.from_iterable(chosen[:count]))


def plain_clauses(handbook_index: HandbookIndex, clauses: Iterable[Clause], is_ban: IsBan) -> list[Clause]:
    """Those that are worth a try with no model."""
    hard = {each.clause for _, each in handbook_index.sorted() if each.label == "hard"}
    return [clause for clause in clauses if clause in hard or is_ban(clause)]


def cited_clauses(handbook_index: HandbookIndex, cites: Sequence[str], is_ban: IsBan) -> list[Clause]:
    """A citation of a section stands for its plain clauses."""
    clauses: list[Clause] = []
    for cite in cites:
        found = handbook_index.find(cite)
        if len(found) > 1 and not is_clause_id(cite) and not (found := plain_clauses(handbook_index, found, is_ban)):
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
