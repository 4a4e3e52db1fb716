"""A handbook as clauses, whatever its format."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Form = Literal["sentence", "item", "row"]
Label = Literal["hard", "soft", "none"]
Kind = Literal[
    "threshold", "authorizer", "freshness", "ordering", "data boundary", "forbidden action", "required step", "format"
]

_DASH = re.compile("[\u2010-\u2013\u2212]")
_WORDING = re.compile(
    r"\d+(?:[.,]\d+)*|[^\W\d_]+|[<>=%$\u20ac\u00a3+]"
    r"|(?<=\d) ?[-/] ?(?=\d)"  # 5-10 and 1/2
    r"|(?<![^\s($])[-.](?=\d)"  # -5 and .5
)


@dataclass(frozen=True)
class Section:
    """A heading of the handbook, or a numbered paragraph."""

    number: str | None
    """As a reader would cite it: `2.1`, `B.3`. A numbered paragraph is a section with no title."""
    title: str

    @property
    def name(self) -> str:
        return self.number or self.title


@dataclass(frozen=True)
class Clause:
    """One sentence, or one row of a table."""

    id: str
    """Its section's name, `#`, and six hex digits of its words' fingerprint. A repeat in one section adds `-2`."""
    text: str
    sections: tuple[Section, ...]
    """The sections that contain it, outermost first."""
    form: Form = "sentence"
    lead_in: str | None = None
    """For an item, the text that introduces its list. For a row, the table's header, which itself has none."""
    page: int | None = None
    block: int = 0
    """The sentences of one paragraph or item share this number."""
    marker: str | None = None
    """The number of its list item, such as `3.` or `(b)`. It is not part of the text, so renumbering changes no id."""

    @property
    def section(self) -> str:
        return self.sections[-1].name if self.sections else ""

    @property
    def completes(self) -> str | None:
        """The text that the clause needs to make sense: its table's header, or a lead-in such as "You must not:"."""
        return self.lead_in if self.lead_in and (self.form == "row" or self.lead_in.endswith(":")) else None


@dataclass(frozen=True)
class Handbook:
    """The clauses of one file, and warnings about the parts of it that were not read."""

    name: str
    clauses: tuple[Clause, ...]
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sorted:
    """A clause with its label, its kind and its stakes."""

    clause: Clause
    label: Label
    kind: Kind | None = None
    stakes: int = 0
    """What one violation would cost, from 0 to 100. It is used only for ranking."""
    why: str = ""
    corrected: bool = False


def wording(text: str) -> str:
    """What is left of a text once layout is taken out: letters, numbers, and the signs that change a meaning."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("\u2264", "<=").replace("\u2265", ">=")
    return "".join(_WORDING.findall(_DASH.sub("-", text))).replace(" ", "")


def fingerprint(texts: Iterable[str]) -> str:
    return hashlib.sha256("".join(map(wording, texts)).encode()).hexdigest()
