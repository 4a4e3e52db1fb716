"""Card numbers and IBANs."""

import re
from collections.abc import Iterator

_LONG = (16, 17, 18, 19)
_ISSUERS = (
    ("4", "4", (13, 16, 19)),  # Visa
    ("51", "55", (16,)), ("2221", "2720", (16,)),  # Mastercard
    ("34", "34", (15,)), ("37", "37", (15,)),  # American Express
    ("300", "305", (14, 16)), ("36", "36", (14, 16)), ("38", "39", (14, 16)),  # Diners Club
    ("3528", "3589", _LONG),  # JCB
    ("6011", "6011", _LONG), ("644", "659", _LONG),  # Discover
    ("62", "62", _LONG),  # UnionPay
    ("2200", "2204", _LONG),  # Mir
    *((start, start, _LONG) for start in ("5018", "5020", "5038", "5893", "6304", "6759")), ("6761", "6763", _LONG),
)  # fmt: skip
# A lookahead, so that a card is still found after another number.
_CARD = re.compile(
    r"(?<![0-9A-Za-z])(?<![0-9]\.)(?=[2-6][0-9]{3})"
    r"(?=([0-9]{13,19}|[0-9]{4}([ .-]| - |  )(?:[0-9]{6}\2[0-9]{4,5}|[0-9]{4}\2[0-9]{4}\2[0-9]{4}(\2[0-9]{3})?))"
    r"(?![0-9A-Za-z]))"
)

_COUNTRIES = {
    15: "NO", 16: "BE", 18: "DK FI FK FO GL NL SD", 19: "MK SI", 20: "AT BA EE KZ LT LU MN XK", 21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA", 23: "AE GI IL IQ OM SO TL", 24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST", 26: "IS TR", 27: "BI DJ FR GR IT MC MR SM", 28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
    29: "BR EG PS QA UA", 30: "JO KW MU YE", 31: "MT SC", 32: "LC", 33: "RU",
}  # fmt: skip
IBAN_LENGTHS = {country: length for length, countries in _COUNTRIES.items() for country in countries.split()}
_IBAN_START = re.compile(r"(?<![0-9A-Za-z])([A-Za-z]{2}) ?[0-9]{2}")
_IBANS = {length: re.compile(rf"(?:[ .-]{{0,2}}[0-9A-Za-z]){{{length}}}(?![0-9A-Za-z])") for length in _COUNTRIES}


def bare(text: str) -> str:
    return "".join(filter(str.isalnum, text)).upper()


def passes_luhn(digits: str) -> bool:
    values = [int(digit) for digit in reversed(digits)]
    return (sum(values[::2]) + sum(sum(divmod(2 * value, 10)) for value in values[1::2])) % 10 == 0


def cards(text: str) -> Iterator[tuple[int, int]]:
    for found in _CARD.finditer(text):
        start, end = found.span(1)
        # A last group of three may be the security code.
        ends = (end, found.start(3)) if found[3] else (end,)
        for stop in ends:
            if _is_card(bare(text[start:stop])):
                yield start, stop
                break


def _is_card(digits: str) -> bool:
    issued = any(len(digits) in lengths and low <= digits[: len(low)] <= high for low, high, lengths in _ISSUERS)
    return issued and passes_luhn(digits)


def ibans(text: str) -> Iterator[tuple[int, int]]:
    for start in _IBAN_START.finditer(text):
        length = IBAN_LENGTHS.get(start[1].upper())
        if length and (found := _IBANS[length].match(text, start.start())):
            number = bare(found[0])
            # Words after "at 10" fit the shape, and one in 97 would pass the check. Accounts are mostly digits.
            is_numeric = 2 * sum(map(str.isdigit, number)) >= length or found[0].isupper()
            if is_numeric and int("".join(str(int(each, 36)) for each in number[4:] + number[:4])) % 97 == 1:
                yield found.span()
