"""The text of a PDF, DOCX, HTML, mail or plain file, and the members of a zip."""

from pathlib import PurePath

from stopgo.core.errors import Unclear
from stopgo.parsers.archives import zip_member, zip_members
from stopgo.parsers.formats.gaps import Gaps
from stopgo.parsers.formats.html import html_text
from stopgo.parsers.formats.mail import mail_text
from stopgo.parsers.formats.pdf_pages import read_pages
from stopgo.parsers.formats.pdf_text import pdf_text
from stopgo.parsers.formats.word import WordFile, word_text
from stopgo.parsers.untrusted import MOST_BYTES, MOST_CHARACTERS, at_most, parsing, quoted, text_of

__all__ = ["document_text", "zip_member", "zip_members"]

MOST_PAGES = 1_000
PDF_SECONDS = 20


def document_text(data: bytes, name: str) -> str:
    """The text of a file, by the ending of its name. A table's row is one line. A file read in part is Unclear."""
    at_most(len(data), MOST_BYTES, "bytes", name)
    gaps = Gaps()
    text = _text(data, name, gaps)
    gaps.refuse(name)
    return text


def _text(data: bytes, name: str, gaps: Gaps) -> str:
    suffix = PurePath(name).suffix.lower()
    if suffix == ".pdf":
        return _pdf(data, name, gaps)
    if suffix == ".docx":
        with parsing(name, "a Word document"):
            return word_text(WordFile(data, name, gaps))
    if suffix in (".eml", ".mht", ".mhtml"):
        with parsing(name, "a mail"):
            return mail_text(data, name, gaps)
    text = text_of(data, name)
    if suffix in (".html", ".htm", ".xhtml"):
        with parsing(name, "HTML"):
            return html_text(text, name, gaps)
    return text


def _pdf(data: bytes, name: str, gaps: Gaps) -> str:
    try:
        pages = read_pages(data, gaps, PDF_SECONDS, MOST_PAGES, MOST_CHARACTERS, glyphs=False)
    except TimeoutError:
        raise Unclear(f"{quoted(name)} could not be read within {PDF_SECONDS} seconds.") from None
    except ValueError as cause:
        raise Unclear(f"{quoted(name)} cannot be read as a PDF: {cause}.") from None
    if not any(page.runs for page in pages):
        raise Unclear(f"{quoted(name)} has no text. It may be a scan, which a person must read.")
    return pdf_text(pages, gaps)
