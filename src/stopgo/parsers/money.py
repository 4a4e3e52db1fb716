"""Reads amounts of money from text.

It finds the numbers, gives each currency mark to one, and reads the marked ones.
"""

import re
import unicodedata
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import pairwise
from typing import Literal

from stopgo.core.errors import Unclear
from stopgo.parsers import scales
from stopgo.parsers.currencies import (
    CODE,
    CODES,
    CODES_THAT_ARE_WORDS,
    DECIMAL_POINT_CODES,
    FAMILIAR,
    LETTER,
    MARK,
    SCALED_MARK,
    SYMBOL,
    named_by,
)
from stopgo.parsers.markup import Rendered
from stopgo.parsers.scale_words import POWERS

__all__ = ["money"]


_SCALE_WORDS = sorted([*POWERS, *(f"{word}s" for word in POWERS if len(word) > 3)], key=len, reverse=True)
_SCALE = f"(?ai:{'|'.join(_SCALE_WORDS)})"
_NUMBER = re.compile(
    r"(?P<digits>"
    r"(?<![\w/:#])(?<!\w-)\d{1,3}(?: \d{3}(?!\d|[-/:]\d))++(?:[.,]\d++)*+"  # grouped by plain spaces
    r"|(?<=[A-Z]{3})\d{1,3}(?: \d{3}(?!\d))++(?:[.,]\d++)*+"
    r"|(?:(?<![\w.])\.)?\d++(?:(?:[.,'_]|\xa0(?=\d))\d++)*+"
    r")(?:[.,]-{1,2}(?![\w$€£]))?"  # "5,- €" has no cents
    rf"(?:(?P<space>[ \xa0\n-]|\r\n)?(?P<scale>{_SCALE})(?!{LETTER}|\d))?"
)
_ID_OR_DATE = re.compile(
    rf"(?<![\w.,])(?<!{SYMBOL})"
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{4}|\d\d?/\d\d?/\d\d|\d\d?:\d\d(?::\d\d)?)"
    r"(?![.,]?\d)"
    rf"|(?<![\w$])(?!(?:{CODE})-?\d)(?:[A-Z][A-Z0-9]++(?:-\d++)++|#\d++)(?![.,]\d)"
)
_UNREADABLE = re.compile(
    r"\d[ \xa0]?(?:¢|cents?\b|pence\b)"
    r"|(?<!\d )(?<!\d\xa0)(?<![\w-])(?:[a-z]{3,5}ty-)?"
    r"(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|[a-z]{3,5}teen"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|million|billion)"
    r" (?:dollars?|euros?|bucks|quid|yen|yuan|francs?|rupees?|pesos?|usd|eur|gbp)\b",
    re.IGNORECASE,
)
_GAP_AFTER_MARK = re.compile(r"(?:\)?:|\)|=)?[\s*_`]*+~?(?:[-+\u2212(][ \xa0]?){0,2}")
_GAP_BEFORE_MARK = re.compile(r"[-)]?[\s*_`]*+\(?(?:(?<= )(?:in|of) )?")
_CELL_START = re.compile(r"[\s*_`]*+[-+\u2212(]?[ \xa0]?")
_CELL_END = re.compile(r"[-)]?\.?[\s*_`]*+")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}")
_COULD_BE_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}|[1-9]\d{3,},\d{3}")
# After these, parentheses are as likely to hold a negative figure as an aside.
_EXPECTS_A_FIGURE = re.compile(
    r"\b(?:is|was|are|were|be|of|to|at|by|from|and|or|shows?|balance|net|total|variance|income|loss|profit"
    r"|adjustment|difference) $",
    re.IGNORECASE,
)
_DETERMINER = re.compile(r"(?i)\b(?:an?|the|this|that|these|those|my|y?our|his|her|their|its|one|two|\d+) $")
_PLAIN = str.maketrans(
    "\u2007\u2009\u202f\u2019\u2010\u2011\u2012\u2013\uff0d\uff04\uffe1\uffe5\uff0c\uff0e", "\xa0\xa0\xa0'-----$£¥,."
)
_REACH = 40  # How far around a number its context is read. The bound keeps the scan linear.


