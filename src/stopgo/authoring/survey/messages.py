"""Reads the mail and chat servers: their channels, their people, and what their latest messages have in common."""

import glob
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from stopgo.authoring.survey.names import free_name, words_of
from stopgo.authoring.survey.values import Marker, Survey, Unread
from stopgo.authoring.systems import LiveSystems
from stopgo.core.errors import Unclear, Unknown
from stopgo.facts.messages.service import Service
from stopgo.facts.messages.values import Channel, Person, Post
from stopgo.office.directory import BUILT_IN
from stopgo.office.settings import DirectorySettings

T = TypeVar("T")

MAX_POSTS = 500
"""How many of each server's latest messages are read."""

# Anyone can get an address at these, so none of them is ever a company's own domain.
_PUBLIC_MAIL = re.compile(
    r"(?:gmail|googlemail|outlook|hotmail|live|msn|yahoo|ymail|icloud|aol|gmx|proton|protonmail|mail|email|yandex"
    r"|zoho|zohomail|fastmail|tutanota|tuta|qq|163|126|naver)\.(?:com?\.[a-z]{2}|[a-z]{2,3})"
    r"|me\.com|mac\.com|pm\.me|hey\.com|web\.de"
)
_ADDRESS = re.compile(r"[^\s<>@]+@[^\s<>@]+")
_LEAD_IN = re.compile(r"(?:<[@!#][^<>]*>|@[\w.-]+|:\w+:|\W)*")
_LABEL = re.compile(r"([^\W\d_](?:[^\W_]|[ &/'-](?![ -])){2,50}?)[*_ ]*(?:[:\]|\u2013\u2014]| - )")


def survey_servers(systems: LiveSystems) -> Survey:
    """What one server cannot give is noted, and the others are still read."""
    unread: list[Unread] = []

    def ask(service: Service, what: str, read: Callable[[], Iterable[T]]) -> list[T]:
        systems.refused.clear()
        try:
            return list(read())
        except (Unclear, Unknown) as error:
            cause = f"{str(error).rstrip('.')}."
            for tool in systems.refused:
                cause = f"`{tool}` may have a side effect. If it has none, set `side_effect = false` for that lookup."
            unread.append(Unread(f"the {service.medium} server's {what}", cause))
            return []

    channels: list[Channel] = []
    people: list[Person] = []
    accounts: list[str] = []
    posts: dict[str, list[Post]] = {"mail": [], "chat": []}
    services = [each for each in systems.policy.source.declared.services if each.medium in ("mail", "chat", "ticket")]
    if services:
        systems.start()
    for service in services:
        if service.medium != "mail":  # A mailbox's contacts are no directory: the agent can edit them.
            channels += ask(service, "channels", partial(service.channels, systems.world()))
            people += ask(service, "people", partial(service.people, systems.world()))
        if service.medium in posts:
            accounts += sorted(ask(service, "account", partial(service.accounts, systems.world())))
            posts[service.medium] += ask(service, "messages", partial(systems.recent, service, MAX_POSTS))
    people = _merged(people)
    inside, evidence = _inside(accounts, people)
    senders = Counter(found[0].lower() for post in posts["mail"] if (found := _ADDRESS.search(post.author)))
    outside = Counter(_domain(each) for each in senders.elements() if {each, _domain(each)}.isdisjoint(inside))
    return Survey(
        channels=tuple(each for each in channels if each.visibility != "direct"),
        people=tuple(people),
        directory=DirectorySettings(inside, list(dict.fromkeys(accounts)), _groups(people)),
        outside=dict(outside.most_common()),
        markers=tuple(_markers(posts["mail"], posts["chat"])),
        evidence={"inside": evidence} if inside else {},
        unread=tuple(unread),
    )


def _merged(people: Sequence[Person]) -> list[Person]:
    """One entry for each person, though several servers may list them."""
    by_identity: dict[str, Person] = {}
    for person in sorted(people, key=lambda each: not each.title):
        if identity := person.address.lower() or person.name:
            by_identity.setdefault(identity, person)
    return list(by_identity.values())


def _domain(address: str) -> str:
    return address.rpartition("@")[2].lower()


def _inside(accounts: Sequence[str], people: Sequence[Person]) -> tuple[list[str], str]:
    """A guest's domain must not count, so it is the mailbox's. If that is not the company's, it is most people's."""
    addresses = [each.lower() for each in accounts if "@" in each]
    staff = Counter(_domain(person.address) for person in people if "@" in person.address)
    # No list has every provider, so a domain that none of the listed people share is not trusted either.
    listed = {person.address.lower() for person in people} - set(addresses)
    colleagues = {_domain(each) for each in listed if "@" in each}
    domains = [each for each in map(_domain, addresses) if not _PUBLIC_MAIL.fullmatch(each)]
    domains = [each for each in domains if each in colleagues or not colleagues]
    own = [_domain(each) if _domain(each) in domains else each for each in addresses]
    usual = [each for each, count in staff.items() if 2 * count > staff.total() and not _PUBLIC_MAIL.fullmatch(each)]
    inside = list(dict.fromkeys(own if domains else [*usual, *own]))
    reasons = ["the agent's mailbox"] if own else []
    if staff:
        reasons.append(f"{sum(staff[each] for each in inside):,} of {staff.total():,} people's addresses")
    evidence = ", and ".join(reasons)
    if others := [each for each in staff if each not in inside]:
        evidence += f"; the others are at {', '.join(others)}"
    return inside, evidence


def title_of(person: Person) -> str:
    """As a member of a group."""
    return f"title:{glob.escape(' '.join(person.title.split()))}"


def _groups(people: Sequence[Person]) -> dict[str, list[str]]:
    titles = {title_of(person).lower(): person for person in reversed(people) if person.title.strip()}
    groups: dict[str, list[str]] = {}
    for _, person in sorted(titles.items()):
        groups[free_name([words_of(person.title)], {*BUILT_IN, *groups}, "group")] = [title_of(person)]
    return groups


def _markers(mails: Sequence[Post], posts: Sequence[Post]) -> Iterator[Marker]:
    starts = [("mail", mail.subject) for mail in mails]
    starts += [(f"#{post.channel}" if post.channel else "direct", post.text or "") for post in posts]
    places: dict[str, Counter[str]] = defaultdict(Counter)
    for place, text in starts:
        if label := _label_of(text):
            places[label][place] += 1
    for label, seen in sorted(places.items(), key=lambda pair: (-pair[1].total(), pair[0])):
        # Words that are not in capitals may be a greeting or a name, so they must recur more often.
        if seen.total() >= (2 if label.isupper() else 3):
            yield Marker(label, dict(seen.most_common()))


def _label_of(text: str) -> str:
    """As a form's marker is: words in capitals, or two or more words, before a colon or a dash. An id is none."""
    found = _LABEL.match(_LEAD_IN.sub("", text[:300], count=1))
    label = found[1].strip() if found else ""
    return label if (label.isupper() or " " in label) and not re.search(r"\d\d", label) else ""
