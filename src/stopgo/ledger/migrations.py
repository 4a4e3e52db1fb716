"""How the tables are made, and how a ledger of an older format is brought up to this release's.

1. A new ledger gets the tables of format 1 and then every migration, so new and upgraded ledgers are the same.
2. All of an upgrade is one transaction. If it fails or is killed, the ledger is as it was.
3. Processes that start together take turns, and each reads the format again once it has its turn.
4. A newer format is refused, also by a process that was already running when another one upgraded.

To change the format, append to `MIGRATIONS`. Never edit a released entry or `tables.py`, and never rewrite a record:
its hash is in receipts.
"""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from stopgo.ledger.database import Database, LedgerError
from stopgo.ledger.tables import STATEMENTS

FORMAT_SQL = "(SELECT value FROM meta WHERE key = 'format')"
"""The stored format as text. A SQLite ledger of format 1 may lack it."""


@dataclass(frozen=True)
class Migration:
    """The step from one format to the next."""

    statements: Sequence[str] = ()
    """They change the tables, in SQL that both databases take, with SQLite's types."""
    convert: Callable[[Database], None] | None = None
    """It then fills or converts rows."""


@dataclass(frozen=True)
class Contents:
    """The rows that a new ledger starts with, such as those of a backup, and the format that they are in."""

    format: int
    insert: Callable[[Database], None]


_SEARCH_INDEX = (
    "CREATE TABLE terms (term INTEGER NOT NULL, block INTEGER NOT NULL, members BLOB NOT NULL, "
    "PRIMARY KEY (term, block)) WITHOUT ROWID",
    "CREATE TABLE postings (record INTEGER NOT NULL, part INTEGER NOT NULL, call INTEGER NOT NULL, "
    "at INTEGER NOT NULL, words BLOB NOT NULL, PRIMARY KEY (record, part)) WITHOUT ROWID",
    "CREATE TABLE spans (span INTEGER PRIMARY KEY, earliest INTEGER NOT NULL, latest INTEGER NOT NULL)",
)
"""It starts empty, so that no call waits for the upgrade. `search/index.py` fills it."""

MIGRATIONS: list[Migration] = [Migration(_SEARCH_INDEX)]
"""The first leads to format 2."""


def latest_format() -> int:
    return 1 + len(MIGRATIONS)


def known_tables() -> list[str]:
    """Every table that some format has."""
    statements = [*STATEMENTS, *(statement for migration in MIGRATIONS for statement in migration.statements)]
    heads = (statement.split()[:3] for statement in statements)
    return [name for *verb, name in heads if verb == ["CREATE", "TABLE"]]


def prepare(db: Database, *, create: bool, contents: Contents | None = None) -> None:
    """Leave the database in the latest format. `contents` are used only if it had no tables."""
    found = db.stored_format()
    if found is None and not create:
        raise db.missing()
    if found is None or _is_older(db, found):
        with db.migrating():
            found = db.stored_format()
            if found is None:
                _create(db, contents or Contents(1, _add_salt))
            elif _is_older(db, found):
                _upgrade(db, found, latest_format())
    db.format = latest_format()
    db.salt = db.row("SELECT value FROM meta WHERE key = 'salt'")[0]


def newer_format(db: Database, found: int) -> LedgerError:
    return LedgerError(f"{db} has format {found}, and this stopgo reads {latest_format()}. Upgrade it.")


def _is_older(db: Database, found: int) -> bool:
    if found > latest_format():
        raise newer_format(db, found)
    return found < latest_format()


def _create(db: Database, contents: Contents) -> None:
    for statement in STATEMENTS:
        db.define(statement)
    _upgrade(db, 1, contents.format)
    contents.insert(db)
    _upgrade(db, contents.format, latest_format())


def _upgrade(db: Database, start: int, end: int) -> None:
    db.format = start
    for migration in MIGRATIONS[start - 1 : end - 1]:
        for statement in migration.statements:
            db.define(statement)
        if migration.convert:
            migration.convert(db)
    db.run("INSERT INTO meta VALUES ('format', ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value", str(end))
    db.mark_format(end)
    db.format = end


def _add_salt(db: Database) -> None:
    db.run("INSERT INTO meta VALUES ('salt', ?)", secrets.token_hex(32))
