"""The tree of a shell line."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Text:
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
    body: Script
    quoted: bool
    kind: Literal["$", "<", ">"] = "$"


@dataclass(frozen=True)
class Arithmetic:
    expression: Word


Part = Text | Parameter | Substitution | Arithmetic
Word = tuple[Part, ...]


@dataclass
class Redirect:
    descriptor: str
    operator: str
    target: Word
    """For a heredoc its body, filled in when the line ends."""


@dataclass(frozen=True)
class Assignment:
    name: str
    value: Word
    appends: bool = False


@dataclass(frozen=True)
class Simple:
    assignments: list[Assignment]
    words: list[Word]


@dataclass(frozen=True)
class Redirected:
    body: Node
    redirects: list[Redirect]


@dataclass(frozen=True)
class Pipeline:
    stages: list[Node]


@dataclass(frozen=True)
class Negated:
    body: Node


@dataclass(frozen=True)
class Chain:
    """Commands joined by `&&` and `||`."""

    first: Node
    rest: list[tuple[str, Node]]


@dataclass(frozen=True)
class Script:
    statements: list[Node]


@dataclass(frozen=True)
class Subshell:
    body: Node


@dataclass(frozen=True)
class If:
    branches: list[tuple[Node, Node]]
    otherwise: Node


@dataclass(frozen=True)
class While:
    condition: Node
    body: Node


@dataclass(frozen=True)
class For:
    name: str
    words: list[Word]
    body: Node


@dataclass(frozen=True)
class Case:
    subject: Test
    bodies: list[Node]
    falls_through: bool


@dataclass(frozen=True)
class Test:
    """Words that are expanded and not run, as in `[[ ]]` and `(( ))`."""

    words: list[Word]


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    body: Node


Node = Simple | Redirected | Pipeline | Negated | Chain | Script | Subshell | If | While | For | Case | Test | Function
