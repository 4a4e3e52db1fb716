"""Two policies compared, and the one word for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from stopgo.authoring.diff.replays import Recorded, confirm, in_recordings
from stopgo.authoring.diff.revisions import folder_of
from stopgo.authoring.diff.settings import Note
from stopgo.authoring.diff.unproved_changes import changes_outside, tool_changes
from stopgo.authoring.proofs.changes import Example, gaps_between
from stopgo.authoring.proofs.pairing import ASKS
from stopgo.authoring.proofs.terms import Terms
from stopgo.authoring.tool_discovery import with_tools
from stopgo.core.errors import StopgoError
from stopgo.gate.names import principal_name, task_from
from stopgo.gate.reloading import LivePolicy
from stopgo.policy.source import Source, read_source
from stopgo.replay.recordings import events_in, recording

Status = Literal["equivalent", "tighter", "looser", "not proved"]


@dataclass(frozen=True)
class Version:
    live: LivePolicy
    as_saved: Source
    """Before `--tools` took the place of its lock."""


@dataclass
class Comparison:
    looser: list[Example]
    tighter: list[Example]
    notes: list[Note]
    calls: int | None = None
    """How many recorded calls were replayed."""
    recorded: list[Recorded] = field(default_factory=list)

    @property
    def status(self) -> Status:
        effects = {note.effect for note in self.notes}
        if self.looser or any(each.is_looser for each in self.recorded):
            return "looser"
        if "not proved" in effects:
            return "not proved"
        return "tighter" if self.tighter or self.recorded or "tighter" in effects else "equivalent"


def load(name: str, policy: str | None, tools: Sequence[str], scratch: Path) -> Version:
    folder = folder_of(name, policy, scratch)
    try:
        source = read_source(folder)
        live = LivePolicy(with_tools(source, tools, (), ask_servers=False))
        live.current()
    except StopgoError as error:
        raise StopgoError(f"The policy `{name}` does not load.\n{error}") from None
    return Version(live, source)


def compare(old: Version, new: Version, terms: Terms) -> Comparison:
    before, after = old.live.current(), new.live.current()
    opened = gaps_between(terms, before, after, partial(confirm, old.live, new.live))
    closed = gaps_between(terms, after, before, partial(confirm, new.live, old.live))
    notes = [Note("not proved", doubt) for doubt in opened.doubts]
    notes += [Note("not proved", _regrouped(each, "no longer needs")) for each in opened.regrouped]
    notes += [Note("tighter", _regrouped(each, "now needs")) for each in closed.regrouped]
    notes += [*changes_outside(before, after), *tool_changes(old.as_saved.lock, new.as_saved.lock)]
    if before.needs_types or after.needs_types:
        notes.append(Note("neutral", "With no stopgo.lock or --tools, types are taken from the rules."))
    if not closed.examples and all(note.effect != "tighter" for note in notes):
        # Whether still more is stopped matters only while the answer could be `equivalent`.
        notes += [Note("not proved", doubt) for doubt in closed.doubts]
    return Comparison(opened.examples, closed.examples, list(dict.fromkeys(notes)))


def add_runs(
    comparison: Comparison, old: Version, new: Version, runs: Sequence[str], principal: str | None, task: list[str]
) -> None:
    before, after = old.as_saved.config, new.as_saved.config
    events = list(events_in(list(map(recording, runs)), after.zone, lambda share: None))
    if not events:
        raise StopgoError(f"There is no run in {', '.join(runs)}.")
    given = task_from(task, replace(after, task=before.task | after.task))
    comparison.calls, comparison.recorded = in_recordings(old.live, new.live, events, principal_name(principal), given)


def _regrouped(example: Example, how: str) -> str:
    groups = sorted(hold.removeprefix(ASKS) for hold in example.strict.holds - example.lax.holds)
    rules = "`, `".join(example.strict.rules)
    return f"A deferred `{example.call.action}` {how} the approval of `{'`, `'.join(groups)}` (see `{rules}`)."
