"""Checking a receipt, with nothing but the file and public keys."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self, overload

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from stopgo.core import jsonio
from stopgo.ledger.chain import Record, leaf_hash, payload_digest
from stopgo.ledger.receipts.envelope import unseal
from stopgo.ledger.receipts.format import Incomplete, ReceiptEntry, Statement, convert, parse_value, read_statement
from stopgo.ledger.receipts.merkle import is_consistent, is_included
from stopgo.ledger.receipts.notes import Checkpoint, Invalid, PublicKey, from_base64
from stopgo.ledger.receipts.summary import Fields, Summary
from stopgo.ledger.records import OPERATIONS
from stopgo.ledger.records import VERSION as RECORD_VERSION


@dataclass(frozen=True)
class _VerifiedRecords(Sequence[Record]):
    """A run's records, kept as JSON and parsed at each read. Parsed, they take several times the memory."""

    entries: list[Raw]

    def __len__(self) -> int:
        return len(self.entries)

    @overload
    def __getitem__(self, index: int) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Record]: ...
    def __getitem__(self, index: int | slice) -> Record | Sequence[Record]:
        if isinstance(index, slice):
            return _VerifiedRecords(self.entries[index])
        return _record_in(msgspec.json.decode(self.entries[index], type=ReceiptEntry))


class Receipt(Struct, frozen=True):
    """A verified receipt. In its records, `n` is the index in the Merkle tree."""

    run: str
    key: PublicKey
    checkpoint: Checkpoint
    consistency: dict[int, list[bytes]]
    records: Sequence[Record]
    related: list[Record]
    """From other chains: the tickets and grants that the run's calls name."""
    issued: str
    summary: Summary

    @property
    def clean(self) -> bool:
        return not self.summary.unclean

    def loaded(self) -> Self:
        """The same receipt with its records parsed once, for a caller that keeps them or reads them many times."""
        return replace(self, records=list(self.records))

    def of_kind(self, kind: str) -> list[Record]:
        return [record for record in self.records if record.body["kind"] == kind]

    def unmet(self, *, clean: bool = False, tree: str | None = None, since: Checkpoint | None = None) -> Iterator[str]:
        """Each way in which the receipt falls short of what is asked of it."""
        if clean:
            yield from (f"not clean: {why}" for why in self.summary.unclean)
        if tree is not None and tree != self.summary.tree:
            closed = f"the tree {self.summary.tree}" if self.summary.tree else "no git tree"
            yield f"the run closed on {closed}, not on {tree}"
        if since and (fault := self._inconsistency_with(since)):
            yield fault

    def _inconsistency_with(self, old: Checkpoint) -> str | None:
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
    return verify_statement(*unseal(data, keys))


def verify_statement(text: memoryview, key: PublicKey) -> Receipt:
    """Check a statement whose signature by this key is known to be good."""
    statement, entries = read_statement(text)
    try:
        return _check(statement, entries, key)
    except (KeyError, TypeError, AttributeError, UnicodeError, jsonio.BadJson):
        raise Invalid("a record lacks a field, or has one of the wrong type") from None


def _check(statement: Statement, entries: list[Raw], key: PublicKey) -> Receipt:
    said = statement.predicate
    checkpoint = Checkpoint.open(said.checkpoint, [key])
    if said.end is None or not entries:
        raise Incomplete("it has no end mark" if entries else "it has no records")
    end = _check_entry(said.end, checkpoint).body
    if (end["run"], end["kind"], end["name"]) != (OPERATIONS, "end", said.run):
        raise Invalid("the end mark is not this run's")
    if len(entries) < end["length"]:
        raise Incomplete(f"it has {len(entries)} of the run's {end['length']} records")
    summary = Summary.of(_check_chain(entries, end, checkpoint))
    derived = (summary.subject(said.run, end["head"]), summary.policies, summary.layers, not summary.unclean)
    if (statement.subject, said.policies, said.layers, said.clean) != derived:
        raise Invalid("what it says of the run is not what its records show")
    related = [_check_entry(entry, checkpoint) for entry in said.related]
    proofs = {each.size: _hashes(each.proof) for each in said.consistency}
    return Receipt(said.run, key, checkpoint, proofs, _VerifiedRecords(entries), related, end["at"], summary)


def _check_chain(entries: list[Raw], end: Fields, checkpoint: Checkpoint) -> Iterator[Fields]:
    """Yield the body of each record once it is checked. The last must be the one that the end mark names."""
    head = None
    for seq, text in enumerate(entries):
        entry = convert(parse_value(text), ReceiptEntry)
        body = _check_entry(entry, checkpoint).body
        if (body["run"], body["seq"], body["prev"]) != (end["name"], seq, head):
            raise Invalid(f"record {seq} does not follow the one before it")
        head = leaf_hash(entry.body.encode())
        yield body
    if (len(entries), head) != (end["length"], end["head"]):
        raise Invalid("the records do not end at the end mark")


def _check_entry(entry: ReceiptEntry, checkpoint: Checkpoint) -> Record:
    leaf = bytes.fromhex(leaf_hash(entry.body.encode()))
    if not is_included(leaf, entry.index, checkpoint.size, _hashes(entry.proof), checkpoint.root):
        raise Invalid(f"the record at {entry.index} is not in the signed tree")
    body = _body_in(entry)
    if body["v"] != RECORD_VERSION:
        raise Invalid(f"a record's format is not {RECORD_VERSION}, which is all that this stopgo reads")
    if entry.payload:
        salt = from_base64(entry.payload.salt)
        # With a salt of any length, bytes could be moved between the salt and the data.
        if len(salt) != 16 or payload_digest(salt, entry.payload.data.encode()) != body["payload"]:
            raise Invalid(f"the payload of the record at {entry.index} was changed")
    return Record(entry.index, body, _payload_in(entry))


def _record_in(entry: ReceiptEntry) -> Record:
    return Record(entry.index, _body_in(entry), _payload_in(entry))


def _body_in(entry: ReceiptEntry) -> Fields:
    return convert(parse_value(entry.body.encode()), dict[str, Any])


def _payload_in(entry: ReceiptEntry) -> Fields | None:
    return jsonio.load_own(entry.payload.data.encode()) if entry.payload else None


def _hashes(proof: Sequence[str]) -> list[bytes]:
    hashes = [from_base64(each) for each in proof]
    if any(len(each) != 32 for each in hashes):
        raise Invalid("a proof holds something that is no hash")
    return hashes
