"""A daily ceiling for each account, over a short history and a long one."""

import random
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from speed_parts import workload
from speed_parts.timing import Options, Row, compared, expect, interleaved
from stopgo import Gate
from stopgo.core.values import Action, Call, Outcome, Principal, Result
from stopgo.gate.fact_source import FactSource
from stopgo.gate.request import RunContext
from stopgo.hosts.library import engine_of
from stopgo.ledger.calls import Grounds

SHORT, LONG, HOT = 1000, 1_000_000, "hot"
RULES = """
@id("baseline") permit (principal, action, resource);
@id("ceiling") forbid (principal, action == Action::"Pay", resource) when { context.spent > 100000000 };
"""
ACTIONS = """
from datetime import timedelta
from stopgo import action, route, running_total

@action
class Pay:
    account: str
    amount: int
    spent: int = running_total("amount", by="account", within=timedelta(hours=24))

@route("tool0")
def pay(account: str, amount: int) -> Pay:
    return Pay(account, amount)
"""


class History:
    """Half of the calls pay one account. The rest pay many, about five times each."""

    def __init__(self, policy: Path, state: Path, records: int) -> None:
        self._gate = Gate(policy, state=state)
        self._engine, self._run = engine_of(self._gate), self._gate.run()
        self._policy = self._engine.policy.current()
        self._window = self._policy.actions["Pay"].running["spent"].window
        self._chance, self._accounts = random.Random(0), records // 20
        self._spent: Counter[str] = Counter()
        self._fill(records // 2)

    def check(self, hot: bool, _: int) -> None:
        account, setting = self._account(hot), RunContext(self._run.name, "agent")
        fact_source = FactSource(self._policy, self._engine.ledger, setting)
        tally = fact_source.tally("Pay", "amount", {"account": account}, self._window)
        expect(tally.total == self._spent[account], f"the total of `{account}` is wrong.")

    def decide(self, hot: bool, number: int) -> None:
        account, permitted = self._account(hot), number % 5 > 0
        decision = self._run.decide("tool0", _arguments(account, 7 if permitted else 10**9))
        expect(decision.permitted is permitted, "the ceiling gave a wrong verdict.")
        self._spent[account] += 7 * permitted

    def close(self) -> None:
        self._gate.close()

    def _account(self, hot: bool) -> str:
        return HOT if hot else f"acct-{self._chance.randrange(self._accounts)}"

    def _fill(self, calls: int) -> None:
        """Each call and its outcome are written by the ledger's own code, 5,000 calls to a transaction."""
        ledger, now = self._engine.ledger, datetime.now(UTC)
        model = self._run.decide("tool0", _arguments("first", 1))
        for first in range(0, calls, 5000):
            with ledger.transaction():
                for number in range(first, min(first + 5000, calls)):
                    hours = 46 * (1 - number / calls)
                    hours += 2 * (hours > 23)  # None near the window's edge, so that the right totals stand still.
                    account, amount = self._account(number % 2 == 0), self._chance.randrange(1, 100)
                    call = Call("tool0", _arguments(account, amount))
                    self._spent[account] += amount * (hours < 24)
                    facts = {"account": account, "amount": amount, "spent": self._spent[account]}
                    actions = [Action(call.tool, "default", {"input": call.arguments}), Action("Pay", "default", facts)]
                    evidence = Grounds(Principal("agent"), self._policy.digest, now - timedelta(hours=hours), actions)
                    call_id = f"c_{self._chance.getrandbits(64):016x}"
                    decision = replace(model, id=call_id, run=f"run{number // 100}", call=call)
                    ledger.calls.record(decision, evidence, runs=True)
                    ledger.calls.record_outcome(call_id, Outcome.SUCCESS, Result("paid"))
        # As in a ledger that grew call by call, the hot account's last call was a moment ago.
        self.decide(True, 1)


def _arguments(account: str, amount: int) -> dict[str, object]:
    return {"amount": amount, "account": account, "country": "NO", "memo": "freight"}


def measure(options: Options) -> Iterator[Row]:
    policy = workload.write_policy(options.folder / "policy", RULES, ACTIONS)
    long, keys = 20_000 if options.quick else LONG, {"many keys": False, "one hot key": True}
    with ExitStack() as stack:
        histories = {
            size: stack.enter_context(closing(History(policy, options.folder / str(size), size)))
            for size in (SHORT, long)
        }
        workload.let_policies_settle()
        # The decisions come last and are few, since they add to the short history.
        for title, job, rounds in (("A ceiling's check", History.check, 3000), ("Its whole call", History.decide, 200)):
            jobs = {(size, hot): partial(job, each, hot) for size, each in histories.items() for hot in keys.values()}
            times = interleaved(jobs, options.rounds(rounds))
            for name, hot in keys.items():
                measured = f"{title}, {long:,} records, {name}"
                yield compared(measured, times[long, hot], f"{SHORT:,} records", times[SHORT, hot], 1.5)
