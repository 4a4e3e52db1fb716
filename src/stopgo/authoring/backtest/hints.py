"""The names and values in rules' conditions, which show where bending an item is likely to make them fire."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from stopgo.core import jsonio
from stopgo.core.rules import Rule, condition, operator, walk


@dataclass
class Hints:
    """Each list is in the order of the rules, so that a backtest gives the same result every time."""

    fields: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    numbers: list[Decimal] = field(default_factory=list)
    """Just below and just above each number that a rule compares with."""


def hints_of(rules: Iterable[Rule]) -> Hints:
    hints = Hints()
    for rule in rules:
        hints.fields += [name for use in rule.uses for name in use.path]
        for node in walk(condition(rule.tree)):
            name, body = operator(node)
            if name == "like":
                _add(hints, "".join(part["Literal"] if part != "Wildcard" else " " for part in body["pattern"]).strip())
            elif name == "Value":
                _add(hints, body)
    return Hints(*(list(dict.fromkeys(each)) for each in (hints.fields, hints.texts, hints.numbers)))  # type: ignore[arg-type]


def _add(hints: Hints, value: Any) -> None:
    number = jsonio.numeral(value) if isinstance(value, str) else value
    if number is not None and jsonio.is_number(number):
        hints.numbers += [Decimal(number) + 1, Decimal(number) - 1]
    if isinstance(value, str) and value:
        hints.texts.append(value)
