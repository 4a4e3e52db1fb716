"""Declares the tools of the Claude Agent SDK's in-process MCP servers, under the policy's names for them."""

from collections import Counter
from typing import Any

from stopgo.frameworks._bridge import Bridge
from stopgo.policy.host_tools import HOST_TOOLS
from stopgo.policy.validation import entities_in


async def declare_servers(bridge: Bridge, servers: Any) -> None:
    listed = []
    for server, config in servers.items() if isinstance(servers, dict) else ():
        if config.get("type") == "sdk":
            listed += [(server, tool) for tool in await _tools_of(config["instance"])]
    source = bridge.engine.policy.source
    uses = Counter(tool["name"] for _, tool in listed)
    named = {name for rule in source.rules for _, name in entities_in(rule)}
    named |= {trigger.tool for route in source.declared.routes for trigger in route.triggers}
    named |= {*(source.lock or ()), *source.config.tools}
    for server, tool in listed:
        name, full = tool["name"], f"{server}__{tool['name']}"
        in_full = {full, f"{server}__*"} & named or server in source.config.servers
        name = full if in_full or uses[name] > 1 or name in HOST_TOOLS else name
        bridge.declare(f"mcp__{full}" if f"mcp__{full}" in named else name, _without_defaults(tool["inputSchema"]))


async def _tools_of(server: Any) -> list[dict[str, Any]]:
    if hasattr(server, "get_request_handler"):
        entry = server.get_request_handler("tools/list")
        result = entry and await entry.handler(None, None)
    else:  # Version 1 of the `mcp` package.
        from mcp.types import ListToolsRequest

        result = (await server.request_handlers[ListToolsRequest](None)).root
    return [tool.model_dump(by_alias=True) for tool in result.tools] if result else []


def _without_defaults(schema: Any, *, names: bool = False) -> Any:
    """The schema without defaults. The SDK does not fill them in, so to a rule an absent argument is unknown."""
    if isinstance(schema, list):
        return [_without_defaults(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: _without_defaults(value, names=not names and key in ("properties", "$defs", "definitions"))
        for key, value in schema.items()
        if names or key != "default"
    }
