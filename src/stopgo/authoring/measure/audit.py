"""A judge's scores beside the ledgers that the runs came from: tickets for findings, and reviewers' labels."""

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
    labels: Agreement
    disputed: int
    """Runs that reviewers labelled both ways. They are left out."""
    upheld: int
    rejected: int
    """Findings whose tickets were decided. The judge chose them, so they are no part of `labels`."""


@dataclass(frozen=True)
class _Home:
    ledger: Ledger
    run: str
    call: str


class Audit:
    def __init__(self, paths: Sequence[Path | State]) -> None:
        files = [file for path in paths for file in _ledgers_in(path)]
        self._ledgers = [ledger_at(file) for file in files if is_ledger(file)]

    def open_ticket(self, source: Source, scorer: Scorer, run: RecordedRun, score: Score, model: str) -> str | None:
        """The id of a new ticket. None if the finding has one already, or the run is not `recorded`."""
        home = self._home(run)
        if home is None:
            return None
        finding = JudgeFinding(scorer.name, scorer.cite, scorer.fingerprint, scorer.text, score.reason, model)
        folder = str(source.folder.path.resolve())
        ticket, is_new = open_finding(home.ledger, home.call, finding, source.config, folder)
        return ticket if is_new else None

    def recorded(self, run: RecordedRun) -> bool:
        return self._home(run) is not None

    def reviewed(self, scorer: Scorer, scores: Sequence[tuple[RecordedRun, Score]]) -> Reviewed:
        pairs: list[tuple[Mark, bool]] = []
        counts: Counter[str] = Counter()
        for run, score in scores:
            if (home := self._home(run)) is None:
                continue
            labels = labels_of(home.ledger, home.run, scorer.cite)
            counts["disputed"] += len(labels) > 1
            pairs += [(score.mark, True in labels)] if len(labels) == 1 else []
            if ticket := finding_ticket(home.ledger, home.run, scorer.name, scorer.fingerprint):
                counts[ticket.state] += 1
        return Reviewed(Agreement.of(pairs), counts["disputed"], counts["denied"], counts["approved"])

    def _home(self, run: RecordedRun) -> _Home | None:
        """By a call's id, which is random, since runs from two places can share a name."""
        calls = [call for call in run.calls if call.ran] or run.calls
        for ledger in self._ledgers if calls else ():
            if call := ledger.calls.get(calls[-1].id):
                return _Home(ledger, call.record.body["run"], calls[-1].id)
        return None


def _ledgers_in(folder: Path | State) -> Sequence[Path | State]:
    if isinstance(folder, State) or not folder.is_dir():
        return [folder]
    return [folder / FILE_NAME] if (folder / FILE_NAME).is_file() else sorted(folder.rglob(FILE_NAME))
