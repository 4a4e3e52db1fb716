"""Which forms a text is, and which records each use of one names."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

from stopgo.core.errors import Unclear, Unknown
from stopgo.core.text import visible
from stopgo.office.agreement import shown
from stopgo.office.company import Company
from stopgo.office.records import Record, Records, Values
from stopgo.office.settings import Field, FormSettings, Names, field_of, listed
from stopgo.office.templates import AGAIN, NEAR, Match, template_of
from stopgo.office.words import Words, phrase_of

MAX_READINGS = 100
_CHANCE_WORDS = 2
"""So many words of a longer form may turn up in the slots of a shorter one, or after it, and mean nothing."""
_REPLY = (("re",), ("fw",), ("fwd",))


def fields_of_form(settings: FormSettings, kinds: Sequence[str]) -> dict[str, Field]:
    """Each field, read from the slot of its own name. A slot that is named after a kind of record names one."""
    slots = [slot for text in settings.texts for slot in template_of(text).slots]
    names = dict.fromkeys([*(slot.partition(".")[0] for slot in slots), *listed(settings.about)])
    fields = {name: Field(record=name if name in kinds else None) for name in names}
    return fields | {name: field_of(each) for name, each in settings.fields.items()}


def slots_for(company: Company, form: str, kind: str) -> list[list[str]]:
    """The slots that can say which record of a kind the form is about, in groups, the most telling first.

    For a supplier, that is `{supplier}`, then another field that is one, then such as `{bill.supplier.name}`.
    """
    settings = company.forms[form]
    fields = fields_of_form(settings, list(company.records))
    groups: list[list[str]] = [[], [], []]
    for slot in (slot for text in settings.texts for slot in template_of(text).slots):
        name, *path = slot.split(".")
        reached = fields[name].record
        for step in path:
            if reached and step in company.records[reached].fields:
                reached = field_of(company.records[reached].fields[step]).record or reached
        if reached == kind:
            groups[0 if slot == kind else 2 if path else 1].append(slot)
    return groups


@dataclass(frozen=True)
class Use:
    """One use of a form in a message."""

    name: str
    slots: Mapping[str, str]
    is_exact: bool
    score: int
    span: range
    """The part of the body in which it competes with other forms. With a subject, that is all of it."""
    own_text: range
    missing: int = 0
    """How many words it lacks, of the parts of the form that were found."""


def uses_in(forms: Mapping[str, FormSettings], subject: str, body: str) -> list[Use]:
    """A near miss of one form does not count where the text fits another one better."""
    subject_words, body_words = Words(subject), Words(body)
    found = [use for name, each in forms.items() for use in _uses_of(name, each, subject_words, body_words)]

    def is_beaten(use: Use) -> bool:
        rivals = (each for each in found if each.name != use.name and _compete(each, use))
        return not use.is_exact and any(_fits_better(each, use) for each in rivals)

    return [use for use in found if not is_beaten(use)]


def _fits_better(rival: Use, near: Use) -> bool:
    """An exact use wins, unless the text also has most of the words that a longer form adds to it."""
    added = near.score - rival.score
    if rival.is_exact:
        return added <= _CHANCE_WORDS or added < NEAR * (added + near.missing)
    return added < 0


def _uses_of(name: str, settings: FormSettings, subject: Words, body: Words) -> Iterator[Use]:
    everything = range(len(body.text) + 1)
    in_body = _best(settings.text, body)
    if settings.subject is None:
        for each in in_body:
            yield Use(name, each.slots, each.is_exact, each.score, each.span, each.span, each.missing)
        return
    head = next(iter(_best(settings.subject, subject)), None)
    if head and not in_body and subject.words[:1] not in _REPLY:
        is_exact = head.is_exact and settings.text is None
        yield Use(name, head.slots, is_exact, head.score, everything, range(0), head.missing)
    for match in in_body:
        slots = _joined(head, match)
        yield Use(
            name,
            slots,
            bool(head and head.is_exact and match.is_exact),
            match.score + _score(head),
            everything,
            match.span,
            match.missing + (head.missing if head else 0),
        )


def _best(wordings: Names | None, text: Words) -> list[Match]:
    """The uses of whichever wording fits best."""
    found = (template_of(each).find(text) for each in listed(wordings))
    return max(found, key=lambda uses: max(((use.is_exact, use.score) for use in uses), default=(False, 0)), default=[])


def _joined(head: Match | None, body: Match) -> dict[str, str]:
    slots = dict(head.slots) if head else {}
    for name, text in body.slots.items():
        slots[name] = text if slots.get(name, text) == text else slots[name] + AGAIN + text
    return slots


def _score(match: Match | None) -> int:
    return match.score if match else 0


def _compete(one: Use, other: Use) -> bool:
    """Two forms in different paragraphs are both used, though only one can have the subject."""
    if one.own_text and other.own_text:
        return _overlap(one.own_text, other.own_text)
    return _overlap(one.span, other.span)


def _overlap(one: range, other: range) -> bool:
    return one.start < other.stop and other.start < one.stop


class Reading(Values):
    """A use of a form, with one record for each field that names one."""

    def __init__(self, store: Records, fields: Mapping[str, Field], use: Use, named: Mapping[str, Record]) -> None:
        super().__init__(store, fields)
        self.use = use
        self.named = named

    def link(self, name: str) -> Record:
        return self.named[name]

    def raw_values(self, name: str) -> Iterator[Any]:
        source = next(iter(self.fields[name].sources), name)
        if self.fields[name].own_sources != self.fields[name].sources:
            return super().raw_values(name)
        return iter(self.use.slots.get(source, "").split(AGAIN))

    def right_values(self) -> dict[str, str]:
        """For filling in the form: the agent's own texts, and the records' values where they may be shown."""
        values = {slot: text.partition(AGAIN)[0] for slot, text in self.use.slots.items()}
        values = {slot: text for slot, text in values.items() if "." not in slot and "\n" not in text}
        return values | {name: record.key for name, record in self.named.items() if record.key}

    def value_of_slot(self, slot: str) -> str:
        name, *path = slot.split(".")
        with suppress(Unclear, Unknown):
            if name in self.named and not self.named[name].shows_private(path):
                owner = self.named[name].at(path[:-1]) if path[1:] else self.named[name]
                is_money = path[-1] in owner.fields and owner.fields[path[-1]].type == "money"
                order = self.store.converter.calendar.settings.date_order
                return shown(owner.at(path[-1:]), is_money=is_money, date_order=order)
        return ""


def readings_of(company: Company, store: Records, use: Use, places: Sequence[str]) -> list[Reading]:
    """One for each record that the use could be about. `places` are the message's texts, the most telling first."""
    fields = fields_of_form(company.forms[use.name], list(company.records))
    choices = {name: _candidates(store, name, each, use, places) for name, each in fields.items() if each.record}
    combinations = list(islice(product(*choices.values()), MAX_READINGS + 1))
    if len(combinations) > MAX_READINGS:
        raise Unclear(f"the form `{use.name}` names over {MAX_READINGS} records")
    return [Reading(store, fields, use, dict(zip(choices, each, strict=True))) for each in combinations]


