"""The values that a claim names: ids, addresses, amounts, dates, quoted text and names."""

import re
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

from stopgo.core.errors import Unclear
from stopgo.parsers import scales
from stopgo.parsers.currencies import MARK
from stopgo.parsers.money import money
from stopgo.parsers.scale_words import POWERS

Day = tuple[int, int]
"""A month and a day, since prose often leaves the year out."""

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t(?:ember)?)?"
    r"|Oct(?:ober)?|(?:Nov|Dec)(?:ember)?)"
)
_DATE = re.compile(
    rf"\b\d{{4}}-(\d\d)-(\d\d)(?!\d)|\b{_MONTH}\.? (\d\d?)(?:st|nd|rd|th)?\b(?:,? \d{{4}})?"
    rf"|\b(\d\d?)(?:st|nd|rd|th)? (?:of )?{_MONTH}\b(?:,? \d{{4}})?"
)
_ADDRESS = re.compile(r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}")
_AMOUNT = re.compile(
    r"[$€£¥] ?\d[\d,.]*(?<![,.])(?:[kKmM]\b)?|\b(?:USD|EUR|GBP) ?\d[\d,.]*(?<![,.])"
    r"|(?<!\d[,.])\b\d[\d,.]* ?(?:USD|EUR|GBP|dollars|euros)\b"
)
_WORD_AFTER_NUMBER = re.compile(r"\d ?([^\W\d_]+)")
_NEXT_WORD = re.compile(r"(?: ?(?:[-\u2013/]|to|or) ?[$€£¥]?\d[\d,.]*)? ?([^\W\d_]+)")
"""After an amount, or after the other end of the range that it begins."""
_SPELT = re.compile(r"(?i)\b(?:hundred|thousand|million|[a-z]+ (?:dollars|euros|pounds|cents|bucks))\b")
_SHORT_ID = re.compile(r"\d{1,4}[A-Z]")
"""A seat, a flat or a room."""
_TOKEN = re.compile(r"#?[\w][\w./-]*(?<![./-])")
_MEASURE = re.compile(r"(?i)[\d.]+(?:-[\d.]+)?(?:st|nd|rd|th|s|am|pm|x|k|[a-z]{1,3}|-[a-z-]+)?")
_QUOTE = re.compile(r"[\"`'\u201c](_+\.?)[\"`'\u201d]")
_NAME = re.compile(
    r"(?<=[\w,] )(?!(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day)[A-Z][a-zA-Z]+(?: (?:& )?[A-Z][a-zA-Z]+)*"
)
COUNTS = {"both": 2, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "eight": 8, "nine": 9}


@dataclass(frozen=True)
class Amount:
    """A sum of money in a claim."""

    value: Decimal
    each: bool
    """It is said to be for one of several."""


@dataclass(frozen=True)
class Mentioned:
    """All the values that one claim names."""

    ids: tuple[str, ...]
    addresses: tuple[str, ...]
    amounts: tuple[Amount, ...]
    days: tuple[Day, ...]
    quotes: tuple[str, ...]
    names: tuple[str, ...]
    numbers: tuple[Decimal, ...]
    """Those that stand with no unit, and so may be ids or amounts."""
    count: int | None
    unread: bool
    """An amount in it can be read in more than one way, or is spelt out."""


def mentioned_in(text: str, bare: str) -> Mentioned:
    amounts, unread = [], bool(_SPELT.search(bare))
    for found in _AMOUNT.finditer(text):
        each = bool(re.match(r"\s*(each|per\b|apiece|/)", text[found.end() :]))
        try:
            amounts += [Amount(value, each) for value in _values_of(found)]
        except Unclear:
            unread = True
    rest = _DATE.sub(" ", _AMOUNT.sub(" ", _ADDRESS.sub(" ", text)))
    rest = re.sub(r"\b\d\d?:\d\d(:\d\d)?( ?[AaPp][Mm])?", " ", rest)
    # An amount such as "5 lakh USD" is not found above, and must not pass for no amount at all.
    unread = unread or (MARK.search(rest) is not None and any(map(_is_scale, _WORD_AFTER_NUMBER.findall(rest))))
    tokens = _TOKEN.findall(rest)
    numbers = []
    for token in tokens:
        with suppress(ArithmeticError):
            numbers += [Decimal(token)] if re.fullmatch(r"\d{3,4}|\d+\.\d\d", token) else []
    counted = re.search(rf"(?i)\b(both|all ({'|'.join(COUNTS)}|\d))\b", bare)
    word = (counted[2] or counted[1]).lower() if counted else None
    return Mentioned(
        ids=tuple(dict.fromkeys(token.removeprefix("#") for token in tokens if _is_id(token))),
        addresses=tuple(_ADDRESS.findall(text)),
        amounts=tuple(amounts),
        days=tuple(days_in(text)),
        quotes=tuple(text[slice(*found.span(1))].strip(" .,") for found in _QUOTE.finditer(bare)),
        names=tuple(_NAME.findall(re.sub(r"\S*[\d_@]\S*|\b[AP]M\b", "-", _DATE.sub("-", bare)))),
        numbers=tuple(numbers),
        count=None if word is None else COUNTS.get(word) or int(word),
        unread=unread,
    )


def _values_of(amount: re.Match[str]) -> list[Decimal]:
    """With the scale that stands beside it, as in "$5 lakh". Raises Unclear if a word there may be a scale."""
    text, (start, end) = amount.string, amount.span()
    before, after = text[max(0, start - scales.REACH) : start], text[end : end + scales.REACH]
    if word := scales.scale_before(before) or scales.fraction_before(before) or scales.scale_of_text(text):
        raise Unclear(f"{word!r} may scale the amount.")
    next_word = _NEXT_WORD.match(after)
    may_be_scaled = (
        after[:1].isalpha()
        or scales.scale_after(after)
        or scales.unknown_after(after, strict=False)
        or (next_word and _is_scale(next_word[1]))
    )
    # Other words are left out, since `money` also refuses what is harmless here, such as a second currency.
    return money(amount[0] + after)[:1] if may_be_scaled else money(amount[0])


def _is_scale(word: str) -> bool:
    return word.lower() in POWERS or scales.is_scale(word)


def days_in(text: str) -> list[Day]:
    days = []
    for found in _DATE.finditer(text):
        name = found[3] or found[6]
        days.append(
            (_MONTHS.index(name[:3].lower()) + 1 if name else int(found[1]), int(found[2] or found[4] or found[5]))
        )
    return days


def shape_of(identifier: str) -> str:
    """Ids of one kind look alike: `W123` and `W456`, or `AB12CD` and `9XYZ1A`."""
    if re.fullmatch(r"[A-Z\d]{5,8}", identifier) and not re.fullmatch(r"[A-Z]{0,3}\d+", identifier):
        return "X" * len(identifier)
    return re.sub(r"\d+", "0", identifier.lower())


def _is_id(token: str) -> bool:
    if token.startswith("#"):
        return len(token) > 1
    if _SHORT_ID.fullmatch(token):
        return True
    if token.isdigit():
        return len(token) >= 5
    is_file = re.fullmatch(r"[\w./-]*\w{2}\.[a-z][a-z\d]{0,4}", token)
    return bool(is_file) or (any(map(str.isdigit, token)) and len(token) > 2 and not _MEASURE.fullmatch(token))
