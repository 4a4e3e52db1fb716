"""What the adapters share: judging a call, pausing for approval, recording outcomes and finishing the run.

A pause is kept in the ledger, under the framework's id for the call, so another process can resume it.
"""

import asyncio
import logging
import secrets
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.plain import plain
from stopgo.core.shapes import Mismatch, conform
from stopgo.core.text import visible
from stopgo.core.values import Call, Decision, Outcome, Reason, Result, Verdict, Withheld
from stopgo.frameworks import ReportFailed
from stopgo.gate.host_events import HostEvents
from stopgo.gate.request import CallRequest, RunContext
from stopgo.hosts.functions import result_from
from stopgo.hosts.library import Gate, declare, engine_of, off_loop, run_context_of, run_is_chosen, withheld_error
from stopgo.ledger.calls import CallRecord
from stopgo.ledger.database import LedgerError
from stopgo.policy.tools import server_of, tool_from
from stopgo.report.values import Report

MAX_REF = 200
log = logging.getLogger("stopgo")
_in_tool: ContextVar[bool] = ContextVar("stopgo_in_tool", default=False)


@dataclass(frozen=True)
class ToolRequest:
    """A call as a framework is about to run it."""

    call: Call
    ref: str | None
    conversation: str | None = None
    parse_error: str | None = None
    """Why its arguments cannot be read."""


class Bridge:
    """Connects one framework's adapter to a `Gate`."""

    def __init__(self, gate: Gate, host: str, ungated: Collection[str] = ()) -> None:
        if not isinstance(gate, Gate):
            raise StopgoError(f"An adapter takes a stopgo.Gate, not a {type(gate).__name__}.")
        self.gate = gate
        self.host = host
        self.engine = engine_of(gate)
        self._ungated = {ungated} if isinstance(ungated, str) else set(ungated)

    def run_context(self, conversation: str | None) -> RunContext:
        return run_context_of(self.gate, self.host, conversation)

    def declare(self, name: str, schema: Mapping[str, Any]) -> None:
        """Tell the policy a tool's schema."""
        source = self.engine.policy.source
        pinned = (source.lock or {}).get(name)
        server = pinned.server if pinned else server_of(name, source.config.servers)
        declare(self.gate, name, tool_from({"inputSchema": plain(schema)}, server))

    def cannot_gate(self, name: str, why: str) -> None:
        """Refuse a tool that stopgo cannot judge, unless the application listed it as `ungated`."""
        if name not in self._ungated:
            raise StopgoError(
                f"stopgo cannot judge `{name}`: {why}. Remove it, or accept that with ungated=[{name!r}]."
            )

    def is_ruled_on(self, name: str) -> bool:
        """Whether a rule or a route names the tool."""
        source = self.engine.policy.source
        routed = (trigger.tool for route in source.declared.routes for trigger in route.triggers)
        return name in routed or any(name in (rule.actions or ()) for rule in source.rules)

    def provider_ran(self, name: str) -> None:
        """A reply shows that the provider ran a tool. It may use another name than `ungated`, so any entry counts."""
        if not self._ungated:
            self.cannot_gate(name, "the model's provider has run it")

    def judge(
        self, request: ToolRequest, *, resumes: Decision | None = None, wait: threading.Event | None = None
    ) -> Decision:
        """Judge a call, and never raise. With `wait`, a deferred call waits briefly for a reviewer, until it is set."""
        ref = request.ref and request.ref[:MAX_REF]
        try:
            run_context = self.run_context(request.conversation)
            if wait:
                return self.engine.authorize(
                    run_context, CallRequest(request.call, ref, parse_error=request.parse_error), wait
                ).decision
            retry_of = None if resumes is None else resumes.id
            call_request = CallRequest(request.call, ref, parse_error=request.parse_error, retry_of=retry_of)
            return self.engine.authorize_now(run_context, call_request).decision
        except Exception as error:
            return refusal(request.call.tool, error)

    def resume(self, request: ToolRequest, pause: Decision) -> Decision:
        """Judge a paused call that the user approved. The approval counts only for the ticket that they were shown."""
        try:
            if self._is_same(request.call, pause):
                self.answer(pause, approves=True)
        except Exception as error:
            return refusal(request.call.tool, error)
        return self.judge(request, resumes=pause)

    def answer(self, pause: Decision, *, approves: bool, why: str | None = None) -> None:
        """Record the framework's user's answer on the ticket of a paused call."""
        try:
            if pause.ticket:
                self.engine.answer_at_host(pause.ticket, self.host, approves=approves, why=why and why[:500])
        except StopgoError as error:  # The ticket is unchanged, and the gate decides by its state.
            log.warning("The answer to %s was not taken. %s", pause.ticket, error)

    async def off_loop(self, judge: Callable[[], Decision]) -> Decision:
        """Judge without blocking the event loop. If the caller is cancelled, an unused permit is released."""

        def give_back(done: Future[Decision]) -> None:
            if not done.exception():
                self.release(done.result())

        future = off_loop(judge)
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            future.add_done_callback(give_back)
            raise

    def records(self, ref: str | None, conversation: str | None) -> list[CallRecord]:
        """This host's calls under one id, oldest first."""
        if not ref:
            return []
        run_context = self.run_context(conversation)
        # The gate's own run has a new name in each process.
        run = run_context.run if conversation or run_is_chosen(self.gate) else None
        found = self.engine.ledger.calls.find(run=run, principal=run_context.principal, ref=ref[:MAX_REF])
        return [call for call in found if call.record.body.get("host") == self.host]

    def pause_of(self, ref: str | None, conversation: str | None, call: Call | None = None) -> Decision | None:
        """The defer on which the framework paused. A defer that came from resuming is skipped: nobody was shown it."""
        try:
            for record in reversed(self.records(ref, conversation)):
                decision = record.decision
                is_pause = is_deferred(decision) and not record.record.body.get("follows")
                if is_pause and (call is None or self._is_same(call, decision)):
                    return decision
        except StopgoError as error:
            log.error("A paused call could not be looked up. %s", error)
        return None

    @contextmanager
    def running(self, decision: Decision, signals: tuple[type[Exception], ...] = ()) -> Iterator[None]:
        """Wraps the tool's execution. If the tool raises, its outcome is recorded as unknown.

        Raises `Withheld` in place of an exception that the model must not see. `signals` are exceptions that steer the
        framework, and are left alone.
        """
        token = _in_tool.set(True)
        try:
            yield
        except BaseException as error:
            self.finish(decision, Result(f"{type(error).__name__}: {error}", is_error=True), Outcome.UNKNOWN)
            if not isinstance(error, signals) and (withheld := withheld_error(self.engine, decision, error)):
                raise withheld from None
            raise
        finally:
            _in_tool.reset(token)

    def finish(self, decision: Decision, value: Any, outcome: Outcome | None = None) -> None:
        """Never raises: the tool has run, and an error here would invite the model to run it again."""
        with _logged("An outcome"):
            self.engine.finish(decision, value if isinstance(value, Result) else result_from(value), outcome)

    async def shown(self, decision: Decision, value: Any) -> Any:
        """What the model may see of a result. Raises `Withheld`."""
        if not self.engine.screens_results:
            return value
        screened = await asyncio.to_thread(self.engine.screen, decision, value)
        if screened.effect == "withheld":
            raise Withheld(screened)
        return screened.value

    def release(self, decision: Decision, why: str = "The framework did not run the call.") -> None:
        """Record that a permitted call did not run, which frees what it reserved."""
        if decision.permitted:
            self.finish(decision, Result(why, is_error=True), Outcome.FAILURE)

    def record_prompts(self, conversation: str | None, texts: Iterable[str]) -> None:
        """Record the user's prompts. An agent that a tool started was prompted by a model, so those are skipped."""
        if _in_tool.get():
            return
        with _logged("A prompt"):
            for text in filter(None, texts):
                HostEvents(self.engine, self.run_context(conversation)).record_prompt(text, text.strip(), None)

    def close(
        self, conversation: str | None, output: Any, *, nested: bool = False, can_return: bool = True
    ) -> str | None:
        """Check a final answer. Returns the message to send the agent back with, if any. Raises `ReportFailed`."""
        if nested or _in_tool.get():
            with _logged("A final message"):
                HostEvents(self.engine, self.run_context(conversation)).record_report(_text_of(output), "subagent")
            return None
        try:
            report = HostEvents(self.engine, self.run_context(conversation)).finish_run(
                _text_of(output), can_return=can_return
            )
        except Exception as error:
            raise ReportFailed(unchecked(error)) from error
        if report.state == "failed":
            raise ReportFailed(report)
        return report.message if report.sent_back else None

    async def close_async(
        self, conversation: str | None, output: Any, *, nested: bool = False, can_return: bool = True
    ) -> str | None:
        closing = off_loop(lambda: self.close(conversation, output, nested=nested, can_return=can_return))
        return await asyncio.wrap_future(closing)

    def _is_same(self, call: Call, pause: Decision) -> bool:
        """Whether this is the paused call, with or without the schema's defaults, which a recorded call may hold."""
        if call.tool != pause.call.tool:
            return False
        try:
            sent = plain(call.arguments)
            paused = jsonio.canonical(pause.call.arguments)
            shape = self.engine.policy.current().input_of(call.tool)
            return jsonio.canonical(sent) == paused or jsonio.canonical(conform(shape, sent)) == paused
        except (Mismatch, jsonio.BadJson):
            return False


