"""Escapes untrusted text and values for HTML, and makes their hidden characters visible."""

import json
import re
from itertools import groupby
from typing import Any

from markupsafe import Markup, escape

from stopgo.core import jsonio
from stopgo.core.text import is_hidden

LONG_CHARACTERS = 600
LONG_LINES = 12
_NOT_PLAIN = re.compile(r"[^\n -~]+")


def inert(text: object) -> Markup:
    """Escapes text. A hidden character becomes a marked code point, which typed text cannot imitate."""
    return Markup(_NOT_PLAIN.sub(_spell, str(escape(str(text)))))


def prose(text: str) -> Markup:
    """Escapes one of stopgo's own messages, and shows the names in backticks as code."""
    return Markup(re.sub(r"`([^`<>]+)`", r"<code>\1</code>", str(inert(text))))


def hidden_count(value: Any) -> int:
    """Counts the hidden characters in a JSON value. Line breaks and tabs are ordinary in text, so they do not count."""
    if isinstance(value, dict):
        return hidden_count([*value, *value.values()])
    if isinstance(value, list):
        return sum(map(hidden_count, value))
    runs = _NOT_PLAIN.findall(value) if isinstance(value, str) else ()
    return sum(is_hidden(character) for run in runs for character in run if character not in "\t\r")


def whole(value: Any) -> Markup:
    """All of a JSON value. A long one is collapsed, and says so."""
    text = value if isinstance(value, str) else _indented(value)
    # The style sheet quotes text, so that "900" is not 900 and spaces at the ends show.
    shown = Markup('<span class="value {}">{}</span>').format("text" if isinstance(value, str) else "json", inert(text))
    if len(text) <= LONG_CHARACTERS and text.count("\n") < LONG_LINES:
        return shown
    summary = f"Collapsed: {len(text):,} characters. Open to read all of it."
    return Markup('<details class="long"><summary>{}</summary>{}</details>').format(summary, shown)


def preview(value: Any, limit: int = 160) -> Markup:
    """The start of a value, for lists that link to the whole."""
    text = jsonio.dumps(value).decode()
    rest = Markup(' <span class="cut">… {:,} more characters</span>').format(len(text) - limit)
    return inert(text[:limit]) + (rest if len(text) > limit else "")


def _spell(found: re.Match[str]) -> str:
    parts = []
    for hidden, run in groupby(found[0], is_hidden):
        text = "".join(run)
        if hidden:
            text = '<mark class="hidden">' + " ".join(f"U+{ord(character):04X}" for character in text) + "</mark>"
        parts.append(text)
    return "".join(parts)


def _indented(value: Any, margin: str = "") -> str:
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    if not isinstance(value, dict | list):
        return jsonio.dumps(value).decode()
    inner = margin + "  "
    if isinstance(value, dict):
        ends = "{}"
        items = [f"{_indented(key)}: {_indented(item, inner)}" for key, item in value.items()]
    else:
        ends = "[]"
        items = [_indented(item, inner) for item in value]
    if sum(len(item) + 2 for item in items) <= 72:
        return ends[0] + ", ".join(items) + ends[1]
    return f"{ends[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{margin}{ends[1]}"
