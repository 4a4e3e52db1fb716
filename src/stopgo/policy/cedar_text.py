"""Parses rule files. Cedar does the parsing but reports no line numbers, so this module finds them."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import pairwise
from typing import Any, NamedTuple

import cedarpy

from stopgo.core.errors import did_you_mean
from stopgo.core.rules import Rule, condition, uses_in
from stopgo.core.shapes import RESERVED_WORDS, Path
from stopgo.core.text import visible
from stopgo.policy.problems import PolicyError, Problem

# Cedar's parser overflows the stack on deep nesting, so these are checked before it sees the text.
MAX_NESTING = 48
MAX_OPERATORS = 200
MAX_PATH = 64

ANNOTATIONS = ("id", "cite", "advice", "defer", "observe", "stakes", "per", "redact", "derived", "no_exit", "hand_to")
_TOKEN = re.compile(r'//[^\n]*|"(?:[^"\\]|\\.)*+"|\d+(?:\.\d+)?|\w+|&&|\|\||[=!<>]=|::|\S', re.DOTALL)
_OPERATORS = {"&&", "||", "+", "-", "*", "!", "if", "when", "unless"}


class Token(NamedTuple):
    """A piece of a rule's text, and its offset."""

    text: str
    start: int


def tokens_of(text: str) -> list[Token]:
    return [Token(found[0], found.start()) for found in _TOKEN.finditer(text) if not found[0].startswith("//")]


def parse_rules(file: str, text: str) -> tuple[list[Rule], list[Problem]]:
    """The file's rules, and a problem for each statement that does not parse."""
    rules: list[Rule] = []
    problems: list[Problem] = []
    line = 1
    counted = 0
    for tokens in _statements(tokens_of(text)):
        start = tokens[0].start
        last = tokens[-1]
        line += text.count("\n", counted, start)
        counted = start
        try:
            rules.append(_Statement(file, line, text[start : last.start + len(last.text)]).rule())
        except PolicyError as error:
            problems += error.problems
    return rules, problems


def problem_in(rule: Rule, message: str, near: str | None = None) -> Problem:
    """A problem at the line where the rule mentions `near`, or else at its `permit` or `forbid`."""
    tokens = tokens_of(rule.text)
    body = tokens[_effect_index(tokens) :]
    found = next((token for token in body if token.text in (near, f'"{near}"')), body[0])
    return Problem(rule.file, rule.line_at(found.start), message)


def _statements(tokens: list[Token]) -> Iterator[list[Token]]:
    start = 0
    for index, token in enumerate(tokens, 1):
        if token.text == ";" or index == len(tokens):
            yield tokens[start:index]
            start = index


def _effect_index(tokens: list[Token]) -> int:
    for index, token in enumerate(tokens):
        if token.text in ("permit", "forbid") and (index == 0 or tokens[index - 1].text != "@"):
            return index
    return 0


