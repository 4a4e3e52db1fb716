"""Turns a forbid rule's condition round, into what a call needs to pass it, in plain words.

It only rewords the rule. A part that it has no words for is left to the rule's text, and says so.
"""

import json
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache

import cedarpy

from stopgo.console.wording import value_words, words_of
from stopgo.core.rules import Expr, condition, operator, path_of
from stopgo.core.shapes import Path

_DECIMAL_OPERATORS = {"lessThan": "<", "lessThanOrEqual": "<=", "greaterThan": ">", "greaterThanOrEqual": ">="}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
# The words for when an operator holds, and for when it does not. The fact is on its left.
_WORDS = {
    "<": ("is under {}", "is at least {}"),
    "<=": ("is at most {}", "is over {}"),
    ">": ("is over {}", "is at most {}"),
    ">=": ("is at least {}", "is under {}"),
    "==": ("is {}", "is not {}"),
    "!=": ("is not {}", "is {}"),
    "contains": ("includes {}", "does not include {}"),
    "containsAll": ("includes all of {}", "lacks some of {}"),
    "containsAny": ("includes one of {}", "includes none of {}"),
}
# The same, for a fact on the right of a set.
_WORDS_IN_SET = {
    "contains": ("is one of {}", "is none of {}"),
    "containsAll": ("has nothing but {}", "has more than {}"),
    "containsAny": _WORDS["containsAny"],
}
_MESSAGES = {
    "exact": "in the prescribed words",
    "disagrees": "list of values that differ from the record",
    "misdirected": "list of wrong recipients",
    "times": "number of times it is sent",
}
_BUILT_IN = {
    "stopgo:flows": {
        "has_read": "kind of text that the agent has read",
        "origin": "source of the value",
        "role": "use of the value",
        "carries": "kind of text that is sent",
        "outside": "going outside the company",
    },
    "stopgo:messages": _MESSAGES,
    "stopgo:records": {"changed": "list of changed fields"},
}


@dataclass(frozen=True)
class Need:
    """One test of one fact. With no `path`, it is a test that only the rule's text can state."""

    path: Path = ()
    passing: str = ""
    failing: str = ""


@dataclass(frozen=True)
class Needs:
    """Several needs, of which a call must meet one or all."""

    is_any: bool
    parts: tuple["Need | Needs", ...]


def label_of(path: Path, route: str | None = None) -> str:
    """`input.amount` as `amount`, and `expense.approver.key` as `expense approver`."""
    if len(path) == 1 and (label := _BUILT_IN.get(route or "", {}).get(path[0])):
        return label
    if len(path) > 1 and path[0] == "length":
        return f"number of {label_of(path[1:])}"
    names = path[1:] if path[0] == "input" and len(path) > 1 else path
    return " ".join(map(words_of, names[:-1] if names[-1] == "key" and len(names) > 1 else names))


@lru_cache(maxsize=1024)
def needs_of(text: str) -> Needs | None:
    """From a rule's Cedar text. None if the rule fires whatever the facts are, or if there is no text."""
    try:
        (tree,) = json.loads(cedarpy.policies_to_json_str(text))["staticPolicies"].values()
    except ValueError:
        return None
    found = _need(condition(tree), holds=False)
    if isinstance(found, bool):
        return None
    return found if isinstance(found, Needs) else Needs(True, (found,))


def _need(expr: Expr, *, holds: bool) -> Need | Needs | bool:
    """What it takes for the expression to be `holds`. A constant says that it always is, or never."""
    name, body = operator(expr)
    if name == "Value" and isinstance(body, bool):
        return body is holds
    if name == "like" and body["pattern"] == ["Wildcard"]:
        return holds
    if name == "!":
        return _need(body["arg"], holds=not holds)
    if name in ("&&", "||"):
        sides = [_need(body[side], holds=holds) for side in ("left", "right")]
        return _joined(sides, is_any=(name == "||") is holds)
    test = _test(expr)
    return test if holds else replace(test, passing=test.failing, failing=test.passing)


def _joined(sides: list[Need | Needs | bool], *, is_any: bool) -> Need | Needs | bool:
    parts: list[Need | Needs] = []
    for side in sides:
        if side is is_any:
            return is_any
        if not isinstance(side, bool):
            parts += side.parts if isinstance(side, Needs) and side.is_any is is_any else [side]
    if not parts:
        return not is_any
    return parts[0] if len(parts) == 1 else Needs(is_any, tuple(parts))


def _test(expr: Expr) -> Need:
    name, body = operator(expr)
    if path := path_of(expr):
        return Need(path, "is yes", "is no")
    if name in _DECIMAL_OPERATORS:
        return _comparison(_DECIMAL_OPERATORS[name], *body)
    if name in _WORDS:
        return _comparison(name, body["left"], body["right"])
    if name == "isEmpty" and (path := path_of(body["arg"])):
        return Need(path, "is empty", "is not empty")
    if name == "has" and (owner := path_of(body["left"])) is not None:
        names = body["attr"] if isinstance(body["attr"], list) else [body["attr"]]
        return Need((*owner, *names), "is given", "is not given")
    if name == "like" and (path := path_of(body["left"])):
        pattern = "".join("…" if part == "Wildcard" else part["Literal"] for part in body["pattern"])
        return Need(path, f"has the form “{pattern}”", f"does not have the form “{pattern}”")
    return Need()


def _comparison(name: str, left: Expr, right: Expr) -> Need:
    if path := path_of(left):
        words, other = _WORDS[name], _operand(right)
    elif path := path_of(right):
        words, other = _WORDS_IN_SET.get(name) or _WORDS[_MIRRORED[name]], _operand(left)
    else:
        return Need()
    return Need() if other is None else Need(path, words[0].format(other), words[1].format(other))


def _operand(expr: Expr) -> str | None:
    name, body = operator(expr)
    if path := path_of(expr):
        return f"the {label_of(path)}"
    if name == "Value" and isinstance(body, str | int):
        return f"“{body}”" if isinstance(body, str) else value_words(body)
    if name == "decimal" and isinstance(digits := body[0].get("Value"), str):
        return value_words(Decimal(digits))
    if name == "Set" and None not in (items := [_operand(item) for item in body]):
        return ", ".join(map(str, items)) or "nothing"
    return None
