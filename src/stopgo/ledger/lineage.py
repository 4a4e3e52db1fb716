"""Provenance across runs: which runs are linked, which run wrote a file, and which untrusted values were stored."""

import hmac
from collections.abc import Iterable
from typing import Literal

from stopgo.ledger.chain import Chain
from stopgo.ledger.database import Database
from stopgo.ledger.locks import on_run
from stopgo.ledger.records import RunLinked

Via = Literal["parent", "subagent", "file"]


class Lineage:
    """The store of provenance across runs. Files and values are kept as keyed hashes, so that erasing leaves none."""

    def __init__(self, database: Database, chain: Chain) -> None:
        self._db = database
        self._chain = chain

    def link(
        self,
        run: str,
        source: str,
        via: Via,
        *,
        call: str | None = None,
        path: str | None = None,
        upto: int | None = None,
    ) -> None:
        """From here on `run` has the labels of `source`, as far as that one's record `upto`."""
        with self._db.transaction(on_run(run)):
            for body in self._chain.bodies(run, RunLinked):
                if (body["from"], body["via"]) == (source, via) and (upto is None or body["upto"] >= upto):
                    return
            self._chain.append(run, RunLinked(source, via, upto, call), {"path": path})

    def adopt(self, run: str, parent: str) -> None:
        with self._db.transaction(on_run(run), on_run(parent)):
            self.link(run, parent, "parent")
            self.link(parent, run, "subagent")

    def wrote(self, path: str, run: str, upto: int) -> None:
        self._db.run(
            "INSERT INTO carriers (file, run, upto) "
            "VALUES (?, ?, ?) ON CONFLICT (file, run) DO UPDATE SET upto = excluded.upto",
            self._hash(path),
            run,
            upto,
        )

    def writers_of(self, path: str) -> list[tuple[str, int]]:
        return self._db.rows("SELECT run, upto FROM carriers WHERE file = ?", self._hash(path))

    def plant(self, keys: Iterable[str], call: str) -> None:
        rows = sorted((self._hash(key), call) for key in keys)  # Sorted, so that two writers cannot deadlock.
        self._db.run_many("INSERT INTO planted (key, call) VALUES (?, ?) ON CONFLICT DO NOTHING", rows)

    def planter_of(self, key: str) -> tuple[int, str, str, str] | None:
        """The record, run, id and tool of the call that first stored the value."""
        query = "SELECT record, run, id, tool FROM planted JOIN calls ON id = call WHERE key = ?"
        row: tuple[int, str, str, str] | None = self._db.row(query, self._hash(key))
        return row

    def _hash(self, text: str) -> str:
        return hmac.digest(self._db.salt.encode(), text.encode(errors="replace"), "sha256")[:16].hex()
