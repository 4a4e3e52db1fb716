"""Parses JSON for recordings. What strict JSON refuses is marked in place, so one bad call does not end a replay."""

import json
from typing import Any

from stopgo.core import jsonio


class Flaw:
    """Stands for a value that two parsers could read differently."""

    def __init__(self, why: str, pairs: list[tuple[str, Any]] | None = None) -> None:
        self.why = why
        self.pairs = pairs or []
        """The members, if it was an object."""


def loads(text: str) -> Any:
    """Raises JSONDecodeError or RecursionError for what cannot be read at all."""
    return _DECODER.decode(text)


def flaw_in(value: Any) -> str | None:
    """Why strict JSON would refuse this value, if it would."""
    level = [value]
    for _ in range(jsonio.MAX_DEPTH + 1):
        if flaw := next((item for item in level if isinstance(item, Flaw)), None):
            return flaw.why
        parents = [item for item in level if isinstance(item, dict | list)]
        if not parents:
            return None
        level = [child for parent in parents for child in (parent.values() if isinstance(parent, dict) else parent)]
    return f"the JSON is nested more than {jsonio.MAX_DEPTH} levels deep"


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any] | Flaw:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            return Flaw(f"the key {json.dumps(key[:80])} appears twice in one object", pairs)
        result[key] = value
    return result


def _number(text: str) -> Any:
    try:
        return jsonio.loads(text)
    except jsonio.BadJson as error:
        return Flaw(str(error))


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=_number, parse_int=_number, parse_constant=_number)
