"""`stopgo log --refused`: the records that laptops sent and the server did not take."""

from argparse import Namespace
from typing import Any

from stopgo.cli.output import complain, emit, plural, say, table
from stopgo.core.errors import StopgoError
from stopgo.ledger.chain import Record
from stopgo.ledger.journals import refused_records
from stopgo.ledger.records import RecordRefused
from stopgo.ledger.store import Ledger

_OTHER_FLAGS = ("tool", "verdict", "would", "search", "since", "until", "follow", "after", "cursor_file", "verify")


def check_flags(args: Namespace) -> None:
    if args.index or any(getattr(args, flag) for flag in _OTHER_FLAGS):
        raise StopgoError("--refused goes only with --run, --principal, --last and --json.")


def list_refused(ledger: Ledger, args: Namespace) -> int:
    numbers = refused_records(ledger.db, run=args.run, laptop=args.principal, last=args.last)
    lines = (_fields(ledger.chain.get(n)) for n in numbers)
    if args.json:
        for line in lines:
            emit(line)
    elif rows := [(line["at"][:19], line["run"], (line["why"] or "(erased)")[:200]) for line in lines]:
        table(("Time (UTC)", "Run", "Why"), rows)
    else:
        say("No record was refused.")
    return 0


def warn_of_refused(ledger: Ledger, run: str) -> None:
    if count := len(ledger.chain.numbers(run, RecordRefused)):
        complain(f"The server refused {plural(count, 'record')} of this run. `stopgo log --refused` says why.")


def _fields(record: Record) -> dict[str, Any]:
    """`body` and `payload` are the texts that the laptop sent, which need not be JSON."""
    kept = record.payload or dict.fromkeys(("why", "body", "payload"))
    return {"run": record.body["run"], "at": record.body["at"], **kept}
