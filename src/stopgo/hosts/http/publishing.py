"""Signs the policy and the answers that laptops get."""

import logging
import threading
import time
from dataclasses import dataclass

from stopgo.core import jsonio
from stopgo.hosts.laptop.protocol import SignedPolicy, policy_to_sign
from stopgo.ledger.locks import on_run
from stopgo.ledger.receipts.keys import FILE_NAME, keyring_of
from stopgo.ledger.receipts.notes import Signer
from stopgo.ledger.records import OPERATIONS, PolicyPublished
from stopgo.ledger.store import Ledger
from stopgo.policy.bundle import bundle_of, refuse_secrets
from stopgo.policy.folder import Watch
from stopgo.policy.source import Source

log = logging.getLogger("stopgo")


@dataclass(frozen=True)
class Published:
    """A policy as laptops get it."""

    serial: int
    digest: str
    signed: SignedPolicy


class Publisher:
    """Numbers each policy in the ledger, so that all nodes agree on which is the newest."""

    def __init__(self, ledger: Ledger, source: Source) -> None:
        self._ledger = ledger
        self._watch = Watch(source.folder.path)
        self._signer: tuple[object, Signer] | None = None
        self._published: tuple[object, Published] | None = None
        self._lock = threading.RLock()

    def signer(self) -> Signer:
        """The ledger's key, which is read again after a rotation."""
        with self._lock:
            if self._signer is None or self._signer[0] != self._key_stamp():
                with keyring_of(self._ledger) as keyring:
                    self._signer = self._key_stamp(), keyring.signer
            return self._signer[1]

    def published(self, source: Source, *, is_on_disk: bool) -> Published:
        """`is_on_disk` is false while the files hold an edit that does not load."""
        with self._lock:
            signer = self.signer()
            changed = self._changed_at(source) if is_on_disk else 0
            version = source.folder.digest, changed, signer.public
            if self._published is None or self._published[0] != version:
                refuse_secrets(source)
                serial = self._serial_of(source.folder.digest, changed)
                bundle = jsonio.dumps(bundle_of(source, serial)).decode()
                signed = SignedPolicy(bundle, signer.sign(policy_to_sign(bundle)))
                self._published = version, Published(serial, source.folder.digest, signed)
            return self._published[1]

    def _serial_of(self, digest: str, changed: int) -> int:
        """A serial is a time in microseconds, so that it still rises after the ledger is restored from a backup."""
        with self._ledger.transaction(on_run(OPERATIONS)):
            earlier = self._ledger.chain.bodies(OPERATIONS, PolicyPublished)
            newest = earlier[-1]["serial"] if earlier else 0
            own: int = max((body["serial"] for body in earlier if body["policy"] == digest), default=0)
            if own and own == newest:
                return own
            # An earlier policy that was put back is new again. One that this node has simply kept is not.
            if own and changed < newest:
                log.warning("Laptops have a newer policy than this node. To go back to this one, touch stopgo.toml.")
                return own
            serial = max(newest + 1, time.time_ns() // 1000)
            self._ledger.chain.append(OPERATIONS, PolicyPublished(digest, serial))
        return serial

    def _changed_at(self, source: Source) -> int:
        """The latest change of a file, or of the link by which a deploy names the folder."""
        times = [changed for _, changed, _, _ in self._watch.stamp()]
        if source.folder.path.is_symlink():
            times.append(source.folder.path.lstat().st_ctime_ns)
        return max(times, default=0) // 1000

    def _key_stamp(self) -> object:
        folder = self._ledger.db.folder
        try:
            stat = (folder / FILE_NAME).stat() if folder else None
        except FileNotFoundError:
            return None
        return stat and (stat.st_ino, stat.st_ctime_ns)
