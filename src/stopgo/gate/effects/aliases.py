"""The other names that symlinks give to a workspace's files, before and after staged changes."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

from stopgo.core.errors import Unclear
from stopgo.facts.files import path_matches
from stopgo.sandbox.changes import Change

MAX_HOPS = 40
MAX_ALIASES = 200_000

Tree = Mapping[str, str | None]
"""Each path that is not a folder, with its target if it is a symlink."""


class Aliases:
    """The symlinks of one workspace. It is listed once, and no file is opened."""

    def __init__(self, root: Path, mounted_at: str | None, changes: Mapping[str, Change]) -> None:
        self._root = root
        self._changes = changes
        self._prefixes = [f"{prefix}/" for prefix in (mounted_at, root) if prefix]

    def matching(self, pattern: str) -> dict[str, tuple[str | None, str | None]]:
        """Each name that fits and leads through a symlink, with the file that it is before and after the changes."""
        trees = (self._before, self._after)
        names = {name for tree in trees for name in self._names(tree, "/" in pattern) if path_matches(pattern, name)}
        return {name: (self._file(trees[0], name), self._file(trees[1], name)) for name in sorted(names)}

    def _names(self, tree: Tree, in_folders: bool) -> Iterator[str]:
        links = [path for path, target in tree.items() if target is not None]
        yield from links
        # A linked folder changes no file's own name, so it matters only to a pattern that names folders.
        waiting = [(link, frozenset[str]()) for link in links] if in_folders else []
        count = 0
        while waiting:
            name, seen = waiting.pop()
            folder = self._resolved(tree, name)
            if folder is None or folder in tree or folder in seen:
                continue
            prefix = f"{folder}/" if folder else ""
            for path in (path for path in tree if path.startswith(prefix)):
                alias, count = f"{name}/{path.removeprefix(prefix)}", count + 1
                if count > MAX_ALIASES:
                    raise Unclear(f"the workspace's linked folders give its files over {MAX_ALIASES:,} other names")
                yield alias
                if tree[path] is not None:
                    waiting.append((alias, seen | {folder}))

    def _file(self, tree: Tree, name: str) -> str | None:
        path = self._resolved(tree, name)
        return path if path in tree else None

    def _resolved(self, tree: Tree, path: str) -> str | None:
        """The path with no symlink in it. None if it leads out of the workspace, or round in a circle."""
        done: list[str] = []
        steps = path.split("/")[::-1]
        hops = 0
        while steps and hops <= MAX_HOPS:
            step = steps.pop()
            if step == ".." and not done:
                target: str | None = "/".join([str(self._root.parent), *reversed(steps)])
                steps = []
            elif step in ("", ".", ".."):
                done = done[:-1] if step == ".." else done
                continue
            else:
                target = tree.get("/".join([*done, step]))
            if target is None:
                done.append(step)
                continue
            if target.startswith("/"):
                done, target = [], self._inside(target)
                if target is None:
                    return None
            steps += target.split("/")[::-1]
            hops += 1
        return None if steps else "/".join(done)

    def _inside(self, absolute: str) -> str | None:
        for path in (f"{absolute}/", f"{os.path.realpath(absolute)}/"):
            for prefix in self._prefixes:
                if path.startswith(prefix):
                    return path.removeprefix(prefix)
        return None

    @cached_property
    def _before(self) -> Tree:
        tree: dict[str, str | None] = {}
        folders = [""]
        while folders:
            folder = folders.pop()
            for entry in self._entries(folder):
                if entry.is_dir(follow_symlinks=False):
                    folders.append(f"{folder}{entry.name}/")
                else:
                    tree[folder + entry.name] = os.readlink(entry) if entry.is_symlink() else None
        return tree

    @cached_property
    def _after(self) -> Tree:
        tree = dict(self._before)
        for path, change in self._changes.items():
            if change.after is None or change.after.kind == "folder":
                tree.pop(path, None)
            else:
                tree[path] = change.after.content if change.after.kind == "symlink" else None
        return tree

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(self._root / folder) as entries:
                return list(entries)
        except FileNotFoundError:
            return []
        except PermissionError:
            # Another user's folder, such as lost+found, is not one that the agent could have closed.
            if (self._root / folder).lstat().st_uid != os.getuid():
                return []
            raise Unclear(f"the folder `{folder}` cannot be listed, and may hold a link to a changed file") from None
