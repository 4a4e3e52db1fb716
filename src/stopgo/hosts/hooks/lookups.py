"""Lookups for a host that has no gateway. A configured server is started when a route first needs it."""

import threading
from typing import TYPE_CHECKING

from stopgo.core.values import Call, Result
from stopgo.gate.reloading import LivePolicy

if TYPE_CHECKING:
    from stopgo.hosts.mcp.servers import Servers


class ServerLookups:
    def __init__(self, policy: LivePolicy) -> None:
        self._policy = policy
        self._servers: Servers | None = None
        self._lock = threading.Lock()

    def __call__(self, call: Call, seconds: float) -> Result:
        from stopgo.hosts.mcp.servers import Servers

        with self._lock:
            if self._servers is None:
                source = self._policy.source
                self._servers = servers = Servers.of(source.config, source.folder.path)
                servers.is_accepted = lambda tool: source.lock is None or self._is_pinned(servers, tool)
        return self._servers.look_up(call, seconds)

    def close(self) -> None:
        if self._servers:
            self._servers.close()

    def _is_pinned(self, servers: "Servers", tool: str) -> bool:
        pinned = (self._policy.source.lock or {}).get(tool)
        return pinned is not None and pinned.digest == servers.tools()[tool].digest
