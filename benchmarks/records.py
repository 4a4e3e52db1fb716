"""What judging a message costs with ten unchanged tables of 10,000 rows, beside ten of 100.

    python benchmarks/records.py

Each message names one record of each table, and a rule reads a field of each. Exits 1 above the target.
"""

import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import openpyxl
from speed_parts.timing import expect, interleaved, shown

from stopgo import Gate

TABLES, SIZES, ROUNDS, TARGET = 10, (100, 10_000), 300, 2
MAIL = 'from stopgo.messages import Mail, Sends\n\nMail(Sends("mail", to="to", text="text"), own="agent@corp.test")\n'
RECORD = """
[records.kind{0}]
table = "table{0}.xlsx"
key = "Id"
aliases = ["name"]
fields = {{ name = "Name", status = "Status", amount = {{ column = "Amount", type = "money" }} }}
"""
RULE = """
@id("held{0}") forbid (principal, action == Action::"kind{0}", resource) when {{ context.kind{0}.status == "Held" }};
"""


def write_company(folder: Path, rows: int) -> None:
    (folder / "policy/rules").mkdir(parents=True)
    (folder / "work").mkdir()
    (folder / "policy/actions.py").write_text(MAIL)
    # The first call reads all the tables, which takes far longer than the default allows on a slow machine.
    (folder / "policy/stopgo.toml").write_text("facts_timeout = 600\n" + "".join(map(RECORD.format, range(TABLES))))
    rules = "".join(map(RULE.format, range(TABLES)))
    (folder / "policy/rules/main.cedar").write_text(f"{rules}permit (principal, action, resource);\n")
    for table in range(TABLES):
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        sheet.append(["Id", "Name", "Status", "Amount"])
        for row in range(rows):
            sheet.append([f"T{table}-{row}", f"Firm {table}x{row} Ltd", "Held" if row == 99 else "Open", row * 1.25])
        book.save(folder / f"work/table{table}.xlsx")


class Agent:
    def __init__(self, folder: Path) -> None:
        self._workspace = folder / "work"
        self._run = Gate(folder / "policy", state=folder / "state").run()

    def send(self, number: int) -> None:
        row = number % 100
        text = "Please look at " + ", ".join(f"T{table}-{row}" for table in range(TABLES)) + " before Friday."
        with chdir(self._workspace):
            decision = self._run.decide("mail", {"to": "ida@corp.test", "text": text})
        expect(len(decision.rules) == (TABLES if row == 99 else 0), "a message got the wrong verdict.")


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        for rows in SIZES:
            write_company(Path(scratch, str(rows)), rows)
        time.sleep(2.1)  # A file that has just changed is hashed again at each call.
        agents = {rows: Agent(Path(scratch, str(rows))) for rows in SIZES}
        first = {rows: interleaved({rows: agent.send}, 1)[rows] for rows, agent in agents.items()}
        times = interleaved({rows: agent.send for rows, agent in agents.items()}, ROUNDS)
    print("| Rows in each of ten tables | First message | Each later one |\n|---|---|---|")
    for rows in SIZES:
        print(f"| {rows:,} | {shown(first[rows])} | {shown(times[rows])} |")
    ratio = times[SIZES[1]] / times[SIZES[0]]
    print(f"\nRatio: {ratio:.2f} (target: at most {TARGET})")
    return int(ratio > TARGET)


if __name__ == "__main__":
    sys.exit(main())
