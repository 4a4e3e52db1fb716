"""Whether one effect accounts for one term of a claim, in the part that the claim gives it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from stopgo.core.errors import Unclear
from stopgo.parsers.tokens import mentions
from stopgo.report.prose import quantities
from stopgo.report.prose.people import People
from stopgo.report.prose.terms import Term, shape_of
from stopgo.report.words import MEDIA, phrase, stem, stems, stems_in, words_of

MAX_TEXT = 100_000
_STAMPS = stems("created updated modified timestamp")
_FORMER = stems("previous prev old prior former")
_TRANSACTED = stems("amount refund charge difference total fee cost paid")
_ALIKE = 5
"""Words that start with so many of the same letters label the same value: "resolve" and "resolution"."""
_NEGATED = re.compile(r"(?i)(?:\b(?:no|not|never|cannot|unable|without)|n['\u2019]t)(?: [\w'-]+){1,4}")
_CURRENCIES = (("$", "USD", "dollars"), ("€", "EUR", "euros"), ("£", "GBP"), ("¥", "JPY"))
_ID = re.compile(r"[\w./-]*\d[\w./-]*(?<![./-])")


@dataclass(frozen=True)
class Passage:
    """A cell, an argument or a sentence, with the column or the keys that lead to it."""

    label: str
    text: str

    @cached_property
    def labels(self) -> frozenset[str]:
        return stems_in(self.label)

    @cached_property
    def stems(self) -> frozenset[str]:
        return self.labels | stems_in(self.text)

    @cached_property
    def phrase(self) -> str:
        return phrase(self.text)


class Passages:
    """Some passages, searched as one."""

    def __init__(self, passages: Iterable[Passage] = ()) -> None:
        self._passages = passages

    @cached_property
    def all(self) -> list[Passage]:
        """Not before they are needed, since finding some of them means searching the run."""
        return list(self._passages)

    @cached_property
    def text(self) -> str:
        return "\n".join(each.text for each in self.all)[:MAX_TEXT]

    @cached_property
    def stems(self) -> frozenset[str]:
        return stems_in(self.text) | frozenset().union(*(each.labels for each in self.all))

    @cached_property
    def phrase(self) -> str:
        return phrase(self.text)

    @cached_property
    def affirmed(self) -> frozenset[str]:
        """The stems that some sentence has with no negation just before them."""
        texts = [f"{each.label} {_NEGATED.sub(' ', each.text)}" for each in self.all]
        return stems_in(" ".join(texts)[:MAX_TEXT])

    def has(self, text: str) -> bool:
        """As whole words, whatever the case and the punctuation between them."""
        return bool(words_of(text)) and phrase(text) in self.phrase


@dataclass(frozen=True)
class Recipients:
    """Where a message went."""

    to: tuple[str, ...]
    copied: tuple[str, ...] = ()
    """Those in `cc` and `bcc`, and the members of groups."""
    channel: str = ""


class Evidence:
    """What an effect shows. Subclasses say what each kind of effect is called, and what it holds."""

    acts: frozenset[str] = frozenset()
    """The verbs that describe it."""
    media: frozenset[str] = frozenset()
    recipients: Recipients | None = None
    names: Passages = Passages()
    """What says which thing it is: its kind, its form, its subject, its table."""
    given: Passages = Passages()
    """What the agent wrote or set."""
    former: Passages = Passages()
    """What that replaced."""
    known: Passages = Passages()
    """What else is so of the thing, and was not the agent's doing."""

    def __init__(self, people: People, day_first: bool) -> None:
        self._people, self._day_first = people, day_first

    @property
    def told(self) -> Passages:
        """The part of `known` that came with the effect itself."""
        return self.known

    def accounts_for(self, term: Term) -> bool:
        if term.kind == "act":
            return not term.value or self.does(term)  # A state may come of any act.
        if term.kind == "medium":
            return self._has_medium(term)
        if term.kind in ("topic", "pronoun"):
            return self._has_referent(term)
        if term.kind in ("amount", "number", "day", "time"):
            return self._has_quantity(term)
        if term.kind in ("count", "unreadable"):
            return term.kind == "count" and self._has_count(term)
        if self.recipients and (term.role in ("to", "cc") or term.kind == "channel"):
            return self._went_to(term, self.recipients)
        return self._has_word(term) if term.kind == "word" else self._has_name(term)

    def does(self, act: Term) -> bool:
        return act.value in self.acts

    def holds(self, term: Term) -> bool:
        """Whether the value is anywhere in it, in whatever part."""
        places = (self.names, self.given, self.former, self.known)
        if term.kind in ("amount", "number", "day", "time"):
            return any(self._is_in(term, each) for place in places for each in place.all)
        if self.recipients and self._went_to(term, self.recipients):
            return True
        return any(place.has(term.text) for place in places)

    def reaches(self, party: Term) -> bool:
        """Whether they may have read it: it went to them in any way, or to a channel with their name in it."""
        anyone = Term(party.kind, party.text, role="other")
        if self.recipients is None:
            return False
        is_named = self.recipients.channel and party.kind != "channel" and (self.holds(anyone) or self._is_on(anyone))
        return bool(is_named) or self._went_to(anyone, self.recipients)

    def rivals(self, term: Term) -> list[str]:
        """What it has in the place of a value."""
        if self.recipients and (term.role in ("to", "cc") or term.kind == "channel"):
            return list(self.recipients.copied if term.role == "cc" else self.recipients.to) or ["nobody"]
        text = f"{self.names.text}\n{self.given.text}"
        if term.kind == "id":
            found = _ID.findall(f"{text}\n{self.told.text}")
            return list(dict.fromkeys(each for each in found if shape_of(each) == shape_of(term.text)))
        if term.kind == "numbered":
            return re.findall(rf"(?i)\b{re.escape(term.text.split()[0])} \d+\b", text)
        if term.kind in ("day", "time"):
            return list(dict.fromkeys(re.findall(quantities.DAY if term.kind == "day" else quantities.TIME, text)))
        if term.kind in ("number", "count"):
            return [each[0] for each in re.finditer(r"\b\d[\d.]* ([a-z]+)", text) if stem(each[1]) in term.label]
        if term.kind == "amount":
            return [f"{each:,}" for each in dict.fromkeys(self.transacted)]
        return []

    @cached_property
    def transacted(self) -> list[Decimal]:
        """The amounts that it is said to have moved."""
        passages = (*self.given.all, *self.told.all)
        labelled = [each for each in passages if _TRANSACTED & stems_in(" ".join(words_of(each.label)[-1:]))]
        spelt = "\n".join(re.findall(quantities.AMOUNT, self.given.text))
        texts = [each.text for each in labelled if not each.labels & _FORMER]
        return [abs(number) for text in (*texts, spelt) for number in quantities.numbers_in(text)]

    def numbers_by_label(self) -> Iterator[tuple[str, Decimal]]:
        for each in (*self.given.all, *self.told.all):
            label = " ".join(words_of(each.label)[-1:])
            yield from ((label, abs(number)) for number in quantities.numbers_in(each.text))

    def _has_medium(self, term: Term) -> bool:
        if self.media & MEDIA and term.role in ("object", "where", "act"):
            return term.value in self.media
        return term.value in self.media or self._has_word(term)

    def _has_word(self, term: Term) -> bool:
        if term.role != "object" and term.value in self.given.stems - self.given.affirmed:
            return False  # "Has not paid" does not say "has paid".
        if term.value in self.names.stems or term.value in self.media:
            return True
        if self.recipients and term.role in ("object", "where"):
            # A long text has most words. It is about one only if it has the claim's whole phrase.
            pairs = [(term.value, each) for each in term.label] + [(each, term.value) for each in term.label]
            is_said = any(f" {one} {other} " in self.given.phrase for one, other in pairs)
            return is_said or self._went_to(term, self.recipients)
        if term.role == "other" and any(_are_alike(term.value, each) for one in self.given.all for each in one.labels):
            return True
        return term.value in self.given.stems or (term.role not in ("to", "where") and self._describes(term))

    def _describes(self, term: Term) -> bool:
        return term.value in self.known.stems

    def _has_name(self, term: Term) -> bool:
        if term.role == "from" and self.former.all:
            return self.former.has(term.text)
        if self.recipients and term.kind == "name" and term.role == "object" and term.text.isupper():
            return term.text in f"{self.names.text} {self.given.text}" or phrase(term.text) in self._titles
        if self.recipients and term.kind == "name" and term.role == "where":
            return self.names.has(term.text) or self._went_to(term, self.recipients)
        is_set = term.role == "to" or (term.role == "where" and term.kind in ("name", "quote"))
        places = (self.names, self.given, *(() if is_set and term.kind != "id" else (self.known,)))
        if term.kind == "address":
            return any(has_token(place.text, term.text) for place in places)
        if term.kind == "id":
            return any(place.has(term.text) and _has_id(place.text, term.text) for place in places)
        if term.is_owner and self._belongs_to(term):
            return True
        if term.kind == "name" and not is_set:
            if self.recipients and self._went_to(term, self.recipients):
                return True
            # A table has a first name in one cell and the last in another.
            cells = {each.phrase.strip() for place in places for each in place.all}
            if set(phrase(term.text).split()) <= cells | self.names.stems:
                return True
        return any(place.has(term.text) for place in places)

    def _went_to(self, term: Term, recipients: Recipients) -> bool:
        """To be named in a message's text is not to have been sent it, but for a post that a channel reads."""
        if term.kind == "channel":
            return term.text.removeprefix("#").lower() == recipients.channel.lower()
        addresses = recipients.copied if term.role == "cc" else recipients.to
        if term.role not in ("to", "cc"):
            addresses = (*recipients.to, *recipients.copied)
        if term.kind in ("address", "id"):
            return any(has_token(each, term.text) for each in addresses) or (term.kind == "id" and self._is_on(term))
        if any(self._people.is_called(each, term.text) for each in addresses):
            return True
        is_greeted = term.kind == "name" and any(
            term.text in each.text for each in self.given.all[:2] if len(each.text) < 40
        )
        if is_greeted and any(self._people.shares_a_line(each, term.text) for each in addresses):
            return True
        return term.role == "to" and self._is_on(term)

    @cached_property
    def _titles(self) -> str:
        """Its names, but for those that are a piece of its text."""
        return phrase("\n".join(each.text for each in self.names.all if each.text not in self.given.text))

    def _belongs_to(self, owner: Term) -> bool:
        return False

    def _is_on(self, term: Term) -> bool:
        """Whether "to" names something other than a person, such as the ticket that a comment was added to."""
        return False

    def _has_referent(self, term: Term) -> bool:
        referents: tuple[Term, ...] = term.value or ()
        if self.recipients and term.kind == "pronoun" and term.role in ("to", "cc"):
            named = (Term(each.kind, each.text, role=term.role) for each in referents if each.kind != "word")
            return any(self._went_to(each, self.recipients) for each in named)
        if term.kind == "topic" and self._is_about_another(term.label):
            return False
        words = sum(each.kind == "word" and self.holds(each) for each in referents)
        return words > 1 or any(each.kind != "word" and self.holds(each) for each in referents)

    def _is_about_another(self, ids: frozenset[str]) -> bool:
        """It has none of a heading's ids, and has one like them. The heading's name then does not make it fit."""
        if not ids or any(self.holds(Term("id", each)) for each in ids):
            return False
        shapes = re.sub(r"\d", "0", f"{self.names.text}\n{self.given.text}")
        return any(_has_id(shapes, re.sub(r"\d", "0", each)) for each in ids)

    def _has_count(self, term: Term) -> bool:
        """An argument or a text may say how many."""
        said = term.role != "object" and any(f" {term.value} {noun} " in self.given.phrase for noun in term.label)
        return said or any(each.text == str(term.value) and self._counts(each, term) for each in self.given.all)

    def _counts(self, passage: Passage, term: Term) -> bool:
        return bool(term.label & passage.labels)

    def _has_quantity(self, term: Term) -> bool:
        own = _currencies_in(f"{self.given.text} {self.told.text}") if term.kind == "amount" else None
        if own and own.isdisjoint(_currencies_in(term.text)):
            return False
        places = [self.former] if term.role == "from" and self.former.all else [self.given, *self._results(term)]
        passages = [each for place in places for each in place.all if _may_hold(each, term)]
        if term.role == "when":  # An event is when it starts, whatever other times its text has.
            passages = [each for each in passages if "start" in each.labels] or passages
        hits = [each for each in passages if self._is_in(term, each)]
        if not hits or len({value for each in passages for value in self._values(term, each)}) == 1:
            return bool(hits)
        # It has several such values, so the claim's must be the one that its words pick.
        is_labelled = any(_are_alike(one, other) for each in hits for one in term.label for other in each.stems)
        return is_labelled or any(self._is_the_main(term, each) for each in hits)

    def _results(self, term: Term) -> list[Passages]:
        """Where else than in what it wrote a quantity counts."""
        return [self.known] if term.role == "other" else []

    def _is_the_main(self, term: Term, passage: Passage) -> bool:
        if term.kind == "amount":
            return bool(passage.labels & _TRANSACTED) or self._is_in(term, Passage("", self.names.text))
        if term.kind == "number":
            return "id" in passage.labels
        return ("end" if term.role == "to" else "start") in passage.labels

    def _values(self, term: Term, passage: Passage) -> Iterable[object]:
        if term.kind == "day":
            return (day[:2] for day in quantities.days_in(passage.text, day_first=self._day_first))
        if term.kind == "time":
            return quantities.times_in(passage.text)
        is_money = term.kind == "number" or passage.labels & _TRANSACTED or not re.search(r"[^\d.,-]", passage.text)
        text = passage.text if is_money else " ".join(re.findall(quantities.AMOUNT, passage.text))
        return (abs(number).quantize(Decimal("0.01")) for number in quantities.numbers_in(text) if abs(number) < 10**15)

    def _is_in(self, term: Term, passage: Passage) -> bool:
        if term.kind == "day":
            return any(map(term.value.may_be, quantities.days_in(passage.text, day_first=self._day_first)))
        return term.value in self._values(term, passage)


