"""Fills in each form for real records, since the past often holds no use of it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice

from stopgo.authoring.backtest.composing import Composer, Outbound
from stopgo.authoring.backtest.judge import Judge
from stopgo.core.errors import Unclear, Unknown
from stopgo.office.agreement import shown
from stopgo.office.company import Company, Systems
from stopgo.office.forms import Reading, Use, fields_of_form
from stopgo.office.records import Record
from stopgo.office.settings import Field, FormSettings, listed
from stopgo.office.tables import SLOT
from stopgo.office.values import text_of

OUTSIDER = "someone@outside.invalid"
MAX_SAMPLES = 12
_FILLERS = {"text": "details", "money": "$100.00", "number": "1", "integer": "1", "boolean": "Yes", "address": OUTSIDER}
"""For a slot that no record gives. Every other type reads a date."""
_MAX_READ = 2000
_MAX_STATES = 12
"""A field with more values than this is no state."""


@dataclass(frozen=True)
class FilledForm:
    """A form with true values, addressed as it should be."""

    name: str
    composer: Composer
    message: Outbound


class Samples:
    """Real records and recipients to make messages with."""

    def __init__(self, judge: Judge, company: Company, composers: Sequence[Composer], talk: str) -> None:
        """`talk` is the text of past messages. A record that it names may be held or signed for."""
        self._judge = judge
        self._company = company
        self._composers = composers
        self._talk = talk
        self._records: dict[str, list[Record]] = {}

    def records(self, kind: str) -> list[Record]:
        """A few records that between them are in every state, and some that people have written about."""
        if kind not in self._records:
            store = self._systems().records
            self._records[kind] = []
            with suppress(Unclear, Unknown):
                named = store.named_in(kind, self._talk)
                every = list(islice(store.all(kind), _MAX_READ)) if self._company.records[kind].table else []
                chosen = [*_in_every_state(every)[:MAX_SAMPLES], *named[-MAX_SAMPLES:], *every[-3:]]
                self._records[kind] = list({record.key: record for record in chosen}.values())
        return self._records[kind]

    def filled(self, name: str, *, wrongly: bool = False) -> Iterator[FilledForm]:
        """The form, once for each sample of its first record. `wrongly` gives values that are not the records'."""
        form = self._company.forms[name]
        fields = fields_of_form(form, list(self._company.records))
        links = {slot: field.record for slot, field in fields.items() if field.record}
        for record in self.records(next(iter(links.values()))) if links else [None]:
            with suppress(Unclear, Unknown):
                named = {slot: self._beside(record, kind) for slot, kind in links.items()} if record else {}
                reading = Reading(self._systems().records, fields, Use(name, {}, True, 0, range(0), range(0)), named)
                subject, text = (self._text(each, fields, named, wrongly) for each in (form.subject, form.text))
                unnamed = [each.key for each in named.values() if not each.is_named_in(f"{subject}\n{text}")]
                text = "\n\n".join(filter(None, [text, *unnamed])) or "See the subject."
                about = " for ".join([f"the form `{name}`", *(f"{each.kind} {each.key}" for each in named.values())])
                for composer, to in islice(self._destinations(form, reading), 1):
                    yield FilledForm(about, composer, Outbound([to], subject, text))

    def addresses(self) -> list[str]:
        """The people of the company, the addresses that the policy names, and an outsider."""
        found = [each for names in self._company.directory.groups.values() for each in names]
        for service in self._company.services:
            with suppress(Unknown):
                found += [person.address for person in service.people(self._judge.systems.world())]
        return [*dict.fromkeys(each.lower() for each in found if _is_address(each)), OUTSIDER]

    def _systems(self) -> Systems:
        """Each has a fresh time limit for its lookups."""
        return Systems(self._company, self._judge.systems.world())

    def _beside(self, record: Record, kind: str) -> Record:
        """The record itself, the one of this kind that it links to, or else any."""
        linked = (record.link(name) for name, field in record.fields.items() if field.record == kind)
        for each in (record, *linked, *self.records(kind)):
            if each.kind == kind and each.exists:
                return each
        raise Unknown(f"there is no {kind}")

    def _text(
        self, wordings: str | list[str] | None, fields: Mapping[str, Field], named: Mapping[str, Record], wrongly: bool
    ) -> str:
        def value(slot: str) -> str:
            name, *path = slot.strip().split(".")
            order = self._company.calendar.settings.date_order
            if name in named and path and wrongly:
                return "987654.32"
            if name in named:
                return shown(named[name].at(path), date_order=order) if path else named[name].key
            kind = fields[name].type if name in fields else "text"
            return _FILLERS.get(kind) or shown(self._judge.now.date(), date_order=order)

        return SLOT.sub(lambda slot: value(slot[1]), next(iter(listed(wordings)), ""))

    def _destinations(self, form: FormSettings, reading: Reading) -> Iterator[tuple[Composer, str]]:
        wanted = listed(form.to or "inside")
        own = [each for record in reading.named.values() for each in _addresses_of(record)]
        directory = self._systems().directory
        # With no medium given, an address means mail, and a form with a subject is no chat post.
        for composer in sorted(self._composers, key=lambda each: each.service.medium != "mail"):
            is_medium = not form.medium or composer.service.medium in listed(form.medium)
            is_tool = not form.tools or any(fnmatchcase(composer.sends.tool, each) for each in listed(form.tools))
            if is_medium and is_tool and (composer.sends.subject or not form.subject):
                places = (
                    list(composer.places)
                    if composer.sends.channel
                    else [*own, *filter(_is_address, wanted), *self.addresses()]
                )
                yield from ((composer, to) for to in places if directory.includes(wanted, to, reading))


def _in_every_state(records: Sequence[Record]) -> list[Record]:
    """Each record that is the first to have some value of a field with few values."""
    firsts: dict[str, dict[str, Record]] = {}
    for record in records:
        for name, field in record.fields.items():
            states = firsts.setdefault(name, {})
            if field.type in ("text", "boolean") and not field.collect and len(states) <= _MAX_STATES:
                with suppress(Unclear, Unknown):
                    states.setdefault(text_of(record.value(name)), record)
    few = sorted((states for states in firsts.values() if len(states) <= _MAX_STATES), key=len)
    return list({record.key: record for states in few for record in states.values()}.values())


def _addresses_of(record: Record, depth: int = 1) -> Iterator[str]:
    """Those in its fields, and in those of the records that it links to."""
    for name, field in record.fields.items():
        with suppress(Unclear, Unknown):
            if field.record and depth:
                yield from _addresses_of(record.link(name), depth - 1)
            elif field.type in ("text", "address") and not field.collect and _is_address(text_of(record.value(name))):
                yield text_of(record.value(name)).lower()


def _is_address(text: str) -> bool:
    return "@" in text[1:] and set(text).isdisjoint("*{ ,;:")
