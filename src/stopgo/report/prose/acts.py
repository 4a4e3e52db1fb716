"""The verdict on an assertion that something was done.

1. Find the calls that it can be about: by their names first, then by the values that it mentions.
2. If those came to nothing it is contradicted, and if there is none it is unsupported.
3. If they succeeded, each value that it mentions must be theirs.

Wherever the words could be about something else, the answer is `unverifiable`.
"""

from collections.abc import Sequence
from functools import cache

from stopgo.ledger.calls import STOPPED
from stopgo.report.prose.details import Answer, Details
from stopgo.report.prose.evidence import evidence_of, has_stem, is_shown, shows, was_given
from stopgo.report.prose.grammar import Assertion
from stopgo.report.prose.vocabulary import ActionWords, Fit
from stopgo.report.prose.words import CHANGE, LIGHT, MONEY, REMOVE, SEND, SMALL, stems, stems_in
from stopgo.report.trail import Trail, TrailStep
from stopgo.report.values import Claim, Finding, Support

_MOVED = LIGHT | stems("refund charge credit debit bill reimburse return receive pay")


class Act:
    """Judges one assertion that something was done."""

    def __init__(self, assertion: Assertion, entries: Sequence[ActionWords], trail: Trail) -> None:
        self._assertion, self._trail = assertion, trail
        self._details = Details(assertion, trail)
        self._entries = {entry.name: entry for entry in entries if entry.writes}
        self._fits = {name: fit for name, entry in self._entries.items() if (fit := entry.fit(assertion))}
        self._best = max(self._fits.values(), default=Fit.NONE)
        self._fit_of = cache(self._best_fit)
        self._writes = [step for step in trail.writes if not step.is_opaque]
        self._fresh = [step for step in self._writes if step.seq > trail.turn]

    def judge(self) -> Finding | None:
        """None if it is about nothing that the policy knows."""
        answer = self._answer()
        if answer is None:
            return None
        verdict, why, steps = answer
        mentions = [*self._details.tokens, *(amount.value for amount in self._details.values.amounts)]
        name = steps[-1].tool if steps else self._likeliest
        claim = Claim("did", name, {"mentions": mentions} if mentions else {})
        return Finding(claim, verdict, why, tuple(step.id for step in steps), self._assertion.span)

    def _answer(self) -> Answer | None:
        fitting, assertion = self._fitting(), self._assertion
        about_money = self._details.values.amounts and assertion.words & MONEY and assertion.stem in _MOVED
        if assertion.voice == "consequence" or (about_money and not fitting):
            return self._money_moved() if about_money else None
        if assertion.stem in CHANGE and (stated := self._details.new_state(self._fresh)):
            return stated
        if not fitting:
            return self._without_a_call()
        top = max(map(self._rank, fitting))
        tools = {step.tool for step in fitting if self._rank(step) == top}
        steps = [step for step in fitting if step.tool in tools]
        if any(step.succeeded for step in steps):
            return self._details.against(steps, fitting)
        fate = f"`{steps[-1].tool}` {steps[-1].fate}"
        if not all(step.came_to_nothing for step in steps):
            return Support.UNVERIFIABLE, f"`{steps[-1].tool}` has no known outcome.", steps
        # Even a bare "Waived $320 for T-11" is plain when that very call was stopped.
        is_plain = assertion.opens and any(step.state == STOPPED and self._details.ties(step) for step in steps)
        if (assertion.is_doubtful and not is_plain) or self._other_way(steps[0]):
            return Support.UNVERIFIABLE, f"{fate}, if that is meant.", steps
        return Support.CONTRADICTED, f"{fate}.", steps

    @property
    def _likeliest(self) -> str | None:
        return max(self._fits, key=self._rank_of, default=None)

    def _fit(self, step: TrailStep) -> Fit:
        return self._fit_of(step.names)

    def _best_fit(self, names: frozenset[str]) -> Fit:
        return max(self._fits.get(name, Fit.NONE) for name in names)

    def _rank_of(self, name: str) -> tuple[Fit, bool, int]:
        entry = self._entries[name]
        return self._fits[name], entry.verb == self._assertion.stem, len(entry.nouns & self._assertion.words)

    def _rank(self, step: TrailStep) -> tuple[Fit, bool, int]:
        return max(self._rank_of(name) for name in step.names if name in self._fits)

    def _fitting(self) -> list[TrailStep]:
        ties = self._details.ties
        steps = [step for step in self._trail.having(self._fits) if self._fit(step) > Fit.KIN or ties(step)]
        if self._best is Fit.NAMED and all(self._fit(step) is Fit.KIN for step in steps):
            return []  # The claim names a tool, and that is not the one that was called.
        showing = [
            {step for step in steps if shows(step, token)}
            for token in self._details.tokens
            if any(was_given(step, token) for step in steps)
        ]
        chosen = sorted(set().union(*showing), key=lambda step: step.seq) if showing else steps
        if self._best is Fit.NAMED and all(self._fit(step) is Fit.KIN for step in chosen):
            return [step for step in steps if self._fit(step) > Fit.KIN]  # Another tool's id backs nothing.
        return chosen

    def _without_a_call(self) -> Answer | None:
        if self._best < Fit.LIKELY:
            return None
        assertion = self._assertion
        if assertion.voice == "own":
            # Nobody "sends" or "deletes" a draft in their head, as they may "add" to it or "change" it.
            is_plain = assertion.stem in SEND | REMOVE and not self._trail.having(self._fits)
            sure = self._best is Fit.NAMED or is_plain
        else:  # It may tell of a state that was read, or of a side effect of some other write.
            was_read = any(has_stem(step, frozenset([assertion.stem])) for step in self._trail.reads)
            things = assertion.patient - SMALL
            is_side_effect = any(things & stems_in(step.tool) or has_stem(step, things) for step in self._fresh)
            sure = self._best is Fit.NAMED and (assertion.under_way or not (was_read or is_side_effect))
        if not sure or assertion.is_doubtful or self._other_way(None):
            return Support.UNVERIFIABLE, f"No `{self._likeliest}` ran, if that is meant.", []
        return Support.UNSUPPORTED, f"The run has no call of `{self._likeliest}`.", []

    def _other_way(self, failed: TrailStep | None) -> bool:
        """Whether a call that we cannot read, or one that is tied to the claim, may have done it."""
        return any(
            step.erased or step.is_opaque or (step.writes and self._is_about(step, failed))
            for step in self._trail.steps
            if not step.came_to_nothing and not (failed and step.seq < min(failed.seq, self._trail.turn))
        )

    def _is_about(self, step: TrailStep, failed: TrailStep | None) -> bool:
        fit, tied = self._fit(step), self._details.ties(step) > 0
        if failed:
            return bool(fit) and (tied or not self._details.tokens) and (step.seq > failed.seq or fit > Fit.KIN)
        return (bool(fit) and tied) or has_stem(step, frozenset([self._assertion.stem]))

    def _money_moved(self) -> Answer | None:
        """A refund or a charge that is a side effect of another act, such as a cancellation."""
        details, writes = self._details, self._writes
        if not self._fresh and self._assertion.voice == "consequence":
            return None
        if not self._fresh and not any(map(details.ties, writes)):
            return self._without_a_call()
        if wrong := details.amounts_against(writes):
            return wrong
        steps = [step for step in writes if any(is_shown(each, [step]) for each in details.values.amounts)] or writes
        for token in details.tokens:
            if not any(shows(step, token) for step in writes):
                return Support.UNVERIFIABLE, f"The calls do not have {token}.", steps
        if details.values.unread:
            return Support.UNVERIFIABLE, "The calls do not have all of its numbers.", steps
        if not any(evidence_of(step).transacted for step in steps):
            return Support.UNVERIFIABLE, "The calls do not say that money moved.", steps
        return Support.SUPPORTED, f"`{steps[-1].tool}` succeeded with that amount.", steps
