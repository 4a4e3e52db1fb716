"""The console's sessions, and what an identity provider last said about each reviewer.

Both are few, so they are rows of `meta`. Their keys start with their kind and the version of their JSON.
"""

import time
from typing import TypeVar

import msgspec
from msgspec import Struct

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.reviewers import Person
from stopgo.ledger.chain import Chain
from stopgo.ledger.database import Database, local_user
from stopgo.ledger.locks import on_run
from stopgo.ledger.records import OPERATIONS, SignedIn, TokenRevoked

SESSIONS_EACH = 20
_SESSION, _PERSON = "session 1 ", "person 1 "
T = TypeVar("T")


class Session(Struct, frozen=True):
    """One reviewer's sign-in. It is stored under the hash of its cookie."""

    reviewer: str
    token_hash: str | None
    """The token that was pasted. None if the provider vouched for the reviewer."""
    listed: bool
    """Whether [reviewers] named the reviewer at sign-in."""
    csrf: str
    ends: float
    views: dict[str, float] = {}
    """When the latest tickets were first shown."""


class SignIns:
    """The store of sessions and people."""

    def __init__(self, database: Database, chain: Chain) -> None:
        self._db = database
        self._chain = chain

    def session(self, hashed: str) -> Session | None:
        return self._one(_SESSION + hashed, Session)

    def start(self, hashed: str, session: Session) -> None:
        """This also clears out the sessions that have ended, and the reviewer's oldest if there are too many."""
        with self._db.transaction(on_run(OPERATIONS)):
            others = sorted(self._all(_SESSION, Session).items(), key=lambda pair: pair[1].ends)
            own = [key for key, each in others if each.reviewer == session.reviewer]
            self._delete(*own[: 1 - SESSIONS_EACH], *(key for key, each in others if each.ends <= time.time()))
            self._put(_SESSION + hashed, session)

    def update(self, hashed: str, session: Session) -> None:
        """A session that has ended meanwhile stays ended."""
        self._db.run("UPDATE meta SET value = ? WHERE key = ?", _text(session), _SESSION + hashed)

    def end(self, hashed: str) -> None:
        self._delete(_SESSION + hashed)

    def person(self, name: str) -> Person | None:
        return self._one(_person_key(name), Person)

    def people(self) -> list[Person]:
        return list(self._all(_PERSON, Person).values())

    def vouch(self, person: Person) -> None:
        """A name belongs to one account and an account has one name, so that nobody counts twice toward a quorum."""
        with self._db.transaction(on_run(OPERATIONS)):
            for key, other in self._all(_PERSON, Person).items():
                if (other.issuer, other.subject) == (person.issuer, person.subject):
                    self._delete(key)
                    if other.name != person.name:
                        self._end_sessions(other.name)
                elif other.issuer != person.issuer and other.name == person.name:
                    self._end_sessions(other.name)
                elif other.issuer == person.issuer and other.name.casefold() == person.name.casefold():
                    raise StopgoError(
                        f"Another account has signed in as `{other.name}`. If the name has passed to you, "
                        f"an operator frees it with: stopgo token reviewer {other.name} --revoke"
                    )
            self._chain.append(OPERATIONS, SignedIn(person.name, person.issuer, person.subject, person.groups))
            self._put(_person_key(person.name), person)

    def forget(self, name: str) -> bool:
        """Ends a person's sessions and provider groups, until they sign in again. False if there is no such person."""
        with self._db.transaction(on_run(OPERATIONS)):
            if self.person(name) is None:
                return False
            self._delete(_person_key(name))
            self._end_sessions(name)
            self._chain.append(OPERATIONS, TokenRevoked("sign-in", name, local_user()))
        return True

    def _end_sessions(self, name: str) -> None:
        """A session holds only a name, so it must end before another account can have that."""
        self._delete(*(key for key, each in self._all(_SESSION, Session).items() if each.reviewer == name))

    def _one(self, key: str, kind: type[T]) -> T | None:
        row = self._db.row("SELECT value FROM meta WHERE key = ?", key)
        return msgspec.json.decode(row[0], type=kind) if row else None

    def _all(self, prefix: str, kind: type[T]) -> dict[str, T]:
        rows = self._db.rows("SELECT key, value FROM meta WHERE key LIKE ?", f"{prefix}%")
        return {key: msgspec.json.decode(value, type=kind) for key, value in rows}

    def _put(self, key: str, value: Struct) -> None:
        upsert = "INSERT INTO meta VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value"
        self._db.run(upsert, key, _text(value))

    def _delete(self, *keys: str) -> None:
        for key in keys:
            self._db.run("DELETE FROM meta WHERE key = ?", key)


def _person_key(name: str) -> str:
    return _PERSON + jsonio.digest(name)


def _text(value: Struct) -> str:
    return msgspec.json.encode(value).decode()
