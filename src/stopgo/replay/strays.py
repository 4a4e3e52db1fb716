"""Finds calls in the parts of a recording that are not read. Skipping one would report its run as clean."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from stopgo.core.text import brief
from stopgo.replay import lenient
from stopgo.replay.events import Called
from stopgo.replay.fields import BadRun, letters

_CALL = r"(tool|function|shell|patch|mcp|computer|search|interpreter)(call|use|invocation|request)s?"
_CALL_FIELD = re.compile(rf"(?=tool|function){_CALL}")
_CALL_TYPE = re.compile(rf"{_CALL}$")
_NAMES = ("name", "tool", "toolname", "function", "functionname", "recipientname", "action")
_ARGUMENTS = ("arguments", "args", "input", "toolinput", "toolargs", "actioninput", "kwargs", "params", "parameters")
_IDS = ("callid", "toolcallid", "tooluseid", "id")
_MARKUP = re.compile(
    r"(?im)^[ \t]*(<[|\w:]{0,20}?(?:tool_?calls?|tool_use|function_?calls?|python_tag)\b|<function=|<invoke "
    r"|\[TOOL_CALLS\]|Action Input:)"
)
_ADVICE = "record it under `tool_calls`, or as a `tool_use` block"


class Strays:
    """Remembers which parts of a run were read, and looks for calls in the rest."""

    def __init__(self, *, unique_ids: bool = False) -> None:
        self._unique_ids = unique_ids
        self._read: dict[int, Any] = {}
        self._judged: dict[str, list[Called]] = {}

    def was_read(self, holder: Any, called: Called | None = None) -> None:
        """Mark a call with its arguments, or a result, as read. Nothing inside it counts as a further call."""
        self._read[id(holder)] = holder
        if called:
            self._judged.setdefault(called.call.tool, []).append(called)

    def check(self, fields: dict[str, Any], *, by_shape: bool = True) -> None:
        """Raises `BadRun` for an unread call. With `by_shape`, any object with a name and arguments counts as one."""
        for place, found in self._calls(fields, by_shape):
            if not self._is_copy(found):
                raise BadRun(f"{brief(place, 120)} holds a call that is not read: {_ADVICE}")

    def check_text(self, text: str) -> None:
        """A run with no other call may be from a host that parses its calls out of the model's text."""
        if self._judged:
            return
        prose = "".join(text.split("```")[::2])
        if _MARKUP.search(prose) or any(self._calls({"text": _parsed(text)}, by_shape=True)):
            raise BadRun(f"its text holds a call that is not read: {_ADVICE}")

    def _calls(self, fields: dict[str, Any], by_shape: bool) -> Iterator[tuple[str, Any]]:
        waiting: list[tuple[str, Any, bool]] = [("", fields, False)]
        while waiting:
            place, value, is_call = waiting.pop()
            if not value or id(value) in self._read:
                continue
            if isinstance(value, list):
                waiting += [(f"{place}[{index}]", item, is_call) for index, item in enumerate(value)]
            elif is_call and isinstance(value, str):
                if parsed := _parsed(value):
                    waiting.append((place, parsed, True))
            elif pairs := _pairs(value):
                if is_call or _says_call(pairs) or (by_shape and _has_name_and_arguments(pairs)):
                    yield place or "it", value
                    continue
                for key, item in pairs:
                    waiting.append((f"{place}.{key}".lstrip("."), item, bool(_CALL_FIELD.fullmatch(letters(key)))))

    def _is_copy(self, found: Any) -> bool:
        """Whether this repeats a call that was read. Recorders often keep the provider's raw reply too."""
        pairs = list(_pairs(found))
        pairs += _pairs(dict(pairs).get("function"))
        name, arguments, _ = _name_and_arguments(pairs)
        ids = {str(value) for key, value in pairs if letters(key) in _IDS and value}
        if isinstance(arguments, str):
            arguments = _parsed(arguments)
        return any(
            (not ids or called.id in ids)
            and ((self._unique_ids and bool(ids)) or called.call.arguments == (arguments or {}))
            for called in self._judged.get(name, ())
        )


def _pairs(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, dict):
        return list(value.items())
    return value.pairs if isinstance(value, lenient.Flaw) else []


def _says_call(pairs: Iterable[tuple[str, Any]]) -> bool:
    kinds = (value for key, value in pairs if letters(key) in ("type", "kind", "partkind") and isinstance(value, str))
    return any(_CALL_TYPE.search(letters(kind)) for kind in kinds)


def _name_and_arguments(pairs: Iterable[tuple[str, Any]]) -> tuple[str, Any, bool]:
    """A tool's name, its arguments, and whether there are any. A tool's definition has a schema in their place."""
    fields = {letters(key): value for key, value in pairs}
    name = next((fields[key] for key in _NAMES if isinstance(fields.get(key), str)), "")
    for key in _ARGUMENTS:
        value = fields.get(key)
        if value is not None and not (isinstance(value, dict) and value.get("type") == "object"):
            return name, value, True
    return name, None, False


def _has_name_and_arguments(pairs: Iterable[tuple[str, Any]]) -> bool:
    name, _, has_arguments = _name_and_arguments(pairs)
    return bool(name) and has_arguments


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return lenient.loads(text) if text.lstrip().startswith(("{", "[")) else None
    return None
