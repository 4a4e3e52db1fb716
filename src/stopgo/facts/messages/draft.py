"""The arguments of one call, read through its tool's mapping."""

import html
import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from stopgo.core.errors import Unclear
from stopgo.facts.messages.values import Adapted, Lookup, Sends

_BREAK = re.compile(r"(?i)</?(?:br|p|div|li|tr|t[dh]|h\d)\b[^<>]*+>")
_TAG = re.compile(r"<[^<>]*+>")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_FILE_WORDS = {"attach", "attachment", "attachments", "file", "files", "filename", "filenames"}


@dataclass(frozen=True)
class Draft:
    """A message as a call gives it. Unmapped arguments count too, since the server may read them."""

    sends: Sends
    arguments: Mapping[str, Any]
    account: Collection[str] = ()
    """The arguments that pick a mailbox, a workspace or a calendar."""

    def values(self, part: str) -> list[str]:
        """Every text in the arguments that hold a part, however deep: rich text comes as nested blocks."""
        return [text for name in self.sends.names(part) for text in _texts(self.arguments.get(name))]

    def one(self, part: str) -> str | None:
        values = set(self.values(part))
        if len(values) > 1:
            raise Unclear(f"`{self.sends.tool}` is given {len(values)} values for `{part}`. Give one.")
        return values.pop() if values else None

    @cached_property
    def unmapped(self) -> dict[str, list[str]]:
        """The texts of each argument that the mapping does not name. A flag or a number holds none."""
        found = {name: _texts(value) for name, value in self._others.items() if isinstance(value, str | Mapping | list)}
        return {name: texts for name, texts in found.items() if texts}

    @property
    def unmapped_texts(self) -> list[str]:
        return [text for texts in self.unmapped.values() for text in texts]

    @property
    def is_message(self) -> bool:
        when = self.sends.when if isinstance(self.sends, Adapted) else None
        return when is None or when(self.arguments)

    def details(self, lookup: Lookup) -> list[str]:
        """What readers see beside the subject and the body."""
        if not isinstance(self.sends, Adapted):
            return self.unmapped_texts
        context = self.sends.context(lookup, self.arguments) if self.sends.context else ()
        return [*self.unmapped_texts, *self.values("details"), *context]

    @property
    def to_all(self) -> bool:
        flags = (self.arguments.get(name) for name in self.sends.names("reply_all"))
        return self.sends.reply_all is True or any(flags) or self._has_flag("all")

    @property
    def files(self) -> set[str]:
        others = (texts for name, texts in self.unmapped.items() if words_in(name) & _FILE_WORDS)
        return set(self.values("files")).union(*others)

    @property
    def body(self) -> str:
        written = self.values("text")
        sources = self.values("html")
        # Beside a mapped text, a single word is more likely an id or an option. `text` still has it.
        others = [text for text in self.unmapped_texts if not (written or sources) or len(text.split()) > 1]
        texts = [*written, *others]
        texts += [text for source in texts for text in _texts_in_json(source)]
        # Keep HTML both as shown and as written: a tag can split a word, and a link is only in the source.
        marked_up = [*sources, *(texts if self._may_be_html else ())]
        return joined(*texts, *map(text_of_html, marked_up), *sources)

    @property
    def _others(self) -> dict[str, Any]:
        mapped = {*self.sends.arguments, *self.account}
        return {name: value for name, value in self.arguments.items() if name not in mapped}

    @property
    def _may_be_html(self) -> bool:
        """Whether an unmapped argument asks for HTML, as `html_body`, `is_html: true` and `format: "html"` do."""
        named = any("html" in words_in(name) for name in self.unmapped)
        chosen = any(text.lower() in ("html", "text/html") for text in self.unmapped_texts)
        return named or chosen or self._has_flag("html")

    def _has_flag(self, word: str) -> bool:
        return any(value in (True, "true") and word in words_in(name) for name, value in self._others.items())


def text_of_html(source: str) -> str:
    return html.unescape(_TAG.sub("", _BREAK.sub("\n", source)))


def joined(*texts: str | None) -> str:
    return "\n".join(dict.fromkeys(filter(None, texts)))


def words_in(name: str) -> set[str]:
    """The words of a name such as `reply_all` or `replyAll`."""
    return {word.lower() for word in _WORD.findall(name)}


def _texts_in_json(text: str) -> list[str]:
    """Some servers take blocks as JSON in a string, where an escape can hide a word."""
    if "\\" in text and text.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return _texts(json.loads(text))
    return []


def _texts(value: Any) -> list[str]:
    if isinstance(value, Mapping | list):
        return [text for item in (value.values() if isinstance(value, Mapping) else value) for text in _texts(item)]
    return [] if value is None or value == "" else [str(value)]
