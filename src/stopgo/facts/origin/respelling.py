"""Keys that a confidential value keeps when it is spelt another way: amounts, phone numbers, ids, dates and names.

`secret_keys` is for the source, and gives only what could not be in two texts by chance. `respelt_keys` is for what
is sent, and gives all that it could be spelling.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

from stopgo.core.errors import Unclear
from stopgo.facts.origin import keys, numerals
from stopgo.parsers.dates import MONTH_NAMES, dates
from stopgo.parsers.markup import Rendered

_LONGEST = 34
"""The length of the longest IBAN."""
_MOST_PIECES = 16
_SHORTEST_PHONE = 7
_DATE = re.compile(
    r"(?<![\d.-])(?:(?:19|20)\d\d[-/.]?[01]\d[-/.]?[0-3]\d(?:t[\d:.+z-]*+)?|\d\d?[-/.]\d\d?[-/.](?:19|20)\d\d"
    r"|(?:19|20)\d\d[-/](?:19|20)\d\d|\d\d?:\d\d(?::\d\d)?)(?![.-]?\d)"
)
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_PHONE = re.compile(r"(?<![\w+])(?:\+|\(?0|\(\d|1[ .-]?(?=\(?[2-9]\d\d\D{0,2}\d{3}\D?\d{4}\b))[\d ().-]{6,24}\d")
_AT = re.compile(r" ?[\[({<]at[\])}>] ?| at | @ ")
_DOT = re.compile(r" ?[\[({<](?:dot|\.)[\])}>] ?| dot ")


def secret_keys(field: str, *, is_named: bool) -> set[str]:
    """`is_named` says that the policy names this very field, so that even a date or a round sum in it is the secret."""
    found: set[str] = set()
    for text in _readings(field):
        undated = _DATE.sub(" ; ", text)
        found.update(_national_numbers(undated), _ids(undated))
        found.update(filter(_is_telling, numerals.scaled(undated)))
        runs = list(numerals.runs(undated))
        for run in runs:
            found.update(_numbers(run))
        pieces = [piece for run in runs for piece in run]
        if is_phone_number(text):
            found.add(_bare(text))
        if is_named and len(pieces) <= 3:
            found.update(each for each in [*pieces, *numerals.scaled(undated)] if _is_telling(each, significant=2))
        if len(text) <= 2 * _LONGEST and _is_id(whole := "".join(pieces)) and max(map(_letters, pieces)) <= 4:
            found.add(whole)
    words = re.findall(r"[^\W_]+", numerals.plain(field[:200]))
    phrases = keys.phrase_of(numerals.plain(field))
    if is_named and len(words) == 2 and phrases:
        phrases.add(f"={words[1]} {words[0]}")  # A name, with the family's first.
    return {f"#{key}" for key in found} | phrases | (set(_birthdays(field)) if is_named else set())


def respelt_keys(sent: str) -> set[str]:
    found: set[str] = set()
    others: set[str] = set()
    for text in _readings(sent):
        found.update(_national_numbers(text), numerals.scaled(text), _digit_groups(text))
        # A comma between digits may separate two cells.
        for parted in {text, re.sub(r"(?<=\d),(?=\d)", ";", text)}:
            for run in numerals.runs(parted):
                found.update(_joined(run))
        found.update(number for run in numerals.runs(text.replace(", ", " ")) for number in numerals.spelt_out(run))
        others.update(token for token in keys.tokens_in(_AT.sub("@", _DOT.sub(".", text))) if "@" in token)
        others |= keys.short_phrases(re.sub(r"(?<=\d)(?:st|nd|rd|th)\b(?: of\b)?", "", text))
    return {f"#{key}" for key in found} | others


def is_phone_number(field: str) -> bool:
    is_grouped = re.fullmatch(r"\+?[\d(][\d ().-]{8,24}", field.strip())
    return bool(is_grouped) and 9 <= _digits(field) <= 15 and not _DATE.search(field) and _is_telling(_bare(field))


def _bare(number: str) -> str:
    return re.sub(r"\D", "", number)


def _readings(text: str) -> set[str]:
    return {numerals.plain(each) for reading in keys.readings(text) for each in (reading, Rendered(reading).text)}


def _digits(text: str) -> int:
    return sum(map(str.isdigit, text))


def _letters(text: str) -> int:
    return sum(map(str.isalpha, text))


def _is_telling(number: str, significant: int = 3) -> bool:
    """Whether a number identifies something. A short or a round one is in many texts by chance."""
    # A price of 7412.50 is kept as 7412.5.
    length = _digits(number) + (number[-2:-1] == ".")
    return not _letters(number) and length >= 5 and len(number.replace(".", "").strip("0")) >= significant


def _is_id(word: str) -> bool:
    return 6 <= len(word) <= _LONGEST and _letters(word) > 0 and _digits(_YEAR.sub("", word)) >= 4


def _ids(text: str) -> Iterator[str]:
    for token in re.findall(r"[^\W_]++(?:[-_./][^\W_]++)*+", text):
        if len(token) <= 2 * _LONGEST and _is_id(word := re.sub(r"[\W_]", "", token)):
            yield word


def _numbers(run: list[str]) -> Iterator[str]:
    """Each telling number, and each that is written in groups. The first groups of one are shared with others."""
    groups: list[str] = []
    for piece in [*run, ""]:
        if piece[:1].isdigit():
            groups.append(piece)
            yield from filter(_is_telling, (piece, piece.partition(".")[0]))
        elif groups:
            whole = "".join(groups)
            if len(whole) <= _LONGEST and _is_telling(whole) and (len(whole) > 6 or len(groups[-1]) >= 3):
                yield whole
            for joined in _joined(groups) if len(groups) > 2 else ():
                if len(joined) >= (_SHORTEST_PHONE if whole.endswith(joined) else 12) and _is_telling(joined):
                    yield joined
            groups = []


def _joined(run: list[str]) -> Iterator[str]:
    """Each stretch of pieces that holds a number, written as one."""
    is_number = [piece[0].isdigit() for piece in run]
    for start in range(len(run)):
        if not any(is_number[start : start + 4]):
            continue
        joined = ""
        for piece in run[start : start + _MOST_PIECES]:
            joined += piece
            if len(joined) > _LONGEST:
                break
            if len(joined) >= 5:
                yield joined


def _digit_groups(text: str) -> Iterator[str]:
    """Long numbers with their groups joined, whether or not a point could be a decimal mark."""
    for written in re.findall(r"\d++(?:[ ().-]{1,3}\d++)++", text):
        if "." in written:
            yield from (joined for joined in _joined(re.findall(r"\d+", written)) if len(joined) >= 9)


def _national_numbers(text: str) -> Iterator[str]:
    """A phone number without its country code, which has one to three digits, or its trunk prefix."""
    for written in _PHONE.findall(text):
        written = written.replace("(0)", " ")
        digits = _bare(written)
        if code := re.match(r"(?:\+|00)(\d{1,3})\D", written):
            numbers = [digits.lstrip("0"), digits.lstrip("0")[len(code[1]) :]]
        elif written.startswith(("+", "00")):
            numbers = [digits.lstrip("0")[size:] for size in range(4)]
        else:
            numbers = [digits[1:] if digits[0] in "01" else digits]
        yield from (number for number in numbers if len(number) >= _SHORTEST_PHONE and _is_telling(number))


def _birthdays(field: str) -> Iterator[str]:
    """The spellings of a field that is only a date, as phrases."""
    for order in ("dmy", "mdy") if len(field) <= 20 else ():
        with suppress(Unclear):
            for day in dates(field, order=order):
                name = MONTH_NAMES[day.month - 1]
                yield f"#{day.year}{day.month:02}{day.day:02}"
                for month in (name, name[:3], day.month, f"{day.month:02}"):
                    for number in (day.day, f"{day.day:02}"):
                        yield f"={number} {month} {day.year}"
                        yield f"={month} {number} {day.year}"
                        yield f"={day.year} {month} {number}"
