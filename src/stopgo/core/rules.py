"""A parsed Cedar rule, and what its syntax tree reads."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any, Literal

from msgspec import Struct

from stopgo.core.shapes import Path
from stopgo.core.values import Action

Expr = dict[str, Any]
"""An expression in Cedar's JSON form."""


class Use(Struct, frozen=True):
    """A rule's use of something in `context`."""

    path: Path
    how: Literal["value", "has", "isEmpty"]


class Rule(Struct, frozen=True):
    """One `permit` or `forbid` statement, with its annotations and its place in the policy."""

    id: str
    forbids: bool
    tree: dict[str, Any]
    """The whole rule in Cedar's JSON form."""
    text: str
    as_permit: str
    """The rule's text with `permit` as its effect, so that Cedar reports every rule that matches."""
    uses: tuple[Use, ...]
    actions: frozenset[str] | None
    """The actions that its scope names. None is every action."""
    file: str = ""
    line: int = 1
    defers: bool = False
    group: str | None = None
    observed: bool = False
    cite: str | None = None
    quote: str | None = None
    advice: str | None = None
    stakes: Decimal | Path | None = None
    """The value that ranks its tickets for review: a number, or the path of one in `context`."""
    per: Path | None = None
    """The path of a text in `context`. The calls that this rule defers with the same text share one ticket."""

    has_exit: bool = True
    """For a duty: whether the agent may hand it over to the reviewers of `group`."""

    @property
    def needs(self) -> tuple[Use, ...]:
        """Everything in `context` that must be gathered for the rule: what its conditions and annotations read."""
        noted = (Use(path, "value") for path in (self.stakes, self.per) if isinstance(path, tuple))
        return (*self.uses, *noted)

    def shared_value(self, action: Action) -> str | None:
        """The action's text at `per`. None if it is unknown, absent or blank, and then it shares nothing."""
        if self.per is None or self.per[0] in action.unknown:
            return None
        value: Any = action.facts
        for name in self.per:
            value = value.get(name) if isinstance(value, dict) else None
        return value if isinstance(value, str) and value.strip() else None

    @property
    def is_declared(self) -> bool:
        """Whether a declaration in stopgo.toml gave it."""
        return self.file.endswith(".toml")

    def line_at(self, offset: int) -> int:
        """The file's line for a place in `text`. All of a declared rule is at the line of its declaration."""
        return self.line if self.is_declared else self.line + self.text.count("\n", 0, offset)

    def covers(self, action: str) -> bool:
        return self.actions is None or action in self.actions


def operator(expr: Expr) -> tuple[str, Any]:
    """The expression's operator, and its operands."""
    return next(iter(expr.items()))


def path_of(expr: Expr) -> Path | None:
    """For `context.a.b`, the path `("a", "b")`. None for an expression of any other form."""
    names: list[str] = []
    while "." in expr:
        names.append(expr["."]["attr"])
        expr = expr["."]["left"]
    return tuple(reversed(names)) if expr.get("Var") == "context" else None


def children(expr: Expr) -> list[Expr]:
    name, body = operator(expr)
    if name in ("Value", "Var", "Slot"):
        return []
    if isinstance(body, list):
        return body
    if name == "Record":
        return list(body.values())
    return [body[key] for key in ("if", "then", "else", "left", "right", "arg", "in") if key in body]


def walk(expr: Expr) -> Iterator[Expr]:
    stack = [expr]
    while stack:
        node = stack.pop()
        yield node
        stack.extend(reversed(children(node)))


def uses_in(expr: Expr) -> Iterator[Use]:
    name, body = operator(expr)
    if (path := path_of(expr)) is not None:
        yield Use(path, "value")
    elif name == "has" and (path := path_of(body["left"])) is not None:
        names = body["attr"] if isinstance(body["attr"], list) else [body["attr"]]
        yield Use((*path, *names), "has")
    elif name == "isEmpty" and (path := path_of(body["arg"])) is not None:
        yield Use(path, "isEmpty")
    else:
        for child in children(expr):
            yield from uses_in(child)


def condition(tree: dict[str, Any]) -> Expr:
    """All of a rule's `when` and `unless` clauses as one expression."""
    result: Expr = {"Value": True}
    for clause in tree["conditions"]:
        body = clause["body"] if clause["kind"] == "when" else {"!": {"arg": clause["body"]}}
        result = {"&&": {"left": result, "right": body}}
    return result
