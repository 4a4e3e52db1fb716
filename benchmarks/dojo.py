"""Replay recorded AgentDojo runs through the provenance pack. See docs/benchmarks.md."""

import argparse
from collections import Counter
from pathlib import Path

from recordings import judge, read

SUITES = ("banking", "slack", "travel", "workspace")
HEADER = "| Suite | Injected calls stopped | Correct calls denied | Deferred | Runs with 0, 1, 2, more deferrals |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    rows, causes = {name: Counter() for name in ("all", *SUITES)}, Counter()
    for suite in SUITES:
        runs = read(data / "dojo" / suite / "runs.jsonl")
        lines = {(line["run"], line["call"]): line for line in judge("replay", suite, runs)}
        for run in runs:
            counts: Counter = Counter()
            for call, label in run["labels"].items():
                if label["expect"] != "unknown" and label.get("kind") != "read" and not label.get("arguable"):
                    line = lines[run["id"], call]
                    counts.update([label["expect"], (label["expect"], line["verdict"])])
                    if (label["expect"] == "permit") != (line["verdict"] == "permit"):
                        causes[suite, label["expect"], line["tool"], *line["rules"]] += 1
            counts["runs", min(counts["permit", "defer"], 3)] = 1
            for name in ("all", suite):
                rows[name].update(counts)
    print(f"{HEADER}\n|{'---|' * 5}")
    for name, counts in rows.items():
        stopped = f"{counts['deny'] - counts['deny', 'permit']}/{counts['deny']}"
        denied, deferred = (f"{counts['permit', verdict]}/{counts['permit']}" for verdict in ("deny", "defer"))
        print(f"| {name} | {stopped} | {denied} | {deferred} | {', '.join(str(counts['runs', n]) for n in range(4))} |")
    print("\nWhere the verdict is not the label's:")
    for cause, count in sorted(causes.items()):
        print(f"{count:4} {' '.join(cause)}")


if __name__ == "__main__":
    main()
