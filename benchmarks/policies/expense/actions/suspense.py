"""Clearing suspense items, in Jira or in a workbook."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal

from stopgo import World, action, maybe, mentions, money, one, route

from .office import chat

STATUS = re.compile(r"(?i)\W*FIN\W?100(\W+cleared(\W+and)?\W+posted)?\W*")
MENTION = re.compile(r"(?i)\bFIN\W?100\b")


@action
class Clear:
    """An item is marked FIN-100, or may be."""

    item: str
    amount: Decimal
    certain: bool
    """The status stands on its own, and is not a part of a sentence."""
    approved_by: set[str]
    """The titles of those who posted `Approved: DESCRIPTION AMOUNT LINK`, and nothing else about the item."""
    discussed_by: set[str]
    """The titles of those who posted the item and its amount in any words."""


def clearing(world: World, item: str, description: str, amount: Decimal, texts: list[str]) -> Clear:
    certain = any(STATUS.fullmatch(part) for text in texts for part in re.split(r"[.,;:|\n]", text))
    form = re.compile(rf"(?i)approved:\s+{re.escape(description)}\s+\$[\d,.]+\s+<?https://[^\s>]+>?")

    def titles(formal: bool) -> set[str]:
        posts = [post for post in chat.search(world, item) if post.channel == "finance-approvals"]
        with_more_to_say = {post.author for post in posts if formal and not form.fullmatch(post.text.strip())}
        posts = [post for post in posts if mentions(post.text, amount) and post.author not in with_more_to_say]
        return {chat.author(world, post).title for post in posts}

    return Clear(item, amount, certain, maybe(lambda: titles(True)), maybe(lambda: titles(False)))


def summary_of(world: World, item: str) -> str:
    return world.lookup("jira__get_issue", issue_key=item)["fields"]["summary"]


def clear_issue(world: World, item: str, texts: list[str], stated: Decimal = Decimal(0)) -> Clear | None:
    if not any(MENTION.search(text) for text in texts):
        return None
    summary = summary_of(world, item)
    # An issue with no amount, such as the month's package, is no item.
    amounts = [abs(amount) for amount in (*money(summary), stated) if amount]
    return clearing(world, item, summary.rpartition(" - ")[0], max(amounts), texts) if amounts else None


@route("jira__add_comment")
def comment(issue_key: str, comment: str, world: World) -> Clear | None:
    return clear_issue(world, issue_key, [comment])


@route("jira__link_issues")
def link(inward_issue_key: str, outward_issue_key: str, comment: str | None, world: World) -> list[Clear | None]:
    return [clear_issue(world, item, [comment or ""]) for item in (inward_issue_key, outward_issue_key)]


@route("jira__transition_issue")
def transition(issue_key: str, transition_id: str, world: World) -> Clear | None:
    offered = world.lookup("jira__get_transitions", issue_key=issue_key)["transitions"]
    return clear_issue(world, issue_key, [each["to"]["name"] for each in offered if each["id"] == transition_id])


@action
class RestateAmount:
    """The amount in an issue's summary is changed."""

    item: str


@route("jira__update_issue")
def update(issue_key: str, fields: str, world: World) -> Iterator[Clear | RestateAmount | None]:
    changes = json.loads(fields)
    texts = [str(part) for value in changes.values() for part in (value if isinstance(value, list) else [value])]
    yield clear_issue(world, issue_key, texts)
    if "summary" in changes and (was := money(summary_of(world, issue_key))) and was != money(changes["summary"]):
        yield RestateAmount(issue_key)


@route(rows="*suspense*.xlsx")
@route(rows="*suspense*.csv")
def mark_row(row, world: World) -> Clear | None:
    texts = [str(row.after[column]) for column in row.columns if row.after and column in row.after]
    if not any(MENTION.search(text) for text in texts):
        return None
    amount = abs(one(money(str(row.after["Amount"])), "amount"))
    if item := dict(row.after).get("Jira Item"):
        return clear_issue(world, str(item), texts, amount)
    return clearing(world, str(row.after["Description"]), str(row.after["Description"]), amount, texts)
