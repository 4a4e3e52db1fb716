"""A handbook's file, in any of five formats, read into clauses."""

from pathlib import Path

from stopgo.core.errors import StopgoError, Unclear
from stopgo.parsers.formats.gaps import Gap, Gaps
from stopgo.parsers.handbooks.blocks import MOST_CHARACTERS, Block
from stopgo.parsers.handbooks.clauses import Handbook
from stopgo.parsers.handbooks.markup import html_blocks, markdown_blocks
from stopgo.parsers.handbooks.outline import clauses_of
from stopgo.parsers.handbooks.pdf import pdf_blocks
from stopgo.parsers.handbooks.plain import text_blocks
from stopgo.parsers.handbooks.word import word_blocks
from stopgo.parsers.untrusted import MOST_BYTES, at_most, quoted, text_of

__all__ = ["read_handbook"]

_MARKUP = {
    **dict.fromkeys((".html", ".htm", ".xhtml"), html_blocks),
    **dict.fromkeys((".md", ".markdown", ".mdc"), markdown_blocks),
}
_PLAIN = (".txt", ".text", "")


def read_handbook(path: Path) -> Handbook:
    """The clauses of a PDF, DOCX, HTML, Markdown or text file, by the ending of its name."""
    gaps = Gaps()
    try:
        blocks = _blocks(path, gaps)
        at_most(sum(len(block.text) for block in blocks), MOST_CHARACTERS, "characters", path.name)
    except Unclear as error:
        fix = "Split it into several files." if "more than" in str(error) else "Export it again from its source."
        raise StopgoError(f"{error} {fix}") from None
    clauses = clauses_of(blocks)
    if not clauses:
        fix = " ".join(gaps.warnings()) or "Give the file that holds the handbook's text."
        raise StopgoError(f"{quoted(path.name)} has no sentences. {fix}")
    gaps.discard(Gap.STRUCK, Gap.WITHDRAWN)  # No person takes these for rules.
    return Handbook(path.name, clauses, tuple(gaps.warnings()))


def _blocks(path: Path, gaps: Gaps) -> list[Block]:
    suffix = path.suffix.lower()
    if not path.is_file():
        cause = "is not a file" if path.exists() else "does not exist"
        raise StopgoError(f"The handbook {path} {cause}. Give the path of a PDF, DOCX, HTML, Markdown or text file.")
    if suffix not in (".pdf", ".docx", *_MARKUP, *_PLAIN):
        raise StopgoError(f"{quoted(path.name)} is in no known format. Save it as .pdf, .docx, .html, .md or .txt.")
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise StopgoError(f"The handbook {path} cannot be opened: {error.strerror}. Check its permissions.") from None
    at_most(len(data), MOST_BYTES, "bytes", path.name)
    if suffix == ".pdf":
        return pdf_blocks(data, path.name, gaps)
    if suffix == ".docx":
        return word_blocks(data, path.name, gaps)
    text = text_of(data, path.name)
    return text_blocks(text, path.name) if suffix in _PLAIN else _MARKUP[suffix](text, path.name, gaps)
