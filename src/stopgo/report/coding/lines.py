"""A shell line's commands in their order, each with what the line's status and output can say of it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from stopgo.coding.actions.files import Files
from stopgo.coding.actions.partial import from_outside
from stopgo.coding.actions.types import Exec, SystemAction, WriteFile
from stopgo.coding.shell import syntax
from stopgo.coding.shell.flow import Flow
from stopgo.coding.shell.limits import MAX_LENGTH, Unreadable
from stopgo.coding.shell.parser import Parser
from stopgo.coding.shell.scope import Ends, Scope
from stopgo.coding.shell.state import Streams
from stopgo.facts.place import Place

MAX_COMMANDS = 200

_HIDE_STATUS = {"xargs", "parallel", "watch", "find", "setsid", "script", "nodemon", "watchexec"}


@dataclass(frozen=True)
class LinePosition:
    """Where a command stands in its shell line."""

    decides: bool = False
    """If the line exits with 0, this command ran and did too."""
    awaited: bool = False
    """It is on the line's main path: not in the background, a branch or a substitution."""
    pipe: int = 0
    """The same for all stages of one pipeline."""
    stage: int = 0


@dataclass
class Command:
    """One program that a shell line runs."""

    run: Exec
    position: LinePosition
    source: int
    """The same for a program and those that it starts, such as `uv` and `pytest`."""
    writes_after: set[str] = field(default_factory=set)
    """The names of the files that the rest of the line changes."""


def fact(run: Exec, name: str) -> str:
    """Empty if the line does not tell."""
    value = vars(run)[name]
    return value if isinstance(value, str) else ""


def commands_in(line: str) -> list[Command]:
    """Empty if the line cannot be read to its end."""
    files = Files(Place(cwd="/workspace"))
    tracer = _Tracer(files)
    try:
        if len(line) <= MAX_LENGTH:
            tracer.run_text(from_outside(line), Scope(files.cwd), Streams())
    except (Unreadable, RecursionError):
        return []
    return tracer.commands if len(tracer.commands) <= MAX_COMMANDS else []


class _Parser(Parser):
    """The shell parser, changed to mark the commands that run in the background."""

    def _chain(self) -> syntax.Node:
        # The tree has no mark for the background. `!` hides a status just as well.
        node = super()._chain()
        return syntax.Negated(node) if self.sees("&") else node


class _Tracer(Flow):
    """Walks a shell line, and collects its commands with their positions."""

    def __init__(self, files: Files) -> None:
        super().__init__(files)
        self.commands: list[Command] = []
        self._here = LinePosition(decides=True, awaited=True)
        self._source = 0
        self._may_have_left = False
        self._positions: dict[int, LinePosition] = {}
        self._trees: list[syntax.Node] = []  # Kept, so that no id is used twice.

    def run_text(self, text: str, scope: Scope, streams: Streams) -> Ends:
        script = _Parser(text, self.budget).script()
        self._trees.append(script)
        self._positions[id(script)] = self._here
        with self.budget.nested():
            return self._run(script, [scope], streams)

    def add(self, actions: Iterable[SystemAction]) -> None:
        found = list(actions)
        super().add(found)
        for action in found:
            if isinstance(action, WriteFile):
                for command in self.commands:
                    command.writes_after.add(action.pattern.rpartition("/")[2])
            elif isinstance(action, Exec) and not action.determined:
                blank = Exec(**{**vars(action), "program": "", "line": "", "operands": set(), "flags": set()})
                self.commands.append(Command(blank, self._here, self._source))
            elif isinstance(action, Exec) and not any(
                (command.source, command.run.line) == (self._source, action.line) for command in self.commands[-4:]
            ):
                hidden = self._may_have_left or action.wrappers & _HIDE_STATUS or action.remote
                self.commands.append(Command(action, LinePosition() if hidden else self._here, self._source))

    def _run(self, node: syntax.Node, scopes: list[Scope], streams: Streams) -> Ends:
        outer = self._here, self._source
        self._here, self._source = self._positions.get(id(node), LinePosition()), id(node)
        self._positions.update((id(child), position) for child, position in _children(node, self._here))
        self._may_have_left |= _may_end_well(node)
        try:
            return super()._run(node, scopes, streams)
        finally:
            self._here, self._source = outer


def _children(node: syntax.Node, here: LinePosition) -> Iterable[tuple[syntax.Node, LinePosition]]:
    match node:
        case syntax.Script(statements):
            for child in statements:
                yield child, replace(here, decides=here.decides and child is statements[-1])
        case syntax.Subshell(body) | syntax.Redirected(body):
            yield body, here
        case syntax.Pipeline(stages):
            for stage, child in enumerate(stages):
                yield child, replace(here, decides=here.decides and child is stages[-1], pipe=id(node), stage=stage)
        case syntax.Chain(first, rest):
            links = [("&&", first), *rest]
            last_or = max((index for index, (operator, _) in enumerate(links) if operator == "||"), default=-1)
            for index, (operator, child) in enumerate(links):
                awaited = here.awaited and operator == "&&"
                yield child, replace(here, decides=here.decides and index > last_or, awaited=awaited)


def _may_end_well(node: syntax.Node) -> bool:
    """Whether the line could end with 0 here, whatever follows."""
    words = node.words if isinstance(node, syntax.Simple) else []
    texts = ["".join(part.text if isinstance(part, syntax.Text) else "?" for part in word) for word in words[:2]]
    if texts[:1] in (["exit"], ["return"]):
        return not (texts[1:] and texts[1].isdecimal() and texts[1].strip("0") and len(texts[1]) < 3)
    return texts[:1] in (["trap"], ["alias"]) or (texts[:1] == ["exec"] and len(texts) > 1)
