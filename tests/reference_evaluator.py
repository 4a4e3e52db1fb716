"""The verdict rules, restated as naively as possible over a small language. It shares no code with stopgo."""

import itertools
import operator
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from typing import NamedTuple

UNKNOWN, ERROR = "unknown", "error"
COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le, "==": operator.eq}


class Rule(NamedTuple):
    kind: str  # permit, deny, defer or observe
    action: str | None
    role: str | None
    condition: tuple


def truth(expr, facts):
    """`facts` lacks what is absent, and holds UNKNOWN for what could not be had."""
    match expr:
        case ("literal", value):
            return value
        case ("not", inner):
            value = truth(inner, facts)
            return (not value) if isinstance(value, bool) else value
        case ("and", left, right):
            return truth(("if", left, right, ("literal", False)), facts)
        case ("or", left, right):
            return truth(("if", left, ("literal", True), right), facts)
        case ("if", test, then, otherwise):
            value = truth(test, facts)
            if value is ERROR:
                return ERROR
            branches = {True: [then], False: [otherwise], UNKNOWN: [then, otherwise]}[value]
            answers = {truth(branch, facts) for branch in branches}
            return ERROR if ERROR in answers else answers.pop() if len(answers) == 1 else UNKNOWN
        case ("has", name):
            return UNKNOWN if facts.get(name) is UNKNOWN else name in facts
    value = facts.get(expr[1], UNKNOWN)
    if value is UNKNOWN:
        return UNKNOWN
    match expr:
        case ("compare", _, sign, bound):
            return COMPARISONS[sign](value, bound)
        case ("doubled", _, bound):
            return 2 * value > bound if -(2**63) <= 2 * value < 2**63 else ERROR
        case ("contains", _, item):
            return item in value
        case ("longer", _, bound):
            return len(value) > bound
        case ("flag", _):
            return value


def verdict(rules, action, roles, facts):
    verdicts = {one_verdict(rules, action, roles, near) for near in neighbours(facts)}
    return next(found for found in ("deny", "defer", "permit") if found in verdicts)


def one_verdict(rules, action, roles, facts):
    answers = [
        (rule.kind, truth(rule.condition, facts))
        for rule in rules
        if rule.kind != "observe" and rule.action in (None, action) and rule.role in (None, *roles)
    ]
    if any(answer is ERROR for _, answer in answers) or ("permit", True) not in answers:
        return "deny"
    fired = {kind for kind, answer in answers if answer is not False}
    return "deny" if "deny" in fired else "defer" if "defer" in fired else "permit"


def neighbours(facts):
    choices = [
        [value.quantize(Decimal("0.0001"), way) for way in (ROUND_FLOOR, ROUND_CEILING)]
        if isinstance(value, Decimal)
        else [value]
        for value in facts.values()
    ]
    return [dict(zip(facts, chosen, strict=True)) for chosen in itertools.product(*choices)]
