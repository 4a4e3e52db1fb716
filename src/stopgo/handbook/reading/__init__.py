"""A handbook's file, in any of five formats, read into clauses."""

from pathlib import Path

from stopgo.core.errors import StopgoError, Unclear
from stopgo.facts.untrusted import MOST_BYTES, at_most, quoted, text_of
from stopgo.handbook.clauses import Handbook
from stopgo.handbook.reading.blocks import MOST_CHARACTERS, Block
from stopgo.handbook.reading.markup import html_blocks, markdown_blocks
from stopgo.handbook.reading.outline import clauses_of
from stopgo.handbook.reading.pdf import pdf_blocks
from stopgo.handbook.reading.plain import text_blocks
from stopgo.handbook.reading.word import word_blocks

__all__ = ["read_handbook"]

_TEXTUAL = {
    **dict.fromkeys((".html", ".htm", ".xhtml"), html_blocks),
    **dict.fromkeys((".md", ".markdown", ".mdc"), markdown_blocks),
    **dict.fromkeys((".txt", ".text", ""), text_blocks),
}


def read_handbook(path: Path) -> Handbook:
    """The clauses of a PDF, DOCX, HTML, Markdown or text file, by the ending of its name."""
    warnings: list[str] = []
    try:
        blocks = _blocks(path, warnings)
        at_most(sum(len(block.text) for block in blocks), MOST_CHARACTERS, "characters", path.name)
    except Unclear as error:
        fix = "Split it into several files." if "more than" in str(error) else "Export it again from its source."
        raise StopgoError(f"{error} {fix}") from None
    clauses = clauses_of(blocks)
    if not clauses:
        raise StopgoError(f"{quoted(path.name)} has no sentences. Give the file that holds the handbook's text.")
    return Handbook(path.name, clauses, tuple(warnings))


def _blocks(path: Path, warnings: list[str]) -> list[Block]:
    suffix = path.suffix.lower()
    if not path.is_file():
        cause = "is not a file" if path.exists() else "does not exist"
        raise StopgoError(f"The handbook {path} {cause}. Give the path of a PDF, DOCX, HTML, Markdown or text file.")
    if suffix not in (".pdf", ".docx", *_TEXTUAL):
        raise StopgoError(f"{quoted(path.name)} is in no known format. Save it as .pdf, .docx, .html, .md or .txt.")
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise StopgoError(f"The handbook {path} cannot be opened: {error.strerror}. Check its permissions.") from None
    at_most(len(data), MOST_BYTES, "bytes", path.name)
    if suffix == ".pdf":
        return pdf_blocks(data, path.name, warnings)
    if suffix == ".docx":
        return word_blocks(data, path.name, warnings)
    return _TEXTUAL[suffix](text_of(data, path.name), path.name)
