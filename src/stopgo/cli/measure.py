"""`stopgo measure` and `stopgo review label`: score recorded runs against soft clauses, and label them."""

from argparse import Namespace

import msgspec

from stopgo.authoring.measure.audit import Audit, Reviewed
from stopgo.authoring.measure.prompt import prompt_of
from stopgo.authoring.measure.runs import runs_of
from stopgo.authoring.measure.scorers import Scorer, scorers_of
from stopgo.authoring.measure.scores import Score, Tally
from stopgo.authoring.models import open_model
from stopgo.authoring.tool_discovery import with_tools
from stopgo.cli.output import complain, emit, plural, report, say
from stopgo.cli.review import current_reviewer, open_review_queue
from stopgo.core.errors import StopgoError
from stopgo.facts.measures import RecordedRun
from stopgo.handbook.coverage import coverage_of
from stopgo.handbook.index import HandbookIndex
from stopgo.policy.compiled import Policy
from stopgo.policy.folder import policy_path
from stopgo.policy.source import Source, read_source
from stopgo.replay.recordings import events_in, recording
from stopgo.review.labels import label_run

_Scores = list[tuple[RecordedRun, Score]]


def measure(args: Namespace) -> int:
    if bool(args.runs) == args.prompt or (args.prompt and (args.tickets or args.min is not None)):
        raise StopgoError("Give either RUNS to score, or --prompt, which takes neither --min nor --tickets.")
    if not args.model and (args.tickets or args.base_url):
        raise StopgoError("--tickets and --base-url are for a judge. Name its model with --model.")
    source = with_tools(read_source(policy_path(args.policy)), args.tools, (), ask_servers=False)
    handbook_index = HandbookIndex.required(source, args.handbook)
    for warning in handbook_index.warnings:
        complain(warning)
    return _prompt(args, source, handbook_index) if args.prompt else _score(args, source, handbook_index)


def label(args: Namespace) -> int:
    reviews = open_review_queue()
    ticket = label_run(
        reviews, args.id, current_reviewer(reviews), args.clause, broken=args.label == "broken", why=args.reason
    )
    line = {"id": ticket.id, "run": ticket.run, "cite": args.clause, "label": args.label}
    report(args.json, line, f"Clause {args.clause} is recorded as {args.label} in run {ticket.run}.")
    return 0


def _prompt(args: Namespace, source: Source, handbook_index: HandbookIndex) -> int:
    prompt = prompt_of(coverage_of(Policy(source), handbook_index), args.max_chars)
    if args.json:
        emit(prompt)
    else:
        print(prompt.text, end="")
    if prompt.left_out:
        complain(f"{plural(prompt.left_out, 'soft clause')} did not fit in --max-chars {args.max_chars}.")
    elif not prompt.clauses:
        complain("There is no soft clause that a rule does not already enforce.")
    return 0


def _score(args: Namespace, source: Source, handbook_index: HandbookIndex) -> int:
    scorers = scorers_of(
        source, handbook_index, open_model(args.model, args.base_url) if args.model else None, args.only
    )
    if not any(scorer.function for scorer in scorers):
        raise StopgoError("Every measure is a judge. Name its model with --model.")
    paths = list(map(recording, args.runs))
    runs = runs_of(events_in(paths, source.config.zone, lambda share: None), Policy(source))
    if not runs:
        raise StopgoError(f"There is no run in {', '.join(args.runs)}.")
    audit = Audit(paths)
    failed = False
    for scorer in scorers:
        if scorer.function is None:
            complain(f"`{scorer.name}` was not measured. Give --model, or choose the others with --only.")
            failed |= args.min is not None
            continue
        scores = [(run, Score("undecided", problem) if problem else scorer.score(run)) for run, problem in runs]
        tally = Tally.of(score for _, score in scores)
        tickets = _open_tickets(args, source, audit, scorer, scores) if args.tickets and scorer.is_judge else {}
        reviewed = audit.reviewed(scorer, scores) if scorer.is_judge else None
        if args.json:
            _emit(args, scorer, scores, tally, tickets, reviewed)
        else:
            _print(args, scorer, scores, tally, tickets, reviewed)
        failed |= _falls_short(scorer, tally, args.min) or tally.errors > 0
    return int(failed)


