"""A policy folder, read at one moment, so that its digest names exactly what was loaded."""

import hashlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.text import decode
from stopgo.policy.problems import PolicyError, Problem, raise_any

CONFIG = "stopgo.toml"
LOCK = "stopgo.lock"
MAX_FILE_BYTES = 8 * 1024 * 1024
MAX_FOLDER_DEPTH = 8
_CEDAR_FOLDERS = ("rules/", "invariants/", "drafts/", "tests/", ".")
_SETTLE_SECONDS = 0.1
_TICK_NS = 2 * 10**9

Stamp = tuple[tuple[str, int, int, int], ...]
"""The name, change time, size and inode of each file."""


@dataclass(frozen=True)
class Folder:
    """The bytes of a policy's files, by their names within the folder."""

    path: Path
    files: dict[str, bytes]
    stamp: Stamp

    @property
    def digest(self) -> str:
        return jsonio.digest({name: hashlib.sha256(data).hexdigest() for name, data in self.files.items()})

    def text(self, name: str) -> str:
        return text_of(name, self.files[name])


def policy_path(given: str | os.PathLike[str] | None) -> Path:
    """The folder that was named, or STOPGO_POLICY. It never defaults to `.`, since loading runs its Python."""
    named = given or os.environ.get("STOPGO_POLICY")
    if not named:
        raise StopgoError("No policy was named. Pass --policy DIR, or set STOPGO_POLICY.")
    path = Path(named).expanduser().absolute()
    if not (path / CONFIG).is_file():
        raise StopgoError(f"{named} is not a policy folder: it has no {CONFIG}. `stopgo init DIR` starts one.")
    return path


def read_folder(path: Path, *, settle: bool = False) -> Folder:
    """With `settle`, wait until the files stop changing: a half-saved file can be a valid, looser policy."""
    try:
        for _ in range(50):
            stamp = stamp_of(path)
            files = {name: read_limited(path, name) for name, *_ in stamp}
            if settle:
                time.sleep(_SETTLE_SECONDS)
            if stamp_of(path) == stamp:
                break
        else:
            raise PolicyError(Problem(CONFIG, 1, "The policy's files keep changing. Try again."))
    except OSError as error:
        raise PolicyError(Problem(str(error.filename), 1, f"Cannot be read: {error.strerror}.")) from None
    if CONFIG not in files:
        raise PolicyError(Problem(CONFIG, 1, "The file is missing. It may be empty, but it must be there."))
    raise_any(
        Problem(name, 1, "This file is not read. Rules go in rules/, in files that end in .cedar. Move or rename it.")
        for name in _strays(path)
    )
    return Folder(path, files, stamp)


def _strays(path: Path) -> list[str]:
    """Rule files that are misplaced or misnamed, and would silently not be loaded."""
    found = (*path.glob("*/*.cedar"), *path.glob("*.cedar.txt"), *path.glob("rules/**/*.cedar.txt"))
    names = (file.relative_to(path).as_posix() for file in found)
    return [name for name in names if name.endswith(".txt") or not name.startswith(_CEDAR_FOLDERS)]


def read_limited(folder: Path, name: str) -> bytes:
    with open(folder / name, "rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise PolicyError(Problem(name, 1, "The file is over the limit of 8 MiB. Split it."))
    return data


def text_of(name: str, data: bytes) -> str:
    try:
        return decode(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise PolicyError(Problem(name, line, "The file is not UTF-8. Save it as UTF-8.")) from None


def stamp_of(path: Path) -> Stamp:
    """Differs whenever a file of the policy has changed."""
    stats = ((name, entry.stat()) for name, entry in _entries(str(path), ""))
    return tuple(sorted((name, stat.st_ctime_ns, stat.st_size, stat.st_ino) for name, stat in stats))


class Watch:
    """Gives the folder's stamp without listing it each time. Adding or removing a file changes its folder's time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._paths: list[str] = []
        self._seen: list[tuple[int, int, int]] | None = None
        self._stamp: Stamp = ()

    def stamp(self) -> Stamp:
        if self._seen is not None and self._look() == self._seen:
            return self._stamp
        self._seen = None
        started = time.time_ns()
        self._stamp = stamp_of(self._path)
        folders = [self._path, *(each for top in ("rules", "actions") for each in _folders(self._path / top))]
        self._paths = [*map(str, folders), *(str(self._path / name) for name, *_ in self._stamp)]
        seen = self._look()
        # Trust only times older than a tick of the file system's clock. A second change in one tick would not show.
        if seen and all(changed < started - _TICK_NS for changed, *_ in seen):
            self._seen = seen
        return self._stamp

    def _look(self) -> list[tuple[int, int, int]] | None:
        try:
            return [(stat.st_ctime_ns, stat.st_size, stat.st_ino) for stat in map(os.stat, self._paths)]
        except OSError:
            return None


def _folders(top: Path) -> Iterator[str]:
    return (folder for folder, _, _ in os.walk(top, followlinks=True) if "__pycache__" not in folder)


def _entries(folder: str, prefix: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    if prefix.count("/") > MAX_FOLDER_DEPTH:
        raise PolicyError(Problem(prefix, 1, f"Folders are nested over {MAX_FOLDER_DEPTH} deep. Flatten them."))
    with os.scandir(folder) as found:
        entries = [entry for entry in found if not entry.name.startswith(".") and entry.name != "__pycache__"]
    for entry in entries:
        name = prefix + entry.name
        if entry.is_dir():
            if prefix or name in ("rules", "actions"):
                yield from _entries(entry.path, f"{name}/")
        else:
            suffix = ".py" if prefix.startswith("actions/") else ".cedar"
            if name in (CONFIG, LOCK, "actions.py") or name.lower().endswith(suffix):
                yield name, entry
