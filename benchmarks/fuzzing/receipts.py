"""Receipts. An input is a JSON object whose one key says which layer it replaces, so signatures do not stop it.

file       the file's text: what verifies is the original
unsigned   the statement, under the old signature: nothing else verifies
statement  the statement, signed again: no record is changed, added or lost
records    the records, chained and signed anew: only `Invalid` escapes
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from fuzzing import Target
from fuzzing.mutation import encoded, json_mutator
from stopgo.core import jsonio
from stopgo.ledger.chain import leaf_hash, payload_digest
from stopgo.ledger.receipts.envelope import seal
from stopgo.ledger.receipts.format import PREDICATE_TYPE, STATEMENT_TYPE
from stopgo.ledger.receipts.merkle import Tree, node_hash
from stopgo.ledger.receipts.notes import Checkpoint, Invalid, Signer, to_base64
from stopgo.ledger.receipts.summary import Summary
from stopgo.ledger.receipts.verify import Receipt, verify
from stopgo.ledger.records import OPERATIONS
from stopgo.ledger.records import VERSION as RECORD_VERSION

_SIGNER = Signer("stopgo/fuzz", bytes(32))
_SALT = bytes(16)
_PAYLOAD = '{"amount":12.50}'
_RECORDS = [
    {"kind": "sandbox", "layers": {"files": True, "network": False}},
    {"kind": "call", "id": "c_1", "verdict": "permit", "policy": "p"},
    {"kind": "outcome", "id": "c_1"},
    {"kind": "finish", "state": "clean", "policy": "p", "tree": "a" * 40},
]
_UNCLEAN = [
    {"kind": "call", "id": "c_2", "verdict": "defer", "policy": "p", "ticket": "t_1"},
    {"kind": "breach", "id": "c_2"},
    _RECORDS[-1],
    {"kind": "report", "subagent": None},
]


def target(scratch: Path) -> Iterator[Target]:
    statement = _statement(_RECORDS)
    file = seal(encoded(statement), _SIGNER)
    original = verify(file, [_SIGNER.public])

    def check(data: bytes) -> bool:
        head, _, body = data.removesuffix(b"}").partition(b":")
        layer, body = head.strip(b'{" '), body.strip()
        if layer == b"records":
            try:
                body = encoded(_statement(json.loads(body)))
            except (ValueError, TypeError, RecursionError):
                return False
        if layer == b"unsigned":
            body = encoded(json.loads(file) | {"payload": to_base64(body)})
        elif layer in (b"statement", b"records"):
            body = seal(body, _SIGNER)
        try:
            found = verify(body, [_SIGNER.public])
        except Invalid:
            return False
        assert all(isinstance(line, str) for line in found.unmet(clean=True, tree="b", since=original.checkpoint))
        if layer == b"statement":
            _check_records(found, original)
        elif layer != b"records":
            assert found.loaded() == original.loaded(), "a changed receipt verifies"
        return True

    layers = [("file", json.loads(file)), ("unsigned", statement), ("statement", statement)]
    seeds = [encoded({name: value}) for name, value in (*layers, ("records", _RECORDS), ("records", _UNCLEAN))]
    yield Target(seeds, json_mutator(seeds), check)


def _check_records(found: Receipt, original: Receipt) -> None:
    assert (found.run, found.summary, found.checkpoint) == (original.run, original.summary, original.checkpoint)
    for record, signed in zip(found.records, original.records, strict=True):
        assert (record.n, record.body) == (signed.n, signed.body), "a changed record verifies"
        assert record.payload in (None, signed.payload), "a changed payload verifies"


def _statement(records: list[dict[str, Any]]) -> dict[str, Any]:
    """A statement as the key's holder could write it. It has no time or randomness, so a finding can be replayed."""
    common = {"v": RECORD_VERSION, "at": "2026-01-01T00:00:00Z", "payload": payload_digest(_SALT, _PAYLOAD.encode())}
    bodies, head = [], None
    for seq, record in enumerate(records):
        bodies.append(encoded({**common, "run": "r", "seq": seq, "prev": head, **record}))
        head = leaf_hash(bodies[-1])
    summary = Summary([], [], None, [])
    with suppress(Exception):  # The verifier then meets the same fault.
        summary = Summary.of([jsonio.loads(body) for body in bodies])
    end = {"run": OPERATIONS, "kind": "end", "name": "r", "length": len(bodies), "head": head}
    bodies.append(encoded(common | end))

    def node(height: int, position: int) -> bytes:
        if not height:
            return bytes.fromhex(leaf_hash(bodies[position]))
        return node_hash(node(height - 1, 2 * position), node(height - 1, 2 * position + 1))

    tree = Tree(len(bodies), node)
    payload = {"salt": to_base64(_SALT), "data": _PAYLOAD}
    entries = [
        {"body": body.decode(), "payload": payload, "index": at, "proof": list(map(to_base64, tree.inclusion(at)))}
        for at, body in enumerate(bodies)
    ]
    predicate = {
        "run": "r",
        "policies": summary.policies,
        "layers": summary.layers,
        "clean": not summary.unclean,
        "checkpoint": Checkpoint(_SIGNER.public.name, tree.size, tree.root).signed_by(_SIGNER),
        "consistency": [{"size": 1, "proof": list(map(to_base64, tree.consistency(1)))}],
        "records": entries[:-1],
        "related": [],
        "end": entries[-1],
    }
    subject = summary.subject("r", head)
    return {"_type": STATEMENT_TYPE, "subject": subject, "predicateType": PREDICATE_TYPE, "predicate": predicate}
