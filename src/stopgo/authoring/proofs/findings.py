"""Finds flaws in a policy that need no invariant, such as a rule that never fires.

Each question is first put to one rule alone. The real engine then says which other rules fire on the answer, and
only those are asked about, so the work grows with the number of rules and not with the number of pairs.
"""

from collections.abc import Iterator
from functools import cache

from stopgo.authoring.proofs.counterexample import Counterexample, witness_of
from stopgo.authoring.proofs.finding import PolicyFinding, unless_undecided
from stopgo.authoring.proofs.invariants import actions_of
from stopgo.authoring.proofs.procedures.cases import Cases
from stopgo.authoring.proofs.procedures.flaws import ProcedureInspection
from stopgo.authoring.proofs.space import Space
from stopgo.authoring.proofs.terms import Term, Terms
from stopgo.authoring.proofs.verdicts import Rules
from stopgo.core.rules import Rule
from stopgo.core.values import Reason, Verdict
from stopgo.facts.duties import FINISH, Unmatched
from stopgo.policy.compiled import Policy
from stopgo.policy.finish import is_duty
from stopgo.policy.tools import METHODS

_ROUNDS = 4


class Inspection:
    """Asks the solver about each rule and each tool of a policy."""

    def __init__(self, terms: Terms, policy: Policy) -> None:
        self._terms, self._policy = terms, policy
        self._rules_for = cache(policy.rules_for)
        self._shared_rules = cache(self._new_rules)
        self._redundant: set[str] = set()

    def findings(self) -> Iterator[PolicyFinding]:
        policy = self._policy
        inspections = (ProcedureInspection(Cases(self._terms, policy, name)) for name in policy.config.procedures)
        of_procedures = [finding for each in inspections for finding in each.findings()]
        # What is wrong with such a step has been said more exactly.
        broken = {each.subject for each in of_procedures if each.kind == "impossible-procedure"}
        rules = [rule for rule in policy.source.rules if rule.id not in broken]
        # Start from the last rule, so that of two equal rules the later is the redundant one.
        found = [unless_undecided(rule.id, self._of_rule(rule)) for rule in reversed(rules)]
        yield from (finding for each in reversed(found) for finding in each)
        yield from of_procedures
        for tool in sorted(policy.tools.keys() - METHODS.keys()):
            yield from unless_undecided(tool, self._of_tool(tool))

    def _new_rules(self, action: str) -> Rules:
        return Rules(Space(self._terms, self._policy, action))

    def _find(self, rules: Rules, *facts: Term) -> Counterexample | None:
        model = self._terms.model(*facts, rules.space.valid)
        return witness_of(rules.space, model) if model else None

    def _reasons(self, call: Counterexample) -> list[Reason]:
        principal = self._policy.source.principal(call.principal, call.roles)
        return self._policy.evaluator_for(call.action).decide(principal, call.as_action, call.task, call.at)[0]

    def _of_rule(self, rule: Rule) -> Iterator[PolicyFinding]:
        alone = [self._new_rules(action) for action in actions_of(self._policy, rule)]
        if (
            not rule.tree["conditions"]
            and not rule.forbids
            and rule.actions is None
            and rule.tree["principal"]["op"] == "All"
        ):
            return  # This is the baseline `permit`, which is meant to match everything.
        example = next(filter(None, (self._find(rules, rules.truth(rule).true) for rules in alone)), None)
        if example is None:
            unless = ", and fires only when a value is missing" if rule.forbids else ""
            yield PolicyFinding("never-fires", rule.id, f"is true of no call{unless}")
            return
        if failing := next(filter(None, (self._find(rules, rules.truth(rule).error) for rules in alone)), None):
            yield PolicyFinding("can-error", rule.id, "can fail to evaluate, which denies the call", failing)
        is_step = rule.is_declared and is_duty(rule)  # Each step asks for its own work, even if another covers it.
        if not rule.observed and not is_step:
            yield from self._shadowed(rule, example, alone)
        if is_duty(rule):
            yield from self._of_duty(rule, alone[0])

    def _shadowed(self, rule: Rule, example: Counterexample, alone: list[Rules]) -> Iterator[PolicyFinding]:
        reasons = self._reasons(example)
        if rule.defers and any(reason.verdict is Verdict.DENY for reason in reasons):
            names = ", ".join(sorted({f"`{each.rule}`" for each in reasons if each.verdict is Verdict.DENY})[:3])
            if not any(self._reaches_a_person(rules, rule) for rules in alone):
                yield PolicyFinding(
                    "defer-beaten", rule.id, f"never reaches a person: a deny always beats it, as {names} does"
                )
                return
        fired = {reason.rule for reason in reasons}
        for other in self._rules_for(example.action):
            if rule.forbids and other.id not in fired:
                continue
            same_effect = (other.forbids, other.defers, other.group) == (rule.forbids, rule.defers, rule.group)
            is_alike = same_effect and not other.observed
            if other is rule or not is_alike or other.id in self._redundant:
                continue
            if not any(self._adds_something(rules, rule, other) for rules in alone):
                self._redundant.add(rule.id)
                yield PolicyFinding("redundant", rule.id, f"adds nothing to `{other.id}`")
                return

    def _reaches_a_person(self, rules: Rules, rule: Rule) -> bool:
        """Whether some call fires the rule and is not denied.

        To keep the formula small, the first rounds add only the denying rules that the solver's examples have met. If
        that does not settle it, all rules are added.
        """
        terms = self._terms
        by_id = self._policy.rule_by_id
        facts = [rules.fires(rule)]
        for _ in range(_ROUNDS):
            call = self._find(rules, *facts)
            denials = [each.rule for each in self._reasons(call) if each.verdict is Verdict.DENY] if call else []
            if not denials:
                return call is not None
            facts += [terms.no(rules.denies(by_id[name])) for name in denials if name in by_id]
        whole = self._shared_rules(rules.space.action)
        return terms.model(whole.fires(rule), terms.no(whole.denied), whole.space.valid) is not None

    def _adds_something(self, rules: Rules, rule: Rule, other: Rule) -> bool:
        terms = self._terms
        does = rules.fires if rule.forbids else lambda each: rules.truth(each).true
        covers = other in rules.enforced if rule.actions is None or is_duty(other) else other.covers(rules.space.action)
        facts = [does(rule), terms.no(does(other)) if covers else terms.true]
        return terms.model(*facts, rules.space.valid) is not None

    def _of_tool(self, tool: str) -> Iterator[PolicyFinding]:
        if not self._policy.is_hidden(tool) and not self._can_run(tool, {}):
            yield PolicyFinding("never-callable", tool, "is denied whatever its arguments are")

    def _can_run(self, action: str, values: dict[str, object]) -> bool:
        terms, policy = self._terms, self._policy
        rules = self._shared_rules(action)
        if action in policy.actions and not any(action in route.gives for route in policy.source.declared.routes):
            return False
        wanted = [terms.no(rules.denied)]
        for name, value in values.items():
            slot = rules.space.field_slot((name,))
            if slot and slot.shape.kind == {str: "string", bool: "bool", int: "long"}.get(type(value)):
                wanted.append(terms.equal(slot.value, terms.constant(value)))  # type: ignore[arg-type]
        return not policy.is_hidden(action) and terms.model(*wanted, rules.space.valid) is not None

    def _of_duty(self, rule: Rule, rules: Rules) -> Iterator[PolicyFinding]:
        terms = self._terms
        met = rules.truth(rule).false
        if terms.model(met, rules.space.valid) is None:
            yield PolicyFinding("impossible-duty", rule.id, "is open however the run goes")
            return
        duties: dict[str, Unmatched] = dict(self._policy.actions[FINISH].unmatched)
        for name in sorted(duties.keys() & {use.path[0] for use in rule.uses if use.path}):
            duty = duties[name]
            slot = rules.space.slot((name,))
            assert slot is not None
            is_left = terms.no(terms.equal(slot.value, terms.set_of(terms.strings)))
            needs_it = terms.model(met, is_left, rules.space.valid) is None
            if (
                needs_it
                and self._can_run(duty.each, dict(duty.when))
                and not self._can_run(duty.needs, dict(duty.where))
            ):
                yield PolicyFinding(
                    "impossible-duty", rule.id, f"needs a `{duty.needs}` after each `{duty.each}`, and none can run"
                )
