"""Guesses the built-in actions of an unmapped tool's call, from its paths and commands."""

import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from stopgo.coding.actions.edits import UNTOLD
from stopgo.coding.actions.files import MAX_PATH, Files, absolute
from stopgo.coding.actions.partial import ANY, SOME, as_glob, from_outside, is_glob
from stopgo.coding.actions.patches import diffed, patched
from stopgo.coding.actions.types import Exec, SystemAction
from stopgo.coding.calls import commands
from stopgo.coding.calls.arguments import (
    ARGUMENT_LISTS,
    FOLDER_WORDS,
    RUN_WORDS,
    SOURCE_WORDS,
    TARGET_WORDS,
    Argument,
    Arguments,
    walk,
    words,
)
from stopgo.coding.calls.edits import edit_in
from stopgo.coding.calls.effects import FILESYSTEM_SERVER, Effect, effect_of, is_about_files, own_name, selected
from stopgo.coding.calls.spellings import filters, listed, spellings

_ROOTED = re.compile(r"(?i)file:/.*|(~|\.\.?)?/\S+")
_FILE_LIKE = re.compile(r"[^\s@]*(/|\.[A-Za-z])[^\s@]*")
_URL = re.compile(r"(?i)(?!file:)[a-z][a-z0-9+.-]*://\S*")
_TRANSFERS = Effect.MOVE | Effect.COPY
_ATTACH_WORDS = frozenset({"attach", "attached", "attachment"})


@dataclass(frozen=True)
class Unmapped:
    """The reader for one unmapped tool. Call it with a call's arguments to get the actions."""

    tool: str
    read_only: bool | None = None
    listed: Collection[str] = ()
    """The arguments in its schema, if there is one."""
    attached: Collection[str] | None = None
    """For a tool that is known to send messages, the arguments that its mapping gives as files."""

    def __call__(self, arguments: Arguments, files: Files) -> Iterator[SystemAction]:
        found = list(walk(arguments, self.tool))
        effect = effect_of(self.tool, arguments, self.read_only) | selected(arguments)
        lines = [each for each in found if each.kind == "command" and not self._is_patch(each)]
        for each in lines:
            folders = commands.directories({**arguments, **each.siblings}, files, self.listed)
            command = commands.with_arguments(each.value, each.siblings)
            yield from commands.run(each.key, commands.with_variables(each.key, command, each.siblings), folders, files)
        if not lines:
            yield from self._possible_commands(found, arguments, files)
        found = [replace(each, value=item) for each in found for item in listed(each.value)]
        paths = [each for each in found if self._is_path(each, effect, files) and not self._is_place(each, lines)]
        if not paths and not lines and self._must_name_a_file():
            paths = [each for each in found if each.kind in ("maybe path", "other")]
            paths = paths or [each for each in found if each.key == "pattern" and not effect & Effect.SEARCH]
        bases = [each.value for each in found if each.kind == "directory"]
        bases += [each.value for each in paths if each.siblings is arguments and _is_base(each.key)]
        folders = [absolute(path, files.cwd) for path in spellings(bases, files)]
        reader = _Paths(self.tool, arguments, effect, folders, files)
        yield from reader.reads([each for each in paths if self._is_attachment(each)])
        yield from reader.actions([each for each in paths if not self._is_attachment(each)])
        for each in found:
            if self._is_patch(each):
                yield from _patch(from_outside(each.value), [files.cwd, *folders], files)
            elif each.kind == "filter" and effect & (Effect.READ | Effect.SEARCH):
                for folder in spellings([path.value for path in paths], files) or ["."]:
                    for pattern in filters(each.value):
                        yield from files.reads(f"{folder}/{SOME}/{pattern}", files.cwd)

    def _possible_commands(self, found: list[Argument], arguments: Arguments, files: Files) -> Iterator[SystemAction]:
        """For a call with no argument named like a command. Text that does not parse as one is ignored."""
        runs = RUN_WORDS.intersection(words(self.tool))
        name = words(own_name(self.tool))
        lines = []
        for each in found:
            if each.key in ARGUMENT_LISTS:  # Of the program that the tool is named for, as in `run_git`.
                lines += [commands.with_arguments(word, each.siblings) for word in name if word not in RUN_WORDS]
            if runs and (each.kind in ("other", "maybe path") or each.key == "text"):
                lines.append(commands.with_arguments(each.value, each.siblings))
        folders = commands.directories(arguments, files, self.listed)
        for line in lines:
            if isinstance(line, list) or len(line.split()) > 1:
                actions = commands.run("command", line, folders, files)
                yield from (each for each in actions if not isinstance(each, Exec) or each.determined)

    def _is_attachment(self, argument: Argument) -> bool:
        """`files_to_attach` is one, and `save_attachments_to` is not."""
        if self.attached is None:
            return False
        if argument.key in self.attached or words(argument.key)[-1:] == ("attach",):
            return True
        is_named = any(key in self.attached or _ATTACH_WORDS.intersection(words(key)) for key in argument.keys)
        return is_named and not any(map(_is_target, argument.keys))

    def _must_name_a_file(self) -> bool:
        name = words(own_name(self.tool))
        return is_about_files(own_name(self.tool)) or name in (("read",), ("write",), ("cat",), ("open",), ("edit",))

    def _is_place(self, argument: Argument, lines: list[Argument]) -> bool:
        """Whether it only says where a line runs. A command of one word, such as `delete`, may act on the path."""
        runs = RUN_WORDS.intersection(words(self.tool))
        beside = (each for each in lines if each.siblings is argument.siblings)
        is_line = any(runs or not str(each.value).isidentifier() for each in beside)
        return is_line and argument.key != "path" and commands.is_directory(argument.key)

    def _is_patch(self, argument: Argument) -> bool:
        applies = not self.read_only and {"patch", "apply", "edit"}.intersection(words(self.tool))
        if not applies or not isinstance(argument.value, str):
            return False
        return argument.kind == "patch" or argument.value.lstrip().startswith("*** Begin Patch")

    def _is_path(self, argument: Argument, effect: Effect, files: Files) -> bool:
        value = argument.value
        if argument.kind not in ("path", "maybe path", "other") or (_URL.fullmatch(value) and ".." not in value):
            return False
        if argument.kind == "path":
            return True
        if len(value) > MAX_PATH or "\n" in value:
            return False
        of_files = bool(effect & _TRANSFERS) or is_about_files(self.tool)
        if argument.kind == "maybe path" and (of_files or _FILE_LIKE.fullmatch(value)):
            return True
        if _ROOTED.fullmatch(value):
            return True
        is_named = of_files and (words(argument.key) == ("name",) or _FILE_LIKE.fullmatch(value))
        return bool(is_named or (re.search(r"[\W_]", value) and files.is_file(from_outside(value))))


