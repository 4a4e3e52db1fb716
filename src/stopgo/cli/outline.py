"""Prints the outline for `stopgo sort`, with the names that a survey finds."""

import os
import shutil
import sys
import textwrap
from argparse import Namespace
from collections import Counter
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from stopgo.authoring.survey import Survey, survey
from stopgo.authoring.tool_discovery import discover_tools, with_tools
from stopgo.cli.output import complain, emit, plural, say
from stopgo.cli.run_context import workspace_folder
from stopgo.handbook.outline import Control, Entry, Names, outline
from stopgo.parsers.handbooks.clauses import Sorted
from stopgo.policy.config import Config
from stopgo.policy.folder import policy_path
from stopgo.policy.source import read_source

SHOWN = 60
_NAMES_SHOWN = 6
_TEMPLATE_LINES_SHOWN = 2
_UNREAD_SHOWN = 3
_NARROWEST = 30
_NOTES = {"restatement": ", restates this", "use": ", calls for this"}
_HEADINGS = {
    "rule": "Rules that can stop a call",
    "routine": "Routine steps and templates",
    "other job": "Other people's jobs",
    "background": "Background",
}


def show_outline(args: Namespace, clauses: list[Sorted], changed: set[str]) -> None:
    controls = outline(clauses, _names(args))
    shown = list(enumerate(controls, 1))
    if args.top is not None:
        shown = shown[: args.top]
    elif changed and not args.all:
        shown = [(rank, each) for rank, each in shown if any(one.clause.id in changed for one in each.clauses)]
    elif not (args.json or args.all):
        shown = [(rank, each) for rank, each in shown[:SHOWN] if each.held]
    if args.json:
        for rank, control in shown:
            _emit(control, rank)
        return
    totals = Counter(control.standing for control in controls)
    for standing, members in groupby(shown, lambda pair: pair[1].standing):
        say(f"== {_HEADINGS[standing]} ({plural(totals[standing], 'control')}) ==")
        say()
        for rank, control in members:
            _say(control, rank, in_full=args.all)
    held = len({entry.sorted.clause for _, each in shown for entry in (each.entries if args.all else each.held)})
    more = f" {len(shown):,} shown, with {plural(held, 'clause')}; `--all` lists every one."
    total = f"{plural(len(controls), 'control')} from {plural(len(clauses), 'clause')}."
    say(total + (more if held < len(clauses) else ""))


def names_of(found: Survey) -> Names:
    return Names(
        files=found.files,
        sheets=[sheet for record in found.records for sheet in record.sheets if sheet],
        columns=[header for record in found.records for header in record.columns.values()],
        channels=[channel.name for channel in found.channels if channel.name],
        people=[name for person in found.people for name in (person.name, person.title) if name],
        tools=found.tools,
    )


def _names(args: Namespace) -> Names:
    workspace = workspace_folder(args.workspace)
    source = None
    if args.policy or os.environ.get("STOPGO_POLICY"):
        source = with_tools(read_source(policy_path(args.policy), unfinished=True), args.tools, (), ask_servers=False)
    found = survey(Path(workspace) if workspace else None, source)
    for unread in found.unread[:_UNREAD_SHOWN]:
        complain(f"The ranking goes without {unread.what}. {unread.cause}")
    if len(found.unread) > _UNREAD_SHOWN:
        complain(f"It also goes without {len(found.unread) - _UNREAD_SHOWN:,} more. `stopgo survey` lists them.")
    if args.tools and source is None:
        found = replace(found, tools=tuple(discover_tools(Config(), Path.cwd(), args.tools, ()).tools))
    # A handbook that names itself says nothing about the agent's work.
    files = tuple(file for file in found.files if Path(file).name != Path(args.handbook).name)
    return names_of(replace(found, files=files))


def _emit(control: Control, rank: int) -> None:
    head = {"rank": rank, "title": control.title, "cite": control.cite, "standing": control.standing}
    clauses = {"clauses": list(map(_fields, control.held)), "context": list(map(_fields, control.context))}
    emit({**head, "names": dict(control.names), **clauses})


def _fields(entry: Entry) -> dict[str, str | None]:
    return {
        "clause": entry.sorted.clause.id,
        "text": entry.sorted.clause.text,
        "completes": entry.sorted.clause.completes,
        "label": entry.sorted.label,
        "kind": entry.sorted.kind,
        "role": entry.role,
        "concern": entry.concern,
    }


def _say(control: Control, rank: int, *, in_full: bool) -> None:
    say(f"{rank:>3}. {control.title}  [{control.cite}]")
    for kind, names in control.names.items():
        more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
        say(f"     {kind}: {', '.join(names[:_NAMES_SHOWN])}{more}")
    said: set[str | None] = {None}
    for role, grouped in groupby(control.entries if in_full else control.held, lambda entry: entry.role):
        entries = list(grouped)
        is_folded = role == "template" and not in_full and len(entries) > _TEMPLATE_LINES_SHOWN + 1
        for entry in entries[:_TEMPLATE_LINES_SHOWN] if is_folded else entries:
            clause = entry.sorted.clause
            if clause.completes and clause.completes not in said:  # Its lead-in or its table's header.
                _say_line("", clause.completes)
            said |= {clause.completes, clause.text}
            _say_line(_tag(entry), f"{clause.text}  ({clause.id}{_NOTES.get(entry.role, '')})")
        if is_folded:
            _say_line("", f"... and {len(entries) - _TEMPLATE_LINES_SHOWN:,} more lines of the template")
    if not in_full and (unsaid := sum(entry.sorted.clause.text not in said for entry in control.context)):
        _say_line("", f"... and {plural(unsaid, 'soft or descriptive clause')}")
    say()


def _tag(entry: Entry) -> str:
    if entry.role == "context":
        return entry.sorted.label
    return entry.concern or ("template" if entry.role == "template" else "step")


def _say_line(tag: str, text: str) -> None:
    """Prints the tag in a column of its own. Only a terminal gets wrapped lines, so that a pipe can be searched."""
    margin = f"     {tag:<13}"
    lines = [text]
    if sys.stdout.isatty():
        width = max(shutil.get_terminal_size().columns - len(margin), _NARROWEST)
        lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    for line in lines:
        say(margin + line)
        margin = " " * len(margin)
