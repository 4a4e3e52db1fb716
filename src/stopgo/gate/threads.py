"""A thread pool, since starting a thread costs more than a decision. It has no limit, so no job is queued."""

import os
import threading
from collections.abc import Callable
from contextvars import Context
from functools import partial
from queue import Empty, SimpleQueue

IDLE_SECONDS = 5.0

Job = Callable[[], object]
_idle: list[SimpleQueue[Job]] = []
"""The inbox of each idle thread. Whoever takes one out of the list has that thread to itself."""
os.register_at_fork(after_in_child=_idle.clear)


def spawn(job: Job, context: Context | None = None) -> None:
    """Start the job at once on a daemon thread, in an empty context unless one is given."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), daemon=True).start()
    inbox.put(partial((Context() if context is None else context).run, job))


def _serve(inbox: SimpleQueue[Job]) -> None:
    job: Job | None = inbox.get()
    while job is not None:
        job()
        del job  # An idle thread must not keep the job's objects alive.
        job = _next(inbox)


def _next(inbox: SimpleQueue[Job]) -> Job | None:
    _idle.append(inbox)
    try:
        return inbox.get(timeout=IDLE_SECONDS)
    except Empty:
        try:
            _idle.remove(inbox)
        except ValueError:  # Taken just now, so a job is on its way.
            return inbox.get()
        return None
