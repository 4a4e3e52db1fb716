"""Reads one run's calls in bulk, without decoding them, for those who need only a few of a long run's calls."""

from collections.abc import Collection, Sequence
from typing import Any

from stopgo.core import jsonio
from stopgo.ledger.database import Database, LedgerError
from stopgo.ledger.key_index import intact_lengths
from stopgo.ledger.records import RunFinished, UserMessage

CallRow = tuple[int, str, str, str, int | None, int]
"""A call's record, id, tool, state, outcome's record, and whether it was a breach."""
ActionNames = dict[int, tuple[str, ...]]
"""By a call's record, the names of its actions other than its own. Only calls that ran are listed."""

_PAGE = 500
# `events` is ordered by action. So this first steps through the few distinct actions, and then looks up each pair.
_ACTIONS = (
    "WITH RECURSIVE names (name) AS (SELECT min(action) FROM events UNION ALL "
    "SELECT (SELECT min(action) FROM events WHERE action > name) FROM names WHERE name IS NOT NULL) "
    "SELECT call, tool, action FROM names CROSS JOIN calls CROSS JOIN events "
    "WHERE EXISTS (SELECT 1 FROM events e WHERE e.action = name AND e.call >= "
    "(SELECT min(record) FROM calls WHERE run = ?)) "
    "AND run = ? AND record <= ? AND action = name AND call = record"
)
_OF_TWO_KINDS = (
    "SELECT n, kind, body FROM records WHERE run = ? AND seq > ? AND seq <= ? AND kind IN (?, ?) ORDER BY seq"
)


class RunReader:
    """One run of a ledger. It can be asked again as the run grows."""

    def __init__(self, database: Database, run: str) -> None:
        self._db = database
        self._run = run
        self._scanned = -1
        """The position up to which the two lists below are complete."""
        self._messages: list[int] = []
        self._finishes: list[tuple[int, dict[str, Any]]] = []

    def extent(self) -> tuple[int, int]:
        """How many calls the run has, and the record of the last."""
        count, last = self._db.row("SELECT count(*), max(record) FROM calls WHERE run = ?", self._run)
        return count, last or 0

    def calls(self, last: int, *, but_successes_of: Collection[str] = ()) -> list[CallRow]:
        """As far as the record `last`, oldest first."""
        query = "SELECT record, id, tool, state, outcome_record, breach FROM calls WHERE run = ? AND record <= ?"
        if but_successes_of:
            query += f" AND NOT (state = 'success' AND tool IN ({', '.join('?' * len(but_successes_of))}))"
        return self._db.rows(f"{query} ORDER BY record", self._run, last, *but_successes_of)

    def action_names(self, last: int) -> tuple[ActionNames, set[str]]:
        """As far as the record `last`. Also the tools whose calls have any."""
        names: ActionNames = {}
        tools = set()
        for record, tool, name in self._db.rows(_ACTIONS, self._run, self._run, last):
            names[record] = (*names.get(record, ()), name)
            tools.add(tool)
        return names, tools

    def is_erased(self) -> bool:
        return intact_lengths(self._db, [self._run]).get(self._run, 0) is None

    def payloads(self, records: Sequence[int]) -> dict[int, bytes]:
        """As they are stored. An erased one is left out."""
        found: dict[int, bytes] = {}
        for start in range(0, len(records), _PAGE):
            page = records[start : start + _PAGE]
            query = f"SELECT record, data FROM payloads WHERE record IN ({', '.join('?' * len(page))})"
            found.update(self._db.rows(query, *page))
        return found

    def last_user_message(self) -> int:
        """The number of its record, or 0."""
        self._scan()
        return max(self._messages, default=0)

    def finishes(self) -> list[tuple[int, dict[str, Any]]]:
        """The number and the body of each checked report's record, oldest first."""
        self._scan()
        return list(self._finishes)

    def _scan(self) -> None:
        """No index leads to a record by its kind, so each stretch of the run is searched once, for both kinds."""
        length = self._db.row("SELECT length FROM runs WHERE run = ?", self._run)
        last = length[0] - 1 if length else -1
        kinds = UserMessage.kind, RunFinished.kind
        for n, kind, body in self._db.rows(_OF_TWO_KINDS, self._run, self._scanned, last, *kinds):
            if kind == UserMessage.kind:
                self._messages.append(n)
            else:
                self._finishes.append((n, decoded(n, body)))
        self._scanned = last


def decoded(record: int, data: bytes) -> Any:
    try:
        return jsonio.load_own(data)
    except jsonio.BadJson as error:
        raise LedgerError(f"Record {record} of the ledger is damaged: {error}. Restore it from a backup.") from None
