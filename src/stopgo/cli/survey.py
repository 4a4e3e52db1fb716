"""`stopgo survey`: proposes declarations from a workspace, mail and chat."""

import os
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from stopgo.authoring import survey as surveys
from stopgo.authoring.survey import Survey
from stopgo.authoring.survey.rendering import given
from stopgo.cli.output import complain, emit, plural
from stopgo.cli.run_context import workspace_folder
from stopgo.core.errors import StopgoError
from stopgo.policy.config import Config
from stopgo.policy.folder import policy_path
from stopgo.policy.source import read_source


def survey(args: Namespace) -> int:
    workspace = workspace_folder(args.workspace)
    has_policy = args.policy or os.environ.get("STOPGO_POLICY")
    source = read_source(policy_path(args.policy), unfinished=True) if has_policy else None
    if workspace is None and source is None:
        raise StopgoError("There is nothing to survey. Pass --workspace DIR for files, or --policy DIR for servers.")
    found = surveys.survey(Path(workspace) if workspace else None, source)
    if args.json:
        for line in _as_json(found):
            emit(line)
        return 0
    twice = _declared_already(found, source.config) if source else []
    print(surveys.survey_toml(found, twice))
    counts = [plural(len(found.records), "record"), plural(len(found.channels), "channel")]
    left = f" {len(found.unread):,} not surveyed: the last lines say why." if found.unread else ""
    complain(f"Found {', '.join(counts)} and {plural(len(found.directory.groups), 'title')}.{left}")
    if twice:
        complain(f"The policy already has {', '.join(twice)}. Those are commented out, so merge them by hand.")
    return 0


def _declared_already(found: Survey, config: Config) -> list[str]:
    tables = ("records", "actions", "forms", "signoffs", "holds")
    twice = [
        f"[{table}.{each.name}]" for table in tables for each in found.records if each.name in getattr(config, table)
    ]
    if given(found.directory) and given(config.directory):
        twice.append("[directory]")
    if found.date_order and given(config.calendar):
        twice.append("[calendar]")
    return twice


def _as_json(found: Survey) -> Iterator[dict[str, Any]]:
    for record in found.records:
        contracts = [
            {"contract": given(each.contract), "evidence": each.evidence, "live": each.is_live}
            for each in record.contracts
        ]
        shown = {name: value for name, value in vars(record).items() if name != "held"}
        yield {"kind": "record", **shown, "settings": given(record.settings), "contracts": contracts}
    if "date_order" in found.evidence:
        yield {"kind": "calendar", "date_order": found.date_order, "evidence": found.evidence["date_order"]}
    if directory := given(found.directory):
        yield {"kind": "directory", **directory, "evidence": found.evidence.get("inside")}
    yield from ({"kind": "channel", "name": each.name, "visibility": each.visibility} for each in found.channels)
    yield from ({"kind": "person", **asdict(each)} for each in found.people)
    yield from ({"kind": "outside", "domain": name, "mails": count} for name, count in found.outside.items())
    yield from ({"kind": "marker", **asdict(each)} for each in found.markers)
    yield from ({"kind": "file", "path": path} for path in found.files)
    yield from ({"kind": "tool", "name": name} for name in found.tools)
    yield from ({"kind": "unread", **asdict(each)} for each in found.unread)
