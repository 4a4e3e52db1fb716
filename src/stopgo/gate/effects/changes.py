"""Describes staged changes for the rules and for a reviewer, and finds the files and rows that routes watch."""

import difflib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from stopgo.core.errors import StopgoError, Unclear, Unknown
from stopgo.facts.files import FileChange, Files, aliases_in, path_matches
from stopgo.facts.routes import COMMIT, Trigger
from stopgo.gate.effects.authorship import cell_json
from stopgo.gate.effects.workspace import read_file
from stopgo.policy.compiled import Policy
from stopgo.sandbox.changes import Change

if TYPE_CHECKING:
    from stopgo.parsers.tables import Row, RowChange

SHOWN_FILES = 100
SHOWN_ROWS = 500
SHOWN_LINES = 200
_SHOWN_CHARACTERS = 2000
_LEADING_CELLS = 6
_TEXT_BYTES = 256 * 1024
_SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".csv", ".tsv")


def describe(policy: Policy, changes: Sequence[Change], upper: Path, workspace: Path) -> list[dict[str, Any]]:
    """List every change with its digest. The first SHOWN_FILES files, watched ones first, also get a diff."""
    watches = [trigger for _, trigger in policy.routes_for(COMMIT) if trigger.rows]

    def watch_of(change: Change) -> Trigger | None:
        return next((trigger for trigger in watches if path_matches(trigger.rows or "", change.path)), None)

    files = [change for change in changes if (change.after or change.before).kind == "file"]  # type: ignore[union-attr]
    shown = {change.path for change in sorted(files, key=lambda change: watch_of(change) is None)[:SHOWN_FILES]}
    described = []
    for change in changes:
        entry = change.after or change.before
        assert entry is not None
        line: dict[str, Any] = {"path": change.path, "change": change.verb, "kind": entry.kind}
        line |= {"content": change.after.content, "mode": f"{change.after.mode:o}"} if change.after else {}
        line |= {"was": change.before.content} if change.before else {}
        if change.path in shown:
            with suppress(Unclear, Unknown, StopgoError):
                after = read_file(upper, change.path) if change.after else None
                line |= _difference(change.path, read_file(workspace, change.path), after, watch_of(change))
        described.append(line)
    return described


def bindings(
    policy: Policy, trigger: Trigger, changes: Sequence[Mapping[str, Any]], workspace: Callable[[], Files]
) -> Iterator[dict[str, Any]]:
    """The parameters of each run of a route that watches files or rows."""
    for name, file in _watched(trigger, changes, workspace):
        if trigger.files:
            yield {"file": file}
            continue
        from stopgo.parsers.tables import diff_tables, is_table

        files = workspace()
        path = file.path
        before, after = (view.read(path) if view.exists(path) else None for view in (files, files.after))
        if after is None and before is not None:
            raise Unclear(f"the watched table `{name}` was deleted or renamed")
        columns = [*trigger.matching, *trigger.renames.values()]
        options: dict[str, Any] = {"sheet": trigger.sheet, "key": trigger.key, "matching": trigger.matching}
        for row in diff_tables(before, after, path if is_table(path) else name, columns=columns, **options):
            if _is_triggered(trigger, row):
                cells = row.after if row.after is not None else row.before
                named = {name: None if cells is None else cells[column] for name, column in trigger.renames.items()}
                yield {"file": file, "row": row, "key": row.key, **named}
    if trigger.rows:
        _check_other_formats(policy, trigger.rows, changes, workspace)


def _watched(
    trigger: Trigger, changes: Sequence[Mapping[str, Any]], workspace: Callable[[], Files]
) -> Iterator[tuple[str, FileChange]]:
    """Each changed file that has a watched name, its own or a symlink's, together with that name."""
    pattern = trigger.rows or trigger.files or ""
    verbs = {change["path"]: change["change"] for change in changes if change["kind"] != "folder" or change.get("was")}
    names = {path: path for path in verbs if path_matches(pattern, path)}
    try:
        aliases = aliases_in(workspace(), pattern) if verbs else {}
    except Unknown:  # A replay has no files, and so no links.
        aliases = {}
    for name, (before, after) in aliases.items():
        if before == after and after in verbs:
            names.setdefault(after, name)
        elif before != after and name not in names:
            if before is None and after in verbs:
                names.setdefault(after, name)
            elif trigger.rows:
                raise Unclear(f"the watched table `{name}` would be another file, or none, because of a symlink")
            elif before is None:
                yield name, FileChange(name, "created")
            else:
                yield name, FileChange(name, "deleted" if after is None else "changed")
    yield from ((name, FileChange(path, verbs[path])) for path, name in names.items())


