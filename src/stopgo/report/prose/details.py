"""An assertion's ids, amounts, dates and names, against the calls that succeeded."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from stopgo.report.compare import objects_in
from stopgo.report.prose.evidence import can_be_derived, evidence_of, has_stem, has_token, is_shown, shows, was_given
from stopgo.report.prose.grammar import Assertion
from stopgo.report.prose.mentioned import mentioned_in, shape_of
from stopgo.report.prose.parts import misplaced
from stopgo.report.prose.prefilter import may_have_text
from stopgo.report.prose.words import MONEY, SEND, SMALL, stems_in, with_alike
from stopgo.report.trail import Trail, TrailStep
from stopgo.report.values import Support

Answer = tuple[Support, str, Sequence[TrailStep]]

_FEW_KEYS = 20
"""For more, decoding each call is quicker than searching it for each key."""
_SWEEPING = re.compile(r"(?i)\b(only|except|nothing else|other than|apart from)\b")
_REPLACED = r"(?i)\b(from|of|not|replac\w+|was|old|original)\W+(\w+\W+){0,2}"
_SENT = re.compile(r"(?i)\s*(?:the|an?|your|this) ((?:[\w-]+ ){0,3}?[\w-]+)(?= to\b|[.:]|$)")
_SENT_TO = re.compile(r"\bto (?:the|your|our|their) ((?:[a-z#-]+ ){0,2}?[a-z#-]+)(?=[.,:]|$| (?:as|with|using|and)\b)")


class _Related:
    """The calls over which a claim's values may be spread: its kin, and the writes about the same ids."""

    def __init__(self, done: list[TrailStep], kin: list[TrailStep], writes: list[TrailStep]) -> None:
        self._done, self._kin, self._writes = done, kin, writes

    @cached_property
    def steps(self) -> list[TrailStep]:
        return sorted({*self._kin, *_sharing_a_key(self._writes, self._done)}, key=lambda step: step.seq)

    def show(self, token: str) -> bool:
        # Finding the related writes is slow, and needless if no write at all has the token.
        return _shown(token, self._kin) or (_shown(token, self._writes) and _shown(token, self.steps))


