"""Fuzz stopgo's own parsers with atheris, one process at a time. No shell line is run.

python benchmarks/fuzz.py [TARGET ...] [--seconds 120] [--out DIR]
python benchmarks/fuzz.py TARGET --replay FILE

DIR keeps each target's corpus, log and findings, and a later run goes on from it. --replay needs no atheris.
"""

import argparse
import importlib.util
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from fuzzing import TARGETS, opened

HANG_SECONDS = 10
MAX_INPUT = 16_384


def fuzz(name: str, folder: Path, seconds: int, scratch: Path) -> None:
    """libFuzzer ends the process, so each target gets one of its own."""
    import atheris

    # Never exited, because stopgo imports many of its modules only when it needs them.
    atheris.instrument_imports(include=["stopgo"]).__enter__()
    with opened(name, scratch) as target:
        for number, seed in enumerate(target.seeds):
            (folder / "corpus" / f"seed-{number}").write_bytes(seed)
            target.check(seed)  # So that those imports do not count as a hang.

        def mutate(data: bytes, limit: int, seed: int) -> bytes:
            rng = random.Random(seed)
            return target.mutate(data, rng, lambda part: atheris.Mutate(part, len(part) + 64))[:limit]

        flags = {"max_total_time": seconds, "timeout": HANG_SECONDS, "max_len": MAX_INPUT, "len_control": 0}
        flags |= {"artifact_prefix": f"{folder}/", "print_final_stats": 1}
        arguments = [sys.argv[0], str(folder / "corpus"), *(f"-{flag}={value}" for flag, value in flags.items())]
        atheris.Setup(arguments, target.check, custom_mutator=mutate)
        atheris.Fuzz()


def run(name: str, out: Path, seconds: int) -> bool:
    (out / name / "corpus").mkdir(parents=True, exist_ok=True)
    log = out / name / "log"
    with log.open("wb") as file, tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, __file__, name, "--out", out, "--seconds", str(seconds), "--scratch", scratch]
        status = subprocess.run(command, stdout=file, stderr=file).returncode
    text = log.read_text(errors="replace")
    executions = int((re.findall(r"number_of_executed_units: (\d+)", text) or [0])[-1])
    edges = int((re.findall(r" cov: (\d+)", text) or [0])[-1])
    saved = re.findall(r"Test unit written to (.*)", text)
    result = " ".join(["FAILED: see", str(log), *saved]) if status else "no finding"
    print(f"{name:<10}{executions:>12,} executions{edges:>8,} edges  {result}", flush=True)
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=120, help="for each target")
    parser.add_argument("--out", type=Path, metavar="DIR", help="by default a new temporary folder")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="check one saved input")
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not set(args.targets) <= set(TARGETS):
        parser.error(f"the targets are {', '.join(TARGETS)}")
    if args.seconds < 1:
        parser.error("--seconds is at least 1")
    if args.replay:
        if len(args.targets) != 1:
            parser.error("--replay takes one target")
        with tempfile.TemporaryDirectory() as scratch, opened(args.targets[0], Path(scratch)) as target:
            print("accepted" if target.check(args.replay.read_bytes()) else "refused", "with no finding")
        return 0
    if not importlib.util.find_spec("atheris"):
        parser.error("atheris is missing. Run: uv run --with atheris python benchmarks/fuzz.py")
    if args.scratch:
        fuzz(args.targets[0], args.out / args.targets[0], args.seconds, args.scratch)
    out = args.out or Path(tempfile.mkdtemp(prefix="stopgo-fuzz-"))
    passed = [run(name, out, args.seconds) for name in args.targets or TARGETS]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
