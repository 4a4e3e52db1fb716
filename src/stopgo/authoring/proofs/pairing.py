"""Translates one action under two policies, over one space of requests that both can read."""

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
REDACTED, ASKS = "redacted ", "asks "
"""These name restrictions: what a policy can do to a request. The last two are followed by a kind or a group."""
NO_PRINCIPAL, NO_TOOL, NO_PERMIT = "stopgo:unknown-principal", "stopgo:unknown-tool", "stopgo:no-permit"


@dataclass(frozen=True)
class RequestKind:
    """A kind of request: its action, and whether it comes by a hook, which brings tools that a gateway refuses."""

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

    def fingerprint(self, policy: Policy) -> object:
        """All that the verdicts depend on. If two policies have the same, no solver is needed."""
        if not self.is_judged(policy):
            return None
        rules = self.enforced(policy)
        context = policy.context_of(self.action)
        return (
            {(logic_of(rule), rule.defers, rule.group, frozenset(redacted_by(rule) or ())) for rule in rules},
            {use.path: shape_at(context, use.path) for rule in rules for use in rule.uses},
            {name: set(each.roles) for name, each in policy.config.principals.items()},
            policy.config.jwt_roles,
            self._tool_in(policy) if self.is_tool else None,
        )

    def _tool_in(self, policy: Policy) -> tuple[Shape, Shape, str]:
        return policy.input_of(self.action), checked_input(policy, self.action), policy.server_of(self.action)


def logic_of(rule: Rule) -> str:
    """The rule's scope and conditions as text, without its annotations."""
    return jsonio.canonical({**rule.tree, "annotations": None})


class Side(Rules):
    """What one of the two policies does to the requests."""

    def __init__(
        self, space: Space, policy: Policy, request_kind: RequestKind, untranslated_truths: dict[object, Truth]
    ) -> None:
        super().__init__(space, policy)
        self._way, self._untranslated_truths = request_kind, untranslated_truths
        self.untranslated: list[str] = []

    @cached_property
    def enforced(self) -> list[Rule]:
        return self._way.enforced(self.policy)

    def truth(self, rule: Rule, *, errors: bool = True) -> Truth:
        """A rule that cannot be translated gets free variables, which are shared if both policies have the rule."""
        try:
            return super().truth(rule, errors=errors)
        except Undecided as error:
            self.untranslated.append(str(error))
        key = (logic_of(rule), repr((self.policy.config.principals, sorted(self.policy.config.jwt_roles))))
        if key not in self._untranslated_truths:
            terms = self.space.terms
            settled, answer = terms.variable(terms.booleans), terms.variable(terms.booleans)
            unsettled_and_failed = terms.all(terms.no(settled), answer)
            self._untranslated_truths[key] = Truth(
                terms.all(settled, answer), terms.all(settled, terms.no(answer)), unsettled_and_failed
            )
        return self._untranslated_truths[key]

    def causes(self, restriction: str) -> dict[str, Term]:
        """For each rule, and each of stopgo's own ids, the condition under which it imposes the restriction."""
        space = self.space
        terms = space.terms
        declared = self.policy.config.principals
        found = {NO_PRINCIPAL: terms.no(space.is_admitted(self.policy.config))} if declared else {}
        if not self._way.is_judged(self.policy):
            return found | ({NO_TOOL: terms.true} if self._way.is_tool else {})
        found[NO_PERMIT] = terms.no(self.has_a_permit)
        return found | {rule.id: self._cause(rule, restriction) for rule in self.enforced}

    def imposes(self, restriction: str) -> Term:
        return self.space.terms.any(*self.causes(restriction).values())

    def _cause(self, rule: Rule, restriction: str) -> Term:
        stops = self.space.terms.no(self.lets_pass(rule))
        if restriction == STOPPED or (rule.defers and restriction == ASKS + (rule.group or DEFAULT_GROUP)):
            return stops
        if restriction == DENIED or restriction.startswith(ASKS):
            return self.denies(rule)
        kinds = redacted_by(rule)
        if kinds is None or restriction in {REDACTED + kind for kind in kinds}:
            return stops
        return self.space.terms.all(stops, self.space.terms.no(self.truth(rule).true))


