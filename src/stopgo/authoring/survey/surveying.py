"""Surveys a workspace and a policy's servers. Nothing is changed."""

import re
from pathlib import Path

from stopgo.authoring.survey.values import FoundRecord, Survey, Unread
from stopgo.core.errors import Unclear
from stopgo.office.settings import RecordSettings
from stopgo.parsers.tables import is_table, read_tables
from stopgo.policy.source import Source


def survey(workspace: Path | None, source: Source | None = None) -> Survey:
    """With a policy's source, its mail and chat servers are started and read too."""
    files = (
        sorted(str(path.relative_to(workspace)) for path in workspace.rglob("*") if path.is_file()) if workspace else []
    )
    records, unread = {}, []
    for path in filter(is_table, files):
        try:
            tables = read_tables(Path(workspace or "", path).read_bytes(), path)
        except Unclear as error:
            unread.append(Unread(path, str(error)))
            continue
        for table in (table for table in tables if table.columns):
            name = _name(table.sheet if len(tables) > 1 else Path(path).stem)
            columns = {_name(column): column for column in table.columns}
            settings = RecordSettings(table.columns[0], path, table.sheet, fields=dict(columns))
            records[name] = FoundRecord(name, settings, (path,), (table.sheet,), len(table), columns)
    tools = tuple(source.lock or ()) if source else ()
    return Survey(tuple(records.values()), tuple(files), tools=tools, unread=tuple(unread))


def _name(text: str) -> str:
    return "_".join(re.findall("[a-z][a-z0-9]*", text.lower())) or "column"
