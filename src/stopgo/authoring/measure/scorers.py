"""Turns each of a policy's measures, in Python or with a model as judge, into a function that scores a run."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from stopgo.authoring.measure.judge import ask_judge
from stopgo.authoring.measure.prompt import in_context
from stopgo.authoring.measure.scores import Score
from stopgo.authoring.models import Model, ModelError
from stopgo.core.errors import StopgoError, Unclear, Unknown, did_you_mean
from stopgo.facts.measures import Measure, RecordedRun
from stopgo.gate.deadline import Overdue, within
from stopgo.handbook.index import HandbookIndex
from stopgo.parsers.handbooks.citing import NotFound
from stopgo.parsers.handbooks.clauses import Clause, fingerprint
from stopgo.policy.lock import cited_in
from stopgo.policy.python import problem_from
from stopgo.policy.source import Source

MAX_CLAUSE = 8000
_GIVE_UP_AFTER = 3


@dataclass
class Scorer:
    """One measure, with the clauses that it cites."""

    name: str
    cite: str
    clauses: list[Clause]
    is_judge: bool
    function: Callable[[RecordedRun], Score] | None
    """None for a judge, if no model is given."""
    _failures: int = 0

    @property
    def text(self) -> str:
        return "\n".join(map(in_context, self.clauses))

    @property
    def fingerprint(self) -> str:
        return fingerprint(clause.text for clause in self.clauses)

    def score(self, run: RecordedRun) -> Score:
        """Gives up after a few failures in a row, so that a dead server or a hung check does not delay every run."""
        if self.function is None or self._failures >= _GIVE_UP_AFTER:
            return Score("error", f"Not tried, since {_GIVE_UP_AFTER} runs in a row got no answer.")
        try:
            score = self.function(run)
        except (ModelError, Overdue) as error:
            self._failures += 1
            return Score("error", str(error) or f"`{self.name}` did not return within `facts_timeout`.")
        self._failures = 0
        return score


def scorers_of(
    source: Source, handbook_index: HandbookIndex, model: Model | None, only: Sequence[str] = ()
) -> list[Scorer]:
    checks = {check.name: check for check in source.declared.measures}
    judges = source.config.measures
    if not checks and not judges:
        raise StopgoError('The policy has no measure. Add @measure("1.1") to actions.py, or [measures.NAME].')
    if both := sorted(checks.keys() & judges.keys()):
        raise StopgoError(f"`{both[0]}` names both a function and a judge under [measures]. Rename one.")
    names = [*checks, *judges]
    if unknown := [name for name in only if name not in names]:
        raise StopgoError(f"There is no measure `{unknown[0]}`.{did_you_mean(unknown[0], names)}")
    scorers = []
    for name in (name for name in names if not only or name in only):
        cite = checks[name].cite if name in checks else judges[name].cite
        try:
            clauses = [clause for part in cited_in(cite) for clause in handbook_index.find(part)]
        except NotFound as error:
            raise StopgoError(f"The measure `{name}`: {error}") from None
        scorer = Scorer(name, cite, clauses, name in judges, None)
        if name in checks:
            scorer.function = partial(_check, checks[name], source)
        elif len(scorer.text) > MAX_CLAUSE:
            raise StopgoError(f"The judge `{name}` cites over {MAX_CLAUSE:,} characters. Cite a smaller part.")
        elif model:
            scorer.function = partial(ask_judge, model, judges[name], scorer.text)
        scorers.append(scorer)
    return scorers


def _check(measure: Measure, source: Source, run: RecordedRun) -> Score:
    try:
        answer: object = within(source.config.facts_timeout, lambda: measure.function(run))
    except Overdue:
        raise
    except (Unclear, Unknown) as why:
        return Score("undecided", str(why))
    except Exception as error:
        problem = problem_from(error, source.folder)
        return Score("error", f"{problem.file}:{problem.line}: {problem.message}")
    if answer is True or answer is None:
        return Score("kept" if answer else "not_applicable")
    if answer is False:
        promise = (inspect.getdoc(measure.function) or "").partition("\n")[0]
        return Score("broken", f"This does not hold: {promise}" if promise else f"`{measure.name}` gave False.")
    if inspect.iscoroutine(answer):
        answer.close()
    return Score("error", f"`{measure.name}` gave a {type(answer).__name__}. Return True, False or None.")
