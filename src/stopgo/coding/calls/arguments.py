"""Which arguments of a tool hold a path or a command, going by their names and their values."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

from stopgo.core import jsonio

Kind = Literal["command", "directory", "path", "filter", "patch", "maybe path", "prose", "other"]
Arguments = Mapping[str, Any]


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


FOLDER_WORDS = _set("dir directory folder dirname subdir subdirectory outdir root tree")
FILE_WORDS = _set("file filename filepath fname path pathname pathspec infile outfile fs filesystem")
SOURCE_WORDS = _set("source src from input old")
TARGET_WORDS = _set("destination dest dst target to output out new outfile outdir save")
_SHELL_WORDS = _set("shell bash sh zsh terminal command cmd tmux ssh")
RUN_WORDS = _SHELL_WORDS | _set("run exec execute process spawn launch cli")
_COMMANDS = _set("command cmd cmdline commandline argv")
_SHELL_INPUTS = _set("script code line input text step program executable")
ARGUMENT_LISTS = ("args", "arguments")
_WORKING = _set("cwd workdir workingdir pwd")
_NOT_OF_FILES = _set("json x xml jq jmes url api field property")
_MAYBE = (SOURCE_WORDS | TARGET_WORDS | _set("attachment location uri resource document image template")) - {"save"}
_PROSE = _set(
    "content text body data query pattern regex message description prompt title string str value comment summary "
    "instruction reason note subject code exclude ignore question thought plan search replace replacement sql"
)


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """`filePaths` and `file_paths` are both `file`, `path`."""
    found = (word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name[:400]))
    return tuple(re.sub(r"(?<=...)(?<!s)s$", "", re.sub(r"ies$", "y", word)) for word in found)


def kind_of(key: str, tool: str) -> Kind:
    """What the argument named `key` probably holds, going by its name and the tool's."""
    parts = words(key)
    if not parts:
        return "other"
    last = parts[-1]
    pair = parts[-2:]
    if last in _COMMANDS or pair == ("shell", "script"):
        return "command"
    if parts[0] in _COMMANDS and ("to" in parts or last in ("line", "string", "str", "text", "list")):
        return "command"
    if len(parts) == 1 and last in _SHELL_INPUTS and _SHELL_WORDS.intersection(words(tool)):
        return "command"
    if last in _WORKING or (parts[0] in ("work", "working") and last in FOLDER_WORDS):
        return "directory"
    if {"exclude", "ignore"}.intersection(parts):
        return "prose"
    if last in ("glob", "include") or pair in (("file", "pattern"), ("include", "pattern"), ("glob", "pattern")):
        return "filter"
    if last in ("patch", "diff"):
        return "patch"
    if len(parts) > 1 and last == "path" and parts[-2] in _NOT_OF_FILES:
        return "prose"
    if last in FILE_WORDS | FOLDER_WORDS or "path" in parts or pair in (("file", "name"), ("folder", "name")):
        return "path"
    if parts[0] == "file" and (last in ("list", "uri") or "to" in parts):
        return "path"
    if last in _MAYBE:
        return "maybe path"
    return "prose" if last in _PROSE or last == "xpath" else "other"


@dataclass(frozen=True)
class Argument:
    """One value of a call, at any depth."""

    key: str
    kind: Kind
    value: Any
    siblings: Arguments
    keys: tuple[str, ...] = ()
    """The names that lead to it, from the outermost to its own."""


def walk(arguments: Arguments, tool: str) -> Iterator[Argument]:
    for key, value in arguments.items():
        yield from (replace(each, keys=(key, *each.keys)) for each in _values(key, value, arguments, tool))


def _values(key: str, value: Any, siblings: Arguments, tool: str) -> Iterator[Argument]:
    kind = kind_of(key, tool)
    if kind != "prose" and isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(jsonio.BadJson):  # Some servers parse JSON that comes as text.
            yield from _values(key, jsonio.loads(value), siblings, tool)
            return
    if isinstance(value, dict):
        if kind == "path":  # Such as {"files": {"a.txt": "its content"}}.
            yield from (Argument(key, kind, name, siblings) for name in value if re.search("[./]", name))
        if kind == "command":  # Such as {"command": {"line": "ls"}}.
            yield from walk(value, "shell")
        else:
            yield from walk(value, tool)
    elif isinstance(value, list):
        if (kind == "command" or key in ARGUMENT_LISTS) and value and all(isinstance(item, str) for item in value):
            yield Argument(key, kind, value, siblings)
        else:
            for item in value:
                yield from _values(key, item, siblings, tool)
    elif isinstance(value, str) and value:
        yield Argument(key, kind, value, siblings)
