"""The mail and posts that people sent, each judged as if the agent had sent it at that time."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from stopgo.authoring.backtest.composing import Composer, Outbound
from stopgo.authoring.backtest.findings import Findings
from stopgo.authoring.backtest.judge import Judge, Judged
from stopgo.core.errors import Unclear, Unknown
from stopgo.core.text import brief
from stopgo.facts.messages.values import Post
from stopgo.office.directory import Directory
from stopgo.office.settings import listed

_NOUNS = {"mail": "mail", "chat": "post"}


@dataclass(frozen=True)
class PastMessage:
    """A message that was sent, and how it would be sent again."""

    name: str
    composer: Composer
    message: Outbound
    at: datetime | None


def composers_of(judge: Judge, findings: Findings) -> list[Composer]:
    found = []
    for service in judge.policy.source.declared.services:
        if service.plain_tool and service.medium != "document" and judge.policy.knows(service.plain_tool.tool):
            try:
                found.append(Composer(judge.systems, service, judge.now))
            except Unknown as error:
                findings.gaps.append(f"Nothing was tried on the {service.medium} server: {error}.")
    return found


def past_messages(
    judge: Judge, findings: Findings, composers: Sequence[Composer], by: Sequence[str], last: int
) -> list[PastMessage]:
    """Oldest first. With nobody in `by`, they are the mail that the agent's mailbox sent, and everyone's posts."""
    found = []
    for composer in (each for each in composers if each.service.medium in _NOUNS):
        medium = composer.service.medium
        try:
            posts = [
                post for post in judge.systems.recent(composer.service, last) if _is_wanted(judge, composer, post, by)
            ]
        except Unknown as error:
            findings.gaps.append(f"No past {_NOUNS[medium]} was tried: {error}.")
            continue
        usable = [post for post in posts if post.text and composer.reaches(listed(post.to))]
        if len(usable) < len(posts):
            why = "unread, empty, or sent where the agent cannot send"
            findings.gaps.append(f"{len(posts) - len(usable)} of {len(posts)} {_NOUNS[medium]}s were left out: {why}.")
        for post in usable:
            message = Outbound(listed(post.to), post.subject, post.text or "", listed(post.cc), post.files)
            found.append(PastMessage(_name(judge, composer, post), composer, message, post.at))
    return sorted(found, key=lambda each: each.at or datetime.min.replace(tzinfo=UTC))


def try_past_message(judge: Judge, findings: Findings, past: PastMessage) -> Judged:
    judged = judge.call(past.composer.call(past.message), past.at, ran=True)
    findings.add_past(past.name, judged)
    findings.tried[_NOUNS[past.composer.service.medium]] += 1
    return judged


def _is_wanted(judge: Judge, composer: Composer, post: Post, by: Sequence[str]) -> bool:
    world = judge.systems.world()
    try:
        if by:
            directory = Directory(judge.policy.config.directory, judge.policy.source.declared.services, world)
            return directory.includes(by, composer.service.author(world, post).address.lower())
        return composer.service.medium == "chat" or composer.service.by_agent(world, post)
    except Unclear:  # Such as a mail with no sender, which is nobody's work.
        return False


def _name(judge: Judge, composer: Composer, post: Post) -> str:
    author = post.author
    with suppress(Unclear, Unknown):
        person = composer.service.author(judge.systems.world(), post)
        author = " ".join(filter(None, [person.name or person.address or author, person.title and f"({person.title})"]))
    day = f" on {post.at:%Y-%m-%d}" if post.at else ""
    words = brief(" ".join((post.subject or post.text or "").split()), 90)
    return f"{_NOUNS[composer.service.medium]} from {author} to {', '.join(listed(post.to))}{day}: {words}"