@dataclass
class _Figure:
    """A number in the text, and the currency marks that belong to it."""

    number: re.Match[str]
    prefix: re.Match[str] | None = None
    suffix: re.Match[str] | None = None
    currencies: list[str] = field(default_factory=list)

    @property
    def start(self) -> int:
        return (self.prefix or self.number).start()

    @property
    def end(self) -> int:
        return (self.suffix or self.number).end()

    @property
    def before(self) -> str:
        return self.number.string[max(0, self.start - _REACH) : self.start]

    @property
    def after(self) -> str:
        return self.number.string[self.end : self.end + _REACH]

    @property
    def marks(self) -> list[str]:
        return [mark[0] for mark in (self.prefix, self.suffix) if mark]

    def gaps(self) -> tuple[str, str]:
        """What stands between the number and its marks."""
        text = self.number.string
        return (
            text[self.prefix.end() : self.number.start()] if self.prefix else "",
            text[self.number.end() : self.suffix.start()] if self.suffix else "",
        )

    def unclear(self, problem: str) -> Unclear:
        written = self.number.string[self.start : self.end]
        return Unclear(f"{written[:_REACH]!r}{'...' if len(written) > _REACH else ''} {problem}")


def money(text: str, *, currency: str | None = None, decimal_mark: Literal[".", ","] | None = None) -> list[Decimal]:
    """Every amount in `text`, in order. All must be in one currency: `currency`, if it is given."""
    if not isinstance(text, str):
        raise TypeError(f"money() reads a str, not {type(text).__name__}.")
    if not isinstance(currency, str | None):
        raise TypeError(f"money() takes `currency` as a str, not {type(currency).__name__}.")
    if currency is not None and currency.upper() not in CODES:
        raise ValueError(f"`currency` must be an ISO 4217 code such as 'USD', not {currency!r}.")
    if decimal_mark not in (None, ".", ","):
        raise ValueError(f"`decimal_mark` must be '.' or ',', not {decimal_mark!r}.")
    currency = currency and currency.upper()

    if re.search("[\u202d\u202e]", text):
        raise Unclear("The text holds a character that reverses how digits are shown. Remove it.")
    written = _amounts(text, currency, decimal_mark)
    rendered = Rendered(text).text
    shown = written if rendered == text else _amounts(rendered, currency, decimal_mark)
    if written and shown != written:
        raise Unclear("The text gives other amounts once its markup is rendered. Keep markup out of each amount.")
    return shown


def _amounts(text: str, currency: str | None, decimal_mark: str | None) -> list[Decimal]:
    text = _visible(text)
    if found := _UNREADABLE.search(text):
        raise Unclear(f"{_around(found)!r} gives an amount in words or cents. Write it like $12.50.")
    figures = _marked_figures(text, currency)
    currency = _common_currency(figures, currency)
    if figures and (note := scales.scale_of_text(text)):
        raise _scaled(note)
    for first, second in pairwise(figures):
        _check_scale_is_not_shared(first, second)
    amounts = []
    for figure in figures:
        _check_stands_alone(figure)
        _check_unscaled(figure, currency)
        size = _size(figure, currency in DECIMAL_POINT_CODES, decimal_mark)
        amounts.append(size.copy_negate() if _is_negative(figure) and size else size)
    return amounts


def _visible(text: str) -> str:
    """The text as a reader sees it.

    Invisible characters are dropped, but between digits they make the number malformed.
    """
    hidden = "".join(char for char in set(text) if unicodedata.category(char) == "Cf")
    if hidden:
        text = re.sub(rf"(?<=\d)[{hidden}]++(?=\d)", "_", text)
        text = re.sub(f"[{hidden}]", "", text)
    return text.translate(_PLAIN)


def _around(found: re.Match[str]) -> str:
    return found.string[max(0, found.start() - 12) : found.end() + 12].strip()


def _marked_figures(text: str, currency: str | None) -> list[_Figure]:
    blanked = _ID_OR_DATE.sub(lambda found: "x" * len(found[0]), text)
    figures = [_Figure(number) for number in _NUMBER.finditer(blanked)]
    following = 0
    marks = _without_numbers(blanked, figures)
    if figures and (found := SCALED_MARK.search(marks)):
        raise _scaled(text[found.start() : found.end()])
    for mark in MARK.finditer(marks):
        while following < len(figures) and figures[following].number.start() < mark.start():
            following += 1
        left = figures[following - 1] if following else None
        right = figures[following] if following < len(figures) else None
        _assign(mark, left, right, currency)
        is_taken = (left and left.suffix is mark) or (right and right.prefix is mark)
        if not is_taken and mark[0] not in CODES_THAT_ARE_WORDS:
            before, after = _sides(blanked, *mark.span())
            if word := scales.scale_of_mark(before, after):
                raise _scaled(word)
    marked = [figure for figure in figures if figure.marks]
    if marked:
        return marked
    if len(figures) == 1 and _fills_cell(figures[0].number):
        return figures
    if figures and _CELL_START.fullmatch(blanked, 0, figures[0].start):
        word = scales.scale_after(figures[0].after)
        if word and scales.is_scale(word) and word.lower() != "miles":
            raise _scaled(word)
    if re.fullmatch(r"[-+]?[\d.]++[eE][-+]?\d++|\d++(?:[.,]?+ \d++)++(?:[.,]\d++)?", text.strip()):
        raise Unclear(f"{text.strip()[:_REACH]!r} is not one plain number. Write it like 1234.56.")
    return []


