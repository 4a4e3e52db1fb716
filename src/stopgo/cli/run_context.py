"""Starts the run that the flags and the current folder describe."""

import os
from argparse import Namespace

from stopgo.core.errors import StopgoError
from stopgo.gate.engine import Engine
from stopgo.gate.names import principal_name, run_name, scopes_from, task_from
from stopgo.gate.request import RunContext, ScopeRequest


def start_run(engine: Engine, args: Namespace, *, runs_a_command: bool = False) -> RunContext:
    run, principal = engine.names_for(run_name(args.run), principal_name(args.principal))
    scope = ScopeRequest(scopes_from(args.run_scope), os.getcwd(), any_tool=runs_a_command, sees_writes=runs_a_command)
    terms = engine.start(run, principal, task_from(args.task, engine.policy.source.config), scope=scope)
    engine.notifier.wake()
    named = bool(args.run or os.environ.get("STOPGO_RUN"))
    home = os.path.expanduser("~")
    return RunContext(
        run,
        principal,
        terms.task,
        cwd=os.getcwd(),
        home=home,
        local=True,
        named_run=named,
        scopes=terms.scopes,
        observed=engine.observes,
    )


def workspace_folder(given: str | None) -> str | None:
    """The real path of what `--workspace` names."""
    if given is None:
        return None
    if not os.path.isdir(folder := os.path.expanduser(given)):
        raise StopgoError(f"--workspace: `{given}` is not a folder. Name the one that the agent works in.")
    return os.path.realpath(folder)
