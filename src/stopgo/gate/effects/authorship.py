"""Which files and cells the agent wrote. Only digests are kept."""

import hmac
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError, Unclear
from stopgo.core.plain import plain
from stopgo.ledger.store import Ledger

if TYPE_CHECKING:
    from stopgo.parsers.tables import Row

MAX_CELL_MARKS = 200_000
_EVERY_CELL = "*"


class _Named(NamedTuple):
    """A cell's value under its column's name."""

    column: str
    value: Any
    logical: bool  # Python holds True equal to 1.


class Authorship:
    """Records and looks up what the agent wrote in one workspace."""

    def __init__(self, ledger: Ledger, workspace: str) -> None:
        self._writes = ledger.writes
        self._salt = ledger.db.salt.encode()
        self._workspace = workspace

    def note(self, path: str, marks: Iterable[str]) -> None:
        """A mark is a file's digest, or one of `cell_marks`."""
        self._writes.mark(self._hash(path), marks)

    def has(self, path: str, mark: str) -> bool:
        return self._writes.has_mark(self._hash(path), mark)

    def note_unstaged(self, since: float, until: float) -> None:
        """The agent could write anywhere in the workspace during this time."""
        self._writes.note_unstaged(self._workspace, since, until)

    def was_unstaged(self, moment: float) -> bool:
        return self._writes.was_unstaged(self._workspace, moment, min(moment, time.time()))

    def cell_marks(self, path: str, before: bytes | None, after: bytes) -> set[str]:
        """Each changed cell, with each value of its row, since any column may later be asked for as the key."""
        from stopgo.parsers.tables import diff_tables

        # They are counted before any is hashed, since a large change needs none of them.
        pairs: set[tuple[str, _Named, _Named]] = set()
        try:
            for change in diff_tables(before, after, path):
                if (row := change.after) is not None:
                    beside = {name: _named(row, name) for name in row}
                    for column in beside.keys() & frozenset(change.columns):
                        pairs.update((row.sheet, beside[column], other) for other in beside.values())
                if len(pairs) > MAX_CELL_MARKS:
                    return {_EVERY_CELL}
        except (Unclear, StopgoError):
            return {_EVERY_CELL}
        return {self._cell(sheet, cell.column, cell.value, key.column, key.value) for sheet, cell, key in pairs}

    def marks_of(self, row: "Row", column: str, key: Sequence[str]) -> set[str]:
        """If any of these is noted, the agent wrote the cell or the row's key."""
        values = {name: _value(row, name) for name in (column, *key)}
        return {_EVERY_CELL} | {
            self._cell(row.sheet, written, values[written], name, values[name]) for written in values for name in key
        }

    def _cell(self, sheet: str | None, column: str, value: Any, key_column: str, key_value: Any) -> str:
        return self._hash([sheet, column.casefold(), value, key_column.casefold(), key_value])

    def _hash(self, value: Any) -> str:
        return hmac.digest(self._salt, jsonio.canonical([self._workspace, value]).encode(), "sha256")[:16].hex()


def _named(row: "Row", column: str) -> _Named:
    value = _value(row, column)
    return _Named(column, value, isinstance(value, bool))


def _value(row: "Row", column: str) -> Any:
    return row.formulas[column] if column in row.formulas else cell_json(row[column])


def cell_json(value: Any) -> Any:
    try:
        return plain(value)
    except jsonio.BadJson:
        return str(value)
