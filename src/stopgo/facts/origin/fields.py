"""A tool's result as its fields, whether it is JSON, YAML or plain text."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from stopgo.core import jsonio
from stopgo.facts.origin.keys import key_of

Path = tuple[str, ...]
"""The keys from the root. Lists add none."""
Field = tuple[Path, str]
_KEY = "(keys)"
"""Ends the path of an object's own keys, where those are data."""
MAX_YAML = 2_000_000


def fields_in(value: Any, path: Path = ()) -> Iterator[Field]:
    if isinstance(value, dict):
        for key, item in value.items():
            if _is_data(key):
                yield (*path, _KEY), key
            yield from fields_in(item, (*path, key))
    elif isinstance(value, list):
        for item in value:
            yield from fields_in(item, path)
    elif isinstance(value, str) or jsonio.is_number(value):
        yield path, value if isinstance(value, str) else key_of(value)


def fields_of_result(value: Any, *, structured: bool) -> list[Field]:
    """Text is taken apart only if the policy names fields of it, since any text can look like YAML."""
    if not isinstance(value, str) or not structured:
        return list(fields_in(value))
    return _yaml(value) or [field for line in value.splitlines() for field in _line(line)]


def is_named(path: Path, names: bool | Sequence[str] | None) -> bool:
    """A name is a whole path, such as `sender.address`, in which `*` is any one key. Alone, `*` is every field."""
    if not isinstance(names, Sequence):
        return bool(names)
    return any(_matches(name, path) for name in names)


def is_key(path: Path) -> bool:
    return path[-1:] == (_KEY,)


def _is_data(key: str) -> bool:
    """Whether a key is data, such as an address or an account's number, and not a field's name."""
    return not key.isidentifier() or sum(map(str.isdigit, key)) >= 4


def _matches(name: str, path: Path) -> bool:
    steps = name.split(".")
    if is_key(path) and steps[-1] != _KEY:
        return False
    return name == "*" or (len(steps) == len(path) and all(s in ("*", key) for s, key in zip(steps, path, strict=True)))


def is_a_value(text: str) -> bool:
    """Whether a text is short enough to trust. Whoever can name a contact can put instructions in the name."""
    return len(text) <= 300 and len(text.split()) <= 8 and len(text.strip().splitlines()) == 1


def _line(line: str) -> Iterator[Field]:
    # A line in free text may be anybody's, so `Name: value` does not make it the field `Name`.
    if found := re.match(r"([^:]{1,60}): (.+)", line):
        yield (_KEY,), found[1]
    yield (), found[2] if found else line


def _yaml(text: str) -> list[Field] | None:
    """The fields of a YAML text, read from the parser's events, so that no tag is run and no alias is expanded."""
    import yaml

    if len(text) > MAX_YAML or not re.match(r"\s*(---|[-\[{#]|[^\n:]{1,80}:(\s|$))", text):
        return None
    fields: list[Field] = []
    stack: list[_Node] = []
    try:
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            if isinstance(event, yaml.CollectionEndEvent):
                stack.pop()
            elif isinstance(event, yaml.NodeEvent):
                scalar = event.value if isinstance(event, yaml.ScalarEvent) else None
                path = stack[-1].take(scalar) if stack else ()
                if isinstance(event, yaml.CollectionStartEvent):
                    stack.append(_Node(path, isinstance(event, yaml.MappingStartEvent)))
                elif scalar and not (is_key(path) and not _is_data(scalar)):
                    fields.append((path, scalar))
                if len(stack) > jsonio.MAX_DEPTH:
                    return None
    except (yaml.YAMLError, ValueError):
        return None
    return fields


class _Node:
    """A YAML mapping or sequence that is being read."""

    def __init__(self, path: Path, is_mapping: bool) -> None:
        self._path, self._is_mapping = path, is_mapping
        self._key: str | None = None
        self._seen: set[str] = set()

    def take(self, scalar: str | None) -> Path:
        """The path of the next child."""
        if not self._is_mapping:
            return self._path
        if self._key is not None:
            key, self._key = self._key, None
            return (*self._path, key)
        if scalar is None or scalar in self._seen:
            raise ValueError("A key that is given twice may have been written into an unescaped field.")
        self._key = scalar
        self._seen.add(scalar)
        return (*self._path, _KEY)
