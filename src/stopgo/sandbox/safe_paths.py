"""Reaches files under a folder one name at a time, so that no symlink is ever followed."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Literal

from msgspec import Struct

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class FileState(Struct, frozen=True):
    """The kind, mode and content of a path. Two equal states have the same content."""

    kind: Literal["file", "folder", "symlink", "special"]
    mode: int = 0
    content: str = ""
    """A file's SHA-256, or a symlink's target."""
    size: int = 0


@contextmanager
def parent_of(root: Path, path: str) -> Iterator[tuple[int, str]]:
    """The open folder that holds `path`, and its last name. A symlink on the way raises OSError."""
    *folders, name = path.split("/")
    if {"", ".", ".."} & {*folders, name}:
        raise FileNotFoundError(path)
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for folder in folders:
            above = descriptor
            descriptor = os.open(folder, _FOLDER, dir_fd=above)
            os.close(above)
        yield descriptor, name
    finally:
        os.close(descriptor)


def status_at(root: Path, path: str) -> os.stat_result | None:
    """The path's `lstat`. None if nothing is there, or if a parent is no longer a folder."""
    try:
        with parent_of(root, path) as (folder, name):
            return os.lstat(name, dir_fd=folder)
    except (FileNotFoundError, NotADirectoryError):
        return None


def open_file(root: Path, path: str) -> BufferedReader:
    with parent_of(root, path) as (folder, name):
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(f"{path} is not a regular file")
    return os.fdopen(descriptor, "rb")


def entry_at(root: Path, path: str) -> FileState | None:
    status = status_at(root, path)
    if status is None:
        return None
    mode = status.st_mode & 0o777
    if stat.S_ISDIR(status.st_mode):
        return FileState("folder", mode)
    if stat.S_ISLNK(status.st_mode):
        with parent_of(root, path) as (folder, name):
            return FileState("symlink", content=os.readlink(name, dir_fd=folder))
    if not stat.S_ISREG(status.st_mode):
        return FileState("special")
    with open_file(root, path) as file:
        return FileState("file", mode, hashlib.file_digest(file, "sha256").hexdigest(), status.st_size)


def names_in(root: Path, path: str) -> list[str]:
    with parent_of(root, f"{path}/x" if path else "x") as (folder, _):
        return sorted(os.listdir(folder))
