"""The ledger, as the stores that share one database."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Self

from stopgo.ledger.authorship import Writes
from stopgo.ledger.calls import Calls
from stopgo.ledger.chain import Chain
from stopgo.ledger.counters import Counters
from stopgo.ledger.database import Database, LedgerError, NoLedger
from stopgo.ledger.deliveries import Deliveries
from stopgo.ledger.duties import Duties
from stopgo.ledger.grants import Grants
from stopgo.ledger.halts import Halts
from stopgo.ledger.handoffs import Handoffs
from stopgo.ledger.lineage import Lineage
from stopgo.ledger.locks import Lock
from stopgo.ledger.migrations import Contents
from stopgo.ledger.records import OPERATIONS, Body
from stopgo.ledger.rule_versions import RuleVersions
from stopgo.ledger.runs import Runs
from stopgo.ledger.search.finder import Finder
from stopgo.ledger.sign_ins import SignIns
from stopgo.ledger.sqlite import Sqlite
from stopgo.ledger.state import FILE_NAME, State
from stopgo.ledger.statistics import Statistics
from stopgo.ledger.tickets import Tickets
from stopgo.ledger.tokens import Tokens


class Ledger:
    """All that stopgo stores. Inside `transaction`, the stores' writes are committed together."""

    def __init__(self, database: Database) -> None:
        self.db = database
        self.chain = chain = Chain(database)
        self.runs = Runs(database, chain)
        self.counters = Counters(database, chain)
        self.calls = Calls(database, chain, self.counters)
        self.halts = Halts(database, chain)
        self.handoffs = Handoffs(database, chain)
        self.tickets = Tickets(database, chain)
        self.duties = Duties(database, chain, self.tickets)
        self.grants = Grants(database, chain)
        self.deliveries = Deliveries(database)
        self.tokens = Tokens(database, chain)
        self.sign_ins = SignIns(database, chain)
        self.lineage = Lineage(database, chain)
        self.writes = Writes(database)
        self.rule_versions = RuleVersions(database)
        self.search = Finder(database, chain)
        self.statistics = Statistics(database)

    @classmethod
    def open(cls, state: str | Path | None = None, *, create: bool = True) -> Self:
        """`state` is a folder or a PostgreSQL URL."""
        return cls(open_database(State.named(state), create=create))

    @classmethod
    def find(cls) -> Self | None:
        """The ledger of STOPGO_STATE, or None if nothing has been recorded there."""
        try:
            return cls.open(create=False)
        except NoLedger:
            return None

    @classmethod
    def in_memory(cls) -> Self:
        return cls(Sqlite(None))

    def transaction(self, *locks: Lock) -> AbstractContextManager[None]:
        return self.db.transaction(*locks)

    def note(self, event: Body, text: str) -> None:
        """Record something that the operator should know, and that belongs to no run."""
        self.chain.append(OPERATIONS, event, {"text": text})


def open_database(state: State, *, create: bool = True, contents: Contents | None = None) -> Database:
    """If the tables have to be created, they get their `contents` in the same transaction."""
    if state.url is None:
        return Sqlite(state.folder / FILE_NAME, create=create, contents=contents)
    try:
        from stopgo.ledger.postgres.database import Postgres
    except ImportError:
        fix = 'In the checkout, run: pip install ".[postgres]"'
        raise LedgerError(f"A PostgreSQL state needs psycopg and psycopg-pool. {fix}") from None
    return Postgres(state, create=create, contents=contents)
