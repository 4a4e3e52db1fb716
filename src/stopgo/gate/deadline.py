"""Wait for other people's code no longer than a limit."""

import contextvars
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from stopgo.gate.threads import spawn

T = TypeVar("T")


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
        except BaseException as error:  # sys.exit() in a route must not end the guard.
            future.set_exception(RuntimeError(repr(error)))

    spawn(work, contextvars.copy_context())
    return future


def within(seconds: float, function: Callable[[], T]) -> T:
    future = start(function)
    try:
        future.exception(max(seconds, 0))
    except TimeoutError:
        raise Overdue from None
    return future.result()
