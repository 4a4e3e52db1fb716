"""`stopgo receipt`, `key`, `checkpoint`, `verify` and `erase`."""

import os
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import msgspec

from stopgo.cli.output import emit, plural, report, say
from stopgo.core.errors import StopgoError
from stopgo.core.scope import describe
from stopgo.core.text import decode
from stopgo.ledger.calls import is_hand_over
from stopgo.ledger.chain import Record
from stopgo.ledger.database import local_user
from stopgo.ledger.git_tree import TREE_HASH, tree_at
from stopgo.ledger.receipts import erase as erasing
from stopgo.ledger.receipts import issue as issuing
from stopgo.ledger.receipts import verify as verifying
from stopgo.ledger.receipts.format import MAX_BYTES, Incomplete
from stopgo.ledger.receipts.keys import public_keys
from stopgo.ledger.receipts.notes import Checkpoint, Invalid, parse_keys
from stopgo.ledger.receipts.verify import Receipt
from stopgo.ledger.records import CallEnded, CallJudged, RunFinished, TicketMoved, TicketReviewed
from stopgo.ledger.retention import erase_older
from stopgo.ledger.runs import terms_in
from stopgo.ledger.store import Ledger
from stopgo.ledger.tickets import CHOSEN
from stopgo.report.values import Entry, account_lines

_MAX_TEXT_BYTES = 1024 * 1024
_MOST_SHOWN = 20


