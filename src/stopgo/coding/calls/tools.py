"""Turns the calls of the coding hosts' own tools into the built-in actions. `READERS` lists them."""

import re
from collections.abc import Callable, Collection, Iterator

from stopgo.coding.actions.edits import Edit
from stopgo.coding.actions.files import Files, absolute, normal
from stopgo.coding.actions.partial import ANY, SOME, as_glob, from_outside, is_glob
from stopgo.coding.actions.patches import Patched, patched
from stopgo.coding.actions.programs import undetermined
from stopgo.coding.actions.types import Operation, SystemAction
from stopgo.coding.actions.urls import requests
from stopgo.coding.calls import commands
from stopgo.coding.calls.arguments import Arguments, kind_of
from stopgo.coding.calls.edits import edit_in, edit_in_diff, staged_edit
from stopgo.coding.calls.spellings import filters, gemini_spellings, globs, spellings, texts
from stopgo.facts.routes import COMMIT

Reader = Callable[[Arguments, Files], Iterator[SystemAction]]
# Where Gemini CLI splits a prompt: at JavaScript's white space, which is not Python's.
_SPACE = re.compile("[\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff]+")


def shell(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    yield from commands.run("command", arguments.get("command"), _workdirs(arguments, files), files)


def monitor(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    socket = arguments.get("ws")
    if isinstance(socket, dict):
        yield from fetch(socket, files)
    if not isinstance(socket, dict) or arguments.get("command") is not None:
        yield from shell(arguments, files)


def gemini_shell(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    folders = [normal(absolute(path, files.cwd)) for path in texts(arguments.get("dir_path"))]
    yield from commands.run("command", arguments.get("command"), folders or [files.cwd], files)


def named_shell(arguments: Arguments, files: Files, key: str, listed: Collection[str]) -> Iterator[SystemAction]:
    """A tool whose `shell` setting names the argument `key`."""
    command = commands.with_arguments(arguments.get(key), arguments)
    yield from commands.run(key, command, commands.directories(arguments, files, listed), files)


def powershell(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    yield undetermined("PowerShell is not read")


def read(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    for path in _named_files(arguments, files) or [ANY]:
        yield from files.reads(path, files.cwd)


def write(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    for path in _named_files(arguments, files) or [ANY]:
        yield from files.writes(path, files.cwd, edit=edit_in(arguments))


def gemini_read(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    for path in _gemini_files(arguments, files):
        yield from files.reads(path, files.cwd)


def gemini_write(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    for path in _gemini_files(arguments, files):
        yield from files.writes(path, files.cwd, edit=edit_in(arguments))


def gemini_replace(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    for path in _gemini_files(arguments, files, searches=True):
        yield from files.writes(path, files.cwd, edit=edit_in(arguments))


def read_many(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    given = [text.replace("\\", "/") for key in ("include", "paths") for text in texts(arguments.get(key))]
    for pattern in spellings(given, files) or [ANY]:
        # Gemini matches these without regard to case.
        for path in dict.fromkeys([*globs(pattern), *globs(_lower_name(pattern))]):
            yield from files.reads(path, files.cwd, recursive=True)


def search(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    patterns = [each for key in ("glob", "include_pattern", "include") for each in filters(arguments.get(key))]
    for folder in _folders(arguments, files):
        yield from files.reads(folder, files.cwd, recursive=True)
        for pattern in patterns:
            yield from files.reads(f"{folder}/{SOME}/{pattern}", files.cwd)


def listing(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    for folder in _folders(arguments, files):
        for pattern in spellings(arguments.get("pattern"), files) or ["."]:
            start = absolute(as_glob(pattern), folder)
            while is_glob(start):
                start = start.rpartition("/")[0] or "/"
            yield from files.reads(start, files.cwd, recursive=pattern != ".", names_only=True)


def patch(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    given = [text for key in ("command", "input", "patch") for text in texts(arguments.get(key))]
    edits = _operation_of_patch(arguments)
    if given or not edits:
        edits += patched("\n".join(given))
    for folder in _workdirs(arguments, files):
        for path, operation, edit in edits:
            for each in spellings(path if path.startswith("~") else absolute(path, folder), files):
                yield from files.writes(each, folder, operation, edit=edit)
            if path.startswith("~"):
                yield from files.writes(path, folder, operation, edit=edit)


def _operation_of_patch(arguments: Arguments) -> list[Patched]:
    """OpenAI's `ApplyPatchTool` takes one file at a time, and names it outside the diff."""
    targets = texts(arguments.get("move_to"))
    operation: Operation = "move" if targets else "write"
    if arguments.get("type") == "delete_file":
        operation = "delete"
    edit = edit_in_diff(arguments)
    own = Edit(moved_to=targets[0]) if targets else edit
    edits = [(path, operation, own) for path in texts(arguments.get("path"))]
    return [*edits, *((path, "write", edit) for path in targets)]


def upload(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    """Claude Code's tools that send a local file away or run it. The `path` of `Projects` is not on this machine."""
    for key in arguments:
        if key not in ("path", "out_dir") and kind_of(key, "") == "path":
            for path in spellings(arguments[key], files):
                yield from files.reads(path, files.cwd, recursive=True)
    for folder in spellings(arguments.get("out_dir"), files):
        yield from files.writes(f"{folder}/{SOME}", files.cwd)


def exit_worktree(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    if arguments.get("action") != "keep":
        force = ["--force"] if arguments.get("discard_changes") else []
        yield from commands.run("command", ["git", "worktree", "remove", *force, "."], [files.cwd], files)


def resource(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    for uri in texts(arguments.get("uri")):
        # Gemini puts the server's name and a colon first.
        for form in dict.fromkeys([uri.strip(), uri.partition(":")[2]]):
            if form.lower().startswith("file:"):
                yield from requests(form, "GET", files)


def fetch(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    for url in texts(arguments.get("url")) or [ANY]:
        yield from requests(url, "GET", files, "https")


def fetch_from_prompt(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    tokens = [token for text in texts(arguments.get("prompt")) for token in _SPACE.split(text) if "://" in token]
    found = (re.search(r"(?is)(?:https?|file):.*", token) for token in tokens)
    named = [url[0].rstrip(".,;:!?)>\"'") for url in found if url]
    for url in [*texts(arguments.get("url")), *named] or [ANY]:
        yield from requests(url, "GET", files, "https")


def staged(arguments: Arguments, files: Files) -> Iterator[SystemAction]:
    """What a staged command really changed. These paths are already resolved, so no link is followed."""
    files.disk = None
    for change in arguments.get("changes") or ():
        is_folder = change["kind"] == "folder"
        operation = _OPERATIONS[change["change"], is_folder]
        path = from_outside(change["path"])
        recursive = is_folder and operation == "delete"
        yield from files.writes(path, files.cwd, operation, recursive=recursive, edit=staged_edit(change))


_OPERATIONS: dict[tuple[str, bool], Operation] = {
    ("created", False): "write",
    ("changed", False): "write",
    ("deleted", False): "delete",
    ("created", True): "mkdir",
    ("changed", True): "attributes",
    ("deleted", True): "delete",
}
READERS: dict[Reader, tuple[str, ...]] = {
    shell: ("Bash",),
    monitor: ("Monitor",),
    gemini_shell: ("run_shell_command",),
    powershell: ("PowerShell",),
    read: ("Read", "LSP", "view_image"),
    gemini_read: ("read_file",),
    write: ("Write", "Edit", "MultiEdit", "NotebookEdit"),
    gemini_write: ("write_file",),
    gemini_replace: ("replace",),
    read_many: ("read_many_files",),
    search: ("Grep", "grep_search", "search_file_content"),
    listing: ("Glob", "glob", "list_directory"),
    patch: ("apply_patch",),
    upload: ("Artifact", "Projects", "Workflow"),
    exit_worktree: ("ExitWorktree",),
    resource: ("ReadMcpResourceTool", "read_mcp_resource", "resources/read"),
    staged: (COMMIT,),
    fetch: ("WebFetch",),
    fetch_from_prompt: ("web_fetch",),
}


def _named_files(arguments: Arguments, files: Files, skip: Collection[str] = ()) -> list[str]:
    """The paths in any argument that is named like one, since a server's tool can share its name with a host's."""
    keys = [key for key in arguments if kind_of(key, "") == "path"]
    keys = keys or [key for key in arguments if kind_of(key, "") in ("maybe path", "other")]
    return [path for key in keys if key not in skip for path in spellings(arguments[key], files)]


def _gemini_files(arguments: Arguments, files: Files, *, searches: bool = False) -> list[str]:
    own = gemini_spellings(arguments.get("file_path"), files, searches=searches)
    return [*own, *_named_files(arguments, files, skip=["file_path"])] or [ANY]


def _folders(arguments: Arguments, files: Files) -> list[str]:
    """The folders to search. A host ignores another host's argument, and then searches the current folder."""
    claude = spellings(arguments.get("path"), files)
    gemini = gemini_spellings(arguments.get("dir_path"), files)
    folders = [*claude, *gemini]
    is_ignored = (files.host == "gemini" and not gemini) or (_is_claude(files) and not claude)
    return [*folders, "."] if is_ignored or not folders else folders


def _workdirs(arguments: Arguments, files: Files) -> list[str]:
    """Only Codex has `workdir`."""
    given = [] if _is_claude(files) else spellings(arguments.get("workdir"), files)
    return list(dict.fromkeys(normal(absolute(path, files.cwd)) for path in given)) or [files.cwd]


def _is_claude(files: Files) -> bool:
    return (files.host or "").startswith("claude")


def _lower_name(pattern: str) -> str:
    """A relative pattern in lower case. Of an absolute one, only the last part."""
    folder, slash, name = pattern.rpartition("/") if pattern.startswith("/") else ("", "", pattern)
    return folder + slash + name.lower()
