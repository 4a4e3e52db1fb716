"""The calls of the coding hosts' own tools, as the built-in actions."""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

from stopgo.facts.routes import COMMIT
from stopgo.facts.system.actions import Operation, SystemAction
from stopgo.facts.system.files import Files, absolute, normal
from stopgo.facts.system.partial import ANY, SOME, as_glob, from_outside, is_glob
from stopgo.facts.system.patches import patched
from stopgo.facts.system.programs import undetermined
from stopgo.facts.system.urls import requests

Arguments = Mapping[str, Any]
Reader = Callable[[Arguments, Files], Iterator[SystemAction]]
MAX_ALTERNATIVES = 32


def shell(arguments: Arguments, files: Files, key: str = "command") -> Iterator[SystemAction]:
    from stopgo.facts.shell.line import actions_of  # Imported late, so that other tools do not pay for it.

    command = arguments.get(key)
    is_argv = isinstance(command, list) and all(isinstance(word, str) for word in command)
    if command is not None and (isinstance(command, str) or is_argv):
        yield from actions_of(command, _directory(arguments, files), files)
    else:
        yield undetermined(f"`{key}` is neither text nor a list of words")


def powershell(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    yield undetermined("PowerShell is not read")


def read(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    for path in _paths(arguments, files, "file_path", "absolute_path", "path") or [ANY]:
        yield from files.reads(path, files.cwd)


def write(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    for path in _paths(arguments, files, "file_path", "notebook_path", "path") or [ANY]:
        yield from files.writes(path, files.cwd)


def read_many(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    for pattern in _paths(arguments, files, "include", "paths") or [ANY]:
        for path in _globs(pattern):
            yield from files.reads(path, files.cwd, recursive=True)


def search(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    for folder in _paths(arguments, files, "path", "dir_path") or ["."]:
        yield from files.reads(folder, files.cwd, recursive=True)
        for wanted in _paths(arguments, files, "glob", "include_pattern", "include"):
            for pattern in () if wanted.startswith("!") else _globs(wanted):
                yield from files.reads(f"{folder}/{SOME}/{pattern}", files.cwd)


def listing(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    for folder in _paths(arguments, files, "path", "dir_path") or ["."]:
        for pattern in _paths(arguments, files, "pattern") or ["."]:
            start, is_pattern = absolute(as_glob(pattern), folder), pattern != "."
            while is_glob(start):
                start = start.rpartition("/")[0] or "/"
            yield from files.reads(start, files.cwd, recursive=is_pattern, names_only=True)


def patch(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    texts = [text for key in ("command", "input", "patch") for text in _texts(arguments.get(key))]
    for path, operation in patched("\n".join(texts)):
        yield from files.writes(path, _directory(arguments, files), operation)


def fetch(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    for url in _texts(arguments.get("url")) or [ANY]:
        yield from requests(url, "GET", files, "https")


def fetch_from_prompt(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    prompt = " ".join(_texts(arguments.get("prompt")))
    named = [url.rstrip(".,;:!?)>\"'") for url in re.findall(r"(?i)(?:https?|file)://\S+", prompt)]
    for url in [*_texts(arguments.get("url")), *named] or [ANY]:
        yield from requests(url, "GET", files, "https")


def staged(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    """What a staged command really did. Its paths lead through no link, so the disk is not asked."""
    files.disk = None
    for change in arguments.get("changes") or ():
        is_folder, operation = change["kind"] == "folder", _OPERATIONS[change["change"], change["kind"] == "folder"]
        path = from_outside(change["path"])
        yield from files.writes(path, files.cwd, operation, recursive=is_folder and operation == "delete")


_OPERATIONS: dict[tuple[str, bool], Operation] = {
    ("created", False): "write",
    ("changed", False): "write",
    ("deleted", False): "delete",
    ("created", True): "mkdir",
    ("changed", True): "attributes",
    ("deleted", True): "delete",
}
READERS: dict[Reader, tuple[str, ...]] = {
    shell: ("Bash", "Monitor", "run_shell_command"),
    powershell: ("PowerShell",),
    read: ("Read", "read_file", "view_image"),
    write: ("Write", "Edit", "MultiEdit", "NotebookEdit", "write_file", "replace"),
    read_many: ("read_many_files",),
    search: ("Grep", "grep_search"),
    listing: ("Glob", "glob", "list_directory"),
    patch: ("apply_patch",),
    staged: (COMMIT,),
    fetch: ("WebFetch",),
    fetch_from_prompt: ("web_fetch",),
}


def _texts(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [] if value in (None, "") else [value]
    return [from_outside(item) if isinstance(item, str) else ANY for item in items]


def _paths(arguments: Arguments, files: Files, *keys: str) -> list[str]:
    # Hosts trim a path and expand `~` before they open it.
    paths = (text.strip() for key in keys for text in _texts(arguments.get(key)))
    return [files.home + path[1:] if path == "~" or path.startswith("~/") else path for path in paths if path]


def _directory(arguments: Arguments, files: Files) -> str:
    return normal(absolute(next(iter(_paths(arguments, files, "workdir", "dir_path")), "."), files.cwd))


def _globs(pattern: str) -> list[str]:
    def alternatives(text: str) -> Iterator[str]:
        if group := re.search(r"\{([^{}]*)\}", text):
            for choice in group[1].split(","):
                yield from alternatives(text[: group.start()] + choice + text[group.end() :])
        else:
            yield as_glob(text)

    if pattern.count("{") > MAX_ALTERNATIVES:
        return [ANY]
    found = list(islice(alternatives(pattern), MAX_ALTERNATIVES + 1))
    return found if len(found) <= MAX_ALTERNATIVES else [*found, ANY]
