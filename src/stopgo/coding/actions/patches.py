"""The files that a patch changes, in Codex's `apply_patch` form or as a unified diff."""

import re
from collections.abc import Iterator

from stopgo.coding.actions.partial import ANY
from stopgo.coding.actions.types import Operation

_HEADER = re.compile(r"(?m)^[^\S\n]*\*\*\* (Add File|Update File|Delete File|Move to):(.*)$")
_DIFF = re.compile(r'(?m)^--- "?([^\t\n"]+).*\n\+\+\+ "?([^\t\n"]+)')


def patched(patch: str) -> Iterator[tuple[str, Operation]]:
    headers = [(kind, path.strip()) for kind, path in _HEADER.findall(patch)]
    if not headers:
        yield ANY, "write"
    for index, (kind, path) in enumerate(headers):
        moved = any(following == "Move to" for following, _ in headers[index + 1 : index + 2])
        if kind == "Delete File":
            yield path, "delete"
        else:
            yield path, "move" if moved else "write"


def diffed(diff: str, strip: int) -> Iterator[tuple[str, Operation]]:
    """The files in a unified diff, without their first `strip` folders, as for `patch -p`."""
    pairs = [(old.strip(), new.strip()) for old, new in _DIFF.findall(diff)]
    if not pairs:
        yield ANY, "write"
    for old, new in pairs:
        deleted = new == "/dev/null"
        yield (old if deleted else new).split("/", strip)[-1], "delete" if deleted else "write"
