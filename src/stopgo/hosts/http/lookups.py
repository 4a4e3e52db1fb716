"""Lookups for AuthZEN evaluations. A principal's servers start at its first lookup."""

from stopgo.core.values import Call, Result
from stopgo.hosts.http.backends import Backends
from stopgo.hosts.http.pool import Pool, PoolMember


class _LookupServers(PoolMember):
    """The servers that answer one principal's lookups."""

    def __init__(self, principal: str, backends: Backends) -> None:
        super().__init__(principal)
        engine, self.servers = backends.new()
        self.servers.on_tools = engine.policy.offer
        self.servers.is_accepted = lambda tool: engine.policy.is_accepted(engine.policy.current(), tool)

    def close(self) -> None:
        self.servers.close()


class Lookups:
    """Sends each lookup to its principal's own servers."""

    def __init__(self, backends: Backends) -> None:
        self._backends = backends
        self.pool: Pool[_LookupServers] = Pool(stateless=True)

    def look_up(self, principal: str, call: Call, seconds: float) -> Result:
        member = self.pool.open(principal, lambda: _LookupServers(principal, self._backends))
        try:
            return member.servers.look_up(call, seconds)
        finally:
            self.pool.release(member)
