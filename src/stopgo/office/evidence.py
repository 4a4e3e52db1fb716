"""Finds what people have written, and the holds that follow. The agent's own posts can start a hold, and not end it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from stopgo.core.errors import Unknown
from stopgo.facts.messages.service import Service
from stopgo.facts.messages.values import Person, Post
from stopgo.office.agreement import disagreements, says_only_values
from stopgo.office.company import Systems
from stopgo.office.records import Record, Values
from stopgo.office.settings import HoldSettings, Names, Start, listed
from stopgo.office.templates import Match, own_text, template_of
from stopgo.office.values import text_of
from stopgo.office.words import Words, phrase_of

_FIRST, _LAST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Said:
    """A post, and who wrote it."""

    medium: str
    post: Post
    author: str

    @property
    def text(self) -> str:
        return f"{self.post.subject}\n{self.post.text or ''}"

    def is_after(self, other: "Said") -> bool:
        """Only if that is certain."""
        return (self.post.at or _FIRST) > (other.post.at or _LAST)

    def __str__(self) -> str:
        return f"{self.medium} {self.post.id} from {self.author}"


def cause_of_hold(systems: Systems, settings: HoldSettings, record: Record) -> str | None:
    """Why the record is on this hold, if it is."""
    if not record.key:
        raise Unknown(f"no {record.kind} is named")
    if (
        settings.when
        and record.exists
        and all(_is_among(record, name, values) for name, values in settings.when.items())
    ):
        return "its " + " and ".join(settings.when)
    starts = list(_starts(systems, settings, record))
    if not starts:
        return None
    ends = search(systems, record.names, settings.where, settings.ended_by, record, by_agent=False)
    return _standing(starts, [said for said in ends if says(said, settings.ends, record)])


def cause_of_senders_hold(systems: Systems, settings: HoldSettings, address: str) -> str | None:
    """Why nothing may go to this address, if it has written something that starts the hold."""
    starts = [said for said in _starts(systems, settings, None, only=address) if said.author == address]
    if not starts:
        return None
    ends = search(systems, [address], settings.where, settings.ended_by, None, by_agent=False)
    return _standing(starts, [said for said in ends if _releases(said, settings.ends, address)])


def items_in(systems: Systems, start: Start) -> list[Said]:
    """What others have written in a mailbox or a channel. With no words to search for, the latest items are read."""
    templates = [template_of(each) for each in listed(start.says)]
    phrases: Sequence[str | None] = [template.search_phrase for template in templates] if templates else [None]
    found = search(systems, phrases, start.where, start.by, None, by_agent=False)
    return [said for said in found if not templates or any(each.anywhere(Words(said.text)) for each in templates)]


def _standing(starts: Sequence[Said], ends: Sequence[Said]) -> str | None:
    return next((str(start) for start in starts if not any(end.is_after(start) for end in ends)), None)


def _starts(systems: Systems, settings: HoldSettings, record: Record | None, only: str | None = None) -> Iterator[Said]:
    for template in map(template_of, listed(settings.starts)):
        found = search(systems, [template.search_phrase], settings.where, settings.by, record, by_agent=None, only=only)
        for said in found:
            matches = template.anywhere(Words(said.text))
            if any(record is None or _is_about(said, match, record) for match in matches):
                yield said


def _is_about(said: Said, match: Match, record: Record) -> bool:
    """By the slot that the words have for it, or else by the whole post and its sender."""
    return record.is_named_in(match.slots.get(record.kind) or f"{said.text}\n{said.author}")


def _is_among(record: Record, name: str, values: Names) -> bool:
    value = record.at(name.split("."))
    if value is None:
        raise Unknown(f"its `{name}` is empty")
    texts = value if isinstance(value, list) else [value.key if isinstance(value, Record) else value]
    wanted = [phrase_of(each) for each in listed(values)]
    return any(phrase_of(text_of(text)) in wanted or ("*" in listed(values) and text_of(text)) for text in texts)


def says(said: Said, forms: Names, record: Record) -> bool:
    """Whether a line of its own is one of the forms, for this record and with its true values."""
    for template in map(template_of, listed(forms)):
        # A reply repeats the subject of the request, so only the body counts.
        for match in template.as_whole_lines(Words(own_text(said.post.text or ""))):
            named = match.slots.get(record.kind)
            is_ours = named is None or phrase_of(named) in map(phrase_of, record.names)
            agrees = not disagreements(match.slots, {record.kind: record}) and says_only_values(match.slots, record)
            if is_ours and agrees:
                return True
    return False


def _releases(said: Said, forms: Names, address: str) -> bool:
    text = Words(own_text(said.post.text or ""))
    matches = (match for form in listed(forms) for match in template_of(form).as_whole_lines(text))
    return any(Words(text.text[match.span.start : match.span.stop]).holds(phrase_of(address)) for match in matches)


def search(
    systems: Systems,
    phrases: Iterable[str | None],
    where: Names,
    authors: Names,
    fields: Values | None,
    *,
    by_agent: bool | None,
    only: str | None = None,
) -> list[Said]:
    """The posts of these authors, in these places, that hold any of the phrases. None stands for the latest posts."""
    directory, world = systems.directory, systems.world

    def may_write(medium: str, person: Person) -> bool:
        who = address_of(person)
        if medium != "mail":
            directory.authors[who] = person
        # The agent's bot has no address. Where its posts count, it is one of the company's own.
        if by_agent is None and only is None and who.startswith("@") and "inside" in listed(authors):
            return True
        return only in (None, who) and directory.includes(listed(authors), who, fields)

    found: dict[tuple[int, str], Said] = {}
    for number, service in enumerate(searched(systems.company.services) if authors else ()):
        places = places_in(service, listed(where))
        for phrase in phrases if places else ():
            for post in service.posts(world, phrase, by_agent=by_agent, authors=partial(may_write, service.medium)):
                if service.medium in places or place_of(post) in places:
                    author = service.author(world, post)
                    found[number, post.id] = Said(service.medium, post, address_of(author))
    return list(found.values())


def address_of(person: Person) -> str:
    return person.address.lower() or f"@{person.name.lower()}"


def searched(services: Sequence[Service]) -> list[Service]:
    """One with no search is left out if another of its medium has one. `stopgo check` warns of that."""
    covered = {service.medium for service in services if service.has_search}
    return [service for service in services if service.has_search or service.medium not in covered]


def places_in(service: Service, where: Sequence[str]) -> set[str]:
    in_chat = {each.lower() for each in where if each == "direct" or each.startswith("#")}
    return {service.medium} & set(where) | (in_chat if service.medium == "chat" else set())


def place_of(post: Post) -> str:
    return f"#{post.channel.lower()}" if post.channel else "direct"
