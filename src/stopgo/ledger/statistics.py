"""Figures over the whole ledger, for the console and the metrics. No verdict depends on them."""

import threading
import time
from collections import Counter
from collections.abc import Iterable

from stopgo.core import jsonio
from stopgo.ledger.database import Database
from stopgo.ledger.records import CallEnded

_PAGE = 5000
_MAX_GAPS = 500


class Statistics:
    """Read-only queries that count."""

    def __init__(self, database: Database) -> None:
        self._db = database
        self._seen = 0
        self._counts = Counter[str]()
        self._gaps: list[int] = []
        """Numbers that were skipped. In PostgreSQL a record can be committed after one with a higher number."""
        self._lock = threading.Lock()

    def records(self) -> int:
        return int(self._db.row("SELECT count(*) FROM records")[0])

    def change_marker(self) -> int | None:
        """A value that changes when a record is added. It is a sum, since records can commit out of order."""
        query = "SELECT sum(n) FROM (SELECT n FROM records ORDER BY n DESC LIMIT 200) AS latest"
        marker: int | None = self._db.row(query)[0]
        return marker

    def verdicts(self) -> dict[str, int]:
        totals = self._db.row("SELECT sum(permitted), sum(deferred), sum(denied) FROM runs")
        return {name: int(total or 0) for name, total in zip(("permit", "defer", "deny"), totals, strict=True)}

    def pending_reviews(self) -> int:
        query = "SELECT count(*) FROM tickets WHERE kind = 'review' AND state = 'pending'"
        return int(self._db.row(f"{query} AND (expires IS NULL OR expires > ?)", time.time())[0])

    def hits(self) -> list[tuple[str, str, int]]:
        """Each rule and effect, with its count."""
        return self._db.rows("SELECT rule, effect, sum(count) FROM hits GROUP BY rule, effect")

    def tickets_by_rule(self) -> list[tuple[str, str, int, float, float]]:
        """One row for each rule of each ticket: rule, state, was approved, seconds waited, seconds viewed."""
        return self._db.rows(
            "SELECT rule, state, approved, max(at) - opened, max(seconds) FROM ticket_rules "
            "JOIN tickets ON id = ticket_rules.ticket LEFT JOIN votes ON votes.ticket = id GROUP BY rule, id"
        )

    def kinds(self) -> Counter[str]:
        """The records by kind, but outcomes by their outcome. Only those that are new are read, a page at a time."""
        with self._lock:
            last = self._db.row("SELECT coalesce(max(n), 0) FROM records")[0]
            if self._gaps:
                self._gaps = self._count(self._gaps, f"n IN ({', '.join('?' * len(self._gaps))})", *self._gaps)
            while self._seen < last:
                upto = min(self._seen + _PAGE, last)
                missing = self._count(range(self._seen + 1, upto + 1), "n > ? AND n <= ?", self._seen, upto)
                self._seen, self._gaps = upto, [*self._gaps, *missing][-_MAX_GAPS:]
            return self._counts.copy()

    def _count(self, numbers: Iterable[int], condition: str, *parameters: int) -> list[int]:
        """Returns the numbers that have no record yet."""
        query = f"SELECT n, kind, CASE WHEN kind = '{CallEnded.kind}' THEN body END FROM records WHERE {condition}"
        rows = self._db.rows(query, *parameters)
        self._counts.update(jsonio.load_own(body)["outcome"] if body else kind for _, kind, body in rows)
        return sorted(set(numbers) - {row[0] for row in rows})
