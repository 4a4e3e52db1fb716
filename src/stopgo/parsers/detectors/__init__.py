"""Finds secrets, card numbers, IBANs, national ids and a policy's own patterns in text, in linear time."""

import math
import re
import time
import unicodedata
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import starmap
from types import MappingProxyType
from typing import Any, NamedTuple

from stopgo.core.errors import Unknown
from stopgo.parsers.detectors.accounts import cards, ibans
from stopgo.parsers.detectors.identities import national_ids
from stopgo.parsers.detectors.keys import secrets
from stopgo.parsers.markup import Rendered

_FINDERS = {"secret": secrets, "card": cards, "iban": ibans, "national_id": national_ids}
KINDS = tuple(_FINDERS)
_NONE: Mapping[str, str] = MappingProxyType({})
_SHORTEST = 8
_SURROGATE = re.compile("[\ud800-\udfff]")
_WIDE = re.compile(r"[^\x00-\x7f]")
# In JSON text, the `n` of `\n` would otherwise join the word that follows.
_ESCAPE = re.compile(r"\\[nrt]")


class Span(NamedTuple):
    """The position and kind of one match."""

    start: int
    end: int
    kind: str


def detect(text: str, patterns: Mapping[str, str] = _NONE) -> set[str]:
    """The kinds that the text holds. `patterns` maps further kinds to regular expressions."""
    return {kind for kind, found in _searches(text, patterns) if next(found, None)}


def spans(text: str, patterns: Mapping[str, str] = _NONE, *, name: str = "", deadline: float = math.inf) -> list[Span]:
    """The matches, in order. They may overlap. `name` is the field that holds the text, such as `password`."""
    every = set()
    for kind, found in _searches(text, patterns, name):
        for place in found:
            # One search is linear, but a pattern can make each of its many matches read to the end.
            if time.monotonic() > deadline:
                raise Unknown("searching it took too long")
            every.add(Span(*place, kind))
    return sorted(every)


@lru_cache(maxsize=1024)
def compiled(pattern: str) -> Any:
    """Compiles a policy's pattern. Raises ValueError if RE2 rejects it."""
    import re2  # type: ignore[import-untyped]

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        why = error.args[0]
        raise ValueError(why.decode(errors="replace") if isinstance(why, bytes) else why) from None


def _searches(
    text: str, patterns: Mapping[str, str], name: str = ""
) -> Iterator[tuple[str, Iterator[tuple[int, int]]]]:
    if len(text) >= _SHORTEST:
        yield from _built_in(text, name)
        rendered = Rendered(text)
        if rendered.text != text:
            for kind, found in _built_in(rendered.text, name):
                yield kind, starmap(rendered.source_span, found)
    whole = _SURROGATE.sub("\ufffd", text) if patterns else text
    for kind, pattern in patterns.items():
        yield kind, (found.span() for found in compiled(pattern).finditer(whole) if found.end() > found.start())


def _built_in(text: str, name: str) -> Iterator[tuple[str, Iterator[tuple[int, int]]]]:
    folded = text if text.isascii() else _WIDE.sub(lambda found: _folded(found[0]), text)
    lead = f'{name}: "' if name else ""
    folded = lead + _ESCAPE.sub("  ", folded)
    shift = len(lead)
    for kind, find in _FINDERS.items():
        yield kind, ((max(start - shift, 0), end - shift) for start, end in find(folded) if end > shift)


@lru_cache(maxsize=8192)
def _folded(character: str) -> str:
    """Maps any script's digits, spaces and dashes, and full-width forms, to ASCII. Offsets do not change."""
    category = unicodedata.category(character)
    if category == "Nd":
        return str(unicodedata.decimal(character))
    if category in ("Zs", "Cf"):
        return " "
    if category == "Pd" or character == "\u2212":
        return "-"
    return chr(ord(character) - 0xFEE0) if "\uff01" <= character <= "\uff5e" else character
