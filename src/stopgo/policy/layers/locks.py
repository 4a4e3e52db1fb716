"""Merges the locks of the layers, and works out what a layer's own lock must add to those of its bases."""

from collections.abc import Mapping, Sequence

from stopgo.policy.bases import Layer
from stopgo.policy.folder import LOCK, Folder
from stopgo.policy.lock import Lock, Pinned, parse_lock, write_lock
from stopgo.policy.tools import Tool


def read_locks(folder: Folder, layers: Sequence[Layer]) -> Lock:
    """A lock that pins any tool of a server replaces all that the earlier locks pin for that server."""
    tools: dict[str, Tool] | None = None
    clauses: dict[str, Pinned] = {}
    for name in (layer.prefix + LOCK for layer in layers):
        lock = parse_lock(folder.text(name), name) if name in folder.files else Lock()
        clauses |= lock.clauses
        if lock.tools is not None:
            servers = {tool.server for tool in lock.tools.values()}
            tools = {name: tool for name, tool in (tools or {}).items() if tool.server not in servers} | lock.tools
    return Lock(tools=tools, clauses=clauses)


def write_own_lock(folder: Folder, tools: Mapping[str, Tool] | None, clauses: Mapping[str, Pinned]) -> None:
    """Leave out what the bases pin already, so that whatever they accept later comes in too."""
    inherited = read_locks(folder, folder.bases)
    if tools is not None and inherited.tools is not None:
        differing = {tool.server for name, tool in tools.items() if inherited.tools.get(name) != tool}
        differing |= {tool.server for name, tool in inherited.tools.items() if name not in tools}
        tools = {name: tool for name, tool in tools.items() if tool.server in differing} or None
    own_clauses = {cite: clause for cite, clause in clauses.items() if inherited.clauses.get(cite) != clause}
    write_lock(folder.path, tools, own_clauses)
