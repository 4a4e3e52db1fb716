"""Matches the names of changed columns to the names that the rules use, however each is spelt."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from stopgo.core.rules import path_of
from stopgo.core.values import Action, Call
from stopgo.policy.compiled import Policy

if TYPE_CHECKING:
    from stopgo.parsers.tables import RowChange

_COMPARISONS = ("==", "!=", "contains", "containsAny", "containsAll")


class _Name(NamedTuple):
    """A column name that a rule compares a fact with."""

    text: str
    enforced: bool
    needed: bool  # False in a list of the columns that may change, where a name that matches nothing allows nothing


class RuleColumns:
    """The column names in the rules of one policy."""

    def __init__(self, policy: Policy) -> None:
        self._rules = policy.source.rules
        self._names: dict[tuple[str, str], list[_Name]] = {}

    def bind(self, row: "RowChange | None", given: Action | Call) -> Action | Call:
        """The action with its columns as the rules spell them. Unclear if a rule names one that cannot be found."""
        if row is None or not isinstance(given, Action):
            return given
        from stopgo.parsers.tables.cells import spelling
        from stopgo.parsers.tables.columns import Columns

        changed = set(map(spelling, row.columns))
        facts = dict(given.facts)
        for field, value in given.facts.items():
            items = value if isinstance(value, list) else [value]
            if not items or not all(isinstance(item, str) and spelling(item) in changed for item in items):
                continue
            names = self._names_for(given.name, field)
            for name in names:
                if name.enforced and name.needed and isinstance(row.columns, Columns):
                    row.columns.check(name.text, known=[each.text for each in names if each.enforced])
            spelt = [text for item in items for text in _spellings(item, names)]
            facts[field] = list(dict.fromkeys(spelt)) if isinstance(value, list) else spelt[0]
        return replace(given, facts=facts)

    def _names_for(self, action: str, field: str) -> list[_Name]:
        if (action, field) not in self._names:
            self._names[action, field] = [
                _Name(text, not rule.observed, needed)
                for rule in self._rules
                if rule.covers(action)
                for text, needed in _compared(rule.tree, field)
            ]
        return self._names[action, field]


def _spellings(column: str, names: list[_Name]) -> list[str]:
    from stopgo.parsers.tables.cells import spelling

    same = [name for name in names if spelling(name.text) == spelling(column)]
    # An observed rule must not change what an enforced one sees.
    texts = [name.text for name in same if name.enforced] or [name.text for name in same] or [column]
    return sorted(set(texts), key=lambda text: (text != column, text))


def _compared(tree: Any, field: str) -> Iterator[tuple[str, bool]]:
    """Each text that a rule compares the field with, and whether the rule fails open without that column."""
    if isinstance(tree, list):
        for item in tree:
            yield from _compared(item, field)
    elif isinstance(tree, dict):
        for name, body in tree.items():
            if name in _COMPARISONS and isinstance(body, dict) and body.keys() == {"left", "right"}:
                if path_of(body["left"]) == (field,):
                    yield from ((text, True) for text in _texts(body["right"]))
                elif path_of(body["right"]) == (field,):
                    yield from ((text, name != "containsAll") for text in _texts(body["left"]))
            yield from _compared(body, field)


def _texts(expression: dict[str, Any]) -> list[str]:
    values = [item.get("Value") for item in expression.get("Set", [expression])]
    return [value for value in values if isinstance(value, str) and value]
