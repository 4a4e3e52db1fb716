"""Queries for the counts and totals of past actions, and what one action adds to them."""

from datetime import datetime
from decimal import ROUND_CEILING, Context, Decimal
from typing import Any

from msgspec import Struct

from stopgo.core import jsonio
from stopgo.core.values import Action

RUN = "@run"
PRINCIPAL = "@principal"
"""`RUN` and `PRINCIPAL` are keys that every action can be counted by."""
PLACES = 4
EXACT = Context(prec=400)


class Series(Struct, frozen=True):
    """What is counted: one action, grouped by the facts in `by`, with `field` summed if it is given."""

    action: str
    by: tuple[str, ...]
    field: str | None = None
    window: str = ""
    """The window's length or period, or empty for all time. Within one series, its start only moves forward."""


class Question(Struct, frozen=True):
    """A query for one group of a series, within a span of time."""

    series: Series
    key: str
    """The values of `series.by`, as a canonical JSON list."""
    since: datetime | None = None
    until: datetime | None = None


class Tally(Struct, frozen=True):
    """The answer to a `Question`."""

    count: int
    """Calls that succeeded, are in flight, or ended unknown."""
    total: Decimal | None
    """Their sum, in which a negative amount counts as zero. None if an amount is unknown."""
    successes: int

    def including(self, former: "Tally") -> "Tally":
        """Add the history of a former name. It counts toward ceilings, but its successes meet no prerequisite."""
        total = None if self.total is None or former.total is None else EXACT.add(self.total, former.total)
        return Tally(self.count + former.count, total, self.successes)


def fields_of(action: Action) -> dict[str, Any]:
    """What an action can be counted by: a tool's arguments, or an action's facts."""
    fields: dict[str, Any] = action.facts.get("input", action.facts)
    return fields


def contribution(value: Any) -> Decimal | None:
    """What an amount adds to a total: rounded up, and never below zero. None if it is not a number."""
    number = jsonio.numeral(value) if isinstance(value, str) else value
    if number is None or not jsonio.is_number(number):
        return None
    return max(Decimal(number), Decimal(0)).quantize(Decimal(1).scaleb(-PLACES), ROUND_CEILING, EXACT)
