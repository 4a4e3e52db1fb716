"""Spans of time, and the bars of a chart over one."""

import time
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta, tzinfo

from stopgo.console.periods import period_in
from stopgo.core.errors import StopgoError
from stopgo.ledger.search.contents import ALWAYS, milliseconds
from stopgo.review.stops import Stop

SPANS = {"48h": "48 hours", "30d": "30 days", "90d": "90 days"}
EFFECTS = {"deny": "denied", "defer": "held", "observe": "would have stopped"}
_MOST_DAYS = 366


class Span:
    """The days `from` and `to` of a query, or else its `span`, which ends now. An unknown span is 30 days.

    A bar is an hour, or a day in the policy's time zone.
    """

    def __init__(self, query: Mapping[str, str], zone: tzinfo) -> None:
        since, until = period_in(query, zone)
        self.name = None
        pattern = "%d %b"
        if since or until:
            starts = _days(since, until)
            self.query = {"from": f"{starts[0]:%Y-%m-%d}", "to": f"{starts[-1]:%Y-%m-%d}"}
            self.words = f"from {starts[0]:%d %b %Y} to {starts[-1]:%d %b %Y}"
        else:
            self.name = query["span"] if query.get("span") in SPANS else "30d"
            self.query = {"span": self.name}
            self.words = f"in the last {SPANS[self.name]}"
            ago = range(int(self.name[:-1]) - 1, -1, -1)
            if self.name.endswith("h"):
                this_hour = int(time.time() // 3600)
                starts = [datetime.fromtimestamp((this_hour - hours) * 3600, zone) for hours in ago]
                pattern = "%d %b, %H:%M"
            else:
                midnight = datetime.now(zone).replace(hour=0, minute=0, second=0, microsecond=0)
                starts = [midnight - timedelta(days) for days in ago]
        self.labels = [start.strftime(pattern) for start in starts]
        self._starts = list(map(milliseconds, starts))
        self.period = range(self._starts[0], milliseconds(until) if until else ALWAYS.stop)

    def bars(self, stops: Iterable[Stop]) -> dict[int, Counter[str]]:
        """By the place of each bar, its stops by effect."""
        bars: defaultdict[int, Counter[str]] = defaultdict(Counter)
        for stop in stops:
            bars[bisect_right(self._starts, stop.at) - 1][stop.effect] += 1
        return bars


def _days(since: datetime | None, until: datetime | None) -> list[datetime]:
    if since is None or until is None or (until - since).days > _MOST_DAYS:
        raise StopgoError(f"Give both a first and a last day, for a period of at most {_MOST_DAYS} days.")
    return [since + timedelta(days) for days in range((until - since).days)]
