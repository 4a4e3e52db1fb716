"""A text's words, with each number in one spelling: `184500` for `$184,500.00`, `184.500` and `١٨٤٥٠٠`."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal

from stopgo.parsers.scale_words import NUMBERS, POWERS
from stopgo.parsers.scales import is_scale

# Only a number that is well formed is taken whole, so that 1,845.00 is not 184500, and 555.010.4477 is three groups.
_PIECE = re.compile(
    r"(?<![\d.,])(?P<whole>[1-9]\d{0,2}(?P<group>[,.'])\d{3}(?:(?P=group)\d{3}){0,9}|[1-9]\d?(?:,\d\d){1,9},\d{3}|\d{1,30})"
    r"(?:(?!(?P=group))[.,](?P<fraction>\d{1,2}|(?<=\.)\d{4,8}|(?<=\b0\.)\d{3}))?(?![.,]?\d)"
    r"|\d++|[^\W\d_]++"
)
_GAP = re.compile(r"[ \t.()\[\]/_'\xb7\u2022\u2010-\u2015\u2212-]{0,3}|\r?\n")
_SEPARATORS = str.maketrans("\u066b\u066c\u2019", ".,'")
_LONGEST_SPELT = 24


def plain(text: str) -> str:
    """In lower case, with no accents, and with the digits of any script as ASCII."""
    if text.isascii():
        return text.lower()
    chars = unicodedata.normalize("NFKD", text.lower().translate(_SEPARATORS))
    kept = (char for char in chars if unicodedata.category(char) not in ("Mn", "Cf"))
    return "".join(str(unicodedata.decimal(char, char)) for char in kept)


def runs(text: str) -> Iterator[list[str]]:
    """The numbers and words of plain text, grouped where only spaces, dashes and the like lie between them."""
    run: list[str] = []
    end = 0
    for found in _PIECE.finditer(text):
        if run and not _GAP.fullmatch(text, end, found.start()):
            yield run
            run = []
        run.append(_number(found))
        end = found.end()
    yield run


def _number(found: re.Match[str]) -> str:
    if not found["whole"]:
        return found[0]
    whole, fraction = re.sub(r"\D", "", found["whole"]), (found["fraction"] or "").rstrip("0")
    return f"{whole}.{fraction}" if fraction else whole


def scaled(text: str) -> Iterator[str]:
    """What the numbers with a scale come to, as in `184.5k`. A scale of unknown size gives each that it may be."""
    for digits, word in re.findall(r"(?<![\d.,])(\d{1,12}(?:[.,]\d{1,8})?)[ -]?([^\W\d_]{1,20})", text):
        known = POWERS.get(word.removesuffix("s"))
        powers = [known] if known else range(3, 10) if is_scale(word) or word in ("l", "cr", "t") else ()
        for reading in {digits.replace(",", "."), digits.replace(",", "")}:
            yield from (f"{Decimal(reading).scaleb(power).normalize():f}" for power in powers)


def spelt_out(run: list[str]) -> Iterator[str]:
    """The numbers that English words give, as a sum or digit by digit."""
    said: list[str] = []
    for word in [*run, ""]:
        if word in NUMBERS or (said and word in POWERS and len(word) > 3):
            said.append(word)
        elif said and word == "oh":
            said.append("zero")
        elif said and word != "and":
            if 1 < len(said) <= _LONGEST_SPELT:
                yield str(_sum(said)) if POWERS.keys() & said else "".join(str(NUMBERS[each]) for each in said)
            said = []


def _sum(said: list[str]) -> int:
    total = group = 0
    for word in said:
        if word in NUMBERS:
            group += NUMBERS[word]
        elif word == "hundred":
            group *= 100
        else:
            total, group = total + group * 10 ** POWERS[word], 0
    return total + group
