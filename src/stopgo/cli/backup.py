"""`stopgo backup` and `restore`: copy the ledger to a file, and make a new ledger from one."""

from argparse import Namespace
from pathlib import Path

from stopgo.cli.output import plural, report
from stopgo.ledger import backup as backups
from stopgo.ledger.backup import Copied
from stopgo.ledger.receipts.keys import FILE_NAME
from stopgo.ledger.state import State
from stopgo.ledger.store import Ledger


def backup(args: Namespace) -> int:
    copied = backups.back_up(Ledger.open(create=False), Path(args.file), with_key=args.with_key)
    text = f"Wrote {args.file}: {plural(copied.records, 'record')}, checked."
    if copied.has_key:
        text += " It holds the signing key, so guard it as you would the key."
    elif copied.signer:
        text += f" The signing key is not in it: keep a copy of {FILE_NAME}, or use --with-key."
    elif args.with_key:
        text += " It holds no signing key, since this ledger has none yet. `stopgo key` makes one."
    return _done(args, copied, text)


def restore(args: Namespace) -> int:
    if args.dry_run:
        copied = backups.inspect(Path(args.file))
        return _done(args, copied, f"{args.file} is whole: {plural(copied.records, 'record')} as of {copied.taken}.")
    state = State.named()
    copied = backups.restore(Path(args.file), state)
    text = f"Restored {plural(copied.records, 'record')} to {state}, as of {copied.taken}."
    if copied.signer and not (state.folder / FILE_NAME).exists():
        text += f" To sign receipts, copy {FILE_NAME} into {state.folder}."
    text += (
        " If the old ledger was used after that, this one has forgotten it. Before agents start,"
        " deny approved tickets, revoke grants, and repeat any halt, erasure or revoked token."
    )
    return _done(args, copied, text)


def _done(args: Namespace, copied: Copied, text: str) -> int:
    fields = {"file": args.file, "records": copied.records, "taken": copied.taken, "has_key": copied.has_key}
    report(args.json, fields, text)
    return 0
