"""Making receipts and checkpoints."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.ledger.locks import on_run
from stopgo.ledger.receipts.envelope import Envelope
from stopgo.ledger.receipts.format import (
    MAX_BYTES,
    PREDICATE_TYPE,
    STATEMENT_TYPE,
    Consistency,
    Payload,
    Predicate,
    ReceiptEntry,
    Statement,
    TooLarge,
    write_statement,
)
from stopgo.ledger.receipts.keys import Keyring, keyring_of
from stopgo.ledger.receipts.log import Log, damaged
from stopgo.ledger.receipts.merkle import Tree
from stopgo.ledger.receipts.notes import Checkpoint, Invalid, to_base64
from stopgo.ledger.receipts.summary import Fields, Summary
from stopgo.ledger.receipts.verify import Receipt, verify_statement
from stopgo.ledger.records import OPERATIONS, CallJudged, RunFinished, RunSealed
from stopgo.ledger.store import Ledger
from stopgo.ledger.tables import REVIEW_KINDS

RECENT_CHECKPOINTS = 32
"""Every receipt has consistency proofs from this many of the latest published checkpoints."""
PAGE = 500
"""How many bodies are read at a time."""

_Place = tuple[str, int]
"""A record's run and `seq`."""


def issue(ledger: Ledger, run: str, *, withhold: bool = False, since: Sequence[str] = ()) -> tuple[bytes, Receipt]:
    """As `sign_run`, with the whole file in memory."""
    envelope, receipt = sign_run(ledger, run, withhold=withhold, since=since)
    return b"".join(envelope.chunks()), receipt


def sign_run(
    ledger: Ledger, run: str, *, withhold: bool = False, since: Sequence[str] = ()
) -> tuple[Envelope, Receipt]:
    """A run's receipt, and the result of verifying it with the public key. `since` holds signed checkpoints."""
    require_run(ledger, run)
    with keyring_of(ledger) as keyring:
        try:
            earlier = [Checkpoint.open(note, keyring.public) for note in since]
        except Invalid as error:
            raise StopgoError(f"--since takes what `stopgo checkpoint` printed for this ledger: {error}.") from None
        end = _append_end_mark(ledger, run)
        try:
            envelope = Envelope.sign(_statement(ledger, keyring, end, earlier, withhold), keyring.signer)
            if envelope.size > MAX_BYTES:
                raise TooLarge
            receipt = verify_statement(envelope.payload, keyring.public[0])
        except Invalid as error:
            raise damaged(f"in run {run}, {error}") from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise damaged(f"a record of run {run} cannot be read") from None
    for old in earlier:
        for fault in receipt.unmet(since=old):
            raise damaged(fault)
    return envelope, receipt


def checkpoint(ledger: Ledger) -> str:
    """A signed checkpoint. It vouches for the whole ledger, so all of that is checked first."""
    log = Log(ledger.db)
    for fault in chain(ledger.chain.faults(), log.faults()):
        raise damaged(fault)
    with keyring_of(ledger) as keyring:
        return log.sign(keyring, publish=True)[1]


def require_run(ledger: Ledger, run: str) -> None:
    if run == OPERATIONS or not ledger.runs.exists(run):
        raise StopgoError(f"There is no run `{run}`. `stopgo log` lists the names.")


def _append_end_mark(ledger: Ledger, run: str) -> Fields:
    """Record how long the run is now, so that a receipt which is cut short can be told from a whole one."""
    with ledger.db.transaction(on_run(run)):
        length, head = ledger.db.row("SELECT length, head FROM runs WHERE run = ?", run)
        if ledger.db.row("SELECT 1 FROM leaves WHERE run = ? AND seq >= ? LIMIT 1", run, length):
            raise damaged(f"run {run} is shorter than when it was last signed")
        return ledger.chain.get(ledger.chain.append(OPERATIONS, RunSealed(run, length, head))).body


def _statement(
    ledger: Ledger, keyring: Keyring, end: Fields, earlier: Sequence[Checkpoint], withhold: bool
) -> bytearray:
    run, length = end["name"], end["length"]
    summary = Summary.of(_bodies(ledger, run, length))
    # These are found before the tree is signed, so that each is in it.
    related = sorted(_related(ledger, run, length))
    log = Log(ledger.db)
    tree, note = log.sign(keyring)
    sizes = {*log.published(RECENT_CHECKPOINTS), *(each.size for each in earlier)}
    entries = _EntryReader(ledger, tree, withhold)
    predicate = Predicate(
        run=run,
        policies=summary.policies,
        layers=summary.layers,
        clean=not summary.unclean,
        checkpoint=note,
        consistency=[Consistency(size, _encoded(tree.consistency(size))) for size in sorted(sizes)],
        records=[],
        related=[entries.at(*place) for place in related],
        end=entries.at(OPERATIONS, end["seq"]),
    )
    statement = Statement(STATEMENT_TYPE, summary.subject(run, end["head"]), PREDICATE_TYPE, predicate)
    return write_statement(statement, (entries.at(run, seq) for seq in range(length)))


class _EntryReader:
    """Reads one record at a time, with its payload and its inclusion proof."""

    def __init__(self, ledger: Ledger, tree: Tree, withhold: bool) -> None:
        self._db = ledger.db
        self._tree = tree
        self._withhold = withhold

    def at(self, run: str, seq: int) -> ReceiptEntry:
        row = self._db.row(
            "SELECT n, body, position FROM records JOIN leaves USING (run, seq) WHERE run = ? AND seq = ?", run, seq
        )
        if row is None:
            raise damaged(f"record {seq} of run {run} is missing")
        n, body, index = row
        kept = None if self._withhold else self._db.row("SELECT salt, data FROM payloads WHERE record = ?", n)
        payload = Payload(to_base64(kept[0]), kept[1].decode()) if kept else None
        return ReceiptEntry(body.decode(), payload, index, _encoded(self._tree.inclusion(index)))


def _bodies(ledger: Ledger, run: str, length: int) -> Iterator[Fields]:
    query = "SELECT body FROM records WHERE run = ? AND seq >= ? AND seq < ? ORDER BY seq"
    for start in range(0, length, PAGE):
        for (body,) in ledger.db.rows(query, run, start, min(start + PAGE, length)):
            yield jsonio.load_own(body)


def _related(ledger: Ledger, run: str, length: int) -> Iterator[_Place]:
    """The records in other chains that the run's calls rely on: grants, and approvals given in another run."""
    wanted: defaultdict[str, set[str]] = defaultdict(set)
    for body in _bodies(ledger, run, length):
        if body["kind"] not in (CallJudged.kind, RunFinished.kind):
            continue
        # `grants` also lists any shared ticket beyond the first.
        named = (body.get("ticket"), *body.get("grants", ()), *body.get("handed", ()), *body.get("excused", ()))
        for name in filter(None, named):
            row = ledger.db.row("SELECT run FROM tickets WHERE id = ?", name)
            chain = row[0] if row else OPERATIONS
            if chain != run:
                wanted[chain].add(name)
    for other, ids in wanted.items():
        for seq, text in ledger.db.rows(f"SELECT seq, body FROM records WHERE run = ? AND {REVIEW_KINDS}", other):
            if jsonio.load_own(text)["id"] in ids:
                yield other, seq


def _encoded(hashes: Sequence[bytes]) -> list[str]:
    return [to_base64(each) for each in hashes]
