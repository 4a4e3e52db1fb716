"""How long the console's pages take with a small ledger and a large one, side by side."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

from stopgo.core.values import Call, Result
from stopgo.gate.engine import Engine
from stopgo.gate.finish_run import finish_run
from stopgo.gate.reloading import LivePolicy
from stopgo.gate.request import CallRequest, RunContext
from stopgo.ledger.store import Ledger
from stopgo.policy.source import read_source
from stopgo.review.queue import ReviewQueue

TOOLS = 10
SETTINGS = """
[review]
wait = 0
[reviewers.finance]
members = ["finance-lead"]
budget = {budget}
"""
RULE = """
@id("large-{n}") @defer("finance") @stakes("context.input.amount")
forbid (principal, action == Action::"pay_{n}", resource) when {{ context.input.amount > 500 }};
"""


def build(folder: Path, calls: int) -> dict[str, str]:
    """A tenth of the calls open tickets, and a fifth of those are decided. One run makes half of the calls."""
    (folder / "policy").mkdir(parents=True)
    (folder / "policy/stopgo.toml").write_text(SETTINGS.format(budget=calls // 50 + 20))
    rules = '@id("baseline") permit (principal, action, resource);' + "".join(RULE.format(n=n) for n in range(TOOLS))
    (folder / "policy/rules.cedar").write_text(rules)
    ledger = Ledger.open(folder / "state")
    engine, desk = Engine(LivePolicy(read_source(folder / "policy")), ledger), ReviewQueue(ledger)
    for n in range(calls):
        run = "long" if n // 25 % 2 else f"run-{n // 50}"
        if n % 25 == 0:
            engine.start(run, "agent", None)
        arguments = {"amount": 100 if n % 10 else 501 + n * 7919 % 9000, "invoice": f"I-{n}"}
        decision = engine.authorize(
            RunContext(run, "agent"), CallRequest(Call(f"pay_{n // 50 % TOOLS}", arguments))
        ).decision
        if decision.permitted:
            engine.finish(decision, Result({"paid": True}))
    for ticket in desk.queue(limit=calls // 50):  # A budget admits only the highest stakes.
        desk.approve(ticket.id, "finance-lead")
    for number in range(0, 10, 2):
        finish_run(engine, RunContext(f"run-{number}", "agent"), "", [{"kind": "did_not", "action": f"pay_{number}"}])
    ledger.search.index.update()
    assert len(ledger.search.index.runs_listed("report", "false", 9)) == 5
    assert ledger.db.row("SELECT count(*) FROM tickets")[0] == calls // 10
    pages = {
        "Queue": "/",
        "Queue, last page": "/?page=999999",
        "Decided tickets": "/?show=decided",
        "One reviewer's decisions": "/?show=decided&reviewer=finance-lead",
        "Ticket": f"/tickets/{desk.queue(limit=1)[0].id}",
        "Runs": "/runs",
        "Long run, first page": "/run?name=long",
        "Long run, last page": "/run?name=long&page=999999",
        "Rules": "/rules",
        "One rule's stops": "/rule?id=large-1",
        "Search for one invoice": "/search?q=I-510",
        "Search for a word in most calls": "/search?q=100",
        "Search with filters": "/search?q=I&verdict=defer&agent=agent&from=2020-01-01",
        "Search for false reports": "/search?report=false",
        "Record": "/record?key=I-510",
        "Poll for changes": "/changes",
    }
    engine.close()
    return pages


@contextmanager
def signed_in(folder: Path) -> Iterator[Callable[[str], float]]:
    """Starts `stopgo serve`, and gives a function that times a page in milliseconds."""
    token = Ledger.open(folder / "state").tokens.issue("reviewer", "finance-lead")
    command = [sys.executable, "-m", "stopgo", "serve", "--policy", str(folder / "policy"), "--port", "0"]
    env = {**os.environ, "STOPGO_STATE": str(folder / "state")}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            url, client = server.stdout.readline().split()[-1], build_opener(HTTPCookieProcessor, ProxyHandler({}))
            csrf = re.search(r'name="csrf" value="(.*?)"', client.open(f"{url}/sign-in").read().decode())[1]
            client.open(Request(f"{url}/sign-in", urlencode({"csrf": csrf, "token": token}).encode(), {"Origin": url}))

            def fetch(path: str) -> float:
                started = time.perf_counter()
                with client.open(url + path) as response:
                    response.read()
                assert response.url == url + path
                return (time.perf_counter() - started) * 1000

            yield fetch
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000, help="in the large ledger; a multiple of 1,000")
    parser.add_argument("--rounds", type=int, default=31)
    args = parser.parse_args()
    sizes, times = (1000, args.calls), defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as servers:
        folders = [Path(scratch, name) for name in ("small", "large")]
        pages = [build(folder, calls) for folder, calls in zip(folders, sizes, strict=True)]
        fetchers = [servers.enter_context(signed_in(folder)) for folder in folders]
        for _ in range(args.rounds):
            for name in pages[0]:
                for side, fetch in enumerate(fetchers):
                    times[name, side].append(fetch(pages[side][name]))
    print("| Page | " + " | ".join(f"{calls // 10:,} tickets, {calls:,} calls" for calls in sizes) + " |")
    print("|---|---|---|")
    for name in pages[0]:
        print(f"| {name} | " + " | ".join(f"{median(times[name, side]):.1f} ms" for side in (0, 1)) + " |")
    print(f"The first request for Rules took {times['Rules', 0][0]:.0f} ms and {times['Rules', 1][0]:.0f} ms.")


if __name__ == "__main__":
    main()
