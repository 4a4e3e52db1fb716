"""The files of an example: a scratch copy of its workspace, and its edits as the gate would find them staged."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from msgspec import Struct

from stopgo.core.errors import StopgoError, did_you_mean
from stopgo.core.values import Call
from stopgo.facts.routes import COMMIT
from stopgo.gate.effects.authorship import Authorship
from stopgo.gate.effects.changes import describe
from stopgo.gate.effects.workspace import Staged, read_file
from stopgo.ledger.store import Ledger
from stopgo.policy.compiled import Policy
from stopgo.sandbox.changes import Change
from stopgo.sandbox.safe_paths import entry_at

Rows = list[list[Any]]
Content = str | Rows | dict[str, Rows]
"""A text, the rows of a table, or the rows of each sheet."""
Cells = dict[str, Any]
"""Values by the name of their column."""


class Edit(Struct, frozen=True, forbid_unknown_fields=True):
    """One change to one file."""

    file: str
    sheet: str | None = None
    row: Cells | None = None
    set: Cells | None = None
    add: Cells | None = None
    remove: Cells | None = None
    write: Content | None = None
    delete: bool = False

    def __post_init__(self) -> None:
        given = [bool(self.set), bool(self.add), bool(self.remove), self.write is not None, self.delete]
        if sum(given) != 1 or bool(self.row) != bool(self.set):
            raise ValueError("give one of `row` with `set`, `add`, `remove`, `write` and `delete`")


class ExampleWorkspace:
    """A workspace under a scratch folder, so that no example can change the folder that it was copied from."""

    def __init__(self, scratch: Path, fixture: Path | None, files: Mapping[str, Content]) -> None:
        self.root = scratch.resolve() / "workspace"
        self._upper = scratch.resolve() / "staged"
        self.root.mkdir()
        if fixture is not None:
            _copy(fixture, self.root)
        for name, content in files.items():
            _write(self.root / _inside(name), _bytes_of(name, content))

    def stage(self, policy: Policy, edits: Sequence[Edit]) -> tuple[Call, Staged]:
        """The call that would commit the edits, and the changes that it holds."""
        edited: dict[str, bytes | None] = {}
        for edit in edits:
            path = _inside(edit.file)
            edited[path] = self._apply(edit, edited[path] if path in edited else read_file(self.root, path))
        for path, data in edited.items():
            if data == read_file(self.root, path):
                raise StopgoError(f"The edit leaves `{path}` as it is, so no rule would see it.")
        return self.stage_files(policy, edited)

    def stage_files(self, policy: Policy, edited: Mapping[str, bytes | None]) -> tuple[Call, Staged]:
        """As `stage`, given each file's new bytes, or None to delete it."""
        shutil.rmtree(self._upper, ignore_errors=True)
        self._upper.mkdir()
        changes = []
        for path, data in sorted(edited.items()):
            if data is not None:
                _write(self._upper / _inside(path), data)
            changes.append(Change(path, entry_at(self.root, path), entry_at(self._upper, path)))
        described = describe(policy, changes, self._upper, self.root)
        call = Call(COMMIT, {"workspace": str(self.root), "changes": described})
        return call, Staged(self._upper, {change.path: change for change in changes})

    def put(self, path: str, data: bytes | None) -> None:
        """Set what a file holds, as if someone other than the agent had. None deletes it."""
        if data is None:
            (self.root / _inside(path)).unlink(missing_ok=True)
        else:
            _write(self.root / _inside(path), data)

    def commit(self, staged: Staged, ledger: Ledger) -> None:
        """Make the changes, and note that the agent wrote them."""
        from stopgo.parsers.tables import is_table

        authorship = Authorship(ledger, str(self.root))
        for path, change in staged.changes.items():
            if change.after is None:
                (self.root / path).unlink()
                continue
            data = (staged.upper / path).read_bytes()
            cells = authorship.cell_marks(path, read_file(self.root, path), data) if is_table(path) else set()
            with ledger.transaction():
                authorship.note(path, {change.after.content, *cells})
            _write(self.root / path, data)

    def _apply(self, edit: Edit, data: bytes | None) -> bytes | None:
        if edit.write is not None:
            return _bytes_of(edit.file, edit.write)
        if data is None:
            names = [path.relative_to(self.root).as_posix() for path in self.root.rglob("*") if path.is_file()]
            fix = did_you_mean(edit.file, names) or " Give `workspace` or `files`."
            raise StopgoError(f"The workspace has no file `{edit.file}`.{fix}")
        if edit.delete:
            return None
        from stopgo.replay.example_tables import edited_table

        return edited_table(data, edit.file, edit.sheet, edit.row or edit.remove, edit.set or edit.add)


def _bytes_of(name: str, content: Content) -> bytes:
    if isinstance(content, str) and not name.lower().endswith((".xlsx", ".xlsm")):
        return content.encode()
    from stopgo.replay.example_tables import new_table

    return new_table(name, content)


def _inside(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts or "\0" in name:
        raise StopgoError(f"`{name}` is not in the workspace. Give a path from its root, with no `..`.")
    return path.as_posix()


def _copy(fixture: Path, root: Path) -> None:
    """Copies contents alone. A symlink in the copy would let an edit reach the original."""
    if not fixture.is_dir():
        folders = [path.name for path in fixture.parent.glob("*/")]
        raise StopgoError(f"There is no folder {fixture}.{did_you_mean(fixture.name, folders)}")
    for folder, _, names in os.walk(fixture, followlinks=True):
        for path in (Path(folder, name) for name in names):
            if path.is_file():
                _write(root / path.relative_to(fixture), path.read_bytes())


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
