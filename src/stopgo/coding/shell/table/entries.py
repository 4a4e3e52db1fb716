"""Finds the rows of the table that describe a program."""

import re
import tomllib
from dataclasses import replace
from functools import cache
from pathlib import Path

import msgspec

from stopgo.coding.settings import CodingSettings, ProgramSettings
from stopgo.coding.shell.options import Syntax

_SUFFIX = re.compile(r"(?<=\w)\.(sh|py|js|phar|exe|cmd|bat)$|(?<=^pip)[0-9.]+$|(?<=^mkfs)\..*")


def entries_of(program: str, settings: CodingSettings) -> list[ProgramSettings]:
    """The built-in rows and the policy's own, which add up."""
    names = {program, _SUFFIX.sub("", program)}
    own = (entry for key, entry in settings.programs.items() if not names.isdisjoint(key.split()))
    return [*(entry for name in sorted(names) for entry in _built_in().get(name, ())), *own]


def syntax_with(entries: list[ProgramSettings], syntax: Syntax) -> Syntax:
    """The syntax, with the flags that these rows say take a value."""
    flags = [flag for entry in entries for flag in (*entry.valued, *entry.script_flags, *entry.package_flags)]
    return replace(syntax, valued=" ".join([syntax.valued, *flags]), stops=False, abbreviates=False)


@cache
def _built_in() -> dict[str, list[ProgramSettings]]:
    rows = tomllib.loads(Path(__file__).with_name("programs.toml").read_text(encoding="utf-8"))
    by_name: dict[str, list[ProgramSettings]] = {}
    for names, entry in msgspec.convert(rows, dict[str, ProgramSettings]).items():
        for name in names.split():
            by_name.setdefault(name, []).append(entry)
    return by_name
