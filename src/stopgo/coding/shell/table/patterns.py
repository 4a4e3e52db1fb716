"""Matches a program's arguments against a pattern of the table, such as `compose down -v|--volumes`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import pairwise

from stopgo.coding.actions.partial import ANY, shown
from stopgo.coding.shell.options import UNFAMILIAR, Arguments, Syntax, parse
from stopgo.coding.shell.scope import Value

_ANY_OPERANDS = "..."
_END = "$"
_UNKNOWN = "UNKNOWN"
_PRODUCTION = "PRODUCTION"
_NAMES_PRODUCTION = re.compile(r"(?i)(?<![a-z])(?<!non-)(prod|production|prd)(?![a-z])")


@dataclass(frozen=True)
class Operand:
    """An argument that is not a flag."""

    text: str
    flag: str = ""
    """The unfamiliar flag just before it, whose value it may be."""


class Subject:
    """The arguments that patterns are matched against."""

    def __init__(self, words: list[Value], syntax: Syntax, known: Arguments | None = None) -> None:
        """`known` is the parse by a program's own handler, which is sure of what is an operand."""
        parsed = known or parse(words, syntax)
        self._words = words
        self.flags = parsed.flags
        self.options = [(flag, value.text) for flag, value in parsed.options]
        # One subcommand's `-f` takes a file, and another's is a switch.
        values = [value for _, value in parsed.options if value.text.startswith("-") and not known]
        self._possible_flags = parsed.flags | parse(values, UNFAMILIAR).flags
        unsure = {
            id(word): before.text
            for before, word in pairwise(words)
            if not known and before.text.startswith("-") and before.text != "--" and "=" not in before.text
        }
        self.operands = [Operand(word.text, unsure.get(id(word), "")) for word in parsed.operands]
        self.options += [(each.flag, each.text) for each in self.operands if each.flag]
        self._sure_flags = self.flags - {flag for flag, text in self.options if text.lower() in ("false", "0")}

    def may_match(self, patterns: Iterable[str]) -> bool:
        """True if any reading of the arguments matches. An unknown word could be the subcommand."""
        return any(self._matches(pattern, surely=False) for pattern in patterns)

    def surely_matches(self, patterns: Iterable[str]) -> bool:
        return any(self._matches(pattern, surely=True) for pattern in patterns)

    def after(self, pattern: str) -> list[Operand]:
        """The operands that follow a pattern's words, whatever its flags. Empty if they do not match."""
        tokens = [token for token in pattern.split() if not token.startswith(("-", "!-"))]
        return self.operands[min(self._ends(tokens, surely=False), default=len(self.operands)) :]

    def _matches(self, pattern: str, *, surely: bool) -> bool:
        tokens = pattern.split()
        if _PRODUCTION in tokens:
            tokens.remove(_PRODUCTION)
            if not any(_NAMES_PRODUCTION.search(word.text) for word in self._words):
                return False
        flags = [token for token in tokens if token.startswith(("-", "!-"))]
        for flag in flags:
            is_barred = flag.startswith("!")
            given = self._sure_flags if is_barred != surely else self._possible_flags
            if self._has(flag.removeprefix("!"), given) == is_barred:
                return False
        return bool(self._ends([token for token in tokens if token not in flags], surely=surely))

    def _has(self, token: str, flags: set[str]) -> bool:
        names, equals, value = token.partition("=")
        if not equals:
            return not flags.isdisjoint(names.split("|"))
        return any(flag in names.split("|") and _is(Operand(text), value, False) for flag, text in self.options)

    def _ends(self, tokens: list[str], *, surely: bool) -> set[int]:
        """Each number of operands that the tokens can use up."""
        operands = self.operands
        places = {0}
        is_anchored = True
        for token in tokens:
            if not places:
                break
            if token == _ANY_OPERANDS:
                places = set(range(min(places), len(operands) + 1))
                is_anchored = False
                continue
            for index in () if surely else range(min(places), len(operands)):
                if index in places and operands[index].flag:
                    places.add(index + 1)
            if token == _END:
                places &= {len(operands)}
            else:
                guesses = is_anchored and not surely
                places = {at + 1 for at in places if at < len(operands) and _is(operands[at], token, guesses)}
        return places


def _is(operand: Operand, token: str, guesses: bool) -> bool:
    if token == _UNKNOWN:
        return operand.text == ANY
    return fits(operand.text, token) or (guesses and operand.text == ANY and not operand.flag)


def fits(text: str, token: str) -> bool:
    """Whether the text is one of the token's alternatives, in any case."""
    text = shown(text[:4096]).lower()
    return any(fnmatchcase(text, choice) for choice in token.lower().split("|"))


def steps_after(words: list[Value], syntax: Syntax, pattern: str) -> list[Arguments] | None:
    """The flags before, between and after the pattern's words. The last step's operands are all that follows.

    A final flag in the pattern, such as `--`, passes over everything up to it and its value.
    None if the pattern does not match.
    """
    syntax = replace(syntax, stops=True)
    steps = [parse(words, syntax)]
    for token in pattern.split():
        rest = steps[-1].operands
        if token.startswith("-"):
            texts = [word.text for word in words]
            if token not in texts:
                return None
            end = texts.index(token) + bool(syntax.takes.get(token))
            return [parse(words[:end], replace(syntax, stops=False)), Arguments(operands=words[end + 1 :])]
        if not rest or not fits(rest[0].text, token):
            return None
        steps.append(parse(rest[1:], syntax))
    return steps
