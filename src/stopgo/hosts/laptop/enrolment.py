"""What a laptop keeps about one server: the pinned key, the token, the policy and the last contact."""

import fcntl
import hashlib
import ipaddress
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.hosts.laptop.protocol import SignedPolicy, decode, policy_to_sign
from stopgo.ledger.files import replace_file
from stopgo.ledger.receipts.notes import PublicKey, parse_keys
from stopgo.ledger.tokens import LAPTOP_VARIABLE
from stopgo.policy.bundle import Bundle

_CLOCK_SLACK = 5.0


@dataclass(frozen=True)
class Address:
    """A server's URL, and its key if that was given in advance."""

    url: str
    key: PublicKey | None = None

    @classmethod
    def parse(cls, text: str, key: str | None = None) -> "Address":
        """An installed hook has the key after a `#`."""
        url, _, own_key = text.partition("#")
        try:
            parts = urlsplit(url)
            is_plain = parts.hostname and parts.port != 0 and not (parts.query or "@" in parts.netloc)
        except ValueError:
            is_plain = False
        if not (is_plain and parts.scheme in ("http", "https") and url.isascii() and url.isprintable()) or " " in url:
            raise StopgoError("--server takes a URL with no password or query, such as https://stopgo.example.com.")
        keys = parse_keys(key or own_key) if key or own_key else [None]
        address = cls(f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}", keys[0])
        if parts.scheme == "http" and not address.is_loopback:
            raise StopgoError(f"Over {address.url}, the token and the records would travel unencrypted. Use https://.")
        return address

    @property
    def is_loopback(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    @property
    def folder_name(self) -> str:
        return f"laptop-{hashlib.sha256(self.url.encode()).hexdigest()[:12]}"

    def __str__(self) -> str:
        return f"{self.url}#{self.key}" if self.key else self.url


class Pin(Struct, frozen=True):
    """The content of server.json."""

    v: Literal[1]
    url: str
    key: str
    name: str
    """The holder of the token."""
    ca_file: str | None = None


class Enrolment:
    """The files in a laptop's folder for one server. Several processes may share them."""

    def __init__(self, address: Address, folder: Path) -> None:
        self.address = address
        self.folder = folder
        self.policy_file = folder / "policy.json"
        self._contact_file = folder / "contact"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._pin = self._read_pin()

    @property
    def name(self) -> str | None:
        return self._pin.name if self._pin else None

    @property
    def key(self) -> PublicKey | None:
        """The key that was given, or else the one that is pinned."""
        return self.address.key or (parse_keys(self._pin.key)[0] if self._pin else None)

    @property
    def ca_file(self) -> str | None:
        """It is kept, since a host may not pass the variable on to its hooks."""
        given = os.environ.get("SSL_CERT_FILE")
        return os.path.abspath(given) if given else (self._pin.ca_file if self._pin else None)

    def pin(self, key: PublicKey, name: str) -> None:
        """Call this once the key has signed an answer."""
        new = Pin(1, self.address.url, str(key), name, self.ca_file)
        if new == self._pin:
            return
        with self.locked("files"):
            first = self._read_pin()  # Another process may have been first.
            if first and (first.name != name or (first.key != new.key and self.address.key is None)):
                raise StopgoError(f"{self.folder} is pinned to another key or token than the one that answered.")
            replace_file(self.folder / "server.json", jsonio.dumps(new))
        self._pin = new

    def token(self) -> str:
        token = os.environ.get(LAPTOP_VARIABLE, "").strip()
        with suppress(FileNotFoundError):
            token = token or (self.folder / "token").read_text("ascii", "replace").strip()
        if not (token.isascii() and token.isprintable() and token):
            raise StopgoError(f"Set {LAPTOP_VARIABLE} to a token from `stopgo token laptop NAME` on the server.")
        return token

    def save_token(self) -> None:
        replace_file(self.folder / "token", self.token().encode() + b"\n")

    def bundle(self) -> Bundle | None:
        """The policy that is kept here. None unless the server's key has signed it."""
        try:
            return self._verified(decode(self.policy_file.read_bytes(), SignedPolicy))
        except (FileNotFoundError, ValueError):
            return None

    def keep(self, signed: SignedPolicy) -> None:
        """Keep a policy, unless a newer one is here. Raises ValueError if its signature is wrong."""
        serial = self._verified(signed).serial
        with self.locked("files"):
            if (kept := self.bundle()) is None or serial > kept.serial:
                replace_file(self.policy_file, jsonio.dumps(signed))

    def seconds_since_contact(self) -> float:
        """Infinite if there was none, or if the clock has since been set back."""
        try:
            age = time.time() - self._contact_file.stat().st_mtime
        except FileNotFoundError:
            return float("inf")
        return max(age, 0) if age > -_CLOCK_SLACK else float("inf")

    def note_contact(self, at: float) -> None:
        self._contact_file.touch(mode=0o600)
        os.utime(self._contact_file, (at, at))

    def forget_contact(self) -> None:
        self._contact_file.unlink(missing_ok=True)

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """Keep other threads and processes out."""
        with open(self.folder / f".{name}.lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _verified(self, signed: SignedPolicy) -> Bundle:
        if not (self.key and self.key.signed(policy_to_sign(signed.bundle), signed.signature)):
            raise ValueError("the policy is not signed with the server's key")
        return decode(signed.bundle, Bundle)

    def _read_pin(self) -> Pin | None:
        path = self.folder / "server.json"
        try:
            return decode(path.read_bytes(), Pin)
        except FileNotFoundError:
            return None
        except ValueError as error:
            fix = "Upgrade stopgo, or remove the file and install again with --key."
            raise StopgoError(f"{path} cannot be read: {error}. {fix}") from None
