"""Tell whether a text mentions a whole token: an id, an address, a phrase or a number."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Literal

from stopgo.core.errors import Unclear
from stopgo.parsers import scales
from stopgo.parsers.currencies import SYMBOL
from stopgo.parsers.markup import Rendered
from stopgo.parsers.money import money

__all__ = ["mentions"]

_CONNECTORS = "-._@+%\u2010\u2011"
_DIGIT_SEPARATORS = ",'\u2019/:\xa0\u2007\u2009\u202f"
_APOSTROPHES = "'\u2019"
_TYPOGRAPHIC = str.maketrans("\u2019\u2010\u2011", "'--")
_DASHES = str.maketrans("\u2012\u2013\u2212", "---")
_REACH = 32  # How far around a match its context is read.

_WORD = re.compile(r"[^\W_]+")
_NUMBER = re.compile(
    r"(?P<digits>(?<![\w/:#])(?<!\w-)\d{1,3}(?: \d{3}(?!\d))++(?:[.,]\d++)?"
    r"|(?:(?<![\w.])\.)?\d++(?:[.,'\u2019\xa0\u2007\u2009\u202f]\d++)*+)"
    r"(?P<scale>(?i:k|mm?|mn|bn?|\s(?:k|bn|mio|hundred|thousand|lakhs?|crores?|[mb]illions?|trillion))\b)?"
)
_MINUS = re.compile(r"(?:(?<![\w€-])[-\u2013]|\u2212)(?:[A-Z]{0,3}[$£¥\u20a0-\u20c0] ?|[A-Z]{3} )?$")
_EURO_BEFORE = re.compile(r"(?i)(?:€|\beur)\s?-?$")
_EURO_AFTER = re.compile(r"(?i)\s?(?:€|eur(?:os?)?\b)")


def mentions(text: str, token: str | int | Decimal, *, case_sensitive: bool = False) -> bool:
    """Whether `token` stands in `text` on its own, not as a part of a longer one. Numbers match by value."""
    if not isinstance(text, str):
        raise TypeError(f"mentions() reads a str, not {type(text).__name__}.")
    if isinstance(token, bool) or not isinstance(token, str | int | Decimal):
        raise TypeError(f"mentions() looks for a str, an int or a Decimal, not {type(token).__name__}.")
    if not isinstance(token, str):
        return _mentions_value(text, Decimal(token))
    if all(char.isspace() or _is_invisible(char) for char in token):
        raise Unclear("The token to look for is empty, so it is in every text or in none. Give a value.")
    text, token = _comparable(text, case_sensitive), _comparable(token, case_sensitive)
    if _stands_in(text, token):
        return True
    shown = Rendered(text).text.translate(_DASHES)
    return shown != text and _stands_in(shown, token)


def search_terms(value: str | int | Decimal) -> set[str]:
    """A text can mention the value only if its `index_terms` hold all of these."""
    if isinstance(value, str):
        return set(_WORD.findall(_comparable(value, False)))
    return {f"#{_significant_digits(Decimal(value))}"}


def index_terms(text: str) -> set[str]:
    """The words of a text, and the significant digits of its numbers."""
    plain = _comparable(text, False)
    numbers = (re.sub(r"\D", "", found["digits"]).strip("0") for found in _NUMBER.finditer(text))
    return {*_WORD.findall(plain), *_WORD.findall(Rendered(plain).text), *(f"#{digits}" for digits in numbers)}


def _stands_in(text: str, token: str) -> bool:
    pattern = re.compile(r"\s++".join(re.escape(word) for word in token.split()))
    position = 0
    while found := pattern.search(text, position):
        if _is_whole(found[0], *_context(found)):
            return True
        position = found.start() + 1
    return False


def _comparable(text: str, case_sensitive: bool) -> str:
    # The Kelvin sign would fold to an ASCII k; another letter keeps it a look-alike.
    text = unicodedata.normalize("NFC", text.replace("\u212a", "\u0138")).translate(_TYPOGRAPHIC)
    return text if case_sensitive else text.lower()


def _context(found: re.Match[str]) -> tuple[str, str]:
    start, end = found.span()
    return found.string[max(0, start - _REACH) : start], found.string[end : end + _REACH]


def _is_invisible(char: str) -> bool:
    return unicodedata.category(char) == "Cf"


def _is_word(char: str) -> bool:
    return char.isalnum() or (char != "" and unicodedata.category(char) in ("Mn", "Mc"))


def _is_whole(token: str, before: str, after: str) -> bool:
    is_number = not any(char.isalpha() for char in token)
    if is_number and token[0].isdigit() and re.search(r"(?<![\w.])\.$", before):
        return False  # 5 is not in ".5"
    if re.match(rf"(?i)[{_APOSTROPHES}]s(?![\w@-]|\.\w)", after):
        after = ""  # A possessive.
    return not (_runs_on(token[0], before[::-1], token, is_number) or _runs_on(token[-1], after, token, is_number))


def _runs_on(edge: str, outward: str, token: str, is_number: bool) -> bool:
    """Whether the text beyond one edge of a match, read away from it, continues the same token."""
    if not _is_word(edge) and edge not in _CONNECTORS:
        return False
    outward = "".join(char for char in outward if not _is_invisible(char))
    if is_number and outward[1:2].isdigit() and outward[0] in _DIGIT_SEPARATORS:
        return True
    if outward[1:2].isalpha() and outward[0] in _APOSTROPHES:
        return True
    rest = outward.lstrip(_CONNECTORS)
    link = outward[: len(outward) - len(rest)]
    is_prose = link == "..." or (link == "--" and not re.search(r"@|\.[^\W\d]", token))
    return (_is_word(rest[:1]) and not is_prose) or len(link) == _REACH


def _mentions_value(text: str, value: Decimal) -> bool:
    if not value.is_finite():
        raise Unclear(f"{value} is not a number that a text can mention. Give a finite value.")
    doubtful = None
    wanted = _significant_digits(value)
    for found in _NUMBER.finditer(text):
        for reading, is_certain in _readings(found):
            if _significant_digits(reading) != wanted:
                continue
            is_scaled = _may_be_scaled(found)
            if reading == value and is_certain and not is_scaled:
                return True
            if reading == value or (is_scaled and abs(value) > abs(reading)):
                doubtful = doubtful or found[0][:_REACH]
    if doubtful:
        raise Unclear(f"{doubtful!r} may mean {value} or another number. Write it like 1,234.56 or -1,234.56.")
    return False


def _significant_digits(number: Decimal) -> str:
    """The significant digits of a number, which stay the same when it is scaled by a power of ten."""
    return "".join(map(str, number.as_tuple().digits)).strip("0")


def _may_be_scaled(found: re.Match[str]) -> bool:
    """Whether a scale may follow the number. After a currency sign, any short unknown word may abbreviate one."""
    before, after = _context(found)
    word = scales.scale_after(after)
    if word and word.lower() != "miles":
        return True
    return bool(re.search(rf"{SYMBOL} ?$", before) and scales.unknown_after(after, strict=False))


def _readings(found: re.Match[str]) -> Iterator[tuple[Decimal, bool]]:
    """What a number in the text can mean, and whether it can mean nothing else."""
    before, after = _context(found)
    is_euro = bool(_EURO_BEFORE.search(before) or _EURO_AFTER.match(after))
    if (code := re.search(r"\b[A-Z]{3}$", before)) and _is_currency(code[0]):
        before = f"{before} "
    if (code := re.match(r"[A-Z]{3}\b", after)) and _is_currency(code[0]):
        after = f" {after}"
    if not _is_whole(found["digits"], before, after):
        return
    is_negative = bool(_MINUS.search(before))
    in_parentheses = re.search(r"\(\W?$", before) and after.startswith(")")
    for size, is_certain in _sizes(found["digits"], found["scale"] or "", is_euro):
        yield size.copy_negate() if is_negative else size, is_certain
        if in_parentheses and not is_negative:
            yield size.copy_negate(), False


def _sizes(digits: str, scale: str, is_euro: bool) -> Iterator[tuple[Decimal, bool]]:
    with_point, with_comma = _cell(digits + scale, "."), _cell(digits + scale, ",")
    # "100 200" is as likely two numbers as one; "1 234,56" and "1 234 €" are one.
    may_be_list = " " in digits and "," not in digits and not is_euro
    if with_point and with_comma and with_point != with_comma:
        yield with_point[0], not is_euro
        if is_euro or "." in digits:
            yield with_comma[0], False
    elif sizes := with_point or with_comma:
        yield sizes[0], not may_be_list
    if may_be_list or not (with_point or with_comma):
        pieces = re.split(r"[,\s]", digits)
        if len(pieces) > 1:
            yield from ((size, False) for piece in pieces for size in _cell(piece, "."))


def _cell(number: str, decimal_mark: Literal[".", ","]) -> list[Decimal]:
    if number.isascii() and number.isdigit():
        return [Decimal(number)]
    with suppress(Unclear):
        return money(number, decimal_mark=decimal_mark)
    return []


def _is_currency(code: str) -> bool:
    return bool(money(f"{code} 1"))
