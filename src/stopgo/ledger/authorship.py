"""What the agent is known to have written in a workspace. Only keyed digests are kept."""

from collections.abc import Iterable

from stopgo.ledger.database import Database


class Writes:
    """The store of marks on files, and of the times at which a workspace was written with no stage."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def mark(self, file: str, marks: Iterable[str]) -> None:
        rows = [(file, mark) for mark in sorted(marks)]  # Sorted, so that two writers cannot deadlock.
        self._db.run_many("INSERT INTO written (file, mark) VALUES (?, ?) ON CONFLICT DO NOTHING", rows)

    def has_mark(self, file: str, mark: str) -> bool:
        return self._db.row("SELECT 1 FROM written WHERE file = ? AND mark = ?", file, mark) is not None

    def note_unstaged(self, workspace: str, since: float, until: float) -> None:
        statement = (
            "INSERT INTO unstaged (workspace, since, until) "
            "VALUES (?, ?, ?) ON CONFLICT (workspace, since) DO UPDATE SET until = excluded.until"
        )
        self._db.run(statement, workspace, since, until)

    def was_unstaged(self, workspace: str, began_by: float, lasted_until: float) -> bool:
        query = "SELECT 1 FROM unstaged WHERE workspace = ? AND since <= ? AND until >= ?"
        return self._db.row(query, workspace, began_by, lasted_until) is not None
