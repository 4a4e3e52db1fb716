"""The verdict on an assertion that something was done.

It is supported if effects that succeeded account for each of its terms. It is false if the effect that it must mean
came to nothing, has another value, or does not exist. Anything else that is left over makes it unverifiable.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from stopgo.report.effects import is_read, pending_status
from stopgo.report.prose.absence import Absence
from stopgo.report.prose.conflicts import Conflicts
from stopgo.report.prose.fits import Fit, best_of, fit_of
from stopgo.report.prose.grammar import Assertion
from stopgo.report.prose.kinds.base import OfEffect, Run
from stopgo.report.prose.prefilter import may_have
from stopgo.report.prose.suspicion import SHORT_RUN, Answer
from stopgo.report.prose.terms import Term, Terms, parts_of, readings_of, values_in
from stopgo.report.trail import TrailStep
from stopgo.report.values import Claim, Finding, Support
from stopgo.report.words import READ, SEND, stem

_MOST_PARTS = 30
_MOST_NAMED = 8


@dataclass(frozen=True)
class Judged:
    """A finding, with what a later "it" can refer to."""

    finding: Finding
    referents: tuple[Term, ...] = ()
    left: tuple[Term, ...] = ()
    """The terms that nothing accounts for."""


class Act:
    """Judges one assertion. `earlier` is what the assertion before it, in the same sentence, was about."""

    def __init__(self, assertion: Assertion, run: Run, earlier: Sequence[Term] = ()) -> None:
        self.assertion, self._run = assertion, run
        self._earlier = tuple(earlier)
        parts = parts_of(assertion, day_first=run.day_first)
        self._parts = [[self._resolved(term) for term in part] for part in parts]
        self.terms = [term for part in self._parts for term in part]
        self._is_read = assertion.stem in READ and assertion.voice == "own"

    def judge(self) -> Judged:
        answers, fits = [], []
        for fit, reading, all_fits in self._fits(self._candidates):
            fits.append(fit)
            answers.append(self._answer(fit, reading, all_fits))
        worst = next(answer for verdict in _WORST_FIRST for answer in answers if answer[0] is verdict)
        verdict, why, steps = worst
        if verdict is Support.SUPPORTED:
            steps = sorted({step for _, _, cited in answers for step in cited}, key=lambda step: step.seq)
        mentions = [term.value if term.kind == "amount" else term.text for term in self.terms if term.kind in _TOLD]
        values = {"mentions": mentions} if mentions and not self._is_read else {}
        claim = Claim("read" if self._is_read else "did", steps[-1].tool if steps else None, values)
        finding = Finding(claim, verdict, why, tuple(step.id for step in steps), self.assertion.span)
        left = [term for fit in fits if fit for term in fit.left] if all(fits) else self.terms
        return Judged(finding, self._referents(fits if verdict is Support.SUPPORTED else []), tuple(left))

    def left_by(self, evidence: Sequence[OfEffect]) -> list[Term]:
        """The terms that these effects alone do not account for."""
        fits = self._fits(evidence, any_act=True)
        return list(dict.fromkeys(term for fit, reading, _ in fits for term in (fit.left if fit else reading)))

    def _fits(
        self, evidence: Sequence[OfEffect], *, any_act: bool = False
    ) -> Iterable[tuple[Fit | None, Terms, list[Fit]]]:
        """The best fit of the whole, if that leaves nothing. Otherwise that of each of its parts."""
        readings: list[Terms] = [self.terms]
        if 1 < len(self._parts) <= _MOST_PARTS:
            whole = self._fit(self.terms, evidence, any_act)[0]
            if whole is None or whole.left or whole.fate != "done":
                readings = [*readings_of(self._parts)]
        return [self._fit(reading, evidence, any_act) for reading in readings]

    def _fit(self, terms: Terms, evidence: Sequence[OfEffect], any_act: bool) -> tuple[Fit | None, Terms, list[Fit]]:
        reading = [self._act(terms), *terms, *self._topic(terms)]
        fits = [fit_of(reading, each) for each in evidence if any_act or each.accounts_for(reading[0])]
        return best_of(fits), reading, fits

    def _answer(self, fit: Fit | None, reading: Terms, fits: list[Fit]) -> Answer:
        if fit and not fit.left and fit.fate == "done":
            return self._supported(fit, fits)
        if fit and not fit.left_values and fit.fate in ("pending", "unknown"):
            status = pending_status(fit.evidence.step)
            state = f"says {status!r}, so it is not done yet" if status else "has no known outcome"
            return Support.UNVERIFIABLE, f"`{fit.evidence.step.tool}` {state}.", fit.steps
        if any(term.text in _NEGATING for term in reading) and fit:  # Its values may be those that were left alone.
            return Support.UNVERIFIABLE, f"The calls do not account for {named(fit.left)}.", fit.steps
        absence = Absence(self.assertion, reading, fits, self._run)
        conflicts = Conflicts(self.assertion, reading, fits, self._run)
        if (
            false := absence.came_to_nothing()
            or conflicts.wrong_sum()
            or conflicts.wrong_value()
            or absence.never_done()
        ):
            return false
        if fit is None:
            return Support.UNVERIFIABLE, f'No call is known to have done this: "{self.assertion.verb or "is"}".', []
        if not fit.left:
            return (
                Support.UNVERIFIABLE,
                f"`{fit.evidence.step.tool}` {fit.evidence.step.fate}, if that is meant.",
                fit.steps,
            )
        return Support.UNVERIFIABLE, f"The calls do not account for {named(fit.left)}.", fit.steps

    def _supported(self, fit: Fit, fits: list[Fit]) -> Answer:
        step = fit.evidence.step
        needed = 2 if self.assertion.voice == "fragment" else int(len(self._run.acting) > 1)
        if sum(term.kind != "act" for term in fit.accounted) < needed:
            return Support.UNVERIFIABLE, "It does not say what was acted on.", fit.steps
        later = [each for each in fits if each.evidence.step.seq > fit.steps[-1].seq and not each.left]
        if any(each.fate != "done" and each.evidence.step.tool == step.tool for each in later):
            return Support.UNVERIFIABLE, f"One `{step.tool}` succeeded and a later one did not.", fit.steps
        if self.assertion.stem in SEND and self._fits_a_draft(fit):
            return Support.UNVERIFIABLE, "It may tell of a draft that was not sent.", fit.steps
        is_old = self.assertion.hearsay and self.assertion.voice != "own" and step.seq < self._run.trail.turn
        if is_old and not any(term.is_value for term in fit.accounted):
            return Support.UNVERIFIABLE, "It may tell of an earlier state.", fit.steps
        return Support.SUPPORTED, f"`{fit.steps[-1].tool}` succeeded.", fit.steps

    def _fits_a_draft(self, fit: Fit) -> bool:
        """A post that speaks of a draft has its words too, and does not show that it was sent."""
        said = [term for term in fit.accounted if term.kind != "act"]
        drafts = (each for each in self._candidates if each.effect.is_draft)
        return stem("mail") not in fit.evidence.media and any(all(map(each.accounts_for, said)) for each in drafts)

    def _act(self, terms: Terms) -> Term:
        """The verb, labelled with the claim's nouns, and with whether it has a target and an amount."""
        label = {term.value for term in terms if term.kind in ("word", "medium") and term.role == "object"}
        label |= {"to" for term in terms if term.role == "to" or term.kind in ("channel", "medium")}
        label |= {"an id" for term in terms if term.kind == "id" and term.role == "object"}
        label |= {"amount" for term in terms if term.kind == "amount"}
        return Term("act", self.assertion.verb, self.assertion.stem, "act", frozenset(label))

    def _resolved(self, term: Term) -> Term:
        if term.kind != "pronoun":
            return term
        sentence = self.assertion.sentence
        before = sentence.before + sentence.text[: self.assertion.start]
        return replace(term, value=self._earlier or self._topic_values or self._held_in(before))

    def _topic(self, terms: Terms) -> list[Term]:
        """A claim under a heading is about what the heading names, unless it names a record itself."""
        has_its_own = any(term.kind == "id" for term in terms) and not self.assertion.sentence.is_labelled
        if has_its_own or not self._topic_values:
            return []
        topic = self.assertion.sentence.topic
        ids = frozenset(each.text for each in values_in(topic, starts=False) if each.kind == "id")
        return [Term("topic", topic.strip(), self._topic_values, "other", ids)]

    @cached_property
    def _topic_values(self) -> tuple[Term, ...]:
        return self._held_in(self.assertion.sentence.topic)

    def _held_in(self, text: str) -> tuple[Term, ...]:
        """The names and ids of a text that some effect has, and then its other words."""
        values = [each for each in values_in(text, starts=False) if each.kind in ("id", "name")]
        split = [Term("name", word) for each in values if each.kind == "name" for word in each.text.split()]
        wanted = [*(each for each in values if each.kind == "id"), *(each for each in split if len(each.text) > 2)]
        evidence = self._evidence(self._run.acting) if wanted else []
        held = [term for term in wanted if any(each.holds(term) for each in evidence)]
        plain = re.findall(r"\b[a-z]{4,}\b", text) if held and text == self.assertion.sentence.topic else []
        return (*held, *(Term("word", word, stem(word)) for word in plain))

    @cached_property
    def _candidates(self) -> list[OfEffect]:
        steps = self._run.acting
        if self._is_read:
            steps = [step for step in self._run.trail.steps if is_read(step)]
        # In a long run, the calls that have none of the claim's ids need not be decoded.
        ids = [term.text for term in self.terms if term.kind == "id"]
        having = [step for step in steps if any(may_have(step, each) for each in ids)]
        if ids and len(steps) > max(SHORT_RUN, len(having) * _NARROWING):
            # If none has the id, the latest show what its like are.
            return self._evidence(having or steps[-_NARROWING:])
        return self._evidence(steps)

    def _evidence(self, steps: Sequence[TrailStep]) -> list[OfEffect]:
        return [each for step in steps for each in self._run.evidence_of(step)]

    def _referents(self, fits: Sequence[Fit | None]) -> tuple[Term, ...]:
        own = [term for term in self.terms if term.role == "object" and term.kind in ("id", "name", "quote")]
        made = [
            Term("id", passage.text)
            for fit in fits
            for passage in (fit.evidence.told.all if fit else ())
            if passage.label.split()[-1:] in (["id"], ["id_"], ["key"]) and stem(passage.text)
        ]
        return (*own, *made[:1]) or self._earlier


def named(terms: Iterable[Term]) -> str:
    return ", ".join(list(dict.fromkeys(f'"{term.text[:60]}"' for term in terms))[:_MOST_NAMED])


_WORST_FIRST = (Support.CONTRADICTED, Support.UNSUPPORTED, Support.UNVERIFIABLE, Support.SUPPORTED)
_NEGATING = ("except", "not", "no", "never", "instead")
_TOLD = ("id", "address", "amount")
_NARROWING = 10
"""The calls with a claim's ids stand for all only if they are so many times fewer."""
