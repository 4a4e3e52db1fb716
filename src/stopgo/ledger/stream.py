"""All records in one order, for a reader that stops and goes on from a cursor."""

import re
from collections.abc import Iterator

from msgspec import Struct

from stopgo.core.errors import StopgoError
from stopgo.ledger.chain import Record, record_from
from stopgo.ledger.database import Database

_PAGE = 500
_HASH_DIGITS = 16
_CURSOR = re.compile(rf"([0-9]{{1,18}})-([0-9a-f]{{{_HASH_DIGITS}}})")


class Event(Struct, frozen=True):
    """A record without its payload. The cursor is its number, and the start of its hash to tell ledgers apart."""

    record: Record
    cursor: str


def events_after(db: Database, cursor: str | None) -> Iterator[list[Event]]:
    """Pages of all that was committed before now, by number. No record can later appear before the last of them."""
    if db.is_replaced:
        raise StopgoError(f"The ledger at {db} was replaced. Run this again, from the last cursor.")
    after = 0 if cursor is None else _number(db, cursor)
    if not db.row("SELECT 1 FROM records WHERE n > ? ORDER BY n LIMIT 1", after):
        return
    last = db.last_settled()
    query = f"SELECT n, body, hash FROM records WHERE n > ? AND n <= ? ORDER BY n LIMIT {_PAGE}"
    while rows := db.rows(query, after, last):
        yield [Event(record_from(n, body, None), f"{n}-{leaf[:_HASH_DIGITS]}") for n, body, leaf in rows]
        after = rows[-1][0]


def _number(db: Database, cursor: str) -> int:
    if not (parts := _CURSOR.fullmatch(cursor)):
        raise StopgoError("That is not a cursor. Give the field `cursor` of the last line that you have.")
    row = db.row("SELECT hash FROM records WHERE n = ?", int(parts[1]))
    if row is None or not row[0].startswith(parts[2]):
        raise StopgoError(
            f"The ledger at {db} has no record {cursor}. It is another ledger, or was restored from an earlier backup. "
            "Check STOPGO_STATE. Then give an earlier cursor, or none to read from the start."
        )
    return int(parts[1])
