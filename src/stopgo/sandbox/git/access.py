"""Grants what git needs inside the sandbox, and makes its hooks and config read-only."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from stopgo.sandbox.git.config import (
    Git,
    Setting,
    as_file,
    last,
    may_hide_credentials,
    personal,
    without_credentials,
    workable,
)
from stopgo.sandbox.git.repositories import CONFIGS, Checkout, checkout_at, pointed_at, real, search
from stopgo.sandbox.paths import home, trace, under, within
from stopgo.sandbox.spec import Confinement, SandboxError

_IDENTITY = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "EMAIL")
_INSIDE = (
    Setting("branch.autosetupmerge", "false"),  # Tracking is recorded in the config, which is read-only.
    Setting("gc.auto", "0"),  # It runs in the background, and would be killed halfway when the command ends.
)


def with_git(confinement: Confinement) -> Confinement:
    git = Git(confinement)
    workspace = confinement.workspace
    own = checkout_at(workspace)
    outside = [own.common] if own and not within(own.common, workspace) and _points_back(own, git) else []
    writable = [workspace, *outside, *map(real, confinement.write)]
    found = search([workspace, *outside], confinement.hide)
    checkouts = _lasting(found.checkouts, own, git)
    settings = {checkout.top: git.settings_at(checkout.top) for checkout in checkouts if checkout.top != workspace}
    # Settings that cannot be read may name a folder of hooks, which would then go unprotected.
    settings[workspace] = git.settings_at(workspace, strict=own is not None)
    in_use = {folder for checkout in checkouts for folder in (checkout.git_dir, checkout.common)}

    # These belong to worktrees and submodules that are not inside, which git would otherwise prune as lost.
    protect = [folder for folder in found.git_dirs - in_use if under(folder, in_use)]
    protect = [folder for folder in protect if not any(within(used, folder) for used in in_use)]
    placeholders: dict[Path, bytes] = {}
    for checkout in checkouts:
        protect += _runs_outside(checkout, settings[checkout.top])
        placeholders |= _placeholders(checkout, settings[checkout.top])
    configs = {folder / name for folder in found.git_dirs | in_use for name in CONFIGS}
    configs |= {each.file for some in settings.values() for each in some if each.file and each.scope == "local"}
    protect = [path for path in (*protect, *placeholders) if _is_writable(path, writable)]
    _check_links(protect, writable)

    habits, lists = _habits(settings[workspace])
    return replace(
        confinement,
        read=(*confinement.read, *lists),
        write=(*confinement.write, *outside),
        protect=(*confinement.protect, *protect),
        placeholders={**confinement.placeholders, **placeholders},
        disguise={**confinement.disguise, **_scrubbed({real(path) for path in configs}, writable, git, confinement)},
        env={**{name: os.environ[name] for name in _IDENTITY if name in os.environ}, **confinement.env},
        env_files={"GIT_CONFIG_SYSTEM": as_file([*habits, *_INSIDE]), **confinement.env_files},
    )


def _points_back(checkout: Checkout, git: Git) -> bool:
    """A command can write a `.git` that names any repository. So the repository must name the workspace too."""
    if checkout.git_dir != checkout.common:
        return pointed_at(checkout.git_dir / "gitdir") == checkout.top / ".git"
    tree = last(git.settings_in(checkout.git_dir / "config"), "core.worktree")
    return tree is not None and real(checkout.git_dir / tree) == checkout.top


def _lasting(checkouts: list[Checkout], own: Checkout | None, git: Git) -> list[Checkout]:
    """Leaves out the clones in ignored folders, which a build must be able to delete."""
    if own is None:
        return checkouts
    clones = [each.top for each in checkouts if not within(each.git_dir, own.common)]
    ignored = git.ignored(own.top, clones)
    return [each for each in checkouts if each.top not in ignored]


def _runs_outside(checkout: Checkout, settings: list[Setting]) -> Iterator[Path]:
    """The hooks, the config, and the files that say where those are."""
    if not os.path.isdir(checkout.top / ".git") or os.path.islink(checkout.top / ".git"):
        yield checkout.top / ".git"
    if checkout.git_dir != checkout.common:
        yield from (checkout.git_dir / "commondir", checkout.git_dir / "gitdir")
    # If git outside replaced a config, the mount on it would be gone. It cannot while the lock is taken.
    yield checkout.common / "config.lock"
    yield from (folder / "config.worktree.lock" for folder in (checkout.git_dir, checkout.common))
    hooks = [checkout.common / "hooks"]
    for key, value, _, file in settings:
        if file:
            yield file
        if value and key == "core.hookspath":
            folder = checkout.top / os.path.expanduser(value)
            hooks += [folder, folder.parent] if folder.parts[-2:] == (".husky", "_") else [folder]
        elif value and file and key.startswith(("include.", "includeif.")):
            yield file.parent / os.path.expanduser(value)
    for folder in hooks:
        yield folder
        yield from (hook for hook in folder.glob("*") if hook.is_symlink())


def _placeholders(checkout: Checkout, settings: list[Setting]) -> dict[Path, bytes]:
    """The files that the command must not create, each with a content that changes nothing for git."""
    # Not empty, or sandbox-runtime takes the file for one of its own placeholders.
    files = {folder / "config.worktree": b"\n" for folder in (checkout.git_dir, checkout.common)}
    files[checkout.common / "config"] = b"\n"
    # In any repository, `commondir` moves the hooks and the config. With reftables, git would then lock them twice.
    if last(settings, "extensions.refstorage") != "reftable":
        files[checkout.common / "commondir"] = b"./\n"
    return files


def _is_writable(path: Path, writable: list[Path]) -> bool:
    target, links = trace(path)
    return any(under(step, writable) for step in (target, *links))


def _check_links(protect: list[Path], writable: list[Path]) -> None:
    safe = [real(path) for path in protect]
    for link in (link for path in protect for link in trace(path)[1]):
        if under(link.parent, writable) and not under(link, safe):
            raise SandboxError(
                f"The command could replace the symlink {link}, and so choose what git runs outside. Put the file or "
                "folder itself there, or name a folder of hooks with core.hooksPath. `git = false` under [sandbox] "
                "gives up this protection."
            )


def _scrubbed(configs: set[Path], shown: list[Path], git: Git, confinement: Confinement) -> dict[Path, bytes]:
    settings = {path: git.settings_in(path) for path in configs if under(path, shown)}
    clean = {path: without_credentials(each) for path, each in settings.items()}
    if confinement.backend != "sandbox-runtime":  # It cannot disguise a file, and is refused only for a credential.
        clean = {path: workable(each) for path, each in clean.items()}
    return {
        path: as_file(each)
        for path, each in clean.items()
        if each != settings[path] or may_hide_credentials(path, settings[path])
    }


def _habits(settings: list[Setting]) -> tuple[list[Setting], list[Path]]:
    """The user's own settings, and their lists of ignored files and of attributes."""
    habits = list(personal(settings))
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or home() / ".config", "git")
    lists = []
    for key, default in (("core.excludesfile", "ignore"), ("core.attributesfile", "attributes")):
        path = Path(os.path.expanduser(last(habits, key) or folder / default))
        if path.is_absolute() and os.path.isfile(path):
            habits.append(Setting(key, str(path)))
            lists.append(path)
    return habits, lists
