"""The cost of staging: four edits in a small workspace and a large one, and one cell of a workbook."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import openpyxl

from stopgo.parsers.tables import read_tables

SIZES = (100, 20_000)
ROUNDS = 15
EDITS = "echo $0 >> d0/f0; echo $0 > d0/new$0; rm d0/f$(($0 + 1)); sed -i s/^/x/ d0/f99"
WORKBOOK_ROUNDS = 3
READ = """
from stopgo.parsers.tables import read_tables
read_tables(open("claims.xlsx", "rb").read(), "claims.xlsx", key="Claim")
"""
POLICY = {
    "stopgo.toml": "facts_timeout = 600\n",
    "rules/main.cedar": """
@id("all") permit (principal, action, resource);
@id("large") forbid (principal, action == Action::"Clear", resource) when { context.amount > 1000 };
@id("amounts") forbid (principal, action == Action::"Edit", resource) when { context.columns.contains("Amount") };
""",
    "actions.py": """
from stopgo import action, route

@action
class Clear:
    amount: int

@action
class Edit:
    columns: frozenset[str]

@route(rows="claims.xlsx", key="Claim", matching={"Status": "cleared"})
def clear(row) -> Clear:
    return Clear(int(row.before["Amount"]))

@route(rows="claims.xlsx", key="Claim")
def edit(row) -> Edit:
    return Edit(row.columns)
""",
}


def fill(workspace: Path, files: int) -> None:
    for number in range(files):
        folder = workspace / f"d{number // 100}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"f{number % 100}").write_text(f"{number}\n" * 400)


def timed(work, *arguments) -> float:
    started = time.perf_counter()
    work(*arguments)
    return (time.perf_counter() - started) * 1000


def write_claims(path: Path, rows: int, cleared: int | None) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Claims")
    sheet.append(["Claim", "Member", "Provider", "Code", "Amount", "Status"])
    for row in range(rows):
        status = "cleared" if row == cleared else "open"
        sheet.append([f"C-{row}", f"M-{row % 4001}", f"P-{row % 97}", 99200 + row % 15, row % 900, status])
    book.save(path)


def workbook(rows: int, rounds: int) -> list[float]:
    """Median ms of staging one changed cell, of one read by a command, and of one read in this process."""
    with tempfile.TemporaryDirectory() as scratch:
        root, times = Path(scratch), []
        for name, text in POLICY.items():
            (root / "policy" / name).parent.mkdir(parents=True, exist_ok=True)
            (root / "policy" / name).write_text(text)
        (workspace := root / "workspace").mkdir()
        write_claims(root / "before", rows, None)
        write_claims(workspace / "after", rows, rows // 2)
        data, env = (root / "before").read_bytes(), {**os.environ, "STOPGO_STATE": str(root / "state")}

        def python(*arguments: str) -> None:
            subprocess.run([sys.executable, *arguments], cwd=workspace, env=env, check=True, capture_output=True)

        stage = ["-m", "stopgo", "run", "--stage", "--policy", str(root / "policy"), "--", "cp", "after", "claims.xlsx"]
        python(*stage[:-3], "touch", "note")  # The first command makes the ledger.
        for _ in range(rounds):
            (workspace / "claims.xlsx").write_bytes(data)
            cold = timed(python, "-c", READ)
            cell = timed(python, *stage)
            times.append((cell, cold, timed(lambda: read_tables(data, "claims.xlsx", key="Claim"))))
        return [statistics.median(column) for column in zip(*times, strict=True)]


def workbooks(sizes: list[int], rounds: int) -> None:
    print(f"{'Median ms':14}{'one cell staged':>16}{'one read':>12}{'ratio':>7}{'without start-up':>18}{'ratio':>7}")
    for rows in sizes:
        cell, cold, warm = workbook(rows, rounds)
        print(f"{f'{rows:,} rows':14}{cell:16.0f}{cold:12.0f}{cell / cold:7.1f}{warm:18.0f}{cell / warm:7.1f}")


def workspaces() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root, times = Path(scratch), {}
        env = {**os.environ, "STOPGO_STATE": str(root / "state")}
        env.pop("STOPGO_POLICY", None)
        for size in SIZES:
            fill(root / str(size), size)

        def run(size: int, number: int, *flags: str) -> None:
            command = [sys.executable, "-m", "stopgo", "run", *flags, "--", "bash", "-c", EDITS, str(number)]
            subprocess.run(command, cwd=root / str(size), env=env, check=True, capture_output=True)

        for turn in range(ROUNDS):
            for size in SIZES:
                times.setdefault(("stopgo run", size), []).append(timed(run, size, 2 * turn))
                times.setdefault(("stopgo run --stage", size), []).append(timed(run, size, 2 * turn + 1, "--stage"))
        for size in SIZES:
            times["copying the workspace, once", size] = [timed(shutil.copytree, root / str(size), root / f"c{size}")]
        print(f"{'Median ms':30}" + "".join(f"{size:>10,} files" for size in SIZES))
        for name in dict.fromkeys(name for name, _ in times):
            print(f"{name:30}" + "".join(f"{statistics.median(times[name, size]):16.0f}" for size in SIZES))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["workspaces", "workbooks"])
    parser.add_argument("--rows", type=int, nargs="+", default=[5_000, 50_000], help="the sizes of the workbooks")
    parser.add_argument("--rounds", type=int, default=WORKBOOK_ROUNDS, help="for each workbook")
    args = parser.parse_args()
    if args.only != "workbooks":
        workspaces()
    if args.only != "workspaces":
        workbooks(args.rows, args.rounds)


if __name__ == "__main__":
    main()
