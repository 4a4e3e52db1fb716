"""The hosts' event names, and a denial in each host's format. The client runs this, so it imports nothing of ours."""

import json
import sys

BEFORE_EVENTS = ("PreToolUse", "PreSkillShellCommand", "BeforeTool")
OTHER_EVENTS = (
    "PostToolUse", "PostToolUseFailure", "AfterTool", "UserPromptSubmit", "BeforeAgent", "Stop", "SubagentStop",
    "AfterAgent", "SubagentStart", "SessionStart", "SessionEnd", "Notification", "PreCompact", "PermissionRequest",
)  # fmt: skip
STOP_EVENTS = ("Stop", "AfterAgent")


def denial(host: str, text: str, event: object = None) -> dict[str, object]:
    if host == "gemini":
        return {"decision": "deny", "reason": text}
    name = event if event in BEFORE_EVENTS[:2] else BEFORE_EVENTS[0]
    return {
        "hookSpecificOutput": {"hookEventName": name, "permissionDecision": "deny", "permissionDecisionReason": text}
    }


def not_closed(why: str) -> dict[str, object]:
    """Warn that the run was not checked. It does not block: the agent cannot fix our failure, and could loop."""
    return {"systemMessage": f"stopgo: the report and the duties were NOT checked, so the run is not closed. {why}"}


def on_failure(host: str, payload: bytes, why: str) -> bytes:
    """The answer when stopgo itself fails: a denial, unless the event clearly decides nothing.

    Blocking such an event would trap the user.
    """
    try:
        pairs = json.loads(payload, object_pairs_hook=tuple, parse_int=str)
        named = [value for key, value in pairs if key == "hook_event_name"] if type(pairs) is tuple else []
    except Exception:
        # Too long or broken. The hosts name the event before anything that the agent wrote.
        head = payload.partition(b'"tool_input"')[0].replace(b" ", b"")
        named = [name for name in BEFORE_EVENTS + OTHER_EVENTS if f'"hook_event_name":"{name}"'.encode() in head]
    # If the event has several names, take one that could be a call's.
    event = min(named, key=lambda name: name in OTHER_EVENTS, default=None)
    text = f"stopgo: deny. The call could not be judged, so it did not run. Tell the user: {why}"
    if event in STOP_EVENTS:
        return json.dumps(not_closed(why)).encode() + b"\n"
    if event in OTHER_EVENTS:
        print(f"stopgo: this was not recorded: {why}", file=sys.stderr)
        return b"{}\n"
    return json.dumps(denial(host, text, event), separators=(",", ":")).encode() + b"\n"
