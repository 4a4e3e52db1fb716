"""Follows the symlinks of the policy and of the hosts' settings, since writing to a target changes them too."""

import os
from collections.abc import Iterator
from contextlib import suppress

MAX_DEPTH = 10
MAX_HOPS = 40
_POLICY_FOLDERS = ("rules", "actions", "invariants", "tests")
_POLICY_FILES = ("stopgo.toml", "stopgo.lock", "actions.py")
_SETTINGS = {
    ".claude": ("settings.json", "settings.local.json"),
    ".codex": ("hooks.json", "config.toml"),
    ".gemini": ("settings.json", "trustedFolders.json"),
}


def in_policy(folder: str, depth: int = 0) -> Iterator[str]:
    """The symlinks among the files that a policy loads, broken ones included."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if depth or entry.name in (*_POLICY_FOLDERS, *_POLICY_FILES) or entry.name.lower().endswith(".cedar"):
                if entry.is_symlink():
                    yield entry.path
                if depth < MAX_DEPTH and not entry.name.startswith(".") and os.path.isdir(entry):
                    yield from in_policy(entry.path, depth + 1)


def on_the_way(path: str) -> list[str]:
    """The links that a path passes through, and that this user could point elsewhere."""
    links: list[str] = []
    here = "/"
    ahead = path.split("/")
    while ahead and len(links) < MAX_HOPS:
        step = os.path.normpath(os.path.join(here, ahead.pop(0)))
        try:
            target = os.readlink(step)
        except OSError:
            here = step
            continue
        links.append(step)
        if target.startswith("/"):
            here = "/"
        ahead = [*target.split("/"), *ahead]
    return [link for link in links if os.access(os.path.dirname(link), os.W_OK)]


def of_settings(folder: str) -> Iterator[tuple[str, str]]:
    """Each hook settings file in a home or a project that is reached through a symlink, and its real path."""
    for host, names in _SETTINGS.items():
        top = f"{folder}/{host}"
        is_linked = os.path.islink(top)
        for path in (f"{top}/{name}" for name in names):
            if is_linked or os.path.islink(path):
                yield path, os.path.realpath(path)
