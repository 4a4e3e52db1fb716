"""The gate for Python programs: `Gate`, its runs, and the decorator."""

import asyncio
import functools
import inspect
import os
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self, TypeVar, overload

from stopgo.core.errors import StopgoError, Unknown
from stopgo.core.permit import Permit, Refusal
from stopgo.core.plain import plain
from stopgo.core.scope import scopes_from_mapping
from stopgo.core.values import Call, Decision, Outcome, Reason, Result, Withheld
from stopgo.gate.deadline import start
from stopgo.gate.engine import Engine
from stopgo.gate.names import new_run_name, principal_name, run_name, scopes_from
from stopgo.gate.reloading import LivePolicy
from stopgo.gate.request import CallRequest, RunContext, ScopeRequest, system_clock
from stopgo.hosts.functions import Function, result_from
from stopgo.ledger.store import Ledger
from stopgo.policy.folder import policy_path
from stopgo.policy.source import read_source
from stopgo.policy.success import result_from_text
from stopgo.policy.tools import Tool
from stopgo.report.values import Claim, Report

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_entered: ContextVar[tuple["Run", ...]] = ContextVar("stopgo_runs", default=())
_in_use: list[Engine] = []
"""The engine of each `with run:` that is open, in any thread."""
_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("stopgo_loop", default=None)


class Gate:
    """A policy and a ledger. Safe to share between threads and tasks.

    `run`, `principal` and `task` describe the run that guarded functions use outside any `with gate.run()`.
    `scope` narrows every run of this gate. With `observe`, its runs only record what the rules would have stopped.
    """

    def __init__(
        self,
        policy: str | Path | None = None,
        *,
        state: str | Path | None = None,
        run: str | None = None,
        principal: str | None = None,
        task: Mapping[str, Any] | None = None,
        scope: Mapping[str, Any] | None = None,
        clock: Callable[[], datetime] = system_clock,
        observe: bool = False,
    ) -> None:
        if not isinstance(observe, bool):  # The text "false", as from a variable, would switch the rules off.
            raise StopgoError(f"`observe` is True or False, not {observe!r:.80}.")
        self._scopes = scopes_from(None) + scopes_from_mapping(scope)
        source = read_source(policy_path(policy))
        ledger = Ledger.open(state)
        self._engine = Engine(LivePolicy(source, ledger), ledger, observes=observe)
        self._clock = clock
        self._principal = principal
        self._task = task
        self._lookups: dict[str, Callable[..., Any]] = {}
        self._guarded: set[str] = set()
        self._default_run = functools.cache(lambda: self.run(run_name(run), task=task))
        self._has_own_run = run is not None
        self._lock = threading.Lock()

    def run(
        self,
        name: str | None = None,
        *,
        principal: str | None = None,
        task: Mapping[str, Any] | None = None,
        scope: Mapping[str, Any] | None = None,
        parent: str | None = None,
    ) -> "Run":
        """Start a run, or rejoin the one of that name. A subagent or a hand-off names its `parent` run."""
        name, principal = name or new_run_name(), principal_name(principal or self._principal)
        # A framework may declare its tools only as they are called, so they are no list to check names against.
        tools = self._engine.policy.functions if self._guarded else ()
        request = ScopeRequest(self._scopes + scopes_from_mapping(scope), os.getcwd(), tools)
        terms = self._engine.start(name, principal, None if task is None else dict(task), parent, request)
        run_context = RunContext(
            name, principal, terms.task, self._look_up, self._clock, scopes=terms.scopes, observed=self._engine.observes
        )
        return Run(self._engine, run_context)

    @property
    def current_run(self) -> "Run":
        """The run of the innermost `with gate.run()`, else the gate's own."""
        for run in reversed(_entered.get()):
            if run._engine is self._engine:
                return run
        if self._engine in _in_use and not self._has_own_run:
            # Falling back would take the call out of its run's task, budgets and halt.
            raise StopgoError(
                "A guarded function was called outside any run while one is open, as happens in a new thread. "
                "Enter the run there too (`with run:`), or give the Gate a run of its own."
            )
        with self._lock:
            return self._default_run()

    @overload
    def guard(self, function: F, /) -> F: ...
    @overload
    def guard(
        self, /, *, name: str | None = None, ignore: Collection[str] = (), failures: tuple[type[Exception], ...] = ()
    ) -> Callable[[F], F]: ...
    def guard(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        name: str | None = None,
        ignore: Collection[str] = (),
        failures: tuple[type[Exception], ...] = (),
    ) -> Any:
        """Judge each call of a function, sync or async. A stopped call raises `Denied` or `Deferred`.

        `ignore` names parameters that are not arguments of the tool, such as a connection. `failures` are
        the exceptions that mean nothing happened; any other leaves the outcome unknown.
        """
        if function is None:
            return functools.partial(self.guard, name=name, ignore=ignore, failures=failures)
        tool = self._register(function, name, ignore)
        self._guarded.add(tool.name)

        @functools.wraps(function)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            run = self.current_run
            (call, bound) = tool.bind(args, kwargs)
            decision = run._authorize(call.tool, call.arguments).require().decision
            try:
                value = function(*bound.args, **bound.kwargs)
            except BaseException as error:
                run._record_error(decision, error, failures)
                if not (withheld := withheld_error(self._engine, decision, error)):
                    raise
            else:
                run.finish(decision, value, outcome=Outcome.UNKNOWN if inspect.isawaitable(value) else None)
                return run.screen(decision, value)
            raise withheld  # Raised outside the handler, so that its traceback omits the original error.

        @functools.wraps(function)
        async def guarded_async(*args: Any, **kwargs: Any) -> Any:
            run = self.current_run
            (call, bound) = tool.bind(args, kwargs)
            decision = (await run._authorize_async(call.tool, call.arguments)).require().decision
            try:
                value = await function(*bound.args, **bound.kwargs)
            except BaseException as error:
                run._record_error(decision, error, failures)
                if not (withheld := withheld_error(self._engine, decision, error)):
                    raise
            else:
                await asyncio.to_thread(run.finish, decision, value)
                return await asyncio.to_thread(run.screen, decision, value) if self._engine.screens_results else value
            raise withheld

        return guarded_async if inspect.iscoroutinefunction(function) else guarded

    def lookup(self, function: F, /) -> F:
        """Let routes call a function, sync or async, that `[lookups]` declares. It runs in another thread."""
        self._register(function, None, ())
        return function

    def check(self) -> None:
        """Raise `PolicyError` now, rather than at the first call, if the rules do not fit the functions."""
        self._engine.policy.current()

    def close(self) -> None:
        self._engine.close()

    def _register(self, function: Callable[..., Any], name: str | None, ignore: Collection[str]) -> Function:
        tool = Function(function, name, ignore)
        self._engine.policy.add_function(tool.name, tool.tool)
        self._lookups[tool.name] = function
        return tool

    def _look_up(self, call: Call, seconds: float) -> Result:
        if call.tool not in self._lookups:
            raise Unknown("no function has that name: mark one with @gate.lookup")
        value = self._lookups[call.tool](**call.arguments)
        if inspect.iscoroutine(value):
            # Run it on the caller's loop if there is one, since the function's clients belong to it.
            timed = asyncio.wait_for(value, seconds)
            loop = _loop.get()
            value = asyncio.run_coroutine_threadsafe(timed, loop).result() if loop else asyncio.run(timed)
        return result_from_text(value) if isinstance(value, str) else Result(plain(value))


