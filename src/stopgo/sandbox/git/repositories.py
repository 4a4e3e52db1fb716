"""Finds the repositories in a folder from their files. An earlier command may have written any of those."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

CONFIGS = ("config", "config.worktree")
_LONGEST_POINTER = 8192


class Checkout(NamedTuple):
    """A working tree. In a linked worktree, `common` holds what it shares with the others."""

    top: Path
    git_dir: Path
    common: Path


@dataclass
class Found:
    """What a search found."""

    checkouts: list[Checkout] = field(default_factory=list)
    git_dirs: set[Path] = field(default_factory=set)
    """Each folder that git would take for a repository, whatever its name."""
    unreadable: list[Path] = field(default_factory=list)


def search(folders: Iterable[Path], skip: Collection[Path]) -> Found:
    """Walks the folders whole, and follows no symlink."""
    found = Found()
    skipped = {str(real(path)) for path in skip}
    waiting = [str(folder) for folder in folders]
    while waiting:
        folder = waiting.pop()
        if folder in skipped:
            continue
        try:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError:
            found.unreadable.append(Path(folder))
            continue
        waiting += [entry.path for entry in entries.values() if entry.is_dir(follow_symlinks=False)]
        if "HEAD" in entries and ("objects" in entries or "commondir" in entries):
            found.git_dirs.add(Path(folder))
        if ".git" in entries and (checkout := checkout_at(Path(folder))):
            found.checkouts.append(checkout)
            found.git_dirs.add(checkout.git_dir)
    return found


def checkout_at(top: Path) -> Checkout | None:
    entry = top / ".git"
    git_dir = real(entry) if os.path.isdir(entry) else pointed_at(entry, "gitdir: ")
    if git_dir is None or not os.path.isdir(git_dir):
        return None
    return Checkout(top, git_dir, git_dir.parent.parent if is_linked(git_dir) else git_dir)


def is_linked(git_dir: Path) -> bool:
    """Whether this is a linked worktree's folder, in its usual place in the repository that it names."""
    common = git_dir.parent.parent
    is_in_place = git_dir.parent.name == "worktrees" and os.path.isfile(common / "HEAD")
    return is_in_place and pointed_at(git_dir / "commondir") == common


def pointed_at(file: Path, prefix: str = "") -> Path | None:
    """The real path that one of git's one-line files names."""
    if not os.path.isfile(file):
        return None
    try:
        with file.open("rb") as stream:
            text = os.fsdecode(stream.read(_LONGEST_POINTER)).rstrip("\r\n").partition("\0")[0]
    except OSError:
        return None
    return real(file.parent / text.removeprefix(prefix)) if text.startswith(prefix) else None


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))
