"""Python's regular expressions, searched in linear time wherever RE2 can express them.

RE2 and Python differ on `\\w`, `\\b`, `$` and letter case, and a route that silently stopped matching would let calls
through. So Python parses the pattern and decides which characters each part accepts. Characters that the pattern
cannot tell apart form a class. RE2 only runs the automaton, over a text in which each character is replaced by the
code of its class.
"""

import re
from collections.abc import Callable
from functools import cached_property, lru_cache
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

_FIRST_CODE = 0x100
_ONE_CHARACTER = ("LITERAL", "NOT_LITERAL", "IN", "ANY")
_TYPE_FLAGS = re.ASCII | re.UNICODE

_Class = tuple[str, tuple[bool, ...]]
"""How a character looks to `\\b`, `^` and `$`, and which of the pattern's sets hold it."""


class _NeedsBacktracking(Exception):
    """The pattern looks around, refers back, or is too large for RE2."""


class Pattern:
    """A regular expression to find in other people's text. Raises `re.error` if it is not one."""

    def __init__(self, pattern: str | re.Pattern[str]) -> None:
        self._python = re.compile(pattern)
        self.pattern = self._python.pattern
        self._sets: list[re.Pattern[str]] = []
        self._word = re.compile(r"\w", self._python.flags & _TYPE_FLAGS)
        self._class_of = lru_cache(maxsize=4096)(self._classify)
        self._automaton = lru_cache(maxsize=64)(self._compile)

    @property
    def is_linear(self) -> bool:
        return self._template is not None

    def search(self, text: str) -> bool:
        if self._template is None:
            return self._python.search(text) is not None
        found = {character: self._class_of(character) for character in set(text)}
        classes = tuple(sorted(set(found.values())))
        # Each character becomes three: its code, between two copies of what RE2's `\b`, `^` and `$` should see.
        spelt = {each: each[0] + chr(_FIRST_CODE + code) + each[0] for code, each in enumerate(classes)}
        coded = text.translate({ord(character): spelt[each] for character, each in found.items()})
        return self._automaton(classes)(coded) is not None

    @cached_property
    def _template(self) -> str | None:
        """The pattern in RE2's syntax, with `%(n)s` for its nth set of characters."""
        try:
            parsed = _parser.parse(self.pattern, self._python.flags)
            template = rf"(?s)\A(?:...)*?(?:{self._translate(parsed, self._python.flags)})"
            _re2(template % dict.fromkeys(map(str, range(len(self._sets))), "(?:.[a-z].)"))
        except _NeedsBacktracking:
            return None
        return template

    def _translate(self, parsed: Any, flags: int) -> str:
        parts = []
        for operator, value in parsed:
            name = str(operator)
            if name in _ONE_CHARACTER:
                parts.append(f"%({len(self._sets)})s")
                self._sets.append(_compile_one(operator, value, flags))
            elif name == "BRANCH":
                parts.append("(?:" + "|".join(self._translate(option, flags) for option in value[1]) + ")")
            elif name == "SUBPATTERN" and not value[1] & _TYPE_FLAGS:
                _, added, removed, inner = value
                parts.append(f"(?:{self._translate(inner, (flags | added) & ~removed)})")
            elif name in ("MAX_REPEAT", "MIN_REPEAT"):
                least, most, inner = value
                upper = "" if most == _parser.MAXREPEAT else most
                parts.append(f"(?:{self._translate(inner, flags)}){{{least},{upper}}}")
            elif name == "AT":
                parts.append(_anchor(str(value), multiline=bool(flags & re.MULTILINE)))
            else:
                raise _NeedsBacktracking
        return "".join(parts)

    def _classify(self, character: str) -> _Class:
        if character == "\n":
            edge = "\n"
        elif self._word.match(character):
            edge = "w"
        else:
            edge = " "
        return edge, tuple(each.match(character) is not None for each in self._sets)

    def _compile(self, classes: tuple[_Class, ...]) -> Callable[[str], object]:
        sets = {}
        for index in range(len(self._sets)):
            codes = "".join(chr(_FIRST_CODE + code) for code, (_, held) in enumerate(classes) if held[index])
            sets[str(index)] = f"(?:.[{codes or '!'}].)"  # No code is `!`, so an empty set matches nothing.
        return _re2((self._template or "") % sets)


@lru_cache(maxsize=1024)
def pattern_for(text: str) -> Pattern:
    return Pattern(text)


def _compile_one(operator: Any, value: Any, flags: int) -> re.Pattern[str]:
    state = _parser.State()
    state.flags = flags
    compiled: re.Pattern[str] = _compiler.compile(_parser.SubPattern(state, [(operator, value)]), flags)
    return compiled


def _anchor(name: str, *, multiline: bool) -> str:
    return {
        "AT_BEGINNING": "(?m:^)" if multiline else r"\A",
        "AT_BEGINNING_STRING": r"\A",
        "AT_END": "(?m:$)" if multiline else r"(?:\n.\n)?\z",
        "AT_END_STRING": r"\z",
        "AT_BOUNDARY": r"\b",
        "AT_NON_BOUNDARY": r"\B",
    }[name]


def _re2(expression: str) -> Callable[[str], object]:
    import re2  # type: ignore[import-untyped]

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.max_mem = 64 << 20
    try:
        search: Callable[[str], object] = re2.compile(expression, options).search
    except re2.error:
        raise _NeedsBacktracking from None
    return search
