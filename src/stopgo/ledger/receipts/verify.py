"""Checking a receipt, with nothing but the file and public keys."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from stopgo.core import jsonio
from stopgo.core.text import decode
from stopgo.ledger.chain import Record, leaf_hash, payload_digest
from stopgo.ledger.receipts.format import MAX_BYTES, Entry, Incomplete, Statement, parse, unseal
from stopgo.ledger.receipts.merkle import is_consistent, is_included
from stopgo.ledger.receipts.notes import Checkpoint, Invalid, PublicKey, from_base64
from stopgo.ledger.receipts.summary import Summary
from stopgo.ledger.records import OPERATIONS
from stopgo.ledger.records import VERSION as RECORD_VERSION


class Receipt(Struct, frozen=True):
    """A receipt that holds. In its records, `n` is the place in the tree."""

    run: str
    key: PublicKey
    checkpoint: Checkpoint
    consistency: dict[int, list[bytes]]
    records: list[Record]
    related: list[Record]
    """From other chains: the tickets and grants that the run's calls name."""
    issued: str
    summary: Summary

    @property
    def clean(self) -> bool:
        return not self.summary.unclean

    def of_kind(self, kind: str) -> list[Record]:
        return [record for record in self.records if record.body["kind"] == kind]

    def unmet(self, *, clean: bool = False, tree: str | None = None, since: Checkpoint | None = None) -> Iterator[str]:
        """Each way in which the receipt falls short of what is asked of it."""
        if clean:
            yield from (f"not clean: {why}" for why in self.summary.unclean)
        if tree is not None and tree != self.summary.tree:
            closed = f"the tree {self.summary.tree}" if self.summary.tree else "no git tree"
            yield f"the run closed on {closed}, not on {tree}"
        if since and (fault := self._break_with(since)):
            yield fault

    def _break_with(self, old: Checkpoint) -> str | None:
        new = self.checkpoint
        if old.origin != new.origin:
            return "the checkpoint is of another ledger"
        if old.size > new.size:
            return "the checkpoint has more records: it is later than the receipt, or the ledger was rolled back"
        if 0 < old.size < new.size and old.size not in self.consistency:
            return "the receipt has no proof from that checkpoint: ask for one made with `stopgo receipt --since`"
        if not is_consistent(old.size, old.root, new.size, new.root, self.consistency.get(old.size, [])):
            return "the ledger was rewritten after the checkpoint"
        return None


def verify(data: bytes, keys: Sequence[PublicKey]) -> Receipt:
    """Raises `Invalid`, or its subclass `Incomplete`."""
    if len(data) > MAX_BYTES:
        raise Invalid(f"the file is over the limit of {MAX_BYTES >> 20} MiB")
    try:
        text = decode(data)
    except UnicodeDecodeError:
        raise Invalid("the file is not text") from None
    statement, key = unseal(text, keys)
    try:
        return _check(statement, key)
    except (KeyError, TypeError, AttributeError, UnicodeError, jsonio.BadJson):
        raise Invalid("a record lacks a field, or has one of the wrong type") from None


def _check(statement: Statement, key: PublicKey) -> Receipt:
    said = statement.predicate
    checkpoint = Checkpoint.open(said.checkpoint, [key])
    if said.end is None or not said.records:
        raise Incomplete("it has no end mark" if said.records else "it has no records")
    end = _open(said.end, checkpoint).body
    if (end["run"], end["kind"], end["name"]) != (OPERATIONS, "end", said.run):
        raise Invalid("the end mark is not this run's")
    if len(said.records) < end["length"]:
        raise Incomplete(f"it has {len(said.records)} of the run's {end['length']} records")
    records, head = [], ""
    for seq, entry in enumerate(said.records):
        record = _open(entry, checkpoint)
        if (record.body["run"], record.body["seq"], record.body["prev"]) != (said.run, seq, head or None):
            raise Invalid(f"record {seq} does not follow the one before it")
        records.append(record)
        head = leaf_hash(entry.body.encode())
    if (len(records), head) != (end["length"], end["head"]):
        raise Invalid("the records do not end at the end mark")
    summary = Summary.of([record.body for record in records])
    derived = (summary.subject(said.run, head), summary.policies, summary.layers, not summary.unclean)
    if (statement.subject, said.policies, said.layers, said.clean) != derived:
        raise Invalid("what it says of the run is not what its records show")
    related = [_open(entry, checkpoint) for entry in said.related]
    proofs = {each.size: _hashes(each.proof) for each in said.consistency}
    return Receipt(said.run, key, checkpoint, proofs, records, related, end["at"], summary)


def _open(entry: Entry, checkpoint: Checkpoint) -> Record:
    stored = entry.body.encode()
    leaf = bytes.fromhex(leaf_hash(stored))
    if not is_included(leaf, entry.index, checkpoint.size, _hashes(entry.proof), checkpoint.root):
        raise Invalid(f"the record at {entry.index} is not in the signed tree")
    body = parse(stored)
    if body["v"] != RECORD_VERSION:
        raise Invalid(f"a record's format is not {RECORD_VERSION}, which is all that this stopgo reads")
    payload: dict[str, Any] | None = None
    if entry.payload:
        salt, data = from_base64(entry.payload.salt), entry.payload.data.encode()
        # A salt of any other length could take in the start of the data.
        if len(salt) != 16 or payload_digest(salt, data) != body["payload"]:
            raise Invalid(f"the payload of the record at {entry.index} was changed")
        payload = jsonio.load_own(data)
    return Record(entry.index, body, payload)


def _hashes(proof: Sequence[str]) -> list[bytes]:
    hashes = [from_base64(each) for each in proof]
    if any(len(each) != 32 for each in hashes):
        raise Invalid("a proof holds something that is no hash")
    return hashes
