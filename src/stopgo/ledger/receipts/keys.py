"""The signing key, and the last checkpoint that it signed. They lie outside the database, to outlive a rollback."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from stopgo.core.errors import StopgoError
from stopgo.ledger.chain import OPERATIONS
from stopgo.ledger.database import local_user
from stopgo.ledger.receipts.notes import Checkpoint, PublicKey, Signer
from stopgo.ledger.store import Ledger

FORMAT = 1
FILE_NAME = "signing-key.json"


class _Version(Struct):
    v: int


class _Stored(Struct, frozen=True):
    v: int
    origin: str
    seed: bytes
    retired: tuple[bytes, ...] = ()
    """Public keys, newest first. Their private halves are gone."""
    last: Checkpoint | None = None


class Keyring:
    def __init__(self, path: Path) -> None:
        self.path = path
        if path.exists():
            self._stored = _read(path)
        else:
            self._save(_Stored(FORMAT, f"stopgo/{secrets.token_hex(8)}", secrets.token_bytes(32)))

    @property
    def signer(self) -> Signer:
        return Signer(self._stored.origin, self._stored.seed)

    @property
    def public(self) -> list[PublicKey]:
        """The key in use, then the retired ones."""
        return [self.signer.public, *(PublicKey(self._stored.origin, raw) for raw in self._stored.retired)]

    @property
    def last(self) -> Checkpoint | None:
        return self._stored.last

    def remember(self, checkpoint: Checkpoint) -> None:
        self._save(replace(self._stored, last=checkpoint))

    def rotate(self) -> None:
        self._save(replace(self._stored, seed=secrets.token_bytes(32), retired=tuple(key.raw for key in self.public)))

    def _save(self, stored: _Stored) -> None:
        draft = self.path.with_name(f".{FILE_NAME}")
        draft.unlink(missing_ok=True)
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(msgspec.json.encode(stored))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)
        with _descriptor(self.path.parent) as folder:
            os.fsync(folder)
        self._stored = stored


@contextmanager
def keyring_of(ledger: Ledger) -> Iterator[Keyring]:
    """One signer at a time. The lock is not the ledger's, so calls go on."""
    if ledger.db.path is None:
        raise StopgoError("A ledger in memory has no signing key. Give it a state folder.")
    with _descriptor(ledger.db.path.with_name("signing.lock"), os.O_RDWR | os.O_CREAT) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield Keyring(ledger.db.path.with_name(FILE_NAME))


def public_keys(ledger: Ledger, *, rotate: bool = False) -> list[PublicKey]:
    with keyring_of(ledger) as keyring:
        if rotate:
            keyring.rotate()
            new, old = map(str, keyring.public[:2])
            ledger.chain.append(OPERATIONS, "key", {"key": new, "retired": old, "by": local_user()}, {})
        return keyring.public


def _read(path: Path) -> _Stored:
    if path.stat().st_mode & 0o077:
        raise StopgoError(f"Others can read or write {path}. Run `chmod 600` on it, then `stopgo key --rotate`.")
    data = path.read_bytes()
    try:
        if (version := msgspec.json.decode(data, type=_Version).v) != FORMAT:
            raise StopgoError(f"{path} has format {version}, and this stopgo reads {FORMAT}. Upgrade it.")
        stored = msgspec.json.decode(data, type=_Stored)
        if any(len(key) != 32 for key in (stored.seed, *stored.retired)):
            raise ValueError
    except (msgspec.DecodeError, ValueError):
        raise StopgoError(f"{path} is damaged. Restore it, or move it away to start a new key.") from None
    return stored


@contextmanager
def _descriptor(path: Path, flags: int = os.O_RDONLY) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
