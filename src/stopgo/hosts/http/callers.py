"""Identifies the caller by its bearer token, and by nothing else in the request."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from anyio import CapacityLimiter, to_thread
from starlette.requests import Request

from stopgo.hosts.http.messages import Problem
from stopgo.ledger.tokens import Role, Tokens, token_hash

THREADS = 32
T = TypeVar("T")


@dataclass(frozen=True)
class Caller:
    """The holder of a valid token."""

    role: Role
    name: str
    token: str
    """The token's hash."""
    threads: CapacityLimiter

    async def work(self, job: Callable[[], T]) -> T:
        """Each caller has threads of its own, so that none can keep the others or the console waiting."""
        return await to_thread.run_sync(job, limiter=self.threads)


class Callers:
    """Checks tokens, and gives each holder its own limit of threads."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._threads: defaultdict[object, CapacityLimiter] = defaultdict(lambda: CapacityLimiter(THREADS))

    async def identify(self, request: Request, *roles: Role) -> Caller:
        sent = request.headers.getlist("authorization")
        scheme, _, token = sent[0].partition(" ") if len(sent) == 1 else ("", "", "")
        hashed = token_hash(token)
        found = None
        if scheme.lower() == "bearer":
            found = await to_thread.run_sync(self._holder, hashed, limiter=self._threads[None])
        if found and found[0] in roles:
            return Caller(*found, hashed, self._threads[found])
        needs = f"This takes a bearer token from `stopgo token {'|'.join(roles)} NAME`."
        if found and found[0] == "agent":
            raise Problem(403, needs, {"WWW-Authenticate": 'Bearer realm="stopgo", error="insufficient_scope"'})
        challenge = 'Bearer realm="stopgo", error="invalid_token"' if sent else 'Bearer realm="stopgo"'
        raise Problem(401, needs, {"WWW-Authenticate": challenge})

    def _holder(self, hashed: str) -> tuple[Role, str] | None:
        roles: tuple[Role, ...] = ("laptop", "agent", "host")
        return next(((role, name) for role in roles if (name := self._tokens.holder(role, hashed))), None)
