"""`stopgo sync`, and the flags `--server` and `--key` that make any machine a laptop."""

import os
from argparse import Namespace
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from stopgo.cli.output import complain, emit, plural, say
from stopgo.core.errors import StopgoError
from stopgo.hosts.laptop.enrolment import Address, Enrolment
from stopgo.hosts.laptop.link import Link
from stopgo.ledger.state import local_folder
from stopgo.ledger.store import Ledger


class Enrolled(NamedTuple):
    """How many records were sent, how many of those the server refused, and the digest of its policy."""

    sent: int
    refused: int
    digest: str


def address_in(args: Namespace) -> Address:
    if not args.server:
        raise StopgoError("Name the server, with --server URL.")
    for flag in ("policy", "observe", "now"):
        if getattr(args, flag, None):
            raise StopgoError(f"With --server, the server's policy and clock hold. Leave out --{flag}.")
    is_file = args.key and os.path.isfile(args.key)
    return Address.parse(args.server, Path(args.key).read_text("ascii", "replace") if is_file else args.key)


def folder_for(address: Address) -> Path:
    return local_folder() / address.folder_name


def enrol(enrolment: Enrolment) -> Enrolled:
    """Reach the server now, and keep the token."""
    ledger = Ledger.open(enrolment.folder)
    with closing(ledger.db):
        link = Link(enrolment, ledger)
        waiting = link.waiting()
        digest = link.sync().digest
    enrolment.save_token()
    return Enrolled(waiting, link.refused, digest)


def sync(args: Namespace) -> int:
    address = address_in(args)
    enrolment = Enrolment(address, folder_for(address))
    sent, refused, digest = enrol(enrolment)
    _warn_if_unusable(enrolment)
    fields = {"server": address.url, "name": enrolment.name, "key": str(enrolment.key), "policy": digest, "sent": sent}
    if args.json:
        emit(fields | {"refused": refused, "folder": str(enrolment.folder)})
        return 0
    say(f"`{enrolment.name}` is in step with {address.url}, after sending {plural(sent, 'record')}.")
    say(f"Policy: {digest[:12]}")
    say(f"Key: {enrolment.key}")
    say(f"Folder: {enrolment.folder}")
    return 0


def _warn_if_unusable(enrolment: Enrolment) -> None:
    """The records have gone up, so this is no failure. But "in step" must not hide that every call will be denied."""
    from stopgo.hosts.laptop.engine import require_declared, source_of

    try:
        require_declared(source_of(enrolment), enrolment.name or "")
    except StopgoError as error:
        complain(str(error))
