"""How the gateway introduces its servers to the agent, in the legacy and the modern protocol."""

from functools import cache
from typing import Any

from stopgo.hosts.mcp import wire
from stopgo.hosts.mcp.servers import Servers
from stopgo.hosts.mcp.upstream import ClientInfo, own_info
from stopgo.hosts.mcp.wire import Json, RpcError


def client_info_in(method: str, params: Json) -> ClientInfo:
    """From `initialize`, or from the envelope that every modern request carries."""
    if method == "initialize":
        asked = params.get("protocolVersion")
        version = asked if asked in wire.LEGACY_VERSIONS else wire.LEGACY_VERSIONS[-1]
        # A server's `tasks/*` requests are not relayed, so it is not invited to make any.
        capabilities = {key: value for key, value in wire.object_at(params, "capabilities").items() if key != "tasks"}
        return ClientInfo(version, capabilities, wire.object_at(params, "clientInfo") or own_info())
    meta = wire.object_at(params, "_meta")
    if wire.VERSION_KEY not in meta:
        if method == "server/discover":
            raise RpcError(wire.INVALID_PARAMS, f"`_meta` needs `{wire.VERSION_KEY}`.")
        return _unintroduced()
    if meta[wire.VERSION_KEY] != wire.MODERN_VERSION:
        versions = {"supported": [wire.MODERN_VERSION], "requested": meta[wire.VERSION_KEY]}
        raise RpcError(wire.UNSUPPORTED_VERSION, "Unsupported protocol version", versions)
    if not isinstance(meta.get(wire.CAPABILITIES_KEY), dict):
        raise RpcError(wire.INVALID_PARAMS, f"`_meta` needs `{wire.CAPABILITIES_KEY}`.")
    return ClientInfo(
        wire.MODERN_VERSION, meta[wire.CAPABILITIES_KEY], wire.object_at(meta, wire.CLIENT_KEY) or own_info()
    )


@cache
def _unintroduced() -> ClientInfo:
    return ClientInfo()


def introduction(servers: Servers, client_info: ClientInfo) -> Json:
    """The result of `initialize` or `server/discover`."""
    capabilities: Json = {}
    for upstream in servers.all:
        capabilities = _merged(capabilities, upstream.capabilities)
    # An edit of the policy can show or hide a tool.
    capabilities = _merged(capabilities, {"tools": {"listChanged": True}})
    only = servers.all[0].introduction if len(servers.all) == 1 else {}
    info = only.get("serverInfo") or wire.object_at(only, "_meta").get(wire.SERVER_KEY) or own_info()
    notes = [text for upstream in servers.all if isinstance(text := upstream.introduction.get("instructions"), str)]
    notes += [f"stopgo: {fault} Its tools are not available." for fault in servers.faults()]
    result: Json = {"instructions": "\n\n".join(notes)} if notes else {}
    if client_info.modern:
        modern = {"supportedVersions": [wire.MODERN_VERSION], "ttlMs": 0, "cacheScope": "private"}
        return {**result, **modern, "capabilities": capabilities, "_meta": {wire.SERVER_KEY: info}}
    version = min(client_info.version, *(upstream.version for upstream in servers.all if upstream.version), key=str)
    return {**result, "protocolVersion": version, "capabilities": capabilities, "serverInfo": info}


def _merged(first: Any, second: Any) -> Any:
    if isinstance(first, dict) and isinstance(second, dict):
        return {key: _merged(first.get(key), second.get(key)) for key in {**first, **second}}
    return first if second is None else first or second
