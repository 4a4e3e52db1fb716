"""Runs the checks of a policy's names, for `stopgo check` and for a gateway that has just started."""

import logging
from contextlib import suppress
from pathlib import Path

from stopgo.core.errors import StopgoError
from stopgo.facts.world import World
from stopgo.gate.binding.findings import Unbound
from stopgo.gate.binding.servers import names_in_policy, on_servers, unsearchable
from stopgo.gate.binding.workspace import in_workspace
from stopgo.gate.engine import Engine
from stopgo.gate.fact_source import FactSource
from stopgo.gate.request import RunContext
from stopgo.ledger.records import NamesUnbound
from stopgo.ledger.store import Ledger
from stopgo.policy.compiled import Policy

log = logging.getLogger("stopgo")


def unbound_in(policy: Policy, run_context: RunContext) -> list[Unbound]:
    """Files are checked if the run has a workspace. Nothing is written, and no run's record is touched."""
    found = list(unsearchable(policy.source))
    if run_context.local and run_context.cwd:
        world = World(FactSource(policy, Ledger.in_memory(), run_context))
        found += in_workspace(policy.source, world, Path(run_context.cwd).resolve())
    if names := names_in_policy(policy.source):
        found += on_servers(policy, names, run_context)
    return sorted(found, key=lambda each: each.problem)


def announce_unbound(engine: Engine, run_context: RunContext) -> None:
    """Log the findings, and record them in the ledger. They stop nothing."""
    try:
        found = unbound_in(engine.policy.last_good(), run_context)
    except Exception:
        log.exception("The policy's names could not be checked. Run `stopgo check --workspace .`.")
        return
    for each in found:
        log.warning("%s", each)
    if found:
        with suppress(StopgoError):
            engine.ledger.note(NamesUnbound(), "\n".join(map(str, found)))
