"""What lifting finds in a handbook, and what it gives."""

from dataclasses import dataclass, field

from stopgo.office.settings import Medium
from stopgo.parsers.handbooks.clauses import Clause


@dataclass(frozen=True)
class LeftOut:
    """Something that looks like a template or a contract, and was not lifted, or only in part."""

    clause: Clause
    cause: str


@dataclass(frozen=True)
class Lifted:
    """Both texts are empty if nothing was lifted."""

    settings: str = ""
    """A fragment of stopgo.toml. A contract on a record of the policy stands under `[[records.NAME.contract]]`."""
    examples: str = ""
    """The text of a tests.toml, which holds only `[[test]]` tables."""
    left_out: tuple[LeftOut, ...] = ()


@dataclass(frozen=True)
class Part:
    """A stretch of one clause. `index` is the clause's place in its handbook."""

    clause: Clause
    index: int
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.clause.text[self.start : self.end]

    @property
    def before(self) -> str:
        return self.clause.text[: self.start]

    @property
    def after(self) -> str:
        return self.clause.text[self.end :]

    def cut(self, start: int = 0, end: int | None = None) -> "Part":
        """A part of this one, by positions in its own text."""
        return Part(self.clause, self.index, self.start + start, self.end if end is None else self.start + end)


@dataclass
class Found:
    """A template, as the handbook has it."""

    medium: Medium
    subject: Part | None = None
    body: list[Part] = field(default_factory=list)
    lead: str = ""
    """The words that introduce it, which may say where it goes."""
    label: str = ""
    """Such as `Template 3`."""
    title: str = ""
    doubt: str = ""
    """Why an honest message may have other words."""
    choice: str = ""
    """Which marker it has, of a template that starts with several, as in `[PAID / REFUSED]:`."""
    restated: list["Found"] = field(default_factory=list)

    @property
    def parts(self) -> list[Part]:
        return [self.subject, *self.body] if self.subject else self.body

    @property
    def clause(self) -> Clause:
        return self.parts[0].clause

    @property
    def text(self) -> str:
        return "\n".join(f"{{}}\n{part.text}" if self.follows_a_gap(part) else part.text for part in self.body)

    def follows_a_gap(self, part: Part) -> bool:
        """Any text may stand where a clause was dropped, and after a post's heading, as a mention may."""
        number = self.body.index(part) if part in self.body else 0
        is_after_heading = number == 1 and self.body[0].text.isupper() and "[" not in self.body[0].text
        return number > 0 and (is_after_heading or part.index > self.body[number - 1].index + 1)
