"""Recorded runs, judged again with their changes to files."""

from collections.abc import Sequence

from msgspec.structs import replace

from stopgo.authoring.backtest.findings import Findings
from stopgo.authoring.backtest.judge import Judge
from stopgo.authoring.backtest.recorded_files import redo, rewind
from stopgo.core.errors import StopgoError, Unclear, Unknown
from stopgo.core.values import Call
from stopgo.facts.routes import COMMIT
from stopgo.replay.events import Called, Event


def try_runs(judge: Judge, findings: Findings, events: Sequence[Event]) -> list[tuple[str, Call]]:
    """Returns each call that is worth bending, with its name."""
    has_files = judge.systems.workspace is not None
    commits = [each for each in events if isinstance(each, Called) and each.call.tool == COMMIT and each.ran]
    if has_files:
        rewind(judge.scratch, [change for each in commits for change in each.call.arguments.get("changes") or ()])
    calls = []
    for event in events:
        if not isinstance(event, Called):
            judge.feed(event)
            continue
        name = f"call {event.id} of run {event.run} ({event.call.tool})"
        called = replace(event, now=event.now or judge.now)
        if has_files and event.host is None:  # A coding host's own paths are judged as they were recorded.
            called = replace(called, cwd=str(judge.scratch.root), workspace=None, has_files=True)
        if event.call.tool == COMMIT:
            try:
                call, staged = judge.scratch.stage_files(judge.policy, redo(judge.scratch, _changes(event)))
            except (StopgoError, Unclear, Unknown) as error:
                findings.gaps.append(f"The files of {name} were not tried: {str(error).rstrip('.')}.")
                continue
            call = Call(COMMIT, {**event.call.arguments, **call.arguments})
            called = replace(called, call=call, staged=staged, cwd=str(judge.scratch.root), has_files=True)
        else:
            calls.append((name, event.call))
        with judge.as_of(event.now):
            findings.add_past(name, judge.recorded(called))
        findings.tried["recorded call"] += 1
        if called.staged and called.ran:
            judge.keep(called.staged)
    return calls


def _changes(called: Called) -> list[dict[str, object]]:
    if not isinstance(changes := called.call.arguments.get("changes"), list):
        raise Unclear("its changes were erased")
    return changes
