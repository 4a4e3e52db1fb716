"""Limits, error messages and decoding for every reader of a file that an agent may have written."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from stopgo.core.errors import StopgoError, Unclear
from stopgo.core.text import decode, visible

MOST_BYTES = 32 << 20
MOST_CHARACTERS = 32 << 20

# The byte-order marks of UTF-8 and UTF-16, as they look in Windows-1252.
_MISREAD_MARKS = ("\xef\xbb\xbf", "\xff\xfe", "\xfe\xff")


def quoted(value: object) -> str:
    """A name or value from a file, short and safe to put in a message."""
    text = str(value)
    return f"`{visible(text[:80])}{'...' if len(text) > 80 else ''}`"


def at_most(count: int, limit: int, what: str, name: str) -> None:
    if count > limit:
        raise Unclear(f"{quoted(name)} is too large to check: it has more than {limit:,} {what}.")


def extra(module: str) -> Any:
    """Imports a module of the `documents` extra, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise StopgoError(f'Reading this file needs {module}. Run: pip install ".[documents]"') from None


@contextmanager
def parsing(name: str, kind: str) -> Iterator[None]:
    """Turns any exception into Unclear, since a parser can fail on damaged input in any way."""
    try:
        yield
    except (Unclear, StopgoError):
        raise
    except Exception as error:
        raise Unclear(
            f"{quoted(name)} cannot be read as {kind}: {quoted(str(error) or type(error).__name__)}."
        ) from error


def text_of(data: bytes, name: str) -> str:
    """Text in any encoding that an editor or a spreadsheet saves, with `\\n` for each line end."""
    at_most(len(data), MOST_BYTES, "bytes", name)
    unreadable = f"{quoted(name)} cannot be read as text"
    try:
        text = decode(data, detect=True)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Unclear(
            f"{unreadable}: line {line} holds binary data, or is in an unknown encoding. Save it as UTF-8."
        ) from None
    if "\0" in text or data.startswith((b"PK\x03\x04", b"%PDF-")):
        raise Unclear(f"{unreadable}: it holds binary data.")
    if text.startswith(_MISREAD_MARKS):
        raise Unclear(f"{unreadable}: a part of it is not in the encoding that its start declares. Save it as UTF-8.")
    if text.startswith("{\\rtf"):
        raise Unclear(f"{unreadable}: it is in RTF.")
    return text
