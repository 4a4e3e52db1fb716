"""A control, and the clauses in it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from stopgo.parsers.handbooks.clauses import Section, Sorted

Role = Literal["clause", "template", "restatement", "use", "context"]
Concern = Literal["ban", "approval", "privacy", "hold", "precondition", "limit", "write", "destination"]
Standing = Literal["rule", "routine", "other job", "background"]

MAX_CLAUSES = 12
"""The most clauses that a control has of its own, apart from a template's lines and its context."""
MAX_BORROWED = 3
"""The most restatements and uses that a control takes from elsewhere in the handbook."""


@dataclass(frozen=True)
class Entry:
    """A clause, and why it is in its control.

    A `use` calls for a template, and belongs to another control. `context` is soft or no rule, and is only counted.
    """

    sorted: Sorted
    role: Role = "clause"
    concern: Concern | None = None


@dataclass(frozen=True)
class Control:
    """What a policy's author would write one declaration, or a few related rules, for."""

    title: str
    cite: str
    """What a rule would cite: the section, or the first clause if no name picks out the section."""
    sections: tuple[Section, ...]
    entries: tuple[Entry, ...]
    names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """What its clauses name, by kind: files, sheets, columns, channels, templates, people and tools."""
    standing: Standing = "rule"

    @property
    def heading(self) -> str:
        return self.sections[-1].title if self.sections else ""

    @property
    def clauses(self) -> list[Sorted]:
        """The clauses that belong to it, which leaves out the uses."""
        return [entry.sorted for entry in self.entries if entry.role != "use"]

    @property
    def held(self) -> list[Entry]:
        """What an author needs to read, which leaves out the context."""
        return [entry for entry in self.entries if entry.role != "context"]

    @property
    def context(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.role == "context"]

    @property
    def room(self) -> int:
        """How many more clauses it can take from elsewhere."""
        return MAX_BORROWED - sum(entry.role in ("restatement", "use") for entry in self.entries)
