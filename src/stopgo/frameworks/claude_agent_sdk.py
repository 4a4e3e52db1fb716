"""Guards the Claude Agent SDK: `options = guard(options, gate)`."""

import asyncio
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from stopgo.frameworks._packages import needs

with needs("claude-agent-sdk>=0.2.205"):
    from claude_agent_sdk import ClaudeAgentOptions, HookMatcher, PermissionResultAllow, PermissionResultDeny

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.plain import plain
from stopgo.core.values import Call, Decision
from stopgo.frameworks._bridge import MAX_REF, Bridge, is_deferred, log, refusal, unchecked
from stopgo.frameworks._claude_servers import declare_servers
from stopgo.gate.request import CallRequest, RunContext
from stopgo.hosts.hooks.answers import denial
from stopgo.hosts.hooks.events import Event
from stopgo.hosts.hooks.handler import answer, close, stop_answer
from stopgo.hosts.library import Gate, off_loop
from stopgo.report.values import Report

__all__ = ["guard"]

_HOST = "claude-agent-sdk"
_RECORDED_EVENTS = ("PostToolUse", "PostToolUseFailure", "UserPromptSubmit", "SubagentStop")
_TIMEOUT = 60.0
_MAX_OPEN = 10_000
_REWRITTEN = "stopgo: deny. A hook rewrote the call, so it is not the one that was judged. Rewrite it in can_use_tool."


def guard(
    options: ClaudeAgentOptions, gate: Gate, *, on_failed: Callable[[Report], object] | None = None
) -> ClaudeAgentOptions:
    """A copy of the options that judges each tool call. The application's own hooks and `can_use_tool` stay.

    `on_failed` gets the report of a run that closes as failed, since a hook's exception would not reach you.
    """
    if "bare" in options.extra_args:
        raise StopgoError("`--bare` skips hooks, so stopgo might see no call. Remove it from extra_args.")
    hooks: dict[Any, list[HookMatcher]] = {name: list(each) for name, each in (options.hooks or {}).items()}
    if any(
        isinstance(getattr(hook, "__self__", None), _Hooks) for each in hooks.get("Stop", ()) for hook in each.hooks
    ):
        raise StopgoError("These options are already guarded, and each call would be counted twice.")
    ours = _Hooks(Bridge(gate, _HOST), options, on_failed)
    hooks["PreToolUse"] = [
        *(replace(each, hooks=list(map(_without_rewrites, each.hooks))) for each in hooks.get("PreToolUse", ())),
        HookMatcher(hooks=[ours.before], timeout=_TIMEOUT, on_failure="block"),
    ]
    for name in _RECORDED_EVENTS:
        hooks.setdefault(name, []).append(HookMatcher(hooks=[ours.after]))
    hooks.setdefault("Stop", []).append(HookMatcher(hooks=[ours.stop], timeout=_TIMEOUT))
    return replace(options, hooks=hooks, can_use_tool=ours.can_use_tool if options.can_use_tool else None)


class _TicketedEvent(Event):
    """An event whose defer always opens a ticket and reserves nothing, since the gate hears the user's answer."""

    @property
    def can_ask(self) -> bool:
        return False


@dataclass(frozen=True)
class _OpenCall:
    """A call that `can_use_tool` may yet be asked about."""

    run_context: RunContext
    sent: Any
    decision: Decision


