"""What a transaction must hold where others run beside it. SQLite has one writer, and needs none of these.

A transaction takes its locks in the order of `Rank`, and all of one rank at once, so no two can wait for each other.
"""

from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from stopgo.ledger.records import OPERATIONS


class Rank(IntEnum):
    """The kinds of lock, in the order in which they are taken."""

    RUN = 1
    """Its chain, its calls, its budgets and the tickets that it opened."""
    REQUEST = 2
    """The right to open a ticket for a request."""
    GRANTS = 3
    """All those of a principal."""
    BUDGET = 4
    """A group's reviews."""
    ACTION = 5
    """Its set of series. Shared by calls, and exclusive while a new series is built."""
    TALLY = 6
    """One key of one series."""
    OPERATIONS = 7
    """That chain, with halts and tokens."""
    LEDGER = 8
    """Creating the tables, or signing. Nothing that a call needs."""


class Lock(NamedTuple):
    """One lock. Several transactions can hold a `shared` one at once."""

    rank: Rank
    name: str
    shared: bool = False


@lru_cache(maxsize=1024)
def on_run(run: str) -> Lock:
    return Lock(Rank.OPERATIONS if run == OPERATIONS else Rank.RUN, run)
