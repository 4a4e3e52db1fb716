"""Times SQLite's commits, from outside stopgo. As a program, `commits.py FILE ARGS...` does so for `stopgo ARGS...`."""

import json
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path


@contextmanager
def timed_commits() -> Iterator[list[float]]:
    """The seconds of each commit on a connection that is opened inside."""
    taken: list[float] = []

    class Timed(sqlite3.Connection):
        def execute(self, statement, *parameters):
            began = time.perf_counter()
            cursor = super().execute(statement, *parameters)
            if statement == "COMMIT":
                taken.append(time.perf_counter() - began)
            return cursor

    connect, sqlite3.connect = sqlite3.connect, partial(sqlite3.connect, factory=Timed)
    try:
        yield taken
    finally:
        sqlite3.connect = connect


if __name__ == "__main__":
    from stopgo.cli import main

    with timed_commits() as seconds:
        status = main(sys.argv[2:])
    Path(sys.argv[1]).write_text(json.dumps(seconds))
    sys.exit(status)
