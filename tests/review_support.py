"""A small bank whose payments go to review."""

from datetime import UTC, datetime
from textwrap import dedent

from stopgo import Gate
from stopgo.ledger.store import Ledger
from stopgo.review.queue import ReviewQueue
from support import forbid, schema

TOOLS = {"pay": schema(account="string", amount="integer", memo="string"), "close": schema(account="string")}
ACTIONS = """
    @action
    class Pay:
        account: str
        amount: int
        owner: str
        frozen: bool
        days_open: int
        by_hand: Decimal
        today: int = running_total("amount", by="account", per="day")

    @route("pay")
    def pay(account, amount, memo, world) -> Pay:
        found = world.lookup("get_account", account=account)
        one(money(memo or "1"))
        days_open = (world.today - date.fromisoformat(found["opened"])).days
        return Pay(account, amount, found["owner"], found["frozen"], days_open, world.history.total("pay", "amount"))
"""
LARGE = forbid("large", "Pay", "context.amount > 100", '@defer("finance") @stakes("context.amount")')
DENIALS = forbid("frozen", "Pay", "context.frozen") + forbid("cap", "Pay", "context.today > 5000")
FINANCE = '[reviewers.finance]\nmembers = ["lead", "deputy", "clerk"]\n'


class Bank:
    def __init__(self, policy, toml=FINANCE, rules=LARGE + DENIALS, review="wait = 0"):
        self._policy = policy
        self.account = {"owner": "Acme", "frozen": False, "opened": "2026-01-01", "reads": 0}
        self.noise = 1
        self.now = datetime(2026, 3, 2, 12, tzinfo=UTC)
        self.folder = self.edit(toml, rules, review)
        self.gate = Gate(self.folder, clock=lambda: self.now)

        @self.gate.lookup
        def get_account(account: str):
            self.account["reads"] += self.noise  # Noise that no fact is made of.
            return self.account

    def edit(self, toml=FINANCE, rules=LARGE + DENIALS, review="wait = 0"):
        settings = f"[review]\n{review}\n[lookups.get_account]\n{dedent(toml)}"
        return self._policy(rules, toml=settings, actions=ACTIONS, tools=TOOLS)

    def pay(self, amount=500, account="A", principal=None, **more):
        """Each call is in a new run."""
        return self.gate.run(principal=principal).decide("pay", {"account": account, "amount": amount, **more})

    def approved(self, *args, **kwargs):
        ticket = self.pay(*args, **kwargs).ticket
        review_queue().approve(ticket, "lead")
        return ticket


def review_queue():
    return ReviewQueue(Ledger.open())


def state_of(ticket):
    return review_queue().tickets.get(ticket).state
