"""A form's text, and how a message is recognised as that form.

Only words count, so case, spacing, punctuation and emphasis may differ. A text is the form if it has all of the
template's words in order. It is a near miss if it starts with the form's marker, or has most of those words.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache

from stopgo.core.errors import Unclear
from stopgo.office.tables import SLOT
from stopgo.office.words import Phrase, Words, phrase_of

NEAR = 0.7
"""The share of a template's words that makes a near miss."""
DISTINCTIVE = 6
"""So many words of a template, in order, do not come together by chance."""
AGAIN = "\0"
"""Stands between the texts of a slot that a form has twice, if they differ."""
MAX_OCCURRENCES = 200
_MAX_COMPARED = 5000
_MARKER = re.compile(r"\W*+([^:\]\n|\u2013\u2014,.{]+?)\s*(?:(?P<mark>[:\]\n|\u2013\u2014]| - |$)|\{)")
_SET_OFF = re.compile(r"[*_ \t]*(?:[:\]\n|\u2013\u2014(]|- |$)")
_EARLIER_MAIL = re.compile(
    r"^[ \t*]*(?:-{2,} ?(?:original|forwarded) message|begin forwarded message"
    r"|on\b.{5,200}\bwrote:|from:.*\n[ \t*]*(?:sent|date|to):)",
    re.IGNORECASE | re.MULTILINE,
)
_LEAD_IN = re.compile(r"<[@!#][^<>]*>|@[\w.-]+|:\w+:")
_ALWAYS_TRIMMED = " \t\r\n*_,;.|"
_DASHES = "-\u2013\u2014"


@dataclass(frozen=True)
class Match:
    """One place where a text is, or nearly is, a template."""

    slots: Mapping[str, str]
    is_exact: bool
    score: int
    """How many of the template's words it has."""
    span: range
    """The characters that it covers."""
    missing: int
    """How many of the template's words it lacks."""


