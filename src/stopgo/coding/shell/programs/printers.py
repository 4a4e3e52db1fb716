"""Programs whose output can be told from their arguments, so that `$(pwd)` and `echo ... | sh` are followed."""

import posixpath
import re

from stopgo.coding.actions.partial import ANY, SOME, is_known
from stopgo.coding.shell.escapes import unescape
from stopgo.coding.shell.invocation import Invocation, named
from stopgo.coding.shell.options import Syntax
from stopgo.coding.shell.scope import Value, joined


def _echo(run: Invocation) -> None:
    words = list(run.words)
    flags = ""
    while words and re.fullmatch(r"-[neE]+", words[0].text):
        flags += words.pop(0).text
    text = joined(words).text
    if "\\" not in text:  # Shells differ on whether `echo` reads escapes.
        run.output = Value(text if "n" in flags else f"{text}\n")


def _printf(run: Invocation) -> None:
    if not run.operands:
        return
    form, *values = (operand.text for operand in run.operands)
    pieces = [unescape(piece).replace("\0", "\n") for piece in form.split("%s")]
    slots = len(pieces) - 1
    if "%" in form.replace("%s", "") or len(form) * len(values) > 1 << 20:
        return
    text = ""
    for start in range(0, max(len(values), 1), slots) if slots else [0]:
        filled = [*values[start : start + slots], *[""] * len(pieces)]
        text += "".join(piece + value for piece, value in zip(pieces[:-1], filled, strict=False)) + pieces[-1]
    run.output = Value(text)


def _pwd(run: Invocation) -> None:
    run.output = Value(f"{run.scope.cwd}\n")


def _mktemp(run: Invocation) -> None:
    arguments = run.arguments
    temp = run.scope.variables.get("TMPDIR", Value("/tmp"))
    folder = arguments.last("-p --tmpdir") or (temp if arguments.has("-t --tmpdir") or not run.operands else None)
    name = re.sub("X{3,}", SOME, run.operands[0].text) if run.operands else f"tmp.{SOME}"
    run.output = Value(f"{folder.text}/{name}\n" if folder else f"{name}\n")


def _path_part(run: Invocation) -> None:
    if len(run.words) == 1 and is_known(run.words[0].text) and (path := run.words[0].text.rstrip("/")):
        part = posixpath.basename(path) if run.program == "basename" else posixpath.dirname(path) or "."
        run.output = Value(f"{part}\n")


def _which(run: Invocation) -> None:
    if len(run.words) == 1 and "/" not in run.words[0].text:
        run.output = Value(f"/{SOME}/{run.words[0].text}\n")


def _name(run: Invocation) -> None:
    """For programs that print a word which cannot lead out of a folder, such as a date or a number."""
    if not any(re.search(rf"[/ {ANY}]|\.\.", word.text) for word in run.words):
        run.output = Value(f"{SOME}\n")


PROGRAMS = {
    **named("echo", Syntax(stops=True), _echo),
    **named("printf", Syntax(stops=True), _printf),
    **named("pwd", Syntax(), _pwd),
    **named("mktemp", Syntax("-p --tmpdir? --suffix"), _mktemp),
    **named("basename dirname", Syntax(), _path_part),
    **named("which", Syntax(), _which),
    **named("date seq whoami uuidgen nproc", Syntax(), _name),
}
