"""How fast stopgo is, beside its peers and beside the bare operations that it builds on.

Prints one table. Exits 1 if a target is missed, and 2 if an engine gives a wrong verdict or a part cannot run.
"""

import argparse
import os
import platform
import sqlite3
import sys
import tempfile
from pathlib import Path

from speed_parts import ceilings, decisions, durable, gateway, processes
from speed_parts.timing import Options, Spoilt

PARTS = {
    "pure": decisions.measure,
    "durable": durable.measure,
    "gateway": gateway.measure_latency,
    "hook": processes.measure_hook,
    "remote-hook": processes.measure_remote_hook,
    "ceiling": ceilings.measure,
    "memory": gateway.measure_memory,
    "help": processes.measure_help,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="run this part; may be repeated")
    parser.add_argument("--quick", action="store_true", help="a tenth of the rounds, and smaller histories")
    parser.add_argument("--peers-python", metavar="FILE", help="a Python that has the peers' packages")
    parser.add_argument("--opa", metavar="FILE", help="OPA's program")
    parser.add_argument("--folder", metavar="DIR", help="for the ledgers: on a real disk, with 2 GB free")
    args = parser.parse_args()
    for flag, file in (("--peers-python", args.peers_python), ("--opa", args.opa)):
        if file and not (os.path.isfile(file) and os.access(file, os.X_OK)):
            parser.error(f"{flag}: {file} is not a program. Give its full path.")
    if args.folder and not os.path.isdir(args.folder):
        parser.error(f"--folder: {args.folder} is not a folder.")
    # Nothing of the caller's may reach the measured processes: a ledger, a collector, or uncached imports.
    for name in list(os.environ):
        if name.startswith(("STOPGO_", "OTEL_")) or name == "PYTHONDONTWRITEBYTECODE":
            del os.environ[name]
    print(
        f"{platform.system()} {platform.release()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}{', quick' * args.quick}\n"
    )
    print("| Measure | Result | Beside | Ratio | Target | Met |\n|---|---|---|---|---|---|")
    missed = False
    for name in args.only or PARTS:
        with tempfile.TemporaryDirectory(prefix="speed-", dir=args.folder) as folder:
            try:
                for row in PARTS[name](Options(Path(folder).resolve(), args.quick, args.peers_python, args.opa)):
                    print(row, flush=True)
                    missed |= row.met is False
            except Spoilt as error:
                print(f"The part `{name}` gives no figure: {error}", file=sys.stderr)
                return 2
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
