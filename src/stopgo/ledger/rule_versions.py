"""The text of the rules in each version of a policy, from when a host first used it. No verdict depends on it.

Versions are few, so they are rows of `meta`. A key holds the version of the JSON, the folder, the time and the digest.
"""

from datetime import UTC, datetime

import msgspec
from msgspec import Struct

from stopgo.core import jsonio
from stopgo.ledger.database import Database

_PREFIX = "rules 1 "


class RuleText(Struct, frozen=True, omit_defaults=True):
    """One forbid rule of one version."""

    text: str
    cite: str | None = None
    quote: str | None = None
    observed: bool = False
    fingerprint: str | None = None
    """For a rule that defers: what its tickets and grants are tied to."""


class RuleVersion(Struct, frozen=True):
    """One version of the policy in one folder."""

    folder: str
    digest: str
    zone: str
    rules: dict[str, RuleText]
    totals: dict[str, list[str]]
    """By action, the facts that add a call to earlier ones."""
    since: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC))


class RuleVersions:
    """The store of versions."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, version: RuleVersion) -> None:
        """Does nothing if this is already the folder's latest version."""
        prefix = _prefix_of(version.folder)
        if max(self._keys(f"{prefix}%"), default="").endswith(version.digest):
            return
        key = f"{prefix}{version.since.isoformat(timespec='microseconds')} {version.digest}"
        with self._db.transaction():
            self._db.run(
                "INSERT INTO meta VALUES (?, ?) ON CONFLICT DO NOTHING", key, msgspec.json.encode(version).decode()
            )

    def latest(self, folder: str) -> RuleVersion | None:
        keys = self._keys(f"{_prefix_of(folder)}%")
        return self._get(max(keys)) if keys else None

    def with_digest(self, digest: str) -> RuleVersion | None:
        keys = self._keys(f"{_PREFIX}% {digest}")
        return self._get(min(keys)) if keys else None

    def all(self) -> list[RuleVersion]:
        """Of every folder, oldest first."""
        return sorted(map(self._get, self._keys(f"{_PREFIX}%")), key=lambda version: version.since)

    def _keys(self, pattern: str) -> list[str]:
        return [key for (key,) in self._db.rows("SELECT key FROM meta WHERE key LIKE ?", pattern)]

    def _get(self, key: str) -> RuleVersion:
        return msgspec.json.decode(self._db.row("SELECT value FROM meta WHERE key = ?", key)[0], type=RuleVersion)


def _prefix_of(folder: str) -> str:
    return f"{_PREFIX}{jsonio.digest(folder)[:16]} "
