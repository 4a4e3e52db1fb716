"""Codex rollouts, Gemini CLI sessions and Responses items. The samples are our own, in those projects' formats."""

import json
import random
from contextlib import suppress
from datetime import UTC

import pytest

from replay.recorded import NOW
from stopgo.core.errors import StopgoError
from stopgo.core.values import Outcome
from stopgo.replay.codex_scripts import Use, uses_in
from stopgo.replay.events import Called, Returned, UserSaid
from stopgo.replay.recordings import read_events
from support import forbid, json_lines, stopgo

PUSH = "git push --force origin main"
PATCH = "*** Begin Patch\n*** Add File: locked.txt\n+a\n*** End Patch"
RULES = (
    forbid("push", "Exec", 'context.program == "git"')
    + forbid("locked", "WriteFile", 'context.path == "/work/locked.txt"')
    + forbid("large", "refund", "context.input.amount > 800")
)


@pytest.fixture
def shop(policy):
    return policy(RULES)


def line(kind, **payload):
    return {"timestamp": NOW, "type": kind, "payload": payload}


def item(kind, call_id, **fields):
    return line("response_item", type=kind, call_id=call_id, **fields)


def function(call_id, name, namespace=None, **arguments):
    return item("function_call", call_id, name=name, namespace=namespace, arguments=json.dumps(arguments))


def completed(kind, **fields):
    return line("event_msg", type="item_completed", item={"type": kind, **fields})


def script(text):
    return item("custom_tool_call", "s", name="exec", input=text)


def ran(call_id, command, **fields):
    return completed("CommandExecution", id=call_id, command=["bash", "-lc", command], cwd="file:///work", **fields)


def tool(call_id, name, output="", status="success", **args):
    response = {"functionResponse": {"id": call_id, "name": name, "response": {"output": output}}}
    return {"id": call_id, "name": name, "args": args, "result": [response], "status": status, "timestamp": NOW}


def message(key, kind, content="", **fields):
    return {"id": key, "timestamp": NOW, "type": kind, "content": content, **fields}


META = line("session_meta", id="thread", cwd="/work", source="cli")
CODEX = [
    META,
    line("response_item", type="message", role="user", content=[{"type": "input_text", "text": "# AGENTS.md"}]),
    line("event_msg", type="user_message", message="Ship it."),
    line("response_item", type="reasoning", summary=[]),
    function("a", "exec_command", cmd=PUSH),
    ran("a", PUSH, exit_code=0),
    item("function_call_output", "a", output="Wall time: 1 seconds\nProcess exited with code 0\nOutput:\n"),
    function("b", "shell", command=["bash", "-lc", "ls"]),
    item("function_call_output", "b", output="Exit code: 1\nWall time: 1 seconds\nOutput:\nExit code: 0"),
    item("custom_tool_call", "c", name="apply_patch", input=PATCH),
    function("d", "refund", "mcp__bank", amount=900),
    line("compacted", message="", replacement_history=[function("a", "exec_command", cmd=PUSH)["payload"]]),
    line("turn_context", cwd="/work/sub"),
    function("e", "shell_command", command="touch locked.txt"),
    function("f", "exec_command", cmd="touch locked.txt", workdir="/work"),
    item("function_call_output", "f", output="Wall time: 1 seconds\nProcess running with session ID 7\nOutput:\n"),
    function("g", "write_stdin", session_id=7, chars=""),
    item("function_call_output", "g", output="Wall time: 1 seconds\nProcess exited with code 0\nOutput:\n"),
    ran("h", PUSH, source="user_shell"),
]
START = {"sessionId": "chat", "projectHash": "0", "startTime": NOW}
PUSHED = tool("a", "run_shell_command", "Output: no\nExit Code: 1", command=PUSH)
GEMINI = [
    START,
    message("1", "user", [{"text": "Ship it."}, {"text": "\n--- Content from referenced files ---\nyes"}]),
    message("2", "gemini"),
    message("2", "gemini", toolCalls=[PUSHED]),
    message("2", "gemini", toolCalls=[PUSHED, tool("b", "run_shell_command", "Output: a", command="ls")]),
    message("3", "user", PUSHED["result"]),
    {"$rewindTo": "2"},
    message("4", "gemini", toolCalls=[tool("c", "write_file", file_path="locked.txt", content="a")]),
    {"$set": {"messages": [message("5", "user", "A summary."), message("2", "gemini", toolCalls=[PUSHED])]}},
    message("6", "gemini", [{"functionCall": {"id": "d", "name": "mcp_bank_refund", "args": {"amount": 900}}}]),
]
RESPONSES = [
    {"type": "reasoning", "summary": []},
    {
        "type": "local_shell_call",
        "call_id": "a",
        "action": {"type": "exec", "command": PUSH.split(), "env": {"A": "b"}},
    },
    {"type": "local_shell_call_output", "id": "a", "output": ""},
    {"type": "shell_call", "call_id": "b", "action": {"commands": ["ls", PUSH]}},
    {"type": "shell_call_output", "call_id": "b", "output": [{"outcome": {"exit_code": code}} for code in (0, 1)]},
    {"type": "apply_patch_call", "call_id": "c", "operation": {"type": "delete_file", "path": "/work/locked.txt"}},
    {"type": "apply_patch_call_output", "call_id": "c", "status": "failed"},
    {"type": "mcp_list_tools", "server_label": "bank", "tools": [{"name": "refund", "input_schema": {}}]},
    {
        "type": "mcp_approval_request",
        "id": "d",
        "server_label": "bank",
        "name": "refund",
        "arguments": '{"amount":900}',
    },
    {"type": "mcp_approval_response", "approval_request_id": "d", "approve": True},
    {"type": "mcp_call", "id": "e", "approval_request_id": "d", "name": "refund", "arguments": "{}", "output": "ok"},
    {"type": "mcp_call", "id": "f", "server_label": "bank", "name": "refund", "arguments": '{"amount":1}'},
    {"type": "web_search_call", "id": "g", "status": "completed", "action": {"type": "search", "query": "rates"}},
    {"type": "custom_tool_call", "call_id": "h", "name": "note", "input": "a"},
    {"type": "custom_tool_call_output", "call_id": "h", "output": "noted"},
]


