"""A cache in the state folder that maps keys found in some runs' records to numbers. It can be deleted at any time.

It is a small log-structured merge tree. New keys gather in memory, and are then written as a segment. A manifest
lists the segments, and says how far each run had been read. What was recorded after that is read from the ledger.

1. Keys are stored as hashes under the ledger's salt, so the files hold no text of a user or a tool.
2. The manifest is authenticated with that salt, and holds the digests of the segments. So damage is always noticed,
   and nothing needs an fsync.
3. The manifest names the last record of each run by its hash. After a restore or an erasure it no longer fits.
"""

import fcntl
import hashlib
import hmac
import logging
import os
import shutil
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path

import msgspec
from msgspec import Struct

from stopgo.ledger.database import Database, LedgerError
from stopgo.ledger.segments import HASH_BYTES, VALUE_BYTES, IndexOutdated, Segment, SegmentInfo

FOLDER = "provenance-index"
LARGEST_MERGE = 500_000
"""In entries. It bounds the pause and the memory of one save."""

_FORMAT = b"key index 1"
_MANIFEST = "manifest"
_TAG_BYTES = 32
_GROWTH = 3
"""A segment is merged with the newer ones until it is this many times their size, so that there are few to search."""
_IS_INTACT = "EXISTS (SELECT 1 FROM records f JOIN payloads ON record = f.n WHERE f.run = r.run AND f.seq = 0)"
"""Erasing a run takes all of its payloads, so the first one stands for them."""

log = logging.getLogger("stopgo")


class _Manifest(Struct, frozen=True):
    """The file that says what a saved index consists of."""

    last_read: dict[str, tuple[int, str]]
    """By run, the position and the hash of a record."""
    segments: list[SegmentInfo]
    notes: bytes


class KeyIndex:
    """For each key, the least number that was added with it. One thread uses it at a time.

    `find` and `save` raise IndexOutdated if the files have changed. Call `load` then.
    """

    def __init__(self, database: Database, name: bytes) -> None:
        self._db = database
        self._secret = _tag(database, b"keys", name)
        self._folder = database.folder and database.folder / FOLDER / _tag(database, b"folder", name)[:16].hex()
        self._recent: dict[bytes, int] = {}
        self._segments: list[Segment] = []
        self._manifest: bytes | None = None
        """The file as it was last read or written."""

    @property
    def unsaved(self) -> int:
        """How many keys were added since the last save."""
        return len(self._recent)

    def load(self, *, use_files: bool = True) -> bytes | None:
        """Start again from the files, and return the notes that were saved. With None, the index is now empty."""
        if not use_files:
            self._folder = None
        failed, self._manifest = self._manifest, _read_manifest(self._folder)
        self._recent = {}
        self._segments = []
        if self._folder is None or self._manifest == failed:
            return None
        manifest = _checked(self._db, self._folder, self._manifest)
        if manifest is None:
            return None
        self._segments = [Segment(info, str(self._folder / info.name)) for info in manifest.segments]
        return manifest.notes

    def add(self, space: str, keys: Iterable[str], number: int) -> None:
        """The same key in two spaces is two keys."""
        recent = self._recent
        for hashed in self._hashes(space, keys):
            if recent.setdefault(hashed, number) > number:
                recent[hashed] = number

    def find(self, space: str, keys: Collection[str]) -> dict[str, int]:
        """The keys that were added, each with its number."""
        found = {}
        # In the order of the hashes, so that no block is read twice.
        for hashed, key in sorted(zip(self._hashes(space, keys), keys, strict=True)):
            numbers = [self._recent.get(hashed), *(segment.find(hashed) for segment in self._segments)]
            if known := [number for number in numbers if number is not None]:
                found[key] = min(known)
        return found

    def save(self, last_read: Mapping[str, int], notes: bytes) -> None:
        """`last_read` says how far each run is in the index. What cannot be written stays in memory."""
        self._merge_recent()
        if self._folder is None or (anchors := _anchors(self._db, last_read)) is None:
            return
        try:
            self._write(self._folder, _Manifest(anchors, [segment.info for segment in self._segments], notes))
            if _anchors(self._db, last_read) is None:  # A run was erased meanwhile.
                shutil.rmtree(self._folder)
        except OSError as error:
            log.info("The provenance index was not saved: %s", error)

    def _hashes(self, space: str, keys: Iterable[str]) -> list[bytes]:
        start = hashlib.blake2b(space.encode() + b"\0", key=self._secret, digest_size=HASH_BYTES)
        hashes = []
        for key in keys:
            state = start.copy()
            state.update(key.encode(errors="surrogatepass"))
            hashes.append(state.digest())
        return hashes

    def _merge_recent(self) -> None:
        if not self._recent:
            return
        kept = len(self._segments)
        size = len(self._recent)
        while kept:
            older = self._segments[kept - 1].info.entries
            if older >= size * _GROWTH or older + size > LARGEST_MERGE:
                break
            kept -= 1
            size += older
        entries = (hashed + number.to_bytes(VALUE_BYTES) for hashed, number in self._recent.items())
        self._segments[kept:] = [Segment.of(chain(entries, *self._segments[kept:]))]
        self._recent = {}

    def _write(self, folder: Path, manifest: _Manifest) -> None:
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # No call waits for another process's save.
            if _read_manifest(folder) != self._manifest:
                raise IndexOutdated("another process has saved the index")
            for segment in self._segments:
                segment.write(folder)
            body = msgspec.msgpack.encode(manifest)
            data = _tag(self._db, folder.name.encode(), body) + body
            draft = folder / "draft"
            draft.write_bytes(data)
            draft.replace(folder / _MANIFEST)
            self._manifest = data
            for name in set(os.listdir(folder)) - {_MANIFEST, *(info.name for info in manifest.segments)}:
                os.unlink(folder / name)
        finally:
            os.close(lock)


