"""A made-up next format, whose migration converts rows and can be made to fail.

As a program, it opens the ledger as a release with that format would. With `killed`, it dies halfway.
"""

import os
import signal
import sys

from stopgo.ledger import migrations
from stopgo.ledger.store import Ledger


def next_format(halfway=lambda: None):
    def convert(db):
        db.run("INSERT INTO tools_seen SELECT tool, count(*) FROM calls GROUP BY tool")
        db.rows("SELECT 1")  # So that the server has received the write.
        halfway()
        db.run("UPDATE halts SET since = 1")

    statements = (
        "CREATE TABLE tools_seen (tool TEXT PRIMARY KEY, calls INTEGER NOT NULL)",
        "ALTER TABLE halts ADD since REAL",
    )
    return migrations.Migration(statements, convert)


if __name__ == "__main__":
    die = lambda: os.kill(os.getpid(), signal.SIGKILL)  # noqa: E731
    migrations.MIGRATIONS.append(next_format(die) if "killed" in sys.argv else next_format())
    print("ready", flush=True)
    sys.stdin.read()
    print(Ledger.open().db.rows("SELECT * FROM tools_seen"))
