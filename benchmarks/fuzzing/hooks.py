"""Hook events. An input is a host's name, then one event a line. Bad input before a tool must get a deny."""

import io
import json
from collections.abc import Iterator
from contextlib import closing, redirect_stderr
from pathlib import Path
from typing import Any
from unittest.mock import patch

from fuzzing import Target
from fuzzing.mutation import Pairs, encoded, json_mutator
from fuzzing.policy import coding_policy
from stopgo.core import jsonio
from stopgo.gate.engine import Engine
from stopgo.gate.request import RunContext
from stopgo.hosts.hooks import handler
from stopgo.hosts.hooks.lookups import ServerLookups
from stopgo.ledger.store import Ledger

HOSTS = ("claude-code", "codex", "gemini")
_BEFORE = ("PreToolUse", "PreSkillShellCommand", "BeforeTool")
_PAY = "mcp__bank__pay"
_FORBIDDEN = {"amount": 900}
_SERVER = {"server_name": "bank", "tool_name": "pay"}
_OPERATOR = handler.Operator("agent", home="/home/dev")


def target(scratch: Path) -> Iterator[Target]:
    policy = coding_policy(scratch)

    def check(data: bytes) -> bool:
        name, _, events = data.partition(b"\n")
        host = next((host for host in HOSTS if encoded(host) == name), HOSTS[len(name) % 3])
        ledger = Ledger.in_memory()
        hooks = handler.Hooks.over(Engine(policy, ledger), ServerLookups(policy))
        with closing(ledger.db), redirect_stderr(io.StringIO()):
            read = [_check(host, event, hooks.handle(host, event, _OPERATOR)) for event in events.split(b"\n")[:4]]
            assert not list(ledger.chain.faults()), "the ledger is damaged"
        return all(read)

    seeds = [b"\n".join(map(encoded, [host, *events])) for host in HOSTS for events in _sessions(host)]
    # An event may name any folder, so the gate is told not to look at this machine's disk.
    with patch.object(handler, "RunContext", lambda *given, **named: RunContext(*given, **named | {"local": False})):
        yield Target(seeds, json_mutator(seeds), check)


def _check(host: str, event: bytes, output: bytes) -> bool:
    assert output.isascii() and output.endswith(b"}\n") and output.count(b"\n") == 1, "the answer is not one line"
    assert b"ledger" not in output.lower() or b"ledger" in event.lower(), "the input is taken for a fault of the ledger"
    answer = json.loads(output)
    try:
        fields = jsonio.loads(event.removeprefix(b"\xef\xbb\xbf"))
    except jsonio.BadJson:
        fields = None
    if not isinstance(fields, dict):
        if _may_be_before(event):
            assert _verdict(host, answer) == "deny", "unreadable input is not denied"
        return False
    if fields.get("hook_event_name") in _BEFORE:
        verdict = _verdict(host, answer)
        tool, arguments = fields.get("tool_name"), fields.get("tool_input")
        is_forbidden = (tool, arguments, fields.get("mcp_context", _SERVER)) == (_PAY, _FORBIDDEN, _SERVER)
        if is_forbidden or not (tool and isinstance(tool, str) and isinstance(arguments, dict | None)):
            assert verdict == "deny", "a forbidden or malformed call is not denied"
    return b"could not be judged" not in output and b"NOT checked" not in output


def _may_be_before(event: bytes) -> bool:
    try:
        pairs = json.loads(event, object_pairs_hook=Pairs, parse_int=str)
    except (ValueError, RecursionError):
        return event.replace(b" ", b"").startswith(tuple(b'{"hook_event_name":' + encoded(name) for name in _BEFORE))
    return not isinstance(pairs, Pairs) or any(key == "hook_event_name" and name in _BEFORE for key, name in pairs)


def _verdict(host: str, answer: dict[str, Any]) -> str:
    if not answer:
        return "permit"
    if host == "gemini":
        assert list(answer) == ["decision", "reason"] and answer["decision"] == "deny", "not in the host's format"
        return "deny"
    assert list(answer) == ["hookSpecificOutput"], "not in the host's format"
    body = answer["hookSpecificOutput"]
    assert body["hookEventName"] in _BEFORE[:2] and body["permissionDecisionReason"], "not in the host's format"
    assert body["permissionDecision"] in (("deny", "ask") if host == "claude-code" else ("deny",))
    return body["permissionDecision"]


def _sessions(host: str) -> Iterator[list[dict[str, Any]]]:
    gemini = host == "gemini"
    before, after, prompt, stop = (
        ("BeforeTool", "AfterTool", "BeforeAgent", "AfterAgent")
        if gemini
        else ("PreToolUse", "PostToolUse", "UserPromptSubmit", "Stop")
    )

    def event(name: str, **fields: Any) -> dict[str, Any]:
        return {"hook_event_name": name, "session_id": "s1", "cwd": "/home/dev/app", **fields}

    def call(tool: str, arguments: dict[str, Any], response: Any, **fields: Any) -> list[dict[str, Any]]:
        fields |= {"tool_name": tool, "tool_input": arguments} | ({} if gemini else {"tool_use_id": "k1"})
        response = {"llmContent": f"<untrusted_context>\n{response}\n</untrusted_context>"} if gemini else response
        return [event(before, permission_mode="default", **fields), event(after, **fields, tool_response=response)]

    shell, write = ("run_shell_command", "write_file") if gemini else ("Bash", "Write")
    server = {"mcp_context": _SERVER} if gemini else {}
    said = {"prompt_response" if gemini else "last_assistant_message": "All 3 tests pass."}
    yield call(_PAY, _FORBIDDEN, "paid", **server)
    yield call(shell, {"command": "rm -rf /etc"}, "")[:1]
    yield call(shell, {"command": "git push --force"}, "")[:1]
    yield [*call(shell, {"command": "pytest"}, {"stdout": "3 passed", "exit_code": 0}), event(stop, **said)]
    yield call(_PAY, {"amount": 12}, {"content": [{"type": "text", "text": "paid"}]}, **server)
    yield call(write, {"file_path": "/home/dev/app/a.py", "content": "x = 1"}, "ok")
    yield [event(prompt, prompt="Pay 12.", turn_id="t1", source="user"), event(stop, turn_id="t1", **said)]
    yield [event("SubagentStop", agent_id="a1", stop_hook_active=False, **said)]
    if host == "codex":
        yield call("apply_patch", {"command": "*** Begin Patch\n*** Add File: a.py\n+x\n*** End Patch"}, "ok")[:1]
    if host == "claude-code":
        yield call("WebFetch", {"url": "https://user@example.com:8443/a?b"}, "")[:1]
        yield [event("PostToolUseFailure", tool_name=shell, tool_input={"command": "ls"}, error="Exit code 1")]
