"""Puts a hook's event through the gate, and answers in the host's format."""

import logging
import os
import threading
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.scope import scopes_from_text
from stopgo.core.text import visible
from stopgo.core.values import Call, Decision, Outcome, Result, Verdict
from stopgo.gate.engine import Engine
from stopgo.gate.host_events import HostEvents
from stopgo.gate.names import MAX_NAME, task_from
from stopgo.gate.reloading import LivePolicy
from stopgo.gate.request import CallRequest, Lookups, RunContext, ScopeRequest
from stopgo.hosts.hooks.answers import BEFORE_EVENTS, denial, on_failure
from stopgo.hosts.hooks.events import AFTER_EVENTS, PROMPT_EVENTS, REPORT_EVENTS, Event, users_own
from stopgo.hosts.hooks.lookups import ServerLookups
from stopgo.hosts.hooks.names import policy_name
from stopgo.hosts.hooks.results import can_replace, replacement, result_in
from stopgo.hosts.mcp import report_tool
from stopgo.ledger.locks import on_run
from stopgo.ledger.records import UncheckedReport
from stopgo.ledger.store import Ledger
from stopgo.policy.folder import policy_path
from stopgo.policy.source import read_source
from stopgo.report.values import Report

SELF_TEST = "stopgo:self-test"
"""The tool that `install` asks about. It is denied, in words that only a working gate uses."""
SELF_TEST_PASSED = "stopgo: the self-test reached the gate."
log = logging.getLogger("stopgo")


@dataclass(frozen=True)
class Operator:
    """What the operator, and not the host's event, says about a run."""

    principal: str
    run: str | None = None
    task: tuple[str, ...] = ()
    home: str | None = None
    host_timeout: float = 30.0
    confined: bool = False
    """The event comes from inside a sandbox, where the agent could have written it."""
    scope: tuple[str, ...] = ()
    """The items of `--scope`."""
    scope_variable: str = ""
    parent: str | None = None

    def scope_request(self, workspace: str | None) -> ScopeRequest:
        variable = [self.scope_variable] if self.scope_variable else []
        scopes = scopes_from_text(variable) + scopes_from_text(self.scope)
        return ScopeRequest(scopes, workspace, any_tool=True, sees_writes=True)


def answer(
    engine: Engine,
    run_context: RunContext,
    event: Event,
    cancelled: threading.Event | None = None,
    *,
    trusted: bool = True,
) -> dict[str, Any]:
    """Answer a hook event. A permit returns `{}`, so the host still shows its own permission prompt."""
    if event.ends_the_run:
        return stop_answer(event.host, close(engine, run_context, event), engine)
    if report_tool.is_named_by(engine.policy.current(), event.tool):
        return {}  # The gateway answers it, and records it as a report.
    run_context = _in_workspace(engine, run_context, event)
    host_events = HostEvents(engine, run_context)
    tool = policy_name(engine.policy.current(), event.host, event.tool)
    call = Call(tool, event.fields.get("tool_input"))  # type: ignore[arg-type]
    if event.name in BEFORE_EVENTS:
        request = CallRequest(call, event.ref, handoff="offer" if event.tool.startswith("mcp__") else None)
        decision = engine.authorize(replace(run_context, prompts=event.can_ask), request, cancelled).decision
        if decision.permitted and event.name == "PreSkillShellCommand":
            engine.finish(decision, Result("The host reports no outcome."), Outcome.UNKNOWN)
        return _verdict(event, decision)
    if event.name in AFTER_EVENTS:
        return _after(engine, host_events, event, call, trusted=trusted)
    if event.name in PROMPT_EVENTS and (prompt := event.text("prompt")) is not None:
        own = users_own(prompt) if event.from_a_person else ""
        host_events.record_prompt(prompt, own if trusted else None, event.text("turn_id"))
    elif event.name in REPORT_EVENTS and event.report is not None:
        host_events.record_report(event.report, event.text("agent_id"))
    return {}


def _after(engine: Engine, host_events: HostEvents, event: Event, call: Call, *, trusted: bool) -> dict[str, Any]:
    output: dict[str, Any] = {}
    try:
        result, outcome = event.ending()
        # The agent can forge events inside the sandbox, so record their outcome as unknown.
        outcome = outcome if trusted else Outcome.UNKNOWN
        if breach := host_events.record_outcome(call, event.ref, result, outcome, unique=event.call_id is not None):
            output["systemMessage"] = f"stopgo recorded a breach: {breach}"
    except Exception as error:
        if not engine.screens_results:
            raise
        # Go on to screen the result. If this hook failed, the host would show it unscreened.
        log.error("An outcome was not recorded. %s", error)
    if not engine.screens_results:
        return output
    screened = host_events.screen(call, event.ref, result_in(event), enforced=can_replace(event))
    return replacement(event, screened) | output


def close(engine: Engine, run_context: RunContext, event: Event) -> Report:
    host_events = HostEvents(engine, _in_workspace(engine, run_context, event))
    text = event.report or ""
    if event.host == "gemini" and event.fields.get("stop_hook_active"):
        # Gemini sends the whole turn's text again, so a claim that was taken back would be found every time.
        for earlier in host_events.texts_sent_back():
            text = text.removeprefix(f"{earlier}\n")
    return host_events.finish_run(text, event.text("turn_id"))


def stop_answer(host: str, report: Report, engine: Engine) -> dict[str, Any]:
    if report.sent_back:
        return {"decision": "deny" if host == "gemini" else "block", "reason": report.message}
    shown = [] if report.clean else [report.message]
    if report.entries and engine.policy.source.config.report.show:
        shown.insert(0, f"stopgo: the ledger shows this.\n{report.account}")
    return {"systemMessage": "\n".join(shown)} if shown else {}


