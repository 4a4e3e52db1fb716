"""Tracks who is signed in, and when each reviewer first saw a ticket. Both are kept in memory only."""

import secrets
import threading
import time
from dataclasses import dataclass

from stopgo.core.errors import StopgoError
from stopgo.ledger.tokens import Tokens, token_hash
from stopgo.policy.config import Config

SESSION_SECONDS = 12 * 3600
_SESSIONS_EACH = 20
_MAX_VIEWS = 50_000


@dataclass(frozen=True)
class Session:
    """One reviewer's sign-in."""

    reviewer: str
    token_hash: str
    listed: bool
    """Whether [reviewers] named the reviewer at sign-in."""
    csrf: str
    ends: float


class Sessions:
    """The open sessions, by the hash of their cookie."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._by_hash: dict[str, Session] = {}
        self._lock = threading.Lock()

    def start(self, token: str, config: Config) -> str:
        """Exchange a reviewer's token for the value of a cookie."""
        hashed = token_hash(token)
        name = self._tokens.holder("reviewer", hashed)
        if name is None:
            raise StopgoError("That is not a reviewer's token. It may have been revoked or replaced.")
        listed = _is_listed(name, config)
        if not listed and not _is_open(config):
            raise StopgoError(f"`{name}` is in no group under [reviewers] in stopgo.toml.")
        cookie = secrets.token_urlsafe(32)
        session = Session(name, hashed, listed, secrets.token_urlsafe(32), time.time() + SESSION_SECONDS)
        with self._lock:
            for key in [key for key, each in self._by_hash.items() if each.reviewer == name][: 1 - _SESSIONS_EACH]:
                del self._by_hash[key]
            self._by_hash[token_hash(cookie)] = session
        return cookie

    def find(self, cookie: str, config: Config) -> Session | None:
        """The cookie's session.

        The token and the reviewers are checked at each request, so a revocation acts at once.
        """
        session = self._by_hash.get(token_hash(cookie))
        if session is None:
            return None
        # A group with no members is open to anyone. Its last member must still be signed out when removed.
        belongs = _is_listed(session.reviewer, config) or (_is_open(config) and not session.listed)
        holder = self._tokens.holder("reviewer", session.token_hash)
        if belongs and holder == session.reviewer and time.time() < session.ends:
            return session
        self.end(cookie)
        return None

    def end(self, cookie: str) -> None:
        with self._lock:
            self._by_hash.pop(token_hash(cookie), None)


class ViewTimes:
    """When each reviewer first saw each ticket. It is kept on the server, so that a reviewer cannot overstate it."""

    def __init__(self) -> None:
        self._first: dict[tuple[str, str], float] = {}
        self._lock = threading.Lock()

    def note(self, reviewer: str, ticket_id: str) -> None:
        with self._lock:
            self._first.setdefault((reviewer, ticket_id), time.monotonic())
            if len(self._first) > _MAX_VIEWS:
                del self._first[next(iter(self._first))]

    def seconds(self, reviewer: str, ticket_id: str) -> float | None:
        first = self._first.get((reviewer, ticket_id))
        return None if first is None else time.monotonic() - first


def _is_listed(name: str, config: Config) -> bool:
    return any(name in group.members for group in config.reviewers.values())


def _is_open(config: Config) -> bool:
    """Whether some tickets are open to anyone who holds a token."""
    return not config.reviewers or any(not group.members for group in config.reviewers.values())
