"""Routes turn calls into actions. Success tests say how a call ended."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from stopgo.core.patterns import Pattern
from stopgo.facts.declared import declare

F = TypeVar("F", bound=Callable[..., Any])
COMMIT = "files/commit"
"""The tool name under which a staged command's changes are judged."""
_MARK = "__stopgo_triggers__"


@dataclass(frozen=True)
class Trigger:
    """When a route runs: one `@route` line, with its filters and its renamed arguments."""

    tool: str
    """A name, or a pattern with `*`."""
    matching: Mapping[str, Pattern]
    renames: Mapping[str, str]
    files: str | None = None
    rows: str | None = None
    sheet: str | None = None
    key: str | Sequence[str] | None = None
    on_action: bool = False
    """`tool` names a built-in action, such as `Exec`, and the route runs for each one that a call carries."""

    @property
    def watches(self) -> bool:
        """Whether it runs for staged files or rows, and not for a tool's call."""
        return bool(self.files or self.rows)


@dataclass(frozen=True)
class SuccessTest:
    """A function that `@success_test` declared, to say how a tool's call ended."""

    tool: str
    function: Callable[[Any], bool | None]


def route(
    tool: str | type | None = None, *, matching: Mapping[str, str] | None = None, **options: Any
) -> Callable[[F], F]:
    """Run the function for each call of `tool`. It returns the actions that the call carries.

    Parameters take the arguments of the same name, or those that `options` rename them to. `world` takes
    the `World`, and `call` the whole `Call`. With `matching`, each regular expression must be found in
    its argument. Routes stack.

    Given `Exec`, `ReadFile`, `WriteFile` or `Fetch`, it runs for each such action of a call, from any tool.
    Its one parameter beside `world` and `call` takes the action.

    With no tool, it runs for staged changes: for each of the `files` that a pattern names, or for each row
    of the tables that `rows` names, by `sheet` and `key`. Columns then stand in the place of arguments.
    """
    patterns = {name: Pattern(pattern) for name, pattern in (matching or {}).items()}
    if isinstance(tool, str):
        trigger = Trigger(tool, patterns, options)
    elif isinstance(tool, type):
        if not tool.__module__.startswith("stopgo.coding.") or patterns or options:
            raise TypeError("@route takes one of Exec, ReadFile, WriteFile and Fetch, with no other argument")
        trigger = Trigger(tool.__name__, {}, {}, on_action=True)
    elif tool is None and isinstance(options.get("rows"), str) and "files" not in options:
        rows, sheet, key = (options.pop(name, None) for name in ("rows", "sheet", "key"))
        trigger = Trigger(COMMIT, patterns, options, rows=rows, sheet=sheet, key=key)
    elif tool is None and isinstance(options.get("files"), str) and len(options) == 1 and not patterns:
        trigger = Trigger(COMMIT, {}, {}, files=options["files"])
    else:
        raise TypeError('@route needs the name of a tool, rows="PATTERN", or only files="PATTERN"')

    def attach(function: F) -> F:
        setattr(function, _MARK, (trigger, *triggers_of(function)))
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
