"""Finds a step that the rules stop whenever it is owed, or for some records if it has no exit."""

from collections.abc import Iterator

from stopgo.authoring.proofs.counterexample import Counterexample, witness_of
from stopgo.authoring.proofs.pairing import NO_PERMIT, NO_TOOL
from stopgo.authoring.proofs.procedures.cases import Cases
from stopgo.authoring.proofs.procedures.ways import Attempt, Ways
from stopgo.authoring.proofs.terms import Term


class OwedStep:
    """One step, for a record that owes it, at the moment when the agent tries to take it."""

    def __init__(self, cases: Cases, name: str) -> None:
        self._terms = terms = cases.terms
        self._case = case = cases.new_case()
        others = cases.steps.keys() - {name}
        earlier = cases.before(name)
        later = {each for each in others if name in cases.before(each)}
        waits = any(cases.steps[each].within for each in (name, *earlier))
        time = cases.ageing if waits else set()
        self._free = cases.changed_by(others) | time
        # The start was before every step, and the duty is judged after them all.
        at_end = cases.new_case()
        is_owed = at_end.rules.truth(cases.duties[name]).true
        self._owed = terms.all(
            is_owed,
            at_end.carried_to(case, cases.changed_by(others - earlier) | time),
            at_end.space.valid,
            cases.started(case, cases.changed_by(others - later) | time),
        )
        self._ways = Ways(cases, case).of(cases.steps[name])
        self._attempts = [attempt for way in self._ways for attempt in way.attempts]
        # A value gets its variables when a rule first reads it, so the rules are read before the record is carried.
        self._demands = {approved: [self._of(each, approved) for each in self._attempts] for approved in (True, False)}
        self._given = terms.all(
            *(each.view.carried_to(case, each.differing) for each in self._attempts),
            *(each.view.space.valid for each in self._attempts),
            case.space.valid,
        )

    def why_not_judged(self) -> str | None:
        if not self._ways:
            return "stopgo cannot tell which actions take it"
        if self._terms.model(self._owed, self._given) is None:
            return "no record with known values was found to owe it"
        return None

    def stopped_by(self, *facts: Term, approved: bool) -> list[str]:
        """The rules that together stop every way, with a person's approval or without. None do if a way is open."""
        terms = self._terms
        demands = self._demands[approved]
        marks = {name: terms.variable(terms.booleans) for each in demands for name in each}
        of_attempt = iter(demands)
        options = []
        for way in self._ways:
            parts = list(way.facts)
            for attempt in way.attempts:
                passes = (terms.implies(marks[name], term) for name, term in next(of_attempt).items())
                parts.append(terms.implies(self._needed(attempt), terms.all(*attempt.facts, *passes)))
            options.append(terms.all(*parts))
        known = [self._owed, self._given, terms.any(*options), *facts]
        return [] if terms.model(*known, *marks.values()) else terms.needed(known, marks)

    def denied_example(self) -> tuple[list[str], Counterexample] | None:
        """A record for which every way is denied. The candidates are those on which some rule fires."""
        terms, space = self._terms, self._case.space
        for fires in self._denials():
            model = terms.model(self._owed, self._given, fires, space.known, prefer=space.preferences())
            if model is None:
                continue
            slots = [slot for path, slot in space.slots.items() if path[1:] and path[1] not in self._free]
            values = [each for slot in slots for each in (slot.present, slot.unknown, slot.value) if each is not None]
            if rules := self.stopped_by(*map(model.fixed, values), approved=True):
                return rules, witness_of(space, model)
        return None

    def _denials(self) -> Iterator[Term]:
        for way in self._ways:
            for attempt in way.attempts:
                rules = attempt.view.rules
                for rule in (each for each in rules.enforced if each.forbids and not each.defers):
                    yield self._terms.all(*way.facts, self._needed(attempt), *attempt.facts, rules.truth(rule).true)

    def _needed(self, attempt: Attempt) -> Term:
        return self._terms.true if attempt.needed is None else attempt.needed

    def _of(self, attempt: Attempt, approved: bool) -> dict[str, Term]:
        rules, space = attempt.view.rules, attempt.view.space
        if space.is_tool and space.policy.is_hidden(space.action):
            return {NO_TOOL: self._terms.false}
        demands = rules.demands(approved=approved)
        demands[NO_PERMIT] = demands.pop("the permits")
        return demands
