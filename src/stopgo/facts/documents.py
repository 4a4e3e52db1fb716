"""The text of a PDF, DOCX, HTML or plain file, and the members of a zip."""

import re
from collections.abc import Iterator
from html import unescape
from pathlib import PurePath
from typing import Any

from stopgo.core.errors import Unclear
from stopgo.facts import pdf_worker
from stopgo.facts.archives import office_package, zip_member, zip_members
from stopgo.facts.untrusted import MOST_BYTES, MOST_CHARACTERS, at_most, extra, parsing, quoted, text_of

__all__ = ["document_text", "zip_member", "zip_members"]

MOST_PAGES = 1_000
MOST_HTML_TAGS = 1_000_000
PDF_SECONDS = 20

_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_WORD_SIGNS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Properties, text that tracked changes took away, and the second copy of a text box.
_WORD_SKIPPED = {"pPr", "del", "moveFrom", "Fallback"}

# Every branch also ends at the end of the text, so markup that is never closed costs one pass.
_MARKUP = re.compile(
    r"<!--.*?(?:-->|\Z)"
    r"|<(script|style|template)\b.*?(?:</\1\s*>|\Z)"
    r"""|<(/?[a-z][a-z0-9]*+|[!?])(?:=\s*+"[^"]*+"?|=\s*+'[^']*+'?|[^>])*+>?""",
    re.IGNORECASE | re.DOTALL,
)
_BLOCK = re.compile(
    "/?(p|div|br|hr|h[1-6]|li|[uod]l|d[td]|tr|table|caption|title|pre|blockquote|section|article|header|footer)"
)


def document_text(data: bytes, name: str) -> str:
    """The text of a file, by the ending of its name. A table's row is one line, with tabs between the cells."""
    at_most(len(data), MOST_BYTES, "bytes", name)
    suffix = PurePath(name).suffix.lower()
    if suffix == ".pdf":
        return _pdf(data, name)
    if suffix == ".docx":
        return _docx(data, name)
    text = text_of(data, name)
    return _html(text, name) if suffix in (".html", ".htm", ".xhtml") else text


def _pdf(data: bytes, name: str) -> str:
    extra("pypdfium2")
    try:
        text = pdf_worker.read_apart(pdf_worker.__file__, data, PDF_SECONDS, MOST_PAGES, MOST_CHARACTERS)
    except TimeoutError:
        raise Unclear(f"{quoted(name)} could not be read within {PDF_SECONDS} seconds.") from None
    except ValueError as cause:
        raise Unclear(f"{quoted(name)} cannot be read as a PDF: {cause}.") from None
    if not text.strip():
        raise Unclear(f"{quoted(name)} has no text. It may be a scan, which a person must read.")
    # PDFium marks a hyphen at the end of a line with a control character.
    return text.replace("\r\n", "\n").replace("\x02", "-").replace("\ufffe", "-")


def _docx(data: bytes, name: str) -> str:
    docx = extra("docx")
    with parsing(name, "a Word document"):
        document = docx.Document(office_package(data, name))
        margins = dict.fromkeys(
            link.target_part for link in document.part.rels.values() if link.reltype.endswith(("/header", "/footer"))
        )
        parts = [document.element.body, *(part.element for part in margins)]
        return "".join(piece for part in parts for piece in word_pieces(part)).strip()


def word_pieces(parent: Any) -> Iterator[str]:
    for element in parent.iterchildren("*"):
        tag = element.tag.rpartition("}")[2]
        if element.tag == f"{_WORD}t":
            yield element.text or ""
        elif tag in _WORD_SIGNS:
            yield _WORD_SIGNS[tag]
        elif tag == "tc":
            yield " ".join("".join(word_pieces(element)).split()) + "\t"
        elif tag == "tr":
            yield "".join(word_pieces(element)).removesuffix("\t") + "\n"
        elif tag not in _WORD_SKIPPED:
            yield from word_pieces(element)
            if tag == "p":
                yield "\n"


def _html(text: str, name: str) -> str:
    at_most(text.count("<"), MOST_HTML_TAGS, "tags", name)
    in_cell = False

    def separator(markup: re.Match[str]) -> str:
        nonlocal in_cell
        tag = (markup[2] or "").lower()
        if tag in ("td", "th", "/td", "/th", "tr", "/tr", "/table"):
            in_cell = tag in ("td", "th")
        if tag in ("td", "th"):
            return "\t"
        return (" " if in_cell else "\n") if _BLOCK.fullmatch(tag) else ""

    with parsing(name, "HTML"):
        lines = unescape(_MARKUP.sub(separator, " ".join(text.split()))).split("\n")
    rows = ("\t".join(" ".join(cell.split()) for cell in line.split("\t")).removeprefix("\t") for line in lines)
    return "\n".join(row for row in rows if row.strip())
