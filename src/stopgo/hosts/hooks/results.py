"""Replaces a tool's result with its screened form, in the way that each host allows."""

from typing import Any

from stopgo.core import jsonio
from stopgo.core.values import Screened
from stopgo.hosts.hooks.events import Event

_STRUCTURAL_KEYS = ("type", "mode", "status")


def can_replace(event: Event) -> bool:
    return event.name != "PostToolUseFailure"


def result_in(event: Event) -> Any:
    """What the model is about to get."""
    response = event.fields.get("tool_response" if can_replace(event) else "error")
    if event.host == "gemini" and isinstance(response, dict):
        return {key: each for key, each in response.items() if key != "returnDisplay"}
    return response


def replacement(event: Event, screened: Screened) -> dict[str, Any]:
    if screened.effect == "passed":
        return {}
    if not can_replace(event):
        rules = ", ".join(sorted({reason.rule for reason in screened.reasons}))
        return {"systemMessage": f"stopgo: this host showed the agent an error that a rule forbids ({rules})."}
    value, message = screened.value, screened.message
    if not event.host.startswith("claude"):
        if event.host == "gemini" and isinstance(value, dict) and value.keys() == {"llmContent"}:
            value = value["llmContent"]
        if screened.effect == "redacted":
            message += f"\n\n{value if isinstance(value, str) else jsonio.dumps(value).decode()}"
        return {"decision": "deny" if event.host == "gemini" else "block", "reason": message}
    if screened.effect == "withheld":
        value = [{"type": "text", "text": message}] if event.tool.startswith("mcp__") else _emptied(result_in(event))
    output = {"hookEventName": event.name, "updatedToolOutput": value, "additionalContext": message}
    return {"hookSpecificOutput": output}


def _emptied(value: Any, key: str = "") -> Any:
    """The result with its content removed. Claude Code ignores a replacement that lacks the original's structure."""
    if isinstance(value, dict):
        return {name: _emptied(each, name) for name, each in value.items()}
    if isinstance(value, str):
        return value if key in _STRUCTURAL_KEYS and value.isidentifier() and len(value) < 20 else "[withheld]"
    if isinstance(value, list):
        return []
    return value if value is None or isinstance(value, bool) else 0
