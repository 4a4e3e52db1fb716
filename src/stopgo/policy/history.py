"""Finds which tools and actions a policy's Python asks `world.history` about, without running it."""

import ast

from stopgo.policy.folder import Folder

_HISTORY_METHODS = ("count", "total", "succeeded", "calls")


def history_subjects(folder: Folder) -> frozenset[str]:
    """The names that are passed to `world.history`. A name that is computed at run time is given as `*`."""
    subjects = set()
    for name in folder.files:
        if not name.endswith(".py"):
            continue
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
