"""The tree of a shell line."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Text:
    """Literal text in a word."""

    text: str
    quoted: bool


@dataclass(frozen=True)
class Parameter:
    """`$name`, or `${name OPERATOR argument}`. The name is empty for forms that are not followed."""

    name: str
    quoted: bool
    operator: str = ""
    argument: Word = ()


@dataclass(frozen=True)
class Substitution:
    """`$(...)` or backticks, `<(...)`, or `>(...)`."""

    body: Script
    quoted: bool
    kind: Literal["$", "<", ">"] = "$"


@dataclass(frozen=True)
class Arithmetic:
    """`$((...))`."""

    expression: Word


Part = Text | Parameter | Substitution | Arithmetic
Word = tuple[Part, ...]


@dataclass
class Redirect:
    """A redirect such as `2> file`, or a heredoc."""

    descriptor: str
    operator: str
    target: Word
    """For a heredoc its body, filled in when the line ends."""


@dataclass(frozen=True)
class Assignment:
    """`name=value`, or `name+=value`."""

    name: str
    value: Word
    appends: bool = False


@dataclass(frozen=True)
class Simple:
    """One command, with the assignments before it."""

    assignments: list[Assignment]
    words: list[Word]


@dataclass(frozen=True)
class Redirected:
    """A command with its redirects."""

    body: Node
    redirects: list[Redirect]


@dataclass(frozen=True)
class Pipeline:
    """Commands joined by `|`."""

    stages: list[Node]


@dataclass(frozen=True)
class Negated:
    """`! command`."""

    body: Node


@dataclass(frozen=True)
class Chain:
    """Commands joined by `&&` and `||`."""

    first: Node
    rest: list[tuple[str, Node]]


@dataclass(frozen=True)
class Script:
    """Statements that run one after another."""

    statements: list[Node]


@dataclass(frozen=True)
class Subshell:
    """Commands whose changes to the shell's state do not last, as in `(...)` and with `&`."""

    body: Node


@dataclass(frozen=True)
class If:
    """`if`, with a condition and a body for it and for each `elif`."""

    branches: list[tuple[Node, Node]]
    otherwise: Node


@dataclass(frozen=True)
class While:
    """`while`, `until`, or an arithmetic `for`."""

    condition: Node
    body: Node


@dataclass(frozen=True)
class For:
    """`for name in words`, or `select`."""

    name: str
    words: list[Word]
    body: Node


@dataclass(frozen=True)
class Case:
    """`case`. The word and all the patterns are in `subject`, since any body may run."""

    subject: Test
    bodies: list[Node]
    falls_through: bool


@dataclass(frozen=True)
class Test:
    """Words that are expanded and not run, as in `[[ ]]` and `(( ))`."""

    words: list[Word]


@dataclass(frozen=True, eq=False)
class Function:
    """A function's definition."""

    name: str
    body: Node


Node = Simple | Redirected | Pipeline | Negated | Chain | Script | Subshell | If | While | For | Case | Test | Function
