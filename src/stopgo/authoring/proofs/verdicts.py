"""Translates rules and verdicts into terms. It mirrors how the gate evaluates them, and is tested against that."""

from dataclasses import dataclass
from functools import cached_property

from stopgo.authoring.proofs.expressions import Expressions
from stopgo.authoring.proofs.space import Space
from stopgo.authoring.proofs.terms import Term, Undecided
from stopgo.core.rules import Expr, Rule, Use, condition, operator, uses_in
from stopgo.core.shapes import Path
from stopgo.policy.compiled import Policy


@dataclass(frozen=True)
class Truth:
    """When a condition is true, is false, or fails. At most one holds. If none does, the condition is unknown."""

    true: Term
    false: Term
    error: Term


class Rules:
    """What one policy says of the requests in a space, which may be that of another policy with the same types."""

    def __init__(self, space: Space, policy: Policy | None = None) -> None:
        self.space = space
        self.policy = policy or space.policy
        self._terms = space.terms
        self._expressions = Expressions(space, self.policy.config)
        self._truths: dict[tuple[str, bool], Truth] = {}
        self._yes = Truth(self._terms.true, self._terms.false, self._terms.false)
        self._no = Truth(self._terms.false, self._terms.true, self._terms.false)

    @cached_property
    def enforced(self) -> list[Rule]:
        return [rule for rule in self.policy.rules_for(self.space.action) if not rule.observed]

    def truth(self, rule: Rule, *, errors: bool = True) -> Truth:
        """With `errors` off, a part that fails counts as unknown, so the order of the parts does not matter."""
        if (rule.id, errors) not in self._truths:
            try:
                body = self._join(condition(rule.tree), errors)
                scope = self._terms.all(*(self._scope(rule, name) for name in ("principal", "action", "resource")))
            except (Undecided, RuntimeError) as error:
                raise Undecided(f"in `{rule.id}`, {error}") from None
            in_scope = Truth(scope, self._terms.no(scope), self._terms.false)
            self._truths[rule.id, errors] = self._choose(in_scope, body, self._no)
        return self._truths[rule.id, errors]

    def truth_of(self, rule: Rule) -> Truth:
        """The truth of only the condition, for a rule that is not the policy's and so has no id of its own."""
        try:
            return self._join(condition(rule.tree), errors=True)
        except RuntimeError as error:
            raise Undecided(str(error)) from None

    def fires(self, rule: Rule) -> Term:
        return self._terms.no(self.truth(rule).false)

    def denies(self, rule: Rule) -> Term:
        return self.fires(rule) if rule.forbids and not rule.defers else self.truth(rule).error

    def lets_pass(self, rule: Rule) -> Term:
        return self.truth(rule).false if rule.forbids else self._terms.no(self.truth(rule).error)

    def demands(self, *, approved: bool = False) -> dict[str, Term]:
        """What each rule demands of a call that runs, with a person's approval or without."""
        each = {
            rule.id: self._terms.no(self.denies(rule)) if approved else self.lets_pass(rule) for rule in self.enforced
        }
        return each | {"the permits": self._terms.all(self.has_a_permit, each.get("the permits", self._terms.true))}

    @cached_property
    def has_a_permit(self) -> Term:
        if self.policy.source.observes_all or not self.policy.needs_permit(self.space.action):
            return self._terms.true
        return self._terms.any(*(self.truth(rule).true for rule in self.enforced if not rule.forbids))

    @cached_property
    def denied(self) -> Term:
        return self._terms.any(self._terms.no(self.has_a_permit), *map(self.denies, self.enforced))

    @cached_property
    def permitted(self) -> Term:
        return self._terms.all(self.has_a_permit, *map(self.lets_pass, self.enforced))

    def _scope(self, rule: Rule, name: str) -> Term:
        scope = rule.tree[name]
        variable = {"Var": name}
        if scope["op"] == "All":
            return self._terms.true
        entities = scope.get("entities") or [
            each["entity"] for each in (scope, scope.get("in", {})) if "entity" in each
        ]
        group = {"Set": [{"Value": {"__entity": entity}} for entity in entities]}
        if scope["op"] == "is":
            test: Expr = {
                "is": {"left": variable, "entity_type": scope["entity_type"], **({"in": group} if entities else {})}
            }
        else:
            test = {scope["op"]: {"left": variable, "right": group["Set"][0] if scope["op"] == "==" else group}}
        return self._expressions.value(test).term

    def _join(self, expr: Expr, errors: bool) -> Truth:
        name, body = operator(expr)
        if name not in ("!", "&&", "||", "if-then-else"):
            return self._atom(expr, errors)
        parts = {key: self._join(part, errors) for key, part in body.items()}
        if name == "!":
            return Truth(parts["arg"].false, parts["arg"].true, parts["arg"].error)
        if name == "if-then-else":
            return self._choose(parts["if"], parts["then"], parts["else"])
        branches = (parts["right"], self._no) if name == "&&" else (self._yes, parts["right"])
        return self._choose(parts["left"], *branches)

    def _atom(self, expr: Expr, errors: bool) -> Truth:
        terms = self._terms
        value = self._expressions.value(expr)
        uses = list(uses_in(expr))
        gap = terms.any(*map(self._gap, uses))
        slots = [self.space.slot(use.path) for use in uses if use.how != "has"]
        is_missing = terms.any(*(terms.no(slot.present) if slot else terms.true for slot in slots))
        error = terms.all(terms.no(gap), value.fails, terms.no(terms.all(value.absent, is_missing)))
        settled = terms.no(terms.any(gap, value.fails))
        return Truth(
            terms.all(settled, value.term), terms.all(settled, terms.no(value.term)), error if errors else terms.false
        )

    def _gap(self, use: Use) -> Term:
        """Whether the use meets a value that is unknown."""
        path = use.path
        while (slot := self.space.slot(path)) is None:
            path = path[:-1]
        if path != use.path or use.how == "has":
            return slot.unknown
        return self._terms.any(slot.unknown, self._gap_inside(path)) if use.how == "value" else slot.unknown

    def _gap_inside(self, path: Path) -> Term:
        terms = self._terms
        slot = self.space.slot(path)
        assert slot is not None
        if slot.shape.kind != "record":
            return slot.present if slot.shape.kind == "any" else slot.unknown
        inner = [self._gap_inside((*path, name)) for name in slot.shape.fields]
        return terms.any(self.space.has_other_keys(path), *inner)

    def _choose(self, test: Truth, then: Truth, otherwise: Truth) -> Truth:
        """`if` in three-valued logic: with an unknown test, the result is known only if both branches agree."""
        terms = self._terms
        unknown = terms.no(terms.any(test.true, test.false, test.error))

        def joined(one: Term, other: Term, if_unknown: Term) -> Term:
            return terms.any(terms.all(test.true, one), terms.all(test.false, other), terms.all(unknown, if_unknown))

        return Truth(
            joined(then.true, otherwise.true, terms.all(then.true, otherwise.true)),
            joined(then.false, otherwise.false, terms.all(then.false, otherwise.false)),
            terms.any(test.error, joined(then.error, otherwise.error, terms.any(then.error, otherwise.error))),
        )
