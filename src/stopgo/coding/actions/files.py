"""Turns paths into ReadFile and WriteFile: where each path leads, and which areas hold it."""

import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import takewhile
from typing import Any

from stopgo.coding.actions import links
from stopgo.coding.actions.contents import Write
from stopgo.coding.actions.disk import Disk
from stopgo.coding.actions.edits import UNTOLD, Edit
from stopgo.coding.actions.partial import (
    ANY,
    HOME,
    SOME,
    STAR,
    WORKSPACE,
    exactly,
    for_fnmatch,
    is_glob,
    is_known,
    shown,
)
from stopgo.coding.actions.types import Area, Operation, ReadFile, WriteFile
from stopgo.coding.settings import CodingSettings
from stopgo.facts.place import Place

TEMP = ("/tmp", "/var/tmp", "/dev/shm", "/var/folders", "/private/tmp", "/private/var/tmp", "/private/var/folders")
MAX_PATH = 4096
_STREAM = re.compile(r"/dev/(null|zero|u?random|tty|std(in|out|err)|fd/[^/]+)")
_OWN_PROCESS = re.compile(r"/proc/(?:self|thread-self)/(cwd|root)(?=/|$)")


class Files:
    """Resolves the paths of one call, through symlinks and globs, and gives their actions."""

    def __init__(self, place: Place, settings: CodingSettings | None = None) -> None:
        self.settings = settings or CodingSettings()
        self.cwd = _folder(place.cwd) or WORKSPACE
        self.home = _folder(place.home) or HOME
        self.disk = Disk() if place.local else None
        self._contents = self.disk
        """Where files are read, even when `disk` is set aside because the paths are already resolved."""
        self.host = place.host
        self._links: dict[str, str] = {}
        self._moved_to: set[str] = set()
        self._edits: dict[str, set[Edit]] = {}
        self._has_unknown_writes = False
        policies = [policy for policy in (place.policy, *place.bases) if policy and _folder(policy)]
        named: list[tuple[Area, str | None]] = [
            ("workspace", _folder(place.workspace) or self.cwd),
            ("home", self.home),
            *(("policy", _folder(policy)) for policy in policies),
            ("state", _folder(place.state)),
        ]
        self._policy_links: set[str] = set()
        for policy in policies if self.disk else ():
            linked = list(links.in_policy(policy))
            # A base's path holds `..`, which after a link is not the parent that the text suggests.
            named += [("policy", os.path.realpath(policy)), *(("policy", _folder(link)) for link in linked)]
            self._policy_links |= {each for path in (policy, *linked) for each in links.on_the_way(path)}
        self._roots: list[tuple[Area, str]] = []
        for area, root in named:
            if root:
                self._roots += [(area, form) for form in {root, self._real(root)}]
        self._roots += [("temp", root) for root in TEMP]

    def reads(self, path: str, cwd: str, *, recursive: bool = False, names_only: bool = False) -> Iterator[ReadFile]:
        for found in self._locate(path, cwd, follow=True):
            yield ReadFile(**self._facts(found, recursive), names_only=names_only)

    def writes(
        self, path: str, cwd: str, operation: Operation = "write", *, recursive: bool = False, edit: Edit = UNTOLD
    ) -> Iterator[WriteFile]:
        if edit.moved_to:
            target = normal(absolute(edit.moved_to, cwd))
            edit = replace(edit, moved_to=target)
            self._moved_to.add(target)
        for found in self._locate(path, cwd, follow=operation not in ("delete", "move")):
            disk = None if self._is_stale(found, edit) else self._contents
            write = Write(found, self.workspace_of(found), operation, recursive, edit, disk, self._has_unknown_writes)
            self._edits.setdefault(found, set()).add(edit)
            self._has_unknown_writes |= operation == "write" and (recursive or not is_known(found))
            contents = write.facts(self.settings.allowed_packages)
            yield WriteFile(**self._facts(found, recursive), operation=operation, **contents)
            for name, kept_at in self._linked_settings if self.disk else ():
                if found == kept_at or (recursive and _holds(found, kept_at)):
                    yield WriteFile(**self._facts(name, False), operation=operation)

    def workspace_of(self, path: str) -> str | None:
        """The workspace's root as this path spells it. None for a path outside."""
        return next((root for area, root in self._roots if area == "workspace" and _holds(root, path)), None)

    def exists(self, path: str) -> bool:
        return bool(self.disk and self.disk.exists(absolute(path, self.cwd)))

    def is_file(self, path: str) -> bool:
        return bool(self.disk and self.disk.is_file(absolute(path, self.cwd)))

    def link(self, path: str, target: str, cwd: str) -> None:
        """Note a link that the call itself makes, which the disk cannot show yet."""
        path = normal(absolute(path, cwd))
        self._links[path] = absolute(target, posixpath.dirname(path))

    def is_folder(self, path: str, cwd: str) -> bool | None:
        """True for a folder, and None if that is not certain."""
        whole = absolute(path, cwd)
        if posixpath.basename(path) in ("", ".", "..") or any(_holds(normal(whole), root) for _, root in self._roots):
            return True
        # Never False: a path that is not a folder now may be one by the time the command runs.
        return True if self.disk and is_known(whole) and self.disk.is_folder(whole) else None

    def _is_stale(self, path: str, edit: Edit) -> bool:
        """The disk cannot show yet what the call itself moves to a path, or writes there."""
        if edit.substitutions and self._edits.get(path, set()) - {edit}:
            return True
        return edit.hunks is None and any(_holds(target, path) for target in self._moved_to)

    @cached_property
    def _linked_settings(self) -> list[tuple[str, str]]:
        folders = {root for area, root in self._roots if area in ("home", "workspace") and is_known(root)}
        return [found for folder in sorted(folders) for found in links.of_settings(folder)]

    def _locate(self, path: str, cwd: str, *, follow: bool) -> list[str]:
        """Every name that the file goes by: as it is spelt, and where links and globs lead."""
        if not path:
            return []
        whole = absolute(path, cwd)
        if len(whole) > MAX_PATH:
            return [ANY]
        if own := _OWN_PROCESS.match(normal(whole)):  # On the disk these would lead to stopgo's own process.
            whole = (cwd if own[1] == "cwd" else "") + (own.string[own.end() :] or "/")
        if _STREAM.fullmatch(normal(whole)):
            return []
        spellings = [whole, *self._through_own_links(whole, follow)]
        if self.disk:
            globs = [each for each in spellings if is_glob(each) and each.startswith("/")]
            spellings += [match for each in globs for match in self.disk.matches(each)]
        found = []
        for each in spellings:
            # After a link, `..` does not lead where the text suggests.
            if not (self.disk and is_known(each) and "/.." in each):
                found.append(normal(each))
            found.append(self._real(each, follow))
        return list(dict.fromkeys(found))

    def _through_own_links(self, path: str, follow: bool) -> Iterator[str]:
        path = re.sub(r"/(\.?/)+", "/", path)
        for link, target in reversed(self._links.items()):
            if path.startswith(f"{link}/") or (follow and path == link):
                path = target + path[len(link) :]
                yield path

    def _real(self, path: str, follow: bool = True) -> str:
        if self.disk and is_known(path):
            return self.disk.resolve(path, follow=follow)
        folder = _known_folder(path)
        if self.disk and folder and is_known(folder):
            return normal(self.disk.resolve(folder) + path[len(folder) :])
        return normal(path)

    def _facts(self, path: str, recursive: bool) -> dict[str, Any]:
        below: set[Area] = set()
        if recursive:
            below = {area for area, root in self._roots if area != "temp" and _could_hold(path, root)}
            if any(area == "workspace" and path == f"{root}/{STAR}" for area, root in self._roots):
                below.add("workspace")  # Everything in the workspace counts as the workspace itself.
            if any(_could_hold(path, link) for link in self._policy_links):
                below.add("policy")
        return {
            "path": exactly(path),
            "name": exactly(posixpath.basename(path)),
            "pattern": shown(path),
            "within": self._within(path),
            "bounded": ANY not in path,
            "recursive": recursive,
            "contains": below,
        }

    def _within(self, path: str) -> set[Area]:
        if not path.startswith("/"):
            return set()
        areas = {area for area, root in self._roots if _holds(root, path)}
        if path in self._policy_links:
            areas.add("policy")
        if is_glob(path):  # A glob is in a guarded area if any match of it could be.
            areas |= {area for area, root in self._roots if area in ("policy", "state") and _could_lie_in(path, root)}
        if "home" in areas and self.home != "/" and not any(_holds(self.home, root) for root in TEMP):
            areas.discard("temp")  # A home folder is not scratch space, even under /tmp.
        return areas or {"elsewhere"}


