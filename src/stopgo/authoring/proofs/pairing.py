"""One action under two policies, over one space of requests that both can read."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from stopgo.authoring.proofs.guarantees import checked_input, checked_only_by
from stopgo.authoring.proofs.space import Space
from stopgo.authoring.proofs.terms import Term, Terms, Undecided
from stopgo.authoring.proofs.verdicts import Rules, Truth
from stopgo.core import jsonio
from stopgo.core.reviewers import DEFAULT_GROUP
from stopgo.core.rules import Rule
from stopgo.core.shapes import Path, Shape, shape_at, spell
from stopgo.facts.content import TOOL_RESULT
from stopgo.policy.compiled import Policy
from stopgo.policy.config import PrincipalSettings
from stopgo.policy.content import redacted_by
from stopgo.policy.schema import context_shape

STOPPED, DENIED, WITHHELD = "stopped", "denied", "withheld"
BLANKED, ASKS = "blanked ", "asks "
"""A hold is one thing that a policy does to a request. These two are followed by a kind of content, and a group."""
NO_PRINCIPAL, NO_TOOL, NO_PERMIT = "stopgo:unknown-principal", "stopgo:unknown-tool", "stopgo:no-permit"


@dataclass(frozen=True)
class Way:
    """How a request arrives. A hook brings tools that a gateway would refuse."""

    action: str
    is_tool: bool
    by_hook: bool = False

    def is_judged(self, policy: Policy) -> bool:
        """Whether the policy's rules are read. If not, a tool is refused, and any other action is not looked for."""
        if not self.is_tool:
            return self.action in policy.actions
        return policy.knows(self.action, from_hook=self.by_hook) and not policy.is_hidden(self.action)

    def enforced(self, policy: Policy) -> list[Rule]:
        return [rule for rule in policy.rules_for(self.action) if not rule.observed] if self.is_judged(policy) else []

    def says(self, policy: Policy) -> object:
        """All that the verdicts depend on. Where it is equal, no solver is needed."""
        rules = self.enforced(policy)
        context = policy.context_of(self.action)
        return self.is_judged(policy) and (
            {(logic_of(rule), rule.defers, rule.group, frozenset(redacted_by(rule) or ())) for rule in rules},
            {use.path: shape_at(context, use.path) for rule in rules for use in rule.uses},
            {name: set(each.roles) for name, each in policy.config.principals.items()},
            self._tool_in(policy) if self.is_tool else None,
        )

    def _tool_in(self, policy: Policy) -> tuple[Shape, Shape, str]:
        return policy.input_of(self.action), checked_input(policy, self.action), policy.server_of(self.action)


def logic_of(rule: Rule) -> str:
    return jsonio.canonical({**rule.tree, "annotations": None})


class Side(Rules):
    """What one of the two policies does to the requests."""

    def __init__(self, space: Space, policy: Policy, way: Way, guesses: dict[object, Truth]) -> None:
        super().__init__(space, policy)
        self._way, self._guesses = way, guesses
        self.untranslated: list[str] = []

    @cached_property
    def enforced(self) -> list[Rule]:
        return self._way.enforced(self.policy)

    def truth(self, rule: Rule, *, errors: bool = True) -> Truth:
        """A rule that is not translated may say anything, but says the same in both policies."""
        try:
            return super().truth(rule, errors=errors)
        except Undecided as error:
            self.untranslated.append(str(error))
        key = (logic_of(rule), repr(self.policy.config.principals))
        if key not in self._guesses:
            terms = self.space.terms
            settled, answer = terms.variable(terms.booleans), terms.variable(terms.booleans)
            unsettled_and_failed = terms.all(terms.no(settled), answer)
            self._guesses[key] = Truth(
                terms.all(settled, answer), terms.all(settled, terms.no(answer)), unsettled_and_failed
            )
        return self._guesses[key]

    def causes(self, hold: str) -> dict[str, Term]:
        """Each rule, or id of stopgo's own, with when it brings the hold about."""
        terms, space, declared = self.space.terms, self.space, self.policy.config.principals
        found = {NO_PRINCIPAL: terms.no(space.one_of(space.principal, declared))} if declared else {}
        if not self._way.is_judged(self.policy):
            return found | ({NO_TOOL: terms.true} if self._way.is_tool else {})
        found[NO_PERMIT] = terms.no(self.has_a_permit)
        return found | {rule.id: self._cause(rule, hold) for rule in self.enforced}

    def holds(self, hold: str) -> Term:
        return self.space.terms.any(*self.causes(hold).values())

    def _cause(self, rule: Rule, hold: str) -> Term:
        stops = self.space.terms.no(self.lets_pass(rule))
        if hold == STOPPED or (rule.defers and hold == ASKS + (rule.group or DEFAULT_GROUP)):
            return stops
        if hold == DENIED or hold.startswith(ASKS):
            return self.denies(rule)
        kinds = redacted_by(rule)
        if kinds is None or hold in {BLANKED + kind for kind in kinds}:
            return stops
        return self.space.terms.all(stops, self.space.terms.no(self.truth(rule).true))


