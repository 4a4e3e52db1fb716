"""The facts of a WriteFile that depend on what the file is and holds."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from stopgo.coding.actions import checks, manifests, roles
from stopgo.coding.actions.disk import Disk
from stopgo.coding.actions.edits import MAX_TEXT, Edit, Revision
from stopgo.coding.actions.packages import UNKNOWN_PACKAGE, unlisted
from stopgo.coding.actions.partial import ANY, SOME, for_fnmatch, is_known, shown, unknown
from stopgo.coding.actions.types import FileKind, Operation, TestChange


@dataclass(frozen=True)
class Write:
    """One write, with the disk on which to see what it replaces."""

    path: str
    root: str | None
    """The workspace, if the path is in it."""
    operation: Operation
    recursive: bool
    edit: Edit
    disk: Disk | None
    follows_unknown_writes: bool
    """Whether the call has already changed files that it does not name, as a checkout does."""

    def facts(self, allowed_packages: list[str] | None) -> dict[str, Any]:
        packages = self._packages()
        return {
            "creates": unknown("the disk does not show it") if self._creates is None else self._creates,
            "kind": self._kind(),
            "test_changes": self._test_changes(),
            "packages": set(map(shown, packages)),
            "unlisted_packages": unlisted(packages, allowed_packages),
        }

    @cached_property
    def _is_there(self) -> bool | None:
        if self.edit.creates is not None:
            return not self.edit.creates
        return self.disk.exists(self.path) if self.disk and is_known(self.path) else None

    @cached_property
    def _creates(self) -> bool | None:
        if self.operation not in ("write", "mkdir"):
            return False
        return None if self._is_there is None else not self._is_there

    @cached_property
    def _role(self) -> roles.Role | None:
        if self.root is None:
            return None
        role = roles.role_of(self._relative(self.path))
        takes_folder = self.recursive and self.operation in ("delete", "move")
        if role or not (takes_folder or self.operation == "write"):
            return role
        if self.disk and is_known(self.path) and self.edit.creates is None:
            return self._role_among(self.disk.files_below(self.path, roles.NOT_THE_PROJECTS))
        return roles.folder_role(self._relative(self.path)) if takes_folder else None

    @cached_property
    def _revision(self) -> Revision | None:
        if self._creates:
            return self.edit.revision("")
        is_stale = self.edit.substitutions and self.follows_unknown_writes
        return self.edit.revision(None if is_stale else self._text)

    @cached_property
    def _text(self) -> str | None:
        return self.disk.text(self.path, MAX_TEXT) if self.disk and is_known(self.path) else None

    def _role_among(self, paths: Iterable[str]) -> roles.Role | None:
        found = (roles.role_of(self._relative(path)) for path in paths)
        return next((role for role in found if role in ("test", "ci")), None)

    def _relative(self, path: str) -> str:
        return shown(path.removeprefix(self.root or "").lstrip("/"))

    def _kind(self) -> FileKind:
        if self._role == "test" or self._role == "ci":
            return self._role
        return "manifest" if manifests.is_manifest(shown(self.path)) else "other"

    def _test_changes(self) -> set[TestChange]:
        role = self._role
        if self.edit.is_unread_patch or (role is None and self._may_delete_a_check()):
            return {"unknown"}
        if role is None or self.operation in ("mkdir", "attributes"):
            return set()
        if self.operation != "write":
            return {"deleted"} if self._is_check() and not self._is_missing() and not self._stays_a_check() else set()
        if self._revision:
            return checks.changes_of(role, self._relative(self.path), self._revision)
        if self._creates and not self.path.endswith("/conftest.py"):  # That one can switch other tests off.
            return {"added"} if role == "test" else set()
        return {"unknown"} if role == "settings" or self._is_check() else set()

    def _is_check(self) -> bool:
        return self._role in ("test", "ci") or (self._role == "rust" and bool(checks.rust_tests_in(self._text or "")))

    def _is_missing(self) -> bool:
        """Some programs, such as git, expand a quoted glob themselves."""
        is_plain = self.edit.creates is None and not re.search(r"[*?[{]", self.path)
        return is_plain and not self.follows_unknown_writes and self._is_there is False

    def _may_delete_a_check(self) -> bool:
        """For a file that the line picks as it runs, as in `rm $(cat list)` or `find . -name '*.py' -delete`."""
        if self.operation != "delete":
            return False
        folder, is_found, name = self.path.rpartition(f"/{SOME}/")
        if self.root and self.disk and is_found and is_known(folder):
            below = self.disk.files_below(folder, roles.NOT_THE_PROJECTS)
            wanted = for_fnmatch(name)
            return bool(self._role_among(path for path in below if fnmatchcase(posixpath.basename(path), wanted)))
        is_the_projects = self.root and roles.NOT_THE_PROJECTS.isdisjoint(self._relative(self.path).split("/"))
        return self.path == ANY or bool(is_the_projects and self.path.endswith(f"/{ANY}"))

    def _stays_a_check(self) -> bool:
        """Whether it is only moved, to a place where it still runs."""
        target = self.edit.moved_to
        if not target or not target.startswith(f"{self.root}/"):
            return False
        old, new = self._relative(self.path), self._relative(target)
        if roles.role_of(old):
            return roles.role_of(new) == self._role and roles.is_test_name(new) >= roles.is_test_name(old)
        if not roles.NOT_THE_PROJECTS.isdisjoint(new.split("/")) and not roles.role_of(f"{new}/*"):
            return False
        return roles.folder_role(old) in (None, roles.folder_role(new)) or roles.role_of(f"{new}/*") == self._role

    def _packages(self) -> set[str]:
        if self.edit.is_unread_patch:
            return {UNKNOWN_PACKAGE}
        name = shown(self.path)
        if self.operation != "write" or not manifests.is_manifest(name):
            return set()
        return manifests.added_by(name, self._revision)
