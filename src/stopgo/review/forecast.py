"""The reviews that a policy would have asked for in recorded runs."""

from collections import Counter, defaultdict
from datetime import date, datetime

from msgspec import Struct

from stopgo.core import jsonio
from stopgo.core.reviewers import Group
from stopgo.core.values import Decision, Verdict
from stopgo.facts.windows import period_start
from stopgo.policy.compiled import Policy
from stopgo.review.roster import terms_for


class Load(Struct, frozen=True):
    """The forecast for one group of reviewers."""

    group: str
    tickets: int
    reviews: int
    """Tickets times the quorum."""
    runs: int
    per: str
    peak: int | None
    """The most tickets in one period. None if no run has a clock."""
    budget: int | None
    over_budget: int


class Forecast:
    """Counts the tickets that each group would get.

    Identical requests in one run share a ticket. Future grants are not known, so the count may be too high.
    """

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._groups: dict[str, Group] = {}
        self._tickets: defaultdict[str, dict[tuple[str, str], date | None]] = defaultdict(dict)

    def add(self, decision: Decision, now: datetime | None) -> None:
        if decision.verdict is not Verdict.DEFER:
            return
        request = (decision.run, jsonio.digest(decision.call))
        for name, group in terms_for(self._policy, "", decision.reasons).roster.groups.items():
            period = period_start(group.per, now.astimezone(self._policy.config.zone)).date() if now else None
            self._groups[name] = group
            self._tickets[name].setdefault(request, period)

    def loads(self) -> list[Load]:
        loads = []
        for name, group in sorted(self._groups.items()):
            tickets = self._tickets[name]
            periods = Counter(filter(None, tickets.values())).values()
            over = sum(max(count - group.budget, 0) for count in periods) if group.budget is not None else 0
            runs = len({run for run, _ in tickets})
            peak = max(periods, default=None)
            loads.append(
                Load(name, len(tickets), len(tickets) * group.quorum, runs, group.per, peak, group.budget, over)
            )
        return loads
