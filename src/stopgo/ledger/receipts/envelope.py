"""The DSSE envelope around a receipt's statement: signing it, writing it out, and checking its signature.

Ed25519 signs a whole message, so the statement must be in memory once. Nothing here makes a second copy of it.
"""

import base64
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import msgspec
from msgspec import Raw, field

from stopgo.core.text import decode
from stopgo.ledger.receipts.format import MAX_BYTES, Incomplete, Strict, convert, members_of, parse_value
from stopgo.ledger.receipts.notes import Invalid, PublicKey, Signer, from_base64, to_base64

PAYLOAD_TYPE = "application/vnd.in-toto+json"
CHUNK_BYTES = 12 << 16
"""A multiple of both 3 and 4, so that base64 can be written and read a chunk at a time."""


class _Signature(Strict, frozen=True):
    """It has no `keyid`, because DSSE leaves that outside the signature."""

    sig: str


class _Fields(Strict, frozen=True):
    """The envelope's JSON object. The payload is left empty here, and is read and written in chunks."""

    payload_type: str = field(name="payloadType")
    payload: str
    signatures: tuple[_Signature]


@dataclass(frozen=True)
class Envelope:
    """A statement and its signature."""

    payload: memoryview
    signature: bytes

    @classmethod
    def sign(cls, payload: bytearray, signer: Signer) -> Self:
        """This takes over the buffer, and changes it."""
        header = _put_header(payload)
        signature = signer.sign(payload)
        if not signer.public.signed(payload, signature):
            raise Invalid("its new signature does not verify")
        return cls(memoryview(payload)[header:], signature)

    @property
    def size(self) -> int:
        """The length of the file, in bytes."""
        return sum(map(len, self._frame())) + (len(self.payload) + 2) // 3 * 4

    def chunks(self) -> Iterator[bytes]:
        """The file, piece by piece."""
        before, after = self._frame()
        yield before
        for start in range(0, len(self.payload), CHUNK_BYTES):
            yield base64.b64encode(self.payload[start : start + CHUNK_BYTES])
        yield after

    def _frame(self) -> tuple[bytes, bytes]:
        """The text before the payload, and the text after it."""
        empty = msgspec.json.encode(_Fields(PAYLOAD_TYPE, "", (_Signature(to_base64(self.signature)),)))
        before, key, after = empty.partition(b'"payload":"')
        return before + key, after + b"\n"


def seal(payload: bytes, signer: Signer) -> bytes:
    """The whole file for a statement."""
    return b"".join(Envelope.sign(bytearray(payload), signer).chunks())


def unseal(data: bytes, keys: Sequence[PublicKey]) -> tuple[memoryview, PublicKey]:
    """The statement in a file, and the key that signed it. The statement is not parsed here."""
    members = members_of(_plausible_envelope(data))
    texts = {name: "" if name == "payload" else parse_value(raw) for name, raw in members.items()}
    fields = convert(texts, _Fields)
    if fields.payload_type != PAYLOAD_TYPE:
        raise Invalid("the envelope holds no in-toto statement")
    message = _from_either_base64(_string_in(members["payload"]))
    signature = bytes(_from_either_base64(_ascii(fields.signatures[0].sig)))
    header = _put_header(message)
    for key in keys:
        if key.signed(message, signature):
            return memoryview(message)[header:], key
    raise Invalid("no given key signed this: it was changed, or the key is another")


def signed_header(payload_type: str, payload_size: int) -> bytes:
    """What DSSE's pre-authentication encoding puts before the payload."""
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d " % (len(kind), kind, payload_size)


def _put_header(payload: bytearray) -> int:
    """Turn the payload, in place, into the message that is signed. Returns where the payload now starts."""
    header = signed_header(PAYLOAD_TYPE, len(payload))
    payload[:0] = header
    return len(header)


def _plausible_envelope(data: bytes) -> bytes:
    """The file as UTF-8, after the checks that need no parser."""
    if len(data) > MAX_BYTES:
        raise Invalid(f"the file is over the limit of {MAX_BYTES >> 20} MiB")
    if not data.isascii():  # It may have been saved with a byte-order mark, or as UTF-16.
        try:
            data = decode(data).encode()
        except UnicodeError:
            raise Invalid("the file is not text") from None
    first = re.search(rb"\S", data)
    if first is None:
        raise Incomplete("the file is empty")
    if first[0] == b"{" and data.count(b"{") > data.count(b"}"):
        raise Incomplete("the file is cut short")
    if sum(map(data.count, b"[{,")) > 100:  # Spares the parser a large file that is no envelope.
        raise Invalid("the file is not a receipt")
    return data


def _string_in(raw: Raw) -> memoryview:
    """The content of a JSON string. It is copied only if it has escapes, as when a tool has written `/` as `\\/`."""
    view = memoryview(raw)
    if bytes(view[:1]) == b'"' and not re.search(rb"\\", view):
        return view[1:-1]
    return _ascii(convert(parse_value(raw), str))


def _ascii(text: str) -> memoryview:
    """Any other character becomes `?`, which is not base64."""
    return memoryview(text.encode("ascii", errors="replace"))


def _from_either_base64(text: memoryview) -> bytearray:
    """DSSE allows the standard alphabet or the URL-safe one, but not a mixture."""
    is_standard = re.search(rb"[+/]", text) is not None
    decoded = bytearray()
    for start in range(0, len(text), CHUNK_BYTES):
        if len(decoded) % 3:  # The last chunk ended with padding.
            raise Invalid("a field is not base64")
        chunk = str(text[start : start + CHUNK_BYTES], "latin-1")
        decoded += from_base64(chunk if is_standard else chunk.replace("-", "+").replace("_", "/"))
    return decoded
