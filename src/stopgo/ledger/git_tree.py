"""The git tree that a working folder would be committed as.

The repository is the agent's, so git never runs in it. It runs in a scratch repository with no hook, filter or
monitor, on a new index that holds the tracked names and none of their flags or times. So every file is read.
"""

import os
import re
import shutil
import stat
import subprocess
import tempfile
import time
from pathlib import Path

from stopgo.core.errors import StopgoError

SECONDS = 5.0
TREE_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_MAX_FILE_BYTES = 256 * 1024 * 1024
# These settings change what a commit holds, and none of them can make git run a program.
_PLAIN_SETTINGS = (
    "core.autocrlf",
    "core.eol",
    "core.excludesfile",
    "core.filemode",
    "core.ignorecase",
    "core.precomposeunicode",
    "core.symlinks",
)


def tree_of(folder: str) -> str | None:
    """What `git add -A` and a commit would give. None if `folder` is in no repository, or on any trouble."""
    try:
        here = Path(folder).resolve(strict=True)
        top = next((each for each in (here, *here.parents) if (each / ".git").exists()), None)
        if top is None:
            return None
        with tempfile.TemporaryDirectory(prefix="stopgo-tree-") as scratch:
            return _hash(top, Path(scratch))
    except (OSError, ValueError, RuntimeError, subprocess.SubprocessError):
        return None


def tree_at(revision: str) -> str:
    """The tree of a commit in the current folder's repository."""
    # In two steps, since a suffix would become part of a revision such as `:/text`.
    found = revision
    for suffix in ("", "^{tree}"):
        command = ["git", "--no-replace-objects", "rev-parse", "--verify", "--quiet", "--end-of-options"]
        try:
            done = subprocess.run([*command, found + suffix], capture_output=True, timeout=SECONDS)
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            raise StopgoError(f"git could not be run: {error}. Install it, or give the hash with --tree.") from None
        found = done.stdout.decode(errors="replace").strip()
        if done.returncode or not TREE_HASH.fullmatch(found):
            raise StopgoError(f"git knows no commit `{revision}` here. Run this in the repository, or use --tree.")
    return found


class _Git:
    """Runs git in the scratch folder, with an empty environment and one deadline for all its commands."""

    def __init__(self, scratch: Path) -> None:
        self._program = shutil.which("git", path=os.defpath) or shutil.which("git") or "git"
        self._deadline = time.monotonic() + SECONDS
        self._scratch = scratch
        self.env = {name: os.environ[name] for name in ("HOME", "XDG_CONFIG_HOME") if name in os.environ}
        self.env |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CEILING_DIRECTORIES": str(scratch.parent)}

    def __call__(
        self, *arguments: str, given: bytes = b"", check: bool = True, env: dict[str, str] | None = None
    ) -> bytes:
        return subprocess.run(
            [self._program, *arguments],
            input=given,
            capture_output=True,
            check=check,
            cwd=self._scratch,
            env=self.env | (env or {}),
            timeout=max(self._deadline - time.monotonic(), 0),
        ).stdout

    def settings(self, *source: str, check: bool) -> dict[str, str]:
        lines = os.fsdecode(self("config", *source, "--list", "-z", check=check)).split("\0")
        return {name: value if found else "true" for name, found, value in (line.partition("\n") for line in lines)}


def _hash(top: Path, scratch: Path) -> str | None:
    own, common = _git_folders(top)
    git = _Git(scratch)
    (scratch / "theirs.config").write_bytes(_read(common / "config"))
    settings = git.settings("--global", check=False) | git.settings("--file", "theirs.config", check=True)
    git.env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_DIR": str(scratch / "git")}
    # A git that predates GIT_CONFIG_GLOBAL would find the user's filters through these.
    home = git.env.pop("HOME", "")
    ignore = Path(git.env.pop("XDG_CONFIG_HOME", "") or f"{home}/.config") / "git/ignore"
    settings["core.excludesfile"] = os.path.expanduser(settings.get("core.excludesfile", ignore))
    git("init", "--quiet", "--template=", f"--object-format={settings.get('extensions.objectformat', 'sha1')}")
    (scratch / "git/info").mkdir(exist_ok=True)
    copies = {f"info/{name}": common / "info" / name for name in ("exclude", "attributes")}
    copies |= {"theirs": own / "index"} | {file.name: file for file in own.glob("sharedindex.*")}
    for name, file in copies.items():
        if file.exists():
            (scratch / "git" / name).write_bytes(_read(file))

    git.env["GIT_WORK_TREE"] = str(top)
    plain = []
    for name in _PLAIN_SETTINGS:
        if name in settings:
            plain += ["-c", f"{name}={settings[name]}"]
    in_work_tree = ("-C", str(top), *plain)
    # Only for steps that write no object. Writing one that the repository already has would touch its file there.
    objects = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": str(common / "objects")}
    staged = git(
        *in_work_tree, "ls-files", "--stage", "-z", env=objects | {"GIT_INDEX_FILE": str(scratch / "git/theirs")}
    )
    tracked = {}
    for line in _lines(staged):  # Each is "MODE HASH STAGE", a tab and the name. The stage of a merge is dropped.
        details, path = line.split(b"\t", 1)
        tracked[path] = details.rsplit(b" ", 1)[0]
    entries = b"".join(b"%s\t%s\0" % (mode_and_hash, path) for path, mode_and_hash in tracked.items())
    git(*in_work_tree, "update-index", "-z", "--index-info", given=entries)
    # `git add` is avoided, because it runs `git status` in each submodule, under the submodule's own configuration.
    update = (*in_work_tree, "update-index", "--add", "--remove", "--replace", "--info-only", "-z", "--stdin")
    git(*update, given=b"".join(name + b"\0" for name in tracked), env=objects)
    others = _lines(git(*in_work_tree, "ls-files", "--others", "--exclude-standard", "-z"))
    git(*update, given=b"".join(name.rstrip(b"/") + b"\0" for name in others))
    tree = git(*in_work_tree, "write-tree", "--missing-ok").decode().strip()
    return tree if TREE_HASH.fullmatch(tree) else None


def _git_folders(top: Path) -> tuple[Path, Path]:
    """Where the index is, and where the configuration and objects are. They differ in a linked worktree."""
    own = top / ".git"
    if not own.is_dir():
        own = top / os.fsdecode(_read(own)).removeprefix("gitdir:").strip()
    link = own / "commondir"
    return own, own / os.fsdecode(_read(link)).strip() if link.exists() else own


def _read(path: Path) -> bytes:
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        found = os.fstat(file.fileno())
        if not stat.S_ISREG(found.st_mode) or found.st_size > _MAX_FILE_BYTES:
            raise ValueError(f"{path} is not a plain file of a likely size")
        return file.read(found.st_size)


def _lines(output: bytes) -> list[bytes]:
    return output.split(b"\0")[:-1]
