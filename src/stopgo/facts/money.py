"""Read amounts of money from text: find the numbers, give each currency mark to one of them, read those."""

import re
import unicodedata
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal

from stopgo.core.errors import Unclear

__all__ = ["money"]


def _words(text: str) -> list[str]:
    return text.split()


_CODES = _words("""
    AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTN BWP BYN BZD CAD
    CDF CHF CLP CNY COP CRC CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS GIP GMD GNF GTQ
    GYD HKD HNL HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KPW KRW KWD KYD KZT LAK LBP LKR
    LRD LSL LYD MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB PEN
    PGK PHP PKR PLN PYG QAR RON RSD RUB RWF SAR SBD SCR SDG SEK SGD SHP SLE SOS SRD SSP STN SVC SYP SZL THB
    TJS TMT TND TOP TRY TTD TWD TZS UAH UGX USD UYU UZS VES VND VUV WST XAF XCD XCG XOF XPF YER ZAR ZMW ZWG
""")
# "TOP 10" and "ALL 5" are prose, unless the number is spelled like a price.
_CODES_THAT_ARE_WORDS = _words("ALL CUP SOS TOP")
# Their users write 1,234.56, so a lone comma before three digits groups thousands.
_DECIMAL_POINT_CODES = _words("USD GBP JPY CNY INR AUD NZD CAD HKD SGD TWD MXN KRW ILS THB PHP MYR")

# Each mark and the currencies it can stand for, the usual one first.
_DOLLARS = "USD CAD AUD NZD HKD SGD TWD MXN ARS CLP COP"
_SIGNS = {
    "$": _DOLLARS, "US$": "USD", "C$": "CAD", "CA$": "CAD", "A$": "AUD", "AU$": "AUD", "NZ$": "NZD",
    "HK$": "HKD", "S$": "SGD", "NT$": "TWD", "MX$": "MXN", "R$": "BRL", "€": "EUR", "£": "GBP",
    "¥": "JPY CNY", "円": "JPY", "元": "CNY", "₹": "INR", "₩": "KRW", "₽": "RUB", "₺": "TRY", "₪": "ILS",
    "₫": "VND", "₱": "PHP", "₦": "NGN", "₴": "UAH", "฿": "THB",
}  # fmt: skip
_NAMES = {
    "dollar": _DOLLARS, "buck": _DOLLARS, "us dollar": "USD", "u.s. dollar": "USD",
    "canadian dollar": "CAD", "australian dollar": "AUD", "new zealand dollar": "NZD",
    "hong kong dollar": "HKD", "singapore dollar": "SGD", "euro": "EUR", "pound": "GBP",
    "british pound": "GBP", "pound sterling": "GBP", "pounds sterling": "GBP", "quid": "GBP",
    "yen": "JPY", "japanese yen": "JPY", "yuan": "CNY", "rmb": "CNY", "franc": "CHF", "swiss franc": "CHF",
    "rupee": "INR PKR LKR NPR", "indian rupee": "INR", "rs": "INR PKR LKR NPR", "rs.": "INR PKR LKR NPR",
    "peso": "MXN ARS CLP COP PHP", "mexican peso": "MXN", "kr": "SEK NOK DKK ISK", "kr.": "SEK NOK DKK ISK",
    "zł": "PLN", "kč": "CZK",
} | {code.lower(): code for code in _words("USD EUR GBP CHF JPY CNY INR CAD AUD NZD")}  # fmt: skip
_POWERS = {
    "hundred": 2, "k": 3, "thousand": 3, "grand": 3, "lakh": 5, "m": 6, "mm": 6, "mn": 6, "mil": 6, "mln": 6,
    "mio": 6, "million": 6, "crore": 7, "b": 9, "bn": 9, "mrd": 9, "billion": 9, "tn": 12, "trillion": 12,
}  # fmt: skip


def _any_of(words: list[str]) -> str:
    return "|".join(re.escape(word) for word in sorted(words, key=len, reverse=True))


