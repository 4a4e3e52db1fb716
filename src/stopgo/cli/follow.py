"""`stopgo log --follow` and `--after`: print records as a stream that can be resumed."""

import os
import stat
import sys
import time
from argparse import Namespace
from pathlib import Path

from stopgo.cli.output import complain, emit, say
from stopgo.core.errors import StopgoError
from stopgo.ledger.database import LedgerError
from stopgo.ledger.files import replace_file
from stopgo.ledger.records import CallJudged
from stopgo.ledger.search.finder import Search
from stopgo.ledger.store import Ledger
from stopgo.ledger.stream import Event, events_after

POLL_SECONDS = 0.25
RETRY_SECONDS = 2
_SHOWN = ("id", "tool", "verdict", "rules", "outcome", "state", "name", "by")


def stream(args: Namespace, search: Search) -> int:
    if args.last is not None or args.verify:
        raise StopgoError("A stream has no last call, and verifies nothing. Leave out --last and --verify.")
    if args.after is not None and args.cursor_file is not None:
        raise StopgoError("Give --after or --cursor-file, not both.")
    search.phrases()  # Refuse a bad search now, and not at the first call.
    ledger = Ledger.open(create=False)
    file = None if args.cursor_file is None else Path(args.cursor_file)
    cursor = _load(file) if file else args.after
    is_down = False
    while True:
        try:
            for page in events_after(ledger.db, cursor):
                for event in [each for each in page if _is_wanted(ledger, each, search, args.would)]:
                    _print(event, args.json)
                # The cursor is saved after the lines are out, so a crash can repeat lines and cannot skip any.
                sys.stdout.flush()
                cursor = page[-1].cursor
                if file:
                    _save(file, cursor)
            is_down = False
        except LedgerError as error:
            if not args.follow:
                raise
            if not is_down:
                complain(f"{error} The stream waits, and will go on where it stopped.")
            is_down = True
        if not args.follow:
            return 0
        time.sleep(RETRY_SECONDS if is_down else POLL_SECONDS)


def _is_wanted(ledger: Ledger, event: Event, search: Search, would: str | None) -> bool:
    if search == Search() and would is None:
        return True
    hit = ledger.search.check(event.record.n, search) if event.record.is_a(CallJudged) else None
    return hit is not None and would in (None, hit.call.would)


def _print(event: Event, as_json: bool) -> None:
    body = event.record.body
    if as_json:
        emit({**body, "cursor": event.cursor})
        return
    shown = (", ".join(body[name]) if name == "rules" else str(body[name]) for name in _SHOWN if body.get(name))
    say("  ".join([body["at"][:19], body["run"], body["kind"], *shown]))


def _load(file: Path) -> str | None:
    try:
        return file.read_text("ascii", "replace").strip()
    except FileNotFoundError:
        if not file.parent.is_dir():
            raise StopgoError(f"There is no folder {file.parent} for the cursor. Make it first.") from None
        return None


def _save(file: Path, cursor: str) -> None:
    """The lines go to disk first, or a power cut could keep the cursor and lose them."""
    if stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
        os.fsync(sys.stdout.fileno())
    replace_file(file, f"{cursor}\n".encode())
