"""Who has signed for a record, in a post that names it or in reply to one. The agent's own posts never count."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from stopgo.core import jsonio
from stopgo.facts.messages.service import Service
from stopgo.facts.messages.values import Post
from stopgo.office.company import Systems
from stopgo.office.evidence import Said, address_of, place_of, places_in, says, search, searched
from stopgo.office.records import Record
from stopgo.office.settings import Names, SignoffSettings, listed
from stopgo.office.templates import is_quotation, template_of
from stopgo.office.words import Words, phrase_of

_AGENT = ""
"""Stands for the agent as an author."""
_GREETING = re.compile(r"(?i)(?:hi|hello|dear)(?: [\w.'-]+){0,3}[,:!]?")


@dataclass(frozen=True)
class Signoff:
    """What those who may sign have said of one record."""

    signed: list[str]
    refused: list[str]
    wrote: list[str]
    """Those who have written about it, and not in a prescribed form."""
    evidence: str
    """The same for the same record and posts, so that one review covers each step."""
    posts: Sequence[Said]


def signoff_of(systems: Systems, settings: SignoffSettings, record: Record) -> Signoff:
    requesters: set[str] = set()
    if settings.thread:
        posts, approvals, requesters = _in_threads(systems, settings, record)
    else:
        found = search(systems, record.names, settings.where, settings.by, record, by_agent=False)
        posts = [said for said in found if record.is_named_in(said.text)]
        approvals = [said for said in posts if says(said, settings.approves, record)]
    refusals = [said for said in posts if says(said, settings.refuses, record)]
    approvals = [said for said in approvals if said not in refusals]
    # The last word stands. Where the order is not known, a refusal does.
    doubts = [said for said in posts if said not in approvals and _rewords(said, settings.approves)]
    signed = {each.author for each in approvals if all(each.is_after(other) for other in (*refusals, *doubts))}
    refused = {each.author for each in refusals if not any(approval.is_after(each) for approval in approvals)}
    wrote = {each.author for each in posts if each not in approvals and each not in refusals}
    # An approval that later words have put in doubt is for a person to read.
    wrote |= {each.author for each in approvals if all(each.is_after(other) for other in refusals)} - signed
    digest = jsonio.digest(sorted([str(each), each.text] for each in posts))[:16]
    evidence = f"{record.kind} {record.key} {digest}"
    return Signoff(sorted(signed - requesters), sorted(refused), sorted(wrote - requesters), evidence, posts)


def head_count(authors: Collection[str]) -> int:
    """How many people these are at least. One who is known only by name may also be one of the addresses."""
    by_name = sum(author.startswith("@") for author in authors)
    return max(by_name, len(authors) - by_name)


def _in_threads(systems: Systems, settings: SignoffSettings, record: Record) -> tuple[list[Said], list[Said], set[str]]:
    """What those who may sign have written, the approvals among that, and who asked for them."""
    naming_forms = [form for form in listed(settings.approves) if record.kind in template_of(form).slots]
    posts: list[Said] = []
    approvals: list[Said] = []
    requests: list[Said] = []
    requesters: set[str] = set()
    for service, thread in _threads(systems, settings, record):
        first = thread[0]
        is_about_it = record.is_named_in(first.text)
        is_request = is_about_it and not _opens_with(first, settings.approves, record)
        # An edit could turn a reply into the answer to another question.
        is_clear = is_request and not service.is_rewritten(systems.world, first.post)
        for said in thread:
            is_clear = is_clear and not _names_another(systems, said.text, record)
            if said.author == _AGENT or not (is_about_it or record.is_named_in(said.text)):
                continue
            if not systems.directory.includes(listed(settings.by), said.author, record):
                continue
            posts.append(said)
            is_answer = is_clear and said.is_after(first) and _opens_with(said, settings.approves, record)
            if is_answer or _opens_with(said, naming_forms, record):
                approvals.append(said)
                requesters.update([first.author] if is_request else [])
        requests += [first] if is_request else []
    # Whoever asked first cannot sign by answering in someone else's thread.
    requesters.update(each.author for each in requests if not any(each.is_after(other) for other in requests))
    return posts, approvals, requesters


def _threads(systems: Systems, settings: SignoffSettings, record: Record) -> Iterator[tuple[Service, list[Said]]]:
    for service in searched(systems.company.services):
        places = places_in(service, listed(settings.where))
        found = (thread for name in record.names if places for thread in service.threads(systems.world, name))
        for thread in {(each[0].channel, each[0].id): each for each in found}.values():
            if service.medium in places or place_of(thread[0]) in places:
                yield service, [Said(service.medium, post, _author(systems, service, post)) for post in thread]


def _author(systems: Systems, service: Service, post: Post) -> str:
    if service.by_agent(systems.world, post):
        return _AGENT
    person = service.author(systems.world, post)
    if service.medium != "mail":
        systems.directory.authors[address_of(person)] = person
    return address_of(person)


def _opens_with(said: Said, forms: Names, record: Record) -> bool:
    """Only the first line after any greeting counts, since a reply may repeat the request with no mark of quotation."""
    lines = (line.strip() for line in (said.post.text or "").splitlines())
    opening = next((line for line in lines if line and not _GREETING.fullmatch(line)), "")
    return says(replace(said, post=replace(said.post, text=opening)), forms, record)


def _names_another(systems: Systems, text: str, record: Record) -> bool:
    named = [*systems.records.named_in(record.kind, text), *systems.records.keyed_in(record.kind, text)]
    return any(phrase_of(each.key) != phrase_of(record.key) for each in named)


def _rewords(said: Said, forms: Names) -> bool:
    """Whether the first words of a form stand among other words, as in `NOT APPROVED`, which may take it back."""
    lines = (said.post.text or "").splitlines()
    own = Words("\n".join(line for line in lines if not is_quotation(line)))
    return any(own.holds(template_of(form).runs[0]) for form in listed(forms))
