"""Recognises a reference to a footnote in HTML that is not written with `<sup>`.

Read as plain text, `$70` followed by a reference to note 4 would become `$704`.
"""

import re
from collections.abc import Mapping

# DPUB-ARIA and EPUB define `noteref` and `backlink`. The rest are the classes that Word and other converters write.
_DECLARED = re.compile(r"(?i)noteref|backlink|fnref|(?:foot|end)note[-_]?(?:ref|anc)")
_NOTE_CLASS = re.compile(r"(?i)note|\bfn|\bref|\bsup|cit(?:e|ation)")
_ENDS_IN_NUMBER = re.compile(r"\d[.,]?\Z")
_POSITIVE_LENGTH = re.compile(r"\+?[0.]*[1-9]")
_MARK = re.compile(r"\d[\d,\s\u2013-]{0,20}|\w{1,4}")


def may_be_reference(tag: str, attributes: Mapping[str, str], style: Mapping[str, str], before: str) -> bool:
    """Whether an inline element's markup suggests a reference. `before` is the text that precedes the element."""
    names = " ".join(attributes.get(key, "") for key in ("role", "epub:type", "class"))
    if _DECLARED.search(names) or "footnote" in attributes.get("rel", "").split() or "data-footnote-ref" in attributes:
        return True
    # The signs below have other uses too, so they count only where the element would extend a number.
    if not _ENDS_IN_NUMBER.search(before):
        return False
    links_to_anchor = tag == "a" and "#" in attributes.get("href", "")
    return links_to_anchor or bool(_NOTE_CLASS.search(names)) or _is_raised(style)


def is_mark(text: str) -> bool:
    """Whether a text is short enough to be a note's mark, such as `4`, `4, 5` or `iv`."""
    return _MARK.fullmatch(text.strip()) is not None


def _is_raised(style: Mapping[str, str]) -> bool:
    alignment = style.get("vertical-align", "")
    if alignment in ("top", "text-top") or _POSITIVE_LENGTH.match(alignment):
        return True
    if style.get("top", "").startswith("-") or _POSITIVE_LENGTH.match(style.get("bottom", "")):
        return True
    return style.get("font-variant-position") == "super" or "sups" in style.get("font-feature-settings", "")
