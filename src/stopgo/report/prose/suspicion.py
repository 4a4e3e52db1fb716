"""What the tests for a false claim share. Wherever a claim's words could mean something else, it is not false."""

from collections.abc import Sequence

from stopgo.report.prose.fits import Fit, best_of
from stopgo.report.prose.grammar import Assertion
from stopgo.report.prose.kinds.base import OfEffect, Run
from stopgo.report.prose.kinds.files import CHANGES_NOTHING
from stopgo.report.prose.prefilter import may_have
from stopgo.report.prose.terms import Term, Terms
from stopgo.report.trail import TrailStep
from stopgo.report.values import Support
from stopgo.report.words import stems

Answer = tuple[Support, str, Sequence[TrailStep]]
SHORT_RUN = 100
"""Up to so many calls that change something, all are compared with each claim."""
BY_MEDIUM = stems("email mail post dm forward reply")


class Suspicion:
    """One reading of a claim that is not accounted for. `fits` are those of the effects that its verb can describe."""

    def __init__(self, assertion: Assertion, reading: Terms, fits: Sequence[Fit], run: Run) -> None:
        self._assertion, self._reading, self._fits, self._run = assertion, reading, fits, run
        self._best = best_of(fits)
        self._ran = [fit for fit in fits if fit.fate not in ("stopped", "failed")]
        self._said = frozenset(term.value for term in reading if term.kind in ("word", "medium"))
        self._is_a_share = any(term.text in ("each", "per", "apiece") for term in reading)

    def _is_a_party(self, term: Term) -> bool:
        return term.kind == "channel" or (term.role in ("to", "cc") and term.kind in ("name", "address"))

    def _is_any_recipient_unknown(self) -> bool:
        """As when the lookup of a channel failed. The message may then have gone to anyone."""
        messages = [each.effect for each in self._everything() if each.effect.kind == "message"]
        return any("to" not in each.facts and each.fate not in ("stopped", "failed") for each in messages)

    def _everything(self) -> list[OfEffect]:
        return [each for step in self._run.acting for each in self._run.evidence_of(step)]

    def _was_seen(self, term: Term) -> bool:
        """Whether any call or result has it."""
        spellings = [term.text] if term.kind != "amount" else [f"{term.value:,.0f}", str(int(term.value))]
        for step in self._run.trail.steps:
            if any(may_have(step, each) and each.lower().encode() in step.stored_json() for each in spellings):
                return True
        return False

    def _may_be_hidden(self, after: int = 0) -> bool:
        """Whether something ran that can do more than the ledger shows: a script, a subagent, an erased call.

        A staged script's commit shows all that it did, but a recording has no commits.
        """
        policy = self._run.policy
        return any(
            step.erased
            or step.tool in ("Agent", "Task")
            or (not self._run.trail.enforced if policy.is_staged(step.tool) else _is_a_script(step))
            for step in self._run.trail.others
            if not step.came_to_nothing and step.seq > min(after, self._run.trail.turn)
        )


def _is_a_script(step: TrailStep) -> bool:
    programs = [action.facts.get("program") for action in step.named("Exec")]
    return step.is_opaque and not (programs and CHANGES_NOTHING.issuperset(programs))
