"""The files that a patch changes, in Codex's `apply_patch` form or as a unified diff."""

import re
from collections.abc import Iterable, Iterator

from stopgo.coding.actions.edits import Edit, Hunk
from stopgo.coding.actions.partial import ANY
from stopgo.coding.actions.types import Operation

Patched = tuple[str, Operation, Edit]

_HEADER = re.compile(r"(?m)^[^\S\n]*\*\*\* (Add File|Update File|Delete File|Move to):(.*)$")
_DIFF = re.compile(r'(?m)^--- "?([^\t\n"]+).*\n\+\+\+ "?([^\t\n"]+).*')
_RENAME = re.compile(r'(?m)^rename from "?([^\n"]+).*\nrename to "?([^\n"]+)')
_UNREAD: Patched = (ANY, "write", Edit(is_unread_patch=True))


def patched(patch: str) -> Iterator[Patched]:
    _, *parts = _HEADER.split(patch)
    sections = list(zip(parts[::3], map(str.strip, parts[1::3]), parts[2::3], strict=True))
    if not sections:
        yield _UNREAD
    for index, (kind, path, body) in enumerate(sections):
        following = sections[index + 1 : index + 2]
        if kind == "Delete File":
            yield path, "delete", Edit()
        elif following and following[0][0] == "Move to":
            yield path, "move", Edit(moved_to=following[0][1])
        elif kind == "Add File":
            yield path, "write", Edit(text=added_text(body.split("\n")))
        else:
            yield path, "write", Edit(hunks=hunks_in(body.split("\n")))


def diffed(diff: str, strip: int) -> Iterator[Patched]:
    """The files in a unified diff, without their first `strip` folders, as for `patch -p`."""
    _, *parts = _DIFF.split(diff)
    if not parts:
        yield _UNREAD
    for old, new in _RENAME.findall(diff):
        yield old, "move", Edit(moved_to=new)
        yield new, "write", Edit()
    for old, new, body in zip(map(str.strip, parts[::3]), map(str.strip, parts[1::3]), parts[2::3], strict=True):
        if new == "/dev/null":
            yield old.split("/", strip)[-1], "delete", Edit()
        else:
            yield new.split("/", strip)[-1], "write", Edit(hunks=hunks_in(body.split("\n")))


def added_text(lines: Iterable[str]) -> str:
    return "".join(f"{line[1:]}\n" for line in lines if line.startswith("+"))


def hunks_in(lines: Iterable[str]) -> tuple[Hunk, ...]:
    """The old and the new text of each hunk. Lines that belong to neither, such as headers, are passed over."""
    hunks: list[list[str]] = [[]]
    for line in lines:
        if line.startswith("@@"):
            hunks.append([])
        elif line.startswith((" ", "+", "-")):
            hunks[-1].append(line)
        elif ANY in line:
            hunks[-1].append(f"+{line}")
    return tuple((_side(hunk, "+"), _side(hunk, "-")) for hunk in hunks if hunk)


def _side(hunk: list[str], without: str) -> str:
    return "".join(f"{line[1:]}\n" for line in hunk if line[0] != without)