class Pair:
    """The requests have the types of `lax`, since only one that it takes can get past it."""

    def __init__(self, terms: Terms, strict: Policy, lax: Policy, way: Way) -> None:
        base, other = (lax, strict) if way.is_judged(lax) else (strict, lax)
        self.way, self.space = way, Space(terms, _covering(base, other, way), way.action)
        guesses: dict[object, Truth] = {}
        self.strict, self.lax = Side(self.space, strict, way, guesses), Side(self.space, lax, way, guesses)
        self._rules = [*self.strict.enforced, *self.lax.enforced]

    def holds(self) -> list[str]:
        """Those that make up the verdict."""
        if self.way.action != TOOL_RESULT or self.way.is_tool:
            return [STOPPED, DENIED]
        return [WITHHELD, *sorted({BLANKED + kind for rule in self._rules for kind in redacted_by(rule) or ()})]

    def groups(self) -> list[str]:
        return sorted({ASKS + (rule.group or DEFAULT_GROUP) for rule in self.strict.enforced if rule.defers})

    def misread(self) -> list[str]:
        """The values that one of the policies does not read as the space has them."""
        return sorted(
            {
                spell(use.path)
                for side in (self.strict, self.lax)
                for rule in side.enforced
                for use in rule.uses
                if not _reads_alike(use.how, side.policy.context_of(self.way.action), self.space.shape, use.path)
            }
        )

    def unchecked(self) -> Iterator[Path]:
        """The arguments whose type `strict` checks and `lax` does not, so that only `strict` denies a wrong one."""
        strict, lax = (checked_input(side.policy, self.way.action) for side in (self.strict, self.lax))
        yield from checked_only_by(strict, lax, ("input",))
        # Where the schema is open, an argument has a type only because a rule reads it.
        context = self.strict.policy.context_of(self.way.action)
        still_read = {use.path for rule in self.lax.enforced for use in rule.uses if use.how != "has"}
        read = {use.path for rule in self.strict.enforced for use in rule.uses if use.how != "has"}
        for path in sorted(read - still_read):
            shape = shape_at(context, path)
            if path[:1] == ("input",) and shape and shape.free and shape.kind != "any":
                yield path


def _covering(base: Policy, other: Policy, way: Way) -> Policy:
    """`base`, with the principals, servers, task values and inferred types of both. It only describes a space."""
    both = copy(base)
    mine, theirs = base.config, other.config
    named = dict.fromkeys([*mine.principals, *theirs.principals], PrincipalSettings())
    both.config = replace(
        mine,
        principals=named if mine.principals and theirs.principals else {},
        servers=theirs.servers | mine.servers,
        task=theirs.task | mine.task,
    )
    own = base.context_of(way.action).fields
    facts = {"input": own["input"]} if way.is_tool else base.actions[way.action].shape.fields
    task = replace(base.source.task, fields=other.source.task.fields | base.source.task.fields)
    both.contexts = {way.action: context_shape(facts, task, way.enforced(other))}
    return both


def _reads_alike(how: str, own: Shape, shared: Shape, path: Path) -> bool:
    one, other = shape_at(own, path), shape_at(shared, path)
    return (one is None) == (other is None) if how == "has" else _type(one) == _type(other)


def _type(shape: Shape | None) -> object:
    return shape and (shape.kind, _type(shape.item), {name: _type(field) for name, field in shape.fields.items()})
