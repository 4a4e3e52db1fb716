"""Other people's text, made safe to show."""

import re
from typing import Any

from stopgo.core.jsonio import dumps

# Letters and marks that count as printable, but draw nothing.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


def is_hidden(character: str) -> bool:
    return not character.isprintable() or _BLANK.match(character) is not None


def visible(text: str, *, keep: str = "") -> str:
    """The text with control, hidden and direction-changing characters spelt out."""
    if text.isprintable() and not _BLANK.search(text):
        return text
    return "".join(
        character.encode("unicode_escape").decode() if character not in keep and is_hidden(character) else character
        for character in text
    )


def brief(value: Any, limit: int = 300) -> str:
    """A JSON value on one short line."""
    text = dumps(value).decode()
    return visible(text if len(text) <= limit else f"{text[:limit]}...")


def encoding_of(start: bytes) -> str:
    """UTF-8, or UTF-16 where a byte-order mark says so, as Windows saves it."""
    return "utf-16" if start[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"


def decode(data: bytes) -> str:
    """A file's text, whatever its byte-order mark and line ends."""
    return data.decode(encoding_of(data)).replace("\r\n", "\n").replace("\r", "\n")
