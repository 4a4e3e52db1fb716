"""Creates empty placeholder folders for denied paths that do not exist, so that there is something to mount on.

Removing a placeholder would lift the denial in every sandbox that has a mount on it. So each sandbox holds a shared
lock, and the last one to end removes it. An unusual mode marks it as ours, so that a later run can clean up after one
that was killed.
"""

import fcntl
import os
import stat
from contextlib import ExitStack, suppress
from pathlib import Path

from stopgo.sandbox.spec import SandboxError

_MARK = stat.S_IFDIR | stat.S_ISVTX | 0o500


def reserve(path: Path, cleanup: ExitStack) -> Path:
    """Returns what to mount on: the path, its first missing parent, or a file that stands in its way."""
    for _ in range(100):
        point = path
        while not os.path.lexists(point):
            point = point.parent
        try:
            if _is_placeholder(point):
                if _lock(point, cleanup):
                    return point
            elif point == path or not point.is_dir():
                return point
            else:
                os.mkdir(point / path.relative_to(point).parts[0], stat.S_IMODE(_MARK))
        except (FileExistsError, FileNotFoundError):
            continue
        except OSError as error:
            if os.stat(point).st_uid != os.geteuid() and not os.access(point, os.W_OK):
                return path  # The command has no right to create it either.
            raise SandboxError(f"{path} cannot be kept from being created: {error.strerror}. Create it.") from None
    raise SandboxError(f"{path} keeps changing. Try again.")


def _is_placeholder(path: Path) -> bool:
    return os.lstat(path).st_mode & ~stat.S_ISGID == _MARK


def _lock(path: Path, cleanup: ExitStack) -> bool:
    with ExitStack() as attempt:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        attempt.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        if not os.path.samestat(os.fstat(descriptor), os.lstat(path)):
            return False
        attempt.callback(_release, path, descriptor)
        cleanup.push(attempt.pop_all())
    return True


def _release(path: Path, descriptor: int) -> None:
    with suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(descriptor), os.lstat(path)):
            os.rmdir(path)
