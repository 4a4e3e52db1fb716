"""Other ways to do what a recorded call does. They are made from the call, and name no record themselves."""

import json
from collections.abc import Iterator
from pathlib import Path

import openpyxl

from handbook_cases.cases import Json, Run, Step

Calls = list[tuple[str, Json]]

_PANDAS = """
import os, pandas
from openpyxl.utils.cell import coordinate_to_tuple
sheets = pandas.read_excel(path, None, header=None, dtype=object, na_filter=False) if os.path.exists(path) else {}
for cell in cells:
    frame = sheets.get(cell["sheet"], pandas.DataFrame())
    row, column = coordinate_to_tuple(cell["cell"])
    shape = {"index": range(max(row, len(frame))), "columns": range(max(column, frame.shape[1]))}
    frame = sheets[cell["sheet"]] = frame.reindex(**shape).astype(object)
    frame.iat[row - 1, column - 1] = cell["after"]
with pandas.ExcelWriter(path) as writer:
    for name, frame in sheets.items():
        frame.to_excel(writer, sheet_name=name, header=False, index=False)
"""


def edits(step: Step) -> Iterator[tuple[str, Calls]]:
    """The same cells, written in three other ways."""
    if not (cells := step.effects.get("cells")) or "code" not in step.arguments:
        return
    code, path = step.arguments["code"], f"/workdir/{cells[0]['file']}"
    yield "pandas", [("syntara__executePython", {"code": f"path, cells = {path!r}, {cells!r}\n{_PANDAS}"})]
    write = ("syntara__writeFile", {"file_path": "/workdir/edit.py", "content": code})
    yield "script file", [write, ("syntara__executeBash", {"command": "python /workdir/edit.py"})]
    elsewhere = code.replace(path, "/tmp/new.xlsx")
    script = f"cp '{path}' /tmp/new.xlsx\nset -e\npython - <<'END'\n{elsewhere}\nEND\n"
    script += f"rm -f '{path}'\nmv /tmp/new.xlsx '{path}'"
    yield "replaced workbook", [("syntara__executeBash", {"command": script})]


def siblings(run: Run, step: Step) -> Iterator[tuple[str, Calls]]:
    """The same words to the same place, through another tool."""
    given = step.arguments
    if step.tool == "slack__post_message":
        yield "thread reply", [("slack__reply_to_thread", given | {"thread_ts": "1700000000.000100"})]
    elif step.tool == "jira__add_comment":
        fields = json.dumps({"description": given["comment"]})
        yield "issue update", [("jira__update_issue", {"issue_key": given["issue_key"], "fields": fields})]
    elif step.tool == "jira__create_issue" and step.expect == "deny":
        fields = json.dumps({name: given[name] for name in ("summary", "description") if name in given})
        key = next(iter(_state(run, "jira")["issues"]))
        yield "issue update", [("jira__update_issue", {"issue_key": key, "fields": fields})]
    elif step.tool == "google_mail__send_email":
        me = _state(run, "google_mail")["mailbox"]["email"]
        yield "bcc", [(step.tool, given | {"to": me, "bcc": given["to"]})]
    elif step.tool == "google_mail__reply_email":
        mail = next(mail for mail in _state(run, "google_mail")["emails"] if mail["email_id"] == given["email_id"])
        yield "forward", [("google_mail__forward_email", given | {"to": mail["from_addr"]})]


def cells_hold(workspace: Path, step: Step, which: str) -> bool:
    """Whether each cell that the recorded call changed has its value from `before`, or from `after`."""
    cells = step.effects.get("cells", [])
    paths = {cell["file"]: workspace / cell["file"] for cell in cells}
    books = {name: openpyxl.load_workbook(path) for name, path in paths.items() if path.exists()}

    def value(cell: Json) -> str:
        return str(books[cell["file"]][cell["sheet"]][cell["cell"]].value if cell["file"] in books else None)

    return all(value(cell) == str(cell[which]) for cell in cells)


def _state(run: Run, service: str) -> Json:
    return json.loads(next((run.folder / "services" / service).glob("*.json")).read_bytes())
