"""A server's OAuth tokens, renewed before they expire. The slow OAuth libraries load only when one is needed."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from importlib.util import find_spec

from msgspec.structs import replace

from stopgo.core.errors import StopgoError
from stopgo.identity.errors import Refused, Unavailable
from stopgo.identity.logins import Login, LoginFile, Tokens
from stopgo.identity.remote import Credentials, Remote, Token

RETRY_SECONDS = 5
MAX_SCOPES = 100


def require_extra() -> None:
    if not all(map(find_spec, ("authlib", "httpx2"))):
        raise StopgoError('OAuth needs its extra. In the checkout, run: pip install ".[oauth]"')


class _Renewal:
    """Asks for new tokens. If that fails, the old ones serve until they expire, and the next try waits a little."""

    def __init__(self) -> None:
        self._failure = ""
        self._failed_at = -math.inf

    def __call__(self, old: Tokens | None, fetch: Callable[[], Tokens]) -> Tokens:
        require_extra()
        if time.monotonic() - self._failed_at >= RETRY_SECONDS:
            try:
                return fetch()
            except (Unavailable, Refused) as error:
                self._failure, self._failed_at = str(error), time.monotonic()
        if old is None or _is_past(old.expires_at):
            raise Unavailable(self._failure)
        return old


class ClientCredentials(Credentials):
    """The gateway's own client. Its token is kept only in memory."""

    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._tokens: Tokens | None = None
        self._renew = _Renewal()
        self._lock = threading.Lock()

    def token(self) -> Token:
        with self._lock:
            if self._tokens is None or _is_past(self._tokens.renew_at):
                self._tokens = self._renew(self._tokens, self._fetch)
            return Token(self._tokens.access)

    def refused(self, token: str | None) -> None:
        with self._lock:
            if self._tokens and self._tokens.access == token:
                self._tokens = None

    def lacks(self, scopes: Sequence[str]) -> str:
        return f"Add them to `scopes` under [servers.{self._remote.name}.oauth]."

    def _fetch(self) -> Tokens:
        from stopgo.identity.discovery import authority_of
        from stopgo.identity.grants import client_credentials

        return client_credentials(self._remote, authority_of(self._remote))


class StoredLogin(Credentials):
    """The tokens from `stopgo login`. The file is read for each request, so a new login needs no restart."""

    def __init__(self, remote: Remote, file: LoginFile) -> None:
        self._remote = remote
        self._file = file
        self._renew = _Renewal()
        self._fix = f"A person must run `stopgo login {remote.name}`."

    def token(self) -> Token | None:
        login = self._login()
        if login and login.tokens.refresh and _is_past(login.tokens.renew_at):
            login = self._refreshed()
        if login is None:
            return None
        tokens = login.tokens
        if _is_past(tokens.expires_at):
            raise StopgoError(f"Its login has ended. {self._fix}")
        return Token(tokens.access, tuple(filter(None, (tokens.refresh, login.client_secret))))

    def refused(self, token: str | None) -> str | None:
        if self._login() is None:
            return f"If it uses OAuth, a person must run `stopgo login {self._remote.name}`."
        with self._file.locked():
            login = self._login()
            if login is None or login.tokens.access != token:
                return None
            if login.tokens.refresh is None:
                return self._fix
            self._file.write(replace(login, tokens=replace(login.tokens, renew_at=0, expires_at=0)))
        return None

    def lacks(self, scopes: Sequence[str]) -> str:
        if self._remote.oauth.scopes is not None:
            return f"Add them to `scopes` under [servers.{self._remote.name}.oauth]. {self._fix}"
        with self._file.locked():
            if login := self._login():
                self._file.write(replace(login, scopes=list(dict.fromkeys([*login.scopes, *scopes]))[:MAX_SCOPES]))
        return self._fix

    def _login(self) -> Login | None:
        """None too if the settings now name another client or issuer."""
        login, settings = self._file.read(), self._remote.oauth
        if login and settings.issuer in (None, login.metadata.issuer) and settings.client_id in (None, login.client_id):
            return login
        return None

    def _refreshed(self) -> Login | None:
        with self._file.locked():
            login = self._login()  # Another process may have been quicker.
            if login is None or not (login.tokens.refresh and _is_past(login.tokens.renew_at)):
                return login
            tokens = self._renew(login.tokens, lambda: self._fetch(login))
            if tokens != login.tokens:
                self._file.write(replace(login, tokens=tokens))
            return replace(login, tokens=tokens)

    def _fetch(self, login: Login) -> Tokens:
        from stopgo.identity.grants import refresh

        try:
            return refresh(self._remote, login)
        except Refused as refusal:
            # A client that stopgo registered can only be replaced, while a configured secret can be corrected.
            is_forgotten = refusal.code == "invalid_client" and self._remote.oauth.client_id is None
            if refusal.code != "invalid_grant" and not is_forgotten:
                # The agent may be shown this, and some providers quote the refresh token in their description.
                raise Refused(refusal.code) from None
            return replace(login.tokens, refresh=None)


def _is_past(moment: float | None) -> bool:
    return moment is not None and time.time() >= moment
