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
from fault_parts import aim, clocks, commits, kills, mounts, nursery, postgres, stalls, storage
from fault_parts.scene import NotRun, Scene

KILLS = {
    "kill-gateway": (kills.kill_gateway, aim.count_cut_calls),
    "kill-hook": (kills.kill_hook, aim.count_cut_calls),
    "kill-approval": (kills.kill_approval, kills.count_wasted_approvals),
    "kill-commit": (commits.kill_commit, None),
}
"""Each with what it counts once the evidence is in."""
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
        struck = ", ".join(f"{count:,} {what}" for what, count in ordered)
        return f"| `{self.fault}` | {struck} | {self.ran:,} | {self.at_ceiling:,} | {len(self.violations)} |"


def play(name, folder, args):
    if name in ON_A_SMALL_DISK:
        mounts.small_disk(folder / "disk", megabytes=32)
    with Scene(folder, f"{args.seed} {name}", quick=args.quick) as scene:
        fault, count = KILLS.get(name) or (OTHERS[name], None)
        share = [len(range(list(KILLS).index(name), args.kills, len(KILLS)))] if name in KILLS else []
        try:
            fault(scene, *share)
        except (RuntimeError, TimeoutError) as error:
            scene.problems.append(f"no recovery: {error!r}")
        violations = scene.judge()
        if count:
            count(scene)
        if violations:
            print(f"The end of the log of {name}:\n{(folder / 'log').read_bytes()[-1500:].decode()}", file=sys.stderr)
        return Row(name, len(scene.evidence.effects), scene.answers["ceiling"], dict(scene.counts), violations)


def play_apart(name, args):
    """In a process of its own, which may enter a namespace, and has no thread yet when it forks."""

    def work():
        try:
            sender.send(play(name, Path(scratch).resolve(), args))
        except NotRun as why:
            sender.send(Row(name, not_run=str(why)))
        except Exception:
            sender.send(Row(name, violations=[f"not judged: {traceback.format_exc()}"]))

    context, started = multiprocessing.get_context("fork"), time.monotonic()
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
    parser.add_argument("--kills", type=int, help="shared evenly by the four kinds (default: 1000, or 16 if quick)")
    parser.add_argument("--only", action="append", choices=[*KILLS, *OTHERS], metavar="NAME", help="%(choices)s")
    parser.add_argument("--quick", action="store_true", help="the share that the tests run")
    parser.add_argument("--json", action="store_true", help="a line for each fault, in place of the table")
    args = parser.parse_args()
    args.kills = (16 if args.quick else 1000) if args.kills is None else args.kills
    if args.kills < len(KILLS):
        parser.error(f"--kills is at least {len(KILLS)}, one of each kind")
    for name in [name for name in os.environ if name.startswith("STOPGO_")]:
        del os.environ[name]
    nursery.do_imports()
    if not args.json:
        print("| Fault | What struck | Calls run | Met a ceiling | Violations |\n|---|---|---|---|---|", flush=True)
    rows = []
    for name in args.only or [*KILLS, *OTHERS]:
        rows.append(row := play_apart(name, args))
        print(json.dumps(asdict(row)) if args.json else row, flush=True)
    for row in rows:
        for violation in row.violations[:5]:
            print(f"{row.fault}: {violation}", file=sys.stderr)
    print(f"Seed {args.seed}, {sum(row.seconds for row in rows):.0f} s.", file=sys.stderr)
    return int(any(row.violations for row in rows))


if __name__ == "__main__":
    sys.exit(main())
