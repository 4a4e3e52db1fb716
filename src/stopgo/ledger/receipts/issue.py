"""Making receipts and checkpoints."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import msgspec

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.ledger.locks import on_run
from stopgo.ledger.receipts.format import (
    MAX_BYTES,
    PREDICATE_TYPE,
    STATEMENT_TYPE,
    Consistency,
    Entry,
    Payload,
    Predicate,
    Statement,
    seal,
)
from stopgo.ledger.receipts.keys import keyring_of
from stopgo.ledger.receipts.log import Log, damaged
from stopgo.ledger.receipts.merkle import Tree
from stopgo.ledger.receipts.notes import Checkpoint, Invalid, to_base64
from stopgo.ledger.receipts.summary import Body, Summary
from stopgo.ledger.receipts.verify import Receipt, verify
from stopgo.ledger.records import OPERATIONS, CallJudged, RunSealed
from stopgo.ledger.store import Ledger
from stopgo.ledger.tables import REVIEW_KINDS

RECENT_CHECKPOINTS = 32
"""A receipt proves that it continues this many, unasked."""

_Place = tuple[str, int]


def issue(ledger: Ledger, run: str, *, withhold: bool = False, since: Sequence[str] = ()) -> tuple[bytes, Receipt]:
    """A run's receipt, and what verifying it with the public key gave. `since` holds signed checkpoints."""
    require_run(ledger, run)
    log = Log(ledger.db)
    with keyring_of(ledger) as keyring:
        try:
            earlier = [Checkpoint.open(note, keyring.public) for note in since]
        except Invalid as error:
            raise StopgoError(f"--since takes what `stopgo checkpoint` printed for this ledger: {error}.") from None
        with ledger.db.transaction(on_run(run)):
            length, head = ledger.db.row("SELECT length, head FROM runs WHERE run = ?", run)
            if ledger.db.row("SELECT 1 FROM leaves WHERE run = ? AND seq >= ? LIMIT 1", run, length):
                raise damaged(f"run {run} is shorter than when it was last signed")
            end = ledger.chain.get(ledger.chain.append(OPERATIONS, RunSealed(run, length, head)))
        try:
            rows = ledger.db.rows("SELECT body FROM records WHERE run = ? AND seq < ? ORDER BY seq", run, length)
            bodies = [jsonio.load_own(body) for (body,) in rows]
            summary, related = Summary.of(bodies), sorted(_related(ledger, run, bodies))
            tree, note = log.sign(keyring)
            sizes = {*log.published(RECENT_CHECKPOINTS), *(each.size for each in earlier)}
            entries = _Entries(ledger, tree, withhold)
            predicate = Predicate(
                run=run,
                policies=summary.policies,
                layers=summary.layers,
                clean=not summary.unclean,
                checkpoint=note,
                consistency=[Consistency(size, _encoded(tree.consistency(size))) for size in sorted(sizes)],
                records=[entries.at(run, seq) for seq in range(length)],
                related=[entries.at(*place) for place in related],
                end=entries.at(OPERATIONS, end.body["seq"]),
            )
            statement = Statement(STATEMENT_TYPE, summary.subject(run, head), PREDICATE_TYPE, predicate)
            data = seal(msgspec.json.encode(statement), keyring.signer)
            if len(data) > MAX_BYTES:
                raise _too_large()
            receipt = verify(data, keyring.public[:1])
        except Invalid as error:
            raise damaged(f"in run {run}, {error}") from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise damaged(f"a record of run {run} cannot be read") from None
    for fault in chain.from_iterable(receipt.unmet(since=each) for each in earlier):
        raise damaged(fault)
    return data, receipt


def checkpoint(ledger: Ledger) -> str:
    """This speaks for the whole ledger, so all of it is checked first."""
    log = Log(ledger.db)
    for fault in chain(ledger.chain.faults(), log.faults()):
        raise damaged(fault)
    with keyring_of(ledger) as keyring:
        return log.sign(keyring, publish=True)[1]


def require_run(ledger: Ledger, run: str) -> None:
    if run == OPERATIONS or not ledger.runs.exists(run):
        raise StopgoError(f"There is no run `{run}`. `stopgo log` lists the names.")


class _Entries:
    def __init__(self, ledger: Ledger, tree: Tree, withhold: bool) -> None:
        self._db, self._tree, self._withhold = ledger.db, tree, withhold
        self._bytes = 0

    def at(self, run: str, seq: int) -> Entry:
        row = self._db.row(
            "SELECT n, body, position FROM records JOIN leaves USING (run, seq) WHERE run = ? AND seq = ?", run, seq
        )
        if row is None:
            raise damaged(f"record {seq} of run {run} is missing")
        n, body, index = row
        kept = None if self._withhold else self._db.row("SELECT salt, data FROM payloads WHERE record = ?", n)
        self._bytes += len(body) + (len(kept[1]) if kept else 0)
        if self._bytes > MAX_BYTES:
            raise _too_large()
        payload = Payload(to_base64(kept[0]), kept[1].decode()) if kept else None
        return Entry(body.decode(), payload, index, _encoded(self._tree.inclusion(index)))


def _related(ledger: Ledger, run: str, bodies: Sequence[Body]) -> Iterator[_Place]:
    """An approval may have been given in another run, and grants belong to none."""
    wanted: dict[str, set[str]] = {}
    for call in (body for body in bodies if body["kind"] == CallJudged.kind):
        for grant in call.get("grants", ()):
            wanted.setdefault(OPERATIONS, set()).add(grant)
        row = ledger.db.row("SELECT run FROM tickets WHERE id = ?", call["ticket"]) if "ticket" in call else None
        if row and row[0] != run:
            wanted.setdefault(row[0], set()).add(call["ticket"])
    for other, ids in wanted.items():
        rows: list[Any] = ledger.db.rows(f"SELECT seq, body FROM records WHERE run = ? AND {REVIEW_KINDS}", other)
        yield from ((other, seq) for seq, body in rows if jsonio.load_own(body)["id"] in ids)


def _encoded(hashes: Sequence[bytes]) -> list[str]:
    return [to_base64(each) for each in hashes]


def _too_large() -> StopgoError:
    return StopgoError(
        f"The receipt would be over the limit of {MAX_BYTES >> 20} MiB. Use --withhold, or shorter runs."
    )
