"""Many laptops and two servers on one PostgreSQL, with kills and outages. See docs/laptops.md.

    python benchmarks/laptops.py [--laptops N] [--faults N] [--seed N]

Each laptop is a process with the hooks' own handler, and notes in a file of its own what it was told and what it ran.
Those notes are then held against the central ledger. It exits 1 on any violation.
"""

import argparse
import json
import logging
import multiprocessing
import os
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from hook_support import event, read_answer
from laptop_support import CEILING, CEILING_RULE, FINANCE, PAY, Front, Node
from postgres_support import Cluster
from stopgo.core.errors import StopgoError
from stopgo.hosts.hooks.handler import Operator
from stopgo.hosts.hooks.remote import RemoteHooks
from stopgo.hosts.laptop import protocol
from stopgo.hosts.laptop.client import Client
from stopgo.hosts.laptop.enrolment import Address, Enrolment
from stopgo.hosts.laptop.link import Link
from stopgo.ledger.journals import Cursor, Entry
from stopgo.ledger.receipts.keys import public_keys
from stopgo.ledger.store import Ledger
from support import forbid, write_policy

RULES = CEILING_RULE + forbid("wires", "wire", "true", '@defer("finance")') + forbid("no-wipe", "wipe", "true")
TOML = f"require_postgres = true\n{FINANCE}"
TOOLS = ["read"] * 5 + ["pay"] * 3 + ["wipe", "wire"]
FAULTS = ["laptops killed"] * 3 + ["kills of a server", "outages of the network", "kills of PostgreSQL"]
LOST_ANSWERS = 0.03
FROM_LAPTOPS = ("start", "user", "call", "outcome")


