"""Quick tests on a call's stored JSON that rule out most calls before any is decoded. They may pass too many."""

import re
from functools import lru_cache

from stopgo.report.prose.words import spellings_of
from stopgo.report.trail import TrailStep

_RUN_OF_ASCII = re.compile(r"[A-Za-z0-9]+")
_LIKE_A_NUMBER = re.compile(r"[\d.+-]+")
_EXPONENT = re.compile(rb"\de[-+]?\d+[,\]}]")


def may_have_text(step: TrailStep, text: str) -> bool:
    """False only if no string in the call or its result holds the text."""
    return _longest_run(text) in step.stored_json()


def may_have_token(step: TrailStep, token: str) -> bool:
    """False only if no value in the call or its result mentions the token."""
    needle, is_number = _needle_of(token)
    stored = step.stored_json()
    # A number that is stored with an exponent has other digits once it is written out.
    return needle in stored or (is_number and _EXPONENT.search(stored) is not None)


def may_have_stem(step: TrailStep, stems: frozenset[str]) -> bool:
    """False only if no word in the call or its result has one of the stems."""
    return any(map(step.stored_json().__contains__, _beginnings(stems)))


@lru_cache(maxsize=1024)
def _longest_run(text: str) -> bytes:
    """JSON escapes no ASCII letter or digit. Other letters have no lower case as bytes."""
    return max(_RUN_OF_ASCII.findall(text), key=len, default="").lower().encode()


@lru_cache(maxsize=1024)
def _needle_of(token: str) -> tuple[bytes, bool]:
    first = token.split()[0] if token.strip() else ""
    if re.fullmatch(r"(?i)[\d.+-]*e[\d+-]*", first):  # A tiny number is stored in full, and written with an exponent.
        return b"", True
    return _longest_run(first), _LIKE_A_NUMBER.fullmatch(first) is not None


@lru_cache(maxsize=1024)
def _beginnings(stems: frozenset[str]) -> list[bytes]:
    return [_longest_run(spelling) for stem in stems for spelling in spellings_of(stem)]
