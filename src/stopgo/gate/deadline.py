"""Runs a policy's own code, such as a route, with a time limit."""

import contextvars
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import TypeVar

from stopgo.gate.threads import spawn

MAX_ABANDONED = 32
"""How many overdue threads one kind of work may leave behind. Past that it is not started, until some return."""

T = TypeVar("T")
_abandoned: dict[Hashable, int] = {}
_counting = threading.Lock()


class Overdue(Exception):
    """The function has not returned in time. Its thread cannot be killed, so it is left behind."""


def start(function: Callable[[], T]) -> Future[T]:
    """Run the function in a thread of its own, with the caller's context."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)
        except BaseException as error:  # sys.exit() in a route must not end the process.
            future.set_exception(RuntimeError(repr(error)))

    spawn(work, contextvars.copy_context())
    return future


def within(seconds: float, function: Callable[[], T], kind: Hashable = None) -> T:
    """Return the function's result, or raise Overdue.

    Overdue threads are counted by `kind`, so that one stuck route does not stop the others.
    """
    if _abandoned.get(kind, 0) >= MAX_ABANDONED:
        raise Overdue
    future = start(function)
    try:
        future.exception(max(seconds, 0))
    except TimeoutError:
        _count_abandoned(kind, 1)
        future.add_done_callback(lambda _: _count_abandoned(kind, -1))
        raise Overdue from None
    return future.result()


def _count_abandoned(kind: Hashable, step: int) -> None:
    with _counting:
        _abandoned[kind] = _abandoned.get(kind, 0) + step
        if not _abandoned[kind]:
            del _abandoned[kind]
