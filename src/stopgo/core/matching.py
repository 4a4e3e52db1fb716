"""Which rules match a request. Cedar evaluates; this adds "unknown" to its true, false and error.

Every rule is loaded as a permit, so one evaluation lists all that match, and Cedar's own Allow or Deny
is never used. A rule that errors or meets an unknown fact is taken apart at `&&`, `||`, `!` and `if`.
Cedar evaluates each part, and Kleene's logic joins them: `unknown && false` is false.
"""

import json
import re
from collections.abc import Iterator, Sequence
from enum import Enum
from functools import lru_cache
from typing import Any

import cedarpy
from msgspec import Struct

from stopgo.core import jsonio
from stopgo.core.context import CedarContext
from stopgo.core.rules import Expr, Rule, condition, operator, uses_in
from stopgo.core.shapes import Path
from stopgo.core.values import MissingValue, Principal

_ERROR = re.compile(r"error while evaluating policy `policy(\d+)`: (.*)", re.DOTALL)
_ABSENT = "does not have the attribute"
_EVERYTHING = {"op": "All"}
_GROUP = 16
_MAX_REMEMBERED = 64


class Truth(Enum):
    """The value of a condition. It is UNKNOWN if it depends on a fact that is missing."""

    FALSE = 0
    TRUE = 1
    UNKNOWN = 2
    ERROR = 3


class Match(Struct, frozen=True):
    """The value of a rule or of a part of one, with the missing values or the error that caused it."""

    truth: Truth
    gaps: tuple[tuple[Path, MissingValue], ...] = ()
    error: str | None = None


_YES = Match(Truth.TRUE)
_NO = Match(Truth.FALSE)


class Request(Struct, frozen=True):
    """Cedar's principal, action and resource. The resource is the tool's server."""

    principal: Principal
    action: str
    server: str


class Matcher:
    """Matches requests against a list of rules, which Cedar parses once."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = tuple(rules)
        self._whole = cedarpy.PolicySet.from_str("\n".join(rule.as_permit for rule in rules))
        self._parts: dict[str, _Parts] = {}
        self._prefilter = _Prefilter.of(self.rules) if len(rules) > _GROUP else None
        self._without_facts: dict[Request, list[tuple[Rule, Match]]] = {}
        if len(self._whole) != len(rules):
            raise ValueError("the rules do not parse one to one")

    def match(self, request: Request, facts: CedarContext) -> list[tuple[Rule, Match]]:
        """Each rule that is true, unknown or in error."""
        if facts.context or facts.gaps:
            return self._match(request, facts)
        # Most tools meet only rules that read no fact, so Cedar's answer is always the same.
        if (found := self._without_facts.get(request)) is None:
            found = self._match(request, facts)
            if len(self._without_facts) < _MAX_REMEMBERED:
                self._without_facts[request] = found
        return list(found)

    def _match(self, request: Request, facts: CedarContext) -> list[tuple[Rule, Match]]:
        if self._prefilter and not facts.gaps:
            return self._prefilter.match(request, facts)
        matched, errors = _evaluate(self._whole, request, facts)
        found = []
        # With a value missing, a rule that Cedar finds false may really be unknown, so look at every rule.
        candidates = range(len(self.rules)) if facts.gaps else sorted(matched | errors.keys())
        for index in candidates:
            rule = self.rules[index]
            if index in errors or (facts.gaps and any(map(facts.gap_under, rule.uses))):
                if rule.id not in self._parts:
                    self._parts[rule.id] = _Parts(rule)
                match = self._parts[rule.id].match(request, facts)
                if match.truth is not Truth.FALSE:
                    found.append((rule, match))
            elif index in matched:
                found.append((rule, _YES))
        return found


class _Prefilter:
    """Speeds up a long list of rules, of which most are false.

    Cedar evaluates one `||` over a group of conditions much faster than each rule by itself. A group whose `||` is
    false is skipped. The rules of any other group are matched as usual.
    """

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._position = {rule.id: index for index, rule in enumerate(rules)}
        self._unconditional = [rule for rule in rules if not rule.tree["conditions"]]
        rest = [rule for rule in rules if rule.tree["conditions"]]
        self._groups = [rest[start : start + _GROUP] for start in range(0, len(rest), _GROUP)]
        self._matchers: dict[int, Matcher] = {}
        policies = []
        for group in self._groups:
            policies.append(_when(_any_of([_without_leading_true(condition(rule.tree)) for rule in group])))
        policies += [{**rule.tree, "annotations": {}} for rule in self._unconditional]
        self._set = _policy_set(policies)

    @classmethod
    def of(cls, rules: Sequence[Rule]) -> "_Prefilter | None":
        try:
            return cls(rules)
        except (ValueError, RecursionError):  # Too deep for Cedar's JSON form.
            return None

    def match(self, request: Request, facts: CedarContext) -> list[tuple[Rule, Match]]:
        matched, errors = _evaluate(self._set, request, facts)
        found = []
        for index in matched | errors.keys():
            if index >= len(self._groups):
                found.append((self._unconditional[index - len(self._groups)], _YES))
                continue
            if index not in self._matchers:
                self._matchers[index] = Matcher(self._groups[index])
            found += self._matchers[index].match(request, facts)
        return sorted(found, key=lambda pair: self._position[pair[0].id])


def _any_of(parts: list[Expr]) -> Expr:
    """The parts joined by `||`, as a balanced tree so that it stays shallow."""
    half = len(parts) // 2
    return {"||": {"left": _any_of(parts[:half]), "right": _any_of(parts[half:])}} if half else parts[0]


def _without_leading_true(expr: Expr) -> Expr:
    both = expr.get("&&", {})
    return both["right"] if both.get("left") == {"Value": True} else expr


def _when(expr: Expr) -> dict[str, Any]:
    scope = dict.fromkeys(("principal", "action", "resource"), _EVERYTHING)
    return {**scope, "conditions": [{"kind": "when", "body": expr}]}


def _policy_set(policies: Sequence[dict[str, Any]]) -> cedarpy.PolicySet:
    static = {f"policy{index}": {**policy, "effect": "permit"} for index, policy in enumerate(policies)}
    return cedarpy.PolicySet.from_json_str(json.dumps({"staticPolicies": static, "templates": {}, "templateLinks": []}))


class _Parts:
    """One rule, split into its scope and its atoms: the smallest boolean parts of its condition."""

    def __init__(self, rule: Rule) -> None:
        self._condition = condition(rule.tree)
        self._atoms = list(_atoms(self._condition))
        scope = {key: rule.tree[key] for key in ("principal", "action", "resource")}
        self._set = _policy_set([*map(_when, self._atoms), {**scope, "conditions": []}])

    def match(self, request: Request, facts: CedarContext) -> Match:
        matched, errors = _evaluate(self._set, request, facts)
        if len(self._atoms) not in matched:  # The last policy is the scope.
            return _NO
        known = {
            id(atom): _atom_match(atom, facts, index in matched, errors.get(index))
            for index, atom in enumerate(self._atoms)
        }
        return _join(self._condition, known)


def _atoms(expr: Expr) -> Iterator[Expr]:
    name, body = operator(expr)
    if name in ("&&", "||", "!", "if-then-else"):
        for part in body.values():
            yield from _atoms(part)
    else:
        yield expr


def _atom_match(atom: Expr, facts: CedarContext, matched: bool, error: str | None) -> Match:
    uses = list(uses_in(atom))
    gaps = tuple(found for use in uses if (found := facts.gap_under(use)))
    if not gaps and error and _ABSENT in error:
        gaps = tuple(
            (use.path, MissingValue("is absent or null"))
            for use in uses
            if use.how != "has" and not _present(facts.context, use.path)
        )
    if gaps:
        return Match(Truth.ERROR if any(gap.broken for _, gap in gaps) else Truth.UNKNOWN, gaps)
    if error:
        return Match(Truth.ERROR, error=error)
    return _YES if matched else _NO


def _present(value: Any, path: Path) -> bool:
    for name in path:
        if not isinstance(value, dict) or name not in value:
            return False
        value = value[name]
    return True


def _join(expr: Expr, known: dict[int, Match]) -> Match:
    """The value of a condition by Kleene's logic, given that of each atom by its `id`."""
    name, body = operator(expr)
    if name == "!":
        inner = _join(body["arg"], known)
        return {Truth.TRUE: _NO, Truth.FALSE: _YES}.get(inner.truth, inner)
    if name == "&&":
        return _choose(_join(body["left"], known), _join(body["right"], known), _NO)
    if name == "||":
        return _choose(_join(body["left"], known), _YES, _join(body["right"], known))
    if name == "if-then-else":
        return _choose(*(_join(body[key], known) for key in ("if", "then", "else")))
    return known[id(expr)]