class Run:
    """One run of an agent. Inside `with run:`, guarded functions belong to it."""

    def __init__(self, engine: Engine, run_context: RunContext) -> None:
        self._engine = engine
        self._run_context = run_context

    @property
    def name(self) -> str:
        return self._run_context.run

    def decide(self, tool: str, arguments: Mapping[str, Any]) -> Decision:
        """Judge and record a call. If it is permitted, run `decision.call`, then call `finish`."""
        return self._authorize(tool, arguments).decision

    async def decide_async(self, tool: str, arguments: Mapping[str, Any]) -> Decision:
        """`decide`, without blocking the event loop."""
        return (await self._authorize_async(tool, arguments)).decision

    def finish(self, decision: Decision, result: Any = None, *, outcome: Outcome | None = None) -> Outcome:
        """Record how a permitted call ended. Unless `outcome` is given, the tool's success test says."""
        return self._engine.finish(decision, result_from(result), outcome and Outcome(outcome))

    def screen(self, decision: Decision, result: Any) -> Any:
        """What the agent may see of a call's result, or of its error's text. Raises `Withheld` if nothing."""
        screened = self._engine.screen(decision, result)
        if screened.effect == "withheld":
            raise Withheld(screened)
        return screened.value

    def user_said(self, text: str) -> None:
        """Record a message from the user, for rules that read them."""
        if not isinstance(text, str):
            raise StopgoError(f"A user's message is a string, not a {type(text).__name__}.")
        self._engine.ledger.runs.record_user(self.name, text)

    def report(self, text: str = "", claims: Sequence[Claim | Mapping[str, Any]] = ()) -> Report:
        """Check the agent's final message and typed claims, and judge the duties. See `Report.sent_back`."""
        from stopgo.gate.finish_run import finish_run

        return finish_run(self._engine, self._current_context(), text, claims)

    def account(self) -> str:
        """What the ledger shows of the whole run so far, for a person to read."""
        from stopgo.gate.finish_run import account_for
        from stopgo.report.values import account_lines

        return "\n".join(account_lines(account_for(self._engine.ledger, self._engine.policy.current(), self.name)))

    def duties(self) -> tuple[Reason, ...]:
        """The duties that a report would now be sent back for. This records nothing, and uses up no return."""
        from stopgo.gate.finish_run import open_duties

        return open_duties(self._engine, self._current_context())

    def __enter__(self) -> Self:
        _in_use.append(self._engine)
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _entered.set(_entered.get()[:-1])
        _in_use.remove(self._engine)

    def _authorize(self, tool: str, arguments: Any, cancelled: threading.Event | None = None) -> Permit | Refusal:
        return self._engine.authorize(self._current_context(), CallRequest(Call(tool, arguments)), cancelled)

    async def _authorize_async(self, tool: str, arguments: Any) -> Permit | Refusal:
        cancelled = threading.Event()
        try:
            return await asyncio.wrap_future(off_loop(lambda: self._authorize(tool, arguments, cancelled)))
        finally:
            cancelled.set()

    def _current_context(self) -> RunContext:
        cwd = os.getcwd()
        if cwd != self._run_context.cwd:
            self._run_context = replace(self._run_context, cwd=cwd, home=os.path.expanduser("~"), local=True)
        return self._run_context

    def _record_error(self, decision: Decision, error: BaseException, failures: tuple[type[Exception], ...]) -> None:
        outcome = Outcome.FAILURE if isinstance(error, failures) else Outcome.UNKNOWN
        self._engine.finish(decision, Result(f"{type(error).__name__}: {error}", is_error=True), outcome)


