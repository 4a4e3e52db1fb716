"""Works out how each clause is enforced, if at all."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum

from stopgo.core.rules import Rule
from stopgo.facts.duties import is_finish
from stopgo.handbook.index import HandbookIndex
from stopgo.parsers.handbooks.citing import NotFound, cited_words
from stopgo.parsers.handbooks.clauses import Clause, Label, Sorted, fingerprint, wording
from stopgo.policy import lint
from stopgo.policy.compiled import Policy
from stopgo.policy.lock import cited_in
from stopgo.policy.tools import names_matching

NETWORK = "network"
SECTION = "section"
_PLACEHOLDER = re.compile(r"\[[^\[\]]*\]|<[^<>]*>|\{[^{}]*\}")
_SHORTEST_PART = 12


class Rung(IntEnum):
    """How strongly a clause is enforced, from a mere prompt to a capability that was never granted."""

    PROSE = 0
    MEASURED = 1
    REVIEWED = 2
    ENFORCED = 3
    IMPOSSIBLE = 4

    @property
    def word(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Covered:
    """One clause and its rung."""

    handbook: str
    sorted: Sorted
    rung: Rung
    by: tuple[str, ...]
    """The rules, measures or missing capabilities that put it there."""
    shared: bool
    """True if only a section that contains it is cited. Then nothing shows that this clause is enforced."""

    @property
    def counted(self) -> str | None:
        """The row that counts it: its rung, or `section`. None for a sentence that is no rule and is not cited."""
        if self.sorted.label == "none" and (self.shared or not self.by):
            return None
        return SECTION if self.shared else self.rung.word


@dataclass(frozen=True)
class Coverage:
    """Every clause with its rung, and what was found wrong on the way."""

    clauses: list[Covered]
    unguarded: list[str]
    problems: list[str]
    """Which clauses could not be sorted, and why a rule that cites a clause does not count."""
    warnings: list[str]

    @property
    def in_prose(self) -> list[Covered]:
        """The hard clauses that nothing enforces, highest stakes first."""
        return self._hard(Rung.PROSE.word)

    @property
    def through_sections(self) -> list[Covered]:
        """The hard clauses that are covered only through a cited section, highest stakes first."""
        return self._hard(SECTION)

    @property
    def rows(self) -> list[tuple[str, int, int, int]]:
        """Each row's name, with its counts of hard, soft and other clauses. Every view shows these."""
        counts = Counter((each.counted, each.sorted.label) for each in self.clauses)
        names = [*(rung.word for rung in reversed(Rung) if rung is not Rung.PROSE), SECTION, Rung.PROSE.word]
        return [(name, counts[name, "hard"], counts[name, "soft"], counts[name, "none"]) for name in names]

    @property
    def headline(self) -> str:
        hard = sum(each.sorted.label == "hard" for each in self.clauses)
        apart, prose = len(self.through_sections), len(self.in_prose)
        return (
            f"Hard clauses that are cited themselves: {hard - apart - prose:,} of {hard:,}. "
            f"Only through a section: {apart:,}. Only prose: {prose:,}."
        )

    def _hard(self, row: str) -> list[Covered]:
        found = (each for each in self.clauses if each.sorted.label == "hard" and each.counted == row)
        return sorted(found, key=lambda each: -each.sorted.stakes)


_Claim = tuple[str, Rung, str]


def coverage_of(policy: Policy, handbook_index: HandbookIndex) -> Coverage:
    problems = handbook_index.unsorted
    everything = handbook_index.sorted()
    labels = {id(each.clause): each.label for _, each in everything}
    enforcers_of: dict[int, list[tuple[bool, Rung, str]]] = {}
    claims = [*_of_rules(policy, problems), *_never_granted(policy, problems)]
    for cite, rung, name in [*claims, *_of_measures(policy)]:
        try:
            clauses = handbook_index.find(cite)
        except NotFound as error:
            problems.append(f"`{name}`: {error}")
            continue
        if _has_changed(policy, cite, clauses):
            problems.append(f"`{name}` does not count: `{cite}` has changed since it was accepted. Run `stopgo check`.")
            continue
        meant = _meant(clauses, labels)
        lines = _template_lines(policy, name, cite)
        for clause in clauses:
            is_own = clause is meant or _is_among(clause, lines)
            enforcers_of.setdefault(id(clause), []).append((is_own, rung, name))
    covered = []
    for handbook, each in everything:
        enforcers = enforcers_of.get(id(each.clause), [])
        # A control on the clause itself outranks a stronger one on its section.
        is_own, rung = max((enforcer[:2] for enforcer in enforcers), default=(True, Rung.PROSE))
        names = tuple(dict.fromkeys(enforcer[2] for enforcer in enforcers if enforcer[:2] == (is_own, rung)))
        covered.append(Covered(handbook.name, each, rung, names, shared=not is_own))
    return Coverage(covered, lint.unguarded(policy), problems, [*handbook_index.warnings, *handbook_index.notices])


