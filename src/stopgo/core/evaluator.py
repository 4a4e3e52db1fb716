"""Decides one action: its facts go in, and the reasons to stop it come out.

1. An action needs a permit rule that is true. One that is unknown does not count.
2. A forbid rule that is true or unknown fires. It defers if it is marked `@defer`, and otherwise denies.
3. A rule that errors denies, whatever its effect.
4. A number with more than four places is judged rounded both down and up, and the reasons from both count.
5. `@observe` rules are evaluated separately, so nothing in them can change the verdict.
"""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import chain
from typing import Any

from msgspec.structs import replace

from stopgo.core.context import CedarContext, lengths, wanted_by
from stopgo.core.jsonio import is_number, numeral
from stopgo.core.matching import Match, Matcher, Request, Truth
from stopgo.core.rules import Rule
from stopgo.core.shapes import Path, Shape, spell
from stopgo.core.values import Action, MissingValue, Principal, Reason, Verdict

UNKNOWN_STAKES = Decimal(10**18)
RETRY = "A fact could not be had just now. Retry later, and tell the user if this goes on."


class RuleEvaluator:
    """Applies the rules of one action. `shape` is the type of its `context`, and `private` names hidden facts."""

    def __init__(
        self,
        action: str,
        shape: Shape,
        rules: Sequence[Rule],
        private: frozenset[str] = frozenset(),
        *,
        needs_permit: bool = True,
    ) -> None:
        self._needs_permit = needs_permit
        self._action = action
        self._shape = shape
        self._private = private
        ordered = sorted(rules, key=lambda rule: rule.id)
        self._enforced = _RuleSet([rule for rule in ordered if not rule.observed])
        self._observed = _RuleSet([rule for rule in ordered if rule.observed])
        paths = [use.path for rule in rules for use in rule.uses]
        paths += [rule.stakes for rule in rules if isinstance(rule.stakes, tuple)]
        self._reads_lengths = any(path[:1] in ((), ("length",)) for path in paths)

    def decide(
        self, principal: Principal, action: Action, task: dict[str, Any], now: str | None
    ) -> tuple[list[Reason], list[Reason]]:
        """The reasons to stop the action, and those that observed rules would have given."""
        request = Request(principal, self._action, action.server)
        values = dict(action.facts)
        for name, why in action.unknown.items():
            _put(values, name.split("."), MissingValue(f"is unknown: {why}"))
        if self._reads_lengths:
            values["length"] = lengths(self._shape.fields["length"], values.get("input", values))
        values["task"] = task
        values["now"] = now or MissingValue("is unknown: the run has no clock")
        values.setdefault("input", {})
        enforced = self._reasons(self._enforced, request, values, need_permit=self._needs_permit)
        observed = []
        if self._observed.matcher.rules:
            observed = self._reasons(self._observed, request, values, need_permit=False)
        if action.about:
            return [_about(each, action) for each in enforced], [_about(each, action) for each in observed]
        return enforced, observed

    def can_permit(self, principal: Principal, server: str) -> bool:
        """False when the action is denied whatever its facts are."""
        all_unknown = dict.fromkeys(self._shape.fields, MissingValue("is unknown"))
        facts = CedarContext(self._shape, all_unknown, self._enforced.wanted)
        matches = self._enforced.matcher.match(Request(principal, self._action, server), facts)
        always_denied = any(rule.forbids and not rule.defers and match.truth is Truth.TRUE for rule, match in matches)
        return not always_denied and any(not rule.forbids for rule, _ in matches)

    def _reasons(
        self, rules: "_RuleSet", request: Request, values: dict[str, Any], *, need_permit: bool
    ) -> list[Reason]:
        reasons: list[Reason] = []
        try:
            for facts in self._roundings(rules, values):
                found: list[Reason | None] = []
                permits: list[Match] = []
                permitted = not need_permit
                for rule, match in rules.matcher.match(request, facts):
                    if not rule.forbids:
                        permits.append(match)
                        if match.truth is Truth.TRUE:
                            permitted = True
                            continue
                    found.append(self._reason(rule, match, values))
                if not permitted:
                    found.append(self._no_permit(request, permits))
                if found:
                    reasons += [reason for reason in found if reason and reason not in reasons]
        except Exception as error:  # Fail closed.
            detail = "The rules could not be evaluated."
            reasons.append(Reason("stopgo:error", Verdict.DENY, self._action, detail, internal=repr(error)))
        return reasons

    def _roundings(self, rules: "_RuleSet", values: dict[str, Any]) -> Iterable[CedarContext]:
        """One context for each way to round the inexact numbers. Usually there are none, and so one context."""
        first = CedarContext(self._shape, values, rules.wanted)
        if not first.inexact:
            return (first,)
        others = (CedarContext(self._shape, values, rules.wanted, round_up) for round_up in range(1, 2**first.inexact))
        return chain([first], others)

    def _reason(self, rule: Rule, match: Match, values: dict[str, Any]) -> Reason | None:
        """Why this match stops the action. None for a permit rule that is merely unknown."""
        if match.truth is Truth.ERROR:
            detail = f"Rule `{rule.id}` could not be evaluated. {_describe([match])}".strip()
            advice = "If that is an argument, correct it and call again." if match.gaps else None
            return Reason("stopgo:rule-error", Verdict.DENY, self._action, detail, advice=advice, internal=match.error)
        if not rule.forbids:
            return None
        read = {use.path: _value_at(values, use.path) for use in rule.uses if use.path}
        # Show the values that the rule read, but not a record whose field it also read.
        shown = {
            path: value
            for path, value in read.items()
            if not isinstance(value, MissingValue) and not any(other[:-1] == path for other in read)
        }
        outage = any(gap.why.startswith("is unknown: the lookup") for _, gap in match.gaps)
        return Reason(
            rule.id,
            Verdict.DEFER if rule.defers else Verdict.DENY,
            self._action,
            detail=_describe([match]) or None,
            cite=rule.cite,
            quote=rule.quote,
            advice=RETRY if outage and not rule.defers else rule.advice,
            group=rule.group,
            stakes=_stakes(rule, values),
            unknown=match.truth is Truth.UNKNOWN,
            facts={spell(path): value for path, value in shown.items()},
            private=tuple(spell(path) for path in shown if self._is_private(path)),
        )

    def _no_permit(self, request: Request, permits: list[Match]) -> Reason:
        detail = f"No rule permits `{self._action}` for `{request.principal.name}`. {_describe(permits)}"
        return Reason("stopgo:no-permit", Verdict.DENY, self._action, detail.strip())

    def _is_private(self, path: Path) -> bool:
        if path[0] == "task":  # The operator sets the task, and the agent may never have seen it.
            return True
        if path == ("length",):  # This holds the length of every list, private ones included.
            return bool(self._private)
        fact = path[1] if path[0] == "length" else path[0]
        return fact in self._private


