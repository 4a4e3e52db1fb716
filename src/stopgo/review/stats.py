"""Statistics on each rule's tickets, to find the rules that waste reviewers' time."""

from collections import Counter, defaultdict
from statistics import median

from msgspec import Struct

from stopgo.ledger.store import Ledger

RUBBER_STAMP_TICKETS = 5
RUBBER_STAMP_SECONDS = 10


class RuleStats(Struct, frozen=True):
    """What became of one rule's tickets."""

    rule: str
    tickets: int
    pending: int
    approved: int
    denied: int
    expired: int
    approval_rate: float | None
    median_seconds: float | None
    """From the opening of a ticket to its last vote."""
    median_look_seconds: float | None
    """From when the reviewer opened it in the console, where that is known."""
    rubber_stamp: bool
    """True if there are enough tickets, none was denied, and most were approved within seconds of being seen."""


def rule_stats(ledger: Ledger) -> list[RuleStats]:
    outcomes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    waits: defaultdict[str, list[float]] = defaultdict(list)
    looks: defaultdict[str, list[float]] = defaultdict(list)
    for rule, state, approved, wait, look in ledger.statistics.tickets_by_rule():
        outcome = "approved" if approved and state != "denied" else state
        outcomes[rule][outcome] += 1
        if outcome in ("approved", "denied"):
            waits[rule].append(wait)
            looks[rule].append(look)
    stats = []
    for rule, count in sorted(outcomes.items(), key=lambda item: (-item[1].total(), item[0])):
        decided = len(waits[rule])
        hasty = decided >= RUBBER_STAMP_TICKETS and median(looks[rule]) <= RUBBER_STAMP_SECONDS
        stats.append(
            RuleStats(
                rule,
                count.total(),
                count["pending"],
                count["approved"],
                count["denied"],
                count["expired"],
                approval_rate=count["approved"] / decided if decided else None,
                median_seconds=median(waits[rule]) if decided else None,
                median_look_seconds=median(looks[rule]) if decided else None,
                rubber_stamp=hasty and not count["denied"],
            )
        )
    return stats
