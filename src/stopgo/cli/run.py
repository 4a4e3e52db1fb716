"""`stopgo run`. It is paid for at every command, so what the sandbox does not need loads while that comes up."""

import gc
import os
import sys
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from stopgo.core.errors import StopgoError
from stopgo.core.text import visible

if TYPE_CHECKING:
    from stopgo.gate.engine import Engine
    from stopgo.gate.request import RunContext
    from stopgo.ledger.store import Ledger


def run(args: Namespace) -> int:
    """The command's own status, or 1 if it succeeded and its changes were not committed."""
    if not args.command:
        raise StopgoError("There is no command. Give one after `--`: stopgo run -- make test")
    gc.disable()  # Until the gate has loaded: imports make little garbage, and looking for it takes time.
    from stopgo.core.values import Verdict
    from stopgo.hosts.confined.command import run_confined
    from stopgo.ledger.store import Ledger
    from stopgo.policy.confinement import read_outline

    path = _policy(args)
    outline, ledger = read_outline(path), Ledger.open()
    status, fate = run_confined(outline, ledger, lambda: _load(path, ledger, args), args.command, staged=args.stage)
    if fate and fate.message:
        print(visible(fate.message, keep="\n"), file=sys.stderr)
    return status or int(fate is not None and fate.verdict is not Verdict.PERMIT)


def _policy(args: Namespace) -> Path:
    from stopgo.policy.folder import policy_path

    if named := args.policy or os.environ.get("STOPGO_POLICY"):
        return policy_path(named)
    from stopgo.policy.starter import BLANK, PACKS

    return PACKS / BLANK


def _load(path: Path, ledger: "Ledger", args: Namespace) -> "tuple[Engine, RunContext]":
    from stopgo.cli.run_context import start_run
    from stopgo.gate.engine import Engine
    from stopgo.gate.reloading import LivePolicy
    from stopgo.policy.compiled import Policy
    from stopgo.policy.source import read_source

    source = read_source(path)
    Policy(source)  # Only to refuse one that does not load. A gateway inside checks it again, against its tools.
    engine = Engine(LivePolicy(source, ledger), ledger)
    gc.freeze()
    gc.enable()
    return engine, start_run(engine, args)