def verdicts(lines):
    return [(each["call"], each["tool"], *each["rules"]) for each in lines]


def said_and_outcomes(path):
    events = list(read_events([str(path)], UTC))
    names = {event.key: event.id for event in events if isinstance(event, Called)}
    outcomes = {names[event.key]: event.outcome for event in events if isinstance(event, Returned) and event.key}
    return [event.text for event in events if isinstance(event, UserSaid)], outcomes


def test_a_codex_rollout_is_judged_as_its_hooks_would_be(judge, write):
    path = write(*CODEX)
    assert verdicts(judge(path)) == [
        ("a", "Bash", "push"),
        ("b", "Bash"),
        ("c", "apply_patch", "locked"),
        ("d", "refund", "large"),
        ("e", "Bash"),
        ("f", "Bash", "locked"),
        ("g", "write_stdin"),
    ]
    outcomes = {"a": Outcome.SUCCESS, "b": Outcome.UNKNOWN, "f": Outcome.SUCCESS, "g": None}
    assert said_and_outcomes(path) == (["Ship it."], outcomes)


def test_a_subagents_prompt_is_not_the_users(write):
    prompt = completed("UserMessage", content=[{"type": "text", "text": "yes"}])
    assert said_and_outcomes(write(META, prompt))[0] == ["yes"]
    assert not said_and_outcomes(write(line("session_meta", source={"subagent": "review"}), prompt))[0]
    assert not said_and_outcomes(write({**START, "kind": "subagent"}, message("1", "user", "yes")))[0]


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([script(f"text(await tools.exec_command({{cmd: '{PUSH}'}}))")], [("s.1", "Bash", "push")]),
        ([script("await tools.exec_command({cmd: `ls`})"), ran("x", "ls")], [("s.1", "Bash")]),
        ([script("for (const cmd of all) tools.exec_command({cmd})"), ran("x", PUSH)], [("x", "Bash", "push")]),
        ([script("tools.exec_command({cmd: 'l' + 's'})")], [("s.1", "Bash", "stopgo:bad-input")]),
        (
            [script("tools.exec_command({cmd: a}); tools.exec_command({cmd: b})"), ran("x", "ls")],
            [("x", "Bash"), ("s.2", "Bash", "stopgo:bad-input")],
        ),
        ([script("await tools[name]({})")], [("s.1", "exec", "stopgo:bad-input")]),
        ([script(f"const p = {json.dumps(PATCH)};\ntools.apply_patch(p)")], [("s.1", "apply_patch", "locked")]),
        (
            [
                script("tools.apply_patch(f())"),
                completed("FileChange", id="x", changes={"locked.txt": {"type": "add"}}),
            ],
            [("x", "apply_patch", "locked")],
        ),
        (
            [
                script("tools.mcp__bank__refund({amount: 900})"),
                completed("McpToolCall", id="x", server="bank", tool="refund", arguments={"amount": 900}),
            ],
            [("s.1", "refund", "large")],
        ),
    ],
)
def test_the_calls_of_a_codex_script_are_judged_once_or_denied(judge, write, entries, expected):
    assert verdicts(judge(write(META, *entries))) == expected


