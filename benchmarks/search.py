"""How long a search takes with 10,000 calls and with 1,000,000, side by side, on SQLite and PostgreSQL.

    python benchmarks/search.py --folder DIR [--calls 1000000]

The ledgers are written in bulk, and indexed by stopgo. They stay in the folder, so that a second run reuses them.
PostgreSQL gets a copy of their rows.
"""

import argparse
import os
import random
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from statistics import median
from string import ascii_lowercase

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
SQLITE_SIZE = "SELECT sum(pgsize) FROM dbstat WHERE name IN ('terms', 'postings', 'spans')"
POSTGRES_SIZE = "SELECT sum(pg_total_relation_size(name)) FROM unnest('{terms,postings,spans}'::regclass[]) AS name"
TEAMS = [f"team{first}{second}" for first in ascii_lowercase[:15] for second in ascii_lowercase[:20]]
"""Each is in about as many calls as a list may hold before it becomes a bitmap."""
MARCH = {"since": datetime(2025, 3, 1, tzinfo=UTC), "until": datetime(2025, 4, 1, tzinfo=UTC)}
SEARCHES = {
    "One invoice, 5 calls": lambda invoice: Search(record=invoice),
    "A value that no call named": lambda invoice: Search(text=f"{invoice}-X"),
    "One invoice and a common word": lambda invoice: Search(text=f"rent {invoice}"),
    "A common word, first 50": lambda _: Search(text="rent"),
    "A common word and an agent in March, first 50": lambda _: Search(text="rent", principal="agent-1", **MARCH),
    "Denials in March, first 50": lambda _: Search(verdict="deny", **MARCH),
    "Two common words that never meet": lambda _: Search(text="rent travel"),
    "Two words in 0.3% of calls that never meet": lambda _: Search(text="teambc teamcb"),
    "Two filters that never meet": lambda _: Search(verdict="permit", rule="cap"),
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
            "team": rng.choice(TEAMS),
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
        for table in ("meta", "records", "payloads", "calls", "terms", "postings", "spans"):
            with connection.cursor().copy(f"COPY {table} FROM STDIN") as rows:
                for row in read(f"SELECT * FROM {table}"):
                    rows.write_row(row)
        connection.execute("ANALYZE")
    return Ledger.open(url)


def measure(database: str, ledgers: list[Ledger], states: list[str], rounds: int) -> None:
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
    measure_command(database, states, rounds)
    measure_indexing(database, ledgers)


def measure_command(database: str, states: list[str], rounds: int) -> None:
    command = [sys.executable, "-m", "stopgo", "log", "--search", "rent travel"]
    times = defaultdict(list)
    for _ in range(rounds):
        for state in states:
            started = time.perf_counter()
            subprocess.run(command, env=os.environ | {"STOPGO_STATE": state}, check=True, capture_output=True)
            times[state].append((time.perf_counter() - started) * 1000)
    print_row(database, "Two common words that never meet, as a whole command", *map(median, times.values()))


def measure_indexing(database: str, ledgers: list[Ledger]) -> None:
    """Take the words of the last runs out, as an erasure does. Then add the runs as a search or a server would."""
    removing, adding = [], []
    for ledger in ledgers:
        mark = ledger.db.last_settled() - INDEXED_AGAIN
        started = time.perf_counter()
        for first in range(mark, mark + INDEXED_AGAIN, RUN_LENGTH):
            with ledger.transaction():
                ledger.search.index.forget(f"run-{first}")
        removing.append((time.perf_counter() - started) * 1000 / INDEXED_AGAIN)
        with ledger.transaction():
            ledger.db.run("DELETE FROM postings WHERE record > ?", mark)
            ledger.db.run("UPDATE meta SET value = ? WHERE key = 'indexed'", str(mark))
        started = time.perf_counter()
        ledger.search.index.update()
        adding.append((time.perf_counter() - started) * 1000 / INDEXED_AGAIN)
    print_row(database, "Adding one call to the index", *adding)
    print_row(database, "Erasing one call from the index", *removing)


def print_size(database: str, ledgers: list[Ledger], query: str) -> None:
    small, large = (each.db.row(query)[0] / each.db.last_settled() for each in ledgers)
    print(f"| {database} | The index's size for one call | {small:.0f} B | {large:.0f} B | {large / small:.2f} |")


def print_row(database: str, name: str, small: float, large: float) -> None:
    print(f"| {database} | {name} | {small:,.2f} ms | {large:,.2f} ms | {large / small:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True, help="for the ledgers, with 3 GB free")
    parser.add_argument("--calls", type=int, default=1_000_000, help="in the large ledger; a multiple of 10,000")
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    with ExitStack() as stack:
        folders = {calls: args.folder / str(calls) for calls in (SMALL, args.calls)}
        ledgers = [build(folder, calls) for calls, folder in folders.items()]
        print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n")
        print(f"| Ledger | Search | {SMALL:,} calls | {args.calls:,} calls | Ratio |\n|---|---|---|---|---|")
        print_size("SQLite", ledgers, SQLITE_SIZE)
        measure("SQLite", ledgers, [str(folder) for folder in folders.values()], args.rounds)
        if why := why_not():
            print(f"PostgreSQL was not measured: it {why}.")
            return
        server = stack.enter_context(Cluster())
        urls = [server.new_database() for _ in ledgers]
        copies = [copy(ledger, url) for ledger, url in zip(ledgers, urls, strict=True)]
        for each in copies:
            stack.enter_context(closing(each.db))
        print_size("PostgreSQL", copies, POSTGRES_SIZE)
        measure("PostgreSQL", copies, urls, args.rounds)


if __name__ == "__main__":
    main()