def _open_tickets(args: Namespace, source: Source, audit: Audit, scorer: Scorer, scores: _Scores) -> dict[str, str]:
    findings = [(run, score) for run, score in scores if score.mark == "broken"]
    if unrecorded := sum(not audit.recorded(run) for run, _ in findings):
        why = "A ticket shows a call from a state folder, and these runs have none."
        complain(f"`{scorer.name}`: no ticket was opened for {plural(unrecorded, 'finding')}. {why}")
    opened = {run.id: audit.open_ticket(source, scorer, run, score, args.model) for run, score in findings}
    return {run: ticket for run, ticket in opened.items() if ticket}


def _falls_short(scorer: Scorer, tally: Tally, least: float | None) -> bool:
    if least is None or (tally.at_least is not None and tally.at_least >= least):
        return False
    counted = tally.kept + tally.broken + tally.undecided + tally.errors
    shown = f"is known to be kept in {tally.kept:,} of {plural(counted, 'run')}" if counted else "applies to no run"
    complain(f"`{scorer.name}` {shown}, and --min is {least:g}.")
    return True


def _emit(
    args: Namespace, scorer: Scorer, scores: _Scores, tally: Tally, tickets: dict[str, str], reviewed: Reviewed | None
) -> None:
    for run, score in scores:
        emit({"measure": scorer.name, "run": run.id, **msgspec.structs.asdict(score), "ticket": tickets.get(run.id)})
    named = {"measure": scorer.name, "cite": scorer.cite, "model": args.model if scorer.is_judge else None}
    emit({**named, **msgspec.to_builtins(tally), "reviewed": msgspec.to_builtins(reviewed)})


def _print(
    args: Namespace, scorer: Scorer, scores: _Scores, tally: Tally, tickets: dict[str, str], reviewed: Reviewed | None
) -> None:
    say(f"{scorer.name} (clause {scorer.cite}, {f'judged by {args.model}' if scorer.is_judge else 'in code'})")
    decided = plural(tally.kept + tally.broken, "run")
    say(f"  Kept in {tally.kept:,} of {decided}: {tally.adherence}." if tally.adherence else "  No run was decided.")
    apart = f"{tally.not_applicable:,} not applicable, {tally.undecided:,} undecided, {plural(tally.errors, 'error')}"
    say(f"  Counted apart: {apart}.")
    if tally.cut:
        say(f"  The judge saw {plural(tally.cut, 'run')} shortened to `max_chars`.")
    for mark in ("broken", "undecided", "error"):
        marked = [(run, score) for run, score in scores if score.mark == mark]
        for run, score in marked[: args.top]:
            say(f"  {mark} {run.id}: {score.reason}" + (f" Ticket {tickets[run.id]}." if run.id in tickets else ""))
        if len(marked) > args.top:
            say(f"  {len(marked) - args.top:,} more are not shown. --json gives every run.")
    if args.tickets and scorer.is_judge:
        say(f"  {plural(len(tickets), 'new audit ticket')}.")
    if reviewed:
        _print_reviewed(reviewed, scorer.cite)


def _print_reviewed(reviewed: Reviewed, cite: str) -> None:
    labels = reviewed.labels
    if labels.agreement:
        kappa = "undefined, since all gave one answer" if labels.kappa is None else f"{labels.kappa:.2f}"
        say(f"  Agreement with reviewers on {plural(labels.compared, 'run')}: {labels.agreement}. Kappa is {kappa}.")
        cells = f"both {labels.both_broken:,}, only the judge {labels.only_judge:,}"
        say(f"  Found broken by: {cells}, only reviewers {labels.only_reviewer:,}, neither {labels.neither:,}.")
    else:
        say("  There is no reviewer's label to compare with, so the judge's agreement is unknown.")
        say(f"  Label the audit sample: stopgo review label TICKET '{cite}' kept|broken")
    if labels.unanswered or reviewed.disputed:
        say(f"  Labels left out: {labels.unanswered:,} with no verdict of the judge, {reviewed.disputed:,} disputed.")
    if reviewed.upheld or reviewed.rejected:
        say(f"  Of its findings, reviewers upheld {reviewed.upheld:,} and rejected {reviewed.rejected:,}.")
