"""Opens the policy and the systems that `backtest`, `call` and `duties` read."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime

from stopgo.authoring.backtest.judge import Judge
from stopgo.authoring.systems import LiveSystems, opened
from stopgo.authoring.tool_discovery import with_tools
from stopgo.cli.output import complain
from stopgo.cli.run_context import workspace_folder
from stopgo.core.errors import StopgoError, Unclear
from stopgo.gate.names import principal_name, task_from
from stopgo.parsers.dates import moment
from stopgo.policy.compiled import Policy
from stopgo.policy.folder import policy_path
from stopgo.policy.source import read_source


@contextmanager
def judge_for(args: Namespace) -> Iterator[Judge]:
    with systems_for(args) as (systems, now), ExitStack() as stack:
        yield Judge(systems, principal_name(args.principal), task_from(args.task, systems.policy.config), now, stack)


@contextmanager
def systems_for(args: Namespace) -> Iterator[tuple[LiveSystems, datetime]]:
    """With the time that `--now` gives."""
    workspace = workspace_folder(args.workspace)
    source = with_tools(read_source(policy_path(args.policy)).as_enforced(), args.tools, args.command, ask_servers=True)
    try:
        now = moment(args.now, source.config.zone) if args.now else datetime.now(source.config.zone)
    except Unclear as error:
        raise StopgoError(f"--now: {error}") from None
    if workspace is None and any(record.table for record in source.config.records.values()):
        complain("The policy's records lie in tables, so their facts are unknown. Give them with --workspace DIR.")
    with opened(Policy(source), workspace, args.command, side_effects=args.side_effects) as systems:
        yield systems, now
