"""Connects a judge's scores to the ledgers that the runs came from, for tickets and for reviewers' labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from stopgo.authoring.measure.scorers import Scorer
from stopgo.authoring.measure.scores import Agreement, Mark, Score
from stopgo.facts.measures import RecordedRun
from stopgo.ledger.state import FILE_NAME, State
from stopgo.ledger.store import Ledger
from stopgo.policy.source import Source
from stopgo.replay.from_ledger import is_ledger, ledger_at
from stopgo.review.labels import JudgeFinding, finding_ticket, labels_of, open_finding


class Reviewed(Struct, frozen=True):
    """How a judge's scores compare with what reviewers said."""

    labels: Agreement
    disputed: int
    """Runs that reviewers labelled both ways. They are left out."""
    upheld: int
    rejected: int
    """Findings whose tickets were decided. The judge chose them, so they are no part of `labels`."""


@dataclass(frozen=True)
class _Location:
    """The ledger that holds a run, with the run's name there and one of its calls."""

    ledger: Ledger
    run: str
    call: str


class Audit:
    """Opens tickets for a judge's findings, and reads reviewers' labels, in the ledgers among the given paths."""

    def __init__(self, paths: Sequence[Path | State]) -> None:
        files = [file for path in paths for file in _ledgers_in(path)]
        self._ledgers = [ledger_at(file) for file in files if is_ledger(file)]

    def open_ticket(self, source: Source, scorer: Scorer, run: RecordedRun, score: Score, model: str) -> str | None:
        """The id of a new ticket. None if the finding has one already, or the run is not `recorded`."""
        location = self._locate(run)
        if location is None:
            return None
        finding = JudgeFinding(scorer.name, scorer.cite, scorer.fingerprint, scorer.text, score.reason, model)
        folder = str(source.folder.path.resolve())
        ticket, is_new = open_finding(location.ledger, location.call, finding, source.config, folder)
        return ticket if is_new else None

    def recorded(self, run: RecordedRun) -> bool:
        return self._locate(run) is not None

    def reviewed(self, scorer: Scorer, scores: Sequence[tuple[RecordedRun, Score]]) -> Reviewed:
        pairs: list[tuple[Mark, bool]] = []
        counts: Counter[str] = Counter()
        for run, score in scores:
            if (location := self._locate(run)) is None:
                continue
            labels = labels_of(location.ledger, location.run, scorer.cite)
            counts["disputed"] += len(labels) > 1
            if len(labels) == 1:
                pairs.append((score.mark, True in labels))
            if ticket := finding_ticket(location.ledger, location.run, scorer.name, scorer.fingerprint):
                counts[ticket.state] += 1
        return Reviewed(Agreement.of(pairs), counts["disputed"], counts["denied"], counts["approved"])

    def _locate(self, run: RecordedRun) -> _Location | None:
        """Searches by a call's id, which is random, since runs in two ledgers can share a name."""
        calls = [call for call in run.calls if call.ran] or run.calls
        if not calls:
            return None
        for ledger in self._ledgers:
            if call := ledger.calls.get(calls[-1].id):
                return _Location(ledger, call.record.body["run"], calls[-1].id)
        return None


def _ledgers_in(folder: Path | State) -> Sequence[Path | State]:
    if isinstance(folder, State) or not folder.is_dir():
        return [folder]
    return [folder / FILE_NAME] if (folder / FILE_NAME).is_file() else sorted(folder.rglob(FILE_NAME))
