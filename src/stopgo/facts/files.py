"""The workspace's files, as evidence. A zip file's members are paths under it: `case.zip/labs/report.pdf`."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Literal, Protocol

from stopgo.core.errors import Unclear
from stopgo.core.text import is_hidden

if TYPE_CHECKING:
    from stopgo.parsers.tables import Row, Table

Key = str | Sequence[str] | None


@dataclass(frozen=True)
class FileChange:
    """A file that a staged command created, changed or deleted."""

    path: str
    """From the workspace's root."""
    change: Literal["created", "changed", "deleted"]


class View(Protocol):
    """The workspace at one moment. Paths are from its root."""

    def relative(self, path: str) -> str: ...
    def names(self) -> Iterable[str]: ...
    def read(self, path: str) -> bytes | None: ...
    def digest(self, path: str) -> str | None: ...
    def aliases(self, pattern: str) -> dict[str, tuple[str | None, str | None]]: ...
    def by_agent(self, path: str) -> bool: ...
    def cell_by_agent(self, path: str, row: "Row", column: str, key: Sequence[str]) -> bool: ...


def path_matches(pattern: str, path: str) -> bool:
    """Whether the path matches, ignoring case and Unicode form. A pattern with no `/` applies in any folder."""
    if pattern.startswith("**/") and path_matches(f"./{pattern[3:]}", path):  # Any folder includes the top one.
        return True
    name = path if "/" in pattern else path.rpartition("/")[2]
    return fnmatchcase(_plain_name(name), _plain_name(pattern.removeprefix("./")))


def _plain_name(name: str) -> str:
    """The name in lower case and in one Unicode form, with plain spaces and no hidden characters."""
    if name.isascii():
        return name.lower()
    shown = "".join(" " if c.isspace() else c for c in name if c.isspace() or not is_hidden(c))
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", shown).casefold())


def key_columns(key: Key) -> tuple[str, ...]:
    if key is None:
        return ()
    return (key,) if isinstance(key, str) else tuple(key)


class Files:
    """Reads the workspace. While staged changes are judged, it shows the files before them, and `after` with them."""

    def __init__(self, view: View, after: View | None = None) -> None:
        self._view = view
        self._after = after

    @property
    def after(self) -> "Files":
        return Files(self._after) if self._after else self

    def list(self, pattern: str = "*") -> list[str]:
        return sorted(
            path for name in self._view.names() for path in self._with_members(name) if path_matches(pattern, path)
        )

    def exists(self, path: str) -> bool:
        return self._read(self._view.relative(path)) is not None

    def read(self, path: str) -> bytes:
        data = self._read(self._view.relative(path))
        if data is None:
            raise Unclear(f"there is no file `{path}`")
        return data

    def text(self, path: str) -> str:
        from stopgo.parsers.documents import document_text

        return document_text(self.read(path), path)

    def table(self, path: str, *, sheet: str | None = None, key: Key = None) -> "Table":
        from stopgo.parsers.tables import read_tables

        tables = read_tables(self.read(path), path, sheet=sheet, key=key)
        if len(tables) != 1:
            raise Unclear(f"`{path}` has {len(tables)} sheets that fit. Name one with sheet=.")
        return tables[0]

    def by_agent(self, path: str) -> bool:
        """Whether the agent wrote these bytes. What it only copied, moved or unpacked keeps its origin."""
        return self._view.by_agent(_split(self._view.relative(path))[0])

    def cell_by_agent(self, path: str, row: "Row", column: str, *, key: str | Sequence[str]) -> bool:
        """Whether the agent put this value in this cell, or put the key on this row."""
        outer, member = _split(self._view.relative(path))
        return self._view.by_agent(outer) if member else self._view.cell_by_agent(outer, row, column, key_columns(key))

    def _read(self, path: str) -> bytes | None:
        from stopgo.parsers.documents import zip_member, zip_members

        outer, member = _split(path)
        data = self._view.read(outer)
        if member is None:
            return data
        if data is None:  # A folder can have a name that ends in `.zip`.
            return self._view.read(path)
        return zip_member(data, member) if member in zip_members(data) else None

    def _with_members(self, path: str) -> Iterable[str]:
        from stopgo.parsers.documents import zip_members

        data = self._view.read(path) if path.lower().endswith(".zip") else None
        return [path, *(f"{path}/{member}" for member in (zip_members(data) if data else ()))]


def names_in(files: Files) -> Iterable[str]:
    """For declared records: each file's path, without opening the zip files among them."""
    return files._view.names()


def digest_in(files: Files, path: str) -> str | None:
    """For declared records: a file's SHA-256, which costs no read while the file is unchanged."""
    return files._view.digest(path)


def aliases_in(files: Files, pattern: str) -> dict[str, tuple[str | None, str | None]]:
    """For the gate: each matching name that goes through a symlink, with its file before and after the changes."""
    return files.after._view.aliases(pattern)


def _split(path: str) -> tuple[str, str | None]:
    """The path of the zip file and that of its member. The member is None for a path outside a zip file."""
    end = path.lower().find(".zip/") + len(".zip")
    return (path, None) if end < len(".zip") else (path[:end], path[end + 1 :])