def _without_numbers(text: str, figures: list[_Figure]) -> str:
    """Blank the numbers, so that the k of "5k€" is not taken for a part of the mark."""
    chars = list(text)
    for figure in figures:
        start, end = figure.number.span()
        chars[start:end] = "1" * (end - start)
    return "".join(chars)


def _fills_cell(number: re.Match[str]) -> bool:
    text = number.string
    return bool(_CELL_START.fullmatch(text, 0, number.start()) and _CELL_END.fullmatch(text, number.end()))


def _distance(gap: re.Pattern[str], text: str, start: int, end: int) -> int | None:
    """0 touching, 1 a space apart, 2 further on the line, 3 on another line; None if not neighbours."""
    if end - start > _REACH or not gap.fullmatch(text, start, end):
        return None
    between = text[start:end]
    if "\n" in between or "\r" in between:
        return 3 if between.count("\n") < 2 else None
    return {"": 0, " ": 1, "\xa0": 1}.get(re.sub(r"[-+\u2212*_`]", "", between), 2)


def _assign(mark: re.Match[str], left: _Figure | None, right: _Figure | None, currency: str | None) -> None:
    """Give a mark to the number that it stands closest to."""
    text = mark.string
    to_left = _distance(_GAP_BEFORE_MARK, text, left.number.end(), mark.start()) if left else None
    to_right = _distance(_GAP_AFTER_MARK, text, mark.end(), right.number.start()) if right else None
    if re.fullmatch(r"\d[A-Za-z]+\d", text[mark.start() - 1 : mark.end() + 1]):
        return  # Letters inside an id, such as "4KR923".
    if left and to_left is not None and to_right is not None:
        gap = text[left.number.end() : mark.start()]
        starts_next = left.prefix is not None and left.prefix[0] == mark[0]
        if starts_next or gap == "-" or to_right < to_left:
            to_left = None
        elif to_left < to_right or (right and _has_suffix(right, mark[0])):
            to_right = None
        else:
            joined = left.number.string[left.start : right.number.end() if right else None]
            raise Unclear(
                f"In {joined[: 2 * _REACH]!r}, {mark[0]} could belong to the number before it or after it. "
                "Put a comma or a word between them."
            )
    if left and to_left is not None:
        owner = left
    elif right and to_right is not None:
        owner = right
    else:
        return
    looks_like_price = not owner.number["digits"].isdigit()
    if mark[0] in CODES_THAT_ARE_WORDS and mark[0] != currency and not looks_like_price:
        return
    if 3 in (to_left, to_right) and owner.marks:
        return
    if owner is left:
        owner.suffix = mark
    else:
        owner.prefix = mark
    if to_right == 3 or (to_left == 3 and not mark[0].islower()):
        raise owner.unclear("is an amount or two separate lines. Keep the currency on the number's line.")
    named = named_by(mark[0])
    owner.currencies = [code for code in named if code in owner.currencies] if owner.currencies else named
    if not owner.currencies:
        raise owner.unclear("names two currencies. Give one.")


def _has_suffix(figure: _Figure, mark: str) -> bool:
    """Whether the same mark follows this number too, as in "5 € 10 €"."""
    return figure.after.lstrip(" \xa0").startswith(mark)


def _common_currency(figures: list[_Figure], wanted: str | None) -> str | None:
    marked = [figure for figure in figures if figure.marks]
    if wanted:
        for figure in marked:
            if wanted not in figure.currencies:
                raise figure.unclear(f"is in {figure.currencies[0]}, not {wanted}. State it in {wanted}.")
        return wanted
    found = sorted({figure.currencies[0] for figure in marked})
    if len(found) > 1:
        raise Unclear(f"The text mixes currencies: {', '.join(found[:5])}. State every amount in one.")
    if marked and all(mark.lower() in ("pound", "pounds") for figure in marked for mark in figure.marks):
        raise marked[0].unclear("is money or a weight. Write £ or GBP, or pass currency='GBP'.")
    return found[0] if found else None


