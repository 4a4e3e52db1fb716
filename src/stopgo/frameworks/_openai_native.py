"""Guards the OpenAI Agents SDK's shell, patch and custom tools. They take no guardrail, so this wraps executors.

A refusal is raised, which the SDK reports to the model as a failed call.
"""

import asyncio
import copy
import inspect
import json
from collections.abc import Callable
from typing import Any

from agents import ApplyPatchResult, ApplyPatchTool, CustomTool, LocalShellTool, ShellResult, ShellTool
from agents.util._approvals import evaluate_needs_approval_setting

from stopgo.core.values import Call, Outcome, Refused, Withheld
from stopgo.frameworks._arguments import judged
from stopgo.frameworks._bridge import Bridge, ToolRequest
from stopgo.frameworks._openai_calls import Calls, Prepare

_TEXT = {"type": "string"}
_MAYBE_TEXT = {"type": ["string", "null"]}
_TEXTS = {"type": "array", "items": _TEXT}
_TIME = {"type": ["integer", "null"]}
_ARGUMENTS: dict[type, dict[str, Any]] = {
    ShellTool: {"commands": _TEXTS, "timeout_ms": _TIME},
    LocalShellTool: {
        "command": _TEXTS,
        "env": {"type": "object"},
        "working_directory": _MAYBE_TEXT,
        "user": _MAYBE_TEXT,
        "timeout_ms": _TIME,
    },
    ApplyPatchTool: {
        "type": {"enum": ["create_file", "update_file", "delete_file"]},
        "path": _TEXT,
        "diff": _MAYBE_TEXT,
        "move_to": _MAYBE_TEXT,
    },
    CustomTool: {"input": _TEXT},
}


def native_schema(tool: Any) -> dict[str, Any] | None:
    """The schema of a tool that runs locally and can be wrapped. None for any other."""
    if isinstance(tool, ShellTool) and tool.executor is None:
        return None
    found = (fields for kind, fields in _ARGUMENTS.items() if isinstance(tool, kind))
    return next(({"type": "object", "properties": fields} for fields in found), None)


def gated_native(bridge: Bridge, tool: Any) -> Any:
    gate = _Native(bridge, tool)
    gated = copy.copy(tool)
    if isinstance(tool, CustomTool):
        gated.on_invoke_tool = gate.custom
        gated.runtime_needs_approval = lambda: gate.needs_approval  # A subclass may not read the field.
    elif isinstance(tool, ApplyPatchTool):
        gated.editor = gate
    else:
        gated.executor = gate.shell
    gated.needs_approval = gate.needs_approval
    return gated


class _Native:
    """The approval check and the executors that guard one shell, patch or custom tool."""

    def __init__(self, bridge: Bridge, tool: Any) -> None:
        self._bridge = bridge
        self._tool = tool
        self._calls = Calls(bridge, tool.name)
        self._schema = native_schema(tool) or {}

    async def needs_approval(self, context: Any, given: Any, call_id: str) -> bool:
        tool = self._tool
        approval_setting = tool.runtime_needs_approval() if isinstance(tool, CustomTool) else tool.needs_approval
        own = await evaluate_needs_approval_setting(approval_setting, context, given, call_id)
        return await self._calls.should_pause(call_id, *self._read(call_id, given), app_pauses=own)

    async def custom(self, context: Any, text: str) -> Any:
        return await self._run(context, context.tool_call_id, text, lambda: self._tool.on_invoke_tool(context, text))

    async def shell(self, request: Any) -> Any:
        data = request.data
        try:
            return await self._run(request.ctx_wrapper, data.call_id, data.action, lambda: self._tool.executor(request))
        except (Refused, Withheld) as refused:
            if isinstance(self._tool, LocalShellTool):  # Its exception would end the whole run.
                return str(refused)
            raise

    async def _edit(self, operation: Any) -> Any:
        edit = getattr(self._tool.editor, operation.type)
        return await self._run(operation.ctx_wrapper, operation.call_id, operation, lambda: edit(operation))

    create_file = update_file = delete_file = _edit

    async def _run(self, context: Any, call_id: str | None, given: Any, execute: Callable[[], Any]) -> Any:
        approved = bool(context and call_id and context.get_approval_status(self._tool.name, call_id))
        held = await self._calls.start(call_id, *self._read(call_id, given), approved=approved)
        held.decision.enforce()
        with self._bridge.running(held.decision):
            value = execute()
            value = await value if inspect.isawaitable(value) else value
        await asyncio.to_thread(self._bridge.finish, held.decision, value, self._outcome(value))
        return await self._bridge.shown(held.decision, value)

    def _read(self, call_id: str | None, given: Any) -> tuple[str, Prepare]:
        fields = self._schema["properties"]
        arguments = {"input": given} if isinstance(given, str) else {name: getattr(given, name) for name in fields}

        def prepare() -> tuple[ToolRequest, None]:
            self._bridge.declare(self._tool.name, self._schema)
            return ToolRequest(Call(self._tool.name, judged(arguments)), call_id), None

        return json.dumps(arguments), prepare

    def _outcome(self, value: Any) -> Outcome | None:
        """A command or an edit that failed may have done half of its work, so it is never a known failure."""
        if isinstance(self._tool, ShellTool | LocalShellTool):
            exits = [each.exit_code for each in value.output] if isinstance(value, ShellResult) else []
            return Outcome.SUCCESS if exits and all(code == 0 for code in exits) else Outcome.UNKNOWN
        status = value.get("status") if isinstance(value, dict) else None
        failed = (value.status if isinstance(value, ApplyPatchResult) else status) == "failed"
        return Outcome.UNKNOWN if failed else None
