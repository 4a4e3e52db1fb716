"""Addresses, amounts, days and times of day, as claims and calls spell them."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from stopgo.core.errors import Unclear
from stopgo.parsers import scales
from stopgo.parsers.money import money
from stopgo.parsers.scale_words import POWERS

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t(?:ember)?)?"
    r"|Oct(?:ober)?|(?:Nov|Dec)(?:ember)?)"
)
DAY = (
    rf"(?<![\w-])\d{{4}}-\d\d-\d\d(?![\d-])|\b{_MONTH}\.? \d\d?(?:st|nd|rd|th)?\b(?:,? \d{{4}}\b)?"
    rf"|\b\d\d?(?:st|nd|rd|th)? (?:of )?{_MONTH}\b(?:,? \d{{4}}\b)?|(?<![\w/])\d\d?/\d\d?(?:/\d{{4}}|/\d\d)?(?![\w/])"
)
TIME = r"(?<![\d:])\d\d?(?::\d\d(?::\d\d)?(?: ?[AaPp]\.?[Mm]\b)?| ?[AaPp]\.?[Mm]\b)"
AMOUNT = (
    r"[$€£¥] ?\d[\d,.]*(?<![,.])(?:[kKmM]\b)?|\b(?:USD|EUR|GBP) ?\d[\d,.]*(?<![,.])"
    r"|(?<!\d[,.])\b\d[\d,.]* ?(?:USD|EUR|GBP|dollars|euros)\b"
)
ADDRESS = r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}"
_OFFSET = re.compile(r"(?<=:\d\d:\d\d)(?:\.\d+)?[-+]\d\d:\d\d")
_NUMBER = re.compile(r"(?<![\w.:/-])-?\d[\d,]{0,18}(?:\.\d{1,18})?(?![\w:/-])")
_NEXT_WORD = re.compile(r"(?: ?(?:[-\u2013/]|to|or) ?[$€£¥]?\d[\d,.]*)? ?([^\W\d_]+)")
"""After an amount, or after the other end of the range that it begins."""


class Day(NamedTuple):
    """A date, whose year prose often leaves out."""

    month: int
    day: int
    year: int | None

    def may_be(self, other: "Day") -> bool:
        return self[:2] == other[:2] and (self.year == other.year or None in (self.year, other.year))


def days_in(text: str, *, day_first: bool = False) -> Iterator[Day]:
    for spelt in re.findall(DAY, text):
        numbers = [int(number) for number in re.findall(r"\d+", spelt)]
        if name := re.search(_MONTH, spelt):
            numbers.insert(0, _MONTHS.index(name[0][:3].lower()) + 1)
        elif "-" in spelt:
            numbers.append(numbers.pop(0))
        elif numbers[0] > 12 or (day_first and numbers[1] <= 12):
            numbers[:2] = numbers[1], numbers[0]
        year = numbers[2] if len(numbers) > 2 else None
        yield Day(numbers[0], numbers[1], year + 2000 if year is not None and year < 100 else year)


def times_in(text: str) -> Iterator[tuple[int, int]]:
    """Each hour and minute, on a clock of 24 hours."""
    for spelt in re.findall(TIME, _OFFSET.sub(" ", text)):
        hour, minute, *_ = (*map(int, re.findall(r"\d+", spelt)), 0)
        if half := re.search(r"[AaPp]", spelt):
            hour = hour % 12 + 12 * (half[0] in "Pp")
        yield hour, minute


def numbers_in(text: str) -> Iterator[Decimal]:
    return (Decimal(number.replace(",", "")) for number in _NUMBER.findall(text))


def amount_at(text: str, start: int, end: int) -> Decimal:
    """With the scale that stands beside it, as in "$5 lakh". Raises Unclear if a word there may be a scale."""
    before, after = text[max(0, start - scales.REACH) : start], text[end : end + scales.REACH]
    if word := scales.scale_before(before) or scales.fraction_before(before) or scales.scale_of_text(text):
        raise Unclear(f"{word!r} may scale the amount.")
    next_word = _NEXT_WORD.match(after)
    may_be_scaled = (
        after[:1].isalpha()
        or scales.scale_after(after)
        or scales.unknown_after(after, strict=False)
        or (next_word and is_scale(next_word[1]))
    )
    # Other words are left out, since `money` also refuses what is harmless here, such as a second currency.
    values = money(text[start:end] + (after if may_be_scaled else ""))
    if not values:
        raise Unclear(f"{text[start:end]!r} is no amount.")
    return values[0]


def is_scale(word: str) -> bool:
    return word.lower() in POWERS or scales.is_scale(word)
