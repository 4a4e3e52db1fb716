"""Converts Cedar's decimal, time and duration literals into whole numbers."""

import re
from datetime import UTC, datetime
from decimal import Decimal

from stopgo.authoring.proofs.space import DAY, EPOCH, HIGH, LOW, MILLISECOND, SCALE
from stopgo.authoring.proofs.terms import Undecided

UNITS = {"d": DAY, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}


def number_of(kind: str, text: str) -> int:
    """The literal as a whole number. Cedar's validator has already checked its text."""
    try:
        if kind == "decimal":
            number = int(Decimal(text) * SCALE)
        elif kind == "datetime":
            moment = datetime.fromisoformat(text)
            number = (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // MILLISECOND
        else:
            number = sum(int(count) * UNITS[unit] for count, unit in re.findall(r"(\d+)(ms|[dhms])", text))
            number *= -1 if text.startswith("-") else 1
    except (ValueError, ArithmeticError):
        number = HIGH + 1
    if not LOW <= number <= HIGH:
        raise Undecided(f'{kind}("{text}") is not translated')
    return number
