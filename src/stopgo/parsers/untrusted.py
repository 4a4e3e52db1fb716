"""What every reader of a file needs when the bytes may be an agent's."""

import codecs
import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from stopgo.core.errors import StopgoError, Unclear
from stopgo.core.text import visible

MOST_BYTES = 32 << 20
MOST_CHARACTERS = 32 << 20

# UTF-32 comes first, since its mark starts with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def quoted(value: object) -> str:
    """A name or value from a file, short and safe to put in a message."""
    text = str(value)
    return f"`{visible(text[:80])}{'...' if len(text) > 80 else ''}`"


def at_most(count: int, limit: int, what: str, name: str) -> None:
    if count > limit:
        raise Unclear(f"{quoted(name)} is too large to check: it has more than {limit:,} {what}.")


def extra(module: str) -> Any:
    """A module of the `documents` extra."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise StopgoError(f'Reading this file needs {module}. Run: pip install ".[documents]"') from None


@contextmanager
def parsing(name: str, kind: str) -> Iterator[None]:
    """Parsers fail on damaged input with any exception at all. Each one means Unclear."""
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
    with parsing(name, "text"):
        text = _decoded(data)
    if "\0" in text or data.startswith((b"PK\x03\x04", b"%PDF-")):
        raise Unclear(f"{quoted(name)} cannot be read as text: it holds binary data.")
    if text.startswith("{\\rtf"):
        raise Unclear(f"{quoted(name)} cannot be read as text: it is in RTF.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _decoded(data: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return data.decode(encoding)
    start = data[:400]
    for high, low, encoding in ((start[1::2], start[::2], "utf-16-le"), (start[::2], start[1::2], "utf-16-be")):
        if high.count(0) * 2 > len(high) and 0 not in low:
            return data.decode(encoding)
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252")
