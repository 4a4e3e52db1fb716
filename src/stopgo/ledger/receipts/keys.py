"""The signing key, and the last checkpoint that it signed. Both are kept in a file, so a rollback is noticed."""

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
from stopgo.ledger.database import Database, local_user
from stopgo.ledger.files import replace_file
from stopgo.ledger.locks import Lock, Rank
from stopgo.ledger.receipts.notes import Checkpoint, PublicKey, Signer
from stopgo.ledger.records import OPERATIONS, KeyRotated
from stopgo.ledger.store import Ledger

FORMAT = 1
FILE_NAME = "signing-key.json"
_SET_SIGNER = "INSERT INTO meta VALUES ('signer', ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value"


class _Version(Struct):
    """The one field that every format of the key file has."""

    v: int


class _Stored(Struct, frozen=True):
    """The content of the key file."""

    v: int
    origin: str
    seed: bytes
    retired: tuple[bytes, ...] = ()
    """Public keys, newest first. Their private halves are gone."""
    last: Checkpoint | None = None


class Keyring:
    """The key file: the key in use, the retired public keys, and the last checkpoint. It is made on first use."""

    def __init__(self, path: Path, stored: _Stored | None = None) -> None:
        self.path = path
        if stored:
            self._save(stored)
        elif path.exists():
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
        replace_file(self.path, msgspec.json.encode(stored))
        self._stored = stored


@contextmanager
def signing(db: Database) -> Iterator[Path]:
    """Keep other signers out, and yield the path of the key file. No call needs these locks, so calls go on."""
    if db.folder is None:
        raise StopgoError("A ledger in memory has no signing key. Give it a state folder.")
    with _descriptor(db.folder / "signing.lock", os.O_RDWR | os.O_CREAT) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with db.holding(Lock(Rank.LEDGER, "signing")):
            yield db.folder / FILE_NAME


@contextmanager
def keyring_of(ledger: Ledger) -> Iterator[Keyring]:
    """The ledger's keys. A shared or restored ledger records its public key, so no machine silently makes another."""
    with signing(ledger.db) as path:
        recorded = _recorded_signer(ledger.db)
        if recorded and not (path.exists() and recorded in map(str, Keyring(path).public)):
            raise StopgoError(
                f"This ledger is signed with the key {recorded}, which is not in {path}. Sign on the machine that has "
                "it, or copy its file here. If it is lost, `stopgo key --rotate` starts a new one."
            )
        keyring = Keyring(path)
        _record_signer(ledger.db, recorded, keyring)
        yield keyring


def public_keys(ledger: Ledger, *, rotate: bool = False) -> list[PublicKey]:
    if not rotate:
        with keyring_of(ledger) as keyring:
            return keyring.public
    with signing(ledger.db) as path:
        recorded = _recorded_signer(ledger.db)
        is_lost = recorded is not None and not path.exists()
        keyring = Keyring(path)
        old = recorded or str(keyring.public[0])
        if not is_lost:
            keyring.rotate()
        with ledger.db.transaction():
            ledger.chain.append(OPERATIONS, KeyRotated(str(keyring.public[0]), old, local_user()))
            _record_signer(ledger.db, recorded, keyring)
        return keyring.public


def export(db: Database, path: Path, *, private: bool) -> tuple[str | None, bytes | None]:
    """For a backup: the public key and, if `private`, the key file. Both are None if nothing was ever signed."""
    here = [str(key) for key in Keyring(path).public] if path.exists() else []
    signer = _recorded_signer(db) or next(iter(here), None)
    if private and signer and signer not in here:
        raise StopgoError(f"The signing key is not in {path}. Back up where it is, or without --with-key.")
    return signer, path.read_bytes() if private and signer else None


def adopt(db: Database, path: Path, signer: str | None, data: bytes | None) -> None:
    """Take the key from a backup. An existing key file is kept, since it may hold a later checkpoint."""
    if signer is None:
        return
    db.run(_SET_SIGNER, signer)
    if path.exists() and signer not in map(str, Keyring(path).public):
        raise StopgoError(f"{path} is the key of another ledger. Move it away first.")
    if data and not path.exists():
        Keyring(path, _parse(data, "The backup's key"))


def _recorded_signer(db: Database) -> str | None:
    row = db.row("SELECT value FROM meta WHERE key = 'signer'")
    return row[0] if row else None


def _record_signer(db: Database, recorded: str | None, keyring: Keyring) -> None:
    if (recorded or db.concurrent) and recorded != str(keyring.public[0]):
        db.run(_SET_SIGNER, str(keyring.public[0]))


def _read(path: Path) -> _Stored:
    if path.stat().st_mode & 0o077:
        raise StopgoError(f"Others can read or write {path}. Run `chmod 600` on it, then `stopgo key --rotate`.")
    return _parse(path.read_bytes(), path)


def _parse(data: bytes, path: Path | str) -> _Stored:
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
