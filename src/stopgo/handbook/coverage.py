"""Works out how each clause is enforced, if at all."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from stopgo.core.rules import Rule
from stopgo.core.values import Principal
from stopgo.facts.duties import FINISH
from stopgo.handbook.index import HandbookIndex
from stopgo.parsers.handbooks.citing import NotFound, cited_words
from stopgo.parsers.handbooks.clauses import Clause, Sorted, fingerprint
from stopgo.policy import lint
from stopgo.policy.compiled import Policy
from stopgo.policy.lock import cited_in
from stopgo.policy.tools import names_matching

NETWORK = "network"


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
    """True if only its whole section is cited, and that has several rules.

    Then this clause may not really be enforced.
    """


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
        left = (each for each in self.clauses if each.sorted.label == "hard" and each.rung is Rung.PROSE)
        return sorted(left, key=lambda each: -each.sorted.stakes)


_Claim = tuple[str, Rung, str]


def coverage_of(policy: Policy, handbook_index: HandbookIndex) -> Coverage:
    problems = handbook_index.unsorted
    everything = handbook_index.sorted()
    is_rule = {id(each.clause) for _, each in everything if each.label != "none"}
    enforcers_of: dict[int, list[tuple[Rung, bool, str]]] = {}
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
        alone = sum(id(clause) in is_rule for clause in clauses) <= 1
        for clause in clauses:
            enforcers_of.setdefault(id(clause), []).append((rung, alone, name))
    covered = []
    for handbook, each in everything:
        enforcers = enforcers_of.get(id(each.clause), [])
        rung = max((enforcer[0] for enforcer in enforcers), default=Rung.PROSE)
        top = [enforcer for enforcer in enforcers if enforcer[0] is rung]
        shared = bool(top) and not any(alone for _, alone, _ in top)
        names = tuple(dict.fromkeys(name for *_, name in top))
        covered.append(Covered(handbook.name, each, rung, names, shared))
    return Coverage(covered, lint.unguarded(policy), problems, [*handbook_index.warnings, *handbook_index.notices])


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
    given = {FINISH, *(name for route in policy.source.declared.routes for name in route.gives)}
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
    principals = [policy.source.principal(name) for name in policy.config.principals] or [Principal("agent")]
    for tool in names_matching(capability, policy.tools):
        evaluator = policy.evaluator_for(tool)
        server = policy.server_of(tool)
        may_run = policy.source.observes_all or any(evaluator.can_permit(each, server) for each in principals)
        if may_run and not policy.is_hidden(tool):
            return f"the agent has `{tool}`"
    return None
