"""`stopgo account`: what the ledger shows of a run, whatever its agent said."""

from argparse import Namespace

from msgspec.structs import asdict

from stopgo.authoring.tool_discovery import with_tools
from stopgo.cli.output import emit, say
from stopgo.core.errors import StopgoError
from stopgo.gate.finish_run import account_for
from stopgo.ledger.store import Ledger
from stopgo.policy.folder import policy_path
from stopgo.policy.source import read_source
from stopgo.report.rederive import policy_of
from stopgo.report.values import account_lines


def account(args: Namespace) -> int:
    ledger = Ledger.open(create=False)
    if not ledger.runs.exists(args.run):
        raise StopgoError(f"There is no run `{args.run}`. `stopgo log` lists them.")
    policy = policy_of(with_tools(read_source(policy_path(args.policy)), args.tools, [], ask_servers=False))
    entries = account_for(ledger, policy, args.run)
    if args.json:
        for entry in entries:
            emit({"run": args.run, **asdict(entry)})
    else:
        for line in account_lines(entries):
            say(line)
    return 0
