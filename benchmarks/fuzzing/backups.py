"""Backups. An input is the frames as JSON. They are packed with a correct digest, so that `restore` reads their rows.

A restore gives a whole ledger or none. A file with one byte changed afterwards is refused, or holds the same.
"""

import gzip
import hashlib
import json
import shutil
import zlib
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any
from unittest.mock import Mock, patch

import msgspec

from fuzzing import Target
from fuzzing.mutation import encoded, json_mutator
from stopgo.core.errors import StopgoError
from stopgo.ledger import backup
from stopgo.ledger.receipts.issue import issue
from stopgo.ledger.state import State
from stopgo.ledger.store import Ledger

_BYTES = "bytes:"


def target(scratch: Path) -> Iterator[Target]:
    path, folder = scratch / "backup", scratch / "restored"

    def check(data: bytes) -> bool:
        try:
            content = _pack(json.loads(data))
        except (ValueError, TypeError, OverflowError, RecursionError):
            content = backup.MAGIC + data
        packed = gzip.compress(content, 1, mtime=0)
        changed = bytearray(packed)
        changed[zlib.crc32(data) % len(packed)] ^= 1 << len(data) % 8
        if _is_whole(path, changed):
            assert gzip.decompress(changed) == content, "a changed file is taken for whole"
        if not _is_whole(path, packed):
            return False
        shutil.rmtree(folder, ignore_errors=True)
        try:
            copied = backup.restore(path, State.named(folder))
        except StopgoError:
            copied = None
        try:
            ledger = Ledger.open(folder, create=False)
        except StopgoError:
            assert copied is None, "the restored ledger does not open"
            return False
        with closing(ledger.db):
            assert copied, "a restore that failed left a ledger"
            assert len(list(ledger.chain)) == copied.records and not list(ledger.chain.faults())
        return True

    seeds = [encoded(_frames(scratch))]
    yield Target(seeds, json_mutator(seeds), check)


def _is_whole(path: Path, data: bytes) -> bool:
    path.write_bytes(data)
    try:
        backup.inspect(path)
    except StopgoError:
        return False
    return True


def _frames(scratch: Path) -> list[Any]:
    """The frames of a real backup, except the last. Time and randomness are fixed, so that a seeded run repeats."""
    clock = Mock(now=lambda zone: datetime(2026, 1, 1, tzinfo=zone))
    with (
        patch("secrets.token_bytes", bytes),
        patch("stopgo.ledger.chain.datetime", clock),
        patch("stopgo.ledger.backup.datetime", clock),
        closing((ledger := Ledger.open(scratch / "original")).db),
    ):
        ledger.runs.start("r", "agent", None)
        issue(ledger, "r")
        backup.back_up(ledger, scratch / "first", with_key=True)
    content = gzip.decompress((scratch / "first").read_bytes()).removeprefix(backup.MAGIC)
    frames = []
    while content:
        end = 4 + int.from_bytes(content[:4])
        frames.append(msgspec.msgpack.decode(content[4:end]))
        content = content[end:]
    return json.loads(json.dumps(frames[:-1], default=lambda data: _BYTES + data.decode("latin-1")))


def _pack(frames: list[Any]) -> bytes:
    parts = [msgspec.msgpack.encode(_with_bytes(frame)) for frame in frames]
    parts.append(msgspec.msgpack.encode({"type": "_End", "sha256": hashlib.sha256(b"".join(parts)).digest()}))
    return backup.MAGIC + b"".join(len(part).to_bytes(4) + part for part in parts)


def _with_bytes(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_bytes(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_bytes(item) for item in value]
    is_bytes = isinstance(value, str) and value.startswith(_BYTES)
    return value.removeprefix(_BYTES).encode("latin-1") if is_bytes else value
