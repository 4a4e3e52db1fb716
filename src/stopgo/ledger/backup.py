"""A whole ledger as one file, which either kind of database can write and read.

The file is gzip. It holds `MAGIC`, then MessagePack frames, each after its length in four bytes: a header, rows by
table, and last the SHA-256 of all the frames before.
"""

import gzip
import hashlib
import os
import secrets
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from stopgo.core.errors import StopgoError
from stopgo.ledger.chain import faults_in
from stopgo.ledger.database import Database, Reader
from stopgo.ledger.migrations import Contents, known_tables, latest_format
from stopgo.ledger.receipts import keys
from stopgo.ledger.state import State
from stopgo.ledger.store import Ledger, open_database

MAGIC = b"stopgo backup\n"
VERSION = 1
MAX_FRAME = 512 << 20
_FRAME_BYTES = 1 << 20
_FRAME_ROWS = 1000


class _Versions(Struct):
    """The fields that every version of the header has: the backup's version, and the ledger's format."""

    v: int
    format: int


class Header(Struct, frozen=True, tag=True):
    """The first frame. A frame is stored with the name of its class, so these three classes keep their names."""

    v: int
    format: int
    taken: str
    signer: str | None
    """The public key that signs for the ledger."""
    key: bytes | None
    """The key's file, if it was asked for."""


class _Rows(Struct, tag=True):
    """A frame with some rows of one table."""

    table: str
    rows: list[list[Any]]


class _End(Struct, tag=True):
    """The last frame, with the digest of all those before it."""

    sha256: bytes


class Copied(Struct, frozen=True):
    """What a backup holds, for telling the user."""

    records: int
    taken: str
    signer: str | None
    has_key: bool


def back_up(ledger: Ledger, path: Path, *, with_key: bool = False) -> Copied:
    """Calls go on meanwhile. The file appears only once it has been read back."""
    if os.path.lexists(path):
        raise StopgoError(f"{path} exists already. Give the backup a new name.")
    if not path.parent.is_dir():
        raise StopgoError(f"There is no folder {path.parent}. Make it first.")
    draft = path.with_name(f".{secrets.token_hex(8)}.partial")
    with ExitStack() as stack:
        stack.callback(draft.unlink, missing_ok=True)
        # Signing waits until the snapshot is taken. Otherwise the key file could name a checkpoint that the copy lacks.
        with keys.signing(ledger.db) as key_file:
            signer, key = keys.export(ledger.db, key_file, private=with_key)
            read = stack.enter_context(ledger.db.snapshot())
        for fault in faults_in(read):
            raise StopgoError(f"No backup was made: {fault}. Run `stopgo log --verify`, and keep your last backup.")
        header = Header(VERSION, ledger.db.format, datetime.now(UTC).isoformat(timespec="seconds"), signer, key)
        _write(draft, header, _tables(read, ledger.db.tables()))
        copied = inspect(draft)
        draft.rename(path)
        folder = os.open(path.parent, os.O_RDONLY)
        stack.callback(os.close, folder)
        os.fsync(folder)
    return copied


def inspect(path: Path) -> Copied:
    """Raises unless the file is whole."""
    frames = _read(path)
    header = next(frames)
    records = sum(len(frame.rows) for frame in frames if frame.table == "records")
    return Copied(records, header.taken, header.signer, header.key is not None)


def restore(path: Path, state: State) -> Copied:
    """Make a new ledger from a backup, all or nothing.

    An existing ledger is refused even if it has no records, because a process that has it open has cached its salt.
    """
    copied = inspect(path)
    was_filled = False
    stored_format = next(_read(path)).format

    def fill(db: Database) -> None:
        nonlocal was_filled
        frames = _read(path)
        header = next(frames)
        for frame in frames:
            db.run_many(f"INSERT INTO {frame.table} VALUES ({', '.join('?' * len(frame.rows[0]))})", frame.rows)
        for fault in faults_in(lambda query: _paged(db, query)):
            raise _damaged(path, fault)
        if not db.row("SELECT 1 FROM meta WHERE key = 'salt'"):
            raise _damaged(path, "it has no salt")
        state.make_folder()
        keys.adopt(db, state.folder / keys.FILE_NAME, header.signer, header.key)
        was_filled = True

    open_database(state, contents=Contents(stored_format, fill)).close()
    if not was_filled:
        raise StopgoError(f"{state} holds a ledger already. Set STOPGO_STATE to a new folder or an empty database.")
    return copied