def _check_stands_alone(figure: _Figure) -> None:
    """Refuse a number that its neighbours could extend or change."""
    before, after = figure.before, figure.after
    if not figure.prefix and re.search(rf"(?:[^\W_]|\d_|\d[/:]|{LETTER}-)$", before):
        raise figure.unclear("is an amount or the end of what precedes it. Put a space before it.")
    if not figure.suffix and (
        after[:1].isalnum() or re.match(r"%|[.,']{2}\d|[.,']\s(?:\d{3}(?:[.,]\d|$)|0\d\d\b)", after)
    ):
        raise figure.unclear(f"runs on into {after[:8]!r}. Write the amount in full, then a space.")
    spaced_letter = figure.number["space"] and figure.number["scale"].lower() in ("m", "b", "mm", "grand")
    if spaced_letter and not figure.suffix:
        raise figure.unclear("ends in a scale or in another word. Write the amount in digits.")
    if figure.prefix:
        is_range = re.match(rf"-\d|(?: - | to )\d[\d.,]*+(?: ?{_SCALE}\b|\s*+$|[;)])", after)
    else:
        is_range = re.search(r"(?<![\w.,])(?:\d[\d.,]*+[kKmM]?(?: ?- ?| to )|between \d[\d.,]*+ and )$", before)
    if is_range:
        raise figure.unclear("is one end of a range. Give each end its own currency.")
    if not figure.prefix:
        leading = re.search(rf"(?<![\w.,/:-])(?<!{SYMBOL})(\d++)[ \xa0]$", before)
        first_group = re.split(r"\D", figure.number["digits"])[0]
        if leading and (len(leading[1]) <= 3 or len(first_group) == 3):
            raise figure.unclear(f"may start with the {leading[1]} before it. Put a comma or a word between.")


def _sides(text: str, start: int, end: int) -> tuple[str, str]:
    return text[max(0, start - scales.REACH) : start], text[end : end + scales.REACH]


def _scaled(word: str) -> Unclear:
    return Unclear(f"{word[:_REACH]!r} may scale an amount. Write each amount in full, in digits, such as $5,000,000.")


def _check_unscaled(figure: _Figure, currency: str | None) -> None:
    """Refuse a number with a word beside it that could be a scale, or a part of the number."""
    before, after = _sides(figure.number.string, figure.start, figure.end)
    digits = figure.number["digits"]
    scale = figure.number["scale"]
    word = scales.scale_after(after) or scales.scale_before(before)
    if scale:
        rest = re.match(rf"(?i) (?:and )?(?:\d[\d.,]*+(?![\w/:%-])(?! ?{SYMBOL})(?! [a-z])|\d+ ?{_SCALE}\b)", after)
        joined = figure.number["space"] and len(scale) == 1 and re.match(rf"[-&]{LETTER}", after)
        word = word or scales.fraction_before(before) or (rest and rest[0].strip()) or (joined and scale) or None
    # A scale comes right after its number. If a currency mark is in between, only a known scale word counts.
    has_cents = re.search(r"[.,]\d\d$", digits)
    is_bill = re.match(r"(?i) bill\b", after) and (has_cents or _DETERMINER.search(before))
    if not word and not figure.suffix and not is_bill:
        # Few prices have one decimal, and a scale in a language that is not known here could be any word.
        is_foreign = (currency or "USD") not in FAMILIAR and len(digits) <= 3
        strict = not scale and (is_foreign or bool(re.search(r"[.,][1-9]$", digits)))
        word = scales.unknown_after(after, strict=strict)
        if word and len(word) == 3 and word.isupper() and len(digits) >= 5:
            word = None  # An acronym after a sum that is written out, as in "$3,200 MRR".
    if word:
        raise figure.unclear(f"may be scaled by {word!r}. Write it in full, in digits, with a comma or 'for' after it.")


def _check_scale_is_not_shared(first: _Figure, second: _Figure) -> None:
    """In "$5 to $10 million" the first may be millions too."""
    scale = second.number["scale"]
    if not scale or first.number["scale"] or len(re.sub(r"[.,]\d\d?$", "", first.number["digits"])) > 3:
        return
    joint = first.number.string[first.end : second.start].strip()
    if joint in ("-", "/", "to", "or", "bis") or (joint == "and" and first.before.lower().endswith("between ")):
        raise first.unclear(f"may share the {scale!r} of the next amount. Write both in full, in digits.")


