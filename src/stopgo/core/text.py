"""Turns a user's file into text, and makes untrusted text safe to show."""

import json
import re
from typing import Any

from stopgo.core.jsonio import dumps

# Letters and marks that count as printable, but draw nothing.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
# Among all encodings, a detector takes short Western text for Greek or Chinese.
_DETECTED = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def is_hidden(character: str) -> bool:
    return not character.isprintable() or _BLANK.match(character) is not None


def visible(text: str, *, keep: str = "") -> str:
    """The text with control, hidden and direction-changing characters written as escapes."""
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


def encoding_of(data: bytes, *, detect: bool = False) -> str:
    """The encoding of a user's file: UTF-8, or UTF-16 if the file starts with its byte-order mark.

    With `detect`, the file may also be Windows-1252, UTF-32 or UTF-16 with no mark, and `data` must be all of it.
    That suits documents and CSV files. A policy is never read by a guess, since a misread rule would not match.
    """
    if not detect:
        # Three bytes hold a byte-order mark. Given more, the function would also guess from NUL bytes.
        return json.detect_encoding(data[:3])
    import chardet  # Imported here, because it takes about as long to load as a short command takes to run.

    # A file whose last byte is `é` looks like UTF-8 that was cut short, so the detector is shown a line end after it.
    # It is told that more follows, so that this one extra byte does not rule out UTF-32.
    found = chardet.detect(data + b"\n\n", max_bytes=len(data) + 1, include_encodings=_DETECTED)
    return found["encoding"] or "utf-8"


def decode(data: bytes, *, detect: bool = False) -> str:
    """The text of a user's file, with `\\n` for each line end. Raises UnicodeDecodeError."""
    return data.decode(encoding_of(data, detect=detect)).replace("\r\n", "\n").replace("\r", "\n")
