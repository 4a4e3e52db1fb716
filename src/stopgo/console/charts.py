"""Spans of time, and the bars of a chart over one."""

import time
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta, tzinfo

from stopgo.ledger.search.contents import ALWAYS, milliseconds
from stopgo.review.stops import Stop

SPANS = {"48h": "48 hours", "30d": "30 days", "90d": "90 days"}
EFFECTS = {"deny": "denied", "defer": "held", "observe": "would have stopped"}


class Span:
    """The time up to now. A bar is an hour, or a day in the policy's time zone. An unknown name is 30 days."""

    def __init__(self, name: str | None, zone: tzinfo) -> None:
        self.name = name if name and name in SPANS else "30d"
        self.words = SPANS[self.name]
        ago = range(int(self.name[:-1]) - 1, -1, -1)
        if self.name.endswith("h"):
            this_hour = int(time.time() // 3600)
            starts = [datetime.fromtimestamp((this_hour - hours) * 3600, zone) for hours in ago]
            self.labels = [f"{start:%d %b, %H:%M}" for start in starts]
        else:
            midnight = datetime.now(zone).replace(hour=0, minute=0, second=0, microsecond=0)
            starts = [midnight - timedelta(days) for days in ago]
            self.labels = [f"{start:%d %b}" for start in starts]
        self._starts = list(map(milliseconds, starts))
        self.period = range(self._starts[0], ALWAYS.stop)

    def bars(self, stops: Iterable[Stop]) -> dict[int, Counter[str]]:
        """By the place of each bar, its stops by effect."""
        bars: defaultdict[int, Counter[str]] = defaultdict(Counter)
        for stop in stops:
            bars[bisect_right(self._starts, stop.at) - 1][stop.effect] += 1
        return bars