class _Statement:
    """The text of one rule, to be parsed or to have its mistake located."""

    def __init__(self, file: str, line: int, text: str) -> None:
        self._file = file
        self._line = line
        self._text = text
        self._tokens = tokens_of(text)

    def rule(self) -> Rule:
        self._check_limits()
        tree = self._parse()
        notes = tree.get("annotations", {})
        forbids = tree["effect"] == "forbid"
        self._check_annotations(notes, forbids)
        effect = self._tokens[_effect_index(self._tokens)].start
        scope = tree["action"]
        named = scope.get("entities", [scope["entity"]] if "entity" in scope else None)
        return Rule(
            id=notes.get("id") or f"{self._file}:{self._line}",
            forbids=forbids,
            tree=tree,
            text=self._text,
            as_permit="permit" + self._text[effect + len("forbid") :],
            uses=tuple(dict.fromkeys(uses_in(condition(tree)))),
            actions=None if named is None else frozenset(entity["id"] for entity in named),
            file=self._file,
            line=self._line,
            defers="defer" in notes,
            group=notes.get("defer") or notes.get("hand_to") or None,
            has_exit="no_exit" not in notes,
            observed="observe" in notes,
            cite=notes.get("cite"),
            advice=notes.get("advice"),
            stakes=self._stakes(notes["stakes"] or "") if "stakes" in notes else None,
            per=self._per(notes["per"] or "") if "per" in notes else None,
        )

    def _stakes(self, text: str) -> Decimal | Path:
        if re.fullmatch(r"\d{1,15}(\.\d+)?", text):
            return Decimal(text)
        if re.fullmatch(r"context(\.\w+)+", text):
            return tuple(text.split(".")[1:])
        fix = 'Write a number, `@stakes("5000")`, or where to find one, `@stakes("context.input.amount")`.'
        raise self._error(self._find("stakes"), f"The stakes cannot be read. {fix}")

    def _per(self, text: str) -> Path:
        path = tuple(text.removeprefix("context.").split("."))
        if not re.fullmatch(r"\w+(\.\w+)*", text) or path[0] in ("task", "now", "length"):
            fix = 'Write the path of a text fact or argument, as in `@per("invoice.id")`.'
            raise self._error(self._find("per"), f"`@per` names no fact of the call. {fix}")
        return path

    def _check_limits(self) -> None:
        depth = operators = steps = 0
        for token in self._tokens:
            if token.text in ("(", "[", "{"):
                depth += 1
            elif token.text in (")", "]", "}"):
                depth -= 1
            if token.text in _OPERATORS:
                operators += 1
            if token.text in _OPERATORS or token.text == ",":
                steps = 0
            elif token.text in (".", "["):
                steps += 1
            if depth > MAX_NESTING or steps > MAX_PATH:
                raise self._error(token, f"The rule is nested over {MAX_NESTING} levels deep. Simplify it.")
            if operators > MAX_OPERATORS:
                fix = "Split it, or test a list with [...].contains(value)."
                raise self._error(token, f"The rule has over {MAX_OPERATORS} operators. {fix}")

    def _parse(self) -> dict[str, Any]:
        try:
            parsed = json.loads(cedarpy.policies_to_json_str(self._text))
        except RecursionError:
            raise self._error(self._tokens[0], "The rule is nested too deep. Simplify it.") from None
        except ValueError as error:
            raise self._syntax_error(str(error)) from None
        if parsed["templates"]:
            raise self._error(self._find("?"), "A template (?principal, ?resource) never fires. Name the value.")
        tree: dict[str, Any] = parsed["staticPolicies"]["policy0"]
        return tree

    def _syntax_error(self, message: str) -> PolicyError:
        for token in self._tokens:
            if re.fullmatch(r"\d+\.\d+", token.text):
                compared = re.search(rf"{PATH}\s*{COMPARISON}\s*-?{re.escape(token.text)}", self._text)
                fix = decimal_comparison(compared[0]) if compared else f'decimal("{token.text}")'
                return self._error(token, f"Cedar has no fractions like {token.text}. Write `{fix}`.")
        for dot, token in pairwise(self._tokens):
            if dot.text == "." and token.text in RESERVED_WORDS:
                return self._error(
                    token, f'`{token.text}` is a reserved word. Write `["{token.text}"]` for `.{token.text}`.'
                )
        token = self._first_bad_token(message)
        hint = _HINTS.get(token.text, "")
        if message == "invalid token":
            message += f" `{visible(token.text[:20])}`"
        if "end of input" in message:
            hint = " Close each bracket, and end the rule with `;`."
        elif token.text in ("@", "permit", "forbid") and token.start:
            hint = " End the rule before it with `;`."
        return self._error(token, f"Cedar cannot parse this: {message}.{hint}")

    def _first_bad_token(self, message: str) -> Token:
        if "end of input" in message:
            return self._tokens[-1]
        if not message.startswith(("unexpected token", "invalid token")):
            quoted = re.search(r"[`']([^`']+)[`']|: (\w+)$", message)
            return self._find(quoted[1] or quoted[2] if quoted else "")
        # Binary search: the shortest prefix of the rule that fails in the same way ends at the bad token.
        low, high = 0, len(self._tokens) - 1
        while low < high:
            middle = (low + high) // 2
            token = self._tokens[middle]
            if _parse_error(self._text[: token.start + len(token.text)]) == message:
                high = middle
            else:
                low = middle + 1
        return self._tokens[low]

    def _check_annotations(self, notes: dict[str, str | None], forbids: bool) -> None:
        for name, value in notes.items():
            suggestion = did_you_mean(name, ANNOTATIONS)
            if name not in ANNOTATIONS and "Did you mean" in suggestion:
                raise self._error(self._find(name), f"`@{name}` would be ignored.{suggestion}")
            if name in ("defer", "observe") and not forbids:
                raise self._error(self._find(name), f"`@{name}` is for forbid rules. Write the case as a forbid.")
            if name == "per" and "defer" not in notes:
                raise self._error(self._find(name), "`@per` shares a ticket, so it needs `@defer`. Add that.")
            if name == "observe" and value:
                raise self._error(self._find(name), "`@observe` takes no value. Remove it to enforce the rule.")
            if name == "id" and (not value or value.startswith("stopgo:")):
                raise self._error(self._find(name), "`@id` needs a name that does not start with `stopgo:`.")

    def _find(self, text: str) -> Token:
        default = self._tokens[_effect_index(self._tokens)]
        return next((token for token in self._tokens if token.text == text), default)

    def _error(self, token: Token, message: str) -> PolicyError:
        return PolicyError(Problem(self._file, self._line + self._text.count("\n", 0, token.start), message))


def _parse_error(text: str) -> str | None:
    try:
        cedarpy.policies_to_json_str(text)
    except ValueError as error:
        return str(error)
    return None


_HINTS = {
    "=": " Compare with `==`.",
    "and": " Write `&&`.",
    "or": " Write `||`.",
    "'": ' Put strings in double quotes: "text".',
    "\u201c": ' Use straight double quotes: "text".',
    "#": " Start a comment with `//`.",
    "null": " A null counts as absent: test it with `has`.",
    "size": " The length of a list is `context.length.NAME`.",
}

PATH = r'context(?:\s*\.\s*\w+|\["(?:[^"\\]|\\.)*"\])+'
COMPARISON = r"(?:[<>=!]=|[<>])"
_METHODS = {">": "greaterThan", ">=": "greaterThanOrEqual", "<": "lessThan", "<=": "lessThanOrEqual"}
_MIRRORED = {">": "<", ">=": "<=", "<": ">", "<=": ">="}


def decimal_comparison(text: str) -> str:
    """Rewrite a comparison such as `context.x > 500` with the methods that Cedar needs for decimals."""
    found = re.fullmatch(rf"({PATH}|-?[\d.]+)\s*({COMPARISON})\s*(.+)", text, re.DOTALL)
    if not found:
        return text
    left, sign, right = found.groups()
    if not left.startswith("context"):
        left, sign, right = right, _MIRRORED.get(sign, sign), left
    if re.fullmatch(r"-?[\d.]+", right):
        right = f'decimal("{right if "." in right else right + ".0"}")'
    return f"{left}.{_METHODS[sign]}({right})" if sign in _METHODS else f"{left} {sign} {right}"
