"""Reads enough CSS to tell whether text is hidden, struck through or raised. Exported documents set that by class."""

import re
from collections.abc import Iterable, Mapping

_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->", re.DOTALL)
_SIMPLE = re.compile(r"[a-z0-9]*(?:[.#][\w-]+)?", re.IGNORECASE)
_READ = (
    "display", "visibility", "text-decoration", "text-decoration-line",
    "vertical-align", "top", "bottom", "font-variant-position", "font-feature-settings",
)  # fmt: skip


class Stylesheet:
    """The rules that name a tag, a class or an id. Those under a condition, such as `@media print`, are left out."""

    def __init__(self, sheets: Iterable[str]) -> None:
        self._rules: dict[str, dict[str, str]] = {}
        depth = 0
        selectors = ""
        pieces = re.split(r"([{}])", _COMMENT.sub("", "\n".join(sheets)))
        for text, brace in zip(pieces[::2], pieces[1::2], strict=False):
            if brace == "{" and depth == 0:
                selectors = text.rpartition(";")[2]
            elif brace == "}" and depth == 1 and (declared := _declarations(text)):
                for selector in filter(_SIMPLE.fullmatch, map(str.strip, selectors.split(","))):
                    self._rules.setdefault(selector, {}).update(declared)
            depth = depth + 1 if brace == "{" else max(depth - 1, 0)

    def style_of(self, tag: str, attributes: Mapping[str, str]) -> dict[str, str]:
        style: dict[str, str] = {}
        if self._rules:
            names = [*(f".{name}" for name in attributes.get("class", "").split()), f"#{attributes.get('id', '')}"]
            for selector in (tag, *(prefix + name for name in names for prefix in ("", tag))):
                style |= self._rules.get(selector, {})
        return style | _declarations(attributes.get("style", ""))


def _declarations(text: str) -> dict[str, str]:
    pairs = (declaration.partition(":") for declaration in text.lower().split(";"))
    return {key.strip(): value.replace("!important", "").strip() for key, _, value in pairs if key.strip() in _READ}