def is_deferred(decision: Decision) -> bool:
    return decision.verdict is Verdict.DEFER and decision.ticket is not None


def pauses(decision: Decision, earlier: Decision | None) -> bool:
    """A call pauses on one ticket only, so that an answer that is sent twice cannot reach a second."""
    return is_deferred(decision) and (earlier is None or decision.ticket == earlier.ticket)


def notice(decision: Decision) -> dict[str, Any]:
    """What the application is told about a paused call."""
    return {"ticket": decision.ticket, "rules": decision.rules, "message": decision.message}


def refusal(tool: str, error: Exception) -> Decision:
    """The denial of a call that did not reach the engine. The cause is only logged, since it may quote the policy."""
    tool = visible(str(tool)[:200])
    log.error(
        "`%s` was denied, since it could not be judged. %s", tool, error, exc_info=not isinstance(error, StopgoError)
    )
    rule = "stopgo:ledger" if isinstance(error, LedgerError) else "stopgo:error"
    reason = Reason(rule, Verdict.DENY, tool, "The call could not be judged. The application's log says why.")
    return Decision(f"c_{secrets.token_hex(8)}", "", Call(tool), Verdict.DENY, (reason,))


def unchecked(error: Exception) -> Report:
    """The failed report that stands for one that could not be checked."""
    log.error("A report could not be checked. %s", error, exc_info=not isinstance(error, StopgoError))
    detail = "The report could not be checked. The application's log says why."
    return Report("", "failed", duties=(Reason("stopgo:error", Verdict.DENY, "Finish", detail),))


def _text_of(output: Any) -> str:
    return output if isinstance(output, str) else jsonio.dumps(result_from(output).value).decode()


@contextmanager
def _logged(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.error("%s was not recorded. %s", what, error)
