"""A group's budget of attention. A ticket spends one review when the group first decides on it."""

from datetime import datetime, tzinfo

from stopgo.facts.windows import period_start
from stopgo.ledger.database import Database
from stopgo.policy.config import Group
from stopgo.review import tickets

_UNSEEN = (
    "FROM tickets CROSS JOIN ticket_groups "
    "WHERE ticket = id AND state = 'pending' AND kind = 'review' AND name = ? AND reviewed IS NULL"
)


class Budget:
    def __init__(self, database: Database, name: str, group: Group, zone: tzinfo) -> None:
        self.name, self.group = name, group
        self._db = database
        self._since = period_start(group.per, datetime.fromtimestamp(tickets.now(), zone)).timestamp()

    @property
    def spent(self) -> int:
        query = "SELECT count(*) FROM ticket_groups WHERE name = ? AND reviewed >= ?"
        return int(self._db.row(query, self.name, self._since)[0])

    @property
    def left(self) -> int | None:
        """None with no budget."""
        return None if self.group.budget is None else max(self.group.budget - self.spent, 0)

    def is_full(self) -> bool:
        """Whether the tickets already in the queue would use up what is left."""
        left, counting = self.left, f"SELECT count(*) FROM (SELECT 1 {_UNSEEN} LIMIT ?) AS queued"
        return left is not None and self._db.row(counting, self.name, left)[0] >= left

    def next_up(self) -> set[str] | None:
        """The tickets that fit in what is left, highest stakes first. None with no budget."""
        left = self.left
        if left is None:
            return None
        return {
            row[0]
            for row in self._db.rows(f"SELECT id {_UNSEEN} ORDER BY stakes DESC, opened LIMIT ?", self.name, left)
        }

    def has_seen(self, ticket_id: str) -> bool:
        query = "SELECT 1 FROM ticket_groups WHERE ticket = ? AND name = ? AND reviewed IS NOT NULL"
        return self._db.row(query, ticket_id, self.name) is not None

    def holds_back(self, ticket_id: str) -> bool:
        next_up = self.next_up()
        return next_up is not None and ticket_id not in next_up and not self.has_seen(ticket_id)

    def spend(self, ticket_id: str) -> None:
        statement = "UPDATE ticket_groups SET reviewed = ? WHERE ticket = ? AND name = ? AND reviewed IS NULL"
        self._db.run(statement, tickets.now(), ticket_id, self.name)

    def __str__(self) -> str:
        return f"The group `{self.name}` has no room in its budget of {self.group.budget} reviews a {self.group.per}."
