"""Take the single value that the evidence gives, or refuse to choose."""

from collections.abc import Iterable
from typing import TypeVar

from stopgo.core.errors import Unclear

__all__ = ["one"]

T = TypeVar("T")

_MOST_LISTED = 5
_LONGEST_LISTED = 60


def one(values: Iterable[T], what: str = "value") -> T:
    """The single distinct value. None, or several, raise Unclear; `what` names the value in the message."""
    if isinstance(values, str | bytes):
        raise TypeError("one() takes a collection of values, not a text. Try one(money(text)).")
    if not isinstance(what, str):
        raise TypeError(f"one() takes `what` as a str, not {type(what).__name__}.")
    distinct: list[T] = []  # A list, since rows and dicts cannot be hashed.
    for value in values:
        if value not in distinct:
            distinct.append(value)
            if len(distinct) > _MOST_LISTED:
                break
    if not distinct:
        raise Unclear(f"Expected one {what} and found none. State the {what}.")
    if len(distinct) > 1:
        listed = ", ".join(_shown(value) for value in distinct[:_MOST_LISTED])
        more = " and more" if len(distinct) > _MOST_LISTED else ""
        raise Unclear(f"Expected one {what} and found several: {listed}{more}. State only one.")
    return distinct[0]


def _shown(value: object) -> str:
    text = repr(value) if isinstance(value, str) else str(value)
    return text if len(text) <= _LONGEST_LISTED else f"{text[:_LONGEST_LISTED]}..."