_LETTER = r"[^\W\d_]"
_SYMBOL = r"[$£¥円元฿֏৳៛﷼\u20a0-\u20c0]"
_NAME = rf"(?ai:(?:{_any_of(list(_NAMES))})s?)"
_CODE = _any_of(_CODES)
_MARK = re.compile(rf"(?<!{_LETTER})(?:[A-Z]{{1,3}}\$|(?:{_NAME}|{_CODE})(?!{_LETTER}))|{_SYMBOL}")
_SCALE = rf"(?ai:{_any_of([*_POWERS, *(f'{word}s' for word in _POWERS if len(word) > 3)])})"
_NUMBER = re.compile(
    r"(?P<digits>"
    r"(?<![\w/:#])(?<!\w-)\d{1,3}(?: \d{3}(?!\d|[-/:]\d))++(?:[.,]\d++)*+"  # grouped by plain spaces
    r"|(?<=[A-Z]{3})\d{1,3}(?: \d{3}(?!\d))++(?:[.,]\d++)*+"
    r"|(?:(?<![\w.])\.)?\d++(?:(?:[.,'_]|\xa0(?=\d))\d++)*+"
    r")(?:[.,]-{1,2}(?![\w$€£]))?"  # "5,- €" has no cents
    rf"(?:(?P<space>[ \xa0\n-]|\r\n)?(?P<scale>{_SCALE})(?!{_LETTER}|\d))?"
)
_ID_OR_DATE = re.compile(
    rf"(?<![\w.,])(?<!{_SYMBOL})"
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{4}|\d\d?/\d\d?/\d\d|\d\d?:\d\d(?::\d\d)?)"
    r"(?![.,]?\d)"
    rf"|(?<![\w$])(?!(?:{_CODE})-?\d)(?:[A-Z][A-Z0-9]++(?:-\d++)++|#\d++)(?![.,]\d)"
)
_UNREADABLE = re.compile(
    r"\d[ \xa0]?(?:¢|cents?\b|pence\b)"
    r"|(?<!\d )(?<!\d\xa0)(?<![\w-])(?:[a-z]{3,5}ty-)?"
    r"(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|[a-z]{3,5}teen"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|million|billion)"
    r" (?:dollars?|euros?|bucks|usd|eur|gbp)\b",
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
    if currency is not None and currency.upper() not in _CODES:
        raise ValueError(f"`currency` must be an ISO 4217 code such as 'USD', not {currency!r}.")
    if decimal_mark not in (None, ".", ","):
        raise ValueError(f"`decimal_mark` must be '.' or ',', not {decimal_mark!r}.")
    currency = currency and currency.upper()

    text = _visible(text)
    if found := _UNREADABLE.search(text):
        raise Unclear(f"{_around(found)!r} gives an amount in words or cents. Write it like $12.50.")
    figures = _marked_figures(text, currency)
    currency = _common_currency(figures, currency)
    amounts = []
    for figure in figures:
        _check_stands_alone(figure)
        size = _size(figure, currency in _DECIMAL_POINT_CODES, decimal_mark)
        amounts.append(size.copy_negate() if _is_negative(figure) and size else size)
    return amounts


def _visible(text: str) -> str:
    """The text as a reader sees it. Invisible characters go, except between digits, where they are junk."""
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
    for mark in _MARK.finditer(_without_numbers(blanked, figures)):
        while following < len(figures) and figures[following].number.start() < mark.start():
            following += 1
        left = figures[following - 1] if following else None
        right = figures[following] if following < len(figures) else None
        _assign(mark, left, right, currency)
    marked = [figure for figure in figures if figure.marks]
    if marked:
        return marked
    if len(figures) == 1 and _fills_cell(figures[0].number):
        return figures
    if re.fullmatch(r"[-+]?[\d.]++[eE][-+]?\d++|\d++(?:[.,]?+ \d++)++(?:[.,]\d++)?", text.strip()):
        raise Unclear(f"{text.strip()[:_REACH]!r} is not one plain number. Write it like 1234.56.")
    return []


