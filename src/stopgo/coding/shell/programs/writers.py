"""Programs that make, change, move and delete files."""

import posixpath
import re
from collections.abc import Iterator
from itertools import zip_longest

from stopgo.coding.actions.edits import UNTOLD, Edit
from stopgo.coding.actions.partial import ANY, is_known
from stopgo.coding.actions.patches import diffed, patched
from stopgo.coding.shell.invocation import Invocation, named
from stopgo.coding.shell.options import Syntax
from stopgo.coding.shell.scope import UNKNOWN, Value

_RECURSIVE = "-r -R --recursive"


def destinations(run: Invocation, sources: list[Value], target: Value, *, into: bool = False) -> Iterator[Value]:
    """Where copies land. A target that may or may not be a folder counts both ways."""
    if not (into or len(sources) > 1 or run.state.files.is_folder(target.text, run.scope.cwd)):
        yield target
    for source in sources:
        name = posixpath.basename(source.text.rstrip("/"))
        yield Value(f"{target.text}/{name}")


def transfer(run: Invocation, operands: list[Value], *, recursive: bool) -> tuple[list[Value], list[Value]]:
    """Report the writes of `cp` and similar programs, and return their sources and destinations."""
    folder = run.arguments.last("-t --target-directory")
    sources = operands if folder else operands[:-1]
    if not sources:
        return operands, []
    if run.arguments.has("-T --no-target-directory"):
        targets = operands[-1:]
    else:
        targets = list(destinations(run, sources, folder or operands[-1], into=bool(folder)))
    run.write(targets, recursive=recursive)
    return sources, targets


def _remove(run: Invocation) -> None:
    # An unquoted word that is not known could be `-r` and any folder.
    hides_flags = any(word.text == ANY and word.splits for word in run.operands)
    recursive = run.arguments.has(_RECURSIVE) or run.program in ("rimraf", "trash", "trash-put", "del-cli")
    run.write(run.operands, "delete", recursive=recursive)
    if hides_flags and not run.arguments.has("--"):
        run.write([UNKNOWN], "delete", recursive=True)


def _copy(run: Invocation) -> None:
    if run.program == "install" and run.arguments.has("-d --directory"):
        run.write(run.operands, "mkdir")
        return
    recursive = run.arguments.has(f"{_RECURSIVE} -a --archive") or run.program == "ditto"
    run.read(transfer(run, run.operands, recursive=recursive)[0], recursive=recursive)


def _move(run: Invocation) -> None:
    # It counts as a read, since no rule would recognise the file under its new name.
    run.read(move(run, run.operands), recursive=True)


def move(run: Invocation, operands: list[Value]) -> list[Value]:
    """Report the writes of `mv`, and return its sources."""
    sources, targets = transfer(run, operands, recursive=True)
    if len(targets) > len(sources):  # The target may be a folder, but is more likely the new name.
        targets = targets[:1]
    for source, target in zip_longest(sources, targets[: len(sources)]):
        run.write([source], "move", recursive=True, edit=Edit(moved_to=target.text if target else None))
    return sources


def _link(run: Invocation) -> None:
    alone = len(run.operands) == 1 and not run.arguments.has("-t --target-directory")
    sources, links = transfer(run, [*run.operands, Value(".")] if alone else run.operands, recursive=False)
    if not run.arguments.has("-s --symbolic"):  # A hard link gives access to the file itself, under another name.
        run.read(sources)
        run.write(sources, "attributes")
    elif len(sources) == 1:
        for link in links:
            run.state.files.link(link.text, sources[0].text, run.scope.cwd)


def _write(run: Invocation) -> None:
    run.write(run.operands)


def _tee(run: Invocation) -> None:
    text = (run.streams.input or UNKNOWN).text
    run.write(run.operands, edit=Edit(appended=text) if run.arguments.has("-a --append") else Edit(text=text))
    run.output = run.streams.input


def _shred(run: Invocation) -> None:
    run.write(run.operands)
    run.write(run.operands, "delete")  # What the file held is gone, even without `-u`.


def _touch(run: Invocation) -> None:
    run.write(run.operands, edit=Edit(appended=""))


def _edit(run: Invocation) -> None:
    paths = [operand for operand in run.operands if not operand.text.startswith("+")]
    run.read(paths)
    run.write(paths)


def _mkdir(run: Invocation) -> None:
    run.write(run.operands, "mkdir")


def _attributes(run: Invocation) -> None:
    mode_is_flag = run.arguments.has("--reference") or (run.program != "chown" and run.arguments.has("-r -w -x -i -a"))
    paths = run.operands if mode_is_flag else run.operands[1:]
    run.write(paths, "attributes", recursive=run.arguments.has("-R --recursive"))


def _dd(run: Invocation) -> None:
    run.read(word.having(word.text[3:]) for word in run.words if word.text.startswith("if="))
    run.write(word.having(word.text[3:]) for word in run.words if word.text.startswith("of="))


def _apply_patch(run: Invocation) -> None:
    patch = run.words[0] if run.words else run.streams.input or UNKNOWN
    for path, operation, edit in patched(patch.text):
        run.write([Value(path)], operation, edit=edit)


def apply_diff(run: Invocation, default_strip: int, files: list[Value], folder: Value | None = None) -> None:
    """For a diff that is in `files`, or else on the standard input. Its paths start in `folder`."""
    strip = run.arguments.last("-p --strip")
    count = int(strip.text) if strip and re.fullmatch(r"[0-9]{1,3}", strip.text) else default_strip
    is_fed = all(file.text == "-" for file in files)
    for path, operation, edit in diffed((run.streams.input or UNKNOWN).text if is_fed else ANY, count):
        if run.arguments.has("-R --reverse") and not edit.is_unread_patch:
            operation, edit = "write", UNTOLD
        whole = posixpath.join(folder.text, path) if folder else path
        run.write([Value(whole if is_known(whole) else ANY)], operation, edit=edit)


def _patch(run: Invocation) -> None:
    run.enter(run.arguments.values("-d --directory"))
    run.read([*run.operands[1:], *run.arguments.values("-i --input")])
    if targets := run.arguments.values("-o --output") or run.operands[:1]:
        run.write(targets)
    else:
        apply_diff(run, -1, run.arguments.values("-i --input"))


_TARGET = "-t --target-directory -S --suffix "

PROGRAMS = {
    **named("rm grm rmdir unlink rimraf trash trash-put del-cli", Syntax("", "--recursive --force"), _remove),
    **named("cp gcp ditto", Syntax(_TARGET, "--recursive --archive --no-target-directory"), _copy),
    **named("install", Syntax(_TARGET + "-m --mode -o --owner -g --group", "--directory"), _copy),
    **named("mv gmv", Syntax(_TARGET, "--no-target-directory"), _move),
    **named("ln link", Syntax(_TARGET, "--symbolic --no-target-directory"), _link),
    **named("tee", Syntax(), _tee),
    **named("sponge mkfifo", Syntax(), _write),
    **named("touch", Syntax("-d --date -r --reference -t"), _touch),
    **named("truncate", Syntax("-s --size -r --reference"), _write),
    **named("shred", Syntax("-s --size -n --iterations"), _shred),
    **named("vi vim nvim ex ed nano emacs", Syntax("-c --cmd -u"), _edit),
    **named("mkdir", Syntax("-m --mode"), _mkdir),
    **named("chmod chown chgrp chattr chflags setfacl", Syntax("--reference", "--recursive"), _attributes),
    **named("dd", Syntax(), _dd),
    **named("apply_patch applypatch", Syntax(), _apply_patch),
    **named("patch", Syntax("-p --strip -d --directory -i --input -o --output"), _patch),
}
