"""Limits how many reviews a group does in a period. A ticket uses one review when the group first votes on it."""

from datetime import datetime, tzinfo

from stopgo.core.reviewers import Group
from stopgo.facts.windows import period_start
from stopgo.ledger import tickets
from stopgo.ledger.tickets import Tickets


class Budget:
    """One group's budget in the current period."""

    def __init__(self, store: Tickets, name: str, group: Group, zone: tzinfo) -> None:
        self.name = name
        self.group = group
        self._tickets = store
        self._since = period_start(group.per, datetime.fromtimestamp(tickets.now(), zone)).timestamp()

    @property
    def spent(self) -> int:
        return self._tickets.reviews_since(self.name, self._since)

    @property
    def left(self) -> int | None:
        """How many reviews remain in this period. None if the group has no budget."""
        return None if self.group.budget is None else max(self.group.budget - self.spent, 0)

    def is_full(self) -> bool:
        """Whether the tickets already in the queue would use up what is left."""
        left = self.left
        return left is not None and len(self._tickets.unreviewed(self.name, left)) >= left

    def next_up(self) -> set[str] | None:
        """The tickets that fit in what is left, highest stakes first. None with no budget."""
        left = self.left
        return None if left is None else set(self._tickets.unreviewed(self.name, left))

    def has_seen(self, ticket_id: str) -> bool:
        return self._tickets.is_reviewed(ticket_id, self.name)

    def holds_back(self, ticket_id: str) -> bool:
        """Whether the ticket must wait, because the rest of the budget is used up or goes to higher stakes."""
        next_up = self.next_up()
        return next_up is not None and ticket_id not in next_up and not self.has_seen(ticket_id)

    def spend(self, ticket_id: str) -> None:
        self._tickets.mark_reviewed(ticket_id, self.name)

    def __str__(self) -> str:
        return f"The group `{self.name}` has no room in its budget of {self.group.budget} reviews a {self.group.per}."
