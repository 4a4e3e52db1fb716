"""`stopgo run`."""

import os
import sys
from argparse import Namespace

from stopgo.cli.setting import start_run
from stopgo.core.errors import StopgoError
from stopgo.core.text import visible
from stopgo.core.values import Verdict
from stopgo.gate.engine import Engine
from stopgo.gate.reloading import LivePolicy
from stopgo.hosts.confined.command import run_confined
from stopgo.ledger.store import Ledger
from stopgo.policy.folder import policy_path
from stopgo.policy.source import read_source
from stopgo.policy.starter import BLANK, PACKS


def run(args: Namespace) -> int:
    """The command's own status, or 1 if it succeeded and its changes were not committed."""
    if not args.command:
        raise StopgoError("There is no command. Give one after `--`: stopgo run -- make test")
    named = args.policy or os.environ.get("STOPGO_POLICY")
    source, ledger = read_source(policy_path(named or PACKS / BLANK)), Ledger.open()
    engine = Engine(LivePolicy(source, ledger), ledger)
    setting = start_run(engine, args)
    status, fate = run_confined(engine, setting, args.command, staged=args.stage)
    if fate and fate.message:
        print(visible(fate.message, keep="\n"), file=sys.stderr)
    return status or int(fate is not None and fate.verdict is not Verdict.PERMIT)
