"""How far back, and over whose calls, history is counted."""

from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import Literal, get_args

Period = Literal["day", "week", "month", "year"]
Across = Literal["run", "principal", "all"]


@dataclass(frozen=True)
class Window:
    """Which past calls count: those in a rolling window or a calendar period, of one run, one principal or all."""

    within: timedelta | None = None
    per: Period | None = None
    across: Across = "all"

    def __post_init__(self) -> None:
        if self.within is not None and self.per is not None:
            raise ValueError("give `within` (a rolling window) or `per` (a calendar period), not both")
        if self.within is not None and not (isinstance(self.within, timedelta) and self.within > timedelta()):
            raise ValueError("`within` must be a positive timedelta, such as timedelta(hours=24)")
        if self.per is not None and self.per not in get_args(Period):
            raise ValueError(f"`per` must be one of {get_args(Period)}")
        if self.across not in get_args(Across):
            raise ValueError(f"`across` must be one of {get_args(Across)}")

    @property
    def timed(self) -> bool:
        return self.within is not None or self.per is not None

    def start(self, now: datetime) -> datetime:
        if self.within is not None:
            return now.astimezone(UTC) - self.within  # In UTC, or daylight saving time would move it an hour.
        return period_start(self.per or "day", now)


def period_start(per: Period, now: datetime) -> datetime:
    """Midnight at the start of the period, in the time zone of `now`. Weeks start on Monday."""
    day = now.date()
    first = {
        "day": day,
        "week": day - timedelta(days=day.weekday()),
        "month": day.replace(day=1),
        "year": day.replace(month=1, day=1),
    }[per]
    return datetime.combine(first, time(), now.tzinfo)
