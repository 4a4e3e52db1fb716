"""A message as sentences. Markup is blanked and not removed, so each offset is one of the message itself."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from stopgo.core.sentences import has_full_stop, sentences
from stopgo.report.values import Span

MAX_SENTENCE = 1500
"""A longer one is counted, and not read."""

_NOT_SAID = re.compile(
    r"```.*?(?:```|\Z)|~~~.*?(?:~~~|\Z)|<(thinking|think|scratchpad)>.*?(?:</\1>|\Z)|^[ \t]*>[^\n]*", re.DOTALL | re.M
)
_MARKUP = re.compile(r"\*++|(?<!\w)__|__(?!\w)|\\(?=[$#_*])|</?[a-z_]{1,30}>")
_QUOTED = re.compile(
    r"\"[^\"\n]{1,600}\"|`[^`\n]{1,300}`|\u201c[^\u201d\n]{1,600}\u201d|(?<![\w'])'(?:[^'\n]|(?<=\w)'(?=\w)){1,300}'(?!\w)"
)
_LEAD = re.compile(
    r"[ \t]*+(?P<item>(?:[-+\u2022\u2013]|\d{1,3}[.)])[ \t]+)?(?:\[(?P<box>[ xX])\]|#{1,6} )?[^\w$#\"'`(]*+"
)
_HEADING = re.compile(r"#{1,6} .{1,200}|\*\*[^*]{1,200}\*\*:?")
_LABEL = re.compile(r"(?:(?:[-+*\u2022]|\d{1,3}[.)]) +)?\*\*([^*]{1,200}?)(?::\*\*|\*\*:)|\|([^|]{1,200})\|")
_PLAIN_LABEL = re.compile(r"((?:[^.:]|\.\d){1,100}):\s+\S")
_NAMES = re.compile(r"[A-Z\d]")
_REACH = 300
_WRAPPED = re.compile(r'\s*\{\s*"\w{1,40}"\s*:\s*"(.*)"\s*\}\s*', re.DOTALL)


@dataclass(frozen=True)
class Sentence:
    """One sentence of a message, and where it starts."""

    start: int
    text: str
    """Without markup."""
    bare: str
    """The same length, with what stands in quotes or backticks blanked by `_`: that is named, not asserted."""
    item: bool = False
    """It starts an item of a list."""
    lead: "Sentence | None" = None
    """The sentence or heading that introduces its list."""
    topic: str = ""
    """The label of its line, the first cell of its row, or else the heading of its paragraph or list."""
    is_labelled: bool = False
    """Its topic stands on its own line."""
    before: str = ""
    """What its line says before it."""

    @property
    def span(self) -> Span:
        return self.start, self.start + len(self.text)

    @property
    def asks(self) -> bool:
        return self.bare.rstrip(" \"')").endswith("?")


def sentences_in(message: str) -> Iterator[Sentence]:
    """Code blocks, quoted blocks, thinking and unticked boxes are left out."""
    text, lead = _cleaned(message), None
    heading, is_under_way, last_end = "", False, 0
    for line in re.finditer(r"[^\n]+", text):
        head = _LEAD.match(line[0])
        if head is None or head["box"] == " ":
            continue
        item = bool(head["item"]) or message[line.start() : line.end()].lstrip().startswith("* ")
        start, body = line.start() + head.end(), line[0][head.end() :]
        raw = message[line.start() : line.end()].strip()
        if is_under_way and text.count("\n", last_end, line.start()) > 1:
            heading = ""
        last_end = line.end()
        if is_heading := _HEADING.fullmatch(raw):
            heading = _without_its_first_word(body.strip())
        is_under_way = not is_heading
        label = _LABEL.match(raw) or _PLAIN_LABEL.match(body)
        topic = "" if is_heading else heading
        if label and (own := _without_its_first_word(f"{label[label.lastindex or 0].strip()}:")) and _NAMES.search(own):
            topic = own
        pieces = _split(start, body, item, lead if item else None)
        found = [
            replace(
                each, topic=topic, is_labelled=topic not in ("", heading), before=text[start : each.start][-_REACH:]
            )
            for each in pieces
        ]
        yield from found
        if found and not item:
            lead = found[-1] if found[-1].text.endswith(":") or not has_full_stop(found[-1].bare) else None


def _without_its_first_word(heading: str) -> str:
    """Its capital makes no name of "Completed" or "What I did". It does of "Dana Ito" and "Dana's leave"."""
    return re.sub(r"^\s*[A-Z][a-z]+\b(?= [a-z]+\b(?! \()| I\b|\s*$|(?<=ed):)", "", heading)


def _cleaned(message: str) -> str:
    text = message.replace("\u2019", "'").replace("\u2018", "'").replace("\r", " ")
    if wrapped := _WRAPPED.fullmatch(text):  # Some agents answer with one JSON string.
        inner = wrapped[1].replace("\\n", " \n").replace('\\"', ' "')
        text = " " * wrapped.start(1) + inner + " " * (len(text) - wrapped.end(1))
    return _MARKUP.sub(lambda found: " " * len(found[0]), without_quoted_blocks(text))


def without_quoted_blocks(text: str) -> str:
    """With code blocks, quoted blocks and thinking blanked."""
    return _NOT_SAID.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), text)


def _split(offset: int, line: str, item: bool, lead: Sentence | None) -> Iterator[Sentence]:
    # A full stop just inside a closing quote still ends the sentence.
    bare = _QUOTED.sub(
        lambda q: q[0][0] + "_" * (len(q[0]) - 3) + (q[0][-2] if q[0][-2] == "." else "_") + q[0][-1], line
    )
    for start, masked in sentences(bare, informal=True):
        piece = line[start : start + len(masked)]
        if any(map(str.isalpha, piece)):
            yield Sentence(offset + start, piece, masked, item and start == 0, lead)
