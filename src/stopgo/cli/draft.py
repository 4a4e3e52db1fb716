"""`stopgo draft` and `accept --draft`: propose declarations and rules, and move a draft into the policy."""

import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import msgspec

from stopgo.authoring.draft.draft import Cannot, folder_of, read_draft, write_draft
from stopgo.authoring.draft.dry_run import Recorded
from stopgo.authoring.draft.lifting import Lifted, lift
from stopgo.authoring.draft.merging import move_in
from stopgo.authoring.draft.plain import agent_tools
from stopgo.authoring.draft.prompt import skill
from stopgo.authoring.draft.proposing import Proposal, is_ban, propose, propose_with_model
from stopgo.authoring.draft.pruning import Pruner
from stopgo.authoring.draft.subjects import (
    Subject,
    by_section,
    cited_clauses,
    of_citations,
    of_clause,
    plain_clauses,
    top_clauses,
)
from stopgo.authoring.draft.validation import Checked, DraftValidator
from stopgo.authoring.models import open_model
from stopgo.authoring.survey import Survey, survey
from stopgo.authoring.systems import opened
from stopgo.authoring.tool_discovery import with_tools
from stopgo.cli.outline import names_of
from stopgo.cli.output import complain, emit, plural, report, say, table
from stopgo.cli.run_context import workspace_folder
from stopgo.core.errors import StopgoError
from stopgo.gate.names import principal_name, task_from
from stopgo.handbook.index import HandbookIndex
from stopgo.handbook.outline import Names
from stopgo.policy.compiled import Policy
from stopgo.policy.folder import CONFIG, policy_path
from stopgo.policy.source import read_source
from stopgo.replay.events import Called
from stopgo.replay.recordings import read_events

_MOST_TRIES = 20
_CALLS_SHOWN = 50
_CITES_SHOWN = 3


def draft(args: Namespace) -> int:
    modes = sum(map(bool, (args.clause, args.top, args.check, args.skill is not None)))
    if modes > 1 or (not modes and (args.workspace is None or args.top == 0)):
        raise StopgoError("Give one of: --workspace DIR, clauses, --top N (above 0), --check NAME or --skill.")
    if (args.base_url and not args.model) or (args.model and not (args.clause or args.top)):
        raise StopgoError("--base-url goes with --model, and --model with clauses or --top.")
    if not 1 <= args.tries <= _MOST_TRIES:
        raise StopgoError(f"Give --tries from 1 to {_MOST_TRIES}.")
    if args.skill is not None:
        return _skill(args)
    with _validator(args) as validator:
        if args.check:
            checked = validator.check(read_draft(folder_of(validator.source.folder.path, args.check)))
            _show(checked, args.json, whole=False)
            return int(bool(checked.problems))
        if validator.workspace and not args.model:
            return _lift(args, validator, Path(validator.workspace))
        return _draft_each(args, validator)


def accept(args: Namespace) -> int:
    if not args.draft or args.clauses or args.command:
        raise StopgoError(
            "--runs, --workspace and --yes go with --draft NAME, which takes no --clauses and no server's command."
        )
    with _validator(args) as validator:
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


@contextmanager
def _validator(args: Namespace) -> Iterator[DraftValidator]:
    workspace = workspace_folder(args.workspace)
    source = read_source(policy_path(args.policy), unfinished=True).as_enforced()
    source = with_tools(source, args.tools, (), ask_servers=True)
    handbook_index = HandbookIndex.required(source, args.handbook)
    recorded = None
    for warning in handbook_index.warnings:
        complain(warning)
    if args.runs:
        events = list(read_events(args.runs, source.config.zone))
        if not any(isinstance(event, Called) for event in events):
            raise StopgoError(f"There is no call in {', '.join(args.runs)}.")
        recorded = Recorded(events, principal_name(args.principal), task_from(args.task, source.config))
    with ExitStack() as stack:
        systems = stack.enter_context(opened(Policy(source), workspace)) if workspace else None
        yield DraftValidator(source, handbook_index, recorded, systems)


def _lift(args: Namespace, validator: DraftValidator, workspace: Path) -> int:
    source, index = validator.source, validator.handbook_index
    policy = source.folder.path
    name = _free_name(policy)
    wanted = {clause for cite in args.clause for clause in index.find(cite)}
    found = _survey(validator, workspace)
    if args.top:
        wanted = set(top_clauses(validator.policy, index, names_of(found), args.top))
    lifted = lift(index.handbooks, found, source.config, source.declared.services, source.lock)
    pruner = Pruner(validator, name, lifted)
    if args.clause or args.top:
        pruner.keep_only(wanted)
        lifted = replace(lifted, left_out=tuple(each for each in lifted.left_out if each.clause in wanted))
    try:
        checked = pruner.passing()
    except Cannot as error:
        report(args.json, {"draft": None, "why": str(error)}, f"Nothing was drafted. {error}")
        return 1
    if checked:
        write_draft(policy, checked.draft)
    (_emit_lifted if args.json else _say_lifted)(pruner, lifted, checked)
    if checked and not args.json:
        say(_next_step(args, name))
    return int(checked is None)


