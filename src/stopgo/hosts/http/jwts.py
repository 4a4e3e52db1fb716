"""An agent's JWT, which an identity provider signed, in place of a token from `stopgo token agent`."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.gate.reloading import LivePolicy
from stopgo.hosts.http.messages import Problem
from stopgo.hosts.http.pool import IDLE_SECONDS
from stopgo.identity.errors import BadToken
from stopgo.identity.network import Network
from stopgo.policy.identity import Jwt


@dataclass(frozen=True)
class Agent:
    """Whom a valid JWT names."""

    name: str
    roles: frozenset[str]
    key: str
    """Stands where a token's hash would. It is the same for each JWT of the agent, so a new one keeps its run."""


class Jwts:
    """Checks JWTs against `[jwt]` as it now is."""

    def __init__(self, policy: LivePolicy) -> None:
        self._policy = policy
        self._latest: dict[str, float] = {}
        """For each agent's key, when its last JWT expires."""
        self._lock = threading.Lock()

    @property
    def settings(self) -> Jwt | None:
        return self._policy.source.config.jwt

    def agent_in(self, token: str) -> Agent | None:
        """None if no JWT is taken here. Raises BadToken, or Unavailable if the provider's keys cannot be had."""
        with suppress(StopgoError):  # Rules that need their servers' tools may not have loaded yet.
            self._policy.current()
        source = self._policy.source
        if (settings := source.config.jwt) is None:
            return None
        from stopgo.identity.provider import claim, names_in, provider_at  # Its libraries are slow to load.

        network = Network(source.folder.path, settings.ca_file, settings.proxy)
        claims = provider_at(settings.issuer, network).verify(token, settings.audience)
        if "cnf" in claims:
            raise BadToken("The token is bound to a key, which stopgo cannot check. Ask for a bearer token.")
        name = claim(claims, settings.principal_claim)
        if not isinstance(name, str) or not name:
            raise BadToken(f"The token has no `{settings.principal_claim}` claim to name its principal.")
        roles = source.config.jwt_roles.intersection(names_in(claims, settings.roles_claim) or ())
        declared = source.config.principals
        if (declared or settings.roles) and not roles and name not in declared:
            # With no role, it would escape every forbid that is scoped to one.
            raise Problem(403, "The token gives none of the roles under [jwt], and its principal is not declared.")
        agent = Agent(name, roles, jsonio.digest(["jwt", settings.issuer, name]))
        with self._lock:
            self._latest[agent.key] = max(claims["exp"], self._latest.get(agent.key, 0))
        return agent

    def current_keys(self) -> set[str]:
        """The agents whose sessions may stay open. A call that is running is not cut off as its JWT expires."""
        oldest = time.time() - IDLE_SECONDS
        with self._lock:
            self._latest = {key: ends for key, ends in self._latest.items() if ends > oldest and self.settings}
            return set(self._latest)