def _paged(db: Database, query: str) -> Iterator[Any]:
    """Read a query in pages, by its unique first column. A snapshot would not see this transaction's rows."""
    select, _, column = query.rpartition(" ORDER BY ")
    rows = db.rows(f"{query} LIMIT 200")
    while rows:
        yield from rows
        rows = db.rows(f"{select} WHERE {column} > ? ORDER BY {column} LIMIT 200", rows[-1][0])


def _tables(read: Reader, present: set[str]) -> Iterator[_Rows]:
    for table in (table for table in known_tables() if table in present):
        frame, size = _Rows(table, []), 0
        # The header carries the format.
        query = "SELECT * FROM meta WHERE key <> 'format'" if table == "meta" else f"SELECT * FROM {table}"
        for row in read(query):
            frame.rows.append(row)
            size += sum(len(value) for value in row if isinstance(value, str | bytes))
            if size >= _FRAME_BYTES or len(frame.rows) >= _FRAME_ROWS:
                yield frame
                frame, size = _Rows(table, []), 0
        if frame.rows:
            yield frame


def _write(path: Path, header: Header, frames: Iterator[_Rows]) -> None:
    digest = hashlib.sha256()
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as raw:
        with gzip.GzipFile("", "wb", 3, raw) as file:

            def put(frame: Struct) -> None:
                data = msgspec.msgpack.encode(frame)
                digest.update(data)
                file.write(len(data).to_bytes(4) + data)

            file.write(MAGIC)
            put(header)
            for rows in frames:
                put(rows)
            put(_End(digest.digest()))
        raw.flush()
        os.fsync(raw.fileno())


def _read(path: Path) -> Iterator[Any]:
    """Yield the header, then each frame of rows. Raises at the end if the digest is wrong."""
    if not path.is_file():
        raise StopgoError(f"There is no file {path}. Give one that `stopgo backup` wrote.")
    digest = hashlib.sha256()
    with gzip.open(path) as file:

        def take() -> bytes:
            if (size := int.from_bytes(file.read(4))) > MAX_FRAME:
                raise _damaged(path, f"a part is over {MAX_FRAME >> 20} MiB")
            return file.read(size)

        try:
            if file.read(len(MAGIC)) != MAGIC:
                raise gzip.BadGzipFile
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise StopgoError(f"{path} is not a backup. Give a file that `stopgo backup` wrote.") from None
        try:
            data = take()
            found = msgspec.msgpack.decode(data, type=_Versions)
            if found.v != VERSION or not 1 <= found.format <= latest_format():
                raise StopgoError(
                    f"{path} is of another format than this stopgo reads: a backup of version {found.v}, "
                    f"of a ledger of format {found.format}. Upgrade it."
                )
            frame = msgspec.msgpack.decode(data, type=Header)
            frames: msgspec.msgpack.Decoder[Any] = msgspec.msgpack.Decoder(_Rows | _End)
            while not isinstance(frame, _End):
                if isinstance(frame, _Rows) and (frame.table not in known_tables() or not frame.rows):
                    raise _damaged(path, "it has a table that no ledger has")
                digest.update(data)
                yield frame
                data = take()
                frame = frames.decode(data)
            if frame.sha256 != digest.digest() or file.read(1):
                raise _damaged(path, "its digest is wrong")
        except (gzip.BadGzipFile, EOFError, zlib.error, msgspec.DecodeError, UnicodeError, RecursionError):
            raise _damaged(path, "it was cut short or changed") from None


def _damaged(path: Path, why: str) -> StopgoError:
    return StopgoError(f"The backup {path} is damaged: {why}. Use another copy.")
