"""`stopgo run`: runs a command in the sandbox. To start quickly, it loads the gate while the sandbox comes up."""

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
    from stopgo.policy.source import Source


def run(args: Namespace) -> int:
    """The command's own status, or 1 if it succeeded and its changes were not committed."""
    if not args.command:
        raise StopgoError("There is no command. Give one after `--`: stopgo run -- make test")
    # Garbage collection is off until the gate has loaded. Imports make little garbage, and looking for it takes time.
    gc.disable()
    from stopgo.core.values import Verdict
    from stopgo.hosts.confined.command import run_confined
    from stopgo.ledger.store import Ledger
    from stopgo.policy.confinement import read_outline

    path = _policy(args)
    outline = read_outline(path)
    ledger = Ledger.open()
    status, commit = run_confined(outline, ledger, lambda: _load(path, ledger, args), args.command, staged=args.stage)
    if commit and commit.message:
        print(visible(commit.message, keep="\n"), file=sys.stderr)
    return status or int(commit is not None and commit.verdict is not Verdict.PERMIT)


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
    # This only refuses a policy that does not load. A gateway inside checks it again, against its tools.
    Policy(source)
    engine = Engine(LivePolicy(source, ledger), ledger, observes=args.observe)
    gc.freeze()
    gc.enable()
    run_context = start_run(engine, args, runs_a_command=True)
    if run_context.scopes and not args.stage:
        _check_unstaged(source, run_context)
    return engine, run_context


def _check_unstaged(source: "Source", run_context: "RunContext") -> None:
    """Without --stage nothing sees the command's own writes. Only an agent's hooks inside can show some of them."""
    from stopgo.gate.scope.start import judges_write_file

    records = source.config.records
    tables = [kind for scope in run_context.scopes for kind in scope.records if kind in records and records[kind].table]
    narrows_files = any(scope.files is not None for scope in run_context.scopes)
    unseen = "The scope narrows what is written, and without --stage the command's own writes are not seen."
    if narrows_files and not judges_write_file(source):
        raise StopgoError(f"{unseen} Add --stage.")
    if narrows_files or tables:
        print(f"stopgo: {unseen} It holds only for calls through a hook or the gateway.", file=sys.stderr)