class _Hooks:
    """The hooks, and the wrapper of `can_use_tool`, that `guard` adds to one set of options."""

    def __init__(
        self, bridge: Bridge, options: ClaudeAgentOptions, on_failed: Callable[[Report], object] | None
    ) -> None:
        self._on_failed = on_failed
        self._bridge = bridge
        self._engine = bridge.engine
        self._options = options
        # A PermissionRequest hook could allow an asked call, and `can_use_tool` would never hear of it.
        self._can_ask = options.can_use_tool is not None and not (options.hooks or {}).get("PermissionRequest")
        self._declared = False
        self._open: dict[str, _OpenCall] = {}

    async def before(self, fields: Any, call_id: str | None, _: Any) -> Any:
        cancelled = threading.Event()
        try:
            event = await self._event(fields, call_id)
            if event.name != "PreToolUse":
                raise StopgoError(f"A {event.name} event came to the hook for PreToolUse.")
            return await asyncio.wrap_future(off_loop(lambda: self._judge(event, cancelled)))
        except Exception as error:
            tool = fields.get("tool_name", "") if isinstance(fields, dict) else ""
            return denial(_HOST, refusal(tool, error).message)
        finally:
            cancelled.set()

    async def after(self, fields: Any, call_id: str | None, _: Any) -> Any:
        """Record an event. Such events decide nothing, so a failure blocks nothing."""
        try:
            event = await self._event(fields, call_id)
            self._open.pop(event.call_id or "", None)
            return await asyncio.wrap_future(off_loop(lambda: answer(self._engine, self._run_context(event), event)))
        except Exception as error:
            log.error("An event was not recorded. %s", error)
            return {}

    async def stop(self, fields: Any, call_id: str | None, context: Any) -> Any:
        try:
            event = await self._event(fields, call_id)
            if not event.ends_the_run:
                return await self.after(fields, call_id, context)
            report = await asyncio.wrap_future(off_loop(lambda: close(self._engine, self._run_context(event), event)))
        except Exception as error:
            report = unchecked(error)
        if report.state == "failed":
            log.error("%s", report.message)
            if self._on_failed:
                self._on_failed(report)
        return stop_answer(_HOST, report, self._engine)

    async def can_use_tool(self, tool: str, arguments: dict[str, Any], context: Any) -> Any:
        try:
            call = self._open.pop(context.tool_use_id, None)
            if call is None or self._options.can_use_tool is None:
                raise StopgoError("Permission was asked for a call that no hook had judged.")
            if not call.decision.permitted:
                context = replace(context, decision_reason=call.decision.message)
            reply = await self._options.can_use_tool(tool, arguments, context)
            if not isinstance(reply, PermissionResultAllow):
                await asyncio.to_thread(self._rejected, call.decision, reply.message)
                return reply
            final = arguments if reply.updated_input is None else reply.updated_input
            decision = await self._bridge.off_loop(lambda: self._allowed(call, context.tool_use_id, plain(final)))
        except Exception as error:
            decision = refusal(tool, error)
        return reply if decision.permitted else PermissionResultDeny(message=decision.message)

    async def _event(self, fields: Any, call_id: str | None) -> Event:
        if not self._declared:
            await declare_servers(self._bridge, self._options.mcp_servers)
            self._declared = True
        return Event(_HOST, {"tool_use_id": call_id, **plain(fields)})

    def _run_context(self, event: Event) -> RunContext:
        cwd = event.text("cwd")
        run_context = self._bridge.run_context(event.text("session_id"))
        home = self._options.env.get("HOME", run_context.home)
        return replace(run_context, cwd=cwd if cwd and os.path.isabs(cwd) else None, home=home, host_timeout=_TIMEOUT)

    def _judge(self, event: Event, cancelled: threading.Event) -> dict[str, Any]:
        asks = self._can_ask and event.can_ask and event.call_id is not None
        run_context = self._run_context(event)
        if asks:  # Do not wait for a reviewer, since the user is about to be asked.
            run_context = replace(run_context, host_timeout=0)
        output = answer(self._engine, run_context, _TicketedEvent(_HOST, event.fields), cancelled)
        if not (self._options.can_use_tool and event.call_id):
            return output
        record = next(self._engine.ledger.calls.find(run=run_context.run, ref=event.ref, last=1), None)
        if record is None:
            return output
        decision = record.decision
        # The id in the message shows that the record is of this refusal, and not of an earlier call with the same id.
        asks = asks and is_deferred(decision) and decision.id in str(output)
        if asks or not output:
            self._open[event.call_id] = _OpenCall(run_context, event.fields.get("tool_input"), decision)
            if len(self._open) > _MAX_OPEN:  # A call that another hook denied is never heard of again.
                self._open.pop(next(iter(self._open)), None)
        if asks:
            output["hookSpecificOutput"]["permissionDecision"] = "ask"
        return output

    def _rejected(self, decision: Decision, why: str) -> None:
        if decision.permitted:
            self._release(decision)
        else:
            self._bridge.answer(decision, approves=False, why=why or None)

    def _allowed(self, call: _OpenCall, call_id: str, arguments: Any) -> Decision:
        earlier = call.decision
        edited = jsonio.canonical(arguments) != jsonio.canonical(call.sent)
        if earlier.permitted and not edited:
            return earlier
        if earlier.permitted:
            self._release(earlier)
        elif not edited:
            self._bridge.answer(earlier, approves=True)
        request = CallRequest(
            Call(earlier.call.tool, arguments), call_id[:MAX_REF], retry_of=earlier.id, handoff="offer"
        )
        return self._engine.authorize_now(call.run_context, request).decision

    def _release(self, decision: Decision) -> None:
        self._engine.ledger.handoffs.withdraw(decision.id)
        self._bridge.release(decision)


def _without_rewrites(hook: Any) -> Any:
    """Deny a call that the application's hook rewrites. Hooks run side by side, so ours never sees the rewrite."""

    async def checked(fields: Any, call_id: str | None, context: Any) -> Any:
        sent = jsonio.canonical(plain(fields.get("tool_input")))
        output = await hook(fields, call_id, context)
        rewritten = ((output or {}).get("hookSpecificOutput") or {}).get("updatedInput")
        return output if rewritten is None or jsonio.canonical(plain(rewritten)) == sent else denial(_HOST, _REWRITTEN)

    return checked
