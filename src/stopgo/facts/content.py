"""The names of the two actions about content, and how a policy declares an outside classifier."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from stopgo.facts.declared import declare

F = TypeVar("F", bound=Callable[..., Iterable[str]])

TOOL_INPUT = "ToolInput"
TOOL_RESULT = "ToolResult"
CONTENT_ACTIONS = (TOOL_INPUT, TOOL_RESULT)
_SEES = {"calls": (TOOL_INPUT,), "results": (TOOL_RESULT,), "both": CONTENT_ACTIONS}


@dataclass(frozen=True)
class Classifier:
    """A function that `@classifier` declared, with the flags that it may raise and the content that it sees."""

    function: Callable[..., Iterable[str]]
    flags: frozenset[str]
    actions: tuple[str, ...]
    tools: tuple[str, ...]
    timeout: float


def classifier(
    *flags: str,
    on: Literal["calls", "results", "both"] = "both",
    tools: str | Sequence[str] = "*",
    timeout: float = 5.0,
) -> Callable[[F], F]:
    """Declare a function that reads a text and returns some of `flags`. A flag can only make a forbid fire."""
    if not flags or not all(isinstance(flag, str) and flag for flag in flags):
        raise TypeError('@classifier needs the flags that it can raise: @classifier("injection")')
    if on not in _SEES:
        raise TypeError('`on` is "calls", "results" or "both".')
    if not 0 < timeout <= 600:
        raise TypeError("`timeout` is over 0 and at most 600 seconds.")

    def attach(function: F) -> F:
        if inspect.iscoroutinefunction(function) or len(inspect.signature(function).parameters) != 1:
            raise TypeError("A classifier is a plain `def` with one parameter, the text.")
        patterns = (tools,) if isinstance(tools, str) else tuple(tools)
        declare(Classifier(function, frozenset(flags), _SEES[on], patterns, timeout))
        return function

    return attach
