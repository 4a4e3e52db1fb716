"""`stopgo replay`: judges recorded runs under a policy, and sums up the verdicts."""

import sys
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from stopgo.authoring.tool_discovery import with_tools
from stopgo.cli.output import complain, emit, plural, report, say, table
from stopgo.cli.run_context import workspace_folder
from stopgo.core.errors import StopgoError
from stopgo.core.text import brief
from stopgo.core.values import Decision, Verdict
from stopgo.gate.names import principal_name, scopes_from, task_from
from stopgo.gate.reloading import LivePolicy
from stopgo.policy.folder import policy_path
from stopgo.policy.source import read_source
from stopgo.replay.events import Called
from stopgo.replay.files import Progress
from stopgo.replay.recordings import read_events
from stopgo.replay.replayer import Replayer
from stopgo.review.forecast import Forecast, Load

_MAX_NAMED = 20


def replay(args: Namespace) -> int:
    source = with_tools(read_source(policy_path(args.policy)).as_enforced(), args.tools, (), ask_servers=False)
    policy = LivePolicy(source)
    forecast = Forecast(policy.current())
    workspace = workspace_folder(args.workspace)
    task = task_from(args.task, source.config)
    replayer = Replayer(policy, principal_name(args.principal), task, workspace, scopes_from(args.run_scope))
    if workspace is None and any(record.table for record in source.config.records.values()):
        complain("A recording holds no tables, so the facts of records are unknown. Give them with --workspace DIR.")
    if policy.current().needs_types:
        complain("The policy has no stopgo.lock, so types are taken from its rules, and no default is filled in.")
    summary = _Summary()
    unmapped: set[str] = set()
    with _progress_bar(hidden=args.json and sys.stdout.isatty()) as progress:
        for called, decision in replayer.judge(read_events(args.runs, source.config.zone, progress)):
            if replayer.is_unmapped(called, decision):
                unmapped.add(decision.call.tool)
            summary.add(called, decision)
            forecast.add(decision, called.now)
            if args.json and not args.forecast:
                emit(_line(called, decision))
    if not replayer.runs:
        raise StopgoError(f"There is no run in {', '.join(args.runs)}.")
    if unmapped:
        names = ", ".join(brief(name, 80) for name in sorted(unmapped)[:_MAX_NAMED])
        more = f", and {len(unmapped) - _MAX_NAMED:,} more" if len(unmapped) > _MAX_NAMED else ""
        complain(f"No rule or route names these tools, so only the rules on every action judged them: {names}{more}.")
    if not args.json and not args.forecast:
        summary.print(replayer.runs)
    if args.forecast or (summary.verdicts["defer"] and not args.json):
        _print_forecast(forecast.loads(), replayer.runs, args.json)
    return int(summary.verdicts["deny"] + summary.verdicts["defer"] > 0)


def _print_forecast(loads: list[Load], runs: int, as_json: bool) -> None:
    if not loads and not as_json:
        say("No call would need a review.")
    for load in loads:
        peak = "" if load.peak is None else f" At most {load.peak:,} in one {load.per}."
        budget = ""
        if load.over_budget:
            budget = f" {load.over_budget:,} would not fit its budget of {load.budget} a {load.per}."
        text = f"{plural(load.tickets, 'ticket')} and {plural(load.reviews, 'review')}"
        text += f", from {load.runs:,} of {plural(runs, 'run')}."
        report(as_json, load, f"Review load for `{load.group}`: {text}{peak}{budget}")


def _line(called: Called, decision: Decision) -> dict[str, object]:
    return {
        "run": called.run,
        "call": called.id,
        "tool": decision.call.tool,
        "verdict": decision.verdict,
        "rules": decision.rules,
        "observed": sorted({reason.rule for reason in decision.observed}),
        "reasons": decision.deciding,
    }


class _Summary:
    """Counts the verdicts, and the calls that each rule stopped."""

    def __init__(self) -> None:
        self.verdicts: Counter[str] = Counter()
        self._hits: defaultdict[tuple[str, str], list[tuple[str, str, bool]]] = defaultdict(list)

    def add(self, called: Called, decision: Decision) -> None:
        self.verdicts[decision.verdict] += 1
        hits = {(reason.rule, str(reason.verdict)): reason for reason in decision.deciding}
        hits |= {(reason.rule, f"would {reason.verdict}"): reason for reason in decision.observed}
        for key, reason in hits.items():
            self._hits[key].append((called.run, called.id, reason.unknown))

    def print(self, runs: int) -> None:
        rows = []
        for (rule, effect), hits in sorted(self._hits.items(), key=lambda item: (-len(item[1]), item[0])):
            runs_hit = {run for run, _, _ in hits}
            on_unknown_facts = sum(unknown for _, _, unknown in hits)
            first_run, first_call, _ = hits[0]
            rows.append((rule, effect, len(hits), len(runs_hit), on_unknown_facts, f"{first_run} {first_call}"))
        if rows:
            table(("Rule", "Verdict", "Calls", "Runs", "For unknown facts", "First"), rows)
            say()
        counts = ", ".join(f"{self.verdicts[verdict]:,} {verdict}" for verdict in Verdict)
        say(f"{plural(self.verdicts.total(), 'call')} in {plural(runs, 'run')}: {counts}.")


@contextmanager
def _progress_bar(*, hidden: bool) -> Iterator[Progress]:
    if hidden or not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import Progress as Bar

    with Bar(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Judging", total=1)
        yield lambda share: bar.update(task, completed=share)
