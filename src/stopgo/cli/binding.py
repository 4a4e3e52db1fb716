"""The part of `stopgo check` that compares a policy's names with a workspace and with its servers."""

from argparse import Namespace
from contextlib import ExitStack

from stopgo.cli.run_context import workspace_folder
from stopgo.core.errors import StopgoError, Unknown
from stopgo.core.values import Call, Result
from stopgo.gate.binding.checks import unbound_in
from stopgo.gate.binding.findings import Unbound
from stopgo.gate.binding.servers import names_in_policy
from stopgo.gate.names import DEFAULT_PRINCIPAL
from stopgo.gate.request import Lookups, RunContext
from stopgo.hosts.mcp.servers import Servers
from stopgo.hosts.mcp.upstream import ClientInfo
from stopgo.policy.compiled import Policy


def unbound(args: Namespace, policy: Policy) -> list[Unbound]:
    """The servers are started only if the policy names a channel or a person."""
    cwd = workspace_folder(args.workspace)
    with ExitStack() as stack:
        lookups = _lookups(args, policy, stack) if names_in_policy(policy.source) else _failing("nothing was asked")
        return unbound_in(policy, RunContext("check", DEFAULT_PRINCIPAL, lookups=lookups, cwd=cwd, local=True))


def _lookups(args: Namespace, policy: Policy, stack: ExitStack) -> Lookups:
    try:
        servers = Servers.of(policy.config, policy.source.folder.path, args.command)
        stack.callback(servers.close)
        servers.initialize(ClientInfo())
        servers.refresh_all(retry=False)
        servers.require(every=False)
    except StopgoError as error:
        return _failing(str(error))
    offered = servers.tools()
    servers.is_accepted = lambda tool: tool in policy.tools and policy.tools[tool].digest == offered[tool].digest
    return servers.look_up


def _failing(why: str) -> Lookups:
    def fail(call: Call, seconds: float) -> Result:
        raise Unknown(why)

    return fail