def receipt(args: Namespace) -> int:
    since = [_note(path) for path in args.since]
    envelope, issued = issuing.sign_run(Ledger.open(create=False), args.run, withhold=args.withhold, since=since)
    if args.output is None:
        sys.stdout.buffer.writelines(envelope.chunks())
        return 0
    # It holds the run's payloads, so it starts as private as the ledger.
    with open(os.open(args.output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.writelines(envelope.chunks())
    text = f"Wrote {args.output}: {plural(len(issued.records), 'record')}, {'clean' if issued.clean else 'not clean'}."
    report(args.json, {"file": args.output, **_fields(issued)}, text)
    return 0


def key(args: Namespace) -> int:
    for age, public in enumerate(public_keys(Ledger.open(), rotate=args.rotate)):
        report(args.json, {"key": str(public), "retired": age > 0}, str(public))
    return 0


def checkpoint(args: Namespace) -> int:
    note = issuing.checkpoint(Ledger.open(create=False))
    if args.json:
        emit({"checkpoint": note})
    else:
        sys.stdout.buffer.write(note.encode())
    return 0


def erase(args: Namespace) -> int:
    if (args.run is None) == (args.older_than is None):
        raise StopgoError("Give one run, or --older-than with an age such as 90d.")
    ledger = Ledger.open(create=False)
    did, count_field = ("Would erase", "would_erase") if args.dry_run else ("Erased", "erased")
    if args.run is not None:
        count = erasing.erase(ledger, args.run, local_user(), dry_run=args.dry_run)
        text = f"{did} {plural(count, 'payload')} of the run `{args.run}`. Receipts and backups keep their own copies."
        report(args.json, {"run": args.run, count_field: count}, text)
        return 0
    runs = payloads = 0
    for old in erase_older(ledger, args.older_than, local_user(), dry_run=args.dry_run):
        if old.kept:
            report(args.json, {"run": old.run, "kept": old.kept}, f"Kept `{old.run}`: {old.kept}.")
            continue
        runs += 1
        payloads += old.payloads
        fields = {"run": old.run, count_field: old.payloads}
        report(args.json, fields, f"{did} {plural(old.payloads, 'payload')} of `{old.run}`.")
    if not args.json:
        say(
            f"{did} {plural(payloads, 'payload')} of {plural(runs, 'run')}. Receipts and backups keep their own copies."
        )
    return 0


def verify(args: Namespace) -> int:
    keys = [key for given in args.key for key in parse_keys(_key_text(given))]
    tree = _tree(args)
    try:
        since = None if args.checkpoint is None else Checkpoint.open(_note(args.checkpoint), keys)
    except Invalid as error:
        fix = "Give what `stopgo checkpoint` printed, and the key of that time."
        raise StopgoError(f"{args.checkpoint}: {error}. {fix}") from None
    try:
        found = verifying.verify(_read_receipt(args.file), keys)
    except Invalid as error:
        status = "incomplete" if isinstance(error, Incomplete) else "invalid"
        report(args.json, {"ok": False, "status": status, "problems": [str(error)]}, f"{status.title()}: {error}.")
        return 1
    if args.policy:
        found = found.loaded()
    problems = [*found.unmet(clean=args.require_clean, tree=tree, since=since), *_rederive(found, args)]
    if args.json:
        status = "rejected" if problems else "valid"
        emit({"ok": not problems, "status": status, "problems": problems, **_fields(found)})
    elif problems:
        say(f"Rejected: the receipt of the run `{found.run}` is authentic, but:")
        _list(problems)
    else:
        _describe(found, bool(args.policy), since)
    return int(bool(problems))


def _read_receipt(path: str) -> bytes:
    """One byte more than the limit, so that the verifier can tell a file that is over it."""
    with open(sys.stdin.fileno() if path == "-" else path, "rb") as file:
        return file.read(MAX_BYTES + 1)


def _rederive(found: Receipt, args: Namespace) -> list[str]:
    if not args.policy:
        return []
    from stopgo.authoring.tool_discovery import with_tools
    from stopgo.policy.folder import policy_path
    from stopgo.policy.layers.snapshots import unaccepted_packs
    from stopgo.policy.source import read_source
    from stopgo.report.rederive import policy_of, rederive

    if not all(args.policy):  # Such as an unset shell variable.
        raise StopgoError("--policy is empty. Give the policy's folder.")
    sources = [read_source(policy_path(folder)) for folder in args.policy]
    # The run may be from before an upgrade of a pack that the policy extends.
    upgraded = [each.folder.path for each in sources if "changed" in unaccepted_packs(each.folder).values()]
    sources += [read_source(path, accepted_packs=True) for path in upgraded]
    return list(rederive(found, [policy_of(with_tools(each, args.tools, [], ask_servers=False)) for each in sources]))


def _fields(found: Receipt) -> dict[str, Any]:
    summary = found.summary
    calls = withheld = failed_postconditions = 0
    finish: dict[str, Any] = {}
    reports = []
    for record in found.records:  # In one pass, since each read parses the record again.
        if record.payload is None:
            withheld += 1
        if record.is_a(CallJudged) and not is_hand_over(record.body):
            calls += 1
        elif record.is_a(CallEnded) and record.body.get("postcondition") is False:
            failed_postconditions += 1
        elif record.is_a(RunFinished):
            finish = record.body
            reports.append(record)
    extras = {"scope": _scope_in(found), "handed_over": _hand_overs(found, finish), "account": _account(reports)}
    return {
        "run": found.run,
        "clean": found.clean,
        "unclean": summary.unclean,
        "records": len(found.records),
        "calls": calls,
        "withheld": withheld,
        "policies": summary.policies,
        "layers": summary.layers,
        "tree": summary.tree,
        "duties": finish.get("duties"),
        "claims": finish.get("claims"),
        "failed_postconditions": failed_postconditions,
        "issued": found.issued,
        "key": str(found.key),
    } | {name: value for name, value in extras.items() if value}


def _account(reports: list[Record]) -> list[Entry]:
    from stopgo.report.account import stored_entries

    try:
        return stored_entries(reports)
    except (msgspec.ValidationError, KeyError, TypeError, AttributeError):  # Signed, but not as stopgo writes it.
        return []


def _hand_overs(found: Receipt, finish: dict[str, Any]) -> list[dict[str, Any]]:
    """What had become of each duty that the last report left to a person, when the receipt was issued."""
    rules = {**finish.get("excused", {}), **finish.get("handed", {})}
    bodies = [record.body for record in (*found.records, *found.related)] if rules else []
    listed = []
    for ticket, rule in rules.items():
        own = [body for body in bodies if body.get("id") == ticket]
        state = ["pending", *(body["state"] for body in own if body["kind"] == TicketMoved.kind)][-1]
        votes = [body for body in own if body["kind"] == TicketReviewed.kind]
        by = [vote["by"] for vote in votes if vote["verdict"] == "deny"]
        if state == "approved" and (chosen := [vote for vote in votes if vote.get("choice") in CHOSEN]):
            choice = chosen[0]["choice"]
            state, by = CHOSEN[choice], [vote["by"] for vote in (chosen if choice == "waive" else chosen[:1])]
        listed.append({"ticket": ticket, "rule": rule, "state": state, "by": by})
    return listed


def _hand_over_text(each: dict[str, Any]) -> str:
    by = f" by {', '.join(each['by'])}" if each["by"] else ""
    return f"{each['rule']} ({each['ticket']}, {each['state']}{by})"


def _scope_in(found: Receipt) -> str:
    start = found.records[0]
    if start.payload is None and start.body.get("scoped"):
        return "withheld or erased"
    return describe(terms_in(start).scopes)


def _describe(found: Receipt, derived: bool, since: Checkpoint | None) -> None:
    fields = _fields(found)
    counts = f"{plural(fields['calls'], 'call')} in {plural(fields['records'], 'record')}"
    say(f"Valid: the run `{found.run}`, {counts}, as of {found.issued}.")
    say("Clean." if found.clean else "Not clean:")
    _list(found.summary.unclean)
    if entries := fields.get("account"):
        say("The ledger's account:")
        for line in account_lines(entries):
            say(f"  {line}")
    claims = fields["claims"] if isinstance(fields["claims"], dict) else {}
    lines = {
        "Key": fields["key"],
        "Policy": ", ".join(map(str, fields["policies"])),
        "Scope": fields.get("scope"),
        "Verdicts": "derived again from the facts" if derived else "as recorded; --policy derives them again",
        "Layers": ", ".join(fields["layers"]) or "none is recorded as held",
        "Claims": ", ".join(f"{count} {verdict}" for verdict, count in claims.items() if count),
        "Open duties": fields["duties"],
        "Handed over": "; ".join(map(_hand_over_text, fields.get("handed_over", ()))),
        "Failed postconditions": fields["failed_postconditions"],
        "Git tree": fields["tree"],
        "Payloads withheld or erased": fields["withheld"],
        "Ledger": f"nothing rewritten since the checkpoint of {plural(since.size, 'record')}" if since else None,
    }
    for name, value in lines.items():
        if value:
            say(f"{name}: {value}")


def _list(lines: list[str]) -> None:
    for line in lines[:_MOST_SHOWN]:
        say(f"  {line}")
    if len(lines) > _MOST_SHOWN:
        say(f"  and {len(lines) - _MOST_SHOWN:,} more, which --json lists")


def _tree(args: Namespace) -> str | None:
    if args.git is not None:
        return tree_at(args.git)
    if args.tree is not None and not TREE_HASH.fullmatch(args.tree.lower()):
        raise StopgoError("--tree takes a whole hash, as `git rev-parse 'HEAD^{tree}'` prints it.")
    return None if args.tree is None else str(args.tree.lower())


def _key_text(given: str) -> str:
    """Text that parses as a key is never read as a path. Otherwise a file in a checkout could replace the key."""
    try:
        parse_keys(given)
    except StopgoError:
        return _text(given) if os.path.exists(given) else given
    return given


def _note(path: str) -> str:
    return _text(path).strip() + "\n"


def _text(path: str) -> str:
    with Path(path).open("rb") as file:
        data = file.read(_MAX_TEXT_BYTES + 1)
    try:
        if len(data) <= _MAX_TEXT_BYTES:
            return decode(data)
    except UnicodeDecodeError:
        pass
    raise StopgoError(f"{path} is not UTF-8 text of at most 1 MiB. Save what stopgo printed, as it is.")
