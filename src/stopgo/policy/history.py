"""Finds which tools and actions a policy's Python asks `world.history` about, without running it."""

import ast

from stopgo.policy.folder import Folder

_HISTORY_METHODS = ("count", "total", "succeeded", "calls")


def history_subjects(folder: Folder, *, across_runs: bool = False) -> frozenset[str]:
    """The names that are passed to `world.history`. A name that is computed at run time is given as `*`.

    With `across_runs`, a question that is clearly about one run is left out.
    """
    subjects = set()
    for name in folder.files:
        if not name.endswith(".py"):
            continue
        tree = ast.parse(folder.text(name))
        classes = {node.name for node in ast.walk(tree) if isinstance(node, ast.ClassDef)}
        for node in ast.walk(tree):
            match node:
                case ast.Call(ast.Attribute(owner, method), arguments, keywords) if method in _HISTORY_METHODS:
                    if "history" in ast.unparse(owner) and not (across_runs and _is_about_one_run(method, keywords)):
                        subjects.add(_subject(arguments, classes))
    return frozenset(subjects)


def _is_about_one_run(method: str, keywords: list[ast.keyword]) -> bool:
    for keyword in keywords:
        if keyword.arg in ("across", None):
            return isinstance(keyword.value, ast.Constant) and keyword.value.value == "run"
    return method in ("succeeded", "calls")


def _subject(arguments: list[ast.expr], classes: set[str]) -> str:
    match arguments:
        case [ast.Constant(str(name)), *_]:
            return name
        case [ast.Name(name), *_] if name in classes:
            return name
    return "*"
