"""Turns `[sandbox]` in stopgo.toml into the files, environment and limits of a confined command."""

import glob
import os
import site
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from stopgo.ledger.state import without_password
from stopgo.policy.bases import SNAPSHOTS
from stopgo.policy.config import Config
from stopgo.policy.folder import CONFIG, LOCK, Folder, read_folder
from stopgo.policy.settings import read_settings
from stopgo.sandbox import paths
from stopgo.sandbox.git.access import with_git
from stopgo.sandbox.programs import with_programs
from stopgo.sandbox.selftest import PATH
from stopgo.sandbox.spec import Confinement, Limits, SandboxError

if TYPE_CHECKING:
    from stopgo.policy.source import Source

_LOADED = (CONFIG, LOCK, "actions.py", "actions", "rules")
_KEPT_BESIDE = ("invariants", "drafts", "tests", SNAPSHOTS)


class Outline(NamedTuple):
    """The part of a policy that the sandbox needs. It is read without loading Cedar or the policy's Python."""

    folder: Folder
    config: Config


def read_outline(path: Path) -> Outline:
    folder = read_folder(path)
    return Outline(folder, read_settings(folder)[1])


def confinement_for(source: "Source | Outline", workspace: Path, state: Path) -> Confinement:
    settings = source.config.sandbox
    workspace = _real(workspace)
    state = state.absolute()
    folders = [layer.path for layer in source.folder.layers]
    for folder in folders:
        _check_workspace(workspace, _real(folder), _real(state))
    own = _own_files()
    passed = without_password({name: os.environ[name] for name in settings.pass_env if name in os.environ})
    return Confinement(
        workspace,
        backend=settings.backend,
        mount_at=settings.mount_at,
        read=(*(_path(name, workspace) for name in settings.read), *folders, Path(sys.executable), *own),
        write=tuple(_path(name, workspace) for name in settings.write),
        # stopgo's own code also runs outside, where the next start would load whatever was written to it.
        # The state is protected as well as hidden, so that no symlink on the way to it can be swapped.
        protect=(*_policy_files(source, workspace), state, *(path for path in own if _real(path) != workspace)),
        hide=(state, *(path for pattern in settings.hide for path in _matches(pattern, workspace))),
        env={"PATH": f"{Path(sys.executable).parent}:{PATH}", **passed, **settings.env},
        limits=Limits(
            settings.memory_mb, settings.file_mb, settings.open_files, settings.processes, settings.cpu_seconds
        ),
    )


def for_work(source: "Source | Outline", workspace: Path, state: Path) -> Confinement:
    """The policy's sandbox, with what work on a project needs from outside: git, and the activated environment."""
    settings = source.config.sandbox
    confinement = confinement_for(source, workspace, state)
    confinement = with_programs(confinement, keep_path="PATH" in (*settings.env, *settings.pass_env))
    return with_git(confinement) if settings.git else confinement


def _check_workspace(workspace: Path, policy: Path, state: Path) -> None:
    fix = "Start from the project's own folder."
    if paths.within(_real(Path(os.path.expanduser("~"))), workspace):
        raise SandboxError(f"The workspace {workspace} would hand the command your whole home folder. {fix}")
    if paths.within(workspace, state):
        raise SandboxError(f"The workspace lies in the state folder {state}. {fix} Or move $STOPGO_STATE.")
    if workspace != policy and paths.within(workspace, policy):
        raise SandboxError(f"The workspace lies in the policy folder {policy}. {fix} Or move the policy.")


def _policy_files(source: "Source | Outline", workspace: Path) -> Iterator[Path]:
    for folder in (layer.path for layer in source.folder.layers):
        if _real(folder) != workspace:
            yield folder
        else:
            yield from (folder / name for name in _LOADED)
            yield from (folder / name for name in _KEPT_BESIDE if (folder / name).exists())
    # A file may be a symlink to somewhere writable.
    yield from map(source.folder.path_of, source.folder.files)


def _own_files() -> list[Path]:
    found = [Path(__file__).parents[1], *paths.runtime()]
    if sys.prefix != sys.base_prefix:
        return [*found, Path(sys.prefix)]
    installed = [*site.getsitepackages(), site.getusersitepackages(), str(Path(sys.executable).with_name("stopgo"))]
    return [*found, *(Path(path) for path in installed if os.path.exists(path))]


def _path(name: str, workspace: Path) -> Path:
    return workspace / os.path.expanduser(name)


def _matches(pattern: str, workspace: Path) -> list[Path]:
    """The paths that a `hide` pattern names. A plain name is included even if it does not exist yet."""
    if not glob.has_magic(pattern):
        return [_path(pattern, workspace)]
    if any("**" in part and part != "**" for part in pattern.split("/")):
        raise SandboxError(f"In `hide`, {pattern} has `**` inside a name. Write `*`, or `**/` for any depth.")
    # A name such as `[id].csv` may be meant literally.
    named = _path(pattern, workspace)
    literal = [named] if os.path.lexists(named) else []
    path = Path(os.path.expanduser(pattern))
    top = Path(path.anchor) if path.is_absolute() else workspace
    relative = str(path.relative_to(path.anchor)).removesuffix("/**")
    return [*literal, *(top.glob(relative) if relative != "**" else [top])]


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
