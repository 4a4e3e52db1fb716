"""The part of `stopgo check` that compares a policy's names with a workspace and with its servers."""

from argparse import Namespace

from stopgo.authoring.systems import opened
from stopgo.cli.run_context import workspace_folder
from stopgo.gate.binding.checks import unbound_in
from stopgo.gate.binding.findings import Unbound
from stopgo.gate.binding.servers import names_in_policy
from stopgo.gate.names import DEFAULT_PRINCIPAL
from stopgo.gate.request import RunContext
from stopgo.policy.compiled import Policy


def unbound(args: Namespace, policy: Policy) -> list[Unbound]:
    """The servers are started only if the policy names a channel or a person."""
    cwd = workspace_folder(args.workspace)
    with opened(policy, cwd, args.command) as systems:
        if names_in_policy(policy.source):
            systems.start()
        return unbound_in(policy, RunContext("check", DEFAULT_PRINCIPAL, lookups=systems.look_up, cwd=cwd, local=True))
