"""Which notifications have been sent, and when a failed one is due again."""

from stopgo.ledger.database import Database


class Deliveries:
    """The store of notifications. A delivery is claimed here first, so only one process sends it."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def claim(self, ticket_id: str, target: str, now: float, until: float) -> int | None:
        """Which attempt this is. None if the delivery is done, or another process has claimed it."""
        row = self._db.row(
            "INSERT INTO deliveries (ticket, target, attempts, due, error) "
            "VALUES (?, ?, 1, ?, NULL) ON CONFLICT (ticket, target) DO UPDATE "
            "SET attempts = deliveries.attempts + 1, due = excluded.due WHERE deliveries.due <= ? RETURNING attempts",
            ticket_id,
            target,
            until,
            now,
        )
        return None if row is None else int(row[0])

    def settle(self, ticket_id: str, target: str, due: float | None, error: str | None) -> None:
        """With no `due`, it has been delivered."""
        statement = "UPDATE deliveries SET due = ?, error = ? WHERE ticket = ? AND target = ?"
        self._db.run(statement, due, error, ticket_id, target)

    def next_due(self, now: float) -> float | None:
        due: float | None = self._db.row("SELECT min(due) FROM deliveries WHERE due > ?", now)[0]
        return due
