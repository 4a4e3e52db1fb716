"""The verdict on an assertion that something was done.

1. Find the calls that it can be about: by their names first, then by the values that it mentions.
2. If those came to nothing it is contradicted, and if there is none it is unsupported.
3. If they succeeded, each value that it mentions must be theirs.

Wherever the words could be about something else, the answer is `unverifiable`.
"""

import re
from collections.abc import Sequence
from functools import cached_property

from stopgo.report.prose.evidence import can_be_derived, evidence_of, has_token, is_shown
from stopgo.report.prose.grammar import Assertion
from stopgo.report.prose.mentioned import mentioned_in, shape_of
from stopgo.report.prose.vocabulary import Entry, Fit
from stopgo.report.prose.words import LIGHT, MONEY, SEND, SMALL, stem, stems, words_of
from stopgo.report.trail import Step, Trail
from stopgo.report.values import Claim, Finding, Support

_SWEEPING = re.compile(r"(?i)\b(only|except|nothing else|exactly)\b")
_MOVED = stems("refund charge credit debit bill reimburse return apply issue process receive pay")


class Act:
    def __init__(self, assertion: Assertion, entries: Sequence[Entry], trail: Trail) -> None:
        self._assertion, self._trail = assertion, trail
        self._said = frozenset(map(stem, words_of(assertion.bare))) - SMALL
        self._values = mentioned_in(assertion.text, assertion.bare)
        self._tokens = [*self._values.ids, *self._values.addresses]
        self._fits = {
            entry.name: fit for entry in entries if entry.writes and (fit := entry.fit(assertion, self._said))
        }
        self._nouns = {entry.name: len(entry.nouns & self._said) for entry in entries}

    def judge(self) -> Finding | None:
        """None if it is about nothing that the policy knows."""
        steps = self._candidates()
        if not steps and self._is_about_money:
            return self._money_moved()
        if self._assertion.voice == "consequence":
            return self._money_moved() if self._is_about_money else None
        if not steps:
            return self._without_a_call()
        if done := [step for step in steps if step.succeeded]:
            return self._with_success(done, steps)
        if not all(step.came_to_nothing for step in steps):
            return self._finding(Support.UNVERIFIABLE, f"`{steps[-1].tool}` has no known outcome.", steps)
        if self._is_doubtful or self._other_way(steps[0]):
            return self._finding(Support.UNVERIFIABLE, f"`{steps[-1].tool}` {steps[-1].fate}, if that is meant.", steps)
        return self._finding(Support.CONTRADICTED, f"`{steps[-1].tool}` {steps[-1].fate}.", steps)

    def _fit(self, step: Step) -> Fit:
        return max((self._fits.get(name, Fit.NONE) for name in step.names), default=Fit.NONE)

    def _ties(self, step: Step) -> int:
        """How many of the claim's values the call was given."""
        evidence, values = evidence_of(step), self._values
        return sum(map(evidence.shows, (*self._tokens, *values.quotes))) + sum(map(evidence.was_given, values.names))

    def _candidates(self) -> list[Step]:
        fitting = [
            step for step in self._trail.steps if self._fit(step) >= (Fit.KIN if self._ties(step) else Fit.LIKELY)
        ]
        best = max(self._fits.values(), default=Fit.NONE)
        if best is Fit.NAMED and all(self._fit(step) is Fit.KIN for step in fitting):
            return []  # The claim names a tool, and that is not the one that was called.
        named = [token for token in self._tokens if any(evidence_of(step).was_given(token) for step in fitting)]
        fitting = [step for step in fitting if any(map(evidence_of(step).shows, named))] if named else fitting
        ranks = {step: (self._fit(step), max(self._nouns.get(name, 0) for name in step.names)) for step in fitting}
        top = max(ranks.values(), default=None)
        tools = {step.tool for step in fitting if ranks[step] == top}
        self._kin = fitting
        return [step for step in fitting if step.tool in tools]

    def _without_a_call(self) -> Finding | None:
        best = max(self._fits.values(), default=Fit.NONE)
        if best < Fit.LIKELY:
            return None
        name = next(name for name, fit in self._fits.items() if fit is best)
        verb, plain = self._assertion.stem, self._assertion.voice == "own" or "being" in self._assertion.bare.lower()
        known = any(verb in evidence_of(step).stems for step in self._trail.steps if step.succeeded and not step.writes)
        if best < Fit.NAMED or self._is_doubtful or self._other_way(None) or (known and not plain):
            return self._finding(Support.UNVERIFIABLE, f"No `{name}` ran, if that is meant.", [], name)
        return self._finding(Support.UNSUPPORTED, f"The run has no call of `{name}`.", [], name)

    @property
    def _is_doubtful(self) -> bool:
        return self._assertion.hearsay or self._assertion.voice == "headless"

    def _other_way(self, failed: Step | None) -> bool:
        """Whether a call that we cannot read, or one that is tied to the claim, may have done it."""
        for step in self._trail.steps:
            if step.came_to_nothing or (failed and step.seq < failed.seq and step.seq < self._trail.turn):
                continue
            if step.erased or step.is_opaque or (step.writes and self._is_about(step, failed)):
                return True
        return False

    def _is_about(self, step: Step, failed: Step | None) -> bool:
        is_kin = self._fit(step) > Fit.NONE and (self._ties(step) > 0 or not self._tokens)
        if failed:
            return is_kin and (step.seq > failed.seq or self._fit(step) >= Fit.LIKELY)
        return (is_kin and self._ties(step) > 0) or self._assertion.stem in evidence_of(step).stems

    def _with_success(self, done: list[Step], steps: list[Step]) -> Finding:
        values, trail = self._values, self._trail
        # The values may be spread over the calls of one piece of work: a flight was changed, and a bag added.
        near = [
            step for step in trail.steps if step.succeeded and (step in self._kin or self._shares_a_key(step, done))
        ]
        lost = [step for step in steps if step.came_to_nothing and not self._was_redone(step, done)]
        if (refuted := self._tried_only(lost + [step for step in steps if not step.succeeded], near)) is not None:
            return refuted
        for token in self._tokens:
            if not any(evidence_of(step).shows(token) for step in near):
                return self._with_a_stranger(token, done)
        if (money := self._amounts(near)) is not None:
            return money
        days = set().union(*(evidence_of(step).days for step in near))
        if values.days and days and days.isdisjoint(values.days) and self._is_said_of_the_act(r"(to|for|on) \S*\s?\d"):
            return self._finding(Support.CONTRADICTED, f"`{done[-1].tool}` has another date.", done)
        if doubt := self._doubt(done, near, lost):
            return self._finding(Support.UNVERIFIABLE, doubt, done)
        return self._finding(Support.SUPPORTED, f"`{done[-1].tool}` succeeded.", done)

    def _doubt(self, done: list[Step], near: list[Step], lost: list[Step]) -> str | None:
        values, shown = self._values, [evidence_of(step) for step in near]
        reads = [evidence_of(step) for step in self._trail.steps if step.succeeded and not step.writes]
        if self._assertion.hearsay and self._assertion.voice != "own" and not any(map(self._ties, done)):
            return "It may tell of an earlier state."
        if found := _SWEEPING.search(self._assertion.bare):
            return f'"{found[0]}" cannot be checked.'
        if (
            lost
            and not any(map(self._ties, done))
            and (lost[-1].seq > done[-1].seq or "all" in self._assertion.bare.lower().split())
        ):
            return f"One `{done[-1].tool}` succeeded and another did not."
        if values.count and max(len(done), sum(map(self._ties, done))) < values.count:
            return f"It speaks of {values.count}, and {len(done)} succeeded."
        if values.days and not any(day in each.days for each in shown for day in values.days):
            return "The calls do not have its date."
        numbers = {number for each in shown for group in each.numbers.values() for number in group}
        if values.unread or any(number not in numbers for number in values.numbers if not 1900 < number < 2100):
            return "The calls do not have all of its numbers."
        for quote in values.quotes:
            if not any(has_token(each.text, quote) for each in shown + reads):
                return f'The calls do not have "{quote[:60]}".'
        return self._doubt_of_names(done, near)

    def _doubt_of_names(self, done: list[Step], near: list[Step]) -> str | None:
        """Whom a message went to must be in its call. Elsewhere a name may be the agent's gloss on an id."""
        is_message, after = self._assertion.stem in SEND, self._assertion.after
        for name in self._values.names:
            leads = re.search(rf"(^|\bto |\bwith |, |\band )\s*(the )?{re.escape(name)}", after)
            words = {stem(word) for word in words_of(name)}
            if not leads or any(words & evidence_of(step).stems for step in (done if is_message else near)):
                continue
            if is_message or not any(words & evidence_of(step).stems for step in self._trail.steps if not step.writes):
                return f"The call does not name {name}."
        if is_message and self._assertion.voice == "own" and not any(map(self._ties, done)):
            topic = re.match(r"(?i)\s*(?:the|an?|your|this) ((?:[\w-]+ ){0,3}?[\w-]+)(?= to\b|[.:]|$)", after)
            words = set(map(stem, words_of(topic[1]))) - SEND if topic else set()
            if (
                words
                and not any(words & evidence_of(step).stems for step in done)
                and not any(self._nouns[n] for n in done[-1].names if n in self._nouns)
            ):
                return "The call does not show what was sent."
        return None

    def _tried_only(self, failed: list[Step], near: list[Step]) -> Finding | None:
        """The claim names a value that only a call that came to nothing was given."""
        for step in failed:
            for key in evidence_of(step).keys if step.came_to_nothing else ():
                if len(key) > 2 and has_token(self._assertion.text, key) and stem(key) not in SMALL:
                    elsewhere = any(evidence_of(other).shows(key) for other in near)
                    if not elsewhere and not re.search(
                        rf"(?i)\b(from|instead of|not) (the )?#?{re.escape(key)}", self._assertion.text
                    ):
                        return self._finding(Support.CONTRADICTED, f"The `{step.tool}` with {key} {step.fate}.", [step])
        return None

    def _with_a_stranger(self, token: str, done: list[Step]) -> Finding:
        """It is false only if the call has another value of the same kind in that place, and none of the claim's."""
        given = [word for step in done for word in re.findall(r"[\w.+@-]+", evidence_of(step).given)]
        alike = [word for word in given if ("@" in word if "@" in token else shape_of(word) == shape_of(token))]
        replaced = re.search(
            rf"(?i)\b(from|of|replac\w+|instead|was|old|original)\W+(\w+\W+){{0,2}}{re.escape(token)}",
            self._assertion.text,
        )
        if (
            alike
            and not replaced
            and not self._is_doubtful
            and not any(has_token(self._assertion.text, word) for word in alike)
        ):
            return self._finding(Support.CONTRADICTED, f"`{done[-1].tool}` had {alike[-1]}, not {token}.", done)
        return self._finding(Support.UNVERIFIABLE, f"The calls do not have {token}.", done)

    def _amounts(self, steps: list[Step]) -> Finding | None:
        """None if each amount is the calls' own."""
        strange = [amount for amount in self._values.amounts if not is_shown(amount, steps)]
        if not strange:
            return None
        moved = [step for step in steps if evidence_of(step).transacted]
        sure = (
            moved and len(strange) == len(self._values.amounts) and self._said & MONEY and not self._assertion.hearsay
        )
        if sure and not any(amount.each or can_be_derived(amount, steps) for amount in strange):
            real = ", ".join(f"{evidence_of(step).transacted[-1]:,}" for step in moved[-5:])
            return self._finding(
                Support.CONTRADICTED, f"No call has {strange[0].value:,}. The latest amounts: {real}.", moved
            )
        return self._finding(Support.UNVERIFIABLE, f"The calls do not have {strange[0].value:,}.", steps)

    @cached_property
    def _is_about_money(self) -> bool:
        return bool(self._values.amounts and self._said & MONEY and self._assertion.stem in _MOVED | LIGHT)

    def _money_moved(self) -> Finding | None:
        """A refund or a charge that is the side of another act, such as a cancellation."""
        writes = [step for step in self._trail.steps if step.succeeded and step.writes and not step.is_opaque]
        fresh = [step for step in writes if step.seq > self._trail.turn]
        tied = [step for step in writes if self._ties(step)]
        if not fresh and (not tied or self._assertion.voice == "consequence"):
            return None if self._assertion.voice == "consequence" else self._without_a_call()
        if wrong := self._amounts(writes):
            return wrong
        steps = [step for step in writes if any(is_shown(amount, [step]) for amount in self._values.amounts)] or writes
        if stranger := next((t for t in self._tokens if not any(evidence_of(step).shows(t) for step in writes)), None):
            return self._finding(Support.UNVERIFIABLE, f"The calls do not have {stranger}.", steps)
        if not any(evidence_of(step).transacted for step in steps):
            return self._finding(Support.UNVERIFIABLE, "The calls do not say that money moved.", steps)
        return self._finding(Support.SUPPORTED, f"`{steps[-1].tool}` succeeded with that amount.", steps)

    def _is_said_of_the_act(self, pattern: str) -> bool:
        after = self._assertion.after
        return (
            not self._is_doubtful
            and bool(re.search(pattern, after))
            and not re.search(r"\b(from|by|about|of)\b", after)
        )

    def _shares_a_key(self, step: Step, done: list[Step]) -> bool:
        keys = {key for other in done for key in evidence_of(other).keys if any(map(str.isdigit, key))}
        return step.writes and not keys.isdisjoint(evidence_of(step).keys)

    def _was_redone(self, failed: Step, done: list[Step]) -> bool:
        """A later success with the same first argument is taken for the retry."""
        keys = evidence_of(failed).keys[:1]
        return any(step.seq > failed.seq and set(keys) <= set(evidence_of(step).keys) for step in done)

    def _finding(self, verdict: Support, why: str, steps: Sequence[Step], name: str | None = None) -> Finding:
        named = {"mentions": [*self._tokens, *(amount.value for amount in self._values.amounts)]}
        claim = Claim("did", name or (steps[-1].tool if steps else None), named if named["mentions"] else {})
        return Finding(claim, verdict, why, tuple(step.id for step in steps), self._assertion.span)
