"""The numbers that a rule compares with, and whether a clause has them."""

import re
from collections.abc import Iterator
from decimal import Decimal

from stopgo.core.rules import Expr, Rule, children, condition, operator, uses_in

_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_WORDS = {word: n for n, word in enumerate(f"{_SMALL} seventeen eighteen nineteen".split())}
_WORDS |= {word: 10 * n for n, word in enumerate("twenty thirty forty fifty sixty seventy eighty ninety".split(), 2)}  # noqa: SIM905
_WORDS |= {"once": 1, "twice": 2, "both": 2, "dozen": 12}
_SCALES = {"hundred": 100, "thousand": 1000, "k": 1000, "million": 10**6, "m": 10**6, "billion": 10**9, "bn": 10**9}
_MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_UNITS = {"sec": "s", "min": "m", "hou": "h", "hr": "h", "day": "d"}
_NUMBER = re.compile(
    rf"(?i)(?<![\w.])(?P<number>\d+(?:[.,' \xa0]\d{{3}}(?!\d))*(?:[.,]\d+)?"
    rf"|(?:{'|'.join(_WORDS)})\b(?:[ -](?:{'|'.join(_WORDS)})\b)?"
    rf"|an?\b)(?P<scales>(?: ?(?:{'|'.join(_SCALES)})\b)*)\)?[ -]?(?:(?:calendar|business|working) )?"
    r"(?P<unit>%|per ?cent|sec|min|hou|hr|day|week)?"
)


def missing_thresholds(rule: Rule, text: str) -> list[str]:
    """The numbers in a rule that the text lacks. 0 and 1 are skipped, since they are seldom written as numbers."""
    numbers, durations = _stated(text)
    in_cents = any("cent" in name.lower() for use in rule.uses for name in use.path)
    missing = []
    for kind, written in _literals(condition(rule.tree)):
        if kind == "duration":
            length = sum(int(n) * _MILLISECONDS[unit] for n, unit in re.findall(r"(\d+)(ms|[smhd])", written))
            found = not length or length in durations
        else:
            value = abs(Decimal(written))
            found = value in (0, 1) or value in numbers or (in_cents and value / 100 in numbers)
        if not found:
            missing.append(written)
    return list(dict.fromkeys(missing))


def _literals(expr: Expr) -> Iterator[tuple[str, str]]:
    name, body = operator(expr)
    if name == "Value" and isinstance(body, int) and not isinstance(body, bool):
        yield "number", str(body)
    elif name in ("decimal", "duration") and not list(uses_in(expr)) and isinstance(body[0].get("Value"), str):
        yield name, body[0]["Value"]
    else:
        for child in children(expr):
            yield from _literals(child)


def _stated(text: str) -> tuple[set[Decimal], set[Decimal]]:
    """Each number that the text can be read to hold, and each length of time in milliseconds."""
    numbers, durations = set(), set()
    for found in _NUMBER.finditer(text):
        unit = (found["unit"] or "").lower()
        for value in _readings(found["number"].lower()):
            for scale in re.findall("[a-z]+", found["scales"].lower()):
                value *= _SCALES[scale]
            numbers |= {value, value / 100} if unit[:1] in ("%", "p") else {value}
            if unit == "week" or unit in _UNITS:
                durations.add(value * (7 * _MILLISECONDS["d"] if unit == "week" else _MILLISECONDS[_UNITS[unit]]))
    return numbers, durations


def _readings(written: str) -> set[Decimal]:
    if not written[0].isdigit():
        return {Decimal(sum(_WORDS.get(word, 1) for word in re.split("[ -]", written)))}
    if found := re.fullmatch(r"(.*\d)[.,](\d{1,2}|\d{4,})|(0)[.,](\d+)", written):
        return {Decimal(f"{re.sub(r'[^0-9]', '', found[1] or found[3])}.{found[2] or found[4]}")}
    whole = {Decimal(re.sub(r"\D", "", written))}
    # "1.250" is 1250 in some countries, and "5 100" may be two numbers.
    as_fraction = {Decimal(written)} if re.fullmatch(r"\d+\.\d+", written) else set()
    return whole | as_fraction | {Decimal(part) for part in written.split(" ") if " " in written and part.isdigit()}
