"""Runs: how each began, what its user said, and how much of its budgets it has spent."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import UNSET, Struct, convert, to_builtins

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.scope import ERASED, Scopes, describe
from stopgo.ledger.chain import Chain, Record
from stopgo.ledger.database import Database
from stopgo.ledger.locks import on_run
from stopgo.ledger.records import OPERATIONS, RunStarted, SandboxStarted, UserMessage

_SUMMARY = "SELECT run, length, permitted, deferred, denied FROM runs WHERE run <> ?"
_START = "SELECT n FROM records WHERE run = ? AND seq = 0"
_LENGTH = "SELECT length FROM runs WHERE run = ?"


class RunSummary(Struct, frozen=True):
    """A run at a glance."""

    name: str
    length: int
    principal: str
    started: str
    latest: str
    verdicts: dict[str, int]


class RunTerms(Struct, frozen=True):
    """What the operator set when a run started."""

    task: dict[str, Any]
    scopes: Scopes = ()
    observed: bool = False
    """Hosts may observe the run. One without `--observe` still enforces in it."""


def terms_in(start: Record) -> RunTerms:
    """From the first record of a run."""
    observed = "observing" in start.body
    if start.payload is None:
        return RunTerms({}, (ERASED,) if start.body.get("scoped") else (), observed)
    stored = start.payload.get("scope")
    return RunTerms(start.payload.get("task", {}), convert(stored, Scopes) if stored else (), observed)


class Runs:
    """The store of runs."""

    def __init__(self, database: Database, chain: Chain) -> None:
        self._db = database
        self._chain = chain

    def start(
        self, run: str, principal: str, task: dict[str, Any] | None, scopes: Scopes = (), *, observed: bool = False
    ) -> RunTerms:
        """Open a run or rejoin it. Its task, its scopes and whether it may be observed are set once."""
        if (first := self.terms_of(run)) is None:  # A hook rejoins at every event, so that takes no lock.
            with self._db.transaction(on_run(run)):
                if (first := self.terms_of(run)) is None:
                    payload = {"task": task or {}} | ({"scope": to_builtins(scopes)} if scopes else {})
                    body = RunStarted(principal, True if scopes else UNSET, "flag" if observed else UNSET)
                    self._chain.append(run, body, payload)
                    return RunTerms(task or {}, scopes, observed)
        if observed and not first.observed:
            raise StopgoError(
                f"Run `{run}` was started enforced, so it cannot be observed. Start a new run or session."
            )
        if task is not None and jsonio.canonical(task) != jsonio.canonical(first.task):
            raise StopgoError(f"Run `{run}` was started with another task. Give the new task a new run.")
        if not all(scope.is_among(first.scopes) for scope in scopes):
            had = f"another scope ({describe(first.scopes)})" if first.scopes else "no scope"
            raise StopgoError(f"Run `{run}` was started with {had}. Give the new scope a new run.")
        return first

    def terms_of(self, run: str) -> RunTerms | None:
        row = self._db.row(_START, run)
        return None if row is None else terms_in(self._chain.get(row[0]))

    def scopes_of(self, run: str) -> Scopes:
        terms = self.terms_of(run)
        return terms.scopes if terms else ()

    def workspace_of(self, run: str, first: str | None = None) -> str | None:
        """The folder in which a run began. `first` sets it, once."""
        if first:
            self._db.run("UPDATE runs SET workspace = ? WHERE run = ? AND workspace IS NULL", first, run)
        row = self._db.row("SELECT workspace FROM runs WHERE run = ?", run)
        return row[0] if row else None

    def record_user(self, run: str, text: str | None) -> None:
        """Record a message. With None, record only that the host shows the user's messages."""
        with self._db.transaction(on_run(run)):
            if text is not None:
                self._chain.append(run, UserMessage(), {"text": text})
            self._db.run("UPDATE runs SET hears_user = 1 WHERE run = ?", run)

    def hears_user(self, run: str) -> bool:
        return self._db.row("SELECT 1 FROM runs WHERE run = ? AND hears_user = 1", run) is not None

    def user_messages(self, run: str) -> list[str] | None:
        """None if the host does not show them, or they were erased."""
        if not self.hears_user(run):
            return None
        records = self._chain.of_run(run, UserMessage)
        texts = [record.payload["text"] for record in records if record.payload]
        return texts if len(texts) == len(records) else None

    def spent(self, run: str) -> tuple[int, int]:
        """A run's calls and denials, since it started or was last resumed."""
        calls, denials = self._db.row("SELECT calls, denials FROM runs WHERE run = ?", run) or (0, 0)
        return calls, denials

    def operations(self) -> int:
        """How many records belong to no run, such as halts and changes of policy."""
        return self.length(OPERATIONS)

    def length(self, run: str) -> int:
        row = self._db.row(_LENGTH, run)
        return int(row[0]) if row else 0

    def prefetch_operations(self) -> None:
        self._db.prefetch(_LENGTH, OPERATIONS)

    def exists(self, run: str) -> bool:
        return self._db.row("SELECT 1 FROM runs WHERE run = ?", run) is not None

    def record_sandbox(
        self, run: str, backend: str, layers: Mapping[str, bool], staged: bool, command: Sequence[str]
    ) -> None:
        self._chain.append(run, SandboxStarted(backend, dict(layers), staged), {"command": list(command)})

    def count(self) -> int:
        return int(self._db.row("SELECT count(*) FROM runs WHERE run <> ?", OPERATIONS)[0])

    def summary(self, run: str) -> RunSummary | None:
        row = self._db.row(f"{_SUMMARY} AND run = ?", OPERATIONS, run)
        return None if row is None else self._summary(*row)

    def latest(self, limit: int, offset: int) -> list[RunSummary]:
        """A page of runs, those with the newest calls first."""
        query = f"{_SUMMARY} ORDER BY last_call DESC NULLS LAST, run LIMIT ? OFFSET ?"
        return [self._summary(*row) for row in self._db.rows(query, OPERATIONS, limit, offset)]

    def _summary(self, run: str, length: int, permitted: int, deferred: int, denied: int) -> RunSummary:
        rows = self._db.rows("SELECT body FROM records WHERE run = ? AND seq IN (0, ?) ORDER BY seq", run, length - 1)
        first, last = (jsonio.load_own(body) for (body,) in (rows[0], rows[-1]))
        verdicts = {"permit": permitted, "defer": deferred, "deny": denied}
        return RunSummary(run, length, first.get("principal") or "", first["at"], last["at"], verdicts)
