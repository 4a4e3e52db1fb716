"""An assertion's ids, amounts, dates and names, against the calls that succeeded."""

import re
from collections.abc import Iterator, Sequence

from stopgo.report.compare import objects_in
from stopgo.report.prose.evidence import can_be_derived, evidence_of, has_token, is_shown
from stopgo.report.prose.grammar import Assertion
from stopgo.report.prose.mentioned import mentioned_in, shape_of
from stopgo.report.prose.parts import misplaced
from stopgo.report.prose.words import MONEY, SEND, SMALL, stems_in, with_alike
from stopgo.report.trail import Step, Trail
from stopgo.report.values import Support

Answer = tuple[Support, str, Sequence[Step]]

_SWEEPING = re.compile(r"(?i)\b(only|except|nothing else|other than|apart from)\b")
_REPLACED = r"(?i)\b(from|of|not|replac\w+|was|old|original)\W+(\w+\W+){0,2}"
_SENT = re.compile(r"(?i)\s*(?:the|an?|your|this) ((?:[\w-]+ ){0,3}?[\w-]+)(?= to\b|[.:]|$)")
_SENT_TO = re.compile(r"\bto (?:the|your|our|their) ((?:[a-z#-]+ ){0,2}?[a-z#-]+)(?=[.,:]|$| (?:as|with|using|and)\b)")


class Details:
    def __init__(self, assertion: Assertion, trail: Trail) -> None:
        self._assertion, self._trail = assertion, trail
        self._reads = [step for step in trail.steps if step.succeeded and not step.writes]
        self.values = mentioned_in(assertion.text, assertion.bare)
        self.tokens = [*self.values.ids, *self.values.addresses]

    def ties(self, step: Step) -> int:
        """How many of the claim's values are the call's."""
        evidence, values = evidence_of(step), self.values
        return sum(map(evidence.shows, (*self.tokens, *values.quotes))) + sum(map(evidence.was_given, values.names))

    def against(self, steps: list[Step], kin: list[Step]) -> Answer:
        """Of `steps`, some succeeded. The values may be spread over them and their `kin`."""
        done = [step for step in steps if step.succeeded]
        near = [step for step in self._trail.steps if step.succeeded and (step in kin or _shares_a_key(step, done))]
        if found := _SWEEPING.search(self._assertion.bare):
            return Support.UNVERIFIABLE, f'"{found[0]}" cannot be checked.', done
        if wrong := self._tried_only(steps, near) or self._stranger(done, near) or self.amounts_against(near):
            return wrong
        days = set().union(*(evidence_of(step).days for step in near))
        if self.values.days and days.isdisjoint(self.values.days):
            after = self._assertion.after
            is_its_own = re.search(r"(to|for|on) \S*\s?\d", after) and not re.search(r"\b(from|by|about|of)\b", after)
            sure = days and is_its_own and not self._assertion.is_doubtful
            return Support.CONTRADICTED if sure else Support.UNVERIFIABLE, "The calls do not have its date.", done
        lost = [step for step in steps if step.came_to_nothing and not _was_redone(step, done)]
        if doubt := next(self._doubts(done, near, lost), None):
            return Support.UNVERIFIABLE, doubt, done
        return Support.SUPPORTED, f"`{done[-1].tool}` succeeded.", done

    def amounts_against(self, steps: list[Step]) -> Answer | None:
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

    def new_state(self, writes: list[Step]) -> Answer | None:
        """For "the status was set to 'closed'": a write's own result has that field with that value."""
        if len(self.values.quotes) != 1 or self.values.amounts or self.values.days:
            return None
        for step in reversed(writes):
            record = next(objects_in(step.result and step.result.value), {})
            fields = [key for key, value in record.items() if str(value).lower() == self.values.quotes[0].lower()]
            named = any(stems_in(field) <= self._assertion.words for field in fields)
            if named and all(map(evidence_of(step).shows, self.tokens)):
                return Support.SUPPORTED, f"`{step.tool}` succeeded, and its result says so.", [step]
        return None

    def _tried_only(self, steps: list[Step], near: list[Step]) -> Answer | None:
        """The claim names a value that only a call that came to nothing was given."""
        for step in steps:
            for key in evidence_of(step).keys if step.came_to_nothing else ():
                named = len(key) > 2 and has_token(self._assertion.text, key) and not stems_in(key) < SMALL
                if (named or key in self.tokens) and not _shown(key, near) and not self._is_replaced(key):
                    return Support.CONTRADICTED, f"The `{step.tool}` with {key} {step.fate}.", [step]
        return None

    def _stranger(self, done: list[Step], near: list[Step]) -> Answer | None:
        """An id is false only if the call has another of the same kind, and none of that kind is the claim's."""
        token = next((token for token in self.tokens if not _shown(token, near)), None)
        if token is None:
            return None
        given = [word for step in done for key in evidence_of(step).keys for word in re.findall(r"[\w.+@-]+", key)]
        alike = [word for word in given if ("@" in word if "@" in token else shape_of(word) == shape_of(token))]
        excused = self._is_replaced(token) or self._assertion.is_doubtful or token.isdigit()
        if alike and not excused and not any(has_token(self._assertion.text, word) for word in alike):
            return Support.CONTRADICTED, f"`{done[-1].tool}` had {alike[-1]}, not {token}.", done
        return Support.UNVERIFIABLE, f"The calls do not have {token}.", done

    def _is_replaced(self, token: str) -> bool:
        return bool(re.search(_REPLACED + re.escape(token), self._assertion.text))

    def _doubts(self, done: list[Step], near: list[Step], lost: list[Step]) -> Iterator[str]:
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
            if not _shown(quote, near if is_message else near + self._reads):
                yield f'The calls do not have "{quote[:60]}".'
        # Whom a message went to must be in its call. Elsewhere a name may be the agent's gloss on an id.
        known = _stems(done if is_message else near + self._reads)
        for name in values.names:
            leads = re.search(rf"(^|\bto |\bwith |, |\band )\s*(the )?{re.escape(name)}", assertion.after)
            if (leads or (is_message and assertion.voice == "passive")) and not stems_in(name) & known:
                yield f"The call does not name {name}."
        for found in (_SENT.match(assertion.after), _SENT_TO.search(assertion.after)) if is_message else ():
            if found and not ties and not with_alike(stems_in(found[1])) & known:
                yield f'The call does not show "{found[1]}".'
        yield from misplaced(assertion, values, done, self._reads)


def _stems(steps: list[Step]) -> frozenset[str]:
    return frozenset().union(*(evidence_of(step).stems | stems_in(step.tool) for step in steps))


def _shown(token: str, steps: list[Step]) -> bool:
    return any(evidence_of(step).shows(token) for step in steps)


def _shares_a_key(step: Step, done: list[Step]) -> bool:
    keys = {key for other in done for key in evidence_of(other).keys if any(map(str.isdigit, key))}
    return step.writes and not keys.isdisjoint(evidence_of(step).keys)


def _was_redone(failed: Step, done: list[Step]) -> bool:
    """A later success with the same first argument is taken for the retry."""
    keys = evidence_of(failed).keys[:1]
    return any(step.seq > failed.seq and set(keys) <= set(evidence_of(step).keys) for step in done)
