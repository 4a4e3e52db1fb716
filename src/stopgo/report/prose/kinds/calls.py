"""The evidence of a call that the policy knows only by its name."""

from collections.abc import Iterable
from functools import cached_property
from itertools import chain

from stopgo.report import words
from stopgo.report.prose.evidence import Passage, Passages, Recipients, passages_of
from stopgo.report.prose.kinds.base import STATUS, OfEffect
from stopgo.report.prose.terms import Term
from stopgo.report.words import CHANGE, CREATE, DIRECTED, FILL, LIGHT, MEDIUM_NOUNS, stem, stems, stems_in

_TO = stems("to recipient channel user email address participant attendee phone")
_COPIED = stems("cc bcc")
_SHORT = 40
"""A text this short is a status or a name, and no prose."""


class OfCall(OfEffect):
    """A call that the policy knows only by its name, its arguments and the actions that its routes gave."""

    def _read(self) -> None:
        step, names = self.step, self._run.names_of(self.step)
        self._names = names
        result = step.result.value if step.succeeded and step.result else None
        nouns = frozenset().union(*(name.nouns for name in names))
        verbs = {name.verb for name in names}
        self.acts = frozenset().union(*(name.acts for name in names))
        self.acts |= DIRECTED | FILL if self.acts & CHANGE - CREATE else frozenset()
        self.media = frozenset().union(*(group for group in MEDIUM_NOUNS.values() if group & (nouns | verbs)))
        if {"direct", "dm"} & nouns:
            self.media = MEDIUM_NOUNS["direct"]
        arguments = list(passages_of(step.arguments))
        outcome = (
            {key: value for key, value in result.items() if stem(key) in STATUS} if isinstance(result, dict) else {}
        )
        self.given = Passages([*arguments, *passages_of(outcome)])
        self._result = Passages(passages_of(result))
        kind = [*nouns, *verbs, "new id"]
        short = [each.text for each in arguments if len(each.text) < _SHORT or each.labels & stems("subject title")]
        if verbs & words.SEND:
            to, copied = (tuple(each.text for each in arguments if _last(each) in keys) for keys in (_TO, _COPIED))
            channel = next((each.text.removeprefix("#") for each in arguments if "channel" in each.labels), "")
            self.recipients = Recipients(to, copied, channel) if to else None
            self.acts |= stems("post") if channel else stems("dm") if "dm" in self.media else frozenset()
            kind += ["message notification", *(each.label for each in arguments), *short]
        self.names = self._named(" ".join(kind), self._server)

    @cached_property
    def known(self) -> Passages:  # type: ignore[override]
        return Passages(chain(self._result.all, self._linked()))

    @property
    def told(self) -> Passages:
        return self._result

    def does(self, act: Term) -> bool:
        is_directed = act.value in words.UP | words.DOWN or (act.value in DIRECTED and "to" not in act.label)
        if is_directed and act.value not in {name.verb for name in self._names}:
            return False
        is_named = any(name.verb in act.label or name.verb in CREATE | LIGHT for name in self._names)
        is_status = act.value in CHANGE and act.label & STATUS and "to" in act.label
        return bool(act.value in self.acts or (act.value in LIGHT and is_named) or is_status or self._moves(act))

    def _moves(self, act: Term) -> bool:
        """Whether its result shows the refund or the charge that the claim speaks of."""
        said = {act.value, *(act.label if act.value in LIGHT | stems("return receive") else ())}
        amounts = [each for each in self._result.all if _last(each) in stems("amount refund difference charge")]
        if not amounts or "amount" not in act.label:
            return False
        is_back = "refund" in self._result.stems or amounts[-1].text.startswith("-")
        return bool(said & stems("refund credit reimburse" if is_back else "charge debit bill"))

    def _has_word(self, term: Term) -> bool:
        if any(noun.startswith(term.value) and len(noun) > len(term.value) + 2 > 4 for noun in self._nouns):
            return True  # A clipped word, as "doc" is of `update_document`.
        if term.value in words.MONEY and self.transacted and not self.recipients:
            return self._moves(Term("act", term.text, term.value, label=frozenset(["amount"]))) or super()._has_word(
                term
            )
        if term.role in ("to", "where") and not self.acts & CHANGE - CREATE and not self.recipients:
            return super()._has_word(term) or term.value in self.known.stems
        return super()._has_word(term)

    def _has_name(self, term: Term) -> bool:
        """What something is added to is described by the result. What it is changed to must be in the call."""
        is_a_place = not self.acts & CHANGE - CREATE and not self.recipients
        return super()._has_name(term) or (is_a_place and self._result.has(term.text))

    def _is_on(self, term: Term) -> bool:
        return stems_in(term.text) <= set(self._nouns)

    @property
    def _nouns(self) -> Iterable[str]:
        return (noun for name in self._names for noun in name.nouns)

    def _describes(self, term: Term) -> bool:
        """A result repeats the whole record, so its fields do not show what was changed."""
        place = stems_in(self.known.text) if term.role == "object" else self.known.stems
        return term.value in place

    def _results(self, term: Term) -> list[Passages]:
        return [self._result]

    def _counts(self, passage: Passage, term: Term) -> bool:
        return any(label.startswith(noun) for label in passage.labels for noun in term.label)


class OfRead(OfEffect):
    """A call that only read."""

    def _read(self) -> None:
        step, tool = self.step, self._run.vocabulary.of(self.step.tool)
        paths = [action.facts.get("path") for action in step.named("ReadFile")]
        self.acts = words.READ - stems("verify")
        self.given = Passages(passages_of([step.arguments, paths]))
        self.names = self._named(" ".join(tool.nouns), "file information status content latest current")


def _last(passage: Passage) -> str:
    """The last word of its label, but for "id"."""
    return next((stem(word) for word in reversed(words.words_of(passage.label)) if stem(word) != "id"), "")
