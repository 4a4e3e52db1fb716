"""Calls a second on one ledger, from 1, 2 and 4 processes. A call is a durable permit and a durable outcome.

    python benchmarks/throughput.py [--seconds 3] [--rounds 3] [--against PYTHON]

It starts a private PostgreSQL, as the tests do, and also measures SQLite. With `--against`, another installed stopgo
takes turns with this one on PostgreSQL.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

from stopgo import Gate
from stopgo.ledger.postgres.connection import Connection
from stopgo.ledger.store import Ledger

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from speed_parts.workload import let_policies_settle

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
# It uses only the public API, so that any release can run it.
WORKER = """
import sys, time
from stopgo import Gate

policy, state, to, seconds = sys.argv[1:]
run = Gate(policy, state=state).run()
run.decide("pay", {"to": "warm-up", "amount": 1})
print("ready", flush=True)
input()
permitted, stopped, end = 0, 0, time.monotonic() + float(seconds)
while time.monotonic() < end:
    decision = run.decide("pay", {"to": to, "amount": 1})
    if decision.permitted:
        run.finish(decision, "paid")
        permitted += 1
    else:
        stopped += 1
print(permitted, stopped)
"""


def measure(python, policy, state, processes, shared, seconds):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    keys = ["all" if shared else str(number) for number in range(processes)]
    workers = [subprocess.Popen([python, "-I", "-c", WORKER, policy, state, to, str(seconds)], **pipes) for to in keys]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        print(file=worker.stdin, flush=True)
    counts = [map(int, worker.communicate()[0].split()) for worker in workers]
    permitted, stopped = map(sum, zip(*counts, strict=True))
    with closing(Ledger.open(state).db) as database:
        if database.row("SELECT sum(count) FROM sums")[0] != permitted + processes:
            sys.exit("The ceiling's total is not the number of permits.")
    return permitted / seconds, stopped


def round_trips(policy, url):
    with closing(Gate(policy, state=url)) as gate:
        run = gate.run()
        for _ in range(2):
            run.finish(run.decide("pay", {"to": "a", "amount": 1}), "paid")
        with patch.object(Connection, "exchange", autospec=True, side_effect=Connection.exchange) as exchange:
            run.finish(run.decide("pay", {"to": "a", "amount": 1}), "paid")
    return exchange.call_count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--against", metavar="PYTHON", help="a Python that has another stopgo installed")
    args = parser.parse_args()
    if why := why_not():
        sys.exit(f"This {why}.")
    rates, stops = defaultdict(list), defaultdict(int)
    with tempfile.TemporaryDirectory() as scratch, Cluster() as server:
        os.environ["STOPGO_LOCAL"] = scratch
        rules = forbid("cap", "Pay", "context.spent > 1000000000")
        tools = {"pay": schema(to="string", amount="integer")}
        policy = write_policy(Path(scratch, "policy"), rules, actions=ACTIONS, tools=tools)
        let_policies_settle()
        sides = {
            "SQLite": (sys.executable, lambda: tempfile.mkdtemp(dir=scratch)),
            "PostgreSQL": (sys.executable, server.new_database),
        }
        if args.against:
            sides["PostgreSQL, the other stopgo"] = (args.against, server.new_database)
        for _ in range(args.rounds):
            for shared in (False, True):
                for processes in PROCESSES:
                    for side, (python, new_state) in sides.items():
                        rate, stopped = measure(python, policy, new_state(), processes, shared, args.seconds)
                        rates[side, shared, processes].append(rate)
                        stops[side, shared] += stopped
        trips = round_trips(policy, server.new_database())
    median = {key: statistics.median(each) for key, each in rates.items()}
    print("| Database | Ceiling | 1 process | 2 | 4 | Calls stopped |\n|---|---|---|---|---|---|")
    for shared in (False, True):
        ceiling = "one key for all" if shared else "a key each"
        for side in sides:
            cells = " | ".join(f"{median[side, shared, count]:,.0f}" for count in PROCESSES)
            print(f"| {side} | {ceiling} | {cells} | {stops[side, shared]} |")
        if args.against:
            ours, theirs = list(sides)[1:]
            cells = " | ".join(
                f"{median[ours, shared, count] / median[theirs, shared, count]:.2f}" for count in PROCESSES
            )
            print(f"| Ratio | {ceiling} | {cells} | |")
    print(f"\nRound trips to PostgreSQL for one call and its outcome: {trips}")


if __name__ == "__main__":
    main()
