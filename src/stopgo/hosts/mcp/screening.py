"""Rules on results, in MCP's terms: results, errors, and the free text of notices and tasks."""

from collections.abc import Iterator
from contextlib import contextmanager

from stopgo.core.values import Decision, Screened
from stopgo.gate.engine import Engine
from stopgo.hosts.mcp import wire
from stopgo.hosts.mcp.transport import ServerError
from stopgo.hosts.mcp.wire import Json, RpcError

_OF_A_TASK = (
    "resultType", "taskId", "status", "createdAt", "lastUpdatedAt", "ttl", "ttlMs", "pollInterval", "pollIntervalMs",
    "inputRequests", "requestState",
)  # fmt: skip
_OF_PROGRESS = ("progressToken", "progress", "total")


class Screen:
    """Applies the rules on results to everything that a server sends toward the agent."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def result(self, decision: Decision, result: Json) -> Json:
        """Raises RpcError for what is withheld and is not a tool's result."""
        if not self._engine.screens_results:
            return result
        screened = self._engine.screen(decision, result)
        if screened.effect != "withheld":
            return dict(screened.value)
        if decision.call.tool in ("resources/read", "resources/subscribe", "prompts/get", "completion/complete"):
            raise RpcError(wire.REFUSED, screened.message)
        return wire.error_result(screened.message)

    @contextmanager
    def errors(self, decision: Decision) -> Iterator[None]:
        try:
            yield
        except RpcError as error:
            error.body = self._error(decision, error.body)
            raise
        except ServerError as error:  # It may quote the server.
            screened = self._engine.screen(decision, str(error)) if error.sent else Screened(decision, "passed", None)
            if screened.effect == "passed":
                raise
            raise ServerError(screened.value or screened.message, sent=True) from None

    def task(self, decision: Decision | None, task: Json) -> Json:
        """A task's state, or a call's interim answer. What is not yet a result has no free text."""
        if not self._engine.screens_results:
            return task
        kept = {key: task[key] for key in _OF_A_TASK if key in task}
        if isinstance(task.get("task"), dict):
            kept["task"] = self.task(decision, task["task"])
        if decision is not None and isinstance(task.get("result"), dict):
            kept["result"] = self.result(decision, task["result"])
        if decision is not None and isinstance(task.get("error"), dict):
            kept["error"] = self._error(decision, task["error"])
        return kept

    def notice(self, method: str, params: Json) -> Json | None:
        """None if it is dropped. A notice comes before the result that could be withheld, or after no call at all."""
        if not self._engine.screens_results:
            return params
        meta = {key: each for key, each in wire.object_at(params, "_meta").items() if key == wire.SUBSCRIPTION_KEY}
        if method == "notifications/progress":
            return {key: params[key] for key in _OF_PROGRESS if key in params}
        if method == "notifications/tasks/status":
            return self.task(None, params) | ({"_meta": meta} if meta else {})
        return None if method == "notifications/message" else params

    def _error(self, decision: Decision, body: Json) -> Json:
        screened = self._engine.screen(decision, body)
        shown = {"message": screened.message} if screened.effect == "withheld" else screened.value
        return {**shown, "code": body.get("code")}
