"""A remote MCP server, and the credentials that the gateway can show it."""

import logging
import os
import re
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stopgo.core.errors import StopgoError
from stopgo.core.text import brief
from stopgo.identity.network import Network
from stopgo.policy.identity import OAuth

COMMAND_SECONDS = 30
_TOKEN = re.compile(r"[!-~]{1,16384}")
log = logging.getLogger("stopgo")


@dataclass(frozen=True)
class Remote:
    """A server's settings, with their variables filled in."""

    name: str
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    network: Network
    oauth: OAuth = field(repr=False)


@dataclass(frozen=True)
class Token:
    """A bearer token. `secrets` are others that came with it, and that the agent must not see either."""

    value: str = field(repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)


class Credentials:
    """Where a server's bearer token comes from. This base has none. Each kind is safe to share between threads."""

    def token(self) -> Token | None:
        """Raises StopgoError, whose message the agent may see."""
        return None

    def refused(self, token: str | None) -> str | None:
        """The server answered 401. Returns what a person must do, or None if another token may work."""
        return "Check its credentials."

    def lacks(self, scopes: Sequence[str]) -> str:
        """The server wants more scopes. Returns what a person must do."""
        return "Give its credentials those rights."


class TokenFile(Credentials):
    """A file that something else keeps fresh, so it is read for each request."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def token(self) -> Token:
        try:
            with self._path.open("rb") as file:
                return Token(checked_token(file.read(32_768).decode("latin-1"), "`token_file`"))
        except OSError as error:
            # The agent may see this, and should not be told where the file is.
            raise StopgoError(f"`token_file` cannot be read: {error.strerror}.") from None

    def refused(self, token: str | None) -> str | None:
        return "Check the token in `token_file`." if self.token().value == token else None


class TokenCommand(Credentials):
    """A program that prints a token, which is then used for some seconds."""

    def __init__(self, command: Sequence[str], seconds: float, folder: Path, environment: Mapping[str, str]) -> None:
        self._command, self._seconds = command, seconds
        self._folder, self._environment = folder, environment
        self._token: Token | None = None
        self._until = 0.0
        self._lock = threading.Lock()

    def token(self) -> Token:
        with self._lock:
            if self._token is None or time.time() >= self._until:
                self._token = Token(checked_token(self._run(), "`token_command`"))
                self._until = time.time() + self._seconds
            return self._token

    def refused(self, token: str | None) -> None:
        with self._lock:
            if self._token and self._token.value == token:
                self._token = None

    def _run(self) -> str:
        try:
            done = subprocess.run(
                self._command,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                cwd=self._folder,
                env=self._environment,
                timeout=COMMAND_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise StopgoError(f"`token_command` did not end in {COMMAND_SECONDS} s.") from None
        except OSError as error:
            raise StopgoError(f"`token_command` did not start: {error.strerror}.") from None
        if done.returncode:
            log.warning("`token_command` said: %s", brief(os.fsdecode(done.stderr).strip()[-300:]))
            raise StopgoError(f"`token_command` exited with {done.returncode}. The gateway's log has its message.")
        return done.stdout.decode("latin-1")


def checked_token(text: object, source: str) -> str:
    if not isinstance(text, str) or not _TOKEN.fullmatch(text.strip()):
        raise StopgoError(f"{source} must give one token: up to 16,384 ASCII characters, with no space.")
    return text.strip()
