"""The locks that parallel transactions take. SQLite has one writer, and needs none of them.

A transaction takes its locks in the order of `Rank`, and all of one rank at once, so there is no deadlock.
"""

from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from stopgo.ledger.records import OPERATIONS


class Rank(IntEnum):
    """The kinds of lock, in the order in which they are taken."""

    RUN = 1
    """A run's chain, its calls, its budgets and the tickets that it opened."""
    REQUEST = 2
    """The right to open a ticket for a request."""
    GRANTS = 3
    """All the grants of one principal."""
    BUDGET = 4
    """A group's reviews."""
    ACTION = 5
    """An action's set of series. Shared by calls, and exclusive while a new series is built."""
    TALLY = 6
    """One key of one series."""
    OPERATIONS = 7
    """The chain of operations, with the halts and tokens."""
    LEDGER = 8
    """Creating the tables, signing, or writing the search index. No call takes this lock."""


class Lock(NamedTuple):
    """One lock. Several transactions can hold a `shared` one at once."""

    rank: Rank
    name: str
    shared: bool = False


@lru_cache(maxsize=1024)
def on_run(run: str) -> Lock:
    return Lock(Rank.OPERATIONS if run == OPERATIONS else Rank.RUN, run)