class Template:
    """Words, with `{slots}` between them. `{}` stands for any text. Raises ValueError if it has no word of its own."""

    def __init__(self, text: str) -> None:
        self.text = text
        pieces = SLOT.split(text)
        self.slots = [name.strip() for name in pieces[1::2] if name.strip()]
        if any(set(piece) & set("{}") for piece in pieces[::2]):
            raise ValueError("a brace has no partner. Write a field as {name}")
        self.runs: list[Phrase] = []
        """The template's own words, in stretches that no slot interrupts."""
        # Before each run and after the last: slots' names, with the punctuation around and between them.
        self._gaps: list[list[str]] = [[""]]
        for position, piece in enumerate(pieces):
            self._take(piece, is_slot=position % 2 == 1)
        if not self.runs:
            raise ValueError("it has no word of its own, so every message would be this form")
        self._words = tuple(word for run in self.runs for word in run)
        self._marker = _marker_of(text) if len(self._gaps[0]) == 1 else ""

    @property
    def search_phrase(self) -> str:
        """What to ask a server's search for: the longest stretch of plain words."""
        stretches: list[str] = re.findall(r"[^\W_]+(?: [^\W_]+)*", SLOT.sub("|", self.text))
        return max(stretches, key=len)

    def filled(self, values: Mapping[str, str]) -> str:
        return SLOT.sub(lambda slot: values.get(slot[1].strip()) or f"<{slot[1].strip() or '...'}>", self.text)

    def find(self, text: Words) -> list[Match]:
        """Each use of the form in the text, exact or near."""
        starts = self._marker_starts(text)
        if len(starts) > MAX_OCCURRENCES:
            raise Unclear(f"the message holds one form over {MAX_OCCURRENCES} times")
        if starts:
            ends = [*starts[1:], len(text.words)]
            spans = zip(starts, ends, strict=True)
            return [self._exact(text, start, end) or self._nearest(text, start, end) for start, end in spans]
        if self._marker and len(self._words) < DISTINCTIVE:
            return []  # The words of a short form also come in a sentence that only talks about it.
        if exact := self.anywhere(text):
            return exact
        if len(self._words) < DISTINCTIVE or not self._has_most_words(text):
            return []
        near = self._nearest(text, 0, len(text.words))
        return [near] if near.score >= max(NEAR * len(self._words), DISTINCTIVE) else []

    def anywhere(self, text: Words) -> list[Match]:
        """Each exact use, also in the middle of a sentence."""
        found: list[Match] = []
        start = 0
        while (positions := self._positions(text, start, len(text.words))) and len(found) < MAX_OCCURRENCES:
            found.append(self._match(text, positions, len(text.words), is_whole=True))
            start = max(positions.values()) + 1
        return found

    def as_whole_lines(self, text: Words) -> list[Match]:
        """Each exact use with no other word on its lines. A quotation, a question or a struck-out line is none."""
        found = []
        for start in list(text.find(self.runs[0]))[:MAX_OCCURRENCES]:
            match = self._exact(text, start, len(text.words))
            if match is None or not match.is_exact:
                continue
            before = text.text[: match.span.start].rpartition("\n")[2]
            after = text.text[match.span.stop :].partition("\n")[0]
            lead = text.text[: text.starts[start]].rpartition("\n")[2]
            is_quoted = is_quotation(lead) or "~" in lead
            is_question = "?" in text.text[match.span.start : match.span.stop] + after and "?" not in self.text
            if not (is_quoted or is_question or phrase_of(_LEAD_IN.sub("", before)) or phrase_of(after)):
                found.append(match)
        return found

    def _take(self, piece: str, *, is_slot: bool) -> None:
        words = Words("" if is_slot else piece)
        if is_slot:
            self._gaps[-1] += [piece.strip(), ""]
        elif not words.words:
            self._gaps[-1][-1] = piece
        else:
            self._gaps[-1][-1] = words.text[: words.starts[0]]
            self.runs.append(words.words)
            self._gaps.append([words.text[words.ends[-1] :]])

    def _marker_starts(self, text: Words) -> list[int]:
        marker = phrase_of(self._marker)
        found = []
        for start in text.find(marker):
            first, last = text.starts[start], text.ends[start + len(marker) - 1]
            is_verbatim = self._marker.isupper() and text.text[first:last].isupper()
            is_set_off = bool(_SET_OFF.match(text.text, last))
            lead_in = _LEAD_IN.sub("", text.text[text.text.rfind("\n", 0, first) + 1 : first][-200:])
            # "NOT READY" and "READY SOON" are other markers than "READY".
            follows_a_word = lead_in.rstrip(" *_")[-1:].isalnum()
            runs_on = not is_set_off and re.match(r" [A-Z]{2,}\b(?!-)", text.text[last : last + 40])
            if not any(each.islower() for each in lead_in) and not follows_a_word:
                is_marker = is_set_off or (is_verbatim and not runs_on)
            else:
                is_marker = is_verbatim and text.text[last:].lstrip("*_").startswith((":", "]"))
                is_marker = is_marker and not (follows_a_word and lead_in.split()[-1].isupper())
            if is_marker:
                found.append(start)
        return found

    def _has_most_words(self, text: Words) -> bool:
        shared = Counter(self._words) & Counter(text.words)
        return shared.total() >= NEAR * len(self._words)

    def _positions(self, text: Words, start: int, end: int) -> dict[int, int] | None:
        """Where each of the template's words stands, if they all do."""
        positions: dict[int, int] = {}
        for run in self.runs:
            found = next(text.find(run, start, end), None)
            if found is None:
                return None
            positions |= {len(positions) + step: found + step for step in range(len(run))}
            start = found + len(run)
        return positions

    def _exact(self, text: Words, start: int, end: int) -> Match | None:
        positions = self._positions(text, start, end)
        if positions is None or positions[0] != start:
            return None
        return self._match(text, positions, end, is_whole=True)

    def _nearest(self, text: Words, start: int, end: int) -> Match:
        compared = text.words[start : min(end, start + _MAX_COMPARED)]
        blocks = SequenceMatcher(None, self._words, compared, autojunk=False).get_matching_blocks()
        positions = {own + step: start + other + step for own, other, size in blocks for step in range(size)}
        return self._match(text, positions, end, is_whole=False)

    def _match(self, text: Words, positions: dict[int, int], end: int, *, is_whole: bool) -> Match:
        """A slot's text lies between the nearest words that were found. The first and last keep to their line."""
        limit = text.starts[end] if end < len(text.words) else len(text.text)
        first, last = text.starts[min(positions.values())], text.ends[max(positions.values())]
        slots: dict[str, str] = {}
        boundary = 0
        for gap, run in zip(self._gaps, [*self.runs, ()], strict=True):
            if len(gap) > 1:
                before = [text.ends[at] for own, at in positions.items() if own < boundary]
                after = [text.starts[at] for own, at in positions.items() if own >= boundary]
                stop = min(after) if after else _end_of_line(text.text, max(before), limit, gap)
                start = max(before) if before else text.text.rfind("\n", 0, stop) + 1
                first, last = min(first, start), max(last, stop)
                for name, value in _split(text.text[start:stop], gap):
                    slots[name] = slots[name] + AGAIN + value if slots.get(name, value) != value else value
            boundary += len(run)
        slots.pop("", None)
        is_exact = is_whole and all(map(phrase_of, slots.values()))
        return Match(slots, is_exact, len(positions), range(first, last), len(self._words) - len(positions))


