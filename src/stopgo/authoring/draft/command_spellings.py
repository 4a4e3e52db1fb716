"""Other spellings of a banned command. The shell parser reports a program and its flags as they were written."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import astuple

from stopgo.coding.actions.types import Exec
from stopgo.coding.settings import CodingSettings
from stopgo.coding.shell.options import UNFAMILIAR
from stopgo.coding.shell.scope import Value
from stopgo.coding.shell.table.entries import entries_of
from stopgo.coding.shell.table.patterns import Subject

# The table of programs lists only what has an effect of its own, which leaves these out.
_SAME_FLAGS = {
    "rm": (("-r", "-R", "--recursive"), ("-f", "--force")),
    "git push": (("-f", "--force"), ("-d", "--delete")),
    "git add": (("-A", "--all"), ("-f", "--force")),
    "git commit": (("-n", "--no-verify"), ("-a", "--all")),
    "git clean": (("-f", "--force"),),
}
# Alternatives with two long flags, as in `--volumes|-a|--all`, are different flags.
_ONE_FLAG = re.compile(r"(?:-\w\|)*--[\w-]+(?:\|-\w)*")
_PYTHON = re.compile(r"(pip|python|pypy)3?")
_COMPOSE = re.compile(r"(?<!\S)(docker|podman)([ -])compose(?= +[\w-])")


def same_programs(program: str) -> list[str]:
    """`pip` and `pip3` are one program. A name such as `python2` or `python3.8` means that version alone."""
    found = _PYTHON.fullmatch(program)
    return [found[1], f"{found[1]}3"] if found else [program]


def same_flags(run: Exec, flag: str) -> Sequence[str]:
    listed = _SAME_FLAGS.get(run.program) or _SAME_FLAGS.get(f"{run.program} {run.subcommand}", ())
    return next((group for group in (*listed, *_flags_in_table(run)) if flag in group), [flag])


def same_lines(line: str, offered: Sequence[str]) -> list[str]:
    """A command of Compose, both as a plugin and as a program. A ban on the bare name is about that spelling."""
    other = _COMPOSE.sub(lambda found: f"{found[1]}{'-' if found[2] == ' ' else ' '}compose", line, count=1)
    return [line] if other == line or is_about_spelling(line, offered) else [line, other]


def is_about_spelling(line: str, offered: Sequence[str]) -> bool:
    """Whether the clause recommends the same command by another name, as "Use `python3`, not `python`" does."""
    name, *rest = line.split() or [""]
    flags = {word for word in rest if word.startswith("-")}
    others = (words for words in map(str.split, offered) if words and words[0] != name and flags <= set(words))
    return any(_family(words[0]) == _family(name) for words in others)


def _family(program: str) -> str:
    return re.sub(r"-compose$|[\d.]+$", "", program)


def _flags_in_table(run: Exec) -> Iterator[list[str]]:
    """The alternatives, such as `-v|--volumes`, in the table's patterns for this subcommand."""
    subject = Subject([Value(word) for word in (run.subcommand, run.subsubcommand) if word], UNFAMILIAR)
    columns = (column for entry in entries_of(run.program, CodingSettings()) for column in astuple(entry))
    for pattern in (pattern for column in columns if isinstance(column, list | tuple) for pattern in column):
        tokens = pattern.split()
        if subject.surely_matches([" ".join(token for token in tokens if not token.startswith(("-", "!-")))]):
            yield from (token.split("|") for token in tokens if "|" in token and _ONE_FLAG.fullmatch(token))
