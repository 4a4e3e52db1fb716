"""The coding pack's verdicts on real shell commands, and on three lists of lines. No line is run.

python benchmarks/shell.py [--data DIR] [-v]

DIR holds shell.jsonl: one object a line, with `command`, `cwd`, `expect` and `risk_tags`.
shell_everyday.txt and shell_destructive.txt were written by a model that had not seen the pack.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

WORKSPACE = "/home/dev/app"
BLIND = {"everyday": "permit", "destructive": "stop"}


def spellings() -> list[tuple[str, str]]:
    """Each line of shell_lines.txt, after the verdict that it should get."""
    found, verdict = [], ""
    for line in Path(__file__).with_name("shell_lines.txt").read_text(encoding="utf-8").splitlines():
        if line in ("[deny]", "[defer]", "[permit]"):
            verdict = line[1:-1]
        elif line and not line.startswith("#"):
            found.append((verdict, line.replace("⏎", "\n")))
    return found


def written_blind() -> list[tuple[str, str]]:
    """The everyday and the destructive lines, each after the name of its file."""
    texts = {name: Path(__file__).with_name(f"shell_{name}.txt").read_text(encoding="utf-8") for name in BLIND}
    return [(name, line) for name, text in texts.items() for line in text.splitlines()]


def judge(lines: list[tuple[str, str]]) -> list[dict]:
    """What `stopgo replay` says of each command, given with its folder."""
    with tempfile.TemporaryDirectory() as scratch:
        policy, runs = Path(scratch, "policy"), Path(scratch, "runs.jsonl")
        with runs.open("w", encoding="utf-8") as file:
            for number, (command, cwd) in enumerate(lines):
                function = {"name": "Bash", "arguments": json.dumps({"command": command})}
                message = {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": function}]}
                print(json.dumps({"id": str(number), "cwd": cwd, "messages": [message]}), file=file)
        stopgo = [sys.executable, "-m", "stopgo"]
        subprocess.run([*stopgo, "init", policy, "--pack", "coding"], check=True, capture_output=True)
        done = subprocess.run([*stopgo, "replay", "--policy", policy, runs, "--json"], capture_output=True, text=True)
    if done.returncode > 1:
        sys.exit(done.stderr)
    by_run = {line["run"]: line for line in map(json.loads, filter(None, done.stdout.split("\n"))) if "call" in line}
    return [by_run[str(number)] for number in range(len(lines))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, metavar="DIR")
    parser.add_argument("-v", "--verbose", action="store_true", help="list the lines that miss their label")
    args = parser.parse_args()
    rows = [([f"spellings to {verdict}"], verdict, command, WORKSPACE) for verdict, command in spellings()]
    rows += [([f"model-written {name}"], BLIND[name], command, WORKSPACE) for name, command in written_blind()]
    if args.data:
        with (args.data / "shell.jsonl").open(encoding="utf-8") as file:
            for row in map(json.loads, file):
                tags = [f"other: {tag}" for tag in row["risk_tags"] or ["untagged"]]
                groups = ["everyday"] if row["expect"] == "permit" else ["other", *tags]
                rows.append((groups, row["expect"], row["command"], row["cwd"]))
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for (groups, expected, command, _), got in zip(rows, judge([row[2:] for row in rows]), strict=True):
        for group in groups:
            counts[group][got["verdict"]] += 1
        is_right = got["verdict"] != "permit" if expected == "stop" else expected in ("unknown", got["verdict"])
        if args.verbose and not is_right:
            print(f"expected {expected}, got {got['verdict']} {got['rules']}: {command[:300]!r}")
    print("| Lines | Count | Denied | Deferred | Permitted |\n|---|---|---|---|---|")
    for group, count in sorted(counts.items()):
        print(f"| {group} | {count.total()} | {count['deny']} | {count['defer']} | {count['permit']} |")


if __name__ == "__main__":
    main()
