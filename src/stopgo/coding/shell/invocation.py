"""The interface between the shell's walker and the code that knows a program."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from stopgo.coding.actions.edits import UNTOLD, Edit
from stopgo.coding.actions.files import absolute, normal
from stopgo.coding.actions.partial import ANY
from stopgo.coding.actions.programs import undetermined
from stopgo.coding.actions.types import Effect, Operation
from stopgo.coding.actions.urls import requests
from stopgo.coding.shell.options import UNFAMILIAR, Arguments, Syntax
from stopgo.coding.shell.scope import Ends, Scope, Value
from stopgo.coding.shell.state import ParseState, Streams


@dataclass
class Invocation:
    """One run of one program. The program's handler reads its arguments here, and reports its effects here."""

    state: ParseState
    program: str
    words: list[Value]
    """Its arguments."""
    arguments: Arguments
    scope: Scope
    streams: Streams
    start: Callable[[ParseState, list[Value], Scope, Streams], Ends]
    output: Value | None = None
    """What it prints, where that is known."""
    script_from: frozenset[str] = frozenset()
    sql: set[str] | None = field(default_factory=set)
    is_transparent: bool = False
    """It does nothing but run another command, so only that one is judged."""
    effects: set[Effect] = field(default_factory=set)
    branches: set[str] = field(default_factory=set)
    packages: set[str] = field(default_factory=set)
    sets_up_shell: bool = False
    """What it prints is meant for `eval`, and only sets variables and functions."""
    ends: Ends | None = None
    """The states that it leaves, if it changes what later commands do."""

    @property
    def operands(self) -> list[Value]:
        return self.arguments.operands

    def read(self, paths: Iterable[Value], *, recursive: bool = False, names_only: bool = False) -> None:
        for path in paths:
            if path.text != "-":
                files = self.state.files
                self.state.add(files.reads(path.text, self.scope.cwd, recursive=recursive, names_only=names_only))

    def write(
        self, paths: Iterable[Value], operation: Operation = "write", *, recursive: bool = False, edit: Edit = UNTOLD
    ) -> None:
        for path in paths:
            if path.text != "-" or operation != "write":
                files = self.state.files
                self.state.add(files.writes(path.text, self.scope.cwd, operation, recursive=recursive, edit=edit))

    def fetch(self, url: str, method: str = "GET") -> None:
        self.state.add(requests(url, method, self.state.files))

    def enter(self, folders: Iterable[Value]) -> None:
        for folder in folders:
            self.scope = replace(self.scope, cwd=normal(absolute(folder.text, self.scope.cwd)))

    def run(self, words: list[Value]) -> None:
        if words:
            self.start(self.state, words, self.scope, self._inner())

    def run_script(self, script: Value, scope: Scope | None = None) -> Ends:
        """Judge text as a shell line. A hole in it could be any command."""
        streams = replace(self._inner(), script_from=self.streams.script_from | script.sources)
        if ANY in script.text:
            self.run_unknown("the script is made as the line runs", streams.script_from)
        return self.state.run_text(script.text, scope or self.scope.for_child(), streams)

    def run_unknown(self, why: str, sources: frozenset[str] = frozenset()) -> None:
        self.state.add([undetermined(why, script_from=sources, wrappers=self._inner().wrappers)])

    def _inner(self) -> Streams:
        return replace(self.streams, wrappers=self.streams.wrappers | {self.program})


@dataclass(frozen=True)
class Program:
    """What is known of a program: the syntax of its options, and a handler that reports its effects."""

    syntax: Syntax = UNFAMILIAR
    effects: Callable[[Invocation], None] | None = None


def named(names: str, syntax: Syntax, effects: Callable[[Invocation], None] | None = None) -> dict[str, Program]:
    """Table entries that give each of the space-separated `names` the same `Program`."""
    return dict.fromkeys(names.split(), Program(syntax, effects))
