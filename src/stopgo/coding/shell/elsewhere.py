"""Judges a command that runs in a container or on another machine, whose files are not this machine's."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Literal

from stopgo.coding.actions.edits import UNTOLD, Edit
from stopgo.coding.actions.files import TEMP, Files, absolute, normal
from stopgo.coding.actions.partial import for_fnmatch, shown
from stopgo.coding.actions.roles import NOT_THE_PROJECTS
from stopgo.coding.actions.types import Effect, Operation, ReadFile, WriteFile
from stopgo.coding.shell.invocation import Invocation
from stopgo.coding.shell.scope import Scope
from stopgo.facts.place import Place

Mounts = Mapping[str, str | None]
"""For a folder in a container, this machine's folder that it shows. None stands for a named volume."""
Kind = Literal["machine", "container", "new container"]

_SECRET_FILE = re.compile(
    r"/\.env(\.(?!example|sample|template|dist)[^/]*)?$|/environ$|/secrets/(?!.*\.(py|[jt]s|go|rb)$)|\.key$"
    r"|/id_(rsa|dsa|ecdsa|ed25519)\w*$|/etc/shadow$|/\.(pgpass|netrc|npmrc|git-credentials|aws/credentials|kube/config)$"
)
_SYSTEM_FILE = re.compile(r"/(etc|boot|dev(?!/(null|shm|std|tty|fd)))/")
_CACHE = re.compile(r"/(\.?cache|tmp|apt/lists)(/|$)|\.pyc$")


class _OtherFiles(Files):
    """Gives actions only for what a mount shows of this machine. What happens to other files is an effect."""

    def __init__(self, outer: Files, effects: set[Effect], mounts: Mounts, kind: Kind) -> None:
        super().__init__(Place(), outer.settings)
        self._outer = outer
        self._effects = effects
        self._mounts = mounts
        self._kind = kind

    def reads(self, path: str, cwd: str, *, recursive: bool = False, names_only: bool = False) -> Iterator[ReadFile]:
        whole = normal(absolute(path, cwd))
        for mount in self._mounts_below(whole) if recursive else ():
            yield from self.reads(mount, cwd, recursive=True, names_only=names_only)
        if own := self._on_this_machine(whole):
            yield from self._outer.reads(own, "/", recursive=recursive, names_only=names_only)
        elif not names_only and self._lasts(whole) and _SECRET_FILE.search(shown(whole)):
            self._effects.add("prints_secrets")

    def writes(
        self, path: str, cwd: str, operation: Operation = "write", *, recursive: bool = False, edit: Edit = UNTOLD
    ) -> Iterator[WriteFile]:
        whole = normal(absolute(path, cwd))
        for mount in self._mounts_below(whole) if recursive and operation != "write" else ():
            yield from self.writes(mount, cwd, operation, recursive=True)
        if own := self._on_this_machine(whole):
            if edit.moved_to:
                edit = Edit(moved_to=self._on_this_machine(normal(absolute(edit.moved_to, cwd))))
            yield from self._outer.writes(own, "/", operation, recursive=recursive, edit=edit)
        elif operation == "delete" and self._lasts(whole) and not _is_scratch(whole):
            is_much = recursive or "*" in shown(whole)
            if is_much or re.search(r"\.(db|sqlite3?|sql|dump|rdb)$", whole):
                self._effects.add("destroys_data")
        elif operation == "write" and self._kind == "machine" and _SYSTEM_FILE.match(whole):
            self._effects.add("changes_system")

    def _mounts_below(self, path: str) -> list[str]:
        """The outermost mounts inside a folder, or inside what a glob such as `/mnt/*` matches."""
        pattern = for_fnmatch(path.rstrip("/"))
        below = [
            mount
            for mount in self._mounts
            if mount != path and (fnmatchcase(mount, f"{pattern}/*") or fnmatchcase(mount, pattern))
        ]
        return [mount for mount in below if not any(mount.startswith(f"{other}/") for other in below)]

    def _mount_of(self, path: str) -> str | None:
        holding = (folder for folder in self._mounts if f"{path}/".startswith(folder.rstrip("/") + "/"))
        return max(holding, key=len, default=None)

    def _on_this_machine(self, path: str) -> str | None:
        mount = self._mount_of(path)
        source = self._mounts[mount] if mount else None
        return f"{source}{path.removeprefix(mount.rstrip('/'))}" if mount and source else None

    def _lasts(self, path: str) -> bool:
        """Whether the file is more than a part of a new container's image."""
        return self._kind != "new container" or self._mount_of(path) is not None


def _is_scratch(path: str) -> bool:
    is_temporary = any(f"{path}/".startswith(f"{root}/") for root in TEMP)
    return is_temporary or bool(_CACHE.search(path)) or not (NOT_THE_PROJECTS - {".git"}).isdisjoint(path.split("/"))


@contextmanager
def elsewhere(
    run: Invocation, mounts: Mounts | None = None, folder: str | None = None, *, kind: Kind = "container"
) -> Iterator[Invocation]:
    """Gives the invocation through which to run the carried command."""
    state = run.state
    outer = state.files
    files = _OtherFiles(outer, run.effects, mounts or {}, kind)
    scope = Scope(normal(absolute(folder or ".", files.cwd)))
    state.files = files
    try:
        yield replace(run, scope=scope, streams=replace(run.streams, remote=True))
    finally:
        state.files = outer