@dataclass(frozen=True)
class _Paths:
    """Gives the reads and writes for the path arguments of one call."""

    tool: str
    arguments: Arguments
    effect: Effect
    folders: list[str]
    """The folders that the call names, from which a relative path may start."""
    files: Files

    def reads(self, paths: list[Argument]) -> Iterator[SystemAction]:
        for each in paths:
            for path in self._spellings(each):
                yield from self._of_path(path, Effect.SEARCH)

    def actions(self, paths: list[Argument]) -> Iterator[SystemAction]:
        targets = [each for each in paths if _is_target(each.key)]
        sources = [each for each in paths if not _is_target(each.key)]
        # Without a plain source and target, any path of a copy or a move could be its target.
        effect = self.effect | Effect.WRITE if self.effect & _TRANSFERS and not targets else self.effect
        for each in sources:
            own = effect | selected(each.siblings)
            if SOURCE_WORDS.intersection(words(each.key)):
                own |= Effect.READ
            for path in self._spellings(each):
                yield from self._of_path(path, own)
        names = {posixpath.basename(path.rstrip("/")) for each in sources for path in self._spellings(each)}
        for each in targets:
            for path in self._spellings(each):
                if sources and self.effect & _TRANSFERS:
                    yield from self._transfer_to(path, sorted(names))
                elif words(each.key)[0] == "target" and not sources:  # The one file that the tool is about.
                    yield from self._of_path(path, effect)
                else:
                    yield from self._of_path(path, effect | Effect.WRITE)

    def _spellings(self, argument: Argument) -> list[str]:
        several = re.split(r"[,\n]", argument.value) if argument.key.endswith("s") else []
        found = spellings([argument.value, *several], self.files)
        if not _is_base(argument.key):
            found += [absolute(path, folder) for path in found for folder in self.folders]
        found += [as_glob(path) for path in found if "*" in path or "?" in path]
        return list(dict.fromkeys(found))

    def _of_path(self, path: str, effect: Effect) -> Iterator[SystemAction]:
        files = self.files
        cwd = self.files.cwd
        if effect & (Effect.READ | Effect.SEARCH | _TRANSFERS):
            # To a tool that is not about files, `/` is more likely the top of a site than of the disk.
            is_deep = bool(effect & (Effect.SEARCH | _TRANSFERS)) and (path != "/" or not effect & Effect.WRITE)
            yield from files.reads(path, cwd, recursive=is_deep)
        elif effect & Effect.LIST:
            yield from files.reads(path, cwd, names_only=True)
        if effect & Effect.WRITE:
            is_known = own_name(self.tool) in FILESYSTEM_SERVER
            yield from files.writes(path, cwd, edit=edit_in(self.arguments) if is_known else UNTOLD)
        if effect & Effect.MKDIR:
            yield from files.writes(path, cwd, "mkdir")
        if effect & Effect.MOVE:
            yield from files.writes(path, cwd, "move", recursive=True)
        if effect & Effect.DELETE:
            yield from files.writes(path, cwd, "delete", recursive=self._takes_folder(path))

    def _takes_folder(self, path: str) -> bool:
        said = self.arguments.get("recursive") or FOLDER_WORDS.intersection(words(self.tool))
        return bool(said or is_glob(path) or self.files.is_folder(path, self.files.cwd))

    def _transfer_to(self, path: str, names: list[str]) -> Iterator[SystemAction]:
        files = self.files
        cwd = self.files.cwd
        is_folder = files.is_folder(path, cwd)
        yield from files.writes(path, cwd, recursive=not is_folder)
        for name in names if is_folder else ():
            yield from files.writes(f"{path}/{name}", cwd, recursive=True)


def _is_target(key: str) -> bool:
    return bool(TARGET_WORDS.intersection(words(key))) and not SOURCE_WORDS.intersection(words(key))


def _is_base(key: str) -> bool:
    return bool((FOLDER_WORDS | {"repo", "project", "base", "parent"}).intersection(words(key)))


def _patch(text: str, folders: list[str], files: Files) -> Iterator[SystemAction]:
    changes = [*patched(text), *diffed(text, 0), *diffed(text, 1)]
    for path, operation, edit in dict.fromkeys(changes):
        for folder in folders if path != ANY else ():
            yield from files.writes(path, folder, operation, edit=edit)
