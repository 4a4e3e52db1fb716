"""Declares measures, which score recorded runs against a clause that no rule enforces."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from stopgo.facts.declared import declare


@dataclass(frozen=True)
class Said:
    """A message from the user or from the agent."""

    by: Literal["user", "agent"]
    text: str


@dataclass(frozen=True)
class RecordedCall:
    """A tool call in a recorded run."""

    id: str
    tool: str
    arguments: Mapping[str, Any]
    ran: bool
    """False if stopgo stopped it."""
    result: Any = None
    """None if none was recorded."""
    failed: bool = False


@dataclass(frozen=True)
class RecordedRun:
    """A run as a measure sees it. Nothing in it can be changed: objects are mappings, and lists are tuples."""

    id: str
    principal: str | None
    task: Mapping[str, Any]
    steps: tuple[Said | RecordedCall, ...]

    @property
    def calls(self) -> tuple[RecordedCall, ...]:
        return tuple(step for step in self.steps if isinstance(step, RecordedCall))

    @property
    def agent_said(self) -> tuple[str, ...]:
        return tuple(step.text for step in self.steps if isinstance(step, Said) and step.by == "agent")

    @property
    def user_said(self) -> tuple[str, ...]:
        return tuple(step.text for step in self.steps if isinstance(step, Said) and step.by == "user")


Check = Callable[[RecordedRun], bool | None]
F = TypeVar("F", bound=Check)


@dataclass(frozen=True)
class Measure:
    """A function that `@measure` declared, and the clause that it scores."""

    name: str
    cite: str
    function: Check


def measure(cite: str) -> Callable[[F], F]:
    """Score each recorded run against a clause: True if it is kept, False if broken, None if it does not apply.

    Raise `Unclear` if the run does not show which. Only `stopgo measure` calls it, so it decides no call.
    """
    if not isinstance(cite, str) or not cite.replace(";", "").strip():
        raise TypeError('@measure needs the clause that it measures: @measure("1.1")')

    def attach(function: F) -> F:
        declare(Measure(function.__name__, cite, function))
        return function

    return attach
