"""What lifting gives."""

from dataclasses import dataclass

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
