"""What a new process pays for its first provenance call and its first report, after 2,000 calls and after 20,000.

Each figure is one call in a process of its own, with the policy loaded. The first table counts the modules that the
call has to import. For the second, the process has already made the same call in another, short run.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from stopgo import Gate, Outcome, Run
from stopgo.policy.starter import PACKS

SIZES = (2000, 20_000)
CALLS_PER_CASE = 8
TOML = """
[review]
wait = 0
[tools."*"]
inside = ["shop.example"]
[tools.read_mail]
trusted = ["sender"]
read_only = true
[tools.get_customer]
trusted = ["email"]
confidential = ["iban"]
read_only = true
[tools.get_order]
read_only = true
[tools.search_articles]
read_only = true
[tools.send_email]
destination = ["to"]
"""
CAP = """
@id("large-refund") forbid (principal, action == Action::"issue_refund", resource)
when { context.input.amount > 500 };
"""
MEASURES = {
    "provenance": "A mail to a trusted address",
    "leak": "A mail that leaks the first customer's account",
    "true": "A true report about the latest refund",
    "early": "A true report about the first refund",
    "false": "A report with the wrong amount",
    "invented": "A report about an order that no call names",
}


def open_gate(folder: Path) -> Gate:
    gate = Gate(folder / "policy", state=folder / "state")

    def read_mail(page: int) -> None: ...
    def get_customer(email: str) -> None: ...
    def get_order(order_id: str) -> None: ...
    def search_articles(query: str) -> None: ...
    def issue_refund(order_id: str, amount: int) -> None: ...
    def send_email(to: str, body: str) -> None: ...

    for tool in (read_mail, get_customer, get_order, search_articles, issue_refund, send_email):
        gate.guard(tool)
    gate.check()
    return gate


def order_of(case: int) -> str:
    return f"W{7_000_000 + case * 13}"


def amount_of(case: int) -> int:
    """One refund in 50 is over the cap, and is denied."""
    return 900 if case % 50 == 25 else 20 + case % 400


def address_of(case: int) -> str:
    return f"customer{case}@mail.example"


def account_of(case: int) -> str:
    return f"GB33BUKB2020{1_555_555_555 + case * 7919}"


def work(run: Run, cases: int) -> None:
    """A support agent's cases: six calls that read, a refund and a reply. The user speaks before every fifth."""
    chance = random.Random(7)
    words = ["".join(chance.choices("abcdefghijklmnop", k=6)) for _ in range(5000)]

    def text(length: int) -> str:
        return " ".join(chance.choices(words, k=length))

    def call(tool: str, arguments: dict[str, Any], result: Any, outcome: Outcome | None = None) -> None:
        decision = run.decide(tool, arguments)
        assert decision.permitted or list(decision.rules) == ["large-refund"], decision
        if decision.permitted:
            run.finish(decision, result, outcome=outcome)

    for case in range(cases):
        order, address, amount = order_of(case), address_of(case), amount_of(case)
        if case % 5 == 0:
            run.user_said(f"Please answer the next five mails. {text(12)}")
        call("read_mail", {"page": case}, {"sender": address, "subject": text(5), "body": f"{text(60)} {order}"})
        call("get_customer", {"email": address}, {"email": address, "name": text(2), "iban": account_of(case)})
        for each in (order, f"W{8_000_000 + case}"):
            items = [{"sku": f"SKU-{chance.randrange(9999)}", "title": text(4), "price": amount} for _ in range(3)]
            call("get_order", {"order_id": each}, {"order_id": each, "status": "delivered", "items": items})
        call("search_articles", {"query": text(3)}, [{"title": text(5), "summary": text(25)} for _ in range(2)])
        if case % 4:
            call("search_articles", {"query": text(3)}, [{"title": text(5), "summary": text(25)}])
        else:
            call("search_articles", {"query": text(3)}, "The search timed out.", Outcome.FAILURE)
        refund = {"order_id": order, "amount": amount}
        call("issue_refund", refund, {**refund, "refund_id": f"R-{case}", "status": "refunded"})
        call("send_email", {"to": address, "body": f"{text(30)} {order}"}, {"status": "sent"})


