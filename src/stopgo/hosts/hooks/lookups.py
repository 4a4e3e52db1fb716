"""Lookups for a host that has no gateway. A configured server is started when a route first needs it."""

import threading
from functools import partial
from typing import TYPE_CHECKING

from stopgo.core.values import Call, Result
from stopgo.gate.reloading import LivePolicy

if TYPE_CHECKING:
    from stopgo.hosts.mcp.servers import Servers


class ServerLookups:
    """Answers routes' lookups from the policy's [servers], and restarts those when their settings change."""

    def __init__(self, policy: LivePolicy) -> None:
        self._policy = policy
        self._servers: Servers | None = None
        self._started_from: object = None
        self._lock = threading.Lock()

    def __call__(self, call: Call, seconds: float) -> Result:
        from stopgo.hosts.mcp.servers import Servers

        with self._lock:
            source = self._policy.source
            wanted = (source.config.servers, source.config.sandbox, source.folder.path.resolve())
            # Nobody restarts a hook's process, so it must follow an edit of [servers] by itself.
            if self._servers is None or wanted != self._started_from:
                self.close()
                self._servers = Servers.of(source.config, source.folder.path, state=self._policy.state_folder)
                self._started_from = wanted
                self._servers.is_accepted = partial(self._is_accepted, self._servers)
            servers = self._servers
        return servers.look_up(call, seconds)

    def close(self) -> None:
        servers, self._servers = self._servers, None
        if servers:
            servers.close()

    def _is_accepted(self, servers: "Servers", tool: str) -> bool:
        lock = self._policy.source.lock
        return lock is None or (tool in lock and lock[tool].digest == servers.tools()[tool].digest)
