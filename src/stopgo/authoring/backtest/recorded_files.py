"""Makes a recorded change of files again, from the cells that the ledger holds of it."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from stopgo.core.errors import Unclear
from stopgo.gate.effects.workspace import read_file
from stopgo.parsers.tables import is_table, read_tables
from stopgo.replay.example_files import ExampleWorkspace
from stopgo.replay.example_tables import Writes, new_table, with_cells

Change = Mapping[str, Any]
"""One entry of the `changes` of a `files/commit` call."""


def rewind(workspace: ExampleWorkspace, changes: Sequence[Change]) -> None:
    """Put each file back as it was before these changes, where the workspace has it as one of them left it."""
    by_path: dict[str, list[Change]] = {}
    for change in (each for each in changes if each["kind"] == "file"):
        by_path.setdefault(change["path"], []).append(change)
    for path, own in by_path.items():
        data = read_file(workspace.root, path)
        digest = None if data is None else hashlib.sha256(data).hexdigest()
        if digest == own[0].get("was"):
            continue
        # If people have edited it since, it still has all of the changes.
        made = next((count for count, each in enumerate(own, 1) if each.get("content") == digest), len(own))
        if "was" not in own[0]:
            workspace.put(path, None)
        elif data is not None and is_table(path):
            with suppress(Unclear):  # `redo` then finds cells that do not fit, and says so.
                for change in reversed(own[:made]):
                    data = _with_rows(data, change, "after", "before")
                workspace.put(path, data)


def redo(workspace: ExampleWorkspace, changes: Sequence[Change]) -> dict[str, bytes | None]:
    """Each file's new bytes. Raises Unclear if the workspace does not have what the change started from."""
    edited: dict[str, bytes | None] = {}
    for change in (each for each in changes if each["kind"] == "file"):
        path = change["path"]
        data = read_file(workspace.root, path)
        if data is None and "was" in change:
            raise Unclear(f"the workspace has no file `{path}`")
        if "content" not in change:
            edited[path] = None
        elif is_table(path):
            edited[path] = _with_rows(data, change, "before", "after")
        else:
            # Of other files the ledger has at most the changed lines, so only those and the name can be judged.
            added = [line[1:] for line in change.get("lines", ()) if line.startswith("+")]
            edited[path] = (data or b"") + "\n".join(["", *added] if data else added).encode()
    return edited


def _with_rows(data: bytes | None, change: Change, old: str, new: str) -> bytes:
    path = change["path"]
    if "rows" not in change or change.get("not_shown"):
        raise Unclear(f"the ledger does not hold all changed rows of `{path}`")
    if data is None:
        return _new_file(path, change["rows"])
    tables = {table.sheet: table for table in read_tables(data, path)}
    writes: dict[str, Writes] = {}
    for each in change["rows"]:
        table = tables.get(each["sheet"])
        if table is None or not table.headers:
            raise Unclear(f"`{path}` has no sheet `{each['sheet']}`")
        rows = {row.number: row for row in (*table.above, *table.headers, *table)}
        own = writes.setdefault(table.sheet, {})
        number = each["row"]
        is_new = all(cell[old] is None for cell in each["cells"]) and each["change"] != "changed"
        if is_new and number in rows:  # The agent had moved the rows below it down.
            number = max(*rows, *(at for at, _ in own)) + 1
        row = rows.get(number, table.headers[0])
        for cell in each["cells"]:
            held = row.cells.get(cell["column"]) if number in rows else None
            if cell["column"] not in row or not _agrees(held and (held.formula or held.value), cell[old]):
                raise Unclear(f"row {number} of `{path}` is not as the run found it")
            own[number, row.position(cell["column"])] = _value(cell[new])
    return with_cells(data, path, [], writes)


def _new_file(path: str, rows: Sequence[Change]) -> bytes:
    sheets: dict[str, list[dict[str, Any]]] = {}
    for row in rows:
        sheets.setdefault(row["sheet"], []).append({cell["column"]: _value(cell["after"]) for cell in row["cells"]})
    content = {}
    for title, own in sheets.items():
        header = list(dict.fromkeys(column for row in own for column in row))
        body = [[row.get(column, "") for column in header] for row in own if list(row) != list(row.values())]
        content[title] = [header, *body]
    return new_table(path, content if path.lower().endswith((".xlsx", ".xlsm")) else next(iter(content.values()), []))


def _value(recorded: Any) -> Any:
    """The ledger has a date as ISO text, and a formula as an object."""
    if isinstance(recorded, Mapping):
        return recorded["formula"]
    if isinstance(recorded, str) and recorded[10:11] == "T":
        with suppress(ValueError):
            return datetime.fromisoformat(recorded).replace(tzinfo=None)
    return "" if recorded is None else recorded


def _agrees(held: Any, recorded: Any) -> bool:
    from stopgo.gate.effects.authorship import cell_json

    # A formula's references move with its row.
    return isinstance(recorded, Mapping) or cell_json(held) == recorded or _value(cell_json(held)) == _value(recorded)
