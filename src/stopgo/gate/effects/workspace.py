"""The workspace as `World` reads it: as it is, or as staged changes would leave it."""

import hashlib
import os
import stat
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from stopgo.core.errors import Unclear, Unknown
from stopgo.gate.effects.aliases import Aliases
from stopgo.gate.effects.authorship import Authorship
from stopgo.sandbox.changes import Change
from stopgo.sandbox.safe_paths import names_in, open_file, status_at

if TYPE_CHECKING:
    from stopgo.parsers.tables import Row

MAX_FILE_BYTES = 64 * 1024 * 1024
MAX_NAMES = 200_000
_TICK_NS = 2 * 10**9
_MAX_DIGESTS = 4096
_digests: dict[object, str] = {}


@dataclass(frozen=True)
class Staged:
    upper: Path
    changes: Mapping[str, Change]
    aliases: dict[Path, Aliases] = field(default_factory=dict, compare=False)
    """By workspace, so that it is listed once however many routes watch it."""


def read_file(root: Path, path: str) -> bytes | None:
    status = status_at(root, path)
    if status is None or stat.S_ISDIR(status.st_mode):
        return None
    if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_FILE_BYTES:
        raise Unclear(f"`{path}` is a symlink, is not a regular file, or is over the limit of 64 MiB")
    try:
        with open_file(root, path) as file:
            return file.read(MAX_FILE_BYTES)
    except OSError as error:
        raise Unknown(f"`{path}` cannot be read: {error.strerror}") from None


def digests_in(path: str, data: bytes, size: int | None = None) -> Iterator[str]:
    """Of a file, and of its members if it is a zip file. With `size`, only of those that large."""
    from stopgo.parsers.documents import zip_member, zip_members

    yield hashlib.sha256(data).hexdigest()
    with suppress(Unclear):
        for member, length in zip_members(data).items() if path.lower().endswith(".zip") else ():
            if size in (None, length):
                yield hashlib.sha256(zip_member(data, member)).hexdigest()


class Workspace:
    def __init__(
        self,
        root: Path,
        mounted_at: str | None,
        authorship: Authorship,
        noted: Callable[[str, str | None], None] = lambda path, digest: None,
        staged: Staged | None = None,
    ) -> None:
        """`noted` is told of each file that is read, with its digest."""
        self._root, self._authorship, self._noted = root, authorship, noted
        self._prefixes = [f"{prefix}/" for prefix in (mounted_at, root) if prefix]
        self._upper, self._changes = (staged.upper, staged.changes) if staged else (root, {})
        aliases = Aliases(root, mounted_at, self._changes)
        self.aliases = (staged.aliases.setdefault(root, aliases) if staged else aliases).matching

    def relative(self, path: str) -> str:
        normal = os.path.normpath(path)
        normal = next((normal.removeprefix(prefix) for prefix in self._prefixes if normal.startswith(prefix)), normal)
        if normal.startswith(("/", "../")) or normal == ".." or "\0" in normal:
            raise Unclear(f"`{path}` is outside the workspace")
        return normal if normal.isascii() else self._as_stored(normal)

    def names(self) -> Iterable[str]:
        created = [path for path, change in self._changes.items() if change.after and change.after.kind == "file"]
        return [*(path for path in self._on_disk() if path not in self._changes), *created]

    def read(self, path: str) -> bytes | None:
        data = self._bytes(path)
        self._noted(path, None if data is None else hashlib.sha256(data).hexdigest())
        return data

    def digest(self, path: str) -> str | None:
        root = self._upper if path in self._changes else self._root
        status = status_at(root, path)
        stamp = status and (root, path, status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)
        digest = _digests.get(stamp)
        if digest is None:
            began, data = time.time_ns(), self._bytes(path)
            digest = None if data is None else hashlib.sha256(data).hexdigest()
            # A write within the same tick of the file system's clock would not show in the stamp.
            if status and digest and status.st_ctime_ns < began - _TICK_NS:
                if len(_digests) >= _MAX_DIGESTS:
                    _digests.clear()
                _digests[stamp] = digest
        self._noted(path, digest)
        return digest

    def by_agent(self, path: str) -> bool:
        data = self.read(path)
        return data is not None and (path in self._changes or self.is_marked(path, data)) and not self._has_origin(data)

    def cell_by_agent(self, path: str, row: "Row", column: str, key: Sequence[str]) -> bool:
        data = self.read(path) or b""
        if (path in self._changes or self.is_marked(path, data)) and self._has_origin(data):
            # With no key among the cells, the file's name says whose row it is, and the agent named the copy.
            return not key
        if path not in self._changes and self._changed_unstaged(path):
            return True
        marks = self._authorship.marks_of(row, column, key or [column])
        if path in self._changes and marks & self._authorship.cell_marks(path, read_file(self._root, path), data):
            return True
        return any(self._authorship.has(path, mark) for mark in marks)

    def is_marked(self, path: str, data: bytes) -> bool:
        """Whether the agent put these bytes at this path on disk, be they its own or a copy."""
        return self._authorship.has(path, hashlib.sha256(data).hexdigest()) or self._changed_unstaged(path)

    def _changed_unstaged(self, path: str) -> bool:
        status = status_at(self._root, path)
        return status is not None and self._authorship.was_unstaged(status.st_ctime)

    def _has_origin(self, data: bytes) -> bool:
        """Whether the same bytes stand in a file, or a zip file, that the agent did not write."""
        digest = hashlib.sha256(data).hexdigest()
        for path in self._on_disk():
            status = status_at(self._root, path)
            if status and (status.st_size == len(data) or path.lower().endswith(".zip")):
                with suppress(Unclear, Unknown):
                    other = read_file(self._root, path) or b""
                    if not self.is_marked(path, other) and digest in digests_in(path, other, len(data)):
                        return True
        return False

    def _bytes(self, path: str) -> bytes | None:
        if path in self._changes:
            return read_file(self._upper, path) if self._changes[path].after else None
        data = read_file(self._root, path)
        for folder in Path(path).parents[:-1] if data is None else ():
            if self._is_link(str(folder)):
                raise Unclear(f"`{path}` is in `{folder}`, which is a symlink. Name the folder that it leads to.")
        return data

    def _is_link(self, path: str) -> bool:
        if change := self._changes.get(path):
            return change.after is not None and change.after.kind == "symlink"
        status = status_at(self._root, path)
        return status is not None and stat.S_ISLNK(status.st_mode)

    def _as_stored(self, path: str) -> str:
        """macOS writes `ü` as two characters, and a policy as one."""
        found = ""
        for step in path.split("/"):
            prefix = f"{found}/" if found else ""
            names = [name.removeprefix(prefix) for name in self._changes if name.startswith(prefix)]
            with suppress(OSError):
                names += names_in(self._root, found)
            same = (name for name in names if unicodedata.normalize("NFC", name) == unicodedata.normalize("NFC", step))
            found = prefix + (step if step in names else next(same, step))
        return found

    def _on_disk(self) -> Iterator[str]:
        def fail(error: OSError) -> None:
            raise Unknown(f"the workspace cannot all be listed: {error.strerror}")

        count = 0
        for folder, _, names in os.walk(self._root, onerror=fail):
            count += len(names)
            if count > MAX_NAMES:
                raise Unknown(f"the workspace has over {MAX_NAMES:,} files")
            prefix = os.path.relpath(folder, self._root)
            yield from (name if prefix == "." else f"{prefix}/{name}" for name in names)