def _survey(validator: DraftValidator, workspace: Path) -> Survey:
    found = survey(workspace, validator.source)
    for each in found.unread:
        complain(f"The survey did not read all of {each.what}. {each.cause}")
    return found


def _emit_lifted(pruner: Pruner, lifted: Lifted, checked: Checked | None) -> None:
    failed = [{"declaration": part.name, "cite": part.cites[0], "why": why} for part, why in pruner.left_out]
    skipped = [{"declaration": None, "cite": each.clause.id, "why": each.cause} for each in lifted.left_out]
    emit(
        {
            "draft": checked.name if checked else None,
            "lifted": [{"declaration": part.name, "cites": part.cites} for part in pruner.parts if checked],
            "left_out": [*failed, *skipped],
            "warnings": checked.warnings if checked else [],
            "effect": checked.effect if checked else None,
        }
    )


def _say_lifted(pruner: Pruner, lifted: Lifted, checked: Checked | None) -> None:
    if checked:
        table(("Lifted", "From"), [(part.name, part.cites[0] if part.cites else "the survey") for part in pruner.parts])
    for part, why in pruner.left_out:
        say(f"Left out {part.name} ({part.cites[0]}). {why}")
    by_cause: dict[str, dict[str, None]] = {}
    for each in lifted.left_out:
        by_cause.setdefault(each.cause, {})[each.clause.id] = None
    if by_cause:
        say("Not lifted, or only in part:")
    for cause, cites in by_cause.items():
        more = f" and {len(cites) - _CITES_SHOWN:,} more" if len(cites) > _CITES_SHOWN else ""
        say(f"  {', '.join(list(cites)[:_CITES_SHOWN])}{more}: {cause}")
    if checked is None:
        say("Nothing new was lifted. Try a clause without --workspace, or --model or --skill.")
        return
    for warning in checked.warnings:
        say(f"warning: {warning}")
    say(f"drafts/{checked.name}: {_summary(checked)}")


def _free_name(policy: Path) -> str:
    names = ("lifted" if number == 1 else f"lifted-{number}" for number in count(1))
    name = next(name for name in names if not os.path.lexists(policy / "tests" / f"{name}.toml"))
    if os.path.lexists(policy / "drafts" / name):
        raise StopgoError(f"drafts/{name} is already there. Accept it, or delete it.")
    return name


def _next_step(args: Namespace, name: str) -> str:
    flags = {"--policy": args.policy, "--workspace": args.workspace}
    given = "".join(f" {flag} {shlex.quote(value)}" for flag, value in flags.items() if value)
    return f"Nothing is enforced until: stopgo accept{given} --draft {name}"


def _draft_each(args: Namespace, validator: DraftValidator) -> int:
    if not validator.policy.typed and (args.model or "Exec" not in validator.policy.actions):
        raise StopgoError("There is no list of tools to draft for. Run `stopgo accept`, or pass --tools FILE.")
    index = validator.handbook_index
    model = open_model(args.model, args.base_url) if args.model else None
    found = _survey(validator, Path(validator.workspace)) if validator.workspace else None
    names = names_of(found) if found else Names(tools=agent_tools(validator.policy))
    bans = partial(is_ban, validator.policy, args.handbook)
    top = top_clauses(validator.policy, index, names, args.top, bans) if args.top else []
    if model:
        subjects = [*by_section(index, top), *of_citations(index, args.clause)]
        make = partial(propose_with_model, validator, model=model, tries=args.tries, survey=found)
    else:
        clauses = [*plain_clauses(index, top, bans), *cited_clauses(index, args.clause, bans)]
        subjects = [of_clause(index, clause) for clause in clauses]
        make = partial(propose, validator, handbooks=args.handbook)
    drafted = sum(_draft_one(args, validator.source.folder.path, subject, make) for subject in subjects)
    if not args.json:
        text = f"Drafted {drafted} of {plural(len(subjects), 'section' if args.model else 'clause')}."
        if drafted < len(subjects) and not args.model:
            text += " For the rest, try --workspace, --model or --skill."
        say(f"{text} {_next_step(args, 'NAME')}" if drafted else text)
    return int(drafted < len(subjects))


def _draft_one(args: Namespace, policy: Path, subject: Subject, make: Callable[[Subject], Proposal]) -> bool:
    name, first = subject.name, subject.wanted[0]
    fields = {"clause": first.id, "text": first.text, "clauses": [each.id for each in subject.wanted]}
    if not args.json:
        say(f"{first.id if len(subject.wanted) == 1 else subject.cite}  {subject.text[:280]}")
    try:
        if os.path.lexists(policy / "drafts" / name):
            raise Cannot(f"drafts/{name} is already there. Accept it, or delete it.")
        for place in (f"rules/{name}.cedar", f"tests/{name}.toml"):
            if os.path.lexists(policy / place):
                raise Cannot(f"Its draft is already in force, as {place}.")
        proposal = make(subject)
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
            title = f"Added to {place}" if file == CONFIG else place
            _quote(title, checked.files[file].expandtabs().rstrip("\n").split("\n"))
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
