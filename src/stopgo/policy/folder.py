"""A policy folder and its bases, read at one moment, so that its digest names exactly what was loaded."""

import hashlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.policy.bases import Layer, find_layers
from stopgo.policy.files import CONFIG as CONFIG
from stopgo.policy.files import LOCK as LOCK
from stopgo.policy.files import read_limited as read_limited
from stopgo.policy.files import text_of as text_of
from stopgo.policy.problems import PolicyError, Problem, raise_any

MAX_FOLDER_DEPTH = 8
_CEDAR_FOLDERS = ("rules/", "invariants/", "drafts/", "tests/", ".")
_SETTLE_SECONDS = 0.1
_TICK_NS = 2 * 10**9

Stamp = tuple[tuple[str, int, int, int], ...]
"""The name, change time, size and inode of each file."""


@dataclass(frozen=True)
class Folder:
    """The bytes of a policy's files, by their names within the folder. A base's names start with its prefix."""

    path: Path
    files: dict[str, bytes]
    stamp: Stamp
    layers: tuple[Layer, ...]
    """Each base before the layers that extend it, and the policy's own folder last."""

    @property
    def bases(self) -> tuple[Layer, ...]:
        return self.layers[:-1]

    @property
    def digest(self) -> str:
        return jsonio.digest({name: hashlib.sha256(data).hexdigest() for name, data in self.files.items()})

    def text(self, name: str) -> str:
        return text_of(name, self.files[name])

    def layer_of(self, name: str) -> Layer:
        """The layer that a file belongs to. One layer's folder may lie inside that of another."""
        return max((each for each in self.layers if name.startswith(each.prefix)), key=lambda each: len(each.prefix))

    def names_in(self, layer: Layer) -> list[str]:
        """The layer's own files, without its prefix."""
        return [name.removeprefix(layer.prefix) for name in self.files if self.layer_of(name) == layer]

    def path_of(self, name: str) -> Path:
        layer = self.layer_of(name)
        return layer.path / name.removeprefix(layer.prefix)

    def name_of(self, path: str) -> str | None:
        """The name of the file at this path. None if it lies outside the policy's folders."""
        for layer in sorted(self.layers, key=lambda each: -len(str(each.path))):
            if path.startswith(f"{layer.path}/"):
                return layer.prefix + path.removeprefix(f"{layer.path}/")
        return None


def policy_path(given: str | os.PathLike[str] | None) -> Path:
    """The folder that was named, or STOPGO_POLICY. It never defaults to `.`, since loading runs its Python."""
    named = given or os.environ.get("STOPGO_POLICY")
    if not named:
        raise StopgoError("No policy was named. Pass --policy DIR, or set STOPGO_POLICY.")
    path = Path(named).expanduser().absolute()
    if not (path / CONFIG).is_file():
        raise StopgoError(f"{named} is not a policy folder: it has no {CONFIG}. `stopgo init DIR` starts one.")
    return path


def read_folder(path: Path, *, settle: bool = False, accepted_packs: bool = False) -> Folder:
    """With `settle`, wait until the files stop changing: a half-saved file can be a valid, looser policy."""
    try:
        for _ in range(50):
            layers = find_layers(path, accepted_packs=accepted_packs)
            stamp = _stamp_of(layers)
            files = {
                layer.prefix + name: read_limited(layer.path, name, layer.prefix)
                for layer in layers
                for name in sorted(name for name, _ in _entries(str(layer.path), ""))
            }
            if settle:
                time.sleep(_SETTLE_SECONDS)
            if find_layers(path, accepted_packs=accepted_packs) == layers and _stamp_of(layers) == stamp:
                break
        else:
            raise PolicyError(Problem(CONFIG, 1, "The policy's files keep changing. Try again."))
    except OSError as error:
        raise PolicyError(Problem(str(error.filename), 1, f"Cannot be read: {error.strerror}.")) from None
    if CONFIG not in files:
        raise PolicyError(Problem(CONFIG, 1, "The file is missing. It may be empty, but it must be there."))
    stray = "This file is not read. Rules go in rules/, in files that end in .cedar. Move or rename it."
    raise_any(Problem(layer.prefix + name, 1, stray) for layer in layers for name in _strays(layer.path))
    return Folder(path, files, stamp, layers)


def _strays(path: Path) -> list[str]:
    """Rule files that are misplaced or misnamed, and would silently not be loaded."""
    found = (*path.glob("*/*.cedar"), *path.glob("*.cedar.txt"), *path.glob("rules/**/*.cedar.txt"))
    names = (file.relative_to(path).as_posix() for file in found)
    return [name for name in names if name.endswith(".txt") or not name.startswith(_CEDAR_FOLDERS)]


def _stamp_of(layers: tuple[Layer, ...]) -> Stamp:
    """Differs whenever a file of the policy has changed."""
    stats = ((layer.prefix + name, entry.stat()) for layer in layers for name, entry in _entries(str(layer.path), ""))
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
        layers = find_layers(self._path)
        self._stamp = _stamp_of(layers)
        self._paths = [path for layer in layers for path in _watched(layer.path)]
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


def _watched(path: Path) -> Iterator[str]:
    yield str(path)
    for top in ("rules", "actions"):
        yield from (folder for folder, _, _ in os.walk(path / top, followlinks=True) if "__pycache__" not in folder)
    yield from (entry.path for _, entry in _entries(str(path), ""))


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