class Pair:
    """Both policies over the same requests. These have the types of `lax`, since no other can get past it."""

    def __init__(self, terms: Terms, strict: Policy, lax: Policy, request_kind: RequestKind) -> None:
        base, other = (lax, strict) if request_kind.is_judged(lax) else (strict, lax)
        self.request_kind = request_kind
        self.space = Space(terms, _covering(base, other, request_kind), request_kind.action)
        untranslated_truths: dict[object, Truth] = {}
        self.strict = Side(self.space, strict, request_kind, untranslated_truths)
        self.lax = Side(self.space, lax, request_kind, untranslated_truths)
        self._rules = [*self.strict.enforced, *self.lax.enforced]

    def restrictions(self) -> list[str]:
        """The restrictions that make up a verdict on this kind of request."""
        if self.request_kind.action != TOOL_RESULT or self.request_kind.is_tool:
            return [STOPPED, DENIED]
        return [WITHHELD, *sorted({REDACTED + kind for rule in self._rules for kind in redacted_by(rule) or ()})]

    def groups(self) -> list[str]:
        return sorted({ASKS + (rule.group or DEFAULT_GROUP) for rule in self.strict.enforced if rule.defers})

    def misread(self) -> list[str]:
        """The values to which one of the policies gives another type than the shared space does."""
        found = set()
        for side in (self.strict, self.lax):
            for use in (use for rule in side.enforced for use in rule.uses):
                context = side.policy.context_of(self.request_kind.action)
                if not _reads_alike(use.how, context, self.space.shape, use.path):
                    found.add(spell(use.path))
        return sorted(found)

    def unchecked(self) -> Iterator[Path]:
        """The arguments whose type `strict` checks and `lax` does not, so that only `strict` denies a wrong one."""
        strict, lax = (checked_input(side.policy, self.request_kind.action) for side in (self.strict, self.lax))
        yield from checked_only_by(strict, lax, ("input",))
        # Where the schema is open, an argument has a type only because a rule reads it.
        context = self.strict.policy.context_of(self.request_kind.action)
        still_read = {use.path for rule in self.lax.enforced for use in rule.uses if use.how != "has"}
        read = {use.path for rule in self.strict.enforced for use in rule.uses if use.how != "has"}
        for path in sorted(read - still_read):
            shape = shape_at(context, path)
            if path[:1] == ("input",) and shape and shape.free and shape.kind != "any":
                yield path


def _covering(base: Policy, other: Policy, request_kind: RequestKind) -> Policy:
    """`base`, with the principals, servers, task values and inferred types of both. It only describes a space."""
    both = copy(base)
    mine, theirs = base.config, other.config
    named = dict.fromkeys([*mine.principals, *theirs.principals], PrincipalSettings())
    jwt = mine.jwt or theirs.jwt
    both.config = replace(
        mine,
        principals=named if mine.principals and theirs.principals else {},
        jwt=jwt and replace(jwt, roles=sorted(mine.jwt_roles | theirs.jwt_roles)),
        servers=theirs.servers | mine.servers,
        task=theirs.task | mine.task,
    )
    own = base.context_of(request_kind.action).fields
    facts = {"input": own["input"]} if request_kind.is_tool else base.actions[request_kind.action].shape.fields
    task = replace(base.source.task, fields=other.source.task.fields | base.source.task.fields)
    both.contexts = {request_kind.action: context_shape(facts, task, request_kind.enforced(other))}
    return both


def _reads_alike(how: str, own: Shape, shared: Shape, path: Path) -> bool:
    one, other = shape_at(own, path), shape_at(shared, path)
    return (one is None) == (other is None) if how == "has" else _type(one) == _type(other)


def _type(shape: Shape | None) -> object:
    return shape and (shape.kind, _type(shape.item), {name: _type(field) for name, field in shape.fields.items()})