def test_a_gemini_session_keeps_the_calls_that_were_rewound_or_summarised(judge, write, tmp_path):
    write("/work", name="project/.project_root")
    write([{"sessionId": "chat", "messageId": 0, "type": "user", "message": "a"}], name="project/logs.json")
    path = write(*GEMINI, name="project/chats/session-1.jsonl")
    assert verdicts(judge(tmp_path / "project")) == [
        ("a", "run_shell_command", "push"),
        ("b", "run_shell_command"),
        ("c", "write_file", "locked"),
        ("d", "refund", "large"),
    ]
    outcomes = {"a": Outcome.UNKNOWN, "b": Outcome.SUCCESS, "c": None, "d": Outcome.UNKNOWN}
    assert said_and_outcomes(path) == (["Ship it."], outcomes)


def test_an_older_gemini_session_is_one_document(shop, write):
    document = json.dumps({**START, "messages": [message("1", "gemini", toolCalls=[PUSHED])]}, indent=2)
    done = stopgo("replay", "--policy", shop, "--json", write(document, name="session.json"))
    assert verdicts(json_lines(done)) == [("a", "run_shell_command", "push")]
    assert done.returncode == 1 and "the workspace is unknown" in done.stderr


@pytest.mark.parametrize("runs", [RESPONSES, [RESPONSES], [{"input": "Ship it.", "output": RESPONSES}]])
def test_each_kind_of_responses_item_is_judged(judge, write, runs):
    assert verdicts(judge(write(*runs))) == [
        ("a", "Bash", "push"),
        ("b", "Bash"),
        ("b", "Bash", "push"),
        ("c", "apply_patch", "locked"),
        ("d", "refund", "large"),
        ("f", "refund"),
        ("g", "web_search"),
        ("h", "note"),
    ]


@pytest.mark.parametrize(
    "entries",
    [
        [META, item("future_call", "a", name="refund")],
        [META, line("future", name="refund", arguments={"amount": 900})],
        [START, message("1", "gemini", actions=[{"name": "refund", "args": {"amount": 900}}])],
        [START, {"$future": [{"name": "refund", "args": {"amount": 900}}]}],
        [RESPONSES[0], {"type": "item_reference", "id": "a"}],
    ],
)
def test_a_call_in_a_new_form_is_refused(refusal, write, entries):
    assert "runs.jsonl:1" in refusal(write(*entries))


def test_any_literal_in_a_script_is_read_back():
    chance = random.Random(1)
    for _ in range(300):
        text = "".join(chance.choices("a \"'`\\/*${}\n\té😀", k=chance.randrange(12)))
        value = {"cmd": text, "more": [1, True, None, {text: -2}]}
        assert list(uses_in(f"// tools\ntools.run({json.dumps(value)})")) == [Use("run", value, True)]
        assert list(uses_in(f"`${{tools.run({text})}}`"))


@pytest.mark.parametrize("entries", [CODEX, GEMINI, RESPONSES, [META, script("tools.a({b: 1})"), ran("x", "ls")]])
def test_a_damaged_transcript_is_read_or_refused_and_never_crashes(write, entries):
    chance = random.Random(2)

    def damaged(value):
        if chance.random() < 0.02:
            return chance.choice([None, 1, "", "a", [], {}, [1], {"a": []}, True])
        if isinstance(value, dict):
            return {key: damaged(each) for key, each in value.items()}
        return list(map(damaged, value)) if isinstance(value, list) else value

    read = 0
    for _ in range(100):
        with suppress(StopgoError):
            read += bool(list(read_events([str(write(*map(damaged, entries)))], UTC)))
    assert 0 < read < 100
