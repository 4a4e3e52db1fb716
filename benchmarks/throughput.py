"""Calls a second on one ledger, from 1, 2 and 4 processes. A call is a durable permit and a durable outcome.

    python benchmarks/throughput.py [--seconds 5] [--rounds 3]

It starts a private PostgreSQL, as the tests do, and also measures SQLite.
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from stopgo import Gate
from stopgo.ledger.store import Ledger

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from postgres_support import Cluster, why_not
from support import forbid, schema, write_policy

PROCESSES = (1, 2, 4)
ACTIONS = """
    @action
    class Pay:
        to: str
        amount: int
        spent: int = running_total("amount", by="to", per="day")

    @route("pay")
    def pay(to, amount) -> Pay:
        return Pay(to, amount)
"""


def work(policy, state, to, seconds, start, results):
    run = Gate(policy, state=state).run()
    run.decide("pay", {"to": "warm-up", "amount": 1})
    start.wait()
    permitted, stopped, end = 0, 0, time.monotonic() + seconds
    while time.monotonic() < end:
        decision = run.decide("pay", {"to": to, "amount": 1})
        if decision.permitted:
            run.finish(decision, "paid")
        permitted, stopped = permitted + decision.permitted, stopped + (not decision.permitted)
    results.put((permitted, stopped))


def measure(policy, state, processes, shared, seconds):
    context = multiprocessing.get_context("spawn")
    start, results = context.Barrier(processes), context.Queue()
    jobs = [(policy, state, "all" if shared else str(n), seconds, start, results) for n in range(processes)]
    workers = [context.Process(target=work, args=job, daemon=True) for job in jobs]
    for worker in workers:
        worker.start()
    permitted, stopped = map(sum, zip(*(results.get(timeout=seconds + 120) for _ in workers), strict=True))
    for worker in workers:
        worker.join()
    ledger = Ledger.open(state)
    if ledger.db.row("SELECT sum(count) FROM sums")[0] != permitted + processes:
        sys.exit("The ceiling's total is not the number of permits.")
    ledger.db.close()
    return permitted / seconds, stopped


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if why := why_not():
        sys.exit(f"This {why}.")
    rates, stops = defaultdict(list), defaultdict(int)
    with tempfile.TemporaryDirectory() as scratch, Cluster() as server:
        os.environ["STOPGO_LOCAL"] = scratch
        rules, tools = (
            forbid("cap", "Pay", "context.spent > 1000000000"),
            {"pay": schema(to="string", amount="integer")},
        )
        policy = write_policy(Path(scratch, "policy"), rules, actions=ACTIONS, tools=tools)
        states = {"SQLite": lambda: tempfile.mkdtemp(dir=scratch), "PostgreSQL": server.new_database}
        rows = [(store, shared) for store in states for shared in (False, True)]
        for _ in range(args.rounds):
            for store, shared in rows:
                for processes in PROCESSES:
                    rate, stopped = measure(policy, states[store](), processes, shared, args.seconds)
                    rates[store, shared, processes].append(rate)
                    stops[store, shared] += stopped
    print("| Database | Ceiling | 1 process | 2 | 4 | Calls stopped |\n|---|---|---|---|---|---|")
    for store, shared in rows:
        cells = " | ".join(f"{statistics.median(rates[store, shared, n]):,.0f}" for n in PROCESSES)
        print(f"| {store} | {'one key for all' if shared else 'a key each'} | {cells} | {stops[store, shared]} |")


if __name__ == "__main__":
    main()
