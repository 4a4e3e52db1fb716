"""What one line has been found to do so far, and what is left of its limits."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field

from stopgo.coding.actions.files import Files
from stopgo.coding.actions.types import SystemAction, WriteFile
from stopgo.coding.shell.limits import MAX_ACTIONS, MAX_EXPANDED, MAX_STEPS, MAX_WORDS, Unreadable
from stopgo.coding.shell.scanner import Budget
from stopgo.coding.shell.scope import Ends, Scope, Value
from stopgo.coding.shell.secrets import Stage
from stopgo.coding.shell.syntax import Function, Node
from stopgo.facts.actions import Missing

EVERY_VARIABLE = "*"


@dataclass(frozen=True)
class Streams:
    """A command's input and output, and the programs that it runs inside."""

    input: Value | None = None
    """None if nothing in the line feeds it."""
    output: list[Value] = field(default_factory=list)
    wrappers: frozenset[str] = frozenset()
    script_from: frozenset[str] = frozenset()
    remote: bool = False
    readers: tuple[Stage, ...] = ()
    """The later stages of the pipeline that its output goes into."""
    given_secret: bool = False
    """Its arguments hold a secret of the environment."""


class ParseState(ABC):
    """What the whole line has done so far. `Flow` implements the methods that walk its syntax tree."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self.budget = Budget()
        self.untracked: set[str] = set()
        """Variables that can change in ways that are not followed."""
        self.read_only: set[str] = set()
        self.locals: list[set[str]] = [set()]
        """The local variables of each function that is running."""
        self.jumps: list[Scope] = []
        """The states at `break`, `continue` and `return`."""
        self.consumers: list[tuple[Node, Scope]] = []
        """The `>(...)` substitutions of the current command, which will read its output."""
        self.search_altered = False
        """The line may have changed which program a name stands for."""
        self.has_moved_files = False
        self.checkouts: list[tuple[str, str]] = []
        """Each working tree and branch that the line has checked out so far, on any path through it."""
        self._actions: dict[object, SystemAction] = {}
        self._steps = self._characters = self._words = 0

    @abstractmethod
    def run_text(self, text: str, scope: Scope, streams: Streams) -> Ends: ...

    @abstractmethod
    def output_of(self, body: Node, scope: Scope, streams: Streams) -> Value: ...

    @abstractmethod
    def call(self, function: Function, words: list[Value], scope: Scope, streams: Streams) -> Ends: ...

    @property
    def actions(self) -> list[SystemAction]:
        return list(self._actions.values())

    def add(self, actions: Iterable[SystemAction]) -> None:
        for action in actions:
            self._actions.setdefault((type(action), *map(_hashable, vars(action).values())), action)
            self.has_moved_files |= isinstance(action, WriteFile) and action.operation not in ("write", "mkdir")
            if len(self._actions) > MAX_ACTIONS:
                raise Unreadable(f"the line does more than {MAX_ACTIONS} things")

    def await_output(self, body: Node, scope: Scope) -> None:
        self.consumers.append((body, scope))

    def is_untracked(self, name: str) -> bool:
        return name in self.untracked or EVERY_VARIABLE in self.untracked

    def step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise Unreadable(f"the line takes more than {MAX_STEPS:,} steps")

    def counted(self, value: Value) -> Value:
        """Count an expanded value against the line's limits, and return it."""
        self._characters += len(value.text)
        self._words += 1
        if self._characters > MAX_EXPANDED or self._words > MAX_WORDS:
            raise Unreadable("the line expands to too much text")
        return value


def _hashable(fact: object) -> object:
    if isinstance(fact, Missing):
        return None
    return frozenset(fact) if isinstance(fact, set) else fact
