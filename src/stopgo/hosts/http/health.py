"""Whether a call could be judged now. Anyone may ask, so the answer names no cause."""

import math
import time
from collections.abc import Callable

from stopgo.hosts.http.backends import Backends
from stopgo.ledger.database import Database

FRESH_SECONDS = 1.0
"""The check takes the ledger's write lock, which a stranger must not be able to keep busy."""


class Health:
    def __init__(self, database: Database, backends: Backends) -> None:
        self._db, self._backends = database, backends
        self._checked, self._parts = -math.inf, {"": False}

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
