"""Text that is only partly known. Lone surrogates mark the holes, since no real text holds one."""

import re
from typing import Any

from stopgo.core.errors import Unknown
from stopgo.facts.actions import Missing

ANY = "\ud800"
"""Any text at all, `../` included."""
SOME = "\ud801"
"""Text that cannot lead out of its folder, such as a number or a name that `find` found."""
STAR, ONE, BRACKET = "\ud802", "\ud803", "\ud804"
"""The `*`, `?` and `[` of a glob."""
HOME, WORKSPACE = "/\ud805", "/\ud806"
"""Stand for these folders when the host does not say where they are."""

_HOLE = re.compile("[\ud800-\udfff]")
_GLOB = re.compile(f"[{STAR}{ONE}{BRACKET}]")
_SHOWN = str.maketrans({ANY: "*", SOME: "*", STAR: "*", ONE: "?", BRACKET: "[", HOME[1]: "~", WORKSPACE[1]: "."})


def from_outside(text: str) -> str:
    """Replace any marker in a caller's text with ANY, so that the caller cannot forge a narrower one."""
    return _HOLE.sub(ANY, text).replace("\0", ANY)


def is_known(text: str) -> bool:
    return not _HOLE.search(text)


def is_glob(text: str) -> bool:
    return bool(_GLOB.search(text))


def as_glob(text: str) -> str:
    head, close, tail = text.replace("*", STAR).replace("?", ONE).rpartition("]")
    return head.replace("[", BRACKET) + close + tail


def for_fnmatch(text: str) -> str:
    escaped = re.sub(r"[*?[]", r"[\g<0>]", text).replace(f"{BRACKET}^", f"{BRACKET}!")
    # fnmatch has no character classes, so such a bracket matches any one character.
    escaped = re.sub(rf"{BRACKET}!?{BRACKET}:\w+:\]\]", ONE, escaped)
    return escaped.replace(STAR, "*").replace(ONE, "?").replace(BRACKET, "[")


def shown(text: str) -> str:
    """The text as rules see it, with `*` for each hole."""
    return text.replace(HOME, "~").replace(WORKSPACE, ".").translate(_SHOWN)


def unknown(why: str) -> Any:
    return Missing(Unknown(why))


def exactly(text: str) -> Any:
    """The text as a fact, which is unknown if it has a hole."""
    return text if is_known(text) else unknown(f"the call gives only `{shown(text)[:200]}`")