class _RuleSet:
    """Rules that are evaluated together, and the facts that they read."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.matcher = Matcher(rules)
        self.wanted = wanted_by(use for rule in rules for use in rule.uses)


def _put(values: dict[str, Any], path: list[str], missing: MissingValue) -> None:
    """Copies each record on the way, since the facts belong to the action."""
    for name in path[:-1]:
        inner = values.get(name)
        if isinstance(inner, MissingValue):
            return
        values[name] = values = dict(inner) if isinstance(inner, dict) else {}
    values[path[-1]] = missing


def _about(reason: Reason, action: Action) -> Reason:
    read = [f"{name}." for name in reason.facts]
    notes = [text for fact, text in action.notes.items() if any(name.startswith(f"{fact}.") for name in read)]
    detail = " ".join(filter(None, [action.about, *notes, reason.detail]))
    return replace(reason, detail=detail, advice=action.advice.get(reason.rule, reason.advice))


def _value_at(value: Any, path: Path) -> Any:
    for name in path:
        if not isinstance(value, dict):
            return value if isinstance(value, MissingValue) else None
        value = value.get(name)
    return value


def _stakes(rule: Rule, values: dict[str, Any]) -> Decimal | None:
    if not isinstance(rule.stakes, tuple):
        return rule.stakes
    value = _value_at(values, rule.stakes)
    number = numeral(value) if isinstance(value, str) else value
    if number is None or not is_number(number):
        return UNKNOWN_STAKES  # It could be any amount, so rank it first.
    return min(abs(Decimal(number)), UNKNOWN_STAKES)


def _describe(matches: list[Match]) -> str:
    """A sentence for each cause of missing values, such as "`a` and `b` is absent or null"."""
    names_by_cause: dict[str, dict[str, None]] = {}
    for match in matches:
        for path, gap in match.gaps:
            names_by_cause.setdefault(gap.why, {})[f"`{spell(path)}`"] = None
    return " ".join(f"{' and '.join(names)} {why}." for why, names in names_by_cause.items())
