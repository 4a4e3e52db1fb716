"""Finds conditions that no value can meet, such as `n > 10 && n < 5`, without a solver.

Only comparisons with literals are understood. Anything else is assumed to be possible, so a finding is always real
and some contradictions are missed. `stopgo prove` finds more, with cvc5.
"""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import product
from operator import ge, gt, le, lt
from typing import Any

from stopgo.core.rules import Expr, operator, path_of
from stopgo.core.shapes import Path

MAX_CASES = 64
"""A condition with more alternatives than this is assumed to be possible."""

_ORDERS = {"<": lt, "<=": le, ">": gt, ">=": ge}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_DECIMAL_ORDERS = {"lessThan": "<", "lessThanOrEqual": "<=", "greaterThan": ">", "greaterThanOrEqual": ">="}
_MILLISECONDS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Domains:
    """What is known of the values in `context`, beyond their types."""

    values: Mapping[Path, Collection[Any]] = field(default_factory=dict)
    """All the values that a path can have. For a set, all the members that it can have."""
    never_negative: Collection[Path] = ()


@dataclass(frozen=True)
class Comparison:
    """A test of one expression against literals."""

    subject: Expr
    sign: str
    """`in`, `like`, or one of `<`, `<=`, `>` and `>=`."""
    literals: tuple[Any, ...]
    """For `like`, the texts between the wildcards."""
    negated: bool = False

    def holds(self, value: Any) -> bool:
        if self.sign == "in":
            result = value in self.literals
        elif isinstance(value, str) != (self.sign == "like"):
            result = False  # One name can be a string in one tool and a number in another.
        elif self.sign == "like":
            result = re.fullmatch(".*".join(map(re.escape, self.literals)), value, re.DOTALL) is not None
        else:
            result = _ORDERS[self.sign](value, self.literals[0])
        return result != self.negated


Case = tuple[Comparison, ...]
"""One way for a condition to hold: all of these comparisons are true."""


def impossible_parts(condition: Expr, domains: Domains) -> list[Expr]:
    """The parts of a condition that are never true, innermost first. The condition itself may be the last."""
    found = []

    def cases_of(expr: Expr) -> dict[bool, list[Case]]:
        """The ways in which the expression can be true, and those in which it can be false."""
        name, body = operator(expr)
        if name == "!":
            inner = cases_of(body["arg"])
            cases = {True: inner[False], False: inner[True]}
        elif name == "&&":
            left, right = cases_of(body["left"]), cases_of(body["right"])
            cases = {True: _both(left[True], right[True], domains), False: _either(left[False], right[False])}
        elif name == "||":
            left, right = cases_of(body["left"]), cases_of(body["right"])
            cases = {True: _either(left[True], right[True]), False: _both(left[False], right[False], domains)}
        else:
            test = comparison_in(expr)
            opposite = replace(test, negated=not test.negated)
            cases = {True: _both([()], [(test,)], domains), False: _both([()], [(opposite,)], domains)}
        if not cases[True]:
            found.append(expr)
        return cases

    cases_of(condition)
    return found


def comparison_in(expr: Expr) -> Comparison:
    """The expression as a comparison. One that is not understood is compared, as a whole, with `true`."""
    name, body = operator(expr)
    if name == "like":
        pieces = [""]
        for part in body["pattern"]:
            if part == "Wildcard":
                pieces.append("")
            else:
                pieces[-1] += part["Literal"]
        return Comparison(body["left"], "like", tuple(pieces))
    if name == "contains" and "Set" in body["left"]:
        members = tuple(map(_literal, body["left"]["Set"]))
        if members and None not in members:
            return Comparison(body["right"], "in", members)
    if name in _DECIMAL_ORDERS:
        name, body = _DECIMAL_ORDERS[name], {"left": body[0], "right": body[1]}
    if name in ("==", "!=", *_ORDERS):
        for subject, other, sign in (("left", "right", name), ("right", "left", _MIRRORED.get(name, name))):
            literal = _literal(body[other])
            if isinstance(literal, int) or (literal is not None and sign not in _ORDERS):
                return Comparison(body[subject], sign if sign in _ORDERS else "in", (literal,), negated=name == "!=")
    return Comparison(expr, "in", (True,))


def _literal(expr: Expr) -> int | str | None:
    """A literal's value. A decimal, a time or a duration is counted in its smallest unit, so it is an integer too."""
    name, body = operator(expr)
    if name == "Value":
        return body if isinstance(body, int | str) else json.dumps(body, sort_keys=True)
    text = body[0].get("Value") if name in ("decimal", "datetime", "duration") else None
    if not isinstance(text, str):
        return None
    try:
        if name == "decimal":
            return int(Decimal(text).scaleb(4))
        if name == "datetime":
            moment = datetime.fromisoformat(text)
            return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(milliseconds=1)
    except (ValueError, ArithmeticError):
        return None
    length = sum(int(count) * _MILLISECONDS[unit] for count, unit in re.findall(r"(\d+)(ms|[dhms])", text))
    return -length if text.startswith("-") else length


def _either(left: list[Case], right: list[Case]) -> list[Case]:
    return [*left, *right] if len(left) + len(right) <= MAX_CASES else [()]


def _both(left: list[Case], right: list[Case], domains: Domains) -> list[Case]:
    if len(left) * len(right) > MAX_CASES:
        return [()]
    joined = []
    for first, second in product(left, right):
        case = (*first, *second)
        if all(_can_hold([each for each in case if each.subject == added.subject], domains) for added in second):
            joined.append(case)
    return joined


def _can_hold(tests: list[Comparison], domains: Domains) -> bool:
    """Whether some value passes all these tests of one subject. A few candidates stand for all values."""
    path = path_of(tests[0].subject)
    is_count = path in domains.never_negative
    required = [test for test in tests if test.sign == "in" and not test.negated]
    candidates: Collection[Any]
    if path is not None and path in domains.values:
        candidates = domains.values[path]
    elif required:
        candidates = required[0].literals
    elif is_count or any(test.sign in _ORDERS for test in tests):
        bounds = [literal for test in tests for literal in test.literals if isinstance(literal, int)]
        candidates = {0, *(bound + step for bound in bounds for step in (-1, 0, 1))}
    else:
        return _patterns_agree([test for test in tests if test.sign == "like"])
    if is_count:
        candidates = [value for value in candidates if isinstance(value, int) and value >= 0]
    return any(all(test.holds(value) for test in tests) for value in candidates)


def _patterns_agree(tests: list[Comparison]) -> bool:
    """False if the patterns ask for two different starts or ends, or one is both required and ruled out."""
    required = [test.literals for test in tests if not test.negated]
    if any(test.negated and test.literals in required for test in tests):
        return False
    start = max((pieces[0] for pieces in required), key=len, default="")
    end = max((pieces[-1] for pieces in required), key=len, default="")
    return all(start.startswith(pieces[0]) and end.endswith(pieces[-1]) for pieces in required)
