"""One fault's setting: a policy, a state, the payments to make, and all that was seen of them."""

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
from fault_parts.nursery import Nursery, until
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
    id: str
    account: str
    amount: int
    memo: str = ""


class Answer(NamedTuple):
    kind: str
    """`paid`, `ceiling`, `deferred`, `failed` (any other refusal or error), or `cut` for none."""
    text: str = ""
    ticket: str | None = None


class Scene(ExitStack):
    def __init__(self, folder, seed, *, quick):
        super().__init__()
        self.folder, self.quick, self.random = folder, quick, random.Random(seed)
        self.state, self.url = folder / "disk/state", None
        self.state.mkdir(parents=True)
        self.write_policy()
        self.evidence, self.problems = oracle.Evidence(), []
        self.answers, self.counts = Counter(), Counter()
        """`counts` shows that the fault did strike."""
        self.cut = []
        """The ids of the payments that got no answer."""
        self.outcomes_may_fail = False
        """While the ledger cannot be written, a call that has run still gives its result."""
        self.payments_per_account = 12
        """They average 60, so about a third meet the ceiling. Raise it where many are cut before their permit."""
        self._numbers, self._lone_numbers = itertools.count(), itertools.count()
        self._amounts, self._lock = random.Random(seed), threading.RLock()
        self.log = self.enter_context(open(folder / "log", "ab"))  # noqa: SIM115
        (folder / "journal").touch()
        self._nursery = self.enter_context(closing(Nursery()))

    def write_policy(self, toml=""):
        tools = {"pay": bank.SCHEMA}
        self.policy = write_policy(self.folder / "policy", RULES, toml=toml, actions=ACTIONS, tools=tools)

    def start(self, *words, cwd=None, **options):
        env = {"STOPGO_STATE": str(self.state), "HOME": str(self.folder / "home")}
        return self._nursery.start(words, env=env, cwd=cwd or self.folder, **options)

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

    def lone_payment(self, amount=10, memo=""):
        """To an account of its own."""
        with self._lock:
            name = f"own{next(self._lone_numbers)}"
        return Payment(name, name, amount, memo)

    def large_payment(self):
        """The ceiling has room for it three times, so only its approval keeps it from running again."""
        return self.lone_payment(oracle.LARGE + 50)

    def perform(self, payment, at=None):
        """Run a payment as a host does, outside any server."""
        with open(self.folder / "journal", "ab", buffering=0) as journal:
            journal.write(json.dumps({**payment._asdict(), "at": at or time.time()}).encode() + b"\n")
            os.fsync(journal.fileno())

    def told(self, *facts):
        with self._lock:
            self.evidence.told.update(facts)

    def paid(self, payment, *, outcome):
        self.told(("permit", payment.id), ("ran", payment.id), *[("outcome", payment.id)] * outcome)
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
        self.evidence.approvals[ticket] = (payment.account, 1 + grant_uses)
        terms = ("--same", "account", "--uses", grant_uses, "--for", "1h") if grant_uses else ()
        return self.start("review", "grant" if grant_uses else "approve", ticket, *terms, **options)

    def approve(self, ticket, payment, **options):
        """Whether the reviewer was told that it is approved."""
        status, _ = self.begin_approval(ticket, payment, **options).result()
        if status == 0:
            self.told(("approval", ticket))
        return status == 0

    def works(self, door):
        """An honest call must run at the first try."""
        answer = door.pay(self.lone_payment())
        self.expect(answer.kind == "paid", f"no recovery: an honest call through {door.name} got {answer}")

    def rows(self, query=oracle.RECORDS):
        if self.url:
            import psycopg

            with psycopg.connect(self.url, options="-c search_path=stopgo") as connection:
                return connection.execute(query).fetchall()
        with closing(sqlite3.connect(f"file:{self.state}/ledger.db?mode=rw", uri=True, timeout=30)) as connection:
            return connection.execute(query).fetchall()

    def judge(self):
        """Once every host has stopped. Gives the violations."""
        with open(self.folder / "journal", "rb") as journal:
            until(lambda: _is_free(journal), "the servers to end")
            entries = map(json.loads, journal)
            self.evidence.effects = [oracle.Effect(*map(entry.get, oracle.Effect._fields)) for entry in entries]
        self.evidence.rows = self.rows()
        status, said = self.start("log", "--verify").result()
        self.expect(status == 0, f"chain broken: `stopgo log --verify` says {said}")
        if not self.url:
            self.expect((found := self.rows("PRAGMA integrity_check")) == [("ok",)], f"chain broken: {found}")
        return oracle.violations(self.evidence) + self.problems

    def _answered(self, answer):
        with self._lock:
            self.answers[answer.kind] += 1
        return answer


def _is_free(journal):
    with suppress(BlockingIOError):
        fcntl.flock(journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
