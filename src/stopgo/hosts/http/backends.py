"""The MCP servers behind the HTTP API. Each session starts its own, and is judged by the tools that those list."""

import copy
import logging
import threading
from collections.abc import Collection, Mapping, Sequence

from stopgo.core.errors import StopgoError
from stopgo.gate.engine import Engine
from stopgo.gate.reloading import LivePolicy
from stopgo.hosts.mcp.servers import Servers
from stopgo.policy.compiled import Policy
from stopgo.policy.tools import Tool

log = logging.getLogger("stopgo")


class Backends:
    """Makes a set of servers for each session, and learns their tools if the policy has no lock."""

    def __init__(self, engine: Engine, command: Sequence[str], timeout: float | None) -> None:
        self._engine = engine
        self._command = command
        self._timeout = timeout
        self._source = engine.policy.source  # A change to [servers] needs a restart.
        self.exist = bool(command or self._source.config.servers)
        self._typed = not self.exist or self._source.lock is not None
        self._listed: dict[str, Tool] | None = None
        self._down: Collection[str] = ()
        self._lock = threading.Lock()

    def prepare(self) -> None:
        """With no lock, ask the servers for their tools. This waits for the first caller: the console needs none."""
        with self._lock:
            if not self._typed and self._listed is None:
                servers = self._servers()
                servers.survey(need_all=False)
                self._listed, self._down = servers.tools(), servers.unlisted()
            self.check()

    def check(self) -> None:
        """Raises StopgoError if the rules do not load, or do not fit the tools that are known so far."""
        live = self._engine.policy
        if not self._typed and self._listed is not None:
            Policy(live.current().source, self._listed, down=self._down)
            live.offer(self._listed, self._down)
            self._typed = True
        live.current()

    def new(self) -> tuple[Engine, Servers]:
        """Servers that have not started yet, and an engine whose policy sees only their tools."""
        engine = copy.copy(self._engine)
        engine.policy = _SessionPolicy(self._engine.policy, self._listed or {}, self._down)
        return engine, self._servers()

    def _servers(self) -> Servers:
        return Servers.of(self._source.config, self._source.folder.path, self._command, self._timeout)


class _SessionPolicy(LivePolicy):
    """The shared policy over one session's own tools, so that no other session's list can hide a changed tool."""

    def __init__(self, shared: LivePolicy, listed: Mapping[str, Tool], down: Collection[str]) -> None:
        super().__init__(shared.source)
        self._shared = shared
        self._listed = listed
        self._down = down
        self._basis: Policy | None = None

    def current(self) -> Policy:
        self._shared.current()  # Outside the lock, since an edit is announced to every session.
        with self._lock:
            basis = self._shared.last_good()
            if self._policy is None or basis is not self._basis:
                self._policy = self._fitted(basis)
                self._basis = basis
                self.source = basis.source
            return self._policy

    def offer(self, tools: Mapping[str, Tool], down: Collection[str] = ()) -> None:
        with self._lock:
            merged = {**(self._offer or {}), **tools}
            if merged != self._offer:
                self._offer = merged
                self._policy = None

    def _fitted(self, basis: Policy) -> Policy:
        if basis.source.lock is None and not all(self.is_accepted(basis, tool) for tool in self._offer or {}):
            try:
                tools = {**self._listed, **(self._offer or {})}
                return Policy(basis.source, tools, down=set(self._down) - {tool.server for tool in tools.values()})
            except StopgoError as error:
                log.warning("The rules no longer fit the tools. Changed tools are refused.\n%s", error)
        return basis
