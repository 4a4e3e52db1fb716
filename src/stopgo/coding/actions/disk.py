"""Looks at the real disk, when paths name this machine's files. A replay never uses it."""

import os
import stat
import sys
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice

from stopgo.coding.actions.partial import for_fnmatch, is_glob, is_known

MAX_ENTRIES = 20_000
MAX_MATCHES = 100
MAX_FOLDERS = 2000


class Disk:
    """The disk queries of one call, with a limit on the folder entries that its globs may list."""

    def __init__(self) -> None:
        self._entries_left = MAX_ENTRIES

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def exists(self, path: str) -> bool:
        return is_known(path) and os.path.exists(path)

    def is_file(self, path: str) -> bool:
        return is_known(path) and os.path.isfile(path)

    def can_enter(self, path: str) -> bool:
        return os.path.isdir(path) and os.access(path, os.X_OK)

    def resolve(self, path: str, *, follow: bool = True) -> str:
        """The real path. Without `follow`, a final symlink is not resolved, as for `rm`."""
        folder, name = os.path.split(path)
        try:
            if follow or name in ("", ".", ".."):
                real = os.path.realpath(path)
            else:
                real = os.path.join(os.path.realpath(folder), name)
        except (OSError, ValueError):
            return os.path.normpath(path)
        return self._as_stored(real) if sys.platform == "darwin" else real

    def matches(self, pattern: str) -> list[str]:
        """The files that an absolute glob matches."""
        found = [""]
        for part in pattern.split("/")[1:]:
            if is_glob(part):
                wanted = for_fnmatch(part)
                hidden = part.startswith(".")
                found = [
                    f"{folder}/{name}"
                    for folder in found
                    for name in self._names(folder or "/")
                    if (hidden or not name.startswith(".")) and fnmatchcase(name, wanted)
                ]
            else:
                found = [f"{folder}/{part}" for folder in found]
        found = sorted(filter(os.path.lexists, found))
        if len(found) > MAX_MATCHES:
            # Keep one file of each extension, so that a single key among a thousand sources is still judged.
            kinds = {path if os.path.islink(path) else _kind(path): path for path in found}
            found = list(kinds.values())[:MAX_MATCHES]
        return found

    def find(self, top: str, name: str) -> list[str]:
        """The files with this name below `top`, searched breadth first up to a limit."""
        found = (path for path in self.files_below(top) if os.path.basename(path) == name)
        return list(islice(found, MAX_MATCHES))

    def files_below(self, top: str, skipped: Collection[str] = ()) -> Iterator[str]:
        """Breadth first, up to a limit, and not in folders with a `skipped` name."""
        folders = deque([] if os.path.basename(top) in skipped else [top])
        for _ in range(MAX_FOLDERS):
            if not folders:
                break
            with suppress(OSError, ValueError), os.scandir(folders.popleft()) as entries:
                for entry in islice(entries, MAX_ENTRIES):
                    if not entry.is_dir(follow_symlinks=False):
                        yield entry.path.encode(errors="replace").decode()
                    elif entry.name not in skipped:
                        folders.append(entry.path)

    def text(self, path: str, limit: int) -> str | None:
        """None unless it is a regular file of at most `limit` bytes. A pipe in its place does not block."""
        with suppress(OSError, ValueError), open(path, "rb", opener=_without_waiting) as file:
            if stat.S_ISREG(os.fstat(file.fileno()).st_mode) and len(data := file.read(limit + 1)) <= limit:
                return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
        return None

    def _names(self, folder: str) -> list[str]:
        with suppress(OSError, ValueError), os.scandir(folder) as entries:
            names = [entry.name for entry in islice(entries, self._entries_left)]
            self._entries_left -= len(names)
            return [name.encode(errors="replace").decode() for name in names]
        return []

    def _as_stored(self, path: str) -> str:
        """The default file system of macOS ignores case, so `.SSH` opens `.ssh`."""
        stored = ""
        for part in path.split("/")[1:]:
            names = self._names(stored or "/") if os.path.lexists(f"{stored}/{part}") else []
            same = (name for name in names if name.casefold() == part.casefold())
            stored += "/" + (part if part in names else next(same, part))
        return stored


def _without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY)


def _kind(path: str) -> str:
    return os.path.splitext(path)[1] or os.path.basename(path)
