"""Finds the shell lines in a tool's argument, and the folders where they may run."""

import shlex
from collections.abc import Collection, Iterator
from typing import Any, TypeGuard

from stopgo.coding.actions.files import Files, absolute, normal
from stopgo.coding.actions.programs import undetermined
from stopgo.coding.actions.types import SystemAction
from stopgo.coding.calls.arguments import Arguments, kind_of, words
from stopgo.coding.calls.spellings import spellings

_WHERE = (("dir",), ("directory",), ("folder",), ("dir", "path"), ("path",))


def run(key: str, command: Any, folders: list[str], files: Files) -> Iterator[SystemAction]:
    # Imported late, so that a call that runs no command does not load the shell's parsers.
    from stopgo.coding.shell.line import actions_of

    if not isinstance(command, str) and not _is_words(command):
        yield undetermined(f"`{key}` is neither text nor a list of words")
        return
    for line in _lines(key, command):
        for folder in folders:
            yield from actions_of(line, folder, files)


def _lines(key: str, command: str | list[str]) -> list[str | list[str]]:
    """A list is one program with its arguments, or several lines. Where it could be either, it is both."""
    if isinstance(command, str) or not command:
        return [command]
    spaced = [len(item.split()) > 1 for item in command]
    if key.endswith("s") and key != "args":
        return [*command] if any(spaced) else [command, *command]
    return [command, *command] if spaced[0] else [command]


def with_arguments(command: Any, siblings: Arguments) -> Any:
    """The command with its `args`, since many tools take the program and its arguments separately."""
    rest = siblings.get("args") or siblings.get("arguments")
    if rest is command:
        return command
    if _is_words(command) and _is_words(rest):
        return [*command, *rest]
    if isinstance(rest, list):
        rest = shlex.join(map(str, rest))
    return f"{command} {rest}" if isinstance(command, str) and isinstance(rest, str) else command


def with_variables(key: str, command: Any, siblings: Arguments) -> Any:
    """Variables in `env` can change what a program does, as they do in front of it on a line."""
    variables = siblings.get("env")
    is_one_program = command and _is_words(command) and _lines(key, command) == [command] and not key.endswith("s")
    if not (is_one_program and isinstance(variables, dict) and variables):
        return command
    return ["env", "--", *(f"{name}={value}" for name, value in variables.items()), *command]


def is_directory(key: str) -> bool:
    """Whether the argument says where a command beside it runs."""
    return kind_of(key, "") == "directory" or words(key) in _WHERE


def directories(arguments: Arguments, files: Files, listed: Collection[str]) -> list[str]:
    """The folders where a command may run. A tool may ignore an argument that is not `listed` in its schema."""
    given = {key: value for key, value in arguments.items() if is_directory(key) and value and isinstance(value, str)}
    folders = [normal(absolute(path, files.cwd)) for value in given.values() for path in spellings(value, files)]
    is_sure = folders and any(key in listed for key in given)
    return list(dict.fromkeys(folders if is_sure else [*folders, files.cwd]))


def _is_words(value: Any) -> TypeGuard[list[str]]:
    return isinstance(value, list) and all(isinstance(word, str) for word in value)
