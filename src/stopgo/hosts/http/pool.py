"""What holds servers open for a principal: how many there may be, and when they are closed."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

from stopgo.hosts.http.messages import Problem

MAX_OPEN = 256
MAX_PER_PRINCIPAL = 32
IDLE_SECONDS = 1800.0


class Tenant:
    def __init__(self, principal: str, *, expendable: bool = True) -> None:
        self.principal, self.expendable = principal, expendable
        self.users, self.last_used = 0, time.monotonic()

    def close(self) -> None:
        raise NotImplementedError


T = TypeVar("T", bound=Tenant)


class Pool(Generic[T]):
    """`find` and `open` give a tenant that is in use until `release`. One in use is never closed to make room.

    Room is made from a principal's own tenants, or from anyone's if they are `stateless`.
    """

    def __init__(self, *, stateless: bool = False) -> None:
        self._stateless, self._closed = stateless, False
        self._tenants: dict[object, T] = {}
        self._lock = threading.Lock()

    def all(self) -> list[T]:
        with self._lock:
            return list(self._tenants.values())

    def find(self, key: object) -> T | None:
        with self._lock:
            if tenant := self._tenants.get(key):
                tenant.users += 1
            return tenant

    def open(self, key: object, create: Callable[[], T]) -> T:
        """`create` must start nothing, since its result is dropped if another request is quicker."""
        if found := self.find(key):
            return found
        tenant, evicted = create(), []
        with self._lock:
            if self._closed:
                raise Problem(503, "stopgo is shutting down.")
            if key not in self._tenants:
                evicted = self._make_room(tenant.principal)
            tenant = self._tenants.setdefault(key, tenant)
            tenant.users += 1
        _close(evicted)
        return tenant

    def release(self, tenant: T) -> None:
        with self._lock:
            tenant.users, tenant.last_used = tenant.users - 1, time.monotonic()

    def remove(self, applies: Callable[[T], bool]) -> None:
        with self._lock:
            gone = [self._tenants.pop(key) for key, tenant in list(self._tenants.items()) if applies(tenant)]
        _close(gone)

    def expire(self, now: float) -> None:
        self.remove(lambda tenant: not tenant.users and now - tenant.last_used > IDLE_SECONDS)

    def close(self) -> None:
        self._closed = True
        self.remove(lambda tenant: True)

    def _make_room(self, principal: str) -> list[T]:
        own = {key: tenant for key, tenant in self._tenants.items() if tenant.principal == principal}
        if len(own) < MAX_PER_PRINCIPAL and len(self._tenants) < MAX_OPEN:
            return []
        candidates = self._tenants if self._stateless else own
        idle = [key for key, tenant in candidates.items() if tenant.expendable and not tenant.users]
        if not idle:
            raise Problem(429, "Too many sessions are in use. End one.", {"Retry-After": "5"})
        return [self._tenants.pop(min(idle, key=lambda key: candidates[key].last_used))]


def _close(tenants: Iterable[Tenant]) -> None:
    with ThreadPoolExecutor(64) as threads:
        list(threads.map(lambda tenant: tenant.close(), tenants))
