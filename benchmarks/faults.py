"""Break the real product on purpose, and check what ran against what the ledger holds. See docs/faults.md.

    python benchmarks/faults.py [--seed N] [--kills N] [--only NAME]... [--quick]

It exits 1 on any violation. It needs Linux.
"""

import argparse
import json
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from dataclasses import asdict, dataclass, field
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from fault_parts import clocks, commits, fork_server, kill_timer, kills, mounts, postgres, stalls, storage
from fault_parts.scenario import NotRun, Scenario

KILLS = {
    "kill-gateway": (kills.kill_gateway, kill_timer.count_cut_calls),
    "kill-hook": (kills.kill_hook, kill_timer.count_cut_calls),
    "kill-approval": (kills.kill_approval, kills.count_wasted_approvals),
    "kill-commit": (commits.kill_commit, None),
}
"""Each fault, with a function that counts where its kills landed."""
ON_POSTGRES = {f"{name}-postgres": fault for name, fault in KILLS.items()}
KILLS |= ON_POSTGRES | {"kill-postgres": (postgres.kill_server, kill_timer.count_cut_calls)}
OTHERS = {
    "full-disk": storage.full_disk,
    "locked": storage.locked,
    "read-only": storage.read_only,
    "corrupt": storage.corrupt,
    "deleted": storage.deleted,
    "postgres": postgres.outages,
    "server-hangs": stalls.hanging_server,
    "server-floods": stalls.flooding_server,
    "endless-route": stalls.endless_route,
    "injected-clock": clocks.injected_clock,
    "wall-clock": clocks.wall_clock,
}
ON_A_SMALL_DISK = ("full-disk", "read-only")


@dataclass
class Row:
    """The result of one fault, which prints as a row of a Markdown table."""

    fault: str
    ran: int = 0
    at_ceiling: int = 0
    counts: dict[str, int] = field(default_factory=dict)
    violations: list[str] = field(default_factory=list)
    not_run: str | None = None
    seconds: float = 0

    def __str__(self):
        if self.not_run:
            return f"| `{self.fault}` | Not run: {self.not_run} | | | |"
        ordered = sorted(self.counts.items(), key=lambda item: (item[0] not in ("kills", "faults"), "late" in item[0]))
        happened = ", ".join(f"{count:,} {what}" for what, count in ordered)
        return f"| `{self.fault}` | {happened} | {self.ran:,} | {self.at_ceiling:,} | {len(self.violations)} |"


def run_fault(name, folder, args):
    if name in ON_A_SMALL_DISK:
        mounts.small_disk(folder / "disk", megabytes=32)
    with Scenario(folder, f"{args.seed} {name}", quick=args.quick) as scenario:
        if name in ON_POSTGRES:
            postgres.use_postgres(scenario)
        fault, count = KILLS.get(name) or (OTHERS[name], None)
        try:
            if name in KILLS:
                fault(scenario, args.kills)
            else:
                fault(scenario)
        except (RuntimeError, TimeoutError) as error:
            scenario.problems.append(f"no recovery: {error!r}")
        violations = scenario.judge()
        if count:
            count(scenario)
        if violations:
            print(f"The end of the log of {name}:\n{(folder / 'log').read_bytes()[-1500:].decode()}", file=sys.stderr)
        return Row(name, len(scenario.observed.effects), scenario.answers["ceiling"], dict(scenario.counts), violations)


def run_in_child(name, args):
    """Each fault gets a new process. That can enter a mount namespace, and has no thread yet when it forks."""

    def work():
        try:
            sender.send(run_fault(name, Path(scratch).resolve(), args))
        except NotRun as why:
            sender.send(Row(name, not_run=str(why)))
        except Exception:
            sender.send(Row(name, violations=[f"not judged: {traceback.format_exc()}"]))

    started = time.monotonic()
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory(prefix="stopgo-faults-") as scratch:
        process = context.Process(target=work)
        process.start()
        sender.close()
        try:
            row = receiver.recv()
        finally:
            process.join()
    row.seconds = round(time.monotonic() - started, 1)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kills", type=int, help="for each kind of kill (default: 250, or 4 if quick)")
    parser.add_argument("--only", action="append", choices=[*KILLS, *OTHERS], metavar="NAME", help="%(choices)s")
    parser.add_argument("--quick", action="store_true", help="a few of each fault, as the tests run it")
    parser.add_argument("--json", action="store_true", help="a line for each fault, in place of the table")
    args = parser.parse_args()
    if args.kills is None:
        args.kills = 4 if args.quick else 250
    if args.kills < 1:
        parser.error("--kills is at least 1")
    for name in [name for name in os.environ if name.startswith("STOPGO_")]:
        del os.environ[name]
    fork_server.import_product()
    if not args.json:
        print("| Fault | What happened | Calls run | Met a ceiling | Violations |\n|---|---|---|---|---|", flush=True)
    rows = []
    for name in args.only or [*KILLS, *OTHERS]:
        row = run_in_child(name, args)
        rows.append(row)
        print(json.dumps(asdict(row)) if args.json else row, flush=True)
    for row in rows:
        for violation in row.violations[:5]:
            print(f"{row.fault}: {violation}", file=sys.stderr)
    print(f"Seed {args.seed}, {sum(row.seconds for row in rows):.0f} s.", file=sys.stderr)
    return int(any(row.violations for row in rows))


if __name__ == "__main__":
    sys.exit(main())
