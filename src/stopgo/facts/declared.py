"""Collects what a policy's Python declares while it loads, so that two routes with one name are both kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_collected: ContextVar[list[object] | None] = ContextVar("stopgo_declared", default=None)


def declare(thing: object) -> None:
    if (collected := _collected.get()) is not None:
        collected.append(thing)


@contextmanager
def collecting() -> Iterator[list[object]]:
    """Gather what is declared inside the block. An enclosing `collecting()` does not see it."""
    collected: list[object] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
