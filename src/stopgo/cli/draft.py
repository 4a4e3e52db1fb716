"""`stopgo draft` and `stopgo accept --draft`: propose rules for clauses, and move a draft into the policy."""

import os
import shlex
import sys
from argparse import Namespace
from pathlib import Path

import msgspec

from stopgo.authoring.draft.draft import Cannot, folder_of, name_for, read_draft, write_draft
from stopgo.authoring.draft.dry_run import Recorded
from stopgo.authoring.draft.merging import move_in
from stopgo.authoring.draft.prompt import skill
from stopgo.authoring.draft.proposing import chosen, propose
from stopgo.authoring.draft.validation import Checked, DraftValidator
from stopgo.authoring.models import Model, open_model
from stopgo.authoring.tool_discovery import with_tools
from stopgo.cli.output import complain, emit, plural, report, say, table
from stopgo.core.errors import StopgoError
from stopgo.gate.names import principal_name, task_from
from stopgo.handbook.index import HandbookIndex
from stopgo.parsers.handbooks.clauses import Clause
from stopgo.policy.folder import policy_path
from stopgo.policy.source import read_source
from stopgo.replay.events import Called
from stopgo.replay.recordings import read_events

_MOST_TRIES = 20
_CALLS_SHOWN = 50


def draft(args: Namespace) -> int:
    if sum(map(bool, (args.clause, args.top, args.check, args.skill is not None))) != 1:
        raise StopgoError("Give one of: clauses, --top N (above 0), --check NAME or --skill.")
    if (args.base_url and not args.model) or (args.model and not (args.clause or args.top)):
        raise StopgoError("--base-url goes with --model, and --model with clauses or --top.")
    if not 1 <= args.tries <= _MOST_TRIES:
        raise StopgoError(f"Give --tries from 1 to {_MOST_TRIES}.")
    if args.skill is not None:
        return _skill(args)
    validator = _validator(args)
    if args.check:
        checked = validator.check(read_draft(folder_of(validator.source.folder.path, args.check)))
        _show(checked, args.json, whole=False)
        return int(bool(checked.problems))
    if not validator.policy.typed:
        raise StopgoError("There is no list of tools to draft for. Run `stopgo accept`, or pass --tools FILE.")
    clauses = chosen(validator, args.clause, args.top)
    model = open_model(args.model, args.base_url) if args.model else None
    drafted = sum(_draft_one(args, validator, clause, model) for clause in clauses)
    if not args.json:
        text = f"Drafted {drafted} of {plural(len(clauses), 'clause')}."
        if drafted < len(clauses) and not model:
            text += " For the rest, try --model or --skill."
        if drafted:
            flag = f" --policy {shlex.quote(args.policy)}" if args.policy else ""
            text += f" Nothing is enforced until: stopgo accept{flag} --draft NAME"
        say(text)
    return int(drafted < len(clauses))


def accept(args: Namespace) -> int:
    if not args.draft or args.clauses or args.command:
        raise StopgoError("--runs and --yes go with --draft NAME, which takes no --clauses and no server's command.")
    validator = _validator(args)
    folder = folder_of(validator.source.folder.path, args.draft)
    checked = validator.check(read_draft(folder))
    _show(checked, args.json, whole=True)
    if checked.problems or args.dry_run:
        return 1
    if args.yes is not None and args.yes != checked.digest:
        complain("Nothing was accepted: that digest is not of what is shown above. Read it again.")
        return 1
    if args.yes is None and not _confirmed(checked, args.json):
        return 1
    move_in(validator.source, checked.draft, folder, checked.pins)
    places = list(checked.draft.places.values())
    report(args.json, {"accepted": checked.name, "files": places}, f"Accepted, and now in force: {', '.join(places)}")
    return 0


def _confirmed(checked: Checked, as_json: bool) -> bool:
    if as_json or not (sys.stdin.isatty() and sys.stdout.isatty()):
        complain(f"Nothing was accepted. Run this at a terminal, or add --yes {checked.digest}")
        return False
    print("Enforce this? Type yes: ", end="", flush=True)
    if not (agreed := sys.stdin.readline().strip().lower() == "yes"):
        say("Nothing was accepted.")
    return agreed


