"""Reads the fields of a recording, and checks their types."""

import re
from collections.abc import Collection
from typing import Any

from stopgo.core.text import brief
from stopgo.replay.lenient import flaw_in

_KINDS = {dict: "an object", list: "a list", str: "a string", bool: "true or false"}


class BadRun(ValueError):
    """The recording cannot be read without guessing."""


def expect(value: Any, kind: type, what: str) -> Any:
    if isinstance(value, kind):
        return value
    if flaw := flaw_in(value):
        raise BadRun(f"{what} cannot be read: {flaw}")
    raise BadRun(f"{what} must be {_KINDS[kind]}, not {brief(value, 40)}")


def optional(holder: dict[str, Any], key: str, kind: type) -> Any:
    """None for a field that is absent, null or left blank."""
    return None if holder.get(key) in (None, "") else expect(holder[key], kind, f"`{key}`")


def identifier(value: Any) -> str | None:
    """An id is a string or a whole number."""
    if value in (None, ""):
        return None
    return str(value if type(value) is int else expect(value, str, "an id"))


def check_spelling(holder: dict[str, Any], names: Collection[str]) -> None:
    """Refuse a near miss of a known field. Ignoring `toolCalls` would make it a message with no calls."""
    meant = {letters(name): name for name in names}
    for key in holder:
        if key not in names and letters(key) in meant:
            raise BadRun(f"the field {brief(key, 40)} is not read: name it `{meant[letters(key)]}`")


def letters(name: str) -> str:
    """The name in lower case, without punctuation."""
    return re.sub(r"[\W_]", "", name).lower()
