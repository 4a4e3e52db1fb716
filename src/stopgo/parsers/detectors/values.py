"""Runs the detectors over a whole value: its keys, numbers, JSON inside text, and the text in an MCP blob."""

import base64
import copy
import dataclasses
from collections.abc import Collection, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from stopgo.core import jsonio
from stopgo.core.errors import Unknown
from stopgo.core.plain import plain
from stopgo.core.text import encoding_of
from stopgo.parsers.detectors import spans

MAX_TEXT = 4_000_000
MAX_PARTS = 200_000
_KEY_SHOWN = 40


class Scan:
    """One pass over a value, which records the kinds that it finds.

    `over` returns the value with the kinds in `blanks` redacted, or the same object if it has none of them. It raises
    Unknown for a value that cannot be read whole. If `patterns` is None, nothing is searched for.
    """

    def __init__(self, patterns: Mapping[str, str] | None, deadline: float, blanks: Collection[str] = ()) -> None:
        self.detected: set[str] = set()
        self.texts: list[str] = []
        self.size = 0
        self.binary = False
        self._patterns = patterns
        self._deadline = deadline
        self._blanks = blanks
        self._seen: dict[tuple[str, str], str] = {}
        self._parts = self._searched = 0

    def over(self, value: Any, key: str = "", depth: int = 0) -> Any:
        self._parts += 1
        if depth > jsonio.MAX_DEPTH or self._parts > MAX_PARTS:
            raise Unknown(f"it is over {jsonio.MAX_DEPTH} levels deep, or has over {MAX_PARTS:,} parts")
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            return self._string(value, key, depth)
        if isinstance(value, int | float | Decimal):
            text = str(value).removesuffix(".0")
            self.size += len(text)
            redacted = self._search(text, key)
            return value if redacted == text else redacted
        if isinstance(value, bytes):
            return self._bytes(value, depth)
        if isinstance(value, Mapping):
            return self._mapping(value, key, depth)
        if isinstance(value, list | tuple):
            items = [self.over(item, key, depth + 1) for item in value]
            return value if all(new is old for new, old in zip(items, value, strict=True)) else items
        return self._object(value, key, depth)

    def _string(self, text: str, key: str, depth: int) -> str:
        if text.lstrip()[:1] in ("{", "["):
            with suppress(jsonio.BadJson):  # Parse it, so that escapes hide nothing and the result is still JSON.
                parsed = jsonio.loads(text)
                new = self.over(parsed, key, depth + 1)
                return text if new is parsed else jsonio.dumps(new).decode()
        self.size += len(text)
        redacted = self._search(text, key)
        return text if redacted == text else redacted

    def _search(self, text: str, key: str) -> str:
        if (key, text) in self._seen:
            return self._seen[key, text]
        self._searched += len(text)
        if self._searched > MAX_TEXT:
            raise Unknown(f"it has over {MAX_TEXT:,} characters")
        self.texts.append(text)
        found = []
        if self._patterns is not None:
            found = spans(text, self._patterns, name=key[-_KEY_SHOWN:], deadline=self._deadline)
        pieces = []
        position = 0
        for span in found:
            self.detected.add(span.kind)
            if span.kind in self._blanks:
                if span.start >= position:
                    pieces += [text[position : span.start], f"[redacted: {span.kind}]"]
                position = max(position, span.end)
        blanked = self._seen[key, text] = "".join([*pieces, text[position:]])
        return blanked

    def _bytes(self, data: bytes, depth: int) -> bytes:
        encoding = encoding_of(data)
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            self.binary = True
            return data
        self.binary |= "\0" in text
        new = self._string(text, "", depth)
        return data if new is text else new.encode(encoding)

    def _base64(self, text: str, depth: int) -> str:
        try:
            data = base64.b64decode("".join(text.split()), validate=True)
        except ValueError:
            return self._string(text, "", depth)
        new = self._bytes(data, depth)
        return text if new is data else base64.b64encode(new).decode()

    def _mapping(self, value: Mapping[Any, Any], parent: str, depth: int) -> Mapping[Any, Any]:
        encoded = _base64_key(value)
        made: dict[Any, Any] = {}
        changed = False
        for key, item in value.items():
            name = self._search(str(key), "")
            if key == encoded and isinstance(item, str):
                new = self._base64(item, depth)
            else:
                new = self.over(item, _field_name(value, key, parent), depth + 1)
            changed |= new is not item or name != str(key)
            if name == str(key):
                made[key] = new
            else:  # Two keys may be redacted to the same text. A number keeps them apart.
                made[f"{name} {len(made) + 1}" if name in made else name] = new
        return made if changed else value

    def _object(self, value: Any, key: str, depth: int) -> Any:
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        elif hasattr(type(value), "model_copy"):  # pydantic, without importing it
            fields = dict(value)
        else:
            try:
                form = plain(value)
            except jsonio.BadJson as error:
                raise Unknown(str(error)) from None
            new = self.over(form, key, depth + 1)
            return value if new is form else new
        changed = {name: new for name, old in fields.items() if (new := self.over(old, name, depth + 1)) is not old}
        if not changed:
            return value
        if hasattr(value, "model_copy"):
            return value.model_copy(update=changed)
        made = copy.copy(value)
        for name, new in changed.items():
            object.__setattr__(made, name, new)
        return made


def _base64_key(content: Mapping[Any, Any]) -> str | None:
    """The key that holds base64, if this is an MCP resource, image or audio clip."""
    if "uri" in content:
        return "blob"
    return "data" if content.get("type") in ("image", "audio") else None


def _field_name(fields: Mapping[Any, Any], key: Any, parent: str) -> str:
    """In `{"name": "password", "value": ...}` and `{"password": {"value": ...}}` the value is a password."""
    if str(key).lower() != "value":
        return str(key)
    names = (fields.get(each) for each in ("name", "Name", "key", "Key", "label"))
    return next((name for name in names if isinstance(name, str)), parent)
