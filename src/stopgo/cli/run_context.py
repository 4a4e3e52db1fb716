"""Starts the run that the flags and the current folder describe."""

import os
from argparse import Namespace

from stopgo.core.errors import StopgoError
from stopgo.gate.engine import Engine
from stopgo.gate.names import principal_name, run_name, task_from
from stopgo.gate.request import RunContext


def start_run(engine: Engine, args: Namespace) -> RunContext:
    run, principal = run_name(args.run), principal_name(args.principal)
    task = engine.start(run, principal, task_from(args.task, engine.policy.source.config))
    engine.notifier.wake()
    named = bool(args.run or os.environ.get("STOPGO_RUN"))
    return RunContext(run, principal, task, cwd=os.getcwd(), home=os.path.expanduser("~"), local=True, named_run=named)


def workspace_folder(given: str | None) -> str | None:
    """The real path of what `--workspace` names."""
    if given is None:
        return None
    if not os.path.isdir(folder := os.path.expanduser(given)):
        raise StopgoError(f"--workspace: `{given}` is not a folder. Name the one that the agent works in.")
    return os.path.realpath(folder)
