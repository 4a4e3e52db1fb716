"""Keeps a laptop in step with the server: records go up, and the policy and the halts come down."""

import logging
import threading
import time
from contextlib import suppress

from stopgo.core.errors import StopgoError
from stopgo.gate.deadline import Overdue, within
from stopgo.hosts.laptop import protocol
from stopgo.hosts.laptop.client import SILENCE_SECONDS, Client, NoAnswer
from stopgo.hosts.laptop.enrolment import Enrolment
from stopgo.hosts.laptop.protocol import Sync, Synced
from stopgo.ledger.journals import TRIMMED, Journal
from stopgo.ledger.store import Ledger

BRIEF_SECONDS = 2.0
"""How long a call that could do without the server waits for it."""
_BATCH_BYTES = 2 * 1024 * 1024
_LARGEST_PAYLOAD = protocol.MAX_BYTES // 3  # Quoting it as a string can double it.
_BY_THE_SERVER = "stopgo:server"
log = logging.getLogger("stopgo")


class Link:
    """One process's link to the server. The server takes each record once, however many processes send it."""

    def __init__(self, enrolment: Enrolment, ledger: Ledger) -> None:
        self.enrolment = enrolment
        self.client = Client(enrolment)
        self.fault: str | None = None
        """Why the last attempt failed."""
        self.refused = 0
        """How many of the records that this process sent were refused."""
        self._ledger = ledger
        self._journal = Journal(ledger.db)
        self._tried_at = 0.0
        self._halts_as_of: tuple[int, int] | None = None
        """The lengths of the server's chain of operations and of the laptop's, when their halts last agreed."""
        self._policy: tuple[int, str] | None = None
        self._lock = threading.Lock()

    def waiting(self) -> int:
        return self._journal.count_after(self._journal.position()[1])

    def is_stale(self, interval: float) -> bool:
        """Whether the regular attempts have lapsed, as they do while a laptop sleeps."""
        allowed = SILENCE_SECONDS if self._lock.locked() else interval
        return abs(time.time() - self._tried_at) > allowed + BRIEF_SECONDS

    def try_sync(self, seconds: float) -> bool:
        """As `sync`, for a caller that cannot wait long. The attempt goes on after it has given up."""
        try:
            within(seconds, self.sync, self)
        except Overdue:
            self._failed(f"{self.enrolment.address.url} did not answer in {seconds:g} s.")
        except StopgoError:
            return False
        return self.fault is None

    def sync(self, ticket: str | None = None) -> Synced:
        """Send every record that waits now. Raises StopgoError."""
        last = self._journal.last()
        with self._lock:
            try:
                while True:
                    self._tried_at = time.time()
                    answer, is_sent = self._exchange(ticket, last)
                    if is_sent:
                        break
                if self._policy is None or self._policy[1] != answer.digest:
                    raise NoAnswer("The server offers an older policy than this laptop has had, so it is not used.")
                self.enrolment.note_contact(self._tried_at)
            except (StopgoError, OSError) as error:
                if isinstance(error, NoAnswer) and error.status == 401:  # A revoked token gets no offline time.
                    self.enrolment.forget_contact()
                self._failed(str(error))
                raise error if isinstance(error, StopgoError) else StopgoError(str(error)) from None
            finally:
                self._tried_at = time.time()
            if self.fault:
                log.warning("The server answers again.")
            self.fault = None
            return answer

    def forget_policy(self) -> None:
        """The policy on disk may be another than the one that was last seen there."""
        self._policy = None

    def _failed(self, why: str) -> None:
        if why != self.fault:
            log.warning("Records wait in %s. %s", self.enrolment.folder, why)
        self.fault = why

    def _exchange(self, ticket: str | None, last: int) -> tuple[Synced, bool]:
        """One request. Also returns whether the server now has the journal as far as `last`."""
        journal, after = self._journal.position()
        known = self._halts_as_of
        request = Sync(
            name=self.enrolment.name,
            journal=journal,
            after=after,
            start=self._journal.start(),
            entries=self._journal.entries_after(after, protocol.MAX_ENTRIES, _BATCH_BYTES, _LARGEST_PAYLOAD),
            serial=self._serial(),
            operations=known[0] if known and known[1] == self._ledger.runs.operations() else None,
            ticket=ticket,
        )
        answer, key = self.client.ask(protocol.SYNC, request, Synced)
        self.enrolment.pin(key, answer.name)
        if answer.refused:
            self.refused += answer.refused
            log.warning("The server refused %d of the records. There, `stopgo log --refused` says why.", answer.refused)
        if answer.policy:
            with suppress(ValueError):  # The digests then differ, which the caller reports.
                self.enrolment.keep(answer.policy)
            self._policy = None
            self._serial()
        if not self._journal.has(answer.cursor):
            # This folder was copied or restored, and another copy has gone on. From here it is a journal of its own.
            self._journal.fork(after)
            return answer, False
        if answer.cursor != after:
            self._journal.move(journal, answer.cursor)
        self._take_halts(answer)
        return answer, answer.cursor.n >= last

    def _serial(self) -> int:
        if self._policy is None and (bundle := self.enrolment.bundle()):
            self._policy = bundle.serial, bundle.digest
        return self._policy[0] if self._policy else 0

    def _take_halts(self, answer: Synced) -> None:
        if answer.halts is None:
            return
        halts = self._ledger.halts
        with self._ledger.transaction():
            here = {(scope, name): why for scope, name, why in halts.of_laptop(answer.name)}
            for scope, name, why in answer.halts:
                if (scope, name) not in here:
                    halts.add(scope, name, why, _BY_THE_SERVER)
            standing = {(scope, name) for scope, name, _ in answer.halts}
            ended = [halt for halt, why in here.items() if halt not in standing and why != TRIMMED]
            # The brake may have halted a run here, for calls that the server has not seen yet.
            if ended and self._journal.last() > answer.cursor.n:
                return
            for scope, name in ended:
                halts.lift(scope, name, _BY_THE_SERVER)
            self._halts_as_of = answer.operations, self._ledger.runs.operations()
