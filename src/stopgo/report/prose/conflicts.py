"""A claim is false if the effect that it must mean has another value."""

import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from itertools import combinations

from stopgo.report.effects import is_read
from stopgo.report.prose.fits import Fit
from stopgo.report.prose.kinds.base import OfEffect
from stopgo.report.prose.kinds.calls import OfCall
from stopgo.report.prose.prefilter import may_have
from stopgo.report.prose.quantities import TIME
from stopgo.report.prose.reads import was_read
from stopgo.report.prose.suspicion import BY_MEDIUM, SHORT_RUN, Answer, Suspicion
from stopgo.report.prose.terms import Term, Terms
from stopgo.report.values import Support
from stopgo.report.words import MONEY, SEND, stem, stems, stems_in

_COMMON_NOUNS = stems("post mail email message notice request")
_MOST_SUMS = 20_000


class Conflicts(Suspicion):
    """Looks for a value that the effect does not have."""

    def wrong_sum(self) -> Answer | None:
        """A refund or a charge, which may be a side effect of another act, such as a cancellation."""
        amounts = [term for term in self._reading if term.kind == "amount"]
        if not amounts or not (self._said | {self._assertion.stem}) & MONEY or self._assertion.hearsay:
            return None
        calls = [each for each in self._about_its_ids() if isinstance(each, OfCall) and each.effect.fate == "done"]
        moved = [each for each in calls if each.transacted]
        if not moved or self._is_a_share:
            return None
        if any(_can_be_derived(term.value, calls) for term in amounts):
            return None
        real = ", ".join(dict.fromkeys(f"{each.transacted[-1]:,.2f}" for each in moved[-5:]))
        why = f"No call has {amounts[0].value:,}. The latest amounts: {real}."
        return Support.CONTRADICTED, why, [each.step for each in moved[-5:]]

    def _having(self, ids: Terms) -> list[OfEffect]:
        steps = [step for step in self._run.acting if any(may_have(step, term.text) for term in ids)]
        return [each for step in steps for each in self._run.evidence_of(step)]

    def _about_its_ids(self) -> list[OfEffect]:
        """In a long run some amounts add up to anything, so only those beside the claim's ids count."""
        ids = [term for term in self._reading if term.kind == "id"]
        if not ids or len(self._run.acting) <= SHORT_RUN:
            return self._everything()
        return self._having(ids)

    def wrong_value(self) -> Answer | None:
        """The effect that the rest of the claim picks has another value in that place."""
        if self._assertion.hearsay or self._assertion.voice == "consequence":
            return None
        if self._best is None or self._best.fate != "done" or self._may_be_hidden():
            return None
        for term in self._reading:
            if not term.is_value or (term.kind == "count" and term.role != "other") or not self._is_missing(term):
                continue
            having = [fit for fit in self._ran if term in fit.left and self._rivals(fit, term)]
            fit = max(having, key=lambda each: each.rank, default=None)
            # An effect that fits worse than another is not the one that is meant.
            if fit and len(fit.left_values) <= len(self._best_alone.left_values) and self._is_wrong(term, fit):
                step, rivals = fit.evidence.step, ", ".join(self._rivals(fit, term)[:3])
                return Support.CONTRADICTED, f"`{step.tool}` had {rivals}, not {term.text}.", [step]
        return self._wrong_count(self._best)

    @property
    def _best_alone(self) -> Fit:
        return max(self._fits, key=lambda each: each.rank)

    def _is_missing(self, term: Term) -> bool:
        """No effect that has the value fits the rest of the claim as well as one that lacks it."""

        def others_left(fit: Fit) -> tuple[int, int]:
            return len([each for each in fit.left_values if each != term]), len(
                [each for each in fit.left if each != term]
            )

        with_it = [others_left(fit) for fit in self._ran if term in fit.accounted]
        without = [others_left(fit) for fit in self._ran if term in fit.left]
        return bool(without) and (not with_it or min(without) < min(with_it))

    def _rivals(self, fit: Fit, term: Term) -> list[str]:
        evidence = fit.evidence
        if term.kind == "name" and not evidence.recipients and term.role in ("to", "where"):
            # A status or a folder: the short things that were set, and that the claim does not speak of.
            said = stems_in(self._assertion.text)
            short = [each.text for each in evidence.given.all if re.fullmatch(r"[A-Z][A-Za-z -]{1,30}", each.text)]
            return [each for each in short if not stems_in(each) & said]
        if term.kind in ("name", "quote") and evidence.recipients and term.role == "object" and term.text.isupper():
            # The heading of a form, as in "Posted ON HOLD".
            return re.findall(r"^[A-Z]{2,}(?: [A-Z]{2,})+", evidence.given.text, re.M) if " " in term.text else []
        numbers = re.findall(r"\d+", self._assertion.text) if term.kind == "numbered" else ()
        others = [each for each in evidence.rivals(term) if each.lower() not in self._assertion.text.lower()]
        return [each for each in others if each.split()[-1] not in numbers]

    def _is_wrong(self, term: Term, fit: Fit) -> bool:
        if term.kind == "id" and self._assertion.verb:
            near = self._having([term])
        else:
            near = self._about_its_ids() if term.kind == "amount" else self._everything()
        evidence, everything = fit.evidence, [each for each in near if each.effect.fate == "done"]
        if isinstance(evidence, OfCall) and any((each.kind, each.role) == ("word", "object") for each in fit.left):
            return False  # Only its verb is like the claim's.
        if term.kind == "id" and self._assertion.voice == "own" and not near and not self._was_seen(term):
            return True
        # A second value that conflicts shows that this is not the effect that is meant.
        if any(each != term and (each.kind == "topic" or self._conflicts(each, fit)) for each in fit.left_values):
            return False
        if term.kind == "id" and self._assertion.voice not in ("own", "headless") and self._was_read_beside(term, fit):
            return False
        if self._assertion.voice == "fragment" or (self._assertion.voice == "state" and term.kind != "channel"):
            return self._is_wrong_state(term, fit, everything)
        if self._is_a_party(term) and evidence.recipients:
            return self._is_wrong_party(term, fit, everything)
        is_its_time = term.role == "when" and any("start" in each.labels for each in evidence.given.all)
        if (evidence.holds(term) and not is_its_time and term.kind != "count") or self._assertion.is_doubtful:
            return False
        is_direct = term.role in ("object", "to", "where", "when") and not term.is_owner
        is_elsewhere = any(each.holds(term) for each in everything)
        is_picked = any(each.is_value or each.kind in ("topic", "pronoun") for each in fit.accounted)
        if term.kind in ("id", "numbered"):
            is_swapped = is_direct and not set(fit.left) - {term} and self._is_anchored(fit)
            return is_swapped or (is_direct and not is_elsewhere) or not self._was_seen(term)
        if term.kind in ("name", "quote"):
            if term.role == "object":
                return not is_elsewhere
            is_picked = is_picked or (len(fit.left) == 1 and [len(each.left) for each in self._ran].count(1) == 1)
            return is_picked and not term.label - {self._assertion.stem} - self._accounted_words(fit)
        if term.kind in ("number", "count"):
            return self._is_anchored(fit)
        related = [each for each in everything if each.step is evidence.step or self._is_related(each)]
        if not self._is_anchored(fit) or (not is_its_time and any(each.holds(term) for each in related)):
            return False
        if term.kind == "amount":
            if (evidence.recipients and is_elsewhere) or self._is_a_share:
                return False
            return not _can_be_derived(term.value, everything) and (is_direct or not self._was_seen(term))
        return is_direct or bool(term.label & evidence.given.stems)

    def _was_read_beside(self, term: Term, fit: Fit) -> bool:
        """An id that stood beside the claim's subject may only say which one is meant, as a table's column does."""
        ids = (each for each in _subjects_of(fit) if each.kind == "id")
        return any(was_read(self._run, self._run.trail.steps, [term, each]) for each in ids)

    def _is_wrong_state(self, term: Term, fit: Fit, everything: Sequence[OfEffect]) -> bool:
        """With no verb it may tell of anything that the agent read or worked out, unless this run made its subject."""
        if term.kind == "id" and not self._was_seen(term):
            return True
        subjects = _subjects_of(fit)
        ids = [each for each in subjects if each.kind == "id"]
        related = [each for each in everything if any(map(each.holds, ids))]
        if term.kind in ("day", "time"):
            events = [each for each in everything if "event" in each.media and any(map(each.holds, subjects))]
            text, at = self._assertion.sentence.text, self._assertion.start
            has_a_time = re.search(TIME, text[:at].rpartition("|")[2] + text[at:].partition("|")[0]) is not None
            return fit.evidence in events and has_a_time and not any(each.holds(term) for each in events)
        if any(each.holds(term) for each in related) or fit.evidence.effect.kind != "row":
            return False
        if term.kind == "name":  # A status that the run itself set.
            return bool(ids) and term.text.isupper() and any(map(str.isupper, self._rivals(fit, term)))
        is_derived = term.kind == "amount" and (_can_be_derived(term.value, related) or self._was_seen(term))
        return term.kind in ("id", "amount") and any(map(self._is_new, ids)) and not is_derived

    def _is_wrong_party(self, term: Term, fit: Fit, everything: Sequence[OfEffect]) -> bool:
        evidence = fit.evidence
        if not evidence.acts & SEND or (term.kind == "name" and not self._is_somebody(term)):
            return False
        if self._is_any_recipient_unknown():
            return False
        if term.kind == "name" and (term.text.isupper() or any(each.value in term.label for each in fit.left)):
            return False  # As in "routed to RN review", it may be no person.
        if term.kind == "channel" and isinstance(evidence, OfCall) and re.search(r"\d", evidence.rivals(term)[0]):
            return False  # The call gave the channel's id, and nothing resolved it.
        anchors = [each for each in fit.accounted if each.kind in ("id", "topic", "numbered")]
        keys = {key for _, key in evidence.effect.records}
        matter = [each for each in fit.accounted if each.kind in ("word", "name") and each.role in ("object", "other")]
        matter = [each for each in matter if stem(each.text) not in _COMMON_NOUNS]
        forms = {form for form in evidence.effect.forms if stems_in(form) & self._said - _COMMON_NOUNS}
        for each in everything:
            is_its_medium = self._assertion.stem not in BY_MEDIUM or each.does(self._reading[0])
            if not (is_its_medium and each.acts & SEND and each.reaches(term)):
                continue
            # A message that names no record may be about this one, and be discreet.
            own = {key for _, key in each.effect.records}
            is_about_another = bool(own) and own.isdisjoint(keys) and not all(map(each.accounts_for, anchors))
            is_another_form = any(one.kind == "numbered" and not each.accounts_for(one) for one in anchors)
            is_another_form = is_another_form or bool(forms and forms.isdisjoint(each.effect.forms))
            is_other_matter = len(matter) > 1 and not any(each.holds(one) for one in matter)
            if not (is_about_another or is_another_form or is_other_matter):
                return False
        return True

    def _is_somebody(self, name: Term) -> bool:
        """Their address is known, or else it is known whose each address is that was written to."""
        people = self._run.people
        written_to = [who for fit in self._ran if fit.evidence.recipients for who in fit.evidence.recipients.to]
        return people.is_known(name.text) or (people.is_a_person(name.text) and all(map(people.has_a_name, written_to)))

    def _wrong_count(self, best: Fit) -> Answer | None:
        if [term.kind for term in best.left_values] != ["count"] or self._assertion.is_doubtful:
            return None
        term, evidence = best.left_values[0], best.evidence
        alike = [
            fit
            for fit in self._ran
            if set(fit.left_values) <= {term} and fit.evidence.effect.kind == evidence.effect.kind
        ]
        nouns = [
            evidence.names.all[0].text,
            *(kind for kind, _ in evidence.effect.records if evidence.effect.kind == "row"),
        ]
        # One message may hold two requests. Several messages are most likely one each.
        is_counted = term.label & stems_in(" ".join(nouns)) or (len(alike) > 1 and evidence.recipients)
        done = len(alike) if len(best.left) > 1 else len(best.peers)
        if term.role == "object" and is_counted and term.value > done and not isinstance(evidence, OfCall):
            return Support.CONTRADICTED, f"It speaks of {term.value}, and the run has {done}.", best.steps
        return None

    def _conflicts(self, term: Term, fit: Fit) -> bool:
        is_a_total = term.kind == "amount" and any(each.kind == "count" for each in fit.left)
        return term.kind == "medium" or (not is_a_total and bool(self._rivals(fit, term)))

    def _is_new(self, term: Term) -> bool:
        """Whether this run made the id, and did not find it."""
        first = next((step for step in self._run.trail.steps if term.text.lower().encode() in step.stored_json()), None)
        return first is not None and not is_read(first) and not first.is_opaque

    def _accounted_words(self, fit: Fit) -> frozenset[str]:
        return stems_in(" ".join(term.text for term in fit.accounted))

    def _is_anchored(self, fit: Fit) -> bool:
        """Whether something other than the verb picks this effect."""
        return any(term.kind != "act" for term in fit.accounted)

    def _is_related(self, evidence: OfEffect) -> bool:
        anchors = [term for term in self._reading if term.kind in ("id", "topic")]
        return not anchors or any(evidence.accounts_for(term) or evidence.holds(term) for term in anchors)


def _subjects_of(fit: Fit) -> list[Term]:
    return [each for one in fit.accounted for each in (one.value if one.kind == "topic" else [one])]


def _can_be_derived(amount: Decimal, evidence: Sequence[OfEffect]) -> bool:
    """It is one of the numbers, or a sum or a difference of like ones, such as the prices of some of the items."""
    groups = defaultdict(list)
    for each in evidence:
        for label, number in each.numbers_by_label():
            groups[label].append(number.quantize(Decimal("0.01")) if number < 10**15 else number)
    lasts = [each.transacted[-1] for each in evidence if each.transacted]
    for label, numbers in groups.items():
        if amount in numbers or any(amount - sum(lasts[:count]) in numbers for count in range(1, len(lasts))):
            return True
        if not label:  # The numbers of a text are of all kinds, and some of them add up to anything.
            continue
        if len(numbers) <= 200 and any(abs(one - other) == amount for one, other in combinations(numbers, 2)):
            return True
        sums = {Decimal(0)}
        for number in numbers:
            sums |= {total + number for total in sums if total + number <= amount}
            if amount in sums or len(sums) > _MOST_SUMS:
                return True
    return False
