"""Routes turn calls into actions. Success tests say how a call ended."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from stopgo.facts.declared import declare

F = TypeVar("F", bound=Callable[..., Any])
_MARK = "__stopgo_triggers__"


@dataclass(frozen=True)
class Trigger:
    tool: str
    """A name, or a pattern with `*`."""
    matching: Mapping[str, re.Pattern[str]]
    renames: Mapping[str, str]


@dataclass(frozen=True)
class SuccessTest:
    tool: str
    function: Callable[[Any], bool | None]


def route(tool: str, *, matching: Mapping[str, str] | None = None, **renames: str) -> Callable[[F], F]:
    """Run the function for each call of `tool`. It returns the actions that the call carries.

    Parameters take the arguments of the same name, or those that `renames` gives them. `world` takes
    the `World`, and `call` the whole `Call`. With `matching`, each regular expression must be found in
    its argument. Routes stack.
    """
    if not isinstance(tool, str):
        raise TypeError('@route needs the name of a tool: @route("issue_refund")')
    patterns = {name: re.compile(pattern) for name, pattern in (matching or {}).items()}

    def attach(function: F) -> F:
        setattr(function, _MARK, (Trigger(tool, patterns, renames), *triggers_of(function)))
        declare(function)
        return function

    return attach


def success_test(tool: str) -> Callable[[F], F]:
    """Judge the results of `tool`: True if it succeeded, False if it surely did nothing, None if unsure."""
    if not isinstance(tool, str):
        raise TypeError('@success_test needs the name of a tool: @success_test("issue_refund")')

    def attach(function: F) -> F:
        declare(SuccessTest(tool, function))
        return function

    return attach


def triggers_of(thing: object) -> tuple[Trigger, ...]:
    triggers: tuple[Trigger, ...] = getattr(thing, _MARK, ()) if callable(thing) else ()
    return triggers
