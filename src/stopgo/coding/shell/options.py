"""Parses a program's arguments into flags, their values, and operands."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from stopgo.coding.shell.scope import Value


@dataclass(frozen=True)
class Syntax:
    """How one program reads its options."""

    valued: str = ""
    """The flags that take a value, with spaces between. One that ends in `?` takes it only when joined to it."""
    switches: str = ""
    """Long flags without a value, listed so that their abbreviations are recognised."""
    abbreviates: bool = True
    combines: bool | None = True
    """Whether `-ab` is `-a -b`. If that is not known, it counts both ways."""
    stops: bool = False
    """The first operand ends the options."""

    @cached_property
    def takes(self) -> dict[str, bool]:
        """For each flag with a value, whether it may be the next word."""
        return {flag.removesuffix("?"): not flag.endswith("?") for flag in self.valued.split()}

    def meanings(self, flag: str) -> list[str]:
        """The known flags that this one could abbreviate, or else the flag itself."""
        known = [*self.takes, *self.switches.split()]
        if flag in known or not self.abbreviates or not flag.startswith("--"):
            return [flag]
        return [name for name in known if name.startswith(flag)] or [flag]


UNFAMILIAR = Syntax(combines=None)


@dataclass
class Arguments:
    """A program's parsed arguments. Its methods take several flags in one string, such as "-r --recursive"."""

    flags: set[str] = field(default_factory=set)
    options: list[tuple[str, Value]] = field(default_factory=list)
    operands: list[Value] = field(default_factory=list)

    def has(self, flags: str) -> bool:
        return not self.flags.isdisjoint(flags.split())

    def values(self, flags: str) -> list[Value]:
        wanted = flags.split()
        return [value for flag, value in self.options if flag in wanted]

    def last(self, flags: str) -> Value | None:
        return next(reversed(self.values(flags)), None)


def parse(words: list[Value], syntax: Syntax) -> Arguments:
    parsed = Arguments()
    rest = iter(words)

    def note(flag: str, joined: Value | None) -> None:
        parsed.flags.add(flag)
        value = joined or (next(rest, None) if syntax.takes.get(flag) else None)
        if value:
            parsed.options.append((flag, value))

    for word in rest:
        text = word.text
        if text == "--":
            parsed.flags.add(text)
            parsed.operands += rest
        elif not text.startswith("-") or text == "-":
            parsed.operands += [word, *rest] if syntax.stops else [word]
        elif text.startswith("--") or not syntax.combines or text in syntax.takes:
            flag, equals, value = text.partition("=")
            first, *others = syntax.meanings(flag)
            note(first, word.having(value) if equals else None)
            parsed.flags.update(others)
            if syntax.combines is None and re.fullmatch(r"-[A-Za-z0-9]+", text):
                parsed.flags.update(f"-{letter}" for letter in text[1:])
        else:
            for index, letter in enumerate(text[1:], 2):
                is_valued = f"-{letter}" in syntax.takes
                note(f"-{letter}", word.having(text[index:]) if is_valued and text[index:] else None)
                if is_valued:
                    break
    return parsed
