"""What is known of the shell's state at one point of a line."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from stopgo.coding.actions.partial import ANY
from stopgo.coding.shell.syntax import Function

MAX_STATES = 8


@dataclass(frozen=True)
class Value:
    """A word, a variable's value or a stream."""

    text: str
    sources: frozenset[str] = frozenset()
    """The programs whose output went into it."""
    splits: bool = False
    """It may turn out to be several words, or none."""
    is_file: bool = False
    """It is the content of a file, which is not inspected, just as a script file is not."""

    def having(self, text: str) -> Self:
        return replace(self, text=text)


UNKNOWN = Value(ANY)


def sources_of(values: Iterable[Value]) -> frozenset[str]:
    return frozenset(source for value in values for source in value.sources)


def joined(values: Iterable[Value], separator: str = " ") -> Value:
    values = list(values)
    return Value(separator.join(value.text for value in values), sources_of(values))


@dataclass(frozen=True)
class Head:
    """The branches that may be checked out in one working tree."""

    branches: frozenset[str] = frozenset()
    seen: int = 0
    """How many of the line's checkouts this takes account of. With none, the branch at the start counts too."""


@dataclass(frozen=True)
class Scope:
    """One state that the shell could be in: its folder, variables and functions."""

    cwd: str
    variables: Mapping[str, Value] = field(default_factory=dict)
    """The variables that the line has set."""
    exported: frozenset[str] = frozenset()
    arguments: tuple[Value, ...] | None = None
    """`$0`, `$1` and so on, if known."""
    functions: Mapping[str, tuple[Function | None, ...]] = field(default_factory=dict)
    """The functions that each name may stand for. None means that it may not be a function."""
    previous: str = ANY
    pushed: tuple[str, ...] = ()
    heads: Mapping[str, Head] = field(default_factory=dict)
    """For each working tree in which the line has checked out a branch."""

    def with_variables(self, values: Mapping[str, Value], *, export: bool = False) -> Self:
        exported = self.exported.union(values) if export else self.exported
        return replace(self, variables={**self.variables, **values}, exported=exported)

    def for_child(self) -> Self:
        """A variable that was not exported here may have been before the line, so its value is unknown."""
        variables = {name: value if name in self.exported else UNKNOWN for name, value in self.variables.items()}
        functions = {name: (*options, None) for name, options in self.functions.items()}
        return replace(self, variables=variables, arguments=None, functions=functions, pushed=())


@dataclass(frozen=True)
class Ends:
    """The states that a command can leave, by its exit status."""

    succeeded: list[Scope]
    failed: list[Scope]

    @classmethod
    def either(cls, scopes: list[Scope]) -> Self:
        return cls(scopes, scopes)

    @classmethod
    def of(cls, several: list[Self]) -> Self:
        succeeded = distinct(scope for ends in several for scope in ends.succeeded)
        return cls(succeeded, distinct(scope for ends in several for scope in ends.failed))

    @property
    def all(self) -> list[Scope]:
        return distinct([*self.succeeded, *self.failed])


def distinct(scopes: Iterable[Scope]) -> list[Scope]:
    """The states without duplicates. Too many are merged into one, to bound the work."""
    found: list[Scope] = []
    for scope in scopes:
        if scope not in found:
            found.append(scope)
    return found if len(found) <= MAX_STATES else [merged(found)]


def merged(scopes: list[Scope]) -> Scope:
    """One state that covers them all: whatever they disagree on is unknown."""
    first = scopes[0]
    variables = {}
    for name in {name for scope in scopes for name in scope.variables}:
        values = {scope.variables.get(name, UNKNOWN) for scope in scopes}
        variables[name] = values.pop() if len(values) == 1 else Value(ANY, sources_of(values))
    functions = {
        name: tuple(dict.fromkeys(option for scope in scopes for option in scope.functions.get(name, (None,))))
        for name in {name for scope in scopes for name in scope.functions}
    }
    heads = {}
    for top in {top for scope in scopes for top in scope.heads}:
        known = [scope.heads.get(top, Head()) for scope in scopes]
        heads[top] = Head(frozenset().union(*(each.branches for each in known)), min(each.seen for each in known))
    return Scope(
        first.cwd if all(scope.cwd == first.cwd for scope in scopes) else ANY,
        variables,
        frozenset(name for scope in scopes for name in scope.exported),
        first.arguments if all(scope.arguments == first.arguments for scope in scopes) else None,
        functions,
        heads=heads,
    )
