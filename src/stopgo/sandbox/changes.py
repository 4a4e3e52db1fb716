"""Lists the changes that an overlay's upper folder makes to the workspace. Only touched paths are read."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from stopgo.core.errors import StopgoError
from stopgo.sandbox.safe_paths import FileState, entry_at, names_in, status_at

MAX_CHANGES = 20_000
MAX_DEPTH = 64
MAX_BYTES = 4 * 1024**3


class Unfit(StopgoError):
    """The staged changes cannot be committed, whatever the rules say."""


class Conflict(Unfit):
    """Someone else changed a path in the workspace after the stage began."""

    def __init__(self, path: str) -> None:
        super().__init__(f"`{path}` was changed by someone else meanwhile. Read it again, and redo the change.")


class Change(Struct, frozen=True):
    """The state of one path before and after a staged command. None means that the path does not exist."""

    path: str
    before: FileState | None
    after: FileState | None

    @property
    def verb(self) -> Literal["created", "changed", "deleted"]:
        if self.before is None:
            return "created"
        return "deleted" if self.after is None else "changed"


def changes_in(upper: Path, workspace: Path, since_ns: int) -> list[Change]:
    """Parents come before their children. Raises Conflict for a path that the workspace changed after `since_ns`."""
    scan = _Scan(upper, workspace, since_ns)
    try:
        scan.folder("", opaque=False)
    except OSError as error:
        raise Unfit(f"The changes cannot all be read: {error}.") from None
    return sorted(scan.changes, key=lambda change: change.path.split("/"))


class _Scan:
    """Walks the upper folder, and collects how it differs from the workspace."""

    def __init__(self, upper: Path, workspace: Path, since_ns: int) -> None:
        self.changes: list[Change] = []
        self._upper = upper
        self._workspace = workspace
        self._since = since_ns
        self._bytes = 0

    def folder(self, path: str, *, opaque: bool) -> None:
        """Scans a folder. With `opaque`, it replaces the workspace's folder, so any name that it lacks was deleted."""
        if path.count("/") >= MAX_DEPTH:
            raise Unfit(f"Folders are nested over {MAX_DEPTH} deep.")
        if not path:
            os.chmod(self._upper, 0o700)
        names = names_in(self._upper, path)
        for name in names:
            self._entry(f"{path}/{name}" if path else name, opaque)
        if opaque and _is_folder(status_at(self._workspace, path)):
            for name in set(names_in(self._workspace, path)).difference(names):
                self._delete(f"{path}/{name}")

    def _entry(self, path: str, opaque: bool) -> None:
        staged = self._upper / path
        status = staged.lstat()
        if stat.S_ISCHR(status.st_mode) and status.st_rdev == 0:  # The overlay's mark of a deletion.
            self._delete(path)
            return
        after = self._staged_entry(path, status)
        before = self._present(path)
        copied_up = after.kind == "file" and _attribute(staged, "origin") is not None
        if before is None and copied_up and not self._was_there_at_the_start(path):
            raise Conflict(path)
        if before != after:
            self._add(Change(path, before, after))
        if after.kind == "folder":
            self.folder(path, opaque=opaque or _attribute(staged, "opaque") == b"y")
        elif before and before.kind == "folder":
            self._delete_under(path)

    def _staged_entry(self, path: str, status: os.stat_result) -> FileState:
        if stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode):
            # A mode of 000 would stop an ordinary user from reading it.
            os.chmod(self._upper / path, 0o700)
            self._bytes += status.st_size
        if self._bytes > MAX_BYTES:
            raise Unfit("The changes are over the limit of 4 GiB.")
        entry = entry_at(self._upper, path)
        if entry is None or entry.kind == "special":
            raise Unfit(f"`{path}` is a pipe, socket or device. Make those under /tmp.")
        return entry if entry.kind == "symlink" else replace(entry, mode=status.st_mode & 0o777)

    def _was_there_at_the_start(self, path: str) -> bool:
        """Whether the file's folder in the workspace is unchanged since the stage began.

        The overlay copied this file up, but the workspace has nothing at its path. Either the command renamed it, or
        someone else deleted it, which changes the folder.
        """
        folder = path.rpartition("/")[0]
        status = status_at(self._workspace, folder) if folder else self._workspace.stat()
        return status is None or status.st_ctime_ns < self._since

    def _present(self, path: str) -> FileState | None:
        entry = entry_at(self._workspace, path)
        status = status_at(self._workspace, path)
        if status and not _is_folder(status) and status.st_ctime_ns >= self._since:
            raise Conflict(path)
        return entry

    def _delete(self, path: str) -> None:
        if before := self._present(path):
            self._add(Change(path, before, None))
            if before.kind == "folder":
                self._delete_under(path)

    def _delete_under(self, path: str) -> None:
        for name in names_in(self._workspace, path):
            self._delete(f"{path}/{name}")

    def _add(self, change: Change) -> None:
        self.changes.append(change)
        if len(self.changes) > MAX_CHANGES:
            raise Unfit(f"Over {MAX_CHANGES:,} paths were changed. Do the work in smaller steps.")


def check_links(changes: list[Change], workspace: Path, mounted_at: str) -> None:
    """Refuses a new symlink that leads out of the workspace, since a later unconfined write would follow it."""
    for change in changes:
        if change.after is None or change.after.kind != "symlink":
            continue
        target = change.after.content
        folder = os.path.dirname(change.path)
        if target.startswith("/"):
            if mounted_at != str(workspace) or not target.startswith(f"{mounted_at}/"):
                raise Unfit(f"`{change.path}` is a symlink that leads out of the workspace. Use a relative one.")
            target = target.removeprefix(f"{mounted_at}/")
            folder = ""
        steps = [step for step in target.split("/") if step not in ("", ".")]
        levels_up = next((count for count, step in enumerate(steps) if step != ".."), len(steps))
        landing = Path(os.path.realpath(workspace / os.path.normpath(os.path.join(folder, *steps) or ".")))
        # A `..` after a name is refused, because that name may itself be a symlink.
        if ".." in steps[levels_up:] or levels_up > len(Path(folder).parts) or not landing.is_relative_to(workspace):
            raise Unfit(f"`{change.path}` is a symlink that leads out of the workspace.")


def _is_folder(status: os.stat_result | None) -> bool:
    return status is not None and stat.S_ISDIR(status.st_mode)


def _attribute(path: Path, name: str) -> bytes | None:
    with suppress(OSError):
        return os.getxattr(path, f"user.overlay.{name}", follow_symlinks=False)
    return None