def _choose(test: Match, then: Match, otherwise: Match) -> Match:
    """`if test then ... else ...`. With an unknown test, the result is known only if both branches agree."""
    if test.truth is Truth.TRUE:
        return then
    if test.truth is Truth.FALSE:
        return otherwise
    for match in (test, then, otherwise):
        if match.truth is Truth.ERROR:
            return match
    if then.truth is otherwise.truth and then.truth is not Truth.UNKNOWN:
        return then
    return Match(Truth.UNKNOWN, test.gaps + then.gaps + otherwise.gaps)


def _evaluate(policies: cedarpy.PolicySet, request: Request, facts: CedarContext) -> tuple[set[int], dict[int, str]]:
    """The numbers of the policies that match, and the errors by number. Raises on any other trouble."""
    asked = {
        "principal": {"type": "Principal", "id": request.principal.name},
        "action": {"type": "Action", "id": request.action},
        "resource": {"type": "Server", "id": request.server},
        "context": jsonio.dumps(facts.context).decode(),
    }
    (answer,) = cedarpy.is_authorized_batch([asked], policies, _entities(request.principal))
    diagnostics = answer.diagnostics
    errors = {}
    for message in diagnostics.errors:
        found = _ERROR.fullmatch(message)
        if not found:
            raise ValueError(f"Cedar could not evaluate the request: {message}")
        errors[int(found[1])] = found[2]
    if answer.decision is cedarpy.Decision.NoDecision:
        raise ValueError("Cedar reached no decision")
    return {int(name.removeprefix("policy")) for name in diagnostics.reasons}, errors


@lru_cache(maxsize=1024)
def _entities(principal: Principal) -> cedarpy.Entities:
    parents = [{"type": "Role", "id": role} for role in principal.roles]
    entity = {"uid": {"type": "Principal", "id": principal.name}, "attrs": {}, "parents": parents}
    return cedarpy.Entities.from_json_str(json.dumps([entity]))
