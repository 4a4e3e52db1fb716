"""Reads the event that a host sends to a hook, in the same terms for Claude Code, Codex and Gemini."""

import re
from dataclasses import dataclass
from typing import Any

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.text import visible
from stopgo.core.values import Outcome, Result
from stopgo.gate.host_events import is_sent_back
from stopgo.hosts.hooks.answers import BEFORE_EVENTS, OTHER_EVENTS, STOP_EVENTS
from stopgo.hosts.mcp.wire import object_at, tool_result
from stopgo.policy.host_tools import SHELL_TOOLS
from stopgo.policy.success import result_from_text

AFTER_EVENTS = ("PostToolUse", "PostToolUseFailure", "AfterTool")
PROMPT_EVENTS = ("UserPromptSubmit", "BeforeAgent")
REPORT_EVENTS = ("Stop", "SubagentStop", "AfterAgent")

_HUMAN_SOURCES = (None, "user", "sdk")
_ASKING_MODES = (None, "default", "acceptEdits", "plan")
"""In the other modes no person may be there to answer."""
_HOOK_FEEDBACK = re.compile(
    r"\s*(stopgo:|\w+ hook (feedback|blocking error)|<(hook_prompt|task-notification|local-command|bash-std))"
)
_HOST_ADDITIONS = re.compile(
    r"<(hook_context|hook_prompt|system-reminder|user-prompt-submit-hook)\b.*?(</\1>|\Z)", re.DOTALL
)
_WRAPPED = re.compile(r"<untrusted_context>\n(.*)\n</untrusted_context>", re.DOTALL)


def users_own(text: str) -> str:
    """What is left of a prompt without the text that a hook or the host put there."""
    own = _HOST_ADDITIONS.sub("", text).strip()
    return "" if _HOOK_FEEDBACK.match(text) or is_sent_back(own) else own


@dataclass(frozen=True)
class Event:
    """One hook event: the host's name, and the fields that it sent."""

    host: str
    fields: dict[str, Any]

    def __post_init__(self) -> None:
        # An event of another name could be a call that we would let through unread.
        if self.name not in (*BEFORE_EVENTS, *OTHER_EVENTS) and ("tool_name" in self.fields or self.name is None):
            raise StopgoError(f"The hook's input has no `hook_event_name` that stopgo knows for {self.host}.")
        if self.name in (*BEFORE_EVENTS, *AFTER_EVENTS) and not self.text("tool_name"):
            raise StopgoError("The hook's input has no `tool_name`.")

    def text(self, key: str) -> str | None:
        value = self.fields.get(key)
        return value if isinstance(value, str) else None

    @property
    def name(self) -> str | None:
        return self.text("hook_event_name")

    @property
    def tool(self) -> str:
        """The tool's name. Gemini shortens an MCP tool's, so that is rebuilt in the form that the other hosts use."""
        server, tool = (object_at(self.fields, "mcp_context").get(key) for key in ("server_name", "tool_name"))
        return f"mcp__{server}__{tool}" if server and tool else self.text("tool_name") or ""

    @property
    def call_id(self) -> str | None:
        return self.text("tool_use_id") or None

    @property
    def ref(self) -> str:
        """The key that ties an outcome to its call. Gemini gives no id, so a digest of the call is used."""
        return visible(self.call_id or jsonio.digest([self.tool, self.fields.get("tool_input")]))[:200]

    @property
    def can_ask(self) -> bool:
        """Whether the host can ask its user. On `ask`, Codex runs the call, and Gemini drops a denial of its own."""
        is_claude = self.host.startswith("claude")
        return is_claude and self.name == "PreToolUse" and self.fields.get("permission_mode") in _ASKING_MODES

    @property
    def from_a_person(self) -> bool:
        return self.fields.get("source") in _HUMAN_SOURCES and not any(
            map(self.fields.get, ("agent_id", "stop_hook_active"))
        )

    @property
    def ends_the_run(self) -> bool:
        return self.name in STOP_EVENTS and not self.text("agent_id")

    @property
    def report(self) -> str | None:
        return self.text("last_assistant_message") or self.text("prompt_response")

    def ending(self) -> tuple[Result, Outcome | None]:
        """A call's result, and its outcome where the success test cannot tell."""
        response = self.fields.get("tool_response")
        if self.name == "PostToolUseFailure":
            result = Result(self.fields.get("error"), is_error=True)
        elif self.host == "gemini" and isinstance(response, dict):
            result = _result(_unwrapped(response.get("llmContent")), is_error=bool(response.get("error")))
        else:
            result = _result(response)
        has_no_result = self.name != "PostToolUseFailure" and response is None
        if has_no_result or self.fields.get("is_interrupt"):
            return result, Outcome.UNKNOWN
        if self.tool in SHELL_TOOLS:
            # A line that failed may have done half of its work, so it is never a known failure.
            return result, Outcome.SUCCESS if self._exited_with_zero(result) else Outcome.UNKNOWN
        return result, None

    def _exited_with_zero(self, result: Result) -> bool:
        arguments = object_at(self.fields, "tool_input")
        fields = object_at(self.fields, "tool_response")
        detached = arguments.get("run_in_background") or arguments.get("is_background") or self.tool == "Monitor"
        if result.is_error or detached or fields.get("interrupted") or fields.get("backgroundTaskId"):
            return False
        if self.host == "codex":  # Its hook fires whatever the status, and the output could say anything.
            return type(fields.get("exit_code")) is int and fields["exit_code"] == 0
        if self.host == "gemini":
            text = str(fields.get("llmContent"))
            return not re.search(r"(?m)^(Exit Code: (?!0$)|Signal: (?!\(none\))|Command (was|moved) )", text)
        return not fields.get("returnCodeInterpretation")


def _unwrapped(content: Any) -> Any:
    """Gemini puts what a shell or an MCP tool said inside a tag, where the success test could not read it."""
    if isinstance(content, list):
        return [_unwrapped(part) for part in content]
    if isinstance(content, dict) and "text" in content:
        return {**content, "text": _unwrapped(content["text"])}
    return match[1] if isinstance(content, str) and (match := _WRAPPED.fullmatch(content)) else content


def _result(response: Any, *, is_error: bool = False) -> Result:
    if isinstance(response, list) and all(isinstance(part, dict) and "text" in part for part in response):
        response = "\n".join(str(part["text"]) for part in response)
    if isinstance(response, str):
        return result_from_text(response, is_error)
    if isinstance(response, dict) and isinstance(response.get("content"), list):
        return tool_result(response)
    return Result(response, is_error)
