"""AuthZEN evaluations. Each is a real call: it is recorded, and a permit reserves against the ceilings."""

import threading
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from stopgo.core.values import Decision, Verdict
from stopgo.gate.engine import Engine
from stopgo.gate.request import CallRequest, RunContext, no_lookups
from stopgo.hosts.http.backends import Backends
from stopgo.hosts.http.callers import Caller
from stopgo.hosts.http.lookups import Lookups
from stopgo.hosts.http.mapping import call_in
from stopgo.hosts.http.messages import Problem, optional_at
from stopgo.hosts.http.runs import RunResolver
from stopgo.hosts.mcp.wire import Json

HOST = "http"
MAX_BATCH = 100
_DEFAULTS = ("subject", "action", "resource", "context")
_STOPS_AT = {"execute_all": None, "deny_on_first_deny": False, "permit_on_first_permit": True}


class Evaluations:
    """Answers AuthZEN requests. `ref` is the caller's id for one, and `disconnected` is set if the caller hangs up."""

    def __init__(self, engine: Engine, runs: RunResolver, backends: Backends, host_timeout: float) -> None:
        self._engine = engine
        self._runs = runs
        self._backends = backends
        self._host_timeout = host_timeout
        self.lookups = Lookups(backends)

    def one(self, request: Json, caller: Caller, ref: str | None, disconnected: threading.Event) -> Json:
        self._backends.prepare()
        return self._evaluate(request, caller, ref, disconnected, self._host_timeout)

    def many(self, request: Json, caller: Caller, ref: str | None, disconnected: threading.Event) -> Json:
        items = optional_at(request, "evaluations", list)
        semantic = optional_at(request, "options.evaluations_semantic", str) or "execute_all"
        if semantic not in _STOPS_AT:
            raise Problem(400, f"`options.evaluations_semantic` is one of {', '.join(_STOPS_AT)}.")
        if not items:
            return self.one(request, caller, ref, disconnected)
        if len(items) > MAX_BATCH or not all(isinstance(item, dict) for item in items):
            raise Problem(400, f"`evaluations` must be a list of at most {MAX_BATCH} objects.")
        defaults = {key: optional_at(request, key, dict) for key in _DEFAULTS}
        self._backends.prepare()
        answers: list[Json] = []
        for item in items:
            try:
                # No waiting for a reviewer: a batch could wait a hundred times.
                answers.append(self._evaluate(defaults | item, caller, ref, disconnected, 0))
            except Problem as problem:
                answers.append({"decision": False, "context": problem.body})
            if answers[-1]["decision"] is _STOPS_AT[semantic] or disconnected.is_set():
                break
        return {"evaluations": answers}

    def run_context_for(self, request: Json, caller: Caller) -> RunContext:
        """The run that a request names, with the lookups that its evaluations have."""
        self._backends.prepare()
        return self._run_context(request, caller)

    def _evaluate(
        self, request: Json, caller: Caller, ref: str | None, disconnected: threading.Event, timeout: float
    ) -> Json:
        call, parse_error = call_in(request, self._engine.policy.current())
        run_context = replace(self._run_context(request, caller), host_timeout=timeout)
        return self._answer(
            self._engine.authorize(run_context, CallRequest(call, ref, parse_error=parse_error), disconnected).decision
        )

    def _run_context(self, request: Json, caller: Caller) -> RunContext:
        cwd = optional_at(request, "context.cwd", str)
        if cwd is not None and caller.role != "host":
            raise Problem(403, "Only a host's token can name a working folder.")
        if cwd is not None and not cwd.startswith("/"):
            raise Problem(400, "`context.cwd` must be an absolute path.")
        run_context = self._runs.named_in(request, caller)
        lookups = partial(self.lookups.look_up, run_context.principal) if self._backends.exist else no_lookups
        return replace(run_context, host=HOST, cwd=cwd, lookups=lookups)

    def _answer(self, decision: Decision) -> Json:
        context: Json = {
            "id": decision.id,
            "run": decision.run,
            "verdict": decision.verdict.value,
            "rules": decision.rules,
            "message": decision.message,
            "arguments": decision.call.arguments,
        }
        if decision.ticket:
            context["ticket"] = decision.ticket
            if decision.verdict is Verdict.DEFER and (ends := self._engine.ledger.tickets.get(decision.ticket).expires):
                expires = datetime.fromtimestamp(ends, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
                context |= {"evaluation_id": decision.id, "access_request": {"expires_at": expires}}
        return {"decision": decision.permitted, "context": context}