def _in_workspace(engine: Engine, run_context: RunContext, event: Event) -> RunContext:
    # The first prompt's folder becomes the workspace, unless the operator named the run: that may go on elsewhere.
    first = run_context.cwd if event.name in PROMPT_EVENTS and run_context.run == event.text("session_id") else None
    return replace(
        run_context, workspace=run_context.workspace or engine.ledger.runs.workspace_of(run_context.run, first)
    )


def _verdict(event: Event, decision: Decision) -> dict[str, Any]:
    if decision.permitted:
        return {}
    if decision.verdict is Verdict.DEFER and decision.ticket is None and event.can_ask:
        grounds = [line for line in decision.message.splitlines()[1:] if not line.lstrip().startswith("Next:")]
        reason = "\n".join(["stopgo: this call needs your approval.", *grounds])
        asking = {"hookEventName": event.name, "permissionDecision": "ask", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": asking}
    return denial(event.host, decision.message, event.name)


class Hooks:
    """The hooks of one policy. The policy is loaded at the first event, and again at each until it loads."""

    def __init__(self, policy: str | None, state: str | Path | None = None, *, observes: bool = False) -> None:
        self._observes = observes
        self._policy, self._state = policy, state
        self._engine: Engine | None = None
        self._lookups: Lookups | None = None
        self._lock = threading.Lock()

    @classmethod
    def over(cls, engine: Engine, lookups: Lookups) -> "Hooks":
        """Hooks that use an engine which is already open."""
        hooks = cls(None)
        hooks._engine, hooks._lookups = engine, lookups
        return hooks

    def handle(self, host: str, payload: bytes, operator: Operator) -> bytes:
        try:
            return jsonio.dumps_ascii(self._answer(_parse(host, payload), operator)).encode() + b"\n"
        except StopgoError as error:
            return on_failure(host, payload, str(error))
        except BaseException as error:
            log.exception("A hook failed.")
            return on_failure(host, payload, f"stopgo failed with {type(error).__name__}.")

    def close(self) -> None:
        if isinstance(self._lookups, ServerLookups):
            self._lookups.close()

    def _answer(self, event: Event, operator: Operator) -> dict[str, Any]:
        run = operator.run or event.text("session_id") or event.host
        try:
            engine, lookups = self._open()
            policy = engine.policy.current()
        except Exception:
            if event.ends_the_run:
                with suppress(StopgoError):
                    self._record_unchecked(run, event, operator)
            raise
        # A gateway keeps its last good policy. A hook does not, or its verdict would depend on when this process
        # started.
        if engine.policy.broken and event.name in BEFORE_EVENTS:
            raise StopgoError(engine.policy.broken)
        run, principal = engine.names_for(run, operator.principal)
        if event.tool == SELF_TEST:
            policy.source.principal(principal)
            return denial(event.host, SELF_TEST_PASSED)
        cwd = event.text("cwd")
        cwd = cwd if cwd and cwd.startswith("/") else None
        task = None if operator.confined else task_from(operator.task, policy.config)
        terms = engine.start(run, principal, task, operator.parent, operator.scope_request(cwd))
        run_context = RunContext(
            run,
            principal,
            terms.task,
            lookups,
            host=event.host,
            cwd=cwd,
            home=operator.home,
            local=True,
            host_timeout=operator.host_timeout,
            scopes=terms.scopes,
            observed=engine.observes,
        )
        return answer(engine, run_context, event, trusted=not operator.confined)

    def _record_unchecked(self, run: str, event: Event, operator: Operator) -> None:
        """With no policy there is no engine, but a receipt must still show that this stop was not checked."""
        if len(run) > MAX_NAME or run != visible(run) or run.startswith("stopgo:"):
            return
        ledger = Ledger.open(self._state)
        with closing(ledger.db), ledger.transaction(on_run(run)):
            # A run's task and scope are set once, and only the policy can check them.
            has_task = operator.task or os.environ.get("STOPGO_TASK")
            may_have_scope = operator.scope or operator.scope_variable or operator.parent
            if ledger.runs.exists(run) or not (has_task or may_have_scope):
                ledger.runs.start(run, operator.principal, None, observed=self._observes)
                ledger.chain.append(run, UncheckedReport(None), {"text": event.report or ""})

    def _open(self) -> tuple[Engine, Lookups]:
        with self._lock:
            # Nobody restarts a hook's process, so it must find a restored ledger by itself.
            if self._policy and self._engine and self._engine.ledger.db.is_replaced:
                self.close()
                self._engine = None
            if self._engine is None or self._lookups is None:
                self._engine = self._new_engine()
                self._lookups = ServerLookups(self._engine.policy)
            return self._engine, self._lookups

    def _new_engine(self) -> Engine:
        source = read_source(policy_path(self._policy))
        ledger = Ledger.open(self._state)
        return Engine(LivePolicy(source, ledger), ledger, observes=self._observes)


def _parse(host: str, payload: bytes) -> Event:
    try:
        if len(payload) > jsonio.MAX_BYTES:
            raise jsonio.BadJson("it is over the limit of 16 MiB")
        fields = jsonio.loads(payload.removeprefix(b"\xef\xbb\xbf"))
    except jsonio.BadJson as error:
        raise StopgoError(f"The hook's input cannot be read: {error}.") from None
    if not isinstance(fields, dict):
        raise StopgoError("The hook's input is not a JSON object.")
    return Event(host, fields)
