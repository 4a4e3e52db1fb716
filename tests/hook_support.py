"""Events as each host sends them, and what each host makes of an answer."""

import json
import subprocess

from support import stopgo

HOSTS = ["claude-code", "codex", "gemini"]
_EVENTS = {
    "before": ("PreToolUse", "BeforeTool"),
    "after": ("PostToolUse", "AfterTool"),
    "prompt": ("UserPromptSubmit", "BeforeAgent"),
    "stop": ("Stop", "AfterAgent"),
}


def event(host, kind, tool=None, arguments=None, call="k1", **fields):
    payload = {"session_id": "s1", "cwd": "/work/app", "hook_event_name": _EVENTS[kind][host == "gemini"]}
    if tool:
        payload |= {"tool_name": tool, "tool_input": arguments or {}}
        payload |= {} if host == "gemini" else {"tool_use_id": call}
    if tool and host == "gemini" and tool.startswith("mcp__"):
        _, server, own = tool.split("__", 2)
        payload |= {"tool_name": f"mcp_{server}_{own}"[:20], "mcp_context": {"server_name": server, "tool_name": own}}
    return json.dumps(payload | fields)


def read_answer(host, output):
    """The verdict and its reason. Only the keys that the host documents may be there."""
    answer = json.loads(output)
    if answer == {}:
        return "permit", ""
    if host == "gemini":
        assert list(answer) == ["decision", "reason"] and answer["decision"] == "deny"
        return "deny", answer["reason"]
    (body,) = answer.values()
    assert list(answer) == ["hookSpecificOutput"] and body["hookEventName"].startswith("Pre") and len(body) == 3
    assert body["permissionDecision"] == "deny" or (host, body["permissionDecision"]) == ("claude-code", "ask")
    return body["permissionDecision"], body["permissionDecisionReason"]


def hook(host, folder, payload, *flags):
    """Through `stopgo hook`, in a real process."""
    done = stopgo("hook", host, "--policy", folder, *flags, input=payload)
    assert done.returncode == 0, done.stderr
    return read_answer(host, done.stdout)


def installed(file, name):
    """The command that a settings file has for an event."""
    (handler,) = [
        each
        for group in json.loads(file.read_text())["hooks"][name]
        for each in group["hooks"]
        if "stopgo" in each["command"]
    ]
    return handler["command"]


def run_command(command, payload, **options):
    return subprocess.run(command, shell=True, input=payload, capture_output=True, text=True, **options)
