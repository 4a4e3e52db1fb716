"""A decision that is on disk when it returns, beside one row appended to SQLite with the same settings."""

import json
import sqlite3
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from speed_parts import workload
from speed_parts.commits import timed_commits
from speed_parts.timing import Options, Row, compared, expect, interleaved
from stopgo import Gate, Run

THREADS = 16
_BARE = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
CREATE TABLE log (n INTEGER PRIMARY KEY, body TEXT);
"""


def measure(options: Options) -> Iterator[Row]:
    rules, rounds = workload.rules(100), options.rounds(5000)
    policy = workload.write_policy(options.folder / "policy", workload.cedar(rules))
    calls = workload.samples(rules, 1000, rounds)
    workload.let_policies_settle()

    def decide(run: Run, number: int) -> None:
        tool, arguments, permitted = calls[number]
        expect(run.decide(tool, arguments).permitted is permitted, "stopgo gave a wrong verdict.")

    with (
        closing(Gate(policy, state=options.folder / "alone")) as gate,
        closing(sqlite3.connect(options.folder / "bare.db", isolation_level=None)) as bare,
    ):
        bare.executescript(_BARE)
        run = gate.run()
        jobs = {
            "ours": lambda number: decide(run, number),
            "bare": lambda number: bare.execute("INSERT INTO log (body) VALUES (?)", [json.dumps(calls[number][:2])]),
        }
        times = interleaved(jobs, rounds)
    yield compared("Durable decision", times["ours"], "bare append", times["bare"], 2)

    with timed_commits() as commits, closing(Gate(policy, state=options.folder / "together")) as gate:
        runs = [gate.run() for _ in range(THREADS)]
        commits.clear()
        began = time.perf_counter()
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(lambda number: decide(runs[number % THREADS], number), range(rounds)))
        rate, sharing = rounds / (time.perf_counter() - began), rounds / len(commits)
    result = f"{sharing:.1f} a commit, {rate:,.0f} a second"
    yield Row(f"Durable decisions from {THREADS} threads", result, target="over 1 a commit", met=sharing > 1)
