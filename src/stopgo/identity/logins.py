"""What `stopgo login` stores: one private file for each server's URL, which every process on the machine shares."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.identity.metadata import Metadata
from stopgo.identity.remote import Remote
from stopgo.ledger.files import replace_file


class Tokens(Struct, frozen=True):
    """An authorization server's answer. The times are None if it did not say how long the access token lasts."""

    access: str
    refresh: str | None
    renew_at: float | None
    expires_at: float | None


class Login(Struct, frozen=True):
    """A person's consent, with all that it takes to renew its tokens."""

    format: Literal[1]
    metadata: Metadata
    resource: str
    client_id: str
    client_secret: str | None
    """Only that of a client which stopgo registered. A configured one is not stored."""
    scopes: list[str]
    """For the next login: those that were asked for, and those that the server has missed since."""
    tokens: Tokens


class LoginFile:
    """The login for one server. Its name follows from the URL, so no edit of the policy sends a token elsewhere."""

    def __init__(self, state: Path, remote: Remote) -> None:
        self._path = state / "logins" / f"{jsonio.digest(remote.url)[:32]}.json"
        self._name = remote.name

    def read(self) -> Login | None:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=Login)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, msgspec.MsgspecError):
            fix = f"Upgrade stopgo, or run `stopgo login {self._name}` again."
            raise StopgoError(f"Its stored login cannot be read. {fix}") from None

    def write(self, login: Login) -> None:
        """Call this while `locked`."""
        replace_file(self._path, msgspec.json.encode(login))

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """A refresh token may work only once, and a second use of it can end the whole login."""
        self._path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        with open(self._path.with_suffix(".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