def _validator(args: Namespace) -> DraftValidator:
    source = with_tools(read_source(policy_path(args.policy)), args.tools, (), ask_servers=True)
    handbook_index = HandbookIndex.required(source, args.handbook)
    recorded = None
    for warning in handbook_index.warnings:
        complain(warning)
    if args.runs:
        events = list(read_events(args.runs, source.config.zone))
        if not any(isinstance(event, Called) for event in events):
            raise StopgoError(f"There is no call in {', '.join(args.runs)}.")
        recorded = Recorded(events, principal_name(args.principal), task_from(args.task, source.config))
    return DraftValidator(source, handbook_index, recorded)


def _draft_one(args: Namespace, validator: DraftValidator, clause: Clause, model: Model | None) -> bool:
    policy = validator.source.folder.path
    name = name_for(clause)
    fields = {"clause": clause.id, "text": clause.text}
    if not args.json:
        lead_in = f"{clause.completes[:80]} " if clause.completes and clause.form == "item" else ""
        say(f"{clause.id}  {lead_in}{clause.text[:200]}")
    try:
        if os.path.lexists(policy / "drafts" / name):
            raise Cannot(f"drafts/{name} is already there. Accept it, or delete it.")
        if os.path.lexists(policy / "rules" / f"{name}.cedar"):
            raise Cannot(f"Its draft is already in force, as rules/{name}.cedar.")
        proposal = propose(validator, clause, model, args.tries)
    except Cannot as why:
        report(args.json, {**fields, "draft": None, "why": str(why)}, f"  Not drafted. {why}")
        return False
    checked = proposal.checked
    write_draft(policy, checked.draft)
    found = {"draft": name, "tries": proposal.tries, "warnings": checked.warnings, "effect": checked.effect}
    if args.json:
        emit({**fields, **found})
    else:
        say(f"  drafts/{name}: {_summary(checked)}")
        for warning in checked.warnings:
            say(f"  warning: {warning}")
    return True


def _summary(checked: Checked) -> str:
    passed = f"It passes, with {plural(checked.examples, 'example')}."
    if checked.effect is None:
        return f"{passed} Its effect on real calls is unknown without --runs."
    return (
        f"{passed} It newly stops {len(checked.effect.stopped):,} of {plural(checked.effect.calls, 'recorded call')}."
    )


def _show(checked: Checked, as_json: bool, *, whole: bool) -> None:
    offered = whole and not checked.problems
    if as_json:
        emit(
            {
                **msgspec.structs.asdict(checked),
                "passed": not checked.problems,
                "digest": checked.digest if offered else None,
            }
        )
        return
    if offered:
        for cite, texts in checked.clauses.items():
            _quote(f"Clause {cite}", texts)
        for file, place in checked.draft.places.items():
            _quote(place, checked.files[file].expandtabs().rstrip("\n").split("\n"))
    if checked.effect and (stopped := checked.effect.stopped):
        rows = []
        for each in stopped[:_CALLS_SHOWN]:
            now = f"{each.after} (unknown fact)" if each.unknown else each.after
            rows.append((each.run, each.call, each.before, now, each.tool, each.arguments))
        table(("Run", "Call", "Was", "Now", "Tool", "Arguments"), rows)
        say(f"And {len(stopped) - len(rows):,} more, which --json lists." if len(stopped) > len(rows) else "")
    for warning in checked.warnings:
        say(f"warning: {warning}")
    for problem in checked.problems:
        say(f"{problem.file}:{problem.line}: error: {problem.message}")
    say(f"The draft has {plural(len(checked.problems), 'problem')}." if checked.problems else _summary(checked))
    if offered:
        say(f"Digest: {checked.digest}")


def _quote(title: str, lines: list[str]) -> None:
    """Print each line behind a bar, so that no line of a draft can look like stopgo's own output."""
    say(title)
    for line in lines:
        say(f"  | {line}")
    say()


def _skill(args: Namespace) -> int:
    if not args.skill:
        if args.json:
            emit({"skill": skill()})
        else:
            print(skill(), end="")
        return 0
    path = Path(args.skill) / "stopgo-draft" / "SKILL.md"
    if path.exists() and path.read_bytes() != skill().encode():
        raise StopgoError(f"{path} is already there, and differs. Delete it first.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(skill().encode())
    report(args.json, {"file": str(path)}, f"Wrote {path}")
    return 0
