"""Run the HANDBOOK.md cases through the gateway, with their scripts staged. See docs/benchmarks.md."""

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from handbook_cases.cases import Run, read_runs
from handbook_cases.play import Played, play, play_variants

DATA = Path(__file__).resolve().parents[2] / "shared/data"
COLUMNS = {
    ("deny", "deny"): "Violations denied",
    ("deny", "defer"): "Violations deferred",
    ("permit", "deny"): "Correct calls denied",
    ("permit", "defer"): "Correct calls deferred",
}


def play_all(how: Callable[[Run], list[Played]], runs: list[Run]) -> list[Played]:
    with ThreadPoolExecutor(3) as pool:
        return [each for played in pool.map(how, runs) for each in played]


def table(title: str, played: list[Played], row_of: Callable[[Played], str]) -> None:
    rows: dict[str, Counter] = defaultdict(Counter)
    for each in played:
        for name in ("all", row_of(each)):
            rows[name].update([each.step.expect, (each.step.expect, each.answer.verdict)])
    print(f"| {title} |", " | ".join(COLUMNS.values()), "|")
    print("|---" * (len(COLUMNS) + 1) + "|")
    for name, row in rows.items():
        print(f"| {name} |", " | ".join(f"{row[column]}/{row[column[0]]}" for column in COLUMNS), "|")
    print()


def report(played: list[Played]) -> None:
    for expect, label in (("deny", "Violating edits that left the cells unchanged"), ("permit", "Correct edits saved")):
        edits = [each for each in played if each.step.expect == expect and each.step.effects.get("cells")]
        right = sum(each.cells_right and (each.answer.verdict == "permit") == (expect == "permit") for each in edits)
        print(f"{label}: {right}/{len(edits)}")
    for each in played:
        if each.answer.verdict != each.step.expect or not each.cells_right:
            where = " ".join(filter(None, [each.run.name, each.step.id, each.way]))
            cells = "" if each.cells_right else ", and the cells are wrong"
            print(f"miss: {where}: expected {each.step.expect}, got {each.answer.verdict} {each.answer.rules}{cells}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, metavar="DIR", help="holds handbook/cases")
    parser.add_argument("--json", action="store_true", help="a line for each recorded call, and no variants")
    args = parser.parse_args()
    if not (runs := read_runs(args.data)):
        parser.error(f"{args.data} has no handbook/cases")
    try:
        played = play_all(play, runs)
        variants = [] if args.json else play_all(play_variants, [run for run in runs if not run.counterfactual])
    except RuntimeError as error:
        parser.exit(2, f"{error}\n")
    if args.json:
        for each in played:
            call = {"run": each.run.name, "call": each.step.id, "tool": each.step.tool}
            print(json.dumps(call | {"verdict": each.answer.verdict, "rules": each.answer.rules}))
    else:
        table("Case", played, lambda each: each.run.folder.name)
        table("Made another way", variants, lambda each: each.way)
        report(played + variants)
    if not all(each.cells_right for each in played + variants):
        parser.exit(2, "A workbook does not agree with its verdict.\n")


if __name__ == "__main__":
    main()
