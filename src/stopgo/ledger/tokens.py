"""Tokens that name a reviewer, an agent, a host or a laptop. Only their hashes are stored."""

import hashlib
import secrets
from typing import Literal

from stopgo.core.errors import StopgoError
from stopgo.core.text import visible
from stopgo.ledger.chain import Chain
from stopgo.ledger.database import Database, local_user
from stopgo.ledger.locks import on_run
from stopgo.ledger.records import OPERATIONS, TokenIssued, TokenRevoked

REVIEWER_VARIABLE = "STOPGO_REVIEWER_TOKEN"
LAPTOP_VARIABLE = "STOPGO_TOKEN"
Role = Literal["reviewer", "agent", "host", "laptop"]


def token_hash(token: str) -> str:
    """A token is 256 random bits, so a quick hash is enough."""
    return hashlib.sha256(token.strip().encode(errors="replace")).hexdigest()


class Tokens:
    """The store of tokens."""

    def __init__(self, database: Database, chain: Chain) -> None:
        self._db = database
        self._chain = chain

    def issue(self, role: Role, name: str) -> str:
        """A new token, which ends the one that the name had."""
        if not 0 < len(name) <= 256 or name != visible(name).strip():
            raise StopgoError("A name is 1 to 256 printable characters, with no space at either end.")
        if role == "laptop" and ("/" in name or len(name) > 128):
            raise StopgoError("A laptop's name starts the names of its runs. Give up to 128 characters, and no `/`.")
        token = f"stopgo_{role}_{secrets.token_urlsafe(32)}"
        with self._db.transaction(on_run(OPERATIONS)):
            self._chain.append(OPERATIONS, TokenIssued(role, name, local_user()))
            self._db.run("DELETE FROM tokens WHERE role = ? AND name = ?", role, name)
            self._db.run("INSERT INTO tokens (hash, role, name) VALUES (?, ?, ?)", token_hash(token), role, name)
        return token

    def revoke(self, role: Role, name: str) -> None:
        with self._db.transaction(on_run(OPERATIONS)):
            if not self._db.rows("DELETE FROM tokens WHERE role = ? AND name = ? RETURNING 1", role, name):
                raise StopgoError(f"The {role} `{name}` has no token.")
            self._chain.append(OPERATIONS, TokenRevoked(role, name, local_user()))

    def holder(self, role: Role, hashed: str) -> str | None:
        """Whose token has this hash."""
        row = self._db.row("SELECT name FROM tokens WHERE hash = ? AND role = ?", hashed, role)
        return str(row[0]) if row else None

    def hash_of(self, role: Role, name: str) -> str | None:
        row = self._db.row("SELECT hash FROM tokens WHERE role = ? AND name = ?", role, name)
        return str(row[0]) if row else None

    def holders(self, role: Role) -> list[str]:
        return [row[0] for row in self._db.rows("SELECT name FROM tokens WHERE role = ? ORDER BY name", role)]
