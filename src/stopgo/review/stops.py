"""The work that each rule stopped or would have stopped, and what reviewers said of it.

A call that is repeated is one piece of work. So is a run that a duty sent back several times.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.ledger.calls import arguments_in, is_hand_over
from stopgo.ledger.chain import Record
from stopgo.ledger.locks import on_run
from stopgo.ledger.records import CallJudged, ResultScreened, RunFinished, StopMarked
from stopgo.ledger.search.contents import time_of
from stopgo.ledger.store import Ledger
from stopgo.review.queue import checked_reason

Effect = Literal["deny", "defer", "observe"]
_PAGE = 100
_MAX_REMEMBERED = 500_000


class _Firing(NamedTuple):
    """The little that must be remembered of a record on which rules fired."""

    id: str
    at: int
    work: str
    policy: str
    effects: dict[str, Effect]


@dataclass
class Stop:
    """One piece of work on which a rule fired."""

    at: int
    """When it was first tried, in milliseconds."""
    effect: Effect
    policy: str
    """The digest of the version that judged the first try."""
    records: list[int] = field(default_factory=list)
    """The number of each try's record, oldest first."""
    mark: Record | None = None
    """The latest mark."""

    @property
    def is_wrong(self) -> bool:
        return self.mark is not None and self.mark.body["wrong"]


class Stops:
    """Reads stops from the search index, which the caller brings up to date. It remembers the records that it read."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._firings: dict[int, _Firing] = {}

    def of(self, rule: str, period: range) -> list[Stop]:
        """Newest first. The period is in milliseconds."""
        index = self._ledger.search.index
        numbers = sorted([*index.listed("rule", rule, period), *index.listed("rule elsewhere", rule, period)])
        marks = {mark.body["id"]: mark for mark in self._read(index.listed("marked", rule))}
        stops: dict[tuple[str, bool], Stop] = {}
        for n, firing in zip(numbers, self._firings_of(numbers), strict=True):
            if (effect := firing.effects.get(rule)) is None:
                continue
            stop = stops.setdefault((firing.work, effect == "observe"), Stop(firing.at, effect, firing.policy))
            stop.records.append(n)
            if (mark := marks.get(firing.id)) and (stop.mark is None or mark.n > stop.mark.n):
                stop.mark = mark
        return list(stops.values())[::-1]

    def _firings_of(self, numbers: Sequence[int]) -> list[_Firing]:
        # Another thread may replace the dictionary meanwhile.
        known = self._firings = self._firings if len(self._firings) < _MAX_REMEMBERED else {}
        new = [n for n in numbers if n not in known]
        for start in range(0, len(new), _PAGE):
            known.update((record.n, _firing(record)) for record in self._read(new[start : start + _PAGE]))
        return [known[n] for n in numbers]

    def _read(self, numbers: Sequence[int]) -> list[Record]:
        pages = (numbers[start : start + _PAGE] for start in range(0, len(numbers), _PAGE))
        return [record for page in pages for record in self._ledger.chain.get_many(page)]


def effects_of(record: Record) -> dict[str, Effect]:
    """What each rule that fired did to a call, a result or a report."""
    body = record.body
    if not record.is_a(CallJudged, ResultScreened, RunFinished):
        return {}
    effects: dict[str, Effect] = dict.fromkeys(body["observed"], "observe")
    if record.is_a(RunFinished):
        return effects | dict.fromkeys(body["duties"], "deny")
    if record.is_a(ResultScreened):
        return effects | dict.fromkeys(body["rules"], "deny" if body["enforced"] else "observe")
    return effects | dict.fromkeys(body["rules"], body["verdict"])


def mark_stop(ledger: Ledger, record: Record, rule: str, reviewer: str, *, wrong: bool, why: str | None) -> None:
    """Records whether a rule was right to fire. That permits nothing."""
    if rule not in effects_of(record):
        raise StopgoError(f"`{rule}` did not fire there, so there is nothing to mark.")
    run = record.body["run"]
    with ledger.transaction(on_run(run)):
        if ledger.chain.get(record.n).payload is None:
            raise StopgoError("That run was erased, so its stops cannot be marked.")
        ledger.chain.append(run, StopMarked(record.body["id"], rule, reviewer, wrong), {"why": checked_reason(why)})


def _firing(record: Record) -> _Firing:
    body = record.body
    return _Firing(body["id"], time_of(body), _work_of(record), body["policy"], effects_of(record))


def _work_of(record: Record) -> str:
    """A key that is the same for each try at one piece of work."""
    body = record.body
    if record.is_a(RunFinished) or is_hand_over(body):
        return f"end of {body['run']}"
    if record.is_a(ResultScreened) or (body["verdict"] == "permit" and "ticket" not in body):
        return str(body["id"])
    if record.payload is None:
        return str(body.get("ticket") or body.get("follows") or body["id"])
    # A ticket follows its call from run to run, but a shared one holds different calls.
    return jsonio.digest([body.get("ticket") or body["run"], body["tool"], arguments_in(record.payload)])[:24]
