"""How long a search takes with 10,000 calls and with 1,000,000, side by side, on SQLite and PostgreSQL.

    python benchmarks/search.py --folder DIR [--calls 1000000]

The ledgers are written in bulk, and indexed by stopgo. They stay in the folder, so that a second run reuses them.
PostgreSQL gets a copy of their rows.
"""

import argparse
import os
import random
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from statistics import median

from stopgo.core import jsonio
from stopgo.ledger.chain import leaf_hash, payload_digest
from stopgo.ledger.search.finder import Search
from stopgo.ledger.store import Ledger

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from postgres_support import Cluster, why_not

SMALL = 10_000
RUN_LENGTH = 100
PAGE = 50
INDEXED_AGAIN = 2000
START = datetime(2025, 1, 1, tzinfo=UTC)
YEAR = timedelta(days=365)
MARCH = {"since": datetime(2025, 3, 1, tzinfo=UTC), "until": datetime(2025, 4, 1, tzinfo=UTC)}
SEARCHES = {
    "One invoice, 5 calls": lambda invoice: Search(record=invoice),
    "A value that no call named": lambda invoice: Search(text=f"{invoice}-X"),
    "One invoice and a common word": lambda invoice: Search(text=f"rent {invoice}"),
    "A common word, first 50": lambda _: Search(text="rent"),
    "A common word and an agent in March, first 50": lambda _: Search(text="rent", principal="agent-1", **MARCH),
    "Denials in March, first 50": lambda _: Search(verdict="deny", **MARCH),
    "Two common words that never meet": lambda _: Search(text="rent travel"),
}


def rows_of_run(first: int, calls: int) -> Iterator[tuple[tuple, tuple, tuple]]:
    """A year of payments by four agents. Each invoice has five calls, far apart, and a tenth are denied."""
    rng = random.Random(first)
    run, principal = f"run-{first}", f"agent-{first // RUN_LENGTH % 4}"
    previous = None
    for seq in range(RUN_LENGTH):
        n = first + seq + 1
        at = START + YEAR * (n / calls)
        verdict = "deny" if rng.random() < 0.1 else "permit"
        arguments = {
            "invoice": f"INV-{n % (calls // 5)}",
            "amount": rng.randrange(1, 5000),
            "memo": rng.choice(["rent", "travel"]),
        }
        actions = [{"name": "pay", "server": "", "facts": {"input": arguments}}]
        data = jsonio.dumps({"actions": actions, "reasons": [], "observed": []})
        salt = rng.randbytes(16)
        head = {"v": 1, "run": run, "seq": seq, "prev": previous, "kind": "call", "at": at.isoformat()}
        call = {"id": f"c_{n:016x}", "ref": None, "principal": principal, "roles": [], "tool": "pay"}
        judged = {"verdict": verdict, "rules": ["cap"] * (verdict == "deny"), "observed": [], "policy": "0" * 64}
        body = jsonio.dumps({**head, **call, **judged, "now": None, "payload": payload_digest(salt, data)})
        previous = leaf_hash(body)
        state = "stopped" if verdict == "deny" else "running"
        yield (
            (n, run, seq, "call", body, previous),
            (n, salt, data),
            (n, call["id"], run, principal, "pay", verdict, None, state, None, None, 0),
        )


def build(folder: Path, calls: int) -> Ledger:
    ledger = Ledger.open(folder)
    db = ledger.db
    if not ledger.statistics.records():
        with db.transaction():
            db.run("PRAGMA cache_size = -2000000")
            for first in range(0, calls, RUN_LENGTH):
                tables = list(zip(*rows_of_run(first, calls), strict=True))
                for table, rows in zip(("records", "payloads", "calls"), tables, strict=True):
                    db.run_many(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
                last = tables[0][-1]
                db.run("INSERT INTO runs (run, length, head) VALUES (?, ?, ?)", last[1], RUN_LENGTH, last[-1])
            ledger.search.index.update()
        db.purge()
    db.close()
    return Ledger.open(folder)


def copy(source: Ledger, url: str) -> Ledger:
    import psycopg

    Ledger.open(url).db.close()
    with psycopg.connect(url) as connection, source.db.snapshot() as read:
        connection.execute("SET search_path = stopgo; DELETE FROM meta")
        for table in ("meta", "records", "payloads", "calls", "terms"):
            with connection.cursor().copy(f"COPY {table} FROM STDIN") as rows:
                for row in read(f"SELECT * FROM {table}"):
                    rows.write_row(row)
        connection.execute("ANALYZE")
    return Ledger.open(url)


def measure(database: str, ledgers: list[Ledger], rounds: int) -> None:
    rng = random.Random(0)
    times = defaultdict(list)
    for name, search_for in SEARCHES.items():
        for _ in range(rounds):
            found = set()
            for side, ledger in enumerate(ledgers):
                search = search_for(f"INV-{rng.randrange(SMALL // 5)}")
                started = time.perf_counter()
                found.add(len(list(islice(ledger.search.find(search), PAGE))))
                times[name, side].append((time.perf_counter() - started) * 1000)
            assert "first 50" not in name or found == {PAGE}, name
            assert "5 calls" not in name or found == {5}, name
    for name in SEARCHES:
        print_row(database, name, median(times[name, 0]), median(times[name, 1]))
    measure_indexing(database, ledgers)


def measure_indexing(database: str, ledgers: list[Ledger]) -> None:
    """Take the last calls out of the index, and add them as a search or `stopgo serve` would."""
    times = []
    for ledger in ledgers:
        mark = ledger.db.last_settled() - INDEXED_AGAIN
        with ledger.transaction():
            ledger.db.run("UPDATE meta SET value = ? WHERE key = 'indexed'", str(mark))
            ledger.db.run("DELETE FROM terms WHERE call > ? AND term >= 0", mark)
            ledger.db.run("DELETE FROM terms WHERE call > ? AND term < 0", mark)
        started = time.perf_counter()
        ledger.search.index.update()
        times.append((time.perf_counter() - started) * 1000 / INDEXED_AGAIN)
    print_row(database, "Adding one call to the index", *times)


def print_row(database: str, name: str, small: float, large: float) -> None:
    print(f"| {database} | {name} | {small:,.2f} ms | {large:,.2f} ms | {large / small:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True, help="for the ledgers, with 3 GB free")
    parser.add_argument("--calls", type=int, default=1_000_000, help="in the large ledger; a multiple of 10,000")
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    with ExitStack() as stack:
        ledgers = [build(args.folder / str(calls), calls) for calls in (SMALL, args.calls)]
        print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n")
        print(f"| Ledger | Search | {SMALL:,} calls | {args.calls:,} calls | Ratio |\n|---|---|---|---|---|")
        measure("SQLite", ledgers, args.rounds)
        if why := why_not():
            print(f"PostgreSQL was not measured: it {why}.")
            return
        server = stack.enter_context(Cluster())
        copies = [copy(ledger, server.new_database()) for ledger in ledgers]
        for each in copies:
            stack.enter_context(closing(each.db))
        measure("PostgreSQL", copies, args.rounds)


if __name__ == "__main__":
    main()
