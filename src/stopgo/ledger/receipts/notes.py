"""Ed25519 keys and checkpoints, as C2SP's signed-note and tlog-checkpoint write them."""

import base64
import hashlib
import re
from collections.abc import Sequence
from typing import Self

from msgspec import Struct

from stopgo.core.errors import StopgoError

_ED25519 = b"\x01"
_MAX_NOTE = 128 * 1024
_KEY = re.compile(r"([^\s+]+)\+[0-9a-f]{8}\+(\S{44})")
_CHECKPOINT = re.compile(
    r"(?P<text>(?P<origin>.+)\n(?P<size>0|[1-9][0-9]{0,18})\n(?P<root>\S{44})\n)\n(?P<signatures>(— [^\s+]+ \S+\n)+)"
)


class Invalid(Exception):
    """A signed thing fails verification. The message is a clause, to be put in a sentence."""


def to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def from_base64(text: str) -> bytes:
    """Accepts only the canonical encoding, so that no character can change unnoticed."""
    try:
        data = base64.b64decode(text, validate=True)
    except ValueError:
        raise Invalid("a field is not base64") from None
    if to_base64(data) != text:
        raise Invalid("a field is not base64")
    return data


class PublicKey(Struct, frozen=True):
    """An Ed25519 public key, with the name of the ledger that it signs for."""

    name: str
    raw: bytes

    @property
    def id(self) -> bytes:
        return hashlib.sha256(self.name.encode() + b"\n" + _ED25519 + self.raw).digest()[:4]

    def signed(self, message: bytes | bytearray, signature: bytes) -> bool:
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

        try:
            Ed25519PublicKey.from_public_bytes(self.raw).verify(signature, message)
        except InvalidSignature:
            return False
        return True

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{to_base64(_ED25519 + self.raw)}"


class Signer:
    """An Ed25519 private key."""

    def __init__(self, name: str, seed: bytes) -> None:
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        self._key = Ed25519PrivateKey.from_private_bytes(seed)
        self.public = PublicKey(name, self._key.public_key().public_bytes_raw())

    def sign(self, message: bytes | bytearray) -> bytes:
        return self._key.sign(message)


def parse_keys(text: str) -> list[PublicKey]:
    """Keys separated by white space. A line that starts with # is a comment."""
    keys = []
    for word in re.sub(r"(?m)^\s*#.*$", "", text).split():
        try:
            keys.append(_parse_key(word))
        except (Invalid, UnicodeError):
            # The error does not quote the word, in case it is a private key.
            raise StopgoError("That is not a public key, or a file of them. `stopgo key` prints one.") from None
    if not keys:
        raise StopgoError("No public key was given. `stopgo key` prints one.")
    return keys


def _parse_key(word: str) -> PublicKey:
    found = _KEY.fullmatch(word)
    if not found:
        raise Invalid
    key = PublicKey(found[1], from_base64(found[2])[1:])
    if len(key.raw) != 32 or str(key) != word:
        raise Invalid
    return key


class Checkpoint(Struct, frozen=True):
    """The size and root hash of a ledger's Merkle tree at one moment."""

    origin: str
    size: int
    root: bytes

    def signed_by(self, signer: Signer) -> str:
        text = f"{self.origin}\n{self.size}\n{to_base64(self.root)}\n"
        return f"{text}\n— {signer.public.name} {to_base64(signer.public.id + signer.sign(text.encode()))}\n"

    @classmethod
    def open(cls, note: str, keys: Sequence[PublicKey]) -> Self:
        """Verify a signed checkpoint. Signatures by other keys, such as a cosigner's, are ignored."""
        found = _CHECKPOINT.fullmatch(note) if len(note) <= _MAX_NOTE else None
        if not found or not note.replace("\n", "").isprintable():
            raise Invalid("the checkpoint is not well formed")
        root = from_base64(found["root"])
        if len(root) != 32:
            raise Invalid("the checkpoint is not well formed")
        checks: list[bool] = []
        for line in found["signatures"].splitlines():
            _, name, encoded = line.split(" ")
            signature = from_base64(encoded)
            known = (key for key in keys if key.name == name == found["origin"] and key.id == signature[:4])
            checks += (key.signed(found["text"].encode(), signature[4:]) for key in known)
        if not checks or not all(checks):
            raise Invalid("the checkpoint is not signed by a given key")
        return cls(found["origin"], int(found["size"]), root)
