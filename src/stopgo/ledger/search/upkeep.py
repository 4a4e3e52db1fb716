"""Keeps the index up to date in the background, so that a search has little to catch up on."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from stopgo.ledger.database import LedgerError
from stopgo.ledger.search.index import Index

EVERY_SECONDS = 10
_PAUSE_SECONDS = 0.02
"""Between pages. It leaves the interpreter and SQLite's one writer to the calls."""

log = logging.getLogger("stopgo")


@contextmanager
def kept_up_to_date(index: Index) -> Iterator[None]:
    stopped = threading.Event()

    def keep() -> None:
        has_failed = False
        while not stopped.wait(EVERY_SECONDS):
            try:
                for _ in index.steps():
                    if stopped.wait(_PAUSE_SECONDS):
                        return
                has_failed = False
            except LedgerError as error:
                if not has_failed:
                    log.warning("The search index falls behind: %s", error)
                has_failed = True

    thread = threading.Thread(target=keep, name="stopgo-index", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join(1)
