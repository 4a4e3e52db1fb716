"""What a statement does. One statement can have several effects: an upsert inserts and updates."""

from typing import Literal

from msgspec import Struct

Kind = Literal["select", "insert", "update", "delete", "create", "alter", "drop", "grant", "show", "transaction"]


class Effect(Struct, frozen=True):
    """One thing that a statement does. A field is None if the text does not tell it, and `doubt` says why."""

    kind: Kind | None = None
    tables: frozenset[str] | None = None
    written: frozenset[str] | None = None
    columns: frozenset[str] | None = None
    assigned: frozenset[str] | None = None
    star: bool | None = None
    has_where: bool | None = None
    keys: frozenset[str] | None = None
    functions: frozenset[str] | None = None
    understood: bool = False
    doubt: str = ""


NOTHING = Effect(
    None,
    tables=frozenset(),
    written=frozenset(),
    columns=frozenset(),
    assigned=frozenset(),
    star=False,
    has_where=False,
    keys=frozenset(),
    functions=frozenset(),
    understood=True,
)
"""An effect that touches nothing, from which the others are made."""
