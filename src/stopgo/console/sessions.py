"""Who is signed in. Sessions are in the ledger, so they outlast a restart and work on every node."""

import secrets
import time

from msgspec.structs import replace

from stopgo.core.errors import StopgoError
from stopgo.core.reviewers import Person
from stopgo.ledger.sign_ins import Session
from stopgo.ledger.store import Ledger
from stopgo.ledger.tokens import token_hash
from stopgo.policy.config import Config

SESSION_SECONDS = 12 * 3600
_MAX_VIEWS = 100


def session_seconds(config: Config) -> float:
    return config.sign_in.hours * 3600 if config.sign_in else SESSION_SECONDS


def takes_tokens(config: Config) -> bool:
    return config.sign_in is None or config.sign_in.tokens


class Sessions:
    """Starts, finds and ends sessions by the value of their cookie."""

    def __init__(self, ledger: Ledger) -> None:
        self._tokens = ledger.tokens
        self._store = ledger.sign_ins

    def start(self, token: str, config: Config) -> str:
        """Exchange a reviewer's token for the value of a cookie."""
        if not takes_tokens(config):
            raise StopgoError("This console takes no tokens. Sign in with your company account.")
        hashed = token_hash(token)
        name = self._tokens.holder("reviewer", hashed)
        if name is None:
            raise StopgoError("That is not a reviewer's token. It may have been revoked or replaced.")
        if not _is_listed(name, config) and not _is_open(config):
            raise StopgoError(f"`{name}` is in no group under [reviewers] in stopgo.toml.")
        return self._open(name, hashed, config)

    def start_for(self, person: Person, config: Config) -> str:
        """A cookie for someone whom the provider has just named."""
        person = replace(person, groups=tuple(sorted(_provider_groups(config).intersection(person.groups))))
        is_reviewer = _is_reviewer(person, config)
        # Someone who has lost every group is stored too, since that ends what their earlier sign-ins allowed.
        if is_reviewer or self._store.person(person.name):
            self._store.vouch(person)
        if not is_reviewer:
            raise StopgoError(
                f"`{person.name}` is not a reviewer. No group under [reviewers] in stopgo.toml has that name "
                "in `members`, or has in `provider_groups` a group that the provider gave."
            )
        return self._open(person.name, None, config)

    def find(self, cookie: str, config: Config) -> Session | None:
        """The cookie's session.

        The token and the reviewers are checked at each request, so a revocation acts at once.
        """
        session = self._store.session(token_hash(cookie))
        if session is None or (time.time() < session.ends and self._stands(session, config)):
            return session
        self.end(cookie)
        return None

    def end(self, cookie: str) -> None:
        self._store.end(token_hash(cookie))

    def note_view(self, cookie: str, session: Session, ticket_id: str) -> None:
        """The time is kept on the server, so that a reviewer cannot overstate how long they looked."""
        if ticket_id not in session.views:
            latest = [*session.views.items(), (ticket_id, time.time())][-_MAX_VIEWS:]
            self._store.update(token_hash(cookie), replace(session, views=dict(latest)))

    def _open(self, name: str, hashed: str | None, config: Config) -> str:
        cookie = secrets.token_urlsafe(32)
        ends = time.time() + session_seconds(config)
        session = Session(name, hashed, _is_listed(name, config), secrets.token_urlsafe(32), ends)
        self._store.start(token_hash(cookie), session)
        return cookie

    def _stands(self, session: Session, config: Config) -> bool:
        if session.token_hash is None:
            person = self._store.person(session.reviewer)
            return person is not None and _is_reviewer(person, config)
        # A group with no members is open to anyone. Its last member must still be signed out when removed.
        belongs = _is_listed(session.reviewer, config) or (_is_open(config) and not session.listed)
        holder = self._tokens.holder("reviewer", session.token_hash)
        return belongs and holder == session.reviewer and takes_tokens(config)


def _is_reviewer(person: Person, config: Config) -> bool:
    """An open group admits nobody from a provider, which may give an account to anyone."""
    if config.sign_in is None or person.issuer != config.sign_in.issuer:
        return False
    return _is_listed(person.name, config) or not _provider_groups(config).isdisjoint(person.groups)


def _provider_groups(config: Config) -> set[str]:
    return {name for group in config.reviewers.values() for name in group.provider_groups}


def _is_listed(name: str, config: Config) -> bool:
    return any(name in group.members for group in config.reviewers.values())


def _is_open(config: Config) -> bool:
    """Whether some tickets are open to anyone who holds a token."""
    return not config.reviewers or any(group.is_open for group in config.reviewers.values())
