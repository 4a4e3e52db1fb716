"""The plainest destructive calls in code that stands on the line, as after `python -c`. Nothing else of it is read."""

import ast
import posixpath
import re
import warnings
from collections.abc import Iterator

from stopgo.coding.actions.partial import from_outside, is_known, shown
from stopgo.coding.shell.invocation import Invocation
from stopgo.coding.shell.scope import Value

MAX_CODE = 20_000

_EMPTIES_TABLES = re.compile(
    r"\.objects\.all\(\)\.delete\(\)|\.drop_all\(|\.(delete_all|destroy_all)\b|::truncate\(|\.dropDatabase\("
    r"|\.deleteMany\((\{\s*\})?\)"
)
_REMOVES_TREE = re.compile(r"""\b(?:rmSync|rmdirSync|removeSync|rm_rf|rm_r)[( ]\s*["']([^"'\n]+)["']\s*(?![\s+])""")
_HINT = re.compile(r"rmtree|remove|unlink|delete|drop_all")
_KEEPS_PATH = ("Path", "str", "abspath", "resolve", "join")


def read_code(run: Invocation, code: Value, language: str) -> None:
    if len(code.text) > MAX_CODE:
        return
    if language == "python":
        _python(run, code.text)
        return
    if _EMPTIES_TABLES.search(code.text):
        run.effects.add("destroys_data")
    run.write(map(Value, _REMOVES_TREE.findall(code.text)), "delete", recursive=True)


def _python(run: Invocation, code: str) -> None:
    for call in _calls(code) if _HINT.search(code) else ():
        name = _name(call)
        if name in ("delete", "drop_all") and _EMPTIES_TABLES.search(ast.unparse(call.func) + "()"):
            run.effects.add("destroys_data")
        elif name == "rmtree" or ast.unparse(call.func) in ("os.remove", "os.unlink"):
            path = _path(call.args[0], run.state.files.home) if call.args else None
            run.write([Value(path)] if path else [], "delete", recursive=name == "rmtree")


def _calls(code: str) -> Iterator[ast.Call]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code if is_known(code) else shown(code))
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        return
    yield from (node for node in ast.walk(tree) if isinstance(node, ast.Call))


def _name(call: ast.Call) -> str:
    return getattr(call.func, "attr", "") or getattr(call.func, "id", "")


def _path(node: ast.expr, home: str) -> str | None:
    """The path that an expression of literals gives."""
    match node:
        case ast.Constant(value=str(text)):
            return from_outside(text)
        case ast.BinOp(op=ast.Div()):
            parts = [node.left, node.right]
        case ast.Call() if _name(node) == "home":
            return home
        case ast.Call() if _name(node) in ("expanduser", *_KEEPS_PATH):
            parts = node.args or ([node.func.value] if isinstance(node.func, ast.Attribute) else [])
        case _:
            return None
    found = [piece for part in parts if (piece := _path(part, home))]
    if not found or len(found) < len(parts):
        return None
    path = posixpath.join(*found)
    is_expanded = isinstance(node, ast.Call) and _name(node) == "expanduser" and f"{path}/".startswith("~/")
    return home + path[1:] if is_expanded else path