def _candidates(store: Records, name: str, field: Field, use: Use, places: Sequence[str]) -> list[Record]:
    """Those that its own slot names. With no slot, those of its other slots, or else of the message."""
    kind = field.record or ""
    own = use.slots.get(name, "").replace(AGAIN, "\n")
    others = "\n".join(text for slot, text in use.slots.items() if slot.startswith(f"{name}."))
    texts = [own] if phrase_of(own) and use.is_exact else [own, others, *places]
    for text in filter(None, texts):
        with suppress(Unclear, Unknown):  # The facts of a record that cannot be read are unknown one by one.
            if found := store.named_in(kind, text):
                return found
        if found := store.keyed_in(kind, text):
            return found
    return [store.find(kind, [own[:200]])]


def right_form(settings: FormSettings, reading: Reading) -> str:
    """The form to send, filled in as far as the reading allows."""
    lines = []
    for label, text in (("Subject: ", settings.subject), ("", settings.text)):
        if text:
            template = template_of(listed(text)[0])
            values = reading.right_values()
            values |= {slot: reading.value_of_slot(slot) for slot in template.slots if "." in slot}
            lines.append(label + template.filled({slot: visible(value[:300]) for slot, value in values.items()}))
    if settings.wording == "free":  # Its words may be a mere marker, which would be no message by itself.
        return "\n".join(["Write the whole message as the handbook asks. It is recognised by these parts:", *lines])
    has_blanks = any("<" in line for line in lines)
    return "\n".join([f"Send it in this form{', with your own words in each <...>' if has_blanks else ''}:", *lines])
