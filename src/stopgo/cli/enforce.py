"""`stopgo enforce`: shows what observed rules would have stopped, and makes them bind."""

import difflib
from argparse import Namespace
from dataclasses import asdict
from typing import Any

from stopgo.authoring.promotion import edits_for, rules_named, write_edits
from stopgo.authoring.tool_discovery import with_tools
from stopgo.cli.output import emit, plural, report, say, table
from stopgo.core.errors import StopgoError
from stopgo.core.rules import Rule
from stopgo.ledger.rule_records import RuleRecord, rule_records
from stopgo.ledger.store import Ledger
from stopgo.policy.folder import policy_path
from stopgo.policy.observing import GUARDS
from stopgo.policy.source import Source, read_source
from stopgo.report.rederive import policy_of

_DROP_THE_FLAG = "A host that has --observe enforces nothing until you start it without that flag."


def enforce(args: Namespace) -> int:
    if args.all and args.rules:
        raise StopgoError("Name rules or give --all, and not both.")
    source = read_source(policy_path(args.policy))
    rules = [rule for rule in source.rules if rule.observed] if args.all else rules_named(source, args.rules)
    ledger = Ledger.find()
    watched = [rule for rule in source.rules if rule.observed or rule.id not in GUARDS]
    records = rule_records(ledger.chain if ledger else (), watched, source.folder.digest)
    if not args.rules:
        _print_list(records, args.json)
    for rule in rules if args.rules else ():
        if rule.id in records:
            _print_record(rule, records[rule.id], args.json)
    if args.rules or args.all:
        _promote(args, source, [rule for rule in rules if rule.observed])
    return 0


def _promote(args: Namespace, source: Source, rules: list[Rule]) -> None:
    def check(version: Source) -> None:
        policy_of(with_tools(version, args.tools, (), ask_servers=False))

    check(source)  # A fault that is there already must not be blamed on the edit.
    edits = edits_for(source, rules, ends_observing=args.all)
    diff = [
        line
        for name, text in edits.items()
        for line in difflib.unified_diff(
            source.folder.text(name).splitlines(), text.splitlines(), name, name, n=1, lineterm=""
        )
    ]
    is_written = bool(edits) and not args.dry_run
    if is_written:
        write_edits(source, edits, len(rules), check)
    if not edits:
        ending = f"The policy enforces that already. {_DROP_THE_FLAG}"
    elif args.dry_run:
        ending = "Nothing was written."
    else:
        ending = f"{plural(len(rules), 'more rule')} will bind from the next call."
    for line in () if args.json else diff:
        say(line.expandtabs(4))
    report(args.json, {"enforced": [rule.id for rule in rules], "diff": diff, "written": is_written}, ending)


def _print_list(records: dict[str, RuleRecord], as_json: bool) -> None:
    ordered = sorted(records.items(), key=lambda item: (-item[1].would_stop, item[0]))
    if as_json:
        for name, record in ordered:
            emit(_fields(name, record))
    elif ordered:
        rows = [
            (
                name,
                (each.since or "")[:10],
                len(each.runs),
                each.judged,
                each.would_stop,
                each.on_unknown_facts,
                _warning(each) or "",
            )
            for name, each in ordered
        ]
        table(("Rule", "Since", "Runs", "Calls", "Would stop", "On unknown facts", "Warning"), rows)
    else:
        say("No rule is observed, and the ledger has no observed run.")


def _print_record(rule: Rule, record: RuleRecord, as_json: bool) -> None:
    if as_json:
        emit(_fields(rule.id, record))
        return
    say(f"{rule.id} ({rule.file}:{rule.line})")
    if record.since:
        calls, runs = plural(record.judged, "call"), plural(len(record.runs), "run")
        say(f"  Since {record.since[:19]} UTC it has judged {calls} in {runs}.")
    if earlier := record.judged - record.judged_by_this_version:
        say(f"  Other versions of the policy, which may have lacked it, judged {earlier:,} of them.")
    if record.would_stop:
        verb = "deferred" if rule.defers else "denied"
        say(f"  It would have {verb} {record.would_stop:,}, and {record.on_unknown_facts:,} of those on unknown facts.")
    for example in record.examples:
        say(f"    {example.id}  {example.what}")
    if warning := _warning(record):
        say(f"  Warning: it {warning}, so nothing shows that it works. Add an example to tests/.")
    say()


def _fields(name: str, record: RuleRecord) -> dict[str, Any]:
    return {"rule": name, **asdict(record), "runs": len(record.runs), "warning": _warning(record)}


def _warning(record: RuleRecord) -> str | None:
    if not record.judged:
        return "never met its action"
    return None if record.would_stop else "never fired"
