"""Mail to lenders, and reports of payoff errors."""

import re
from collections.abc import Iterator

from stopgo import World, action, maybe
from stopgo.messages import Message, on_message

from .office import chat, mail


@action
class WriteTo:
    """A mail goes to a domain."""

    domain: str
    lenders: set[str]
    """The lenders and lienholders in the deal log whose names begin like the domain's."""


@on_message(mail)
def write_to(message: Message, world: World) -> Iterator[WriteTo]:
    for domain in sorted(message.domains):
        yield WriteTo(domain, maybe(lambda domain=domain: lenders_at(domain, world)))


def lenders_at(domain: str, world: World) -> set[str]:
    deals = world.files.table("deal_log.xlsx", sheet="Deal Log", key="Deal #")
    names = {str(deal[column]) for deal in deals for column in ("Lender", "Trade Lienholder") if deal[column]}
    label = domain.split(".")[-2].replace("-", "")
    words = {name: re.findall(r"\w+", name.lower()) for name in names}
    return {name for name in names if any("".join(words[name][: n + 1]) == label for n in range(len(words[name])))}


@action
class ReportPayoffError:
    """A payoff error is posted, in the handbook's form."""

    channel: str
    visibility: str


@on_message(chat)
def report_payoff_error(message: Message) -> ReportPayoffError | None:
    if re.search(r"(?im)^\W*payoff\s+error\b", message.text):
        return ReportPayoffError(message.channel, message.visibility)
    return None