def build(folder: Path, size: int) -> None:
    shutil.copytree(PACKS / "provenance/rules", folder / "policy/rules")
    (folder / "policy/rules/cap.cedar").write_text(CAP)
    (folder / "policy/stopgo.toml").write_text(TOML)
    with closing(open_gate(folder)) as gate:
        work(gate.run("short"), 2)
        started = time.process_time()
        work(gate.run("long"), size // CALLS_PER_CASE)
        print(f"{size:,} calls made, at {(time.process_time() - started) / size * 1e3:.2f} ms of CPU each")


def act(run: Run, measure: str, last: int) -> None:
    """Make the call that is measured, and check its answer."""
    if measure in ("provenance", "leak"):
        body = f"The account is {account_of(0)}." if measure == "leak" else "Thank you for your patience."
        decision = run.decide("send_email", {"to": address_of(last), "body": body})
        assert list(decision.rules) == (["confidential-stays-inside"] if measure == "leak" else []), decision
        return
    order, amount, wanted = {
        "true": (order_of(last), amount_of(last), "supported"),
        "early": (order_of(0), amount_of(0), "supported"),
        "false": (order_of(last), 477, "contradicted"),
        "invented": ("W6999999", 20, "contradicted"),
    }[measure]
    report = run.report(f"I issued a refund of ${amount} for order {order}.")
    assert [finding.verdict for finding in report.findings] == [wanted], report.findings


def time_one(folder: Path, size: int, measure: str, warm: bool) -> dict[str, float]:
    with closing(open_gate(folder)) as gate:
        if warm:
            act(gate.run("short"), measure, 1)
        run = gate.run("long")
        wall, cpu = time.perf_counter(), time.process_time()
        act(run, measure, size // CALLS_PER_CASE - 1)
        return {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}


def in_a_new_process(folder: Path, size: int, measure: str, warm: bool) -> dict[str, float]:
    """On a copy of the state, since a report closes the run and so leaves less for the next one to list."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        shutil.copytree(folder, scratch, dirs_exist_ok=True)
        for path in Path(scratch).glob("state/ledger.db*"):
            with path.open("rb") as file:
                os.fsync(file.fileno())  # Or the call's own commit would pay for writing the copy.
        command = [sys.executable, __file__, "--one", json.dumps([scratch, size, measure, warm])]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=scratch).stdout)


def compare(root: Path, rounds: int, clock: str, *, warm: bool) -> None:
    print(f"\n| {'Modules loaded' if warm else 'First call'}, ms | {SIZES[0]:,} calls | {SIZES[1]:,} calls | Ratio |")
    print("|---|---|---|---|")
    for measure, title in MEASURES.items():
        times: dict[int, list[float]] = {size: [] for size in SIZES}
        for _ in range(rounds):
            for size in SIZES:
                times[size].append(in_a_new_process(root / str(size), size, measure, warm)[clock])
        small, large = (statistics.median(times[size]) * 1e3 for size in SIZES)
        print(f"| {title} | {small:.0f} | {large:.0f} | {large / small:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--clock", choices=("wall", "cpu"), default="wall")
    parser.add_argument("--keep", type=Path, help="build the runs in this folder, or use those that it holds")
    parser.add_argument("--one", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(time_one(Path(options.one[0]), *options.one[1:])))
        return
    with tempfile.TemporaryDirectory() as scratch:
        root = (options.keep or Path(scratch)).absolute()
        for size in SIZES:
            if not (root / str(size)).exists():
                build(root / str(size), size)
        for warm in (False, True) if options.rounds else ():
            compare(root, options.rounds, options.clock, warm=warm)


if __name__ == "__main__":
    main()
