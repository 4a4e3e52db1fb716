"""Backslash escapes, as `$'...'` and `printf` read them."""

import re

from stopgo.coding.actions.partial import ANY

_ESCAPE = re.compile(r"\\([0-7]{1,3}|x[0-9A-Fa-f]{1,2}|u[0-9A-Fa-f]{1,4}|U[0-9A-Fa-f]{1,8}|c.|.)", re.DOTALL)
_LETTERS = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))


def unescape(text: str) -> str:
    return _ESCAPE.sub(_character, text)


def _character(found: re.Match[str]) -> str:
    kind = found[1][0]
    rest = found[1][1:]
    if kind in "01234567":
        code = int(found[1], 8) & 0xFF
    elif kind in "xuU" and rest:
        code = int(rest, 16)
    elif kind == "c" and rest:
        code = ord(rest) & 0x1F
    else:
        return _LETTERS.get(kind, found[0])
    is_character = code < 0x80 or (kind in "uU" and code <= 0x10FFFF and not 0xD800 <= code <= 0xDFFF)
    return chr(code) if is_character else ANY
