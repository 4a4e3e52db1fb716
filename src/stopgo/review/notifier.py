"""Delivers notifications, with retries. It works from the stored tickets, so its failures lose nothing."""

import logging
import threading
from collections.abc import Callable

from stopgo.ledger import tickets
from stopgo.ledger.store import Ledger
from stopgo.ledger.tickets import Ticket
from stopgo.policy.config import Notify
from stopgo.policy.source import Source

RETRY_SECONDS = (1, 5, 30, 120, 600, 3600)
"""The pause after each failure. The last repeats while the ticket is pending."""
SEND_SECONDS = 10
_IDLE_SECONDS = 5
log = logging.getLogger("stopgo")


def is_for(target: Notify, ticket: Ticket) -> bool:
    is_of_group = not target.groups or not ticket.terms.roster.groups.keys().isdisjoint(target.groups)
    return ticket.kind == "review" and is_of_group


class Notifier:
    """Sends notifications of new tickets from a background thread.

    Every gateway and console runs one. A delivery is claimed in the ledger, so only one of them sends it.
    """

    def __init__(self, ledger: Ledger, source: Callable[[], Source]) -> None:
        self._ledger = ledger
        self._source = source
        self._woken = threading.Event()
        self._thread: threading.Thread | None = None
        self._stopped = False

    def wake(self) -> None:
        if self._source().config.notify and not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=self._work, daemon=True)
            self._thread.start()
        self._woken.set()

    def stop(self) -> None:
        self._stopped = True
        self._woken.set()

    def deliver(self) -> None:
        """Sends the notifications that are due. A ticket that is waiting for room in a budget is not announced yet."""
        from stopgo.review.queue import ReviewQueue

        source = self._source()
        queue = ReviewQueue(self._ledger)
        for name, target in source.config.notify.items():
            for ticket in self._ledger.tickets.to_announce(source.folder.path, name):
                if not is_for(target, ticket) or queue.is_waiting(ticket):
                    continue
                if not self._attempt(ticket, name, target, source.config.review.console_url):
                    break  # A target that is down must not hold up the others.

    def _work(self) -> None:
        while not self._stopped:
            self._woken.clear()
            pause: float = _IDLE_SECONDS
            try:
                self.deliver()
                soonest = self._ledger.deliveries.next_due(tickets.now())
                pause = min(pause, soonest - tickets.now()) if soonest else pause
            except Exception as error:
                if not self._stopped:
                    log.warning("Notifications are held up: %s", error)
            self._woken.wait(max(pause, 0.05))

    def _attempt(self, ticket: Ticket, name: str, target: Notify, console_url: str) -> bool:
        """Tries one delivery, unless another process has claimed it. False if it failed."""
        deliveries = self._ledger.deliveries
        now = tickets.now()
        attempt = deliveries.claim(ticket.id, name, now, now + 3 * SEND_SECONDS)
        if attempt is None:
            return True
        from stopgo.review.webhook import send  # Imported late: most processes never send one.

        failure = send(ticket, target, console_url, SEND_SECONDS)
        pause = RETRY_SECONDS[min(attempt, len(RETRY_SECONDS)) - 1]
        deliveries.settle(ticket.id, name, tickets.now() + pause if failure else None, failure)
        if failure:
            log.warning("Ticket %s was not announced to `%s`: %s. It will be tried again.", ticket.id, name, failure)
        return failure is None
