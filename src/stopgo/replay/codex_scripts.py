"""Finds the tool calls in a script of Codex's code mode, where the model writes JavaScript that calls `tools.NAME`."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from stopgo.core import jsonio

_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|`(?:[^`\\]|\\.)*+`?"""
    r"|-?\d[\w.]*|[\w$]+|\S",
    re.DOTALL,
)
_ESCAPE = re.compile(r"\\(u\{[0-9a-fA-F]{1,5}\}|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}
_USE = re.compile(r"\btools\s*\.\s*([\w$]+)\s*\(")
_QUOTES = "\"'`"


class Use(NamedTuple):
    """One call in a script. The name is empty if the script computes it."""

    name: str
    argument: Any = None
    is_literal: bool = False


class _Computed(Exception):
    """Only running the script would give this value."""


def uses_in(script: str) -> Iterator[Use]:
    tokens = [token for token in _TOKEN.findall(script) if not token.startswith(("//", "/*"))] + [""] * 4
    constants = _constants(tokens)
    seen: Counter[str] = Counter()
    for index, token in enumerate(tokens):
        if token != "tools" or tokens[index + 1] == ":":
            continue
        dot, name, bracket = tokens[index + 1 : index + 4]
        if (dot, bracket) != (".", "("):
            yield Use("")
            continue
        seen[name] += 1
        try:
            value, end = ({}, index + 4) if tokens[index + 4] == ")" else _value(tokens, index + 4, constants)
        except _Computed:
            yield Use(name)
        else:
            yield Use(name, value, tokens[end] == ")")
    # A call inside `${...}`, or after a quote in a regular expression, was taken for text above.
    yield from map(Use, Counter(_USE.findall(script)) - seen)


def _constants(tokens: list[str]) -> dict[str, str]:
    """The texts that are declared with `const`, under a name that is declared once."""
    places = [index for index, token in enumerate(tokens) if token in ("const", "let", "var")]
    declared = Counter(tokens[index + 1] for index in places)
    constants = {}
    for index in places:
        keyword, name, equals, text, end = tokens[index : index + 5]
        if (keyword, equals, declared[name]) == ("const", "=", 1) and (end == ";" or end.isidentifier()):
            constants[name] = text
    return constants


def _value(tokens: list[str], index: int, constants: dict[str, str], depth: int = 0) -> tuple[Any, int]:
    """The literal that starts at this token, and the index after it."""
    token = tokens[index]
    if token not in ("{", "["):
        return _scalar(constants.get(token, token)), index + 1
    if depth > jsonio.MAX_DEPTH:
        raise _Computed
    closing = "}" if token == "{" else "]"
    members: dict[Any, Any] = {}
    index += 1
    while tokens[index] != closing:
        key: Any = len(members)
        if token == "{":
            key = tokens[index] if tokens[index].isidentifier() else str(_scalar(tokens[index]))
            index += 2 if tokens[index + 1] == ":" else 0
        members[key], index = _value(tokens, index, constants, depth + 1)
        if tokens[index] not in (",", closing):
            raise _Computed
        index += tokens[index] == ","
    return (members if token == "{" else list(members.values())), index + 1


def _scalar(token: str) -> Any:
    if len(token) > 1 and token[0] in _QUOTES and token[-1] == token[0]:
        if token[0] == "`" and "${" in _ESCAPE.sub("", token):
            raise _Computed
        text = _ESCAPE.sub(_unescaped, token[1:-1])
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # Joins the halves of a pair.
    try:
        return jsonio.loads(token)
    except jsonio.BadJson:
        raise _Computed from None


def _unescaped(found: re.Match[str]) -> str:
    code = found[1]
    return chr(int(code[1:].strip("{}"), 16)) if len(code) > 1 else _ESCAPED.get(code, code)
