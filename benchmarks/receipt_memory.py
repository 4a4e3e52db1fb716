"""Measure the peak memory of `stopgo receipt` and `stopgo verify` on one long run.

    python benchmarks/receipt_memory.py [--calls N] [--keep DIR] [--against PYTHON]

Each command runs in a child process, on its own copy of the ledger. With --against, the stopgo that is installed for
that Python is measured too. It records the run, so that an older release can read the ledger, and each release
verifies the other's receipt. It exits 1 if this stopgo misses the target.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

TARGET_MEGABYTES = 250
RUN = "long"
RULES = """
@id("baseline") permit (principal, action, resource);

@id("large-refund") forbid (principal, action == Action::"refund", resource) when { context.input.amount > 500 };
"""
WORDS = "the customer order parcel arrived late damaged asked for a refund of invoice store credit was offered".split()  # noqa: SIM905


class Usage(NamedTuple):
    megabytes: float
    cpu_seconds: float


def record_run(folder: Path, calls: int) -> None:
    """A support agent reads orders, and refunds every fourth. This uses the public API only, as any release has it."""
    from stopgo import Gate

    (folder / "policy/rules").mkdir(parents=True)
    (folder / "policy/stopgo.toml").touch()
    (folder / "policy/rules/main.cedar").write_text(RULES)
    chance = random.Random(1)

    def prose(words: int) -> str:
        return " ".join(chance.choices(WORDS, k=words))

    with closing(Gate(folder / "policy", state=folder / "state")) as gate:

        @gate.guard
        def get_order(order: str) -> dict[str, object]:
            items = [{"sku": f"SKU-{chance.randrange(10**6)}", "cents": chance.randrange(10**4)} for _ in range(3)]
            return {"order": order, "email": f"{order}@example.com", "items": items, "notes": prose(100)}

        @gate.guard
        def refund(order: str, amount: int, reason: str) -> dict[str, object]:
            return {"order": order, "refunded": amount, "status": "sent"}

        with gate.run(RUN) as run:
            run.user_said("Work through the queue of complaints.")
            for number in range(calls):
                if number % 4 == 3:
                    refund(f"order-{number - 1}", chance.randrange(1, 500), prose(20))
                else:
                    get_order(f"order-{number}")
            run.report("The queue is empty.")


def measure(python: str, state: Path, *words: object, output: Path | None = None) -> Usage:
    """Run one command. This process stays small, because a child's peak starts from the size of its parent."""
    command = [python, "-m", "stopgo", *map(str, words)]
    with open(output or os.devnull, "wb") as sink:
        process = subprocess.Popen(command, stdout=sink, env={**os.environ, "STOPGO_STATE": str(state)})
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"`{' '.join(command)}` exited with {process.returncode}.")
    peak_bytes = usage.ru_maxrss if sys.platform == "darwin" else usage.ru_maxrss * 1024
    return Usage(peak_bytes / 1e6, usage.ru_utime + usage.ru_stime)


def measure_release(python: str, recorded: Path, folder: Path) -> dict[str, Usage]:
    state, receipt, key = folder / "state", folder / "receipt.json", folder / "key.pub"
    shutil.copytree(recorded / "state", state)
    verify = ("verify", receipt, "--key", key, "--require-clean")
    return {
        "key": measure(python, state, "key", output=key),
        "receipt": measure(python, state, "receipt", RUN, "-o", receipt),
        "verify": measure(python, state, *verify),
        "verify --policy": measure(python, state, *verify, "--policy", recorded / "policy"),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, default=20_000)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the recorded run here, and use it again")
    parser.add_argument("--against", metavar="PYTHON", help="a Python that has another stopgo installed")
    parser.add_argument("--record", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    for name in [name for name in os.environ if name.startswith("STOPGO_")]:
        del os.environ[name]
    if args.record:
        record_run(args.record, args.calls)
        return 0

    pythons = {"this": sys.executable} | ({"other": args.against} if args.against else {})
    with tempfile.TemporaryDirectory(prefix="stopgo-receipt-") as name:
        scratch = Path(name)
        recorded = (args.keep or scratch).resolve() / f"run-of-{args.calls}"
        if not (recorded / "complete").exists():
            shutil.rmtree(recorded, ignore_errors=True)
            recorder = args.against or sys.executable
            subprocess.run([recorder, __file__, f"--record={recorded}", f"--calls={args.calls}"], check=True)
            (recorded / "complete").touch()
        usages = {label: measure_release(python, recorded, scratch / label) for label, python in pythons.items()}
        if args.against:
            for python, folder in ((sys.executable, scratch / "other"), (args.against, scratch / "this")):
                measure(python, folder / "state", "verify", folder / "receipt.json", "--key", folder / "key.pub")
        size = (scratch / "this/receipt.json").stat().st_size

    print(
        f"A run of {args.calls:,} calls, with a receipt of {size / 1e6:.0f} MB. `key` shows what any command takes.\n"
    )
    print("| stopgo | Command | Peak memory, MB | CPU, s |\n|---|---|---:|---:|")
    for label, commands in usages.items():
        for command, usage in commands.items():
            print(f"| {label} | `{command}` | {usage.megabytes:.0f} | {usage.cpu_seconds:.1f} |")
    is_met = usages["this"]["receipt"].megabytes < TARGET_MEGABYTES
    print(f"\nThe target for `receipt`, under {TARGET_MEGABYTES} MB, is {'met' if is_met else 'missed'}.")
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
