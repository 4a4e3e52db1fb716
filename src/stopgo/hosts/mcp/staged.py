"""A staged tool: its server is started confined for each call, and what it wrote is judged when it has ended."""

import subprocess
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from stopgo.core.errors import StopgoError
from stopgo.core.permit import Permit
from stopgo.core.values import Call, Outcome, Result, Verdict
from stopgo.gate.engine import Engine
from stopgo.gate.request import RunContext
from stopgo.gate.staging import CommitResult, Staging
from stopgo.hosts.mcp import wire
from stopgo.hosts.mcp.connection import PendingRequest
from stopgo.hosts.mcp.transport import ServerError
from stopgo.hosts.mcp.upstream import ClientInfo, Upstream
from stopgo.hosts.mcp.wire import Json, RpcError
from stopgo.sandbox.launch import Confined, start
from stopgo.sandbox.spec import Confinement

WORKSPACE_VARIABLE = "STOPGO_WORKSPACE"


class StagedCalls:
    """Runs each call of a staged tool in its own sandbox, and has its changes judged."""

    def __init__(self, engine: Engine, run_context: RunContext) -> None:
        self._engine = engine
        self._run_context = run_context
        self._staging = Staging(engine, run_context)

    def repeat_of(self, call: Call, pending: PendingRequest) -> Json | None:
        """The answer to a call whose changes are already held for review. It is not run again."""
        commit_result = self._staging.repeat_of(_by(call), pending.cancelled)
        return None if commit_result is None else _as_tool_result(commit_result)

    def call(self, permit: Permit, upstream: Upstream, params: Json, pending: PendingRequest) -> Json:
        decision = permit.decision
        try:
            stage, confinement = self._staging.begin()
            with stage:
                result = self._run(
                    upstream, confinement, lambda own: own.forward(permit, "tools/call", params, pending)
                )
                commit_result = self._staging.conclude(
                    stage, confinement, _by(decision.call), decision.id, pending.cancelled
                )
        except (RpcError, StopgoError, OSError) as error:
            # It had no network and its writes are dropped, so it had no effect.
            self._engine.finish(decision, Result(str(error), is_error=True), Outcome.FAILURE)
            raise error if isinstance(error, RpcError) else ServerError(str(error), sent=False) from None
        own = wire.tool_result(result)
        if commit_result.verdict is Verdict.PERMIT:
            self._engine.finish(decision, own, Outcome.UNKNOWN if own.is_error and commit_result.committed else None)
            return result
        if commit_result.verdict is Verdict.DEFER:
            self._engine.finish(decision, own, Outcome.UNKNOWN)
        else:
            self._engine.finish(decision, Result(commit_result.message, is_error=True), Outcome.FAILURE)
        return _as_tool_result(commit_result)

    def look_up(self, upstream: Upstream, params: Json, seconds: float) -> Json:
        """Whatever a lookup writes is dropped."""
        stage, confinement = self._staging.begin()
        with stage:
            return self._run(upstream, confinement, lambda own: own.look_up(params, seconds))

    def _run(self, upstream: Upstream, confinement: Confinement, ask: Callable[[Upstream], Json]) -> Json:
        launch = upstream.launch
        started = list[Confined]()
        if launch is None:
            raise StopgoError(f"Server `{upstream.name}` is not a command, so its tools cannot be staged.")
        inside = confinement.mount_at or str(confinement.workspace)
        env = {**confinement.env, **launch.own_env, WORKSPACE_VARIABLE: inside}
        cwd = launch.cwd and str(launch.cwd.resolve()).replace(str(confinement.workspace), inside, 1)
        confinement = replace(confinement, env=env, cwd=str(cwd) if cwd else None)

        def record(layers: dict[str, bool]) -> None:
            self._engine.ledger.runs.record_sandbox(
                self._run_context.run, confinement.backend, layers, True, [upstream.name]
            )

        def spawn() -> "subprocess.Popen[bytes]":
            pipe = subprocess.PIPE
            started.append(start(confinement, launch.command, stdin=pipe, stdout=pipe, stderr=pipe, record=record))
            return started[-1].process

        own = upstream.started_by(spawn)
        try:
            own.initialize(ClientInfo())
            return ask(own)
        finally:
            own.close()
            for confined in started:
                confined.kill()
                confined.process.wait()


def _by(call: Call) -> dict[str, Any]:
    return {"tool": call.tool, "arguments": call.arguments}


def _as_tool_result(commit_result: CommitResult) -> Json:
    return {
        "content": [{"type": "text", "text": commit_result.message}],
        "isError": commit_result.verdict is not Verdict.PERMIT,
    }
