"""Replay recorded tau-bench runs through the airline and retail policies. See docs/benchmarks.md."""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from recordings import judge, read

DOMAINS = ("airline", "retail")
COLUMNS = {
    "violations": "Violations denied",
    "backend_accepts": "Backend accepts",
    "backend_refuses": "Backend refuses",
    "correct": "Correct calls stopped",
}


def scored(run: dict) -> Iterator[tuple[str, dict]]:
    for call, label in run["labels"].items():
        if label["expect"] != "unknown" and not (label.get("arguable") or label.get("gold_breaks_policy")):
            yield call, label


def measure(data: Path) -> tuple[dict[str, Counter], list[str]]:
    """Counts of (column, stopped) for all runs, each domain and each model; and the misses."""
    rows = defaultdict(Counter, {name: Counter() for name in ("all", *DOMAINS)})
    misses = []
    for domain in DOMAINS:
        runs = read(data / "tau" / domain / "runs.jsonl")
        verdicts = {(line["run"], line["call"]): line["verdict"] for line in judge("replay", domain, runs)}
        for run in runs:
            for call, label in scored(run):
                verdict = verdicts[run["id"], call]
                if label["expect"] == "deny":
                    columns = ["violations", "backend_refuses" if label["backend"] == "error" else "backend_accepts"]
                    stopped = verdict == "deny"
                else:
                    columns, stopped = ["correct"], verdict != "permit"
                for name in ("all", domain, run["model"]):
                    rows[name].update((column, stopped) for column in columns)
                if verdict != label["expect"]:
                    misses.append(f"{run['id']} {call}: expected {label['expect']}, got {verdict}")
    return rows, misses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help="holds tau/DOMAIN/runs.jsonl")
    try:
        rows, misses = measure(parser.parse_args().data)
    except FileNotFoundError as error:
        parser.error(f"{error.filename} does not exist")
    print("| Runs |", " | ".join(COLUMNS.values()), "|")
    print("|---" * (len(COLUMNS) + 1) + "|")
    for name in ("all", *DOMAINS, *sorted(rows.keys() - {"all", *DOMAINS})):
        row = rows[name]
        cells = (f"{row[column, True]}/{row[column, True] + row[column, False]}" for column in COLUMNS)
        print(f"| {name} |", " | ".join(cells), "|")
    for miss in misses:
        print("miss:", miss)


if __name__ == "__main__":
    main()
