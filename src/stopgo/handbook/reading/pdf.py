"""PDF."""

from stopgo.facts.documents import document_text
from stopgo.handbook.reading.blocks import Block
from stopgo.handbook.reading.plain import text_blocks


def pdf_blocks(data: bytes, name: str, warnings: list[str]) -> list[Block]:
    return text_blocks(document_text(data, name), name)
