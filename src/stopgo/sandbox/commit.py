"""Copy staged changes into the workspace. Each step can be repeated, so a killed commit can be run again."""

import hashlib
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from stopgo.core.permit import Permit
from stopgo.sandbox.changes import Change, Conflict, Unfit
from stopgo.sandbox.safe_paths import FileState, entry_at, names_in, open_file, parent_of, status_at


def check(changes: Sequence[Change], workspace: Path, *, begun: bool = False) -> None:
    """Raises Conflict unless each path is as it was. If the commit has `begun`, a path may also be partly committed."""
    paths = {change.path for change in changes}
    for change in changes:
        found = entry_at(workspace, change.path)
        if found != change.before and not (begun and _is_under_way(change, found)):
            raise Conflict(change.path)
        folder = os.path.dirname(change.path)
        if change.after and folder and folder not in paths and not _is_folder(entry_at(workspace, folder)):
            raise Conflict(folder)
        if _is_folder(found) and not _is_folder(change.after):
            for name in names_in(workspace, change.path):
                if f"{change.path}/{name}" not in paths:
                    raise Conflict(f"{change.path}/{name}")


def apply(permit: Permit, changes: Sequence[Change], upper: Path, workspace: Path) -> None:
    """Commits the changes, which must list parents before children.

    Each file is replaced atomically, with no setuid bit and no extended attribute.
    """
    judged = {change["path"] for change in permit.decision.call.arguments["changes"]}
    if unjudged := [change.path for change in changes if change.path not in judged]:
        raise Conflict(unjudged[0])
    # 1. Make the changed folders writable.
    for change in changes:
        if _is_folder(change.before) and _is_folder(entry_at(workspace, change.path)):
            _set_mode(workspace, change.path, change.before.mode | 0o700)  # type: ignore[union-attr]
    # 2. Remove what is deleted or changes its kind, children first.
    for change in reversed(changes):
        if change.before is None or not _needs_removal(change):
            continue
        found = entry_at(workspace, change.path)
        if found and found.kind == change.before.kind:
            remove = os.rmdir if found.kind == "folder" else os.unlink
            with parent_of(workspace, change.path) as (folder, name):
                remove(name, dir_fd=folder)
    # 3. Write what is new, parents first.
    for change in changes:
        if change.after and (found := entry_at(workspace, change.path)) != change.after:
            if found is not None and found != change.before and not _is_folder(found):
                raise Conflict(change.path)
            _write(change.path, change.after, upper, workspace)
    # 4. Give the folders their final modes.
    for change in reversed(changes):
        if change.after and change.after.kind == "folder":
            _set_mode(workspace, change.path, change.after.mode)
    # 5. Sync each changed folder once.
    for path in {os.path.dirname(change.path): change.path for change in changes}.values():
        with suppress(OSError), parent_of(workspace, path) as (folder, _):
            os.fsync(folder)


def _write(path: str, entry: FileState, upper: Path, workspace: Path) -> None:
    old = status_at(workspace, path)
    with parent_of(workspace, path) as (folder, name):
        owner = old or os.fstat(folder)
        draft = f".stopgo-{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}"
        if entry.kind == "folder":
            draft = name
            with suppress(FileExistsError):
                os.mkdir(name, 0o700, dir_fd=folder)
        else:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)
            if entry.kind == "symlink":
                os.symlink(entry.content, draft, dir_fd=folder)
            else:
                _copy(path, entry, upper, folder, draft)
        if os.geteuid() == 0:  # Root must not take over a user's file.
            os.chown(draft, owner.st_uid, owner.st_gid, dir_fd=folder, follow_symlinks=False)
        if draft != name:
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)


def _copy(path: str, entry: FileState, upper: Path, folder: int, draft: str) -> None:
    descriptor = os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW, 0o600, dir_fd=folder)
    try:
        with os.fdopen(descriptor, "w+b") as target, open_file(upper, path) as source:
            shutil.copyfileobj(source, target)
            target.seek(0)
            if hashlib.file_digest(target, "sha256").hexdigest() != entry.content:
                raise Unfit(f"The staged copy of `{path}` is not what was judged.")
            os.fchmod(descriptor, entry.mode)
            os.fsync(descriptor)
    except BaseException:
        os.unlink(draft, dir_fd=folder)
        raise


def _set_mode(workspace: Path, path: str, mode: int) -> None:
    with parent_of(workspace, f"{path}/x") as (folder, _):
        if (old := os.fstat(folder).st_mode) & 0o777 != mode:
            os.fchmod(folder, mode | old & 0o3000)


def _needs_removal(change: Change) -> bool:
    """Whether the old entry must be removed first. A rename cannot replace a folder, or put one in a file's place."""
    return change.before is not None and (change.after is None or _is_folder(change.before) != _is_folder(change.after))


def _is_under_way(change: Change, found: FileState | None) -> bool:
    if found is None:
        return _needs_removal(change)
    return found == change.after or (_is_folder(found) and (_is_folder(change.before) or _is_folder(change.after)))


def _is_folder(entry: FileState | None) -> bool:
    return entry is not None and entry.kind == "folder"
