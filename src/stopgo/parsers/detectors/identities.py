"""Finds national ids. Bare digits count only after the id's name, since one number in ten passes a check digit."""

import re
from collections.abc import Callable, Iterator
from itertools import product

from stopgo.parsers.detectors.accounts import bare, passes_luhn

_NAME_WITHIN = 40
_MONTH_DAY = r"(?:0[1-9]|1[0-2])(?:0[1-9]|[12][0-9]|3[01])"


def _weighted(digits: str, weights: range | tuple[int, ...]) -> int:
    return sum(int(digit) * weight for digit, weight in zip(digits, weights, strict=False))


def _ssn(number: str) -> bool:
    return number[:3] not in ("000", "666") and number[0] != "9" and number[3:5] != "00" and number[5:] != "0000"


def _nino(number: str) -> bool:
    return number[:2] not in ("BG", "GB", "KN", "NK", "NT", "TN", "ZZ")


def _dni(number: str) -> bool:
    digits = number[:-1].translate(str.maketrans("XYZ", "012"))
    return "TRWAGMYFPDXBNJZSQVHLCKE"[int(digits) % 23] == number[-1]


def _cpf(number: str) -> bool:
    checks = (_weighted(number, range(n + 1, 1, -1)) * 10 % 11 % 10 == int(number[n]) for n in (9, 10))
    return len(set(number)) > 1 and all(checks)


def _nir(number: str) -> bool:
    return 97 - int(number[:13].replace("2A", "19").replace("2B", "18")) % 97 == int(number[13:])


def _chinese(number: str) -> bool:
    return "10X98765432"[_weighted(number, tuple(2**n % 11 for n in range(17, 0, -1))) % 11] == number[17]


def _bsn(number: str) -> bool:
    return int(number) > 0 and _weighted(number, (9, 8, 7, 6, 5, 4, 3, 2, -1)) % 11 == 0


def _pesel(number: str) -> bool:
    return _weighted(number, (1, 3, 7, 9, 1, 3, 7, 9, 1, 3, 1)) % 10 == 0


def _codice_fiscale(number: str) -> bool:
    odd = (1, 0, 5, 7, 9, 13, 15, 17, 19, 21, 2, 4, 18, 20, 11, 3, 6, 8, 12, 14, 16, 10, 22, 25, 24, 23)
    values = [int(each) if each.isdigit() else ord(each) - ord("A") for each in number]
    return (sum(odd[value] for value in values[:15:2]) + sum(values[1:15:2])) % 26 == values[15]


def _verhoeff(number: str) -> bool:
    check = 0
    for position, digit in enumerate(map(int, reversed(number))):
        for _ in range(position % 8):
            digit = (1, 5, 7, 6, 2, 8, 3, 0, 9, 4)[digit]
        # Multiplication in the dihedral group of order ten.
        rotation = (check + digit if check < 5 else check - digit) % 5
        is_reflection = (check < 5) != (digit < 5)
        check = rotation + 5 if is_reflection else rotation
    return check == 0


# Each entry has the id's pattern, its check, and a pattern for the name that must precede it, if any.
_FORMS: tuple[tuple[str, Callable[[str], bool], str | None], ...] = (
    (r"\d{3}-\d\d-\d{4}", _ssn, None),
    (r"\d{3} ?\d\d ?\d{4}", _ssn, "ssn|social.security"),
    (r"[A-CEGHJ-PR-TW-Z][A-CEGHJ-NPR-TW-Z](?: \d\d \d\d \d\d |\d{6})[A-D]", _nino, None),
    (r"\d{3}[ -]?\d{3}[ -]?\d{3}", passes_luhn, "sin|social.insurance|assurance.sociale"),
    (r"(?:\d{8}|[XYZ]-?\d{7})-?[A-Z]", _dni, None),
    (r"\d{3}\.\d{3}\.\d{3}-\d\d", _cpf, None),
    (r"\d{11}", _cpf, "cpf"),
    (r"[12] \d\d \d\d (?:\d\d|2[AB]) \d{3} \d{3} \d\d", _nir, None),
    (r"[12]\d{4}(?:\d\d|2[AB])\d{6} ?\d\d", _nir, "nir|insee|s.curit..sociale"),
    (rf"[1-8]\d{{5}}(?:19|20)\d\d{_MONTH_DAY}\d{{3}}[\dXx]", _chinese, None),
    (r"[A-Z]{6}\d\d[A-EHLMPRST]\d\d[A-Z]\d{3}[A-Z]", _codice_fiscale, None),
    (r"\d{4}[ .]?\d\d[ .]?\d{3}", _bsn, "bsn|burgerservicenummer"),
    (r"\d{11}", _pesel, "pesel"),
    (r"[2-9]\d{3}[ -]?\d{4}[ -]?\d{4}", _verhoeff, "aadhaa?r|uidai"),
    (rf"(?:19|20)?\d\d{_MONTH_DAY}[-+]?\d{{4}}", lambda number: passes_luhn(number[-10:]), "personnummer"),
)
_SEARCHES = [
    (
        re.compile(rf"(?<![0-9A-Za-z])(?<![0-9][.-]){form}(?![0-9A-Za-z]|[.-][0-9])", re.ASCII),
        check,
        name and re.compile(rf"(?<![a-z])(?:{name})(?![a-z])", re.IGNORECASE),
    )
    for form, check, name in _FORMS
]
# Every id contains such a run of digits, so the patterns are tried only near one.
_NUMBERS = re.compile(r"[0-9](?:[ .+-]?[A-Z]?[0-9]){5,}+")
_LETTERS_AROUND = 12


def national_ids(text: str) -> Iterator[tuple[int, int]]:
    for stretch, (form, check, name) in product(_NUMBERS.finditer(text), _SEARCHES):
        for found in form.finditer(text, max(stretch.start() - _LETTERS_AROUND, 0), stretch.end() + _LETTERS_AROUND):
            start = found.start()
            is_named = not name or name.search(text, max(start - _NAME_WITHIN, 0), start)
            # Match again without the window, which may have cut a longer number short.
            if is_named and check(bare(found[0])) and form.match(text, start):
                yield found.span()
