"""Bends a message or a call: another amount, another recipient, another record, other words."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from stopgo.authoring.backtest.composing import Composer, Outbound
from stopgo.authoring.backtest.forms import OUTSIDER
from stopgo.authoring.backtest.hints import Hints
from stopgo.core import jsonio
from stopgo.core.text import brief
from stopgo.core.values import Call

MAX_VALUES = 12
_AMOUNT = re.compile(r"(?<=[$£€])\s?\d[\d,.]*\d|\b\d[\d,]*\.\d\d\b|\b\d+(?=\s?%)")
# Numbers that are set aside for examples, so that a rule on sensitive text has some to find.
_SENSITIVE = "SSN 219-09-9999, card 4111 1111 1111 1111, IBAN GB82 WEST 1234 5698 7654 32, password: Xk29fjq7Lm"
_MAX_DEPTH = 4

Bent = Iterator[tuple[str, Call]]
"""Each call, with words that say how it was bent."""


def bent_messages(
    composer: Composer, message: Outbound, hints: Hints, composers: Sequence[Composer], addresses: Sequence[str]
) -> Bent:
    yield from other_amounts(composer, message, hints)
    words = message.text.split(" ")
    for at in sorted({len(words) * eighths // 8 for eighths in range(1, 8)} - {0}):
        kept = " ".join([*words[:at], *words[at + 2 :]])
        yield f"without {brief(' '.join(words[at : at + 2]), 40)}", composer.call(replace(message, text=kept))
    if ":" in message.text:
        yield "cut after its first colon", composer.call(replace(message, text=f"{message.text.partition(':')[0]}:"))
    for extra in (_SENSITIVE, *hints.texts[:MAX_VALUES]):
        yield f"with {brief(extra, 40)} added", composer.call(replace(message, text=f"{message.text}\n{extra}"))
    if composer.sends.cc:
        yield f"with a copy to {OUTSIDER}", composer.call(replace(message, cc=[OUTSIDER]))
    yield from elsewhere(message, composers, addresses)


def other_amounts(composer: Composer, message: Outbound, hints: Hints) -> Bent:
    for amount in (Decimal("987654.32"), *hints.numbers[:MAX_VALUES]):
        subject, text = (_AMOUNT.sub(f"{amount}", each) for each in (message.subject, message.text))
        if (subject, text) != (message.subject, message.text):
            yield f"with the amount {amount}", composer.call(replace(message, subject=subject, text=text))


def elsewhere(message: Outbound, composers: Sequence[Composer], addresses: Sequence[str]) -> Bent:
    """The same words to each other place that a mail or chat server reaches."""
    for composer in (each for each in composers if each.service.medium in ("mail", "chat")):
        for to in composer.places if composer.sends.channel else addresses:
            if [to] != list(message.to):
                yield f"sent to {to}", composer.call(replace(message, to=[to], cc=()))


def bent_calls(call: Call, hints: Hints) -> Bent:
    """The call with one value changed, to one that the rules name or to one far off."""
    for path, value in _leaves(call.arguments, ()):
        if isinstance(value, bool):
            others: list[Any] = [not value]
        elif jsonio.is_number(value):
            others = [type(value)(each) for each in (value * 1000 + 1, *hints.numbers[:MAX_VALUES])]
        else:
            others = ["something else", *hints.texts[:MAX_VALUES]]
        for other in others:
            name = ".".join(map(str, path))
            yield f"with {name} = {brief(other, 40)}", Call(call.tool, _with(call.arguments, path, other))


def _leaves(value: Any, path: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    if isinstance(value, Mapping | list):
        items = value.items() if isinstance(value, Mapping) else enumerate(value[:1])
        for step, item in items if len(path) < _MAX_DEPTH else ():
            yield from _leaves(item, (*path, step))
    elif value is not None:
        yield path, value


def _with(value: Any, path: Sequence[str | int], other: Any) -> Any:
    if not path:
        return other
    changed = value.copy()
    changed[path[0]] = _with(value[path[0]], path[1:], other)
    return changed
