"""Creates placeholders for denied paths that do not exist, so that there is something to mount on.

Removing a placeholder would lift the denial in every sandbox that has a mount on it. So each sandbox holds a shared
lock, and the last one to end removes it. An unusual mode marks it as ours, so that a later run can clean up after one
that was killed.
"""

import fcntl
import os
import stat
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from stopgo.sandbox.spec import SandboxError

_MARK = stat.S_IFDIR | stat.S_ISVTX | 0o500
_FILE_MARK = stat.S_IFREG | stat.S_ISVTX | 0o444


def reserve(path: Path, cleanup: ExitStack, content: bytes | None = None) -> Path:
    """Returns what to mount on: the path, its first missing parent, or a file that stands in its way.

    The placeholder is an empty folder, or a file if there is `content`.
    """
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
            elif content is not None and point == path.parent:
                _create_file(path, content)
            else:
                os.mkdir(point / path.relative_to(point).parts[0], stat.S_IMODE(_MARK))
        except (FileExistsError, FileNotFoundError):
            continue
        except OSError as error:
            if os.stat(point).st_uid != os.geteuid() and not os.access(point, os.W_OK):
                return path  # The command has no right to create it either.
            raise SandboxError(f"{path} cannot be kept from being created: {error.strerror}. Create it.") from None
    raise SandboxError(f"{path} keeps changing. Try again.")


def _create_file(path: Path, content: bytes) -> None:
    """It appears whole, since a program outside may read it at any moment."""
    with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as file:
        file.write(content)
        os.fchmod(file.fileno(), stat.S_IMODE(_FILE_MARK))
        os.link(file.name, path)


def _is_placeholder(path: Path) -> bool:
    return os.lstat(path).st_mode & ~stat.S_ISGID in (_MARK, _FILE_MARK)


def _lock(path: Path, cleanup: ExitStack) -> bool:
    with ExitStack() as attempt:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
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
            remove = os.rmdir if path.is_dir() else os.unlink
            remove(path)