def intact_lengths(db: Database, runs: Collection[str]) -> dict[str, int | None]:
    """How many records each run has, or None if it was erased. A run with no record is left out."""
    rows = db.rows(f"SELECT run, length, {_IS_INTACT} FROM runs r WHERE run IN ({', '.join('?' * len(runs))})", *runs)
    return {run: length if is_intact else None for run, length, is_intact in rows}


def remove_outdated(db: Database) -> None:
    """Delete each saved index on this machine that rests on an erased run, or that no longer fits the ledger."""
    if db.folder is None:
        return
    try:
        for folder in (db.folder / FOLDER).glob("*"):
            if folder.is_dir() and _checked(db, folder, _read_manifest(folder)) is None:
                with suppress(FileNotFoundError):
                    shutil.rmtree(folder)
    except OSError as error:
        raise LedgerError(
            f"The payloads are deleted, but hashes of their words are not: {error}. Delete {db.folder / FOLDER}."
        ) from None


def _tag(db: Database, purpose: bytes, data: bytes) -> bytes:
    return hmac.digest(db.salt.encode(), b"\0".join([_FORMAT, purpose, data]), "sha256")


def _read_manifest(folder: Path | None) -> bytes | None:
    try:
        return (folder / _MANIFEST).read_bytes() if folder else None
    except OSError:
        return None


def _checked(db: Database, folder: Path, data: bytes | None) -> _Manifest | None:
    """The manifest, if this ledger wrote it for this folder and still holds the records that it rests on."""
    if data is None:
        return None
    tag = data[:_TAG_BYTES]
    body = data[_TAG_BYTES:]
    if not hmac.compare_digest(tag, _tag(db, folder.name.encode(), body)):
        return None
    manifest = msgspec.msgpack.decode(body, type=_Manifest)
    positions = {run: seq for run, (seq, _) in manifest.last_read.items()}
    return manifest if _anchors(db, positions) == manifest.last_read else None


def _anchors(db: Database, positions: Mapping[str, int]) -> dict[str, tuple[int, str]] | None:
    """Each position with the hash of its record. None if a record is missing, or its run was erased."""
    anchors = {}
    for run, seq in positions.items():
        row = db.row(f"SELECT hash FROM records r WHERE run = ? AND seq = ? AND {_IS_INTACT}", run, seq)
        if row is None:
            return None
        anchors[run] = seq, row[0]
    return anchors
