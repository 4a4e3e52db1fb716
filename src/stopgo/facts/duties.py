"""Declares work that must be done: a follow-up for each call of some kind, and a tool's postcondition."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from stopgo.core.plain import plain
from stopgo.facts.declared import declare

F = TypeVar("F", bound=Callable[..., Any])

FINISH = "Finish"
FINISH_CALL = "run/finish"
"""The call that stands for the end of a run, for a route that gives `Finish`."""
_MARK = "__stopgo_unmatched__"


def finish_of(procedure: str) -> str:
    """The action that the steps of a procedure are duties on."""
    return f"{FINISH}.{procedure}"


def is_finish(action: str) -> bool:
    return action.partition(".")[0] == FINISH


@dataclass(frozen=True)
class Unmatched:
    """What `unmatched()` declared: every `each` needs a successful `needs` that agrees with it on `by`."""

    each: str
    needs: str
    by: Mapping[str, str]
    """A field of `each`, and the field of `needs` that must hold its value."""
    when: Mapping[str, Any]
    where: Mapping[str, Any]
    after: bool


@dataclass(frozen=True)
class Postcondition:
    """A function that `@postcondition` declared, to check that a tool's call had its effect."""

    tool: str
    function: Callable[..., bool]


def unmatched(
    each: type | str,
    needs: type | str,
    *,
    by: str | Sequence[str] | Mapping[str, str] = (),
    when: Mapping[str, Any] | None = None,
    where: Mapping[str, Any] | None = None,
    after: bool = True,
) -> Any:
    """A fact of `Finish`: the `by` values of each action or tool call for which no `needs` has succeeded.

    `when` narrows `each`, and `where` narrows `needs`. A field matches if it equals, holds or mentions the value.
    """
    if isinstance(by, str):
        by = [by]
    pairs = dict(by) if isinstance(by, Mapping) else {name: name for name in by}
    first, second = (thing if isinstance(thing, str) else thing.__name__ for thing in (each, needs))
    duty = Unmatched(first, second, pairs, plain(when or {}), plain(where or {}), after)
    return dataclasses.field(default=None, init=False, metadata={_MARK: duty})


def unmatched_facts(cls: Any) -> dict[str, Unmatched]:
    return {field.name: field.metadata[_MARK] for field in dataclasses.fields(cls) if _MARK in field.metadata}


def postcondition(tool: str) -> Callable[[F], F]:
    """Check the effect of each call of `tool` that reports success. It succeeded only if this returns True.

    Parameters take the arguments of the same name. `world` takes the `World`, and `result` what the tool gave.
    """
    if not isinstance(tool, str):
        raise TypeError('@postcondition needs the name of a tool: @postcondition("issue_refund")')

    def attach(function: F) -> F:
        declare(Postcondition(tool, function))
        return function

    return attach
