"""Which of a tool's arguments the policy reads. Only those are held to the tool's schema.

A server may accept more than its schema says, such as "12" for a number. That is its own business,
unless a rule, a route or a total depends on the value.
"""

import ast
import inspect
from collections.abc import Iterator
from typing import TYPE_CHECKING

from stopgo.core.context import Wanted, wanted_by
from stopgo.core.rules import Use
from stopgo.core.shapes import Path
from stopgo.policy.folder import Folder
from stopgo.policy.tools import matches

if TYPE_CHECKING:
    from stopgo.policy.compiled import Policy

_HISTORY_METHODS = ("count", "total", "succeeded", "calls")
_ALL: Path = ()


def arguments_read(policy: "Policy", tool: str) -> Wanted:
    """The arguments as a tree of names, in which None stands for all that lies below."""
    paths = [*_read_by_routes(policy, tool), *_read_from_history(policy, tool)]
    return wanted_by([*_read_by_rules(policy, tool), *(Use(path, "value") for path in paths)])


def _read_by_rules(policy: "Policy", tool: str) -> Iterator[Use]:
    # Nothing in an observed rule may change a verdict.
    for rule in (rule for rule in policy.rules_for(tool) if not rule.observed):
        stakes = [Use(rule.stakes, "value")] if isinstance(rule.stakes, tuple) else []
        for use in (*rule.uses, *stakes):
            if use.path[:1] in ((), ("input",), ("length",)):
                yield Use(use.path[1:], use.how)


def _read_by_routes(policy: "Policy", tool: str) -> Iterator[Path]:
    settings = policy.settings_for(tool)
    for name in (settings.shell, settings.file, *(settings.destination or ()), *(settings.target or ())):
        if name:
            yield (name.partition(".")[0],)
    for route, trigger in policy.routes_for(tool):
        if route.is_builtin:  # It checks the types of what it reads.
            continue
        if "call" in route.parameters or trigger.watches:
            yield _ALL
        yield from ((name,) for name in route.arguments_read(trigger))
    for postcondition in policy.postconditions_for(tool):
        yield from ((name,) for name in inspect.signature(postcondition.function).parameters)


def _read_from_history(policy: "Policy", tool: str) -> Iterator[Path]:
    """What later calls will read of this one."""
    for kind in policy.actions.values():
        for running in kind.running.values():
            if running.after == tool:
                yield from ((name,) for name in running.by)
        for duty in kind.unmatched.values():
            if duty.each == tool:
                yield from ((name,) for name in (*duty.by, *duty.when))
            if duty.needs == tool:
                yield from ((name,) for name in (*duty.by.values(), *duty.where))
    if any(matches(pattern, tool) for pattern in policy.history_subjects - policy.actions.keys()):
        yield _ALL


def history_subjects(folder: Folder) -> frozenset[str]:
    """The tools and actions that the policy's Python asks `world.history` about. `*` if that is computed."""
    subjects = set()
    for name in (name for name in folder.files if name.endswith(".py")):
        tree = ast.parse(folder.text(name))
        classes = {node.name for node in ast.walk(tree) if isinstance(node, ast.ClassDef)}
        for node in ast.walk(tree):
            match node:
                case ast.Call(ast.Attribute(owner, method), arguments) if method in _HISTORY_METHODS:
                    if "history" in ast.unparse(owner):
                        subjects.add(_subject(arguments, classes))
    return frozenset(subjects)


def _subject(arguments: list[ast.expr], classes: set[str]) -> str:
    match arguments:
        case [ast.Constant(str(name)), *_]:
            return name
        case [ast.Name(name), *_] if name in classes:
            return name
    return "*"