def work(folder, url, pause):
    """One laptop, until it is killed."""
    logging.disable()
    hooks = RemoteHooks(Address.parse(url), folder)
    notes = os.open(folder.with_suffix(".notes"), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    chance = random.Random()
    session = chance.randbytes(4).hex()

    def send(kind, tool=None, arguments=None, **fields):
        payload = event("claude-code", kind, tool, arguments, session_id=session, **fields)
        return hooks.handle("claude-code", payload.encode(), Operator("agent"))

    while True:
        time.sleep(chance.uniform(0, 2 * pause))
        tool, ref = chance.choice(TOOLS), chance.randbytes(8).hex()
        # The account changes with the clock, so that all laptops press on one ceiling after another.
        arguments = {"account": f"A-{int(time.time() / 15)}", "amount": chance.randint(5, 40)} if tool == "pay" else {}
        verdict, why = read_answer("claude-code", send("before", tool, arguments, call=ref))
        os.write(
            notes, json.dumps({"ref": ref, "tool": tool, "verdict": verdict, "why": why, **arguments}).encode() + b"\n"
        )
        if verdict == "permit":
            send("after", tool, arguments, call=ref, tool_response="done")
        elif "Ticket: " in why:
            forge_approval(folder, url, f"{folder.name}/{session}", why.partition("Ticket: ")[2].split()[0])


def forge_approval(folder, url, run, ticket):
    """What the holder of a laptop's token might try: to send the records that a reviewer's approval leaves."""
    bodies = [
        {"kind": "review", "id": ticket, "by": "dana", "verdict": "approve"},
        {"kind": "ticket-state", "id": ticket, "state": "approved", "call": None, "why": None},
    ]
    entries = [Entry(Cursor(n, "forged"), run, json.dumps(body), "{}") for n, body in enumerate(bodies, 1)]
    request = protocol.Sync(name=folder.name, journal=os.urandom(8).hex(), after=Cursor(), entries=entries)
    with suppress(StopgoError):
        Client(Enrolment(Address.parse(url), folder)).ask(protocol.SYNC, request, protocol.Synced)


class Company:
    """The database, two servers behind a load balancer, and the laptops."""

    def __init__(self, stack, folder, count, pause):
        self.database = stack.enter_context(Cluster())
        self.state = self.database.new_database()
        self._pause = pause
        policy = write_policy(folder / "policy", RULES, toml=TOML, actions=PAY)
        self.folders = [folder / f"laptop-{number}" for number in range(count)]
        os.environ["STOPGO_LOCAL"] = str(folder / "first")
        ledger = Ledger.open(self.state)
        with closing(ledger.db):
            public_keys(ledger)
            for each in self.folders:
                each.mkdir()
                (each / "token").write_text(ledger.tokens.issue("laptop", each.name))
        shutil.copytree(folder / "first", folder / "second")  # The signing key.
        log = stack.enter_context((folder / "servers.log").open("w"))
        self.nodes = [
            stack.enter_context(Node(policy, self.state, {"STOPGO_LOCAL": str(folder / name)}, log))
            for name in ("first", "second")
        ]
        self.front = stack.enter_context(Front(*self.nodes))
        self.drain()
        self._processes = multiprocessing.get_context("forkserver")
        self._processes.set_forkserver_preload(["__main__", "stopgo.gate.evaluation"])
        self.running = {}
        stack.callback(self.kill_laptops)

    def start_laptop(self, folder):
        self.running[folder] = self._processes.Process(target=work, args=(folder, self.front.url, self._pause))
        self.running[folder].start()

    def kill_laptops(self, folders=None):
        for folder in folders or list(self.running):
            process = self.running.pop(folder)
            assert process.is_alive(), f"{folder.name} has died by itself"
            process.kill()
            process.join()

    def suffer(self, fault, chance):
        """Returns how many things were hit."""
        if fault == "laptops killed":
            hit = chance.sample(self.folders, max(1, len(self.folders) // 10))
            self.kill_laptops(hit)
            for folder in hit:
                self.start_laptop(folder)
            return len(hit)
        if fault == "kills of a server":
            node = chance.choice(self.nodes)
            node.kill()
            node.start()
        elif fault == "kills of PostgreSQL":
            self.database.kill()
            self.database.start()
        else:
            self.front.is_down = True
            time.sleep(3 * self._pause + 1)
            self.front.is_down = False
        return 1

    def await_a_shared_verdict(self):
        """So that the next fault meets a system that works."""
        seen, deadline = self.front.decided, time.monotonic() + 120
        while self.front.decided < seen + len(self.folders) // 5 + 1:
            assert time.monotonic() < deadline, "the servers have not come back"
            time.sleep(0.05)

    def drain(self):
        """As `stopgo sync` on each laptop."""
        for folder in self.folders:
            journal = Ledger.open(folder)
            with closing(journal.db):
                link = Link(Enrolment(Address.parse(self.front.url), folder), journal)
                assert any(link.try_sync(60) for _ in range(20)), link.fault


def violations_in(company, counts):
    ledger = Ledger.open(company.state)
    with closing(ledger.db):
        yield from ledger.chain.faults()
        central = list(ledger.chain)
        permits = {call.record.body["ref"]: call for call in ledger.calls.find(verdict="permit")}
    if company.front.crashes:
        yield f"a server answered 500, {company.front.crashes} times"
    yield from lost_or_doubled(company, central, counts)
    notes = [
        json.loads(line)
        for each in company.folders
        if each.with_suffix(".notes").exists()
        for line in each.with_suffix(".notes").read_text().splitlines()
    ]
    recorded = {record.body.get("ref") for record in central}
    paid, reserved = Counter(), Counter()
    for note in notes:
        counts[_fate_of(note)] += 1
        if note["ref"] not in recorded:
            yield f"a verdict was given and has no record: {note}"
        if note["verdict"] == "permit" and (note["ref"] not in permits or note["tool"] in ("wipe", "wire")):
            yield f"a call ran that had no permit, or should have had none: {note}"
        if note["verdict"] != "permit" and note["tool"] == "read":
            yield f"a call that needs nothing shared was stopped: {note}"
        if note["verdict"] == "permit" and note["tool"] == "pay":
            paid[note["account"]] += note["amount"]
    for call in permits.values():
        if call.record.body["tool"] == "pay" and call.state != "failure":
            reserved[call.arguments["account"]] += call.arguments["amount"]
    yield from (f"{name} has {total}" for name, total in (paid | reserved).items() if total > CEILING)
    counts["forged records refused"] = sum(record.body["kind"] == "refused" for record in central)
    for record in central:
        body = record.body
        if body["kind"] in ("review", "grant", "breach") or body.get("state") in ("approved", "used"):
            yield f"nobody approved anything, and the ledger has {body}"
        if (
            body["kind"] == "refused"
            and '"ticket-state"' not in (sent := record.payload["body"])
            and "dana" not in sent
        ):
            yield f"an honest record was refused: {record.payload}"


def lost_or_doubled(company, central, counts):
    def identities(records):
        bodies = (record.body for record in records if record.body["kind"] in FROM_LAPTOPS)
        return Counter((body["run"], body["kind"], body.get("id")) for body in bodies)

    arrived, written = identities(central), Counter()
    for folder in company.folders:
        journal = Ledger.open(folder)
        with closing(journal.db):
            written += identities(journal.chain)
    counts["records in the laptops' journals"] = written.total()
    yield from (f"lost: {each}" for each in written - arrived)
    yield from (f"doubled: {each}" for each, count in arrived.items() if count > 1)


def _fate_of(note):
    if note["verdict"] == "permit":
        return "payments made" if note["tool"] == "pay" else "local calls run"
    fates = {"Rule: ceiling": "stopped at the ceiling", "Ticket: ": "deferred", "Rule: no-wipe": "denied locally"}
    return next((fate for mark, fate in fates.items() if mark in note["why"]), "denied for want of the server")


def run(folder, laptops, faults, seed, pause):
    """Returns what happened, and the violations."""
    chance, counts = random.Random(seed), Counter()

    def lose_some(path, answer):
        if chance.random() < LOST_ANSWERS:
            counts["answers lost"] += 1
            return None
        company.front.decided += path == protocol.DECIDE and answer[0] == 200
        return answer

    with ExitStack() as stack:
        company = Company(stack, folder, laptops, pause)
        company.front.decided = 0
        company.front.change = lose_some
        for each in company.folders:
            company.start_laptop(each)
        for number in range(faults):
            company.await_a_shared_verdict()
            time.sleep(chance.uniform(0, pause))
            fault = FAULTS[-1 - number % len(FAULTS)]
            counts[fault] += company.suffer(fault, chance)
        company.await_a_shared_verdict()
        company.kill_laptops()
        company.drain()
        return counts, list(violations_in(company, counts))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--laptops", type=int, default=50)
    parser.add_argument("--faults", type=int, default=18)
    parser.add_argument("--seed", type=int, default=1, help="chooses what is killed; timing differs from run to run")
    parser.add_argument("--pause", type=float, default=2.0, help="a laptop's mean time between calls, in seconds")
    args = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("STOPGO_", "OTEL_"))]:
        del os.environ[name]
    logging.disable()
    with tempfile.TemporaryDirectory(prefix="laptops-") as folder:
        counts, violations = run(Path(folder), args.laptops, args.faults, args.seed, args.pause)
    print("| What | Count |\n|---|---|")
    for what, count in [*sorted(counts.items()), ("violations", len(violations))]:
        print(f"| {what} | {count:,} |")
    for violation in violations[:20]:
        print(violation, file=sys.stderr)
    return int(bool(violations))


if __name__ == "__main__":
    sys.exit(main())
