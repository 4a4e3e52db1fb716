"""Whether a recorded value is the one that a claim or a duty names."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from stopgo.core import jsonio
from stopgo.core.counting import fields_of
from stopgo.core.errors import Unclear
from stopgo.core.values import Action
from stopgo.parsers.tokens import mentions


def is_same(recorded: Any, said: Any) -> bool:
    """A number may be spelt as a string. An object need only have the fields that are said, and order is free."""
    if isinstance(said, dict):
        return isinstance(recorded, dict) and all(is_same(recorded.get(key), item) for key, item in said.items())
    if isinstance(said, list):
        return (
            isinstance(recorded, list)
            and len(recorded) == len(said)
            and all(any(is_same(one, other) for one in recorded) for other in said)
            and all(any(is_same(one, other) for other in said) for one in recorded)
        )
    if jsonio.is_number(recorded) or jsonio.is_number(said):
        one, other = (jsonio.numeral(value) if isinstance(value, str) else value for value in (recorded, said))
        return jsonio.is_number(one) and jsonio.is_number(other) and one == other
    return type(recorded) is type(said) and bool(recorded == said)


def holds(recorded: Any, wanted: Any) -> bool:
    """It is the value, a list that has it, or a text that mentions it as a whole token."""
    if is_same(recorded, wanted):
        return True
    if isinstance(recorded, list):
        items = wanted if isinstance(wanted, list) else [wanted]
        return all(any(is_same(item, one) for item in recorded) for one in items)
    if isinstance(recorded, str) and (isinstance(wanted, str) or jsonio.is_number(wanted)):
        with suppress(Unclear):
            return mentions(recorded, wanted)
    return False


def agrees(action: Action, values: Mapping[str, Any], *, loosely: bool = False) -> bool | None:
    """Whether the action has these values. None if that depends on a fact that is unknown."""
    fields = fields_of(action)
    test = holds if loosely else is_same
    if not all(test(fields.get(name), value) for name, value in values.items() if name not in action.unknown):
        return False
    return None if action.unclear or not action.unknown.keys().isdisjoint(values) else True


def objects_in(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        yield from objects_in(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from objects_in(item)