def _check_other_formats(
    policy: Policy, pattern: str, changes: Sequence[Mapping[str, Any]], workspace: Callable[[], Files]
) -> None:
    """Raise Unclear if, say, `Claims.xlsm` is edited while the policy watches a missing `Claims.xlsx`."""
    suffix = PurePath(pattern).suffix
    patterns = [trigger.rows or trigger.files or "" for _, trigger in policy.routes_for(COMMIT) if trigger.watches]
    for change in changes if suffix.lower() in _SPREADSHEETS else ():
        path = PurePath(change["path"])
        if change["change"] != "changed" or path.suffix.lower() not in _SPREADSHEETS:
            continue
        twin = str(path.with_suffix(suffix))
        is_missed = path_matches(pattern, twin) and not any(path_matches(each, str(path)) for each in patterns)
        # If the watched file exists, this one is only an export of it.
        if is_missed and not workspace().list(pattern):
            raise Unclear(f"`{path}` was changed, and the policy watches `{pattern}`, which matches no file")


def _is_triggered(trigger: Trigger, row: "RowChange") -> bool:
    """Whether each pattern is found in its column, and one of those columns has just changed."""
    from stopgo.parsers.tables.cells import spelling
    from stopgo.parsers.tables.diff import is_found

    if not trigger.matching:
        return True
    if row.after is None or set(map(spelling, row.columns)).isdisjoint(map(spelling, trigger.matching)):
        return False
    formulas = set(map(spelling, row.after.formulas))
    for column, pattern in trigger.matching.items():
        cell = row.after.cells.get(column)
        # A spreadsheet computes a CSV field that starts with `=`.
        if spelling(column) in formulas or (cell and str(cell.value).startswith("=")):
            # Its cached value is whatever the agent wrote, and the formula could give any value.
            raise Unclear(
                f"the watched column `{column}` holds a formula in row {row.after.number} of sheet `{row.sheet}`"
            )
        if not is_found(pattern, row.after[column]):
            return False
    return True


def _difference(path: str, before: bytes | None, after: bytes | None, watch: Trigger | None) -> dict[str, Any]:
    if path.lower().endswith((".xlsx", ".xlsm", ".csv", ".tsv")):
        from stopgo.parsers.tables import diff_tables

        rows = None
        with suppress(Unclear):
            rows = diff_tables(before, after, path, key=watch.key) if watch else None
        whole = diff_tables(before, after, path)
        # Rows are matched by key on the sheets that have it, and the other sheets are shown too.
        keyed = {row.sheet for row in rows or ()}
        rows = [*(rows or ()), *(row for row in whole if row.sheet not in keyed)]
        return {"rows": [_row(row) for row in rows[:SHOWN_ROWS]], "not_shown": max(len(rows) - SHOWN_ROWS, 0)}
    if any(len(data) > _TEXT_BYTES or b"\0" in data for data in (before or b"", after or b"")):
        return {}
    old, new = ((data or b"").decode(errors="replace").splitlines() for data in (before, after))
    lines = list(islice(difflib.unified_diff(old, new, lineterm="", n=1), 2, None))
    return {"lines": [_cut(line) for line in lines[:SHOWN_LINES]], "not_shown": max(len(lines) - SHOWN_LINES, 0)}


def _row(row: "RowChange") -> dict[str, Any]:
    changed = frozenset(row.columns)
    order = [*(row.after or ()), *(row.before or ()), *sorted(changed)]
    cells = [
        {"column": column, "before": _cell(row.before, column), "after": _cell(row.after, column)}
        for column in dict.fromkeys(order)
        if column in changed
    ]
    place = row.after if row.after is not None else row.before
    number = None if place is None else place.number
    shown = {"sheet": row.sheet, "row": number, "key": cell_json(row.key), "change": row.change, "cells": cells}
    # A row's first cells say which row it is, also where the policy gives its table no key.
    unchanged = {column: _cell(place, column) for column in place or () if column not in changed}
    leading = dict(
        islice(((column, value) for column, value in unchanged.items() if value is not None), _LEADING_CELLS)
    )
    return shown | ({"unchanged": leading} if leading else {})


def _cell(row: "Row | None", column: str) -> Any:
    if row is None or column not in row.cells:
        return None
    if column in row.formulas:
        return {"formula": _cut(row.formulas[column])}
    value = cell_json(row.cells[column].value)
    return _cut(value) if isinstance(value, str) else value


def _cut(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}... ({len(text):,} characters)"
