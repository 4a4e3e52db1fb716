"""Compares two policies, and sums the change up as equivalent, tighter, looser or not proved."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from stopgo.authoring.diff.replays import RecordedChange, confirm, in_recordings
from stopgo.authoring.diff.revisions import folder_of
from stopgo.authoring.diff.settings import Note
from stopgo.authoring.diff.unproved_changes import changes_outside, pack_changes, tool_changes
from stopgo.authoring.proofs.changes import ChangedCall, differences_between
from stopgo.authoring.proofs.pairing import ASKS
from stopgo.authoring.proofs.terms import Terms
from stopgo.authoring.tool_discovery import with_tools
from stopgo.core.errors import StopgoError
from stopgo.gate.names import principal_name, task_from
from stopgo.gate.reloading import LivePolicy
from stopgo.policy.source import Source, read_source
from stopgo.replay.recordings import read_events

Status = Literal["equivalent", "tighter", "looser", "not proved"]


@dataclass(frozen=True)
class Version:
    """The old or the new policy, loaded."""

    live: LivePolicy
    as_saved: Source
    """The policy with its own lock, which `--tools` replaces in `live`."""


@dataclass
class Comparison:
    """All that was found to differ between two policies."""

    looser: list[ChangedCall]
    tighter: list[ChangedCall]
    notes: list[Note]
    calls: int | None = None
    """How many recorded calls were replayed."""
    recorded: list[RecordedChange] = field(default_factory=list)

    @property
    def status(self) -> Status:
        effects = {note.effect for note in self.notes}
        if self.looser or "looser" in effects or any(each.is_looser for each in self.recorded):
            return "looser"
        if "not proved" in effects:
            return "not proved"
        is_tighter = self.tighter or self.recorded or "tighter" in effects
        return "tighter" if is_tighter else "equivalent"


def load(name: str, policy: str | None, tools: Sequence[str], scratch: Path, *, is_old: bool = False) -> Version:
    """The old policy has its packs as they were accepted, and the new one as they are installed and would run."""
    folder = folder_of(name, policy, scratch)
    try:
        source = read_source(folder, accepted_packs=is_old)
        live = LivePolicy(with_tools(source, tools, (), ask_servers=False))
        live.current()
    except StopgoError as error:
        raise StopgoError(f"The policy `{name}` does not load.\n{error}") from None
    return Version(live, source)


def compare(old: Version, new: Version, terms: Terms) -> Comparison:
    before, after = old.live.current(), new.live.current()
    loosened = differences_between(terms, before, after, partial(confirm, old.live, new.live))
    tightened = differences_between(terms, after, before, partial(confirm, new.live, old.live))
    notes = [Note("not proved", doubt) for doubt in loosened.doubts]
    notes += [Note("not proved", _regrouped(each, "no longer needs")) for each in loosened.regrouped]
    notes += [Note("tighter", _regrouped(each, "now needs")) for each in tightened.regrouped]
    notes += [*changes_outside(before, after), *tool_changes(old.as_saved.lock, new.as_saved.lock)]
    notes += pack_changes(old.as_saved.folder)
    if before.needs_types or after.needs_types:
        notes.append(Note("neutral", "With no stopgo.lock or --tools, types are taken from the rules."))
    if not tightened.examples and all(note.effect != "tighter" for note in notes):
        # Whether still more is stopped matters only while the answer could be `equivalent`.
        notes += [Note("not proved", doubt) for doubt in tightened.doubts]
    return Comparison(loosened.examples, tightened.examples, list(dict.fromkeys(notes)))


def add_runs(
    comparison: Comparison, old: Version, new: Version, runs: Sequence[str], principal: str | None, task: list[str]
) -> None:
    """Replay recorded runs under both policies, and add the changed verdicts to the comparison."""
    before, after = old.as_saved.config, new.as_saved.config
    events = list(read_events(runs, after.zone))
    if not events:
        raise StopgoError(f"There is no run in {', '.join(runs)}.")
    given = task_from(task, replace(after, task=before.task | after.task))
    comparison.calls, comparison.recorded = in_recordings(old.live, new.live, events, principal_name(principal), given)


def _regrouped(example: ChangedCall, how: str) -> str:
    groups = sorted(
        restriction.removeprefix(ASKS) for restriction in example.strict.restrictions - example.lax.restrictions
    )
    rules = "`, `".join(example.strict.rules)
    return f"A deferred `{example.call.action}` {how} the approval of `{'`, `'.join(groups)}` (see `{rules}`)."
