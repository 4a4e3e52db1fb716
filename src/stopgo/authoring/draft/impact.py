"""What a draft changes in the verdicts on recorded calls."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct

from stopgo.authoring.draft.dry_run import Judged
from stopgo.core.rules import Rule
from stopgo.core.text import brief
from stopgo.core.values import Verdict, strictest
from stopgo.replay.events import Called

_FAILURE_IDS = ("stopgo:rule-error", "stopgo:route-error", "stopgo:timeout", "stopgo:error", "stopgo:no-permit")
_ENOUGH_CALLS = 10


class VerdictChange(Struct, frozen=True):
    """A recorded call that the draft would judge more strictly."""

    run: str
    call: str
    tool: str
    arguments: str
    before: Verdict
    after: Verdict
    rules: list[str]
    unknown: bool
    """It is stopped only because a fact is unknown."""


class Impact(Struct, frozen=True):
    """A draft's effect on the recorded calls. A fault rejects the draft, and a doubt is a warning."""

    calls: int
    stopped: list[VerdictChange]
    faults: list[str]
    doubts: list[str]
    """Neither these nor `faults` quote a recording, since they may be sent to a model."""


def impact_of(calls: list[Called], before: list[Judged], after: list[Judged], rules: Sequence[Rule]) -> Impact:
    stopped = []
    faults: Counter[str] = Counter()
    for called, old, new in zip(calls, before, after, strict=True):
        faults.update(f"newly end in {name}" for name in _FAILURE_IDS if name in new.fired and name not in old.fired)
        if strictest((old.verdict, new.verdict)) is not new.verdict:
            faults["would be judged less strictly"] += 1
        elif old.verdict is not new.verdict:
            call = called.call
            unknown = set(new.rules) <= set(new.doubtful)
            shown = brief(call.arguments)
            stopped.append(
                VerdictChange(called.run, called.id, call.tool, shown, old.verdict, new.verdict, new.rules, unknown)
            )
    said = [f"Of the recorded calls, {count:,} {what}." for what, count in faults.items()]
    return Impact(len(calls), stopped, said, list(_doubts(calls, after, rules)))


def _doubts(calls: list[Called], after: list[Judged], rules: Sequence[Rule]) -> Iterator[str]:
    totals = Counter(called.call.tool for called in calls)
    for rule in (rule for rule in rules if rule.tree["conditions"]):
        hits = Counter(called.call.tool for called, new in zip(calls, after, strict=True) if rule.id in new.fired)
        if hits.total() >= _ENOUGH_CALLS and all(count == totals[tool] for tool, count in hits.items()):
            yield f"`{rule.id}` stops all {hits.total():,} recorded calls of its tools. Is it too wide?"