@lru_cache(maxsize=4096)
def template_of(text: str) -> Template:
    return Template(text)


def own_text(text: str) -> str:
    """Without the earlier mail that a reply or a forward repeats under a header, with no mark on its lines."""
    return _EARLIER_MAIL.split(text, maxsplit=1)[0]


def is_quotation(line: str) -> bool:
    return line.lstrip().startswith((">", "&gt;"))


def _marker_of(text: str) -> str:
    """The label that a form starts with, such as `READY TO PAY` or `New hire:`. A greeting is none."""
    found = _MARKER.match(text)
    if found is None or not phrase_of(found[1]):
        return ""
    return found[1] if found[1].isupper() or (found["mark"] is not None and len(phrase_of(found[1])) > 1) else ""


def _end_of_line(text: str, start: int, limit: int, gap: list[str]) -> int:
    """Where the last slots end: after as many lines with text as the template gives them."""
    lines = re.compile(r"[^\n]*[^\W_][^\n]*").finditer(text, start, limit)
    wanted = 1 + sum("\n" in between for between in gap[2:-1:2])
    return max((line.end() for line, _ in zip(lines, range(wanted), strict=False)), default=start)


def _split(text: str, gap: list[str]) -> Iterator[tuple[str, str]]:
    """The text of each slot between two words. If its punctuation does not tell them apart, each gets all of it."""
    names, separators = gap[1::2], gap[2:-1:2]
    trimmed = _ALWAYS_TRIMMED + ":#" + "".join(set("".join(gap[::2])) & set("()[]\"'"))
    if gap[0].endswith("-"):
        text = text.removeprefix(gap[0])
    if gap[-1].startswith("-"):
        text = text.removesuffix(gap[-1])
    text = re.sub(rf"^[{re.escape(trimmed)}]*[{_DASHES}]\s|\s[{_DASHES}][{re.escape(trimmed)}]*$", "", text)
    text = text.strip(trimmed)
    parts = [text]
    if separators and all(each.strip(" ") for each in separators):
        # A comma in 1,200 and a hyphen in INV-7 separate nothing.
        parts = re.split(rf"\s+[{_DASHES}/]\s+|[,;:](?:\s+|(?!\d))|\s*[|\n(\u2014]\s*", text)
        parts = [part.strip(trimmed) for part in parts if phrase_of(part)]
    return zip(names, parts if len(parts) == len(names) else [text] * len(names), strict=True)
