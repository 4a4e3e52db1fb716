"""`/healthz`: whether a call could be judged now. It needs no token, so the answer names no cause."""

import math
import time
from collections.abc import Callable

from stopgo.hosts.http.backends import Backends
from stopgo.ledger.database import Database

FRESH_SECONDS = 1.0
"""How long an answer is cached. The check takes the ledger's write lock, which no stranger may keep busy."""


class Health:
    """Checks the ledger and the policy, and caches the result briefly."""

    def __init__(self, database: Database, backends: Backends) -> None:
        self._db, self._backends = database, backends
        self._checked = -math.inf
        self._parts = {"": False}

    def parts(self) -> dict[str, bool]:
        if time.monotonic() - self._checked > FRESH_SECONDS:
            self._parts = {"ledger": _works(self._db.check), "policy": _works(self._backends.check)}
            self._checked = time.monotonic()
        return self._parts


def _works(check: Callable[[], None]) -> bool:
    try:
        check()
    except Exception:
        return False
    return True
