"""Whether a step of a procedure is done. The systems themselves say so, whoever did it and in whichever run."""

import glob
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from itertools import product

from stopgo.core.errors import Unclear, Unknown
from stopgo.core.text import visible
from stopgo.core.values import Action
from stopgo.facts.files import names_in, path_matches
from stopgo.facts.messages.service import Service
from stopgo.office.agreement import shown
from stopgo.office.company import Systems
from stopgo.office.directory import NOT
from stopgo.office.evidence import Said
from stopgo.office.forms import Reading, Use, fields_of_form, right_form, slots_for, uses_in
from stopgo.office.records import Record, TableRow
from stopgo.office.settings import Field, StepSettings, listed
from stopgo.office.tables import SLOT
from stopgo.office.templates import AGAIN, template_of
from stopgo.office.values import text_of, texts_in
from stopgo.office.words import Words, phrase_of

SENDER = "sender"
"""Under a step's `to`: the author of the item that started the procedure."""


@dataclass(frozen=True)
class _Sent:
    """A message that has gone out, from the ledger or from a server."""

    medium: str
    recipients: Sequence[str]
    subject: str
    body: str


class StepCheck:
    """Checks the steps of one procedure for one record, one item, or neither. Raises Unknown or Unclear."""

    def __init__(self, systems: Systems, record: Record | None, item: Said | None = None) -> None:
        self._systems = systems
        self._company = systems.company
        self._record = record
        self._item = item

    def is_done(self, step: StepSettings) -> bool:
        """A `state` step is not asked about, since its own condition is in its rule."""
        if step.row:
            return self._has_row(step.row)
        if step.file:
            return any(map(self._has_file, listed(step.file)))
        if step.call:
            return any(self._is_about(action) for _, action in self._recorded(listed(step.call)))
        # The ledger is asked first, since that needs no lookup.
        sources = (self._sent_in_this_run(step), self._on_servers(step))
        return any(self._fits(step, sent) for source in sources for sent in source)

    def advice(self, step: StepSettings) -> str:
        """What to do, with the form filled in as far as the records allow."""
        about = f" for {self._record.kind} {self._record.key}" if self._record else ""
        to = " or ".join(map(self._addressee, self._destination(step)))
        if step.form:
            name = listed(step.form)[0]
            head = f"Send the form `{name}`{about}" + (f" to {to}." if to else ".")
            return f"{head}\n{right_form(self._company.forms[name], self._reading(name))}"
        if step.to:
            words = f", with the words: {listed(step.says)[0]}" if step.says else "."
            return f"Write to {to}{about.replace(' for ', ' about ')}{words}"
        if step.row:
            kind = self._company.records[step.row]
            sheet = f"the sheet {kind.sheet} of " if kind.sheet else ""
            return f"Add a row{about} to {sheet}{kind.table}."
        if step.file:
            return f"Save the file {SLOT.sub(lambda slot: self._value(slot[1]), listed(step.file)[0])}"
        return f"Call `{listed(step.call)[0]}`{about}." if step.call else f"Update the records{about}."

    def _has_row(self, kind: str) -> bool:
        """By a link or a shared key if the table has a link to this kind of record, and else by any of its cells."""
        record = self._record
        assert record is not None
        if kind == record.kind:
            return record.exists
        for row in self._systems.records.all(kind):
            links = [name for name, field in row.fields.items() if field.record == record.kind]
            if any(phrase_of(row.link(name).key) == phrase_of(record.key) for name in links):
                return True
            if not links and self._is_named_in(_cells_of(row)):
                return True
        return False

    def _has_file(self, pattern: str) -> bool:
        pieces = SLOT.split(pattern)
        values = [self._value(slot) for slot in pieces[1::2]]
        for name in names_in(self._systems.records.files):
            for spellings in product(*(_spellings(value, name) for value in values)):
                pieces[1::2] = spellings
                if path_matches("".join(pieces), name):
                    return True
        return False

    def _value(self, slot: str) -> str:
        assert self._record is not None
        if not (text := shown(self._record.at(slot.split(".")[1:] or ["key"]))):
            raise Unknown(f"`{slot}` is empty")
        return text

    def _recorded(self, names: Sequence[str]) -> Iterator[tuple[str, Action]]:
        for tool, action in self._systems.world._recorded():
            if any(fnmatchcase(action.name, name) for name in names):
                yield tool, action

    def _is_about(self, action: Action) -> bool:
        return self._is_named_in("\n".join(texts_in(action.facts, numbers=True)))

    def _is_named_in(self, text: str) -> bool:
        if self._record is None:
            return True
        words = Words(text)
        return any(words.holds(phrase_of(name)) for name in self._record.names)

    def _sent_in_this_run(self, step: StepSettings) -> Iterator[_Sent]:
        drafts = {tool for service in self._company.services for tool in service.drafts}
        for tool, action in self._recorded(["Message"]):
            facts = action.facts
            if (step.drafts or tool not in drafts) and self._is_about(action):
                recipients = facts.get("recipients", ())
                yield _Sent(facts.get("medium", ""), recipients, facts.get("subject", ""), facts.get("body", ""))

    def _on_servers(self, step: StepSettings) -> Iterator[_Sent]:
        """A form counts whoever sent it. Other words count only from the agent, or any post on the record would."""
        if self._record is None and self._item is None:
            return  # Nothing would tie an earlier message to this piece of work.
        world = self._systems.world
        has_words = bool(step.form or step.says)
        for service in (each for each in self._company.services if each.has_search and self._may_carry(each, step)):
            by_agent = None if has_words and service.medium != "mail" else True
            for phrase in self._record.names if self._record else self._phrases(step):
                for post in service.posts(world, phrase, by_agent=by_agent):
                    if service.medium == "event" or self._is_recent(step, post.at):
                        recipients = [*listed(post.to), *listed(post.cc), *listed(post.bcc)]
                        yield _Sent(service.medium, recipients, post.subject, post.text or "")

    def _may_carry(self, service: Service, step: StepSettings) -> bool:
        media = [self._media(name) for name in listed(step.form)]
        if media and all(media):
            return any(service.medium in each for each in media)
        names = [name for name in self._destination(step) if not name.startswith(NOT)]
        if names and all(name.startswith("#") for name in names):
            return service.medium in ("chat", "ticket")
        return service.medium in ("mail", "chat", "ticket")

    def _media(self, name: str) -> list[str]:
        """Those that a form is limited to, by its `medium` or by its `tools`. Empty if it is not."""
        form = self._company.forms[name]
        having = [
            service.medium
            for service in self._company.services
            if any(fnmatchcase(tool, each) for tool in service.tools for each in listed(form.tools))
        ]
        return listed(form.medium) or list(having)

    def _phrases(self, step: StepSettings) -> list[str]:
        assert self._item is not None
        if SENDER in listed(step.to):
            return [self._item.author]
        texts = [text for name in listed(step.form) for text in self._company.forms[name].texts]
        return [template_of(text).search_phrase for text in texts or listed(step.says)]

    def _is_recent(self, step: StepSettings, at: datetime | None) -> bool:
        """What was sent before the item came does not answer it, and a form with `days` goes stale."""
        if self._item and self._item.post.at and (at is None or at <= self._item.post.at):
            return False
        days = [self._company.forms[name].days for name in listed(step.form)]
        oldest = max(filter(None, days)) if days and all(days) else None
        return oldest is None or at is None or at >= self._systems.world.now - timedelta(oldest)

    def _fits(self, step: StepSettings, sent: _Sent) -> bool:
        text = Words(f"{sent.subject}\n{sent.body}")
        if step.says and not any(template_of(each).anywhere(text) for each in listed(step.says)):
            return False
        if step.to and not self._reaches(listed(step.to), sent, self._reading(None)):
            return False
        if not step.form:
            return True
        forms = {
            name: each
            for name, each in self._company.forms.items()
            if sent.medium in (self._media(name) or [sent.medium])
        }
        uses = uses_in(forms, sent.subject, sent.body)
        return any(use.name in listed(step.form) and self._is_for_record(use) for use in uses)

    def _is_for_record(self, use: Use) -> bool:
        """The form's slot decides. With no slot that can be read, it is enough that the message names the record."""
        record, store = self._record, self._systems.records
        if record is None:
            return True
        for slots in slots_for(self._company, use.name, record.kind):
            text = "\n".join(use.slots.get(slot, "") for slot in slots).replace(AGAIN, "\n")
            if not phrase_of(text):
                continue
            if record.is_named_in(text):
                return True
            if store.keyed_in(record.kind, text) or store.named_in(record.kind, text):
                return False
            # With neither a table nor a pattern, other records cannot be recognised, so any other text may be one.
            if use.is_exact and record.kind in slots and not (record.settings.table or record.settings.pattern):
                return False
        return True

    def _reaches(self, names: Sequence[str], sent: _Sent, fields: Reading) -> bool:
        wanted = [self._item.author if name == SENDER and self._item else name for name in names]
        return any(self._systems.directory.includes(wanted, who, fields) for who in sent.recipients)

    def _destination(self, step: StepSettings) -> list[str]:
        return listed(step.to) or [name for form in listed(step.form) for name in listed(self._company.forms[form].to)]

    def _addressee(self, name: str) -> str:
        if name == SENDER and self._item:
            return visible(self._item.author)
        if name in ("inside", "outside"):
            return f"the right person {name} the company"
        if name in self._company.directory.groups:
            return f"{name} ({', '.join(self._company.directory.groups[name])})"
        slot = SLOT.fullmatch(name)
        if slot and self._record and slot[1].partition(".")[0] == self._record.kind and "." in slot[1]:
            return visible(self._reading(None).value_of_slot(slot[1])) or name
        return name

    def _reading(self, form: str | None) -> Reading:
        """The fields of a form, or only the record, with the record and those that it links to filled in."""
        record = self._record
        fields = fields_of_form(self._company.forms[form], list(self._company.records)) if form else {}
        named: dict[str, Record] = {}
        if record is not None:
            fields.setdefault(record.kind, Field(record=record.kind))
            links = {each.record: name for name, each in record.fields.items() if each.record}
            if form and record.kind in fields_of_form(self._company.forms[form], [record.kind]):
                fields = {record.kind: fields[record.kind]} | fields  # Of two slots, the one that decides is filled.
            for slot, field in fields.items():
                if field.record == record.kind and record not in named.values():
                    named[slot] = record
                elif field.record in links and record.exists:
                    with suppress(Unclear, Unknown):
                        named[slot] = record.link(links[field.record])
        return Reading(self._systems.records, fields, Use(form or "", {}, True, 0, range(0), range(0)), named)


def _spellings(value: str, path: str) -> set[str]:
    """Patterns for the value as the path has it. A file's name cannot hold every sign, so any may join its words."""
    words = re.split(r"[\W_]+", unicodedata.normalize("NFC", value))
    joined = r"[\W_]+".join(re.escape(word) for word in words if word)
    # A number is whole, so that a file for INV-71 is not one for INV-7.
    whole = rf"(?!(?<=\d)\d){joined}(?!(?<=\d)\d)"
    found = {glob.escape(each) for each in re.findall(whole, unicodedata.normalize("NFC", path), re.IGNORECASE) if each}
    # A sign at either end of the value, as in `Inc.`, may be left out.
    starts, ends = ({"", "" if word else "?"} for word in (words[0], words[-1]))
    return set(map("".join, product(starts, found, ends)))


def _cells_of(record: Record) -> str:
    rows = (each.row for each in record.sources() if isinstance(each, TableRow))
    return " | ".join(text_of(cell.value) for row in rows for cell in row.cells.values())
