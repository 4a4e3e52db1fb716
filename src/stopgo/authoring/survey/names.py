"""Turns headers, titles and file names into names that a rule can write, and into patterns for dated files."""

import calendar
import glob
import re
from collections.abc import Collection, Iterable
from itertools import chain, count

from stopgo.core.shapes import is_plain_name
from stopgo.office.words import phrase_of

MONTH = "|".join([*calendar.month_name[1:], *calendar.month_abbr[1:]])
ID_WORDS = frozenset({"id", "number", "no", "nr", "num", "ref", "reference", "code", "key", "sku"})
_CONTAINERS = frozenset(
    {"register", "master", "log", "tracker", "list", "roster", "queue", "history", "extract", "export", "sheet", "data"}
)
_STAMP = rf"(?:\d+|(?<![a-z])(?:{MONTH})(?![a-z]))"
_VARYING = re.compile(rf"({_STAMP}(?:[-_ .]*(?:[a-z](?=\d))?{_STAMP})*)", re.IGNORECASE)
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d")
_PERIOD = re.compile(rf"(?<![a-z])(?:(?:{MONTH})(?![a-z])|(?:fy|q|h|w|week)[-_ ]?\d)", re.IGNORECASE)
_ID_PREFIX = re.compile(r"(?<![A-Za-z])[A-Z]{1,3}-(?=\d)")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ASIDE = re.compile(r"\([^()]*\)")


def words_of(text: str) -> tuple[str, ...]:
    """`InvoiceDate` is two words, and `#` and `%` are words too."""
    return phrase_of(_HUMP.sub(" ", text).replace("#", " number ").replace("%", " percent "))


def nouns_of(text: str) -> list[str]:
    """What a title or a header is about: `invoice` for both `Invoices 2026` and `Invoice number`."""
    words = words_of(_VARYING.sub(" ", _ID_PREFIX.sub("", text)))
    return [_singular(word) for word in words if len(word) > 1 and word not in _CONTAINERS | ID_WORDS]


def field_names(header: str) -> list[Iterable[str]]:
    """The words that may name a column's field, with the shortest first."""
    return [words_of(_ASIDE.sub(" ", header)), words_of(header)]


def free_name(choices: Iterable[Iterable[str]], taken: Collection[str], fallback: str) -> str:
    """The first choice of words that makes a plain name and is not taken. Otherwise the fallback is added to it."""
    joined = ("_".join(filter(str.isascii, words)) for words in choices)
    names = [f"_{name}" if name[0].isdecimal() else name for name in joined if name]
    last = f"{names[0]}_{fallback}" if names else fallback
    tried = chain(names, [last], (f"{last}_{number}" for number in count(2)))
    return next(name for name in tried if is_plain_name(name) and name not in taken)


def is_dated(name: str) -> bool:
    return bool(_YEAR.search(name))


def is_a_period(name: str) -> bool:
    """Such as `April 2026`, `FY2026` or `Q1_2026`."""
    return is_dated(name) and bool(_PERIOD.search(name))


def file_family(path: str) -> str:
    """A pattern for the files that differ from this one only in their numbers and months."""
    parts = _VARYING.split(path)
    parts[::2] = map(glob.escape, parts[::2])
    # With the digit, `batch_summary.xlsx` is not taken for a batch.
    parts[1::2] = ["[0-9]*" if part[0].isdecimal() else "*" for part in parts[1::2]]
    return "".join(parts)


def sheet_family(title: str) -> str:
    return _VARYING.sub("*", title)


def _singular(word: str) -> str:
    if word.endswith("ies") and len(word) > 4:
        return f"{word[:-3]}y"
    if word.endswith(("sses", "ches", "xes")):
        return word[:-2]
    return word if word.endswith(("ss", "us", "is")) or len(word) < 3 else word.removesuffix("s")
