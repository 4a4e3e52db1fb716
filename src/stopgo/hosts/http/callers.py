"""Identifies the caller by its bearer token, and by nothing else in the request."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from anyio import CapacityLimiter, to_thread
from starlette.requests import Request

from stopgo.hosts.http.jwts import Jwts
from stopgo.hosts.http.messages import Problem
from stopgo.identity.errors import BadToken
from stopgo.ledger.tokens import Role, Tokens, token_hash

THREADS = 32
RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
T = TypeVar("T")


@dataclass(frozen=True)
class Caller:
    """The holder of a valid token."""

    role: Role
    name: str
    token: str
    """The token's hash."""
    threads: CapacityLimiter
    roles: frozenset[str] = frozenset()
    """The roles in an agent's JWT."""

    async def work(self, job: Callable[[], T]) -> T:
        """Each caller has threads of its own, so that none can keep the others or the console waiting."""
        return await to_thread.run_sync(job, limiter=self.threads)


class Callers:
    """Checks tokens, and gives each holder its own limit of threads."""

    def __init__(self, tokens: Tokens, jwts: Jwts, public_url: Callable[[], str]) -> None:
        self._tokens = tokens
        self._jwts = jwts
        self._public_url = public_url
        self._threads: defaultdict[object, CapacityLimiter] = defaultdict(lambda: CapacityLimiter(THREADS))

    async def identify(self, request: Request, *roles: Role) -> Caller:
        sent = request.headers.getlist("authorization")
        scheme, _, token = sent[0].partition(" ") if len(sent) == 1 else ("", "", "")
        hashed = token_hash(token)
        found: tuple[Role, str] | None = None
        claimed: frozenset[str] = frozenset()
        if scheme.lower() == "bearer" and token.count(".") == 2:
            # These have threads of their own, since a slow provider must not hold up other tokens.
            try:
                agent = await to_thread.run_sync(self._jwts.agent_in, token.strip(), limiter=self._threads["jwt"])
            except BadToken as error:
                raise Problem(401, str(error), self._challenge(request, "invalid_token")) from None
            if agent:
                found, hashed, claimed = ("agent", agent.name), agent.key, agent.roles
        elif scheme.lower() == "bearer":
            found = await to_thread.run_sync(self._holder, hashed, limiter=self._threads[None])
        if found and found[0] in roles:
            return Caller(*found, hashed, self._threads[found], claimed)
        needs = f"This takes a bearer token from `stopgo token {'|'.join(roles)} NAME`."
        if found and found[0] == "agent":
            raise Problem(403, needs, self._challenge(request, "insufficient_scope"))
        raise Problem(401, needs, self._challenge(request, "invalid_token" if sent else None))

    def _challenge(self, request: Request, error: str | None) -> dict[str, str]:
        parts = ['Bearer realm="stopgo"', *([f'error="{error}"'] if error else [])]
        if self._jwts.settings and request.url.path == "/mcp":
            parts.append(f'resource_metadata="{self._public_url()}{RESOURCE_METADATA}/mcp"')
        return {"WWW-Authenticate": ", ".join(parts)}

    def _holder(self, hashed: str) -> tuple[Role, str] | None:
        roles: tuple[Role, ...] = ("laptop", "agent", "host")
        return next(((role, name) for role in roles if (name := self._tokens.holder(role, hashed))), None)
