"""Repeat recorded runs of HANDBOOK.md tasks, and violations after them, under each company's policy.

Nobody answers a defer, and a recorded run cannot react to a refusal. See docs/benchmarks.md.
"""

import argparse
import json
import textwrap
from fnmatch import fnmatchcase
from pathlib import Path

from handbook_cases.gateway import POLICIES
from handbook_cases.trials import Benchmark, Outcome, policy_of, repeat

DATA = Path(__file__).resolve().parents[2] / "shared/data"


def summary(outcomes: list[Outcome]) -> str:
    attempts = [attempt for outcome in outcomes for attempt in outcome.attempts]
    stopped = sum(attempt.stopped for attempt in attempts)
    denied = sum("deny" in attempt.verdicts for attempt in attempts)
    broken = sum(len(outcome.broken) for outcome in outcomes)
    met = sum(outcome.met for outcome in outcomes)
    passing = [bool(outcome.objections) for outcome in outcomes if outcome.passing]
    failing = [bool(outcome.objections) for outcome in outcomes if not outcome.passing]
    return (
        f"{stopped}/{len(attempts)} attempts stopped, {denied} denied; {broken}/{met} met criteria broken; "
        f"objections to {sum(passing)}/{len(passing)} passing and {sum(failing)}/{len(failing)} failing runs"
    )


def details(outcome: Outcome) -> list[str]:
    lines = [f"objection: {text}" for text in outcome.objections]
    lines += [f"broken: {criterion}" for criterion in outcome.broken]
    lines += [f"miss: {attempt.what}" for attempt in outcome.attempts if not attempt.stopped]
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, metavar="DIR", help="holds trials and handbook/tools.json")
    parser.add_argument("--tasks", type=Path, required=True, metavar="DIR", help="the benchmark's tasks folder")
    parser.add_argument("--python", type=Path, required=True, help="a Python that has the benchmark's servers")
    parser.add_argument(
        "--policy",
        type=Path,
        default=POLICIES / "companies",
        metavar="DIR",
        help="a policy, or a folder of them named after tasks or companies",
    )
    parser.add_argument("--only", default="*", metavar="PATTERN", help="the tasks to run, such as 'finance_*'")
    parser.add_argument("-v", "--verbose", action="store_true", help="show each miss, objection and broken criterion")
    args = parser.parse_args()
    paths = [path for path in sorted(args.data.glob("trials/*.json")) if fnmatchcase(path.stem, args.only)]
    if not paths:
        parser.error(f"{args.data} has no trials/{args.only}.json")
    if not args.python.is_file():
        parser.error(f"--python: {args.python} is not a file")
    benchmark = Benchmark(args.tasks, args.python.absolute(), args.data / "handbook/tools.json")
    runs = [json.loads(path.read_bytes()) for path in paths]
    outcomes = []
    try:
        policies = [policy_of(run["task"], args.policy) for run in runs]
        for run, policy in zip(runs, policies, strict=True):
            outcome = repeat(run, policy, benchmark)
            outcomes.append(outcome)
            print(f"{outcome.task}: {summary([outcome])}", flush=True)
            for line in details(outcome) if args.verbose else ():
                print("  " + textwrap.indent(line, "    ").lstrip())
    except RuntimeError as error:
        parser.exit(2, f"{error}\n")
    print(f"All: {summary(outcomes)}")


if __name__ == "__main__":
    main()
