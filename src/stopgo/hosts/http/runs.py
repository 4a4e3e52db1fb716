"""Decides which run a request belongs to. The operator or a host may name it, and an agent never may."""

from contextlib import closing

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.scope import Scopes, scopes_from_mapping
from stopgo.gate.engine import Engine
from stopgo.gate.names import DEFAULT_PRINCIPAL
from stopgo.gate.request import RunContext, ScopeRequest
from stopgo.hosts.http.callers import Caller
from stopgo.hosts.http.messages import Problem, optional_at, text_at
from stopgo.hosts.mcp.wire import Json
from stopgo.ledger.database import LedgerError
from stopgo.ledger.store import Ledger


class RunResolver:
    """Finds or starts the run of each request."""

    def __init__(self, engine: Engine, run: str | None, task: Json | None, scopes: Scopes) -> None:
        """Raises StopgoError if the operator's run, task or scope cannot be used."""
        self._engine = engine
        self._run = run
        self._task = task
        self._scopes = scopes
        anyone = next(iter(engine.policy.source.config.principals), DEFAULT_PRINCIPAL)
        if run and engine.ledger.runs.exists(run):
            engine.start(run, anyone, task, scope=ScopeRequest(scopes))
        else:
            with closing(Engine(engine.policy, Ledger.in_memory())) as trial:
                trial.start(run or "trial", anyone, task, scope=ScopeRequest(scopes))

    def of_agent(self, caller: Caller) -> RunContext:
        run = self._default_run(caller.token, caller.name, self._task, self._scopes)
        return self._start(run, caller.name, self._task, self._scopes, 403, caller.roles)

    def named_in(self, request: Json, caller: Caller) -> RunContext:
        """The run that a request's `subject` and `context` name."""
        subject = text_at(request, "subject.id")
        run = optional_at(request, "context.run", str)
        task = optional_at(request, "context.task", dict)
        scope = optional_at(request, "context.scope", dict)
        if caller.role == "agent":
            if subject != caller.name:
                raise Problem(403, f"This token is for the subject `{caller.name}`.")
            own = self.of_agent(caller)
            if run not in (None, own.run) or task is not None or scope is not None:
                raise Problem(403, "Only a host's token can name a run, a task or a scope.")
            return own
        try:
            scopes = self._scopes + scopes_from_mapping(scope)
        except StopgoError as error:
            raise Problem(400, str(error)) from None
        if run is None:
            # The subject's own run, so that its calls share one history and one budget however they come.
            token = self._engine.ledger.tokens.hash_of("agent", subject)
            run = self._default_run(token or caller.token, subject, self._task if task is None else task, scopes)
        if task is None and not self._engine.ledger.runs.exists(run):
            task = self._task
        return self._start(run, subject, task, scopes, 400)

    def _default_run(self, token: str, principal: str, task: Json | None, scopes: Scopes) -> str:
        """The name is the same after a restart, so that a halt and a spent budget last."""
        observed = ["observed"] if self._engine.observes else []
        return self._run or f"r_{jsonio.digest([token, principal, task or {}, *map(str, scopes), *observed])[:12]}"

    def _start(
        self,
        run: str,
        principal: str,
        task: Json | None,
        scopes: Scopes,
        status: int,
        roles: frozenset[str] = frozenset(),
    ) -> RunContext:
        self._engine.policy.current()  # An edit may have added the principal.
        try:
            terms = self._engine.start(run, principal, task, scope=ScopeRequest(scopes), roles=roles)
            return RunContext(
                run,
                principal,
                terms.task,
                named_run=bool(self._run),
                scopes=terms.scopes,
                observed=self._engine.observes,
                roles=roles,
            )
        except LedgerError:
            raise
        except StopgoError as error:
            raise Problem(status, str(error)) from None