def _without_numbers(text: str, figures: list[_Figure]) -> str:
    """Blank the numbers, so that the k of "5k€" is not taken for a part of the mark."""
    chars = list(text)
    for figure in figures:
        start, end = figure.number.span()
        chars[start:end] = "0" * (end - start)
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
    owner = left if to_left is not None else right if to_right is not None else None
    if owner is None:
        return
    looks_like_price = not owner.number["digits"].isdigit()
    if mark[0] in _CODES_THAT_ARE_WORDS and mark[0] != currency and not looks_like_price:
        return
    if 3 in (to_left, to_right) and owner.marks:
        return
    if owner is left:
        owner.suffix = mark
    else:
        owner.prefix = mark
    if to_right == 3 or (to_left == 3 and not mark[0].islower()):
        raise owner.unclear("is an amount or two separate lines. Keep the currency on the number's line.")
    named = _currencies(mark[0])
    owner.currencies = [code for code in named if code in owner.currencies] if owner.currencies else named
    if not owner.currencies:
        raise owner.unclear("names two currencies. Give one.")


def _has_suffix(figure: _Figure, mark: str) -> bool:
    """Whether the same mark follows this number too, as in "5 € 10 €"."""
    return figure.after.lstrip(" \xa0").startswith(mark)


def _currencies(mark: str) -> list[str]:
    name = mark.lower()
    if mark.endswith("$") and mark[:-1] in _CODES:
        return [mark[:-1]]
    return _words(_SIGNS.get(mark) or _NAMES.get(name) or _NAMES.get(name.removesuffix("s")) or mark)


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
    if not figure.prefix and re.search(rf"(?:[^\W_]|\d_|\d[/:]|{_LETTER}-)$", before):
        raise figure.unclear("is an amount or the end of what precedes it. Put a space before it.")
    if not figure.suffix and (after[:1].isalnum() or re.match(r"%|[.,']{2}\d|[.,'](?: \d{3}(?:[.,]\d|$))", after)):
        raise figure.unclear(f"runs on into {after[:8]!r}. Write the amount in full, then a space.")
    if re.match(rf"\s(?=\w\w\w){_SCALE}\b", after):
        raise figure.unclear(f"may be scaled by {after.split()[0]!r}. Write the amount in digits.")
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
        leading = re.search(rf"(?<![\w.,/:-])(?<!{_SYMBOL})(\d++)[ \xa0]$", before)
        first_group = re.split(r"\D", figure.number["digits"])[0]
        if leading and (len(leading[1]) <= 3 or len(first_group) == 3):
            raise figure.unclear(f"may start with the {leading[1]} before it. Put a comma or a word between.")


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
    return Decimal(format(Decimal(f"{plain}E{_POWERS.get(scale, 0)}"), "f"))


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
    # "$1,23" is a slip; "1,23 $" is how French writes it.
    return "." if uses_point and figure.prefix and digits.replace(",", "").isdigit() else marks[0]


def _is_negative(figure: _Figure) -> bool:
    before, after = figure.before, figure.after
    opening, closing = figure.gaps()
    if re.match(r"-(?![-\w]|" + _SYMBOL + r")| ?(?:CR|DR)\b", after) or closing.startswith("- "):
        raise figure.unclear("is followed by what may be its sign. Put a minus in front, or drop it.")
    is_spaced_hyphen = "- " in opening or (not figure.marks and before.endswith("- "))
    is_joining_hyphen = re.search(rf"(?<!\d)(?<!\d ){_LETTER}-$", before) or (
        opening == "-" and figure.marks[0].isalpha()
    )
    if is_spaced_hyphen or is_joining_hyphen:
        raise figure.unclear("has a minus or a dash before it. Write -$5 for a negative, or drop the dash.")
    if re.search(r"[-\u2212]", opening):
        return True
    if re.search(rf"(?:(?<![\w-])(?<!{_SYMBOL})-|\u2212[ \xa0]?)$", before):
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
    follows_amount = re.search(rf"(?:\d[.,]\d+|{_SYMBOL}[\d,]*+|\d\)) ?$", before)
    if follows_word and not follows_amount and not _EXPECTS_A_FIGURE.search(before):
        return False
    raise figure.unclear("is in parentheses: a negative or an aside. Use a minus, or drop the parentheses.")