class Details:
    """The values that one assertion names, and their comparison with calls."""

    def __init__(self, assertion: Assertion, trail: Trail) -> None:
        self._assertion, self._trail = assertion, trail
        self.values = mentioned_in(assertion.text, assertion.bare)
        self.tokens = [*self.values.ids, *self.values.addresses]

    def ties(self, step: TrailStep) -> int:
        """How many of the claim's values are the call's."""
        count = 0
        for token in (*self.tokens, *self.values.quotes):
            count += shows(step, token)
        for name in self.values.names:
            count += was_given(step, name)
        return count

    def against(self, steps: list[TrailStep], kin: list[TrailStep]) -> Answer:
        """Of `steps`, some succeeded. The values may be spread over them and their `kin`."""
        done = [step for step in steps if step.succeeded]
        related = _Related(done, [step for step in kin if step.succeeded], self._trail.writes)
        if found := _SWEEPING.search(self._assertion.bare):
            return Support.UNVERIFIABLE, f'"{found[0]}" cannot be checked.', done
        if wrong := self._tried_only(steps, related) or self._stranger(done, related):
            return wrong
        near = related.steps
        if wrong := self.amounts_against(near):
            return wrong
        days = set().union(*(evidence_of(step).days for step in near)) if self.values.days else set()
        if self.values.days and days.isdisjoint(self.values.days):
            after = self._assertion.after
            is_its_own = re.search(r"(to|for|on) \S*\s?\d", after) and not re.search(r"\b(from|by|about|of)\b", after)
            sure = days and is_its_own and not self._assertion.is_doubtful
            return Support.CONTRADICTED if sure else Support.UNVERIFIABLE, "The calls do not have its date.", done
        lost = [step for step in steps if step.came_to_nothing and not _was_redone(step, done)]
        if doubt := next(self._doubts(done, near, lost), None):
            return Support.UNVERIFIABLE, doubt, done
        return Support.SUPPORTED, f"`{done[-1].tool}` succeeded.", done

    def amounts_against(self, steps: list[TrailStep]) -> Answer | None:
        """None if each amount is the calls' own."""
        strange = [amount for amount in self.values.amounts if not is_shown(amount, steps)]
        if not strange:
            return None
        moved, assertion = [step for step in steps if evidence_of(step).transacted], self._assertion
        sure = moved and len(strange) == len(self.values.amounts) and assertion.words & MONEY and not assertion.hearsay
        if sure and not any(amount.each or can_be_derived(amount, steps) for amount in strange):
            real = ", ".join(dict.fromkeys(f"{evidence_of(step).transacted[-1]:,}" for step in moved[-5:]))
            return Support.CONTRADICTED, f"No call has {strange[0].value:,}. The latest amounts: {real}.", moved
        return Support.UNVERIFIABLE, f"The calls do not have {strange[0].value:,}.", steps

    def new_state(self, writes: list[TrailStep]) -> Answer | None:
        """For "the status was set to 'closed'": a write's own result has that field with that value."""
        if len(self.values.quotes) != 1 or self.values.amounts or self.values.unread or self.values.days:
            return None
        for step in reversed(writes):
            record = next(objects_in(step.result and step.result.value), {})
            fields = [key for key, value in record.items() if str(value).lower() == self.values.quotes[0].lower()]
            named = any(stems_in(field) <= self._assertion.words for field in fields)
            if named and all(shows(step, token) for token in self.tokens):
                return Support.SUPPORTED, f"`{step.tool}` succeeded, and its result says so.", [step]
        return None

    def _tried_only(self, steps: list[TrailStep], related: _Related) -> Answer | None:
        """The claim names a value that only a call that came to nothing was given."""
        for step in steps:
            for key in evidence_of(step).keys if step.came_to_nothing else ():
                named = len(key) > 2 and has_token(self._assertion.text, key) and not stems_in(key) < SMALL
                if (named or key in self.tokens) and not related.show(key) and not self._is_replaced(key):
                    return Support.CONTRADICTED, f"The `{step.tool}` with {key} {step.fate}.", [step]
        return None

    def _stranger(self, done: list[TrailStep], related: _Related) -> Answer | None:
        """An id is false only if the call has another of the same kind, and none of that kind is the claim's."""
        token = next((token for token in self.tokens if not related.show(token)), None)
        if token is None:
            return None
        given = [word for step in done for key in evidence_of(step).keys for word in re.findall(r"[\w.+@-]+", key)]
        shape = shape_of(token)
        alike = [word for word in given if ("@" in word if "@" in token else shape_of(word) == shape)]
        excused = self._is_replaced(token) or self._assertion.is_doubtful or token.isdigit()
        if alike and not excused and not any(has_token(self._assertion.text, word) for word in alike):
            return Support.CONTRADICTED, f"`{done[-1].tool}` had {alike[-1]}, not {token}.", done
        return Support.UNVERIFIABLE, f"The calls do not have {token}.", done

    def _is_replaced(self, token: str) -> bool:
        return bool(re.search(_REPLACED + re.escape(token), self._assertion.text))

    def _doubts(self, done: list[TrailStep], near: list[TrailStep], lost: list[TrailStep]) -> Iterator[str]:
        assertion, values, ties = self._assertion, self.values, sum(map(self.ties, done))
        if assertion.hearsay and assertion.voice != "own" and not ties and done[-1].seq < self._trail.turn:
            yield "It may tell of an earlier state."
        if (
            lost
            and not ties
            and not (values.amounts and not any(is_shown(amount, lost) for amount in values.amounts))
            and (lost[-1].seq > done[-1].seq or re.search(r"(?i)\b(all|every|each)\b", assertion.bare))
        ):
            yield f"One `{done[-1].tool}` succeeded and another did not."
        if values.count and max(len(done), ties) < values.count:
            yield f"It speaks of {values.count}, and {len(done)} succeeded."
        numbers = {number for step in near for group in evidence_of(step).numbers.values() for number in group}
        if values.unread or any(number not in numbers for number in values.numbers if not 1900 < number < 2100):
            yield "The calls do not have all of its numbers."
        is_message = assertion.stem in SEND
        for quote in values.quotes:
            if not _shown(quote, near) and (is_message or not _shown(quote, self._trail.reads)):
                yield f'The calls do not have "{quote[:60]}".'
        # Whom a message went to must be in its call. Elsewhere a name may be the agent's gloss on an id.
        for name in values.names:
            leads = re.search(rf"(^|\bto |\bwith |, |\band )\s*(the )?{re.escape(name)}", assertion.after)
            if leads or (is_message and assertion.voice == "passive"):
                words = stems_in(name)
                if is_message:
                    is_known = _has_stem(done, words)
                else:
                    is_known = _has_stem(near, words) or _has_stem(self._trail.reads, words)
                if not is_known:
                    yield f"The call does not name {name}."
        for found in (_SENT.match(assertion.after), _SENT_TO.search(assertion.after)) if is_message else ():
            if found and not ties and not _has_stem(done, with_alike(stems_in(found[1]))):
                yield f'The call does not show "{found[1]}".'
        yield from misplaced(assertion, values, done, self._trail)


def _has_stem(steps: list[TrailStep], words: frozenset[str]) -> bool:
    in_a_name = any(words & stems_in(tool) for tool in {step.tool for step in steps})
    return in_a_name or any(has_stem(step, words) for step in steps)


def _shown(token: str, steps: list[TrailStep]) -> bool:
    return any(shows(step, token) for step in steps)


def _sharing_a_key(steps: list[TrailStep], done: list[TrailStep]) -> list[TrailStep]:
    """The steps that were given an id, or another short text with a digit, that one of `done` was given."""
    keys = {key for step in done for key in evidence_of(step).keys if any(map(str.isdigit, key))}
    if len(keys) <= _FEW_KEYS:
        steps = list({step for key in keys for step in steps if may_have_text(step, key)})
    return [step for step in steps if not keys.isdisjoint(evidence_of(step).keys)]


def _was_redone(failed: TrailStep, done: list[TrailStep]) -> bool:
    """A later success with the same first argument is taken for the retry."""
    keys = evidence_of(failed).keys[:1]
    return any(step.seq > failed.seq and set(keys) <= set(evidence_of(step).keys) for step in done)
