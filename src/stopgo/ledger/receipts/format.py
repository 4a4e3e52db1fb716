"""The receipt's file: an in-toto statement in a DSSE envelope. docs/receipts.md specifies it."""

from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

from stopgo.core import jsonio
from stopgo.ledger.receipts.notes import Invalid, PublicKey, Signer, from_base64, to_base64

PAYLOAD_TYPE = "application/vnd.in-toto+json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "urn:stopgo:receipt:v1"
MAX_BYTES = 256 * 1024 * 1024

T = TypeVar("T")


class Incomplete(Invalid):
    """A part is missing."""


class _Strict(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Payload(_Strict, frozen=True):
    salt: str
    data: str


class Entry(_Strict, frozen=True):
    """A record, as the ledger stores it, and its place in the tree."""

    body: str
    payload: Payload | None
    index: int
    proof: list[str]


class Consistency(_Strict, frozen=True):
    size: int
    proof: list[str]


class Predicate(_Strict, frozen=True):
    run: str
    policies: list[str]
    layers: list[str]
    clean: bool
    checkpoint: str
    consistency: list[Consistency]
    records: list[Entry]
    related: list[Entry]
    end: Entry | None = None


class Statement(_Strict, frozen=True):
    type: str = field(name="_type")
    subject: list[dict[str, Any]]
    predicate_type: str = field(name="predicateType")
    predicate: Predicate


class _Signature(_Strict, frozen=True):
    # No `keyid`: DSSE leaves it outside the signature.
    sig: str


class _Envelope(_Strict, frozen=True):
    payload_type: str = field(name="payloadType")
    payload: str
    signatures: tuple[_Signature]


def pre_authentication(payload_type: str, payload: bytes) -> bytes:
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def seal(payload: bytes, signer: Signer) -> bytes:
    signature = _Signature(to_base64(signer.sign(pre_authentication(PAYLOAD_TYPE, payload))))
    return msgspec.json.encode(_Envelope(PAYLOAD_TYPE, to_base64(payload), (signature,))) + b"\n"


def unseal(text: str, keys: Sequence[PublicKey]) -> tuple[Statement, PublicKey]:
    """Nothing in the payload is read before its signature holds."""
    if not text.strip() or (text.lstrip()[0] == "{" and text.count("{") > text.count("}")):
        raise Incomplete("the file is cut short" if text.strip() else "the file is empty")
    if sum(map(text.count, "[{,")) > 100:  # Spares the parser a large file that is no envelope.
        raise Invalid("the file is not a receipt")
    envelope = _convert(parse(text), _Envelope)
    if envelope.payload_type != PAYLOAD_TYPE:
        raise Invalid("the envelope holds no in-toto statement")
    payload, signature = _either_base64(envelope.payload), _either_base64(envelope.signatures[0].sig)
    message = pre_authentication(PAYLOAD_TYPE, payload)
    key = next((key for key in keys if key.signed(message, signature)), None)
    if key is None:
        raise Invalid("no given key signed this: it was changed, or the key is another")
    fields = parse(payload)
    if (fields.get("_type"), fields.get("predicateType")) != (STATEMENT_TYPE, PREDICATE_TYPE):
        raise Invalid(f"the statement is not a {PREDICATE_TYPE}, which is all that this stopgo reads")
    return _convert(fields, Statement), key


def parse(text: str | bytes) -> dict[str, Any]:
    try:
        value = jsonio.loads(text)
    except jsonio.BadJson as error:
        raise Invalid(f"the file is not a receipt: {error}") from None
    if not isinstance(value, dict):
        raise Invalid("the file is not a receipt")
    return value


def _convert(value: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(value, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Invalid(f"the file is not a receipt: {str(error)[:200]}") from None


def _either_base64(text: str) -> bytes:
    """DSSE allows the standard alphabet or the URL-safe one."""
    return from_base64(text if "+" in text or "/" in text else text.replace("-", "+").replace("_", "/"))
