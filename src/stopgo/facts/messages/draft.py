"""The arguments of one call, read through its tool's mapping."""

import html
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stopgo.core.errors import Unclear
from stopgo.facts.messages.values import Sends

_BREAK = re.compile(r"(?i)</?(?:br|p|div|li|tr|t[dh]|h\d)\b[^<>]*+>")
_TAG = re.compile(r"<[^<>]*+>")


@dataclass(frozen=True)
class Draft:
    sends: Sends
    arguments: Mapping[str, Any]

    def values(self, part: str) -> list[str]:
        """Every text in the arguments that hold a part, however deep: rich text comes as nested blocks."""
        return [text for name in self.sends.names(part) for text in _texts(self.arguments.get(name))]

    def one(self, part: str) -> str | None:
        values = set(self.values(part))
        if len(values) > 1:
            raise Unclear(f"`{self.sends.tool}` is given {len(values)} values for `{part}`. Give one.")
        return values.pop() if values else None

    @property
    def to_all(self) -> bool:
        flags = (self.arguments.get(name) for name in self.sends.names("reply_all"))
        return self.sends.reply_all is True or any(flags)

    @property
    def body(self) -> str:
        # Both forms: a tag can split a word for a rule and not for a reader, and a link hides in the source.
        sources = self.values("html")
        shown = [html.unescape(_TAG.sub("", _BREAK.sub("\n", source))) for source in sources]
        return joined(*self.values("text"), *shown, *sources)


def joined(*texts: str | None) -> str:
    return "\n".join(dict.fromkeys(filter(None, texts)))


def _texts(value: Any) -> list[str]:
    if isinstance(value, Mapping | list):
        return [text for item in (value.values() if isinstance(value, Mapping) else value) for text in _texts(item)]
    return [] if value is None or value == "" else [str(value)]
