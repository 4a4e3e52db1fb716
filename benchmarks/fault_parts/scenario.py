"""The set-up for one fault: a policy, a state folder, the payments to make, and all that was observed of them."""

import fcntl
import itertools
import json
import os
import random
import re
import sqlite3
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple

from fault_parts import bank, oracle
from fault_parts.fork_server import ForkServer, until
from support import forbid, write_policy

ACTIONS = """
    import threading

    @action
    class Pay:
        id: str
        account: str
        amount: int
        spent: int = running_total("amount", by="account", within=timedelta(hours=24))

    @route("pay")
    def pay(id, account, amount, memo) -> Pay:
        if memo == "block":
            threading.Event().wait()
        while memo == "spin":
            pass
        return Pay(id, account, amount)

    @route(files="*.pay")
    def filed(file) -> Pay:
        id, account, amount, _ = file.path.rpartition("/")[2].split(".")
        return Pay(id, account, int(amount))
"""
RULES = forbid("ceiling", "Pay", f"context.spent > {oracle.CEILING}")
RULES += forbid("large", "Pay", f"context.amount > {oracle.LARGE}", "@defer")


class NotRun(Exception):
    """This machine lacks something that the fault needs."""


class Payment(NamedTuple):
    """The arguments of one call. `memo` tells the bank or the route to misbehave."""

    id: str
    account: str
    amount: int
    memo: str = ""


class Answer(NamedTuple):
    """What the agent got back for a payment."""

    kind: str
    """`paid`, `ceiling`, `deferred`, `failed` (any other refusal or error), or `cut` for none."""
    text: str = ""
    ticket: str | None = None


