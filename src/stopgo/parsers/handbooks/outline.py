"""Turns blocks into clauses in sections. Every format passes through here, so the same words give the same clauses."""

import re
from bisect import bisect_right
from collections import Counter
from dataclasses import replace

from stopgo.core.sentences import MARKER, ends_sentence, sentences
from stopgo.parsers.handbooks.blocks import Block
from stopgo.parsers.handbooks.clauses import Clause, Form, Section, fingerprint, wording
from stopgo.parsers.handbooks.contents import without_contents

_DOTTED = r"(?:\d{1,3}|[A-Z])(?:\.\d{1,3}){1,8}[a-z]?"
_APART = r"(?:[.):]? ?[-\u2013\u2014:] |[.):]? |[.:]?$|[\u2013\u2014])"
_HEADING = re.compile(
    r"((?i:appendix|annex|exhibit|schedule|attachment|part) (?:[A-Z]|\d{1,3}|[IVX]{2,5})(?:[.-]\d{1,3})*)" + _APART
    + rf"|(?:(?i:section|chapter|article) |\u00a7 ?)?({_DOTTED}|\d{{1,3}}|[A-Z]-\d{{1,3}}){_APART}"
    + rf"|(?i:section|chapter|article) ([IVX]{{1,5}}|[A-Z]){_APART}|([IVX]{{1,5}}|[A-Z])[.)] "
)  # fmt: skip
NUMBERED = re.compile(rf"(?:\u00a7 ?)?({_DOTTED})[.):]? (?:[-\u2013\u2014] )?(?=[\"'\u201c(\[]?[^\W\d_a-z])")
_APPENDIX = re.compile("Appendix|Annex")
_DANGLING = re.compile(r"""(?: (?:the|an?|of|to|in|for|by|with|from|per|on|at)| [(\u201c"][^)\u201d"]{1,60})$""")
_TEMPLATE = re.compile(
    r"(?i)((?:\w+ )?(?:template|format|letter)) (?:[A-Z]{1,3}-?)?(?:\d{1,3}|[A-Z])(?::| ?[-\u2013\u2014] )"
)
_DEEPEST = 12
_LONGEST_TITLE = 100
_BELOW_HEADINGS = 1_000
_FORMS: dict[str, Form] = {"paragraph": "sentence", "item": "item", "row": "row", "note": "sentence"}


def clauses_of(blocks: list[Block]) -> tuple[Clause, ...]:
    blocks = _repaired(without_contents([block for block in blocks if block.text]))
    plain = sum(block.kind == "heading" for block in blocks) < 2
    outline = _Outline()
    lead_ins = _LeadIns()
    clauses: list[Clause] = []
    seen: Counter[str] = Counter()
    for index, block in enumerate(blocks):
        skipped = 0
        if _is_next_template(block, outline.sections):
            outline.open_beside(_section(block.text))
            lead_ins = _LeadIns()
            continue
        if block.kind == "heading" or _is_title(block, plain):
            outline.open(_section(block.text), block.level if block.kind == "heading" else None)
            lead_ins = _LeadIns()
            continue
        if block.kind not in ("row", "note") and (numbered := NUMBERED.match(block.text)):
            outline.open(Section(numbered[1], ""), None)
            block = replace(block, kind="paragraph")
            skipped = numbered.end()
            lead_ins = _LeadIns()
        pieces = [(0, block.text)] if block.kind == "row" else list(sentences(block.text[skipped:]))
        pieces = [(offset, text) for offset, text in pieces if any(map(str.isalnum, text))]
        if not pieces:
            continue
        lead_in = lead_ins.of(block, pieces[-1][1])
        sections = outline.sections
        for offset, text in pieces:
            inline = MARKER.match(text) if offset and text[0].isdigit() else None
            text, marker = (text[inline.end() :], inline[1]) if inline else (text, block.marker)
            name = f"{sections[-1].name if sections else ''}#{fingerprint([text])[:6]}"
            seen[name] += 1
            page = block.page and block.page + bisect_right(block.page_breaks, offset + skipped)
            if seen[name] > 1:
                name += f"-{seen[name]}"
            clauses.append(Clause(name, text, sections, _FORMS[block.kind], lead_in, page, index, marker))
    return tuple(clauses)


def _section(heading: str) -> Section:
    if not (numbered := _HEADING.match(heading)):
        return Section(None, heading)
    number = next(filter(None, numbered.groups()))
    if numbered[1]:
        word, _, letter = number.partition(" ")
        number = f"{word.capitalize()} {letter}"
    return Section(number, heading[numbered.end() :].strip())


def _is_title(block: Block, plain: bool) -> bool:
    """Whether a paragraph is really a heading. Unless the document is `plain`, with no headings, it needs a number."""
    if block.kind in ("row", "note") or len(block.text) > _LONGEST_TITLE or ends_sentence(block.text):
        return False
    if NUMBERED.match(block.text):
        words = [word for word in block.text.split()[1:] if len(word) > 3]
        return block.bold or len(words) < 4 or 2 * sum(word[0].isupper() for word in words) > len(words)
    return block.kind == "paragraph" and block.bold and (plain or bool(_HEADING.match(block.text)))


