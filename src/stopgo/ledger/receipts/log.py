"""The Merkle tree over all records, stored in the database. It grows when something is signed, never during a call."""

from collections.abc import Iterator
from itertools import islice

from stopgo.core import jsonio
from stopgo.ledger.chain import leaf_hash, payload_digest
from stopgo.ledger.database import Database, LedgerError
from stopgo.ledger.receipts.keys import Keyring
from stopgo.ledger.receipts.merkle import Tree, is_consistent, node_hash
from stopgo.ledger.receipts.notes import Checkpoint

BATCH = 1000
"""Leaves for each transaction, so that a call never waits long for the write lock."""

_Leaf = tuple[str, int, str]
"""A record's run, `seq` and hash."""


def damaged(what: str) -> LedgerError:
    return LedgerError(f"Nothing was signed: {what}. Run `stopgo log --verify`, and restore the ledger from a backup.")


class Log:
    """Adds new records to the stored tree, checks them on the way in, and signs its root."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def sign(self, keyring: Keyring, *, publish: bool = False) -> tuple[Tree, str]:
        """Add the new records, and return the tree with its signed checkpoint."""
        newest = self._db.row("SELECT coalesce(max(n), 0) FROM records")[0]
        leaves = self._new_leaves()
        while batch := list(islice(leaves, BATCH)):
            self._append(batch)
        signer = keyring.signer
        with self._db.transaction():
            tree = Tree(self._size(), self._node)
            rows = self._db.rows("SELECT size, root FROM checkpoints ORDER BY size DESC LIMIT 1")
            earlier = [(size, bytes.fromhex(root)) for size, root in rows]
            if keyring.last:
                earlier.append((keyring.last.size, keyring.last.root))
            for size, root in earlier:
                if not is_consistent(size, root, tree.size, tree.root, tree.consistency(size)):
                    raise LedgerError(
                        f"Nothing was signed: the ledger does not continue the checkpoint signed at {size} records. "
                        f"It was rewritten or rolled back. Restore it, or move both it and {keyring.path} away."
                    )
            self._db.run(
                "INSERT INTO checkpoints (size, root, published) VALUES (?, ?, 0) ON CONFLICT (size) DO NOTHING",
                tree.size,
                tree.root.hex(),
            )
            if not self._db.concurrent:
                self._db.run("INSERT OR REPLACE INTO meta VALUES ('signed', ?)", str(newest))
            if publish:
                self._db.run("UPDATE checkpoints SET published = 1 WHERE size = ?", tree.size)
        checkpoint = Checkpoint(signer.public.name, tree.size, tree.root)
        keyring.remember(checkpoint)
        return tree, checkpoint.signed_by(signer)

    def published(self, count: int) -> list[int]:
        """The sizes of the latest checkpoints that `stopgo checkpoint` printed."""
        query = "SELECT size FROM checkpoints WHERE published = 1 ORDER BY size DESC LIMIT ?"
        return [size for (size,) in self._db.rows(query, count)]

    def faults(self) -> Iterator[str]:
        """Records that changed or went after they entered the tree, even if their chain was recomputed to match."""
        for run, seq in self._db.rows(
            "SELECT l.run, l.seq FROM leaves l LEFT JOIN records r ON r.run = l.run AND r.seq = l.seq "
            "LEFT JOIN nodes t ON t.height = 0 AND t.position = l.position "
            "WHERE r.hash IS NULL OR t.hash IS NULL OR r.hash <> t.hash LIMIT 100"
        ):
            yield f"record {seq} of run {run} is not the one that was signed"

    def _new_leaves(self) -> Iterator[_Leaf]:
        for run, start, length, head in self._unsigned_runs():
            row = self._db.row("SELECT position FROM leaves WHERE run = ? AND seq = ?", run, start - 1)
            previous = self._node(0, row[0]).hex() if row else None
            for seq, (body, stored, salt, data) in enumerate(self._records(run, start, length), start):
                if not isinstance(body, bytes) or leaf_hash(body) != stored:
                    raise damaged(f"record {seq} of run {run} was changed")
                try:
                    fields = jsonio.load_own(body)
                    follows = (fields["run"], fields["seq"], fields["prev"]) == (run, seq, previous)
                    intact = data is None or payload_digest(salt, data) == fields["payload"]
                except (jsonio.BadJson, KeyError, TypeError):
                    follows = intact = False
                if not follows:
                    raise damaged(f"record {seq} of run {run} does not follow the one before it")
                if not intact:
                    raise damaged(f"the payload of record {seq} of run {run} was changed")
                if seq == length - 1 and stored != head:
                    raise damaged(f"run {run} does not end with the record that was written last")
                previous = stored
                yield run, seq, stored

    def _unsigned_runs(self) -> list[tuple[str, int, int, str]]:
        query = (
            "SELECT run, coalesce(in_tree, 0), length, head FROM runs LEFT JOIN signed USING (run) "
            "WHERE coalesce(in_tree, 0) < length"
        )
        # With one writer, records commit in the order of their numbers. So only runs with later records need a look.
        if not self._db.concurrent and (row := self._db.row("SELECT value FROM meta WHERE key = 'signed'")):
            later = "SELECT run FROM records NOT INDEXED WHERE n > ?"
            return self._db.rows(f"{query} AND run IN ({later}) ORDER BY run", int(row[0]))
        return self._db.rows(f"{query} ORDER BY run")

    def _records(self, run: str, start: int, end: int) -> Iterator[tuple[bytes, str, bytes, bytes | None]]:
        for first in range(start, end, 100):
            last = min(first + 100, end)
            rows = self._db.rows(
                "SELECT body, hash, salt, data FROM records LEFT JOIN payloads ON record = n "
                "WHERE run = ? AND seq >= ? AND seq < ? ORDER BY seq",
                run,
                first,
                last,
            )
            if len(rows) != last - first:
                raise damaged(f"records of run {run} are missing")
            yield from rows

    def _append(self, leaves: list[_Leaf]) -> None:
        with self._db.transaction():
            size = self._size()
            nodes: dict[tuple[int, int], bytes] = {}
            for position, (_, _, leaf) in enumerate(leaves, size):
                height = 0
                nodes[height, position] = value = bytes.fromhex(leaf)
                while position & 1:
                    value = node_hash(nodes.get((height, position - 1)) or self._node(height, position - 1), value)
                    height += 1
                    position >>= 1
                    nodes[height, position] = value
            places = [(position, run, seq) for position, (run, seq, _) in enumerate(leaves, size)]
            self._db.run_many("INSERT INTO leaves (position, run, seq) VALUES (?, ?, ?)", places)
            self._db.run_many(
                "INSERT INTO nodes (height, position, hash) VALUES (?, ?, ?)",
                [(*at, node.hex()) for at, node in nodes.items()],
            )
            lengths = {run: seq + 1 for run, seq, _ in leaves}
            self._db.run_many(
                "INSERT INTO signed (run, in_tree) "
                "VALUES (?, ?) ON CONFLICT (run) DO UPDATE SET in_tree = excluded.in_tree",
                list(lengths.items()),
            )

    def _size(self) -> int:
        return int(self._db.row("SELECT coalesce(max(position), -1) + 1 FROM leaves")[0])

    def _node(self, height: int, position: int) -> bytes:
        row = self._db.row("SELECT hash FROM nodes WHERE height = ? AND position = ?", height, position)
        try:
            return bytes.fromhex(row[0])
        except (TypeError, ValueError):
            raise damaged("a part of the tree is missing") from None
