"""What an overlay's upper folder means for the workspace. The cost follows what was touched."""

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
    def __init__(self, path: str) -> None:
        super().__init__(f"`{path}` was changed by someone else meanwhile. Read it again, and redo the change.")


class Change(Struct, frozen=True):
    path: str
    before: FileState | None
    after: FileState | None

    @property
    def verb(self) -> Literal["created", "changed", "deleted"]:
        return "created" if self.before is None else "deleted" if self.after is None else "changed"


def changes_in(upper: Path, workspace: Path, since_ns: int) -> list[Change]:
    """Parents come before their children. Raises Conflict for a path that the workspace changed after `since_ns`."""
    scan = _Scan(upper, workspace, since_ns)
    try:
        scan.folder("", shadows=False)
    except OSError as error:
        raise Unfit(f"The changes cannot all be read: {error}.") from None
    return sorted(scan.changes, key=lambda change: change.path.split("/"))


class _Scan:
    def __init__(self, upper: Path, workspace: Path, since_ns: int) -> None:
        self.changes: list[Change] = []
        self._upper, self._workspace, self._since = upper, workspace, since_ns
        self._bytes = 0

    def folder(self, path: str, *, shadows: bool) -> None:
        """A folder that `shadows` the workspace's was made anew, so what it lacks is deleted."""
        if path.count("/") >= MAX_DEPTH:
            raise Unfit(f"Folders are nested over {MAX_DEPTH} deep.")
        if not path:
            os.chmod(self._upper, 0o700)
        names = names_in(self._upper, path)
        for name in names:
            self._entry(f"{path}/{name}" if path else name, shadows)
        if shadows and _is_folder(status_at(self._workspace, path)):
            for name in set(names_in(self._workspace, path)).difference(names):
                self._delete(f"{path}/{name}")

    def _entry(self, path: str, shadows: bool) -> None:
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
            self.folder(path, shadows=shadows or _attribute(staged, "opaque") == b"y")
        elif before and before.kind == "folder":
            self._delete_under(path)

    def _staged_entry(self, path: str, status: os.stat_result) -> FileState:
        if stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode):
            # With mode 000 it would hide what it holds from an ordinary user.
            os.chmod(self._upper / path, 0o700)
            self._bytes += status.st_size
        if self._bytes > MAX_BYTES:
            raise Unfit("The changes are over the limit of 4 GiB.")
        entry = entry_at(self._upper, path)
        if entry is None or entry.kind == "special":
            raise Unfit(f"`{path}` is a pipe, socket or device. Make those under /tmp.")
        return entry if entry.kind == "symlink" else replace(entry, mode=status.st_mode & 0o777)

    def _was_there_at_the_start(self, path: str) -> bool:
        """A file that came from the workspace, and is not there now, was renamed here or deleted there."""
        folder = path.rpartition("/")[0]
        status = status_at(self._workspace, folder) if folder else self._workspace.stat()
        return status is None or status.st_ctime_ns < self._since

    def _present(self, path: str) -> FileState | None:
        entry, status = entry_at(self._workspace, path), status_at(self._workspace, path)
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
    """A link out of the workspace would be a trap for whoever next writes there without a sandbox."""
    for change in changes:
        if change.after is None or change.after.kind != "symlink":
            continue
        target, folder = change.after.content, os.path.dirname(change.path)
        if target.startswith("/"):
            if mounted_at != str(workspace) or not target.startswith(f"{mounted_at}/"):
                raise Unfit(f"`{change.path}` is a symlink that leads out of the workspace. Use a relative one.")
            target, folder = target.removeprefix(f"{mounted_at}/"), ""
        steps = [step for step in target.split("/") if step not in ("", ".")]
        rises = next((count for count, step in enumerate(steps) if step != ".."), len(steps))
        landing = Path(os.path.realpath(workspace / os.path.normpath(os.path.join(folder, *steps) or ".")))
        # After another link, `..` goes somewhere that the text does not show.
        if ".." in steps[rises:] or rises > len(Path(folder).parts) or not landing.is_relative_to(workspace):
            raise Unfit(f"`{change.path}` is a symlink that leads out of the workspace.")


def _is_folder(status: os.stat_result | None) -> bool:
    return status is not None and stat.S_ISDIR(status.st_mode)


def _attribute(path: Path, name: str) -> bytes | None:
    with suppress(OSError):
        return os.getxattr(path, f"user.overlay.{name}", follow_symlinks=False)
    return None
