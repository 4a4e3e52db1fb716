"""Caches what was parsed from a file's bytes, while one stage is described, judged and committed."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from stopgo.core.errors import Unclear

P = ParamSpec("P")
T = TypeVar("T")

MOST_KEPT_CELLS = 2_000_000


class _Memo:
    """The cache. All threads share it, since routes run in threads of their own. It is empty when no stage is open."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.results: dict[Hashable, Any] = {}
        self.users = self.cells = 0

    def clear(self) -> None:
        self.results = {}
        self.cells = 0


_memo = _Memo()


@contextmanager
def remembering() -> Iterator[None]:
    """Turns the cache on for the duration of the block."""
    with _memo.lock:
        _memo.users += 1
    try:
        yield
    finally:
        with _memo.lock:
            _memo.users -= 1
            if not _memo.users:
                _memo.clear()


def remembered(function: Callable[P, T]) -> Callable[P, T]:
    """Within `remembering`, a pure function runs once for the same arguments, even if it raises Unclear."""

    @wraps(function)
    def once(*arguments: P.args, **options: P.kwargs) -> T:
        if not _memo.users:
            return function(*arguments, **options)
        key = (function, arguments, *options.items())
        results = _memo.results
        if key not in results:
            try:
                results[key] = function(*arguments, **options)
            except Unclear as error:
                results[key] = error
                raise
        result: T = results[key]
        if isinstance(result, Unclear):
            raise Unclear(*result.args)
        return result

    return once


def count_cells(cells: int) -> None:
    """Counts the cells of a parsed sheet. Past the limit the cache is cleared, which costs only time."""
    with _memo.lock:
        _memo.cells += cells
        if not _memo.users or _memo.cells > MOST_KEPT_CELLS:
            _memo.clear()
