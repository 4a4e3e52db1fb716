"""Lookups for evaluations. A principal's servers start at its first."""

from stopgo.core.values import Call, Result
from stopgo.hosts.http.backends import Backends
from stopgo.hosts.http.pool import Pool, Tenant


class _Clerk(Tenant):
    def __init__(self, principal: str, backends: Backends) -> None:
        super().__init__(principal)
        engine, self.servers = backends.new()
        self.servers.on_tools = engine.policy.offer
        self.servers.is_accepted = lambda tool: engine.policy.is_accepted(engine.policy.current(), tool)

    def close(self) -> None:
        self.servers.close()


class Lookups:
    def __init__(self, backends: Backends) -> None:
        self._backends = backends
        self.pool: Pool[_Clerk] = Pool(stateless=True)

    def look_up(self, principal: str, call: Call, seconds: float) -> Result:
        clerk = self.pool.open(principal, lambda: _Clerk(principal, self._backends))
        try:
            return clerk.servers.look_up(call, seconds)
        finally:
            self.pool.release(clerk)