def _meant(clauses: list[Clause], labels: Mapping[int, Label]) -> Clause | None:
    """The one clause that a citation can mean: its only hard clause, or else its only rule or sentence."""
    hard = [clause for clause in clauses if labels[id(clause)] == "hard"]
    soft = [clause for clause in clauses if labels[id(clause)] == "soft"]
    candidates = hard or soft or clauses
    return candidates[0] if len(candidates) == 1 else None


def _template_lines(policy: Policy, rule_id: str, cite: str) -> list[str]:
    """The fixed words of each line of a form, if the rule is that form's and the citation is its template."""
    rule = policy.rule_by_id.get(rule_id)
    form = policy.config.forms.get(rule_id.partition(".")[0]) if rule and rule.is_declared else None
    if form is None or cite not in cited_in(form.template):
        return []
    return [words for text in form.texts for line in text.split("\n") if (words := _fixed_words(line))]


def _is_among(clause: Clause, lines: list[str]) -> bool:
    """A line may be only part of its clause, as after "Subject:", but a short one such as "Hi" must be all of it."""
    words = _fixed_words(clause.text) if lines else ""
    return any(line == words or (len(line) >= _SHORTEST_PART and line in words) for line in lines)


def _fixed_words(text: str) -> str:
    return wording(_PLACEHOLDER.sub(" ", text))


def _has_changed(policy: Policy, cite: str, clauses: list[Clause]) -> bool:
    pinned = policy.source.clauses.get(cite)
    return pinned is not None and pinned.fingerprint != fingerprint(cited_words(cite, clauses))


def _of_rules(policy: Policy, problems: list[str]) -> Iterator[_Claim]:
    for rule in (rule for rule in policy.source.rules if rule.forbids and rule.cite):
        if _never_fires(policy, rule):
            problems.append(f"`{rule.id}` does not count: no route gives its action.")
            continue
        if rule.observed:
            rung = Rung.MEASURED
        elif rule.defers:
            rung = Rung.REVIEWED
        else:
            rung = Rung.ENFORCED
        yield from ((cite, rung, rule.id) for cite in cited_in(rule.cite))


def _of_measures(policy: Policy) -> Iterator[_Claim]:
    checks = [(check.name, check.cite) for check in policy.source.declared.measures]
    judges = [(name, judge.cite) for name, judge in policy.config.measures.items()]
    for name, cites in checks + judges:
        yield from ((cite, Rung.MEASURED, name) for cite in cited_in(cites))


def _never_fires(policy: Policy, rule: Rule) -> bool:
    given = {
        *filter(is_finish, policy.actions),
        *(name for route in policy.source.declared.routes for name in route.gives),
    }
    own = {name for name, kind in policy.actions.items() if not kind.cls.__module__.startswith("stopgo.")}
    return rule.actions is not None and rule.actions <= own - given


def _never_granted(policy: Policy, problems: list[str]) -> Iterator[_Claim]:
    for cite, capabilities in policy.config.handbook.never_granted.items():
        if granted := [why for name in capabilities if (why := _why_granted(policy, name))]:
            problems.append(f"`{cite}` is not impossible: {granted[0]}.")
        else:
            yield from ((each, Rung.IMPOSSIBLE, f"no {name}") for each in cited_in(cite) for name in capabilities)


def _why_granted(policy: Policy, capability: str) -> str | None:
    if capability == NETWORK:
        return "[broker] grants a way out" if policy.config.broker.grants_any else None
    if not policy.typed:
        return "there is no list of tools. Run `stopgo accept`"
    config = policy.config
    claims = {frozenset(), config.jwt_roles, *(frozenset([role]) for role in config.jwt_roles)}
    names = [*config.principals, "agent"]
    principals = [policy.source.principal(name, each) for name in names for each in claims if config.admits(name, each)]
    for tool in names_matching(capability, policy.tools):
        evaluator = policy.evaluator_for(tool)
        server = policy.server_of(tool)
        may_run = policy.source.observes_all or any(evaluator.can_permit(each, server) for each in principals)
        if may_run and not policy.is_hidden(tool):
            return f"the agent has `{tool}`"
    return None