def passages_of(value: Any, label: str = "") -> Iterator[Passage]:
    """The leaves of a JSON value, with each long text cut into its sentences."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from passages_of(item, f"{label} {key}".strip())
    elif isinstance(value, list | tuple):
        for item in value:
            yield from passages_of(item, label)
    elif isinstance(value, bool):
        yield from [Passage(label, "")] * value  # A flag that is off says nothing of its name.
    elif value is not None:
        text = format(value, "f") if isinstance(value, Decimal) and abs(value.adjusted()) < 30 else str(value)
        yield from (Passage(label, each) for each in re.split(r"\n+|(?<=[a-z\d]{3}[.!?]) (?=[A-Z])", text[:MAX_TEXT]))


def has_token(text: str, token: str) -> bool:
    with suppress(Unclear):
        return token.lower() in text.lower() and mentions(text, token)
    return False


def _has_id(text: str, identifier: str) -> bool:
    """The end of an id, or some folders of a path, stand for it: `00441` for `CASE-2026-00441`."""
    wanted = re.escape(identifier.strip("/"))
    return re.search(rf"(?i)(?<![^\W_]){wanted}(?![^\W_]|-\d)", text) is not None


def _currencies_in(text: str) -> set[str]:
    return {marks[0] for marks in _CURRENCIES if any(mark in text for mark in marks)}


def _are_alike(one: str, other: str) -> bool:
    return one[:_ALIKE] == other[:_ALIKE]


def _may_hold(passage: Passage, term: Term) -> bool:
    if passage.labels & _STAMPS or (passage.labels & _FORMER and term.role != "from"):
        return False
    return term.kind not in ("day", "time") or term.role == "to" or stem("end") not in passage.labels
