"""The files of a key index: sorted entries that are written once, and checked whenever they are read.

A file is blocks of entries, then a directory with each block's first hash and digest. Whoever knows the directory's
digest can therefore trust any answer, "not found" included, after reading one block.
"""

import hashlib
import os
import secrets
import struct
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path

from msgspec import Struct

HASH_BYTES = 8
VALUE_BYTES = 8
"""An entry is a hash and then a value. Values are big-endian, so entries sort as bytes."""

_ENTRY_BYTES = HASH_BYTES + VALUE_BYTES
_BLOCK_BYTES = 128 * _ENTRY_BYTES
_DIGEST_BYTES = 16
_DIRECTORY_ROW = struct.Struct(f"{HASH_BYTES}s{_DIGEST_BYTES}s")
_CACHED_BLOCKS = 16_384
"""32 MB, for all the indexes of a process."""


class IndexOutdated(Exception):
    """The files are not those that were loaded: they are damaged or gone, or another process has saved newer ones."""


class SegmentInfo(Struct, frozen=True, array_like=True):
    """What is needed to find a segment's file and to check it."""

    name: str
    entries: int
    digest: bytes


class Segment:
    """One sorted table of hashes and values. It stays in memory until it is written."""

    def __init__(self, info: SegmentInfo, source: str | bytes) -> None:
        self.info = info
        self._source = source
        """The file's path, or its contents."""

    @classmethod
    def of(cls, entries: Iterable[bytes]) -> "Segment":
        """Of entries with the same hash, the one with the least value is kept."""
        kept = []
        previous = b""
        for entry in sorted(entries):
            if entry[:HASH_BYTES] != previous:
                kept.append(entry)
                previous = entry[:HASH_BYTES]
        data = b"".join(kept)
        blocks = (data[start : start + _BLOCK_BYTES] for start in range(0, len(data), _BLOCK_BYTES))
        directory = b"".join(_DIRECTORY_ROW.pack(block[:HASH_BYTES], _digest(block)) for block in blocks)
        return cls(SegmentInfo(secrets.token_hex(8), len(kept), _digest(directory)), data + directory)

    def write(self, folder: Path) -> None:
        """There is no fsync: a file that a power cut has spoilt fails its digests."""
        if isinstance(self._source, bytes):
            path = folder / self.info.name
            path.write_bytes(self._source)
            self._source = str(path)

    def find(self, hashed: bytes) -> int | None:
        first_hashes, digests = self._directory
        number = bisect_right(first_hashes, hashed) - 1
        if number < 0:
            return None
        read = _read_cached if isinstance(self._source, str) else _read
        block = read(self._source, *self._extent(number), digests[number])
        at = block.find(hashed)
        while at > 0 and at % _ENTRY_BYTES:  # The bytes matched across two fields.
            at = block.find(hashed, at + 1)
        return None if at < 0 else int.from_bytes(block[at + HASH_BYTES : at + _ENTRY_BYTES])

    def __iter__(self) -> Iterator[bytes]:
        for number, digest in enumerate(self._directory[1]):
            block = _read(self._source, *self._extent(number), digest)
            yield from [block[at : at + _ENTRY_BYTES] for at in range(0, len(block), _ENTRY_BYTES)]

    def _extent(self, block: int) -> tuple[int, int]:
        start = block * _BLOCK_BYTES
        return start, min(_BLOCK_BYTES, self.info.entries * _ENTRY_BYTES - start)

    @cached_property
    def _directory(self) -> tuple[list[bytes], list[bytes]]:
        """Each block's first hash, and each block's digest."""
        start = self.info.entries * _ENTRY_BYTES
        blocks = len(range(0, start, _BLOCK_BYTES))
        data = _read(self._source, start, blocks * _DIRECTORY_ROW.size, self.info.digest)
        rows = list(_DIRECTORY_ROW.iter_unpack(data))
        return [first for first, _ in rows], [digest for _, digest in rows]


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:_DIGEST_BYTES]


def _read(source: str | bytes, start: int, size: int, digest: bytes) -> bytes:
    if isinstance(source, bytes):
        return source[start : start + size]
    try:
        descriptor = os.open(source, os.O_RDONLY)
        try:
            data = os.pread(descriptor, size, start)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise IndexOutdated(str(error)) from None
    if _digest(data) != digest:
        raise IndexOutdated(f"{source} is damaged")
    return data


_read_cached = lru_cache(maxsize=_CACHED_BLOCKS)(_read)
