"""Counts each rule's hits over time, for the bar charts."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta, tzinfo

from stopgo.ledger.statistics import Statistics

SPANS = {"48h": "48 hours", "30d": "30 days", "90d": "90 days"}
EFFECTS = ("deny", "defer", "observe")


@dataclass
class Series:
    """One rule's hits, by bar and by effect."""

    total: int = 0
    """All hits since the ledger began, including those outside the chart."""
    bars: defaultdict[int, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    @property
    def shown(self) -> int:
        return sum(bar.total() for bar in self.bars.values())

    @property
    def peak(self) -> int:
        return max((bar.total() for bar in self.bars.values()), default=0)


class Hits:
    """The hits of every rule in a span of time. A bar is an hour, or a day in the policy's time zone."""

    def __init__(self, statistics: Statistics, span: str, zone: tzinfo) -> None:
        count = int(span[:-1])
        hourly = span.endswith("h")
        this_hour = int(time.time() // 3600)
        today = datetime.now(zone).date()
        ago = range(count - 1, -1, -1)
        first = this_hour - (count - 1 if hourly else 24 * count + 1)
        starts = {hour: datetime.fromtimestamp(hour * 3600, zone) for hour in range(first, this_hour + 1)}
        if hourly:
            self.labels = [f"{start:%d %b, %H:%M}" for start in starts.values()]
            places = {hour: hour - first for hour in starts}
        else:
            self.labels = [f"{today - timedelta(days):%d %b}" for days in ago]
            places = {hour: count - 1 - (today - start.date()).days for hour, start in starts.items()}
        self.by_rule: defaultdict[str, Series] = defaultdict(Series)
        for rule, _, total in statistics.hits():
            self.by_rule[rule].total += total
        for rule, hour, effect, hits in statistics.hits_by_hour(first, this_hour):
            if places[hour] >= 0:
                self.by_rule[rule].bars[places[hour]][effect] += hits
