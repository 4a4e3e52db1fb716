"""Prints what `check` and `accept` find: errors and changes, then the verdict, then warnings, each by kind."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from stopgo.cli.output import emit, say
from stopgo.policy.bases import PACK_MARK, PACKS
from stopgo.policy.problems import Problem

FIRST_FEW = 3


@dataclass(frozen=True)
class _Finding:
    """One finding, as JSON and as lines of text."""

    fields: dict[str, Any]
    lines: Sequence[str]
    kind: str | None
    """Findings of one kind are cut to the first few. One with no kind is always shown."""


class Findings:
    """Collects findings, so that they can be printed in order of importance."""

    def __init__(self, folder: Path, *, as_json: bool, whole: bool) -> None:
        self._folder = folder
        self._as_json = as_json
        self._whole = whole
        self._found: list[_Finding] = []

    def add(self, fields: dict[str, Any], *lines: str, kind: str | None = None) -> None:
        self._found.append(_Finding(fields, lines, kind))

    def problems(self, level: str, problems: Sequence[Problem]) -> None:
        for problem in problems:
            text = f"{shown_path(self._folder, problem)}:{problem.line}: {level}: {problem.message}"
            self.add({"level": level, **msgspec.structs.asdict(problem)}, text, kind=_kind_of(problem.message))

    def show(self, verdict: str = "") -> None:
        """JSON has every finding in the order that it was found, and no verdict."""
        if self._as_json:
            for each in self._found:
                emit(each.fields)
            return
        self._print([each for each in self._found if each.fields.get("level") == "error"])
        self._print([each for each in self._found if "change" in each.fields])
        if verdict:
            say(verdict)
        self._print([each for each in self._found if each.fields.get("level") not in ("error", None)])

    def _print(self, findings: list[_Finding]) -> None:
        groups: dict[str | None, list[_Finding]] = {None: []}
        for each in findings:
            groups.setdefault(each.kind, []).append(each)
        for kind, group in groups.items():
            is_whole = self._whole or kind is None or len(group) <= 2 * FIRST_FEW
            for each in group if is_whole else group[:FIRST_FEW]:
                for line in each.lines:
                    say(line)
            if not is_whole:
                say(f"  ... and {len(group) - FIRST_FEW:,} more like these, {len(group):,} in all. --all lists them.")


def _kind_of(message: str) -> str:
    """The message's first phrase without its names and numbers, which is the same for each case of one mistake."""
    return re.split(r"[.:,](?: |$)", re.sub(r'`[^`]*`|"[^"]*"|\d+', "", message))[0]


def shown_path(folder: Path, problem: Problem) -> Path:
    if problem.file.startswith(PACK_MARK):
        return PACKS / problem.file.removeprefix(PACK_MARK)
    file = folder / problem.file
    if problem.file.startswith("../"):
        file = file.resolve()
    return file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file
