"""The actions of a mail, post, ticket or event: the forms that it is, and the records that it names."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from fnmatch import fnmatchcase
from functools import cached_property, partial
from typing import Any

from stopgo.core.errors import Unclear, Unknown
from stopgo.core.values import Action, Call
from stopgo.facts.messages.draft import text_of_html
from stopgo.facts.messages.service import Service
from stopgo.facts.messages.values import Post
from stopgo.office.agreement import disagreements
from stopgo.office.evidence import cause_of_senders_hold
from stopgo.office.facts import ActionBuilder, Facts, Getter, fields_of
from stopgo.office.forms import Reading, Use, readings_of, right_form, uses_in
from stopgo.office.mentions import mention_actions
from stopgo.office.settings import FormSettings, listed
from stopgo.office.templates import template_of
from stopgo.office.values import texts_in
from stopgo.office.words import Words, phrase_of
from stopgo.parsers.addresses import addresses

SEND = "Send"
MESSAGE_FACTS = (
    "to",
    "cc",
    "bcc",
    "recipients",
    "domains",
    "channel",
    "visibility",
    "subject",
    "body",
    "text",
    "files",
)


class Outgoing:
    """One message on its way out."""

    def __init__(self, builder: ActionBuilder, service: Service, call: Call) -> None:
        self._builder = builder
        self._systems = builder.systems
        self._company = builder.systems.company
        self._directory = builder.systems.directory
        self._service = service
        self._call = call
        self._message = service.message(call, builder.systems.world)
        with suppress(Unknown):
            for who in self._message.recipients:
                self._directory.visibility[who] = self._message.visibility

    def actions(self) -> Iterator[Action]:
        medium, message = self._message.medium, self._facts()
        readings = {}
        for use, body in self._uses:
            for reading in self._readings(use, self._message.subject, body, self._addressed):
                # A mail that has its text both plain and in HTML uses the form once.
                readings[use.name, use.is_exact, *_keys_of(reading), *map(phrase_of, use.slots.values())] = reading
        for reading in readings.values():
            yield from self._form_action(reading)
        for kind in self._company.records:
            yield from mention_actions(self._builder, self._systems.records, kind, self._all_text, medium, message)
        on_demand = {"forms": lambda: sorted({use.name for use, _ in self._uses}), "names": self._kinds_named}
        yield from self._builder.build(SEND, f"The {medium}", Facts({"message": message}, on_demand))

    def _facts(self) -> Facts:
        on_demand: dict[str, Getter] = {name: partial(self._fact, name) for name in MESSAGE_FACTS}
        on_demand |= {
            "outside": lambda: [each for each in self._recipients() if not self._directory.is_inside(each)],
            "audience": partial(self._groups, all),
            "reaches": partial(self._groups, any),
            "limited": self._limited,
            "holds": self._holds,
            "detected": lambda: self._systems.world.detect(self._fact("text")),
            "is_draft": lambda: self._call.tool in self._service.drafts,
        }
        return Facts({"medium": self._message.medium, "tool": self._call.tool}, on_demand)

    def _fact(self, name: str) -> Any:
        value = getattr(self._message, name)
        bool(value)  # A fact that is missing raises Unknown here.
        return value

    def _recipients(self) -> list[str]:
        return sorted(self._message.recipients)

    def _groups(self, quantifier: Any) -> list[str]:
        """The groups that all recipients are in, or that any is in."""
        names = ["inside", "outside", *self._company.directory.groups, *self._company.recipients]
        recipients = self._recipients()
        return [name for name in names if quantifier(self._directory.includes([name], who) for who in recipients)]

    def _limited(self) -> list[str]:
        """Apart from `reaches`, which is unknown if any group is."""
        includes, recipients = self._directory.includes, self._recipients()
        return [name for name in self._company.recipients if any(includes([name], who) for who in recipients)]

    def _holds(self) -> list[str]:
        found = set()
        for name, settings in self._company.holds.items():
            for who in self._recipients() if settings.record is None else ():
                if not who.startswith("#") and (cause := cause_of_senders_hold(self._systems, settings, who)):
                    self._builder.note(f"The hold `{name}` on {who} comes from {cause}.")
                    found.add(name)
        return sorted(found)

    @cached_property
    def _addressed(self) -> str:
        """A message to a record's address is about that record. A copy is not."""
        try:
            return "\n".join(who for who in self._message.to if not who.startswith("#"))
        except Unknown:
            if self._message.medium == "mail":
                raise
            return ""

    def _all_text(self) -> str:
        return "\n".join([self._fact("text"), *self._fact("files"), self._addressed])

    def _kinds_named(self) -> list[str]:
        records, text = self._systems.records, self._all_text()
        return [kind for kind in self._company.records if records.keyed_in(kind, text) or records.named_in(kind, text)]

    @cached_property
    def _uses(self) -> list[tuple[Use, str]]:
        """Each use of a form, with the text that it was found in."""
        forms = {name: each for name, each in self._company.forms.items() if self._may_be(each)}
        if not forms:
            return []
        # A reply takes over its subject, and is not the form that it answers.
        written = list(texts_in(self._call.arguments))
        subject = self._message.subject if self._message.subject in written else ""
        body = shown = self._message.body
        for source in written:
            if "<" in source and (text := text_of_html(source)).strip() and text in shown.replace(source, ""):
                shown = shown.replace(source, "")
        found = [(use, shown) for use in uses_in(forms, subject, shown)]
        # The source of HTML counts only for a form that the reader is not shown.
        seen = {use.name for use, _ in found}
        hidden = uses_in(forms, subject, body) if shown != body else []
        return found + [(use, body) for use in hidden if use.name not in seen]

    def _may_be(self, form: FormSettings) -> bool:
        in_medium = not form.medium or self._message.medium in listed(form.medium)
        return in_medium and (not form.tools or any(fnmatchcase(self._call.tool, each) for each in listed(form.tools)))

    def _readings(self, use: Use, subject: str, body: str, addressed: str) -> list[Reading]:
        places = [subject, Words(body).text[use.own_text.start : use.own_text.stop], addressed, body]
        return readings_of(self._company, self._systems.records, use, places)

    def _form_action(self, reading: Reading) -> list[Action]:
        name, use = reading.use.name, reading.use
        settings = self._company.forms[name]
        given = {"message": self._facts(), "exact": use.is_exact, **reading.named}
        on_demand = {field: getter for field, getter in fields_of(reading).items() if field not in given}
        on_demand |= {
            "disagrees": lambda: disagreements(use.slots, reading.named),
            "misdirected": partial(self._misdirected, settings, reading),
            "identity": partial(self._identity, settings, reading),
            "sent_before": partial(self._was_sent, settings, reading),
        }
        about = " for ".join([f"The form `{name}`", *map(str, reading.named.values())])
        built = self._builder.build(name, about, Facts(given, on_demand))
        if not use.is_exact or built[0].facts.get("disagrees"):
            advice = right_form(settings, reading)
            built[0].advice.update({f"{name}.wording": advice, f"{name}.agrees": advice})
        return built

    def _misdirected(self, settings: FormSettings, reading: Reading) -> list[str]:
        """The recipients that the form may not go to. A group's members may get what their group may."""
        to, message = listed(settings.to or "*"), self._message
        wrong = {who for who in message.to if not self._directory.includes(to, who, reading)}
        copies = [*to, *listed(settings.copies)]
        others = set(message.recipients) - set(message.to) if message.cc or message.bcc else set()
        wrong |= {who for who in others if not self._directory.includes(copies, who, reading)}
        if wrong:
            self._builder.note(f"It goes to {' or '.join(to)}.")
        return sorted(wrong)

    def _identity(self, settings: FormSettings, reading: Reading) -> str:
        keys = [" ".join(phrase_of(record.key)) for record in reading.named.values()]
        by_recipient = settings.once == "each recipient" or not any(keys)
        # A draft does not use up the one message that may be sent.
        draft = ["a draft"] if self._call.tool in self._service.drafts else []
        return " | ".join([*keys, *(sorted(self._message.to) if by_recipient else ()), *draft])

    def _was_sent(self, settings: FormSettings, reading: Reading) -> bool:
        """Whether the server already holds this form for these records, from before the ledger or from a colleague."""
        world, name = self._systems.world, reading.use.name
        first = next((record for record in reading.named.values() if record.key), None)
        for phrase in first.names if first else [template_of(text).search_phrase for text in settings.texts]:
            for post in self._service.posts(world, phrase, by_agent=True if self._service.medium == "mail" else None):
                is_old = settings.days and post.at and post.at < world.now - timedelta(settings.days)
                if not is_old and self._is_same_form(post, settings, reading):
                    self._builder.note(f"`{name}` is already there, as {self._service.medium} {post.id}.")
                    return True
        return False

    def _is_same_form(self, post: Post, settings: FormSettings, reading: Reading) -> bool:
        went_to = {f"#{post.channel}"} if post.channel else _addresses_in(post)
        by_recipient = settings.once == "each recipient" or not any(each.key for each in reading.named.values())
        if by_recipient and went_to.isdisjoint(self._message.to):
            return False
        uses = (
            use for use in uses_in(self._company.forms, post.subject, post.text or "") if use.name == reading.use.name
        )
        others = (
            each for use in uses for each in self._readings(use, post.subject, post.text or "", " ".join(went_to))
        )
        return any(_keys_of(other) == _keys_of(reading) for other in others)


def _keys_of(reading: Reading) -> list[tuple[str, ...]]:
    return [phrase_of(record.key) for record in reading.named.values()]


def _addresses_in(post: Post) -> set[str]:
    with suppress(Unclear):
        return addresses(post.to)
    return set()
