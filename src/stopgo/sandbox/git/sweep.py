"""After a run, sets aside the hooks and config in the repositories that no mount could protect, such as new ones.

Git outside would use them: `git status` alone enters a nested repository that is in the index.
"""

import logging
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stopgo.core.text import visible
from stopgo.sandbox.git.config import Git, as_file, inert
from stopgo.sandbox.git.repositories import CONFIGS, Found, checkout_at, is_linked, pointed_at, real, search
from stopgo.sandbox.paths import under
from stopgo.sandbox.spec import Confinement, SandboxError

_PARTS = (*CONFIGS, "hooks", "commondir", "rebase-merge")
_EXEC = re.compile(rb"(?m)^\s*(x|exec)\s")
_LONGEST_PLAN = 16 << 20
log = logging.getLogger("stopgo")


@contextmanager
def swept(confinement: Confinement) -> Iterator[None]:
    """Every process inside must have ended when the context does."""
    writable = [confinement.workspace, *map(real, confinement.write)]
    denied = [real(path) for path in (*confinement.protect, *confinement.hide)]
    own = checkout_at(confinement.workspace)
    folders = [confinement.workspace, *([own.common] if own and own.common in writable else [])]

    def stamps(found: Found) -> dict[Path, object]:
        parts = (folder / name for folder in found.git_dirs if under(folder, writable) for name in _PARTS)
        return {part: _stamp(part) for part in parts if os.path.lexists(part) and not under(part, denied)}

    before = search(folders, confinement.hide)
    known = stamps(before)
    try:
        yield
    finally:
        after = search(folders, confinement.hide)
        git = Git(confinement)
        for part, stamp in sorted(stamps(after).items()):
            if stamp != known.get(part):
                _disarm(part, git)
        for folder in sorted(set(after.unreadable) - set(before.unreadable)):
            log.warning("%s cannot be read, so it was not searched for git hooks. Look there.", visible(str(folder)))


def _stamp(part: Path) -> object:
    """Differs once the file, or a file in the folder, has changed. No program can set a file's change time."""
    try:
        paths = [part, *sorted(part.iterdir())] if part.is_dir() else [part]
        return [(path.name, path.stat().st_ino, path.stat().st_ctime_ns) for path in paths]
    except OSError:
        return object()


def _can_run_something(part: Path, git: Git) -> bool:
    if part.is_symlink() or not (part.is_dir() or part.is_file()) or not os.access(part, os.R_OK):
        return True
    if part.name == "commondir":
        return not is_linked(part.parent) and pointed_at(part) != part.parent
    if part.name == "hooks":
        return part.is_dir() and any(not name.endswith(".sample") for name in os.listdir(part))
    if part.name == "rebase-merge":
        plan = part / "git-rebase-todo"
        return plan.is_file() and (plan.stat().st_size > _LONGEST_PLAN or bool(_EXEC.search(plan.read_bytes())))
    settings = git.settings_in(part)
    is_unread = not settings and part.stat().st_size > 1  # Another sandbox's placeholder has one byte.
    return is_unread or inert(settings) != settings


def _disarm(part: Path, git: Git) -> None:
    name = visible(str(part))
    try:
        if not _can_run_something(part, git):
            return
        aside = part.with_name(f"{part.name}.from-sandbox-{os.urandom(4).hex()}")
        part.parent.chmod(part.parent.stat().st_mode | stat.S_IWUSR)
        part.rename(aside)
        if part.name in CONFIGS:
            with part.open("xb") as file:
                file.write(as_file(inert(git.settings_in(aside))))
    except (OSError, SandboxError) as error:
        log.error("%s could not be checked: %s. Read it before you run git there.", name, visible(str(error)))
    else:
        log.warning("%s could make git run a program outside the sandbox. It was set aside as %s.", name, aside.name)
