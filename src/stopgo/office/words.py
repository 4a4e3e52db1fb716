"""Text as a list of words, so that case, accents, spacing, punctuation and emphasis make no difference."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from stopgo.core.errors import Unclear

MAX_CHARACTERS = 1_000_000
_WORD = re.compile(r"[^\W_]+")
_LETTER_AND_DIGIT = re.compile(r"(?<=[^\W\d]) ?(?=\d)|(?<=\d) ?(?=[^\W\d])")

Phrase = tuple[str, ...]


class Words:
    """A text, its words in lower case, and where each of them stands."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_CHARACTERS:
            raise Unclear(f"the text has over {MAX_CHARACTERS:,} characters")
        self.text = _as_shown(text)
        found = list(_WORD.finditer(self.text))
        self.words: Phrase = tuple(_folded(each[0]) for each in found)
        self.starts = [each.start() for each in found]
        self.ends = [each.end() for each in found]

    def find(self, phrase: Phrase, start: int = 0, end: int | None = None) -> Iterator[int]:
        """Each position at which the phrase stands whole."""
        last = (len(self.words) if end is None else end) - len(phrase)
        while phrase and start <= last:
            try:
                start = self.words.index(phrase[0], start, last + 1)
            except ValueError:
                return
            if self.words[start : start + len(phrase)] == phrase:
                yield start
            start += 1

    def holds(self, phrase: Phrase) -> bool:
        return next(self.find(phrase), None) is not None


def phrase_of(text: str) -> Phrase:
    return tuple(map(_folded, _WORD.findall(_as_shown(text))))


def respellings(name: Phrase) -> set[Phrase]:
    """The name with its letters and digits run together, and set apart: `M10` for `M-10`, and the other way."""
    text = " ".join(name)
    return {tuple(_LETTER_AND_DIGIT.sub(between, text).split()) for between in ("", " ")} - {name}


def expression(pattern: str) -> Any:
    """A policy's regular expression. RE2 runs it, so no text can make it slow. Raises ValueError."""
    from stopgo.parsers.detectors import compiled

    try:
        return compiled(pattern)
    except ValueError as error:
        raise ValueError(f"`{pattern}` is not a regular expression that RE2 takes: {error}") from None


def matches_of(pattern: str, text: str) -> list[str]:
    """Each match, or its first group."""
    compiled = expression(pattern)
    found = (match.group(min(compiled.groups, 1)) for match in compiled.finditer(_as_shown(text)))
    return [each for each in found if each]


def _folded(word: str) -> str:
    """In lower case, and without the accents that people often leave out of a Latin letter."""
    word = word.casefold()
    if word.isascii():
        return word
    bases = (unicodedata.normalize("NFD", letter)[0] for letter in word)
    return "".join(base if base.isascii() else letter for base, letter in zip(bases, word, strict=True))


def _as_shown(text: str) -> str:
    """Without what a reader cannot see, and with full-width letters as plain ones."""
    if text.isascii():
        return text
    normal = unicodedata.normalize("NFKC", text)
    return "".join(each for each in normal if unicodedata.category(each) not in ("Cf", "Cs"))
