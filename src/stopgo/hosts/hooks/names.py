"""The policy's name for a host's tool. A host respells an MCP tool's name, and a rule must not miss it for that."""

import re
from collections.abc import Iterable

from stopgo.core.errors import StopgoError
from stopgo.policy.compiled import Policy

_BECOMES_UNDERSCORE = {"claude": re.compile(r"[^\w-]", re.ASCII), "codex": re.compile(r"\W", re.ASCII)}


def policy_name(policy: Policy, host: str, name: str) -> str:
    replaced = _BECOMES_UNDERSCORE.get(host.partition("-")[0])
    if replaced is None or not name.startswith("mcp__"):
        return policy.name_in_host(name)
    routed = (trigger.tool for route in policy.source.declared.routes for trigger in route.triggers)
    tools = {*policy.contexts, *policy.config.tools, *routed} - policy.actions.keys()
    servers = {*policy.config.servers, *(tool.partition("__")[0] for tool in tools if "__" in tool)}

    def original(spelt: str, known: Iterable[str]) -> str | None:
        found = sorted(each for each in known if "*" not in each and replaced.sub("_", each) == spelt)
        if len(found) > 1:
            raise StopgoError(f"{host} spells `{found[0]}` and `{found[1]}` alike. Rename one of them.")
        return found[0] if found else None

    def restored(spelt: str) -> str:
        """The host's server may be a gateway, so a tool's own name can begin with a server's too."""
        if tool := original(spelt, tools):
            return tool
        server, separator, rest = spelt.partition("__")
        return f"{original(server, servers) or server}__{restored(rest)}" if separator else spelt

    return policy.name_in_host(original(name, tools) or "mcp__" + restored(name.removeprefix("mcp__")))