def withheld_error(engine: Engine, decision: Decision, error: BaseException) -> Withheld | None:
    """What to raise in place of a tool's exception, if the agent must not see that as it is."""
    if not engine.screens_results or not isinstance(error, Exception):
        return None
    texts: dict[int, str] = {}
    cause: BaseException | None = error
    while cause is not None and id(cause) not in texts:  # A traceback shows these too.
        texts[id(cause)], cause = f"{type(cause).__name__}: {cause}", cause.__cause__ or cause.__context__
    screened = engine.screen(decision, "\n".join(texts.values()))
    return None if screened.effect == "passed" else Withheld(screened)


def functions_of(gate: Gate) -> Mapping[str, Tool]:
    """The functions that a gate guards or looks up, as tools."""
    return gate._engine.policy.functions


def engine_of(gate: Gate) -> Engine:
    return gate._engine


def run_is_chosen(gate: Gate) -> bool:
    """Whether the application has entered or named a run, so that a host's own id must not replace it."""
    entered = any(run._engine is gate._engine for run in _entered.get())
    return entered or gate._engine in _in_use or gate._has_own_run or bool(os.environ.get("STOPGO_RUN"))


def run_context_of(gate: Gate, host: str, conversation: str | None) -> RunContext:
    """For a call that a framework brings: the application's run, else the conversation's, else the gate's own."""
    run = gate.run(conversation, task=gate._task) if conversation and not run_is_chosen(gate) else gate.current_run
    return replace(run._current_context(), host=host)


def declare(gate: Gate, name: str, tool: Tool) -> None:
    """Make a framework's tool known. Declaring the same tool again does not recompile the policy."""
    if name in gate._guarded:
        raise StopgoError(f"`{name}` also has @gate.guard, so it would be judged and counted twice. Remove that.")
    if name not in gate._lookups and gate._engine.policy.functions.get(name) != tool:
        gate._engine.policy.add_function(name, tool)


def off_loop(function: Callable[[], T]) -> Future[T]:
    """Start work that may judge a call. Its async lookups come back to the running loop."""
    loop = asyncio.get_running_loop()

    def work() -> T:
        _loop.set(loop)
        return function()

    return start(work)  # Not the loop's executor, which calls that await review would fill.
