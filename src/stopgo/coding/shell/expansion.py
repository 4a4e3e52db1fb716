"""Expands words into the values that a program would get: variables, substitutions, `~` and splitting."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from stopgo.coding.actions.partial import ANY, SOME, as_glob, is_known
from stopgo.coding.shell.braces import expand_braces
from stopgo.coding.shell.scope import UNKNOWN, Scope, Value, joined, sources_of
from stopgo.coding.shell.state import ParseState, Streams
from stopgo.coding.shell.syntax import Arithmetic, Parameter, Part, Substitution, Text, Word

PIPE = f"/dev/fd/{SOME}"
"""The name that `<(...)` gives."""
_NUMBERS = frozenset(["$", "?", "#", "!", "RANDOM", "SRANDOM", "PPID", "BASHPID", "UID", "EUID", "SECONDS", "LINENO"])
_MAX_TRIMMED = 512


@dataclass(frozen=True)
class Expander:
    """Expands words in one state of the shell."""

    state: ParseState
    scope: Scope
    streams: Streams

    def words(self, words: list[Word]) -> list[Value]:
        expanded = (each for word in words for each in expand_braces(word))
        return [value for word in expanded for value in self._fields(word)]

    def text(self, word: Word) -> Value:
        """One value, with no splitting and no globs, as in an assignment."""
        return self.state.counted(joined(map(self._value, self._with_home(word)), ""))

    def _fields(self, word: Word) -> Iterator[Value]:
        pieces: list[Value] = []
        for piece in self._pieces(word):
            if piece is not None:
                pieces.append(piece)
            elif pieces:
                text = "".join(each.text for each in pieces)
                splits = any(each.splits for each in pieces)
                yield self.state.counted(Value(text, sources_of(pieces), splits))
                pieces = []

    def _pieces(self, word: Word) -> Iterator[Value | None]:
        """The expanded parts of a word, with None after each field."""
        for part in self._with_home(word):
            if isinstance(part, Text):
                yield Value(part.text if part.quoted else as_glob(part.text))
            elif part == Parameter("@", True) and self.scope.arguments is not None:
                for index, argument in enumerate(self.scope.arguments[1:]):
                    if index:
                        yield None
                    yield argument
            elif isinstance(part, Arithmetic) or part.quoted:
                value = self._value(part)
                yield Value(value.text, value.sources, splits=part == Parameter("@", True))
            else:
                value = self._value(part)
                text = ANY if "IFS" in self.scope.variables else value.text
                for index, field in enumerate(re.split(r"[ \t\n]+", text)):
                    if index:
                        yield None
                    if field:
                        yield Value(as_glob(field), value.sources, splits=ANY in field)
        yield None

    def _with_home(self, word: Word) -> Word:
        first = word[0] if word else None
        if not isinstance(first, Text) or first.quoted:
            return word
        found = re.match(r"([A-Za-z_]\w*=)?~([\w.+-]*)(?=/|\Z)", first.text)
        if not found or (found.end() == len(first.text) and len(word) > 1):
            return word
        home = self.state.files.home
        folders = {"": self._variable("HOME").text, "+": self.scope.cwd, "-": self.scope.previous}
        folder = folders.get(found[2], home if found[2] == home.rpartition("/")[2] else ANY)
        return (Text(found[1] or "", False), Text(folder, True), Text(first.text[found.end() :], False), *word[1:])

    def _value(self, part: Part) -> Value:
        match part:
            case Text():
                return Value(part.text)
            case Arithmetic():
                self.text(part.expression)
                return Value(SOME)
            case Substitution(kind="$"):
                output = self._output_of(part)
                return Value(output.text.rstrip("\n"), output.sources)
            case Substitution(kind="<"):
                return Value(PIPE, self._output_of(part).sources)
            case Substitution():
                self.state.await_output(part.body, self.scope)
                return Value(PIPE)
            case Parameter():
                return self.state.counted(self._parameter(part))

    def _output_of(self, part: Substitution) -> Value:
        return self.state.output_of(part.body, self.scope, replace(self.streams, readers=()))

    def _parameter(self, part: Parameter) -> Value:
        value = self._variable(part.name)
        argument = self.text(part.argument) if part.argument else Value("")
        operator = part.operator.removeprefix(":")
        if operator == "=":
            self.state.untracked.add(part.name)
        if part.name and operator in ("", "?"):
            return value
        if operator in ("-", "=") and value.text.strip(ANY):
            return value
        is_plain = all(isinstance(each, Text) and not each.quoted for each in part.argument)
        if operator[:1] in ("#", "%") and is_plain and is_known(value.text) and len(value.text) <= _MAX_TRIMMED:
            return value.having(_trimmed(value.text, operator, argument.text))
        return Value(ANY, value.sources | argument.sources)

    def _variable(self, name: str) -> Value:
        scope = self.scope
        if self.state.is_untracked(name):
            return UNKNOWN
        if name in _NUMBERS:
            return Value(SOME)
        if name in scope.variables:
            return scope.variables[name]
        if scope.arguments is not None and name in ("@", "*"):
            return joined(scope.arguments[1:])
        if scope.arguments is not None and name.isdigit():
            return scope.arguments[int(name)] if int(name) < len(scope.arguments) else Value("")
        return Value({"HOME": self.state.files.home, "PWD": scope.cwd, "OLDPWD": scope.previous}.get(name, ANY))


def _trimmed(text: str, operator: str, pattern: str) -> str:
    """The value of `${text#pattern}`, or of its forms with `##`, `%` and `%%`."""
    if "[" in pattern or not is_known(pattern):
        return ANY
    lengths = range(len(text) + 1)
    for length in reversed(lengths) if len(operator) == 2 else lengths:
        cut = length if operator[0] == "#" else len(text) - length
        removed, kept = (text[:cut], text[cut:]) if operator[0] == "#" else (text[cut:], text[:cut])
        if fnmatchcase(removed, pattern):
            return kept
    return text
