"""A stage: a folder in the state that holds one command's writes until they are committed or discarded."""

import fcntl
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec import Struct

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.sandbox.changes import Change
from stopgo.sandbox.safe_paths import open_file
from stopgo.sandbox.spec import Overlay

FORMAT = 1
_JOURNAL = "journal.json"


class Journal(Struct, frozen=True):
    """All that is needed to judge and commit a stage from another process."""

    version: int
    workspace: str
    policy: str
    run: str
    principal: str
    request: str
    """A digest of the command or call, so that a repeat finds this stage and does not run."""
    origin: str | None
    """The id of the call that made the changes."""
    arguments: dict[str, Any]
    changes: list[Change]
    ticket: str | None = None


class Stage:
    """One stage's folder. The object holds the folder's lock until `release` or `discard`."""

    def __init__(self, folder: Path, lock: int) -> None:
        self.folder = folder
        self.id = folder.name
        self.overlay = Overlay(folder / "upper", folder / "work")
        self.started_ns = 0
        self._lock: int | None = lock

    @classmethod
    def create(cls, state: Path, workspace: Path) -> Self:
        draft = state / "stages" / f".{secrets.token_hex(8)}"
        draft.parent.mkdir(mode=0o700, exist_ok=True)
        draft.mkdir(mode=0o700)
        lock = os.open(draft, os.O_RDONLY)
        fcntl.flock(lock, fcntl.LOCK_EX)
        # It is locked before it gets its `s_` name, since others treat an unlocked stage as abandoned.
        stage = cls(draft.rename(draft.with_name(f"s_{draft.name[1:]}")), lock)
        stage.overlay.work.mkdir()
        stage.overlay.upper.mkdir()
        stage.overlay.upper.chmod(workspace.stat().st_mode & 0o777)
        # Take the start from the file system's coarse clock, once it has moved past any write that came before.
        earlier = stage.folder.stat().st_ctime_ns
        while (now := _touched(stage.folder)) <= earlier:
            time.sleep(0.001)
        stage.started_ns = now
        return stage

    @classmethod
    def take(cls, folder: Path, *, wait: bool) -> Self | None:
        """Locks an existing stage. None if it is gone, or if it is in use and `wait` is false."""
        try:
            lock = os.open(folder, os.O_RDONLY)
        except FileNotFoundError:
            return None
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            if folder.exists():
                return cls(folder, lock)
        os.close(lock)
        return None

    def save(self, journal: Journal, *, with_files: bool = False) -> None:
        """Writes the journal durably. With `with_files`, the staged files are synced first."""
        if with_files:
            for change in journal.changes:
                if change.after and change.after.kind == "file":
                    with open_file(self.overlay.upper, change.path) as file:
                        os.fsync(file.fileno())
        with open(self.folder / "draft", "wb") as file:
            file.write(jsonio.dumps(journal))
            file.flush()
            os.fsync(file.fileno())
        os.rename(self.folder / "draft", self.folder / _JOURNAL)
        if self._lock is not None:
            os.fsync(self._lock)

    def discard(self) -> None:
        (self.folder / _JOURNAL).unlink(missing_ok=True)
        with suppress(OSError, RecursionError):
            _make_removable(self.folder)
            shutil.rmtree(self.folder)
        self.release()

    def release(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """A stage with a journal is kept, for review or recovery."""
        if self._lock is not None and not (self.folder / _JOURNAL).exists():
            self.discard()
        self.release()


def stages_in(state: Path) -> list[Path]:
    return sorted((state / "stages").glob("s_*"))


def journal_of(folder: Path) -> Journal | None:
    try:
        data = jsonio.load_own((folder / _JOURNAL).read_bytes())
        if data["version"] != FORMAT:
            raise StopgoError(f"The stage {folder} has format {data['version']}. Upgrade stopgo.")
        return msgspec.convert(data, Journal)
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
        raise StopgoError(f"The stage {folder} is damaged: {error}. Delete it to drop its changes.") from None


@contextmanager
def committing(state: Path, workspace: Path) -> Iterator[None]:
    """Takes the lock that allows one commit at a time in a workspace."""
    with open(state / "stages" / f"{jsonio.digest(str(workspace))[:16]}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _touched(path: Path) -> int:
    os.utime(path)
    return path.stat().st_ctime_ns


def _make_removable(folder: Path) -> None:
    """Makes a tree removable. The overlay's work folder has mode 000, and so may anything that the command made."""
    folder.chmod(0o700)
    with os.scandir(folder) as entries:
        below = [Path(entry.path) for entry in entries if entry.is_dir(follow_symlinks=False)]
    for each in below:
        _make_removable(each)
