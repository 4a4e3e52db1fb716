"""Reads words: quotes, expansions and the bodies of heredocs."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Self

from stopgo.coding.shell.escapes import unescape
from stopgo.coding.shell.limits import MAX_NESTING, MAX_TOKENS, Unreadable
from stopgo.coding.shell.syntax import Arithmetic, Parameter, Part, Redirect, Script, Substitution, Text, Word

WORD_ENDS = " \t\n;&|()<>"
_PLAIN = re.compile(r"""[^ \t\n;&|()<>\\'"`$\[\]{}]+|.""", re.DOTALL)
_PLAIN_IN_QUOTES = re.compile(r"""(?:[^\\"`$]+|\\[^\\"`$\n])++|.""", re.DOTALL)
_BLANKS = re.compile(r"(?:[ \t]|\\\n)*(?:#[^\n]*)?")
_PLAIN_IN_HEREDOC = re.compile(r"(?:[^\\`$]+|\\[^\\`$\n])++|.", re.DOTALL)
_CONTINUATIONS = re.compile(r"(?:\\\n)*")
_NAME = re.compile(r"[A-Za-z_](?:(?:\\\n)*[A-Za-z0-9_])*|[0-9@*#?$!-]")
_BRACED = re.compile(r"([A-Za-z_][A-Za-z0-9_]*|[0-9]{1,4}|[@*#?$!-])(:?[-=?+]|##?|%%?|(?=\}))")
_SINGLE = re.compile(r"'([^']*)'")
_ANSI = re.compile(r"'((?:[^'\\]|\\.)*+)'", re.DOTALL)
_BACKTICKS = re.compile(r"`((?:[^`\\]|\\.)*+)`", re.DOTALL)


@dataclass
class Budget:
    """The tokens and the nesting left for one line, shared with any script that is quoted inside it."""

    tokens: int = MAX_TOKENS
    depth: int = 0

    @contextmanager
    def nested(self) -> Iterator[None]:
        if self.depth >= MAX_NESTING:
            raise Unreadable(f"the line is nested more than {MAX_NESTING} deep")
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1

    def spend(self) -> None:
        self.tokens -= 1
        if self.tokens < 0:
            raise Unreadable(f"the line has more than {MAX_TOKENS:,} tokens")


@dataclass(frozen=True)
class _Heredoc:
    """A heredoc whose body starts after the next line break."""

    redirect: Redirect
    delimiter: str
    quoted: bool


class Scanner(ABC):
    """A position in the text, with the methods that read words from it."""

    def __init__(self, text: str, budget: Budget) -> None:
        self.text = text
        self.at = 0
        self.budget = budget
        self._heredocs: list[_Heredoc] = []

    @abstractmethod
    def script(self, *closers: str) -> Script:
        """The statements up to one of `closers`, or with none, to the end."""

    def sees(self, *texts: str) -> bool:
        return self.text.startswith(texts, self.at)

    def take(self, text: str) -> bool:
        found = self.sees(text)
        if found:
            self.at += len(text)
        return found

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def malformed(self) -> Unreadable:
        return Unreadable(f"the line does not parse at character {self.at + 1}")

    def skip_blanks(self) -> None:
        self.match(_BLANKS)

    def skip_lines(self) -> None:
        self.skip_blanks()
        while self.take("\n"):
            self.budget.spend()
            waiting, self._heredocs = self._heredocs, []
            for heredoc in waiting:
                self._heredoc_body(heredoc)
            self.skip_blanks()

    def word(self) -> Word:
        parts: list[Part] = []
        while self.at < len(self.text):
            if self.sees("<(", ">("):
                reads = self.sees("<")
                self.at += 2
                parts.append(Substitution(self._enclosed(), True, "<" if reads else ">"))
            elif self.text[self.at] in WORD_ENDS:
                break
            else:
                parts += self._unquoted()
        if not parts:
            raise self.malformed()
        return _joined(parts)

    def until(self, closer: str, opener: str = "") -> Word:
        """The parts up to a closing bracket, which is taken too."""
        parts: list[Part] = []
        depth = 0
        with self.budget.nested():
            while depth or not self.take(closer):
                if self.at >= len(self.text):
                    raise self.malformed()
                if self.text[self.at] == opener:
                    depth += 1
                elif self.text[self.at] == closer:
                    depth -= 1
                parts += self._unquoted()
        return _joined(parts)

    def arithmetic(self) -> Arithmetic | None:
        """`((...))`. Nothing is taken if the brackets turn out to be two subshells."""
        start = self.at
        heredocs = list(self._heredocs)
        if self.take("(("):
            expression = self.until(")", "(")
            if self.take(")"):
                return Arithmetic(self._seen_through_quotes(expression))
        self.at = start
        self._heredocs = heredocs
        return None

    def await_heredoc(self, redirect: Redirect) -> None:
        texts = [part for part in redirect.target if isinstance(part, Text)]
        if len(texts) != len(redirect.target):
            raise self.malformed()
        delimiter = "".join(part.text for part in texts)
        self._heredocs.append(_Heredoc(redirect, delimiter, any(part.quoted for part in texts)))
        redirect.target = ()

    def _unquoted(self) -> list[Part]:
        self.budget.spend()
        if self.take("\\\n"):
            return []
        if self.take("\\"):
            escaped = self.text[self.at : self.at + 1]
            self.at += len(escaped)
            return [Text(escaped or "\\", True)]
        if self.sees("'"):
            return [Text(self._required(_SINGLE)[1], True)]
        if self.take('"'):
            return self._quoted('"')
        if self.sees("$", "`"):
            return self._expansion(quoted=False)
        return [Text(self._required(_PLAIN)[0], False)]

    def _quoted(self, closer: str) -> list[Part]:
        """The inside of double quotes or, with no closer, of a heredoc."""
        parts: list[Part] = []
        while not (self.take(closer) if closer else self.at >= len(self.text)):
            self.budget.spend()
            if self.take("\\\n"):
                continue
            if self.sees("\\$", "\\`", "\\\\") or (closer and self.sees('\\"')):
                parts.append(Text(self.text[self.at + 1], True))
                self.at += 2
            elif self.sees("$", "`"):
                parts += self._expansion(quoted=True)
            else:
                parts.append(Text(self._required(_PLAIN_IN_QUOTES if closer else _PLAIN_IN_HEREDOC)[0], True))
        return parts or [Text("", True)]

    def _expansion(self, *, quoted: bool) -> list[Part]:
        if self.sees("`"):
            inner = re.sub(r'\\([$`\\"])' if quoted else r"\\([$`\\])", r"\1", self._required(_BACKTICKS)[1])
            return [Substitution(self._inner(inner).script(), quoted)]
        self.at += 1
        self.match(_CONTINUATIONS)
        if arithmetic := self.arithmetic():
            return [arithmetic]
        if self.take("("):
            return [Substitution(self._enclosed(), quoted)]
        if self.take("["):
            return [Arithmetic(self._seen_through_quotes(self.until("]", "[")))]
        if self.take("{"):
            if self.sees(" ", "\t", "\n", "|"):  # From bash 5.3, this runs commands.
                raise self.malformed()
            head = self.match(_BRACED)
            argument = self.until("}")
            name, operator = head.groups() if head else ("", "")
            return [Parameter(name, quoted, operator, self._seen_through_quotes(argument) if quoted else argument)]
        if name_found := self.match(_NAME):
            return [Parameter(name_found[0].replace("\\\n", ""), quoted)]
        if not quoted and self.sees("'"):
            return [Text(unescape(self._required(_ANSI)[1]).partition("\0")[0], True)]
        return [] if not quoted and self.sees('"') else [Text("$", quoted)]

    def _seen_through_quotes(self, word: Word) -> Word:
        """In arithmetic and in `"${...}"`, single quotes do not keep a substitution from running."""
        parts: list[Part] = []
        for part in word:
            if isinstance(part, Text) and part.quoted and re.search(r"\$\(.|`.", part.text, re.DOTALL):
                parts += self._inner(part.text)._quoted("")
            else:
                parts.append(part)
        return tuple(parts)

    def _enclosed(self) -> Script:
        outer, self._heredocs = self._heredocs, []
        body = self.script(")")
        if self._heredocs or not self.take(")"):
            raise self.malformed()
        self._heredocs = outer
        return body

    def _heredoc_body(self, heredoc: _Heredoc) -> None:
        lines = []
        while self.at < len(self.text):
            line = self._line()
            while not heredoc.quoted and (len(line) - len(line.rstrip("\\"))) % 2 and self.at < len(self.text):
                self.budget.spend()
                line = line[:-1] + self._line()
            line = line.lstrip("\t") if heredoc.redirect.operator == "<<-" else line
            if line == heredoc.delimiter:
                break
            if self.budget.depth > 1 and heredoc.delimiter and line.startswith(f"{heredoc.delimiter})"):
                raise self.malformed()  # Inside `$(...)`, versions of bash differ on whether this ends it.
            lines.append(f"{line}\n")
        body = "".join(lines)
        heredoc.redirect.target = (Text(body, True),) if heredoc.quoted else _joined(self._inner(body)._quoted(""))

    def _line(self) -> str:
        end = self.text.find("\n", self.at)
        end = len(self.text) if end < 0 else end
        line = self.text[self.at : end]
        self.at = min(end + 1, len(self.text))
        return line

    def _inner(self, text: str) -> Self:
        return type(self)(text, self.budget)

    def _required(self, pattern: re.Pattern[str]) -> re.Match[str]:
        if found := self.match(pattern):
            return found
        raise self.malformed()


def _joined(parts: list[Part]) -> Word:
    joined: list[Part] = []
    for quoted, group in groupby(parts, lambda part: part.quoted if isinstance(part, Text) else None):
        run = list(group)
        text = "".join(part.text for part in run if isinstance(part, Text))
        joined += run if quoted is None else [Text(text, quoted)]
    return tuple(joined)