def _size(figure: _Figure, uses_point: bool, decimal_mark: str | None) -> Decimal:
    digits = figure.number["digits"]
    if " " in digits and figure.prefix and "," not in digits and decimal_mark != ",":
        raise figure.unclear("is one amount, or an amount and then a number. Drop the space or add a word.")
    mark = decimal_mark or _infer_decimal_mark(figure, uses_point)
    whole, _, fraction = digits.partition(mark)
    separators = set(re.sub(r"\d", "", whole.replace("\xa0", " ")))
    is_grouped = len(separators) == 1 and "_" not in whole and _GROUPED.fullmatch(re.sub(r"\D", ",", whole))
    plain = re.sub(r"\D", "", whole) + "." + fraction
    if (separators and not is_grouped) or not re.fullmatch(r"[0-9]*+\.[0-9]*+", plain):
        raise figure.unclear(f"is malformed with {mark!r} as its decimal mark. Write it like 1234{mark}56.")
    scale = (figure.number["scale"] or "").lower().removesuffix("s")
    # Built from text, since arithmetic would round to the context's precision.
    return Decimal(format(Decimal(f"{plain}E{POWERS.get(scale, 0)}"), "f"))


def _infer_decimal_mark(figure: _Figure, uses_point: bool) -> str:
    digits = figure.number["digits"]
    marks = [char for char in digits if char in ".,"]
    if not marks:
        return "."
    if len(set(marks)) == 2:
        return marks[-1]
    if len(marks) > 1:
        return "." if marks[0] == "," else ","
    if _COULD_BE_EITHER.fullmatch(digits):
        if uses_point and (marks[0] == "," or figure.number["scale"]):
            return "."
        grouped, fractional = re.sub(r"\D", "", digits), digits.replace(",", ".")
        raise figure.unclear(f"is {grouped} or {fractional}. Write two decimals, or pass decimal_mark.")
    # "$1,23" is a typing mistake, but "1,23 $" is how French writes it.
    return "." if uses_point and figure.prefix and digits.replace(",", "").isdigit() else marks[0]


def _is_negative(figure: _Figure) -> bool:
    before, after = figure.before, figure.after
    opening, closing = figure.gaps()
    if re.match(r"-(?![-\w]|" + SYMBOL + r")| ?(?:CR|DR)\b", after) or closing.startswith("- "):
        raise figure.unclear("is followed by what may be its sign. Put a minus in front, or drop it.")
    if re.search(r"(?i)(?:\bnegative|(?:^|[:=]|\b(?:is|was|of|to)) ?minus) $", before):
        raise figure.unclear("has its sign in a word. Write -$5 for a negative.")
    is_spaced_hyphen = "- " in opening or (not figure.marks and before.endswith("- "))
    is_joining_hyphen = re.search(rf"(?<!\d)(?<!\d ){LETTER}-$", before) or (
        opening == "-" and figure.marks[0].isalpha()
    )
    if is_spaced_hyphen or is_joining_hyphen:
        raise figure.unclear("has a minus or a dash before it. Write -$5 for a negative, or drop the dash.")
    if re.search(r"[-\u2212]", opening):
        return True
    if re.search(rf"(?:(?<![\w-])(?<!{SYMBOL})-|\u2212[ \xa0]?)$", before):
        return True
    closes = ")" in closing or after.lstrip(" ").startswith(")")
    if "(" in opening:
        return closes
    return closes and before.rstrip(" ").endswith("(") and _parentheses_negate(figure)


def _parentheses_negate(figure: _Figure) -> bool:
    """Parentheses that are a whole field hold a negative. After a word they hold an aside."""
    before = re.sub(r"[*_`]", "", figure.before.rstrip(" ")[:-1])
    after = re.sub(r"[*_`]", "", figure.after.lstrip(" ").removeprefix(")"))
    if re.search(r"[:=|\t] *$", before):
        return True
    starts_line = re.search(r"\n *$", before) or not before.strip()
    if starts_line and re.match(r" *(?:[|\t\r\n]|$)", after):
        return True
    follows_word = re.search(r"""(?:[^\W_]|[)"'\]][ \xa0]|[^\W_][ \xa0])$""", before)
    follows_amount = re.search(rf"(?:\d[.,]\d+|{SYMBOL}[\d,]*+|\d\)) ?$", before)
    if follows_word and not follows_amount and not _EXPECTS_A_FIGURE.search(before):
        return False
    raise figure.unclear("is in parentheses: a negative or an aside. Use a minus, or drop the parentheses.")