def absolute(path: str, cwd: str) -> str:
    return path if path.startswith(("/", ANY)) else f"{cwd}/{path}"


def normal(path: str) -> str:
    """Without `.` and `..`. What lies above an unknown folder is unknown."""
    parts: list[str] = []
    for part in path.split("/"):
        if part == ".." and parts and (ANY in parts[-1] or parts[-1] in (HOME[1], WORKSPACE[1], SOME)):
            parts = [ANY]
            path = ANY
        elif part == "..":
            del parts[-1:]
        elif part not in ("", "."):
            parts.append(part)
    return ("/" if path.startswith("/") else "") + "/".join(parts)


def _folder(path: str | None) -> str | None:
    return normal(path) if path and path.startswith("/") and is_known(path) else None


def _known_folder(path: str) -> str:
    """The start of the path, up to its first unknown part."""
    return "/".join(takewhile(is_known, path.split("/")))


def _holds(folder: str, path: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def _could_hold(pattern: str, root: str) -> bool:
    return pattern == "/" or (pattern.count("/") <= root.count("/") and _starts_alike(pattern, root))


def _could_lie_in(pattern: str, root: str) -> bool:
    return pattern.count("/") >= root.count("/") and _starts_alike(pattern, root)


def _starts_alike(pattern: str, path: str) -> bool:
    """Whether the pattern matches the path, over as many parts as both have. As in a shell, `*` skips dotfiles."""
    return all(
        part == name or (is_glob(part) and (part[0] == "." or name[:1] != ".") and fnmatchcase(name, for_fnmatch(part)))
        for part, name in zip(pattern.split("/"), path.split("/"), strict=False)
    )