def _is_next_template(block: Block, sections: tuple[Section, ...]) -> bool:
    """Whether a line such as `Template G: Notice`, in the section `Template F`, is a heading that lost its style."""
    if block.kind != "paragraph" or len(block.text) > _LONGEST_TITLE or ends_sentence(block.text) or not sections:
        return False
    own, above = _TEMPLATE.match(block.text), _TEMPLATE.match(sections[-1].title)
    return bool(own and above and own[1] == above[1] and own[0] != above[0] and "[" not in block.text)


def _repaired(blocks: list[Block]) -> list[Block]:
    """Turns typed bullets into items, drops a repeated table header, and rejoins a sentence that was cut in two."""
    repaired: list[Block] = []
    header = ""
    for block in blocks:
        if block.kind == "row":
            if repaired and repaired[-1].kind == "row" and block.text == header:
                continue
            header = block.text if block.first_row else header
        elif block.kind not in ("heading", "note"):
            _take_marker(block)
            _take_marker(block)  # A bullet may stand before a typed number.
        if repaired and _continues(last := repaired[-1], block):
            pages_between = (block.page or 0) - (last.page or 0) - len(last.page_breaks)
            last.page_breaks += tuple(
                len(last.text) + 1 + page_break for page_break in (0,) * pages_between + block.page_breaks
            )
            last.text += f" {block.text}"
        else:
            repaired.append(block)
    return repaired


def _take_marker(block: Block) -> None:
    marker = MARKER.match(block.text)
    if marker and not (marker[1] and block.kind == "paragraph" and _is_title(block, plain=False)):
        block.kind = "item"
        block.marker = marker[1] or block.marker
        block.text = block.text[marker.end() :]
        block.page_breaks = tuple(page_break - marker.end() for page_break in block.page_breaks)


def _continues(last: Block, block: Block) -> bool:
    return (
        {last.kind, block.kind} <= {"paragraph", "item"}
        and (block.kind == "paragraph" or (last.kind == "item" and block.level <= last.level))
        and not block.marker
        and 60 < len(last.text) < 5_000
        and last.text[0].isupper()
        and (block.text[0].islower() or (block.kind == "paragraph" and bool(_DANGLING.search(last.text[-70:]))))
        and not NUMBERED.match(block.text)
        and not ends_sentence(last.text)
        and not last.text.endswith((", and", ", or", "; and", "; or"))
    )


class _Outline:
    """The sections that are open at this point. Their numbers decide the nesting, or else the headings' ranks do."""

    def __init__(self) -> None:
        self._open: list[tuple[Section, int]] = []
        self.sections: tuple[Section, ...] = ()

    def open(self, section: Section, rank: int | None) -> None:
        path = _path(section)
        parents = [at for at, (outer, _) in enumerate(self._open) if _contains(_path(outer), path)]
        kept = parents[-1] + 1 if parents else 0
        for at, (outer, outer_rank) in enumerate(self._open[kept:], kept):
            other = _path(outer)
            alike = bool(other and path) and other[0].isdigit() == path[0].isdigit()
            if other and _APPENDIX.match(section.number or ""):
                rank = outer_rank if rank is None else min(rank, outer_rank)
            elif rank is None:
                if not (alike or (outer_rank == _BELOW_HEADINGS and not (other and not path))):
                    continue
            elif outer_rank < rank and not (alike and len(path) > 1):
                continue
            del self._open[at:]
            break
        del self._open[_DEEPEST:]
        self._open.append((section, _BELOW_HEADINGS if rank is None else rank))
        self.sections = tuple(section for section, _ in self._open)

    def open_beside(self, section: Section) -> None:
        """In place of the innermost section."""
        self._open[-1] = (section, self._open[-1][1])
        self.sections = (*self.sections[:-1], section)


def _path(section: Section) -> list[str]:
    if not section.number:
        return []
    return re.split(r"[.-]", section.number.rpartition(" ")[2].removesuffix(".0"))


def _contains(outer: list[str], inner: list[str]) -> bool:
    return 0 < len(outer) < len(inner) and inner[: len(outer)] == outer


class _LeadIns:
    """What introduces the list or the table that is being read."""

    def __init__(self) -> None:
        self._above: list[tuple[int, str]] = []
        self._header: str | None = None

    def of(self, block: Block, last_sentence: str) -> str | None:
        if block.kind == "note":
            return None
        if block.kind == "row":
            self._above = []
            if block.first_row:
                self._header = block.text if block.header and wording(block.text) else None
                return None
            return self._header
        level = block.level if block.kind == "item" else -1
        while self._above and self._above[-1][0] >= level:
            self._above.pop()
        lead_in = self._above[-1][1] if self._above else None
        self._above.append((level, last_sentence))
        return lead_in
