"""The findings about one procedure."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from stopgo.authoring.proofs.counterexample import Counterexample
from stopgo.authoring.proofs.finding import Kind, PolicyFinding, unless_undecided
from stopgo.authoring.proofs.procedures.cases import Cases, View
from stopgo.authoring.proofs.procedures.forbidden import OwedStep
from stopgo.authoring.proofs.terms import Term
from stopgo.office.settings import listed


class ProcedureInspection:
    """Asks the solver whether a procedure can start, and whether its steps can all be taken."""

    def __init__(self, cases: Cases) -> None:
        self._cases, self._terms = cases, cases.terms
        self._states = {name: step.state for name, step in cases.steps.items() if step.state}

    def findings(self) -> Iterator[PolicyFinding]:
        """A step that can never be completed is not also reported as forbidden."""
        cases = self._cases
        found = unless_undecided(f"{cases.name}.start", self._dead_starts())
        for name, duty in cases.duties.items():
            found += unless_undecided(duty.id, self._dead_step(name))
        live = [name for name in self._states if all(each.subject != cases.duties[name].id for each in found)]
        found += unless_undecided(cases.name, self._circles())
        found += unless_undecided(cases.name, self._contradictions(live))
        yield from found
        reported = {rule for each in found for rule in (each.subject, *each.rules)}
        for name, duty in cases.duties.items():
            if duty.id not in reported:
                yield from unless_undecided(duty.id, self._forbidden(name))

    def _dead_starts(self) -> Iterator[PolicyFinding]:
        for number, start in enumerate(self._cases.starts, 1):
            view, rule = self._cases.view(start.action), start.condition
            if not self._can(view, view.rules.truth(rule).true):
                which = f" (number {number})" if len(self._cases.starts) > 1 else ""
                text = f"can never hold{which}, so it starts the procedure only when a value is missing"
                yield PolicyFinding("impossible-procedure", rule.id, text, file=rule.file, line=rule.line)

    def _dead_step(self, name: str) -> Iterator[PolicyFinding]:
        case = self._cases.new_case()
        if not self._can(case, self._cases.applies(case, name).true):
            yield self._finding(
                "impossible-procedure", name, "can never apply: its `when` and `unless` leave no record"
            )
        elif name in self._states and not self._can(case, case.truth(self._states[name]).true):
            yield self._finding("impossible-procedure", name, "can never be done: no record meets its `state`")

    def _circles(self) -> Iterator[PolicyFinding]:
        """Asks for some steps that all remain, and of which each comes after another of them."""
        cases, terms = self._cases, self._terms
        names = [name for name in cases.steps if name in cases.before(name)]
        while names:
            case = cases.new_case()
            stuck = {name: terms.variable(terms.booleans) for name in names}
            facts = [terms.any(*stuck.values()), cases.started(case, cases.changed_by(cases.steps.keys() - {*names}))]
            for name in names:
                waits = terms.any(*(stuck[each] for each in listed(cases.steps[name].after) if each in stuck))
                is_open = case.truth(self._states[name]).false if name in self._states else terms.true
                facts.append(terms.implies(stuck[name], terms.all(waits, cases.applies(case, name).true, is_open)))
            model = terms.model(*facts, case.space.valid)
            if model is None:
                return
            chosen = [name for name in names if model.value(stuck[name])]
            path = chosen[:1]
            while path[-1] not in path[:-1]:
                path.append(next(each for each in listed(cases.steps[path[-1]].after) if each in chosen))
            circle = path[path.index(path[-1]) :]
            text = f"waits for itself ({' after '.join(circle)}), so it is never owed"
            yield self._finding("impossible-procedure", circle[0], text, self._ids(circle[:-1]))
            names = [name for name in names if name not in circle]

    def _contradictions(self, names: Sequence[str]) -> Iterator[PolicyFinding]:
        """Every state must hold at once as the run ends, whatever their order."""
        cases, terms = self._cases, self._terms
        case = cases.new_case()
        applies = {name: cases.applies(case, name) for name in names}
        met = {name: case.truth(self._states[name]).true for name in names}
        settled = {name: terms.any(applies[name].false, met[name]) for name in names}
        if not self._can(case, *settled.values()):
            yield self._contradiction(terms.needed([case.space.valid], settled))
            return
        # A condition on what the steps change may stop holding, which settles its step too.
        changing = cases.changed_by(cases.steps)
        conditions = {name: (cases.steps[name].when, cases.steps[name].unless, cases.settings.unless) for name in names}
        steady = [name for name in names if all(changing.isdisjoint(cases.read_by(each)) for each in conditions[name])]
        started = cases.started(case, changing)
        for pair in combinations(steady, 2):
            both = [started, *(applies[name].true for name in pair)]
            if self._can(case, *both) and not self._can(case, *both, *(met[name] for name in pair)):
                yield self._contradiction(pair)

    def _contradiction(self, names: Sequence[str]) -> PolicyFinding:
        first, *others = names
        text = f"contradicts {_named(self._ids(others))}: no record meets these states together, as it must at the end"
        return self._finding("impossible-procedure", first, text, self._ids(names))

    def _forbidden(self, name: str) -> Iterator[PolicyFinding]:
        step = OwedStep(self._cases, name)
        if why := step.why_not_judged():
            yield self._finding("unchecked-step", name, f"was not checked against the rules, since {why}")
            return
        if rules := step.stopped_by(approved=True):
            yield self._finding("forbidden-step", name, f"is denied whenever it is owed, by {_named(rules)}", rules)
            return
        if rules := step.stopped_by(approved=False):
            yield self._finding(
                "deferred-step", name, f"is at best deferred when it is owed, by {_named(rules)}", rules
            )
        if not self._cases.duties[name].has_exit and (example := step.denied_example()):
            rules, call = example
            text = f"has no exit, and is denied by {_named(rules)} for some records that owe it"
            yield self._finding("sometimes-forbidden", name, text, rules, call)

    def _can(self, view: View, *facts: Term) -> bool:
        return self._terms.model(*facts, view.space.valid) is not None

    def _ids(self, steps: Sequence[str]) -> list[str]:
        return [self._cases.duties[each].id for each in steps]

    def _finding(
        self, kind: Kind, step: str, text: str, rules: Sequence[str] = (), call: Counterexample | None = None
    ) -> PolicyFinding:
        duty = self._cases.duties[step]
        return PolicyFinding(kind, duty.id, text, call, tuple(rules), duty.file, duty.line)


def _named(rules: Sequence[str]) -> str:
    return ", ".join(f"`{each}`" for each in rules)
