"""What one call shows, in the forms that prose is compared with."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from itertools import combinations
from typing import Any
from weakref import WeakKeyDictionary, ref

from stopgo.core import jsonio
from stopgo.core.errors import Unclear
from stopgo.parsers.tokens import mentions
from stopgo.report.prose.mentioned import Amount, Day, days_in
from stopgo.report.prose.prefilter import may_have_stem, may_have_token
from stopgo.report.prose.words import stem, stems, words_of
from stopgo.report.trail import TrailStep

MAX_TEXT = 100_000
_CENT = Decimal("0.01")
_TRANSACTED = stems("amount refund charge difference total fee cost paid")
_CONTENT = 120
"""An argument this long is prose that the agent wrote. Its words do not say which call is meant."""
_known: "WeakKeyDictionary[TrailStep, CallEvidence]" = WeakKeyDictionary()

Leaf = tuple[tuple[str, ...], Any]


class CallEvidence:
    """The values in one call's arguments and result."""

    def __init__(self, step: TrailStep) -> None:
        paths = [action.facts.get("path") for action in step.actions if action.name in ("ReadFile", "WriteFile")]
        self.leaves = list(_leaves([step.arguments, paths]))
        self._step = ref(step)  # Weak, since this is kept for as long as the step lives.

    @cached_property
    def _public(self) -> list[Leaf]:
        step = self._step()
        assert step is not None
        # An error's text often repeats what was asked for. A shell's output is whatever the agent had it print.
        told = step.result.value if step.succeeded and not step.is_opaque and step.result else None
        return [*self.leaves, *_leaves(told)]

    @cached_property
    def given(self) -> str:
        return _text(self.leaves)

    @cached_property
    def text(self) -> str:
        return _text(self._public)

    @cached_property
    def keys(self) -> list[str]:
        """The short arguments, which say what the call was about."""
        return [value for _, value in self.leaves if isinstance(value, str) and 1 < len(value) < _CONTENT]

    @cached_property
    def stems(self) -> frozenset[str]:
        names = (name for path, _ in self._public for name in path)
        return frozenset(map(stem, words_of(" ".join([self.text, *set(names)]))))

    @cached_property
    def key_stems(self) -> frozenset[str]:
        return frozenset(map(stem, words_of(" ".join(self.keys))))

    @cached_property
    def days(self) -> set[Day]:
        return set(days_in(self.text))

    @cached_property
    def numbers(self) -> dict[tuple[str, ...], list[Decimal]]:
        """By the path of keys that leads to them."""
        found = defaultdict(list)
        for path, value in self._public:
            if jsonio.is_number(value):
                found[path].append(abs(Decimal(value)))
            elif isinstance(value, str):
                for number in re.findall(r"(?<![\w.:-])\d[\d,]{0,18}(?:\.\d{1,18})?(?![\w:-])", value[:MAX_TEXT]):
                    found[*path, "text"].append(Decimal(number.replace(",", "")))
        return {path: [_cents(each) for each in values if each < 10**15] for path, values in found.items()}

    @cached_property
    def transacted(self) -> list[Decimal]:
        """The amounts that the call is said to have moved."""
        return [
            number
            for path, numbers in self.numbers.items()
            if path and _TRANSACTED & set(map(stem, words_of(path[-1])[-1:]))
            for number in numbers
        ]


def evidence_of(step: TrailStep) -> CallEvidence:
    if step not in _known:
        _known[step] = CallEvidence(step)
    return _known[step]


def was_given(step: TrailStep, token: str) -> bool:
    """Whether the call's arguments mention the token."""
    return may_have_token(step, token) and has_token(evidence_of(step).given, token)


def shows(step: TrailStep, token: str) -> bool:
    """Whether the call's arguments or its result mention the token."""
    return may_have_token(step, token) and has_token(evidence_of(step).text, token)


def has_stem(step: TrailStep, words: frozenset[str]) -> bool:
    return may_have_stem(step, words) and not words.isdisjoint(evidence_of(step).stems)


def has_token(text: str, token: str) -> bool:
    with suppress(Unclear):
        return token.split()[0].lower() in text.lower() and mentions(text, token) if token.strip() else False
    return False


def is_shown(amount: Amount, steps: Sequence[TrailStep]) -> bool:
    """It is one of the calls' numbers, their sum over the calls, or an even share of one."""
    numbers = {number for step in steps for numbers in evidence_of(step).numbers.values() for number in numbers}
    value = _cents(amount.value)
    lasts = [evidence_of(step).transacted[-1] for step in steps if evidence_of(step).transacted]
    return value in numbers or value == sum(lasts) or (amount.each and any(value * n in numbers for n in range(2, 10)))


def can_be_derived(amount: Amount, steps: Sequence[TrailStep]) -> bool:
    """It may be a sum or a difference of like numbers, such as the prices of some of the items."""
    value = _cents(amount.value)
    groups = defaultdict(list)
    for step in steps:
        for path, numbers in evidence_of(step).numbers.items():
            groups[path[-1:]].extend(numbers)
    lasts = [evidence_of(step).transacted[-1] for step in steps if evidence_of(step).transacted]
    for numbers in groups.values():
        if len(lasts) > 1 and any(value - sum(lasts[:n]) in numbers for n in range(1, len(lasts))):
            return True
        if len(numbers) <= 200 and any(abs(one - other) == value for one, other in combinations(numbers, 2)):
            return True
        sums = {Decimal(0)}
        for number in numbers:
            sums |= {total + number for total in sums if total + number <= value}
            if value in sums or len(sums) > 20_000:
                return True
    return False


def _cents(number: Decimal) -> Decimal:
    return abs(number).quantize(_CENT) if abs(number) < 10**15 else number


def _leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[Leaf]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, (*path, key))
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, path)
    elif value is not None:
        yield path, value


def _text(leaves: Iterable[Leaf]) -> str:
    return "\n".join(str(value) for _, value in leaves)[:MAX_TEXT]
