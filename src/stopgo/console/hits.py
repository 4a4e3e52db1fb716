"""Each rule's hits over time, in bars."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta, tzinfo

from stopgo.ledger.statistics import Statistics

SPANS = {"48h": "48 hours", "30d": "30 days", "90d": "90 days"}
EFFECTS = ("deny", "defer", "observe")


@dataclass
class Series:
    total: int = 0
    """Since the ledger began."""
    bars: defaultdict[int, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    @property
    def shown(self) -> int:
        return sum(bar.total() for bar in self.bars.values())

    @property
    def peak(self) -> int:
        return max((bar.total() for bar in self.bars.values()), default=0)


class Hits:
    """A bar is an hour, or a day in the policy's time zone."""

    def __init__(self, statistics: Statistics, span: str, zone: tzinfo) -> None:
        count, hourly, this_hour = int(span[:-1]), span.endswith("h"), int(time.time() // 3600)
        today, ago = datetime.now(zone).date(), range(count - 1, -1, -1)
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