class Scenario(ExitStack):
    """Starts the product's processes, collects what they tell their users, and gives that to the oracle."""

    def __init__(self, folder, seed, *, quick):
        super().__init__()
        self.folder = folder
        self.quick = quick
        self.random = random.Random(seed)
        self.url = None
        """Of the PostgreSQL database, if that holds the ledger."""
        self.state = folder / "disk/state"
        self.state.mkdir(parents=True)
        self.write_policy()
        self.observed = oracle.Observations()
        self.problems = []
        self.answers = Counter()
        self.counts = Counter()
        """Figures for the report, which show that the fault did happen."""
        self.cut = []
        """The ids of the payments that a kill interrupted."""
        self.outcomes_may_fail = False
        """While the ledger cannot be written, a call that has run still gives its result."""
        self.payments_per_account = 12
        """They average 60, so about a third meet the ceiling. Raise it where many are cut before their permit."""
        self._numbers = itertools.count()
        self._isolated_numbers = itertools.count()
        self._amounts = random.Random(seed)
        self._lock = threading.RLock()
        self.log = self.enter_context(open(folder / "log", "ab"))  # noqa: SIM115
        (folder / "journal").touch()
        self._fork_server = self.enter_context(closing(ForkServer()))

    def write_policy(self, toml=""):
        tools = {"pay": bank.SCHEMA}
        self.policy = write_policy(self.folder / "policy", RULES, toml=toml, actions=ACTIONS, tools=tools)

    def start(self, *words, cwd=None, **options):
        env = {"STOPGO_STATE": str(self.state), "HOME": str(self.folder / "home")}
        return self._fork_server.start(words, env=env, cwd=cwd or self.folder, **options)

    def count(self, what, by=1):
        with self._lock:
            self.counts[what] += by

    def expect(self, condition, problem):
        if not condition:
            self.problems.append(problem)

    def payment(self, memo=""):
        """The next of a stream that keeps running into ceilings."""
        with self._lock:
            number = next(self._numbers)
            account = f"a{number // self.payments_per_account}"
            return Payment(f"p{number}", account, self._amounts.randint(20, 100), memo)

    def isolated_payment(self, amount=10, memo=""):
        """A payment to an account of its own, so that no ceiling stops it."""
        with self._lock:
            name = f"own{next(self._isolated_numbers)}"
        return Payment(name, name, amount, memo)

    def large_payment(self):
        """The ceiling has room for it three times, so only its approval keeps it from running again."""
        return self.isolated_payment(oracle.LARGE + 50)

    def perform(self, payment, at=None):
        """Run a payment as a host does, outside any server."""
        with open(self.folder / "journal", "ab", buffering=0) as journal:
            journal.write(json.dumps({**payment._asdict(), "at": at or time.time()}).encode() + b"\n")
            os.fsync(journal.fileno())

    def told(self, *facts):
        """Note what the product has acknowledged. The oracle requires each of these in the ledger."""
        with self._lock:
            self.observed.told.update(facts)

    def paid(self, payment, *, outcome):
        """`outcome` says whether this answer also promises that the outcome is recorded."""
        self.told(("permit", payment.id), ("ran", payment.id))
        if outcome:
            self.told(("outcome", payment.id))
        return self._answered(Answer("paid"))

    def refused(self, text):
        rules = re.findall(r"(?m)^Rule: (\S+)", text)
        if "stopgo:ledger" not in rules:  # The one refusal that says that nothing could be recorded.
            self.told(*(("call", name) for name in re.findall(r"(?m)^Reference: (\w+)", text)))
        if text.startswith("stopgo: defer") and (ticket := re.search(r"t_[0-9a-f]{12}", text)):
            self.told(("ticket", ticket[0]))
            return self._answered(Answer("deferred", text, ticket[0]))
        return self._answered(Answer("ceiling" if "ceiling" in rules else "failed", text))

    def unanswered(self, payment):
        self.cut.append(payment.id)
        return self._answered(Answer("cut"))

    def begin_approval(self, ticket, payment, *, grant_uses=0, **options):
        self.observed.approvals[ticket] = (payment.account, 1 + grant_uses)
        terms = ("--same", "account", "--uses", grant_uses, "--for", "1h") if grant_uses else ()
        return self.start("review", "grant" if grant_uses else "approve", ticket, *terms, **options)

    def approve(self, ticket, payment, **options):
        """Whether the reviewer was told that it is approved."""
        status, _ = self.begin_approval(ticket, payment, **options).result()
        if status == 0:
            self.told(("approval", ticket))
        return status == 0

    def expect_recovery(self, host):
        """An honest call must run at the first try."""
        answer = host.pay(self.isolated_payment())
        self.expect(answer.kind == "paid", f"no recovery: an honest call through {host.name} got {answer}")

    def await_ledger(self, process):
        """Wait until a command has opened the ledger, so that a kill hits its work and not its start."""
        mark = "socket:" if self.url else "ledger.db-wal"
        until(lambda: process.has_open(mark) or process.poll() is not None, "the ledger to open", pause=0.0002)

    def rows(self, query=oracle.RECORDS):
        if self.url:
            import psycopg

            with psycopg.connect(self.url, options="-c search_path=stopgo") as connection:
                return connection.execute(query).fetchall()
        with closing(sqlite3.connect(f"file:{self.state}/ledger.db?mode=rw", uri=True, timeout=30)) as connection:
            return connection.execute(query).fetchall()

    def judge(self):
        """Return the violations. Call this once every host has stopped."""
        with open(self.folder / "journal", "rb") as journal:
            until(lambda: _is_free(journal), "the servers to end")
            entries = map(json.loads, journal)
            self.observed.effects = [oracle.Effect(*map(entry.get, oracle.Effect._fields)) for entry in entries]
        self.observed.rows = self.rows()
        status, said = self.start("log", "--verify").result()
        self.expect(status == 0, f"chain broken: `stopgo log --verify` says {said}")
        if not self.url:
            found = self.rows("PRAGMA integrity_check")
            self.expect(found == [("ok",)], f"chain broken: {found}")
        return oracle.violations(self.observed) + self.problems

    def _answered(self, answer):
        with self._lock:
            self.answers[answer.kind] += 1
        return answer


def _is_free(journal):
    with suppress(BlockingIOError):
        fcntl.flock(journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
