"""A verifier that follows docs/receipts.md, and shares no code with stopgo."""

import json
from base64 import b64decode, b64encode
from hashlib import sha256

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

TYPES = ("application/vnd.in-toto+json", "https://in-toto.io/Statement/v1", "urn:stopgo:receipt:v1")


def need(condition):
    if not condition:
        raise ValueError


def binary(text):
    need(b64encode(b64decode(text)).decode() == text)
    return b64decode(text)


def load(text):
    return json.loads(text, object_pairs_hook=lambda pairs: need(len(dict(pairs)) == len(pairs)) or dict(pairs))


def fields(value, names):
    need(set(value) == set(names.split()))
    return [value[name] for name in names.split()]


def climb(leaf, index, size, proof):
    if size == 1:
        return need(index == 0 and not proof) or leaf
    half, sibling = 2 ** ((size - 1).bit_length() - 1), binary(proof[-1])
    if index < half:
        return sha256(b"\1" + climb(leaf, index, half, proof[:-1]) + sibling).digest()
    return sha256(b"\1" + sibling + climb(leaf, index - half, size - half, proof[:-1])).digest()


def opened(entry, size, root):
    text, payload, index, proof = fields(entry, "body payload index proof")
    leaf, body = sha256(b"\0" + text.encode()).digest(), load(text)
    need(body["v"] == 1 and climb(leaf, index, size, proof) == root)
    if payload is not None:
        salt, data = fields(payload, "salt data")
        need(len(binary(salt)) == 16 and sha256(binary(salt) + data.encode()).hexdigest() == body["payload"])
    return body, leaf.hex()


def check(text, key):
    name, key_id, encoded = key.split("+", 2)
    public = Ed25519PublicKey.from_public_bytes(binary(encoded)[1:])
    kind, payload, (signature,) = fields(load(text), "payloadType payload signatures")
    payload, signature = (binary(x.replace("-", "+").replace("_", "/")) for x in (payload, *fields(signature, "sig")))
    public.verify(signature, f"DSSEv1 {len(kind)} {kind} {len(payload)} ".encode() + payload)
    *types, subject, predicate = fields(load(payload), "_type predicateType subject predicate")
    need((kind, *types) == TYPES)
    run, *said, note, _, records, related, end = fields(
        predicate, "run policies layers clean checkpoint consistency records related end"
    )
    origin, size, root, empty, line, rest = note.split("\n")
    dash, signer, signature = line.split(" ")
    need((origin, empty, rest, dash, signer, binary(signature)[:4].hex()) == (name, "", "", "—", name, key_id))
    public.verify(binary(signature)[4:], f"{origin}\n{size}\n{root}\n".encode())
    (mark, _), *_ = (opened(entry, int(size), binary(root)) for entry in (end, *related))
    bodies, hashes = zip(*(opened(entry, int(size), binary(root)) for entry in records), strict=True)
    for seq, body in enumerate(bodies):
        need((body["run"], body["seq"], body["prev"]) == (run, seq, hashes[seq - 1] if seq else None))
    marked = [mark[field] for field in ("run", "kind", "name", "length", "head")]
    need(marked == ["stopgo:operations", "end", run, len(bodies), hashes[-1]])

    def of(*kinds):
        return [body for body in bodies if body["kind"] in kinds]

    last = ([{}, *of("call", "finish")])[-1]
    started = {
        c["id"] for c in of("call") if c["verdict"] == "permit" or (c["verdict"] == "defer" and "ticket" not in c)
    }
    clean = last.get("state") == "clean" and not of("breach") and started <= {body["id"] for body in of("outcome")}
    clean = clean and not any(body["subagent"] is None and body["seq"] > last["seq"] for body in of("report"))
    held = [{layer for layer, holds in box["layers"].items() if holds} for box in of("sandbox")] or [set()]
    need(said == [sorted({body["policy"] for body in of("call", "finish")}), sorted(set.intersection(*held)), clean])
    tree = [{"name": "stopgo:tree", "digest": {"gitTree": last["tree"]}}] if last.get("tree") else []
    need(subject == [{"name": run, "digest": {"sha256": hashes[-1]}}, *tree])
    return clean


def verify(text, key):
    """Whether the run is clean, or None if the receipt does not hold."""
    try:
        return check(text, key)
    except (InvalidSignature, ValueError, LookupError, TypeError, AttributeError):
        return None
