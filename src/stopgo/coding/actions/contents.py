"""The facts of a WriteFile that depend on what the file is and holds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from stopgo.coding.actions import checks, manifests
from stopgo.coding.actions.disk import Disk
from stopgo.coding.actions.edits import MAX_TEXT, Edit, Revision
from stopgo.coding.actions.packages import UNKNOWN_PACKAGE, unlisted
from stopgo.coding.actions.partial import is_known, shown, unknown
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
    def _role(self) -> checks.Role | None:
        if self.root is None:
            return None
        role = checks.role_of(self._relative(self.path))
        if role or not self.recursive or self.operation not in ("delete", "move"):
            return role
        if self.disk and is_known(self.path) and self.edit.creates is None:
            below = self.disk.files_below(self.path, checks.NOT_THE_PROJECTS)
            roles = (checks.role_of(self._relative(path)) for path in below)
            return next((each for each in roles if each in ("test", "ci")), None)
        return checks.folder_role(self._relative(self.path))

    @cached_property
    def _revision(self) -> Revision | None:
        if self._creates:
            return self.edit.revision("")
        return self.edit.revision(self.disk.text(self.path, MAX_TEXT) if self.disk and is_known(self.path) else None)

    def _relative(self, path: str) -> str:
        return shown(path.removeprefix(self.root or "").lstrip("/"))

    def _kind(self) -> FileKind:
        if self._role == "test" or self._role == "ci":
            return self._role
        return "manifest" if manifests.is_manifest(shown(self.path)) else "other"

    def _test_changes(self) -> set[TestChange]:
        role = self._role
        is_check = role in ("test", "ci")
        if self.edit.is_unread_patch:
            return {"unknown"}
        if role is None or self.operation in ("mkdir", "attributes"):
            return set()
        if self.operation != "write":
            return {"deleted"} if is_check and not self._stays_a_check() else set()
        if self._revision:
            return checks.changes_of(role, self._revision)
        if self._creates and not self.path.endswith("/conftest.py"):  # That one can switch other tests off.
            return {"added"} if role == "test" else set()
        return set() if role == "rust" else {"unknown"}

    def _stays_a_check(self) -> bool:
        """Whether it is only moved, to a place where it still runs."""
        target = self.edit.moved_to
        if not target or not target.startswith(f"{self.root}/"):
            return False
        old, new = self._relative(self.path), self._relative(target)
        if checks.role_of(old):
            return checks.role_of(new) == self._role and checks.is_test_name(new) >= checks.is_test_name(old)
        return checks.folder_role(old) in (None, checks.folder_role(new)) or checks.role_of(f"{new}/*") == self._role

    def _packages(self) -> set[str]:
        if self.edit.is_unread_patch:
            return {UNKNOWN_PACKAGE}
        name = shown(self.path)
        if self.operation != "write" or not manifests.is_manifest(name):
            return set()
        return manifests.added_by(name, self._revision)
