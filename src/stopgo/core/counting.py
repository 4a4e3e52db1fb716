"""Questions about history, and what an action adds to their answers."""

from datetime import datetime
from decimal import ROUND_CEILING, Context, Decimal
from typing import Any

from msgspec import Struct

from stopgo.core import jsonio
from stopgo.core.values import Action

RUN, PRINCIPAL = "@run", "@principal"
"""Keys that every action can be counted by."""
PLACES = 4
EXACT = Context(prec=400)


class Series(Struct, frozen=True):
    action: str
    by: tuple[str, ...]
    field: str | None = None
    window: str = ""
    """The length or the period of its window, so that the start of that only moves forward. Empty for all time."""


class Question(Struct, frozen=True):
    series: Series
    key: str
    """The values of `series.by`, as a canonical JSON list."""
    since: datetime | None = None
    until: datetime | None = None


class Tally(Struct, frozen=True):
    count: int
    """Calls that succeeded, are in flight, or ended unknown."""
    total: Decimal | None
    """Their sum, in which a negative amount is nothing. None if an amount is unknown."""
    successes: int

    def including(self, former: "Tally") -> "Tally":
        """With the history of a former name. That fills a ceiling, and proves no prerequisite."""
        total = None if self.total is None or former.total is None else EXACT.add(self.total, former.total)
        return Tally(self.count + former.count, total, self.successes)


def fields_of(action: Action) -> dict[str, Any]:
    """What an action can be counted by: a tool's arguments, or an action's facts."""
    fields: dict[str, Any] = action.facts.get("input", action.facts)
    return fields


def contribution(value: Any) -> Decimal | None:
    """What an amount adds to a ceiling: rounded up, and never below nothing."""
    number = jsonio.numeral(value) if isinstance(value, str) else value
    if number is None or not jsonio.is_number(number):
        return None
    return max(Decimal(number), Decimal(0)).quantize(Decimal(1).scaleb(-PLACES), ROUND_CEILING, EXACT)
