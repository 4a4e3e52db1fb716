"""Keeps a copy of each shipped pack that a policy extends, so that an upgrade of stopgo can be compared with it.

A gate always runs the installed pack. The copy is read only for the past: by `diff`, and to verify a receipt.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path

from stopgo.policy.bases import PACKS, SNAPSHOTS, Layer
from stopgo.policy.folder import Folder


def unaccepted_packs(folder: Folder) -> dict[str, str]:
    """Each pack that is `new` or `changed` since `stopgo accept`, by its name in `extends`."""
    found = {}
    for pack, snapshot in _packs(folder):
        if not snapshot.is_dir():
            found[pack.name] = "new"
        elif differs_from_installed(snapshot):
            found[pack.name] = "changed"
    return found


def differs_from_installed(snapshot: Path) -> bool:
    return _contents(snapshot) != _contents(PACKS / snapshot.name)


def write_snapshots(folder: Folder) -> None:
    """Replaces the whole of stopgo.packs/, so that a pack which is no longer extended goes."""
    top = folder.path / SNAPSHOTS
    if top.is_symlink():
        top.unlink()
    elif top.is_dir():
        shutil.rmtree(top)
    for pack, snapshot in _packs(folder):
        for name, data in _contents(pack.path).items():
            (snapshot / name).parent.mkdir(parents=True, exist_ok=True)
            (snapshot / name).write_bytes(data)


def _packs(folder: Folder) -> Iterator[tuple[Layer, Path]]:
    return ((layer, folder.path / SNAPSHOTS / layer.pack) for layer in folder.bases if layer.pack)


def _contents(top: Path) -> dict[Path, bytes]:
    """A pack's files, without its examples. git may check them out with other line ends."""
    contents = {}
    for path in top.rglob("[!.]*"):
        name = path.relative_to(top)
        if path.is_file() and name.parts[0] != "tests" and "__pycache__" not in name.parts:
            contents[name] = path.read_bytes().replace(b"\r\n", b"\n")
    return contents
