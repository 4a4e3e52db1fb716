"""A pool of MCP server sessions, limited per principal, which closes the idle ones."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

from stopgo.hosts.http.messages import Problem

MAX_OPEN = 256
MAX_PER_PRINCIPAL = 32
IDLE_SECONDS = 1800.0


class PoolMember:
    """Something in the pool that keeps servers open for a principal. An `expendable` one may be evicted when idle."""

    def __init__(self, principal: str, *, expendable: bool = True) -> None:
        self.principal, self.expendable = principal, expendable
        self.users = 0
        self.last_used = time.monotonic()

    def close(self) -> None:
        raise NotImplementedError


T = TypeVar("T", bound=PoolMember)


class Pool(Generic[T]):
    """Open sessions by key. `find` and `open` give a member that is in use, and so not evicted, until `release`.

    A full pool evicts from the principal's own members, or from anyone's if they are `stateless`.
    """

    def __init__(self, *, stateless: bool = False) -> None:
        self._stateless = stateless
        self._closed = False
        self._members: dict[object, T] = {}
        self._lock = threading.Lock()

    def all(self) -> list[T]:
        with self._lock:
            return list(self._members.values())

    def find(self, key: object) -> T | None:
        with self._lock:
            if member := self._members.get(key):
                member.users += 1
            return member

    def open(self, key: object, create: Callable[[], T]) -> T:
        """`create` must start nothing, since its result is dropped if another request is quicker."""
        if found := self.find(key):
            return found
        member = create()
        evicted = []
        with self._lock:
            if self._closed:
                raise Problem(503, "stopgo is shutting down.")
            if key not in self._members:
                evicted = self._make_room(member.principal)
            member = self._members.setdefault(key, member)
            member.users += 1
        _close(evicted)
        return member

    def release(self, member: T) -> None:
        with self._lock:
            member.users -= 1
            member.last_used = time.monotonic()

    def remove(self, applies: Callable[[T], bool]) -> None:
        with self._lock:
            gone = [self._members.pop(key) for key, member in list(self._members.items()) if applies(member)]
        _close(gone)

    def expire(self, now: float) -> None:
        self.remove(lambda member: not member.users and now - member.last_used > IDLE_SECONDS)

    def close(self) -> None:
        self._closed = True
        self.remove(lambda member: True)

    def _make_room(self, principal: str) -> list[T]:
        own = {key: member for key, member in self._members.items() if member.principal == principal}
        if len(own) < MAX_PER_PRINCIPAL and len(self._members) < MAX_OPEN:
            return []
        candidates = self._members if self._stateless else own
        idle = [key for key, member in candidates.items() if member.expendable and not member.users]
        if not idle:
            raise Problem(429, "Too many sessions are in use. End one.", {"Retry-After": "5"})
        return [self._members.pop(min(idle, key=lambda key: candidates[key].last_used))]


def _close(members: Iterable[PoolMember]) -> None:
    with ThreadPoolExecutor(64) as threads:
        list(threads.map(lambda member: member.close(), members))
