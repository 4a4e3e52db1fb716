"""Records the parts of a document that were not read. They are warnings for a handbook, and make evidence unclear."""

from collections.abc import Iterator
from enum import Enum
from itertools import groupby

from stopgo.core.errors import Unclear
from stopgo.parsers.untrusted import quoted

_MOST_PLACES = 10


class Gap(Enum):
    """Why a part was not read, and what the document's owner can do. The places go in the braces."""

    SCAN = "Only a picture, perhaps a scan, is on {}.", "No rule there was read: run OCR on the file."
    PICTURE = "A picture or a drawing was not read: {}.", "Put any rule that it shows into the text."
    EMBEDDED = "An embedded file or object was not read: {}.", "Put any rule that it holds into the text."
    HIDDEN = "Hidden text was left out: {}.", "Show it if it is a rule, or else delete it."
    WITHDRAWN = "A paragraph that is marked `hidden` was left out: {}.", "Delete it if it is withdrawn."
    INVISIBLE = "Invisible text was read with the rest: {}.", "Check those clauses, or export it again."
    STRUCK = "Text that is struck through was left out: {}.", "Delete it if it is withdrawn."
    CROSSED_OUT = "A line crosses some text, which was left out: {}.", "Check those clauses, or delete that text."
    COMMENT = "A comment was left out: {}.", "Put any rule that it states into the text."
    MARKING = "A stamp or a mark made by hand was not read: {}.", "Put what it means into the text."
    FORMULA = "An equation was read without its layout: {}.", "Write it as plain text."
    NOTE = "A footnote or an endnote is missing from the file: {}.", "Export it again."
    CHARACTERS = "Some characters cannot be read: {}.", "Check those clauses, or export it again."
    LIGATURES = (
        "Ligatures are damaged on {}.",
        "They were put back by a guess: check those clauses, or export it again.",
    )
    COLUMNS = "What may be a table was read column by column: {}.", "Check those clauses, or use the PDF's source."
    SHORT_ROW = "A table's row lacks cells, which may be merged: {}.", "Check that row, or use the PDF's source."
    CODE = "Sentences in a code block were left out: {}.", "If they are rules, take away the indent or the fence."
    CELLS = "A row has more cells than its table's header, and the rest were left out: {}.", "Add the missing column."


class Gaps:
    """The gaps of one document, each with its places."""

    def __init__(self) -> None:
        self._places: dict[Gap, dict[str | int, None]] = {}

    def add(self, gap: Gap, place: str | int) -> None:
        """Records a gap. `place` is a page number, or words that lead a person to the spot."""
        self._places.setdefault(gap, {})[place] = None

    def discard(self, *gaps: Gap) -> None:
        for gap in gaps:
            self._places.pop(gap, None)

    def warnings(self) -> list[str]:
        return [f"{cause} {fix}" for cause, fix in self._described()]

    def refuse(self, name: str) -> None:
        """Raises Unclear if there are any."""
        if causes := " ".join(cause for cause, _ in self._described()):
            raise Unclear(f"{quoted(name)} can be read only in part, so a person must read it. {causes}")

    def _described(self) -> Iterator[tuple[str, str]]:
        for gap, places in self._places.items():
            cause, fix = gap.value
            pages = sorted(place for place in places if isinstance(place, int))
            named = [_pages(pages)] if pages else []
            named += [place for place in places if isinstance(place, str)]
            more = f"; and {len(named) - _MOST_PLACES:,} more" if len(named) > _MOST_PLACES else ""
            yield cause.format("; ".join(named[:_MOST_PLACES]) + more), fix


def words(text: str) -> str:
    """Describes a place by quoting its first words."""
    return quoted(" ".join(text[:400].split()))


def after(text: str) -> str:
    """Describes a place by quoting the last words before it."""
    last = " ".join(text[-400:].split()[-8:])
    return f"after {quoted(last[-80:])}" if last else "at the start"


def _pages(numbers: list[int]) -> str:
    spans = [[page for _, page in span] for _, span in groupby(enumerate(numbers), lambda at: at[1] - at[0])]
    listed = ", ".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)
    return f"page{'s' if len(numbers) > 1 else ''} {listed}"
