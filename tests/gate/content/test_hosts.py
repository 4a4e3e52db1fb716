"""Rules on results, in each host."""

import asyncio
import base64
import json
import re

import pytest

from frameworks.drivers import Claude, LangChain, LangChainAsync, OpenAI, PydanticAI, build
from hook_support import HOSTS, event
from mcp_support import Mock, gateway, text_of
from stopgo import Gate
from stopgo.hosts.hooks.handler import Hooks, Operator
from stopgo.ledger.store import Ledger
from support import forbid, schema, stopgo

CARD, BLANK = "4111 1111 1111 1111", "[redacted: card]"
RULES = forbid("cards", "ToolResult", 'context.detected.contains("card")', '@redact("card")') + forbid(
    "staff", "ToolResult", 'context.detected.contains("staff") || context.labels.contains("confidential")'
)
TOML = "[patterns]\nstaff = 'EMP-\\d+'\n"
SCRIPT = f"""
import base64
CARD = "{CARD}"
def customer(request):
    token = request["params"]["_meta"]["progressToken"]
    send(method="notifications/progress", params=dict(progressToken=token, progress=1, message=CARD))
    send(method="notifications/message", params=dict(level="info", data=CARD))
    data = {{CARD: "key", "number": int(CARD.replace(" ", "")), "name": "Ada"}}
    blob = dict(uri="mock://a", blob=base64.b64encode(CARD.encode()).decode())
    text = json.dumps(data).replace("4111 ", "\\\\u0034111 ")
    return dict(content=[dict(type="text", text=text), dict(type="resource", resource=blob)], structuredContent=data)
def salary(request):
    return "ninety thousand"
def broken(request):
    send(id=request["id"], error=dict(code=-32000, message="no " + CARD, data=[CARD]))
def job(request):
    return dict(task=dict(taskId="t1", status="working", statusMessage=CARD))
def tasks_get(request):
    return dict(taskId="t1", status="completed", statusMessage=CARD, result=tasks_result(request))
def tasks_result(request):
    return dict(content=[dict(type="text", text=CARD)])
def resources_read(request):
    return dict(contents=[dict(uri="mock://shop", text="EMP-7")])
"""


@pytest.mark.slow
def test_the_gateway_applies_the_rules_on_results(policy, tmp_path):
    shop = Mock(tmp_path / "shop", dict.fromkeys(["customer", "salary", "broken", "job", "echo"], schema()), SCRIPT)
    with gateway(policy(RULES, toml=TOML + "[tools.salary]\nconfidential = true\n"), shop) as agent:
        result = agent.result("tools/call", name="customer", arguments={}, _meta={"progressToken": "p"})
        text, embedded = result["content"]
        expected = {BLANK: "key", "number": BLANK, "name": "Ada"}
        assert json.loads(text["text"]) == result["structuredContent"] == expected
        assert base64.b64decode(embedded["resource"]["blob"]).decode() == BLANK
        assert agent.expect("notifications/progress")["params"] == {"progressToken": "p", "progress": 1}
        withheld = agent.call("salary")
        assert withheld["isError"] and "DID run" in text_of(withheld)
        error = agent.request("tools/call", name="broken")["error"]
        assert error == {"code": -32000, "message": f"no {BLANK}", "data": [BLANK]}
        assert agent.call("job") == {"task": {"taskId": "t1", "status": "working"}}
        assert text_of(agent.result("tasks/get", taskId="t1")["result"]) == BLANK
        assert text_of(agent.result("tasks/result", taskId="t1")) == BLANK
        assert "Rule: staff" in agent.request("resources/read", uri="mock://shop")["error"]["message"]
        assert agent.call("echo") == {"content": [{"type": "text", "text": "{}"}]}
    assert not re.search(rb"111 ?1111|ninety|EMP-7", b"".join(agent.lines))
    told = stopgo("explain", text_of(withheld).split()[-1]).stdout
    assert all(each in told for each in ("outcome: success", "result was withheld", 'labels = ["confidential"]'))
    assert stopgo("log", "--verify").returncode == 0


def after(folder, host, tool="Bash", **fields):
    hooks = Hooks(str(folder))
    assert hooks.handle(host, event(host, "before", tool, {"command": "x"}).encode(), Operator("agent")) == b"{}\n"
    return json.loads(
        hooks.handle(host, event(host, "after", tool, {"command": "x"}, **fields).encode(), Operator("agent"))
    )


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize(("text", "shown"), [(CARD, BLANK), ("EMP-7", "withheld"), ("fine", None)])
def test_hooks_apply_the_rules_on_results(policy, host, text, shown):
    forms = {"claude-code": {"stdout": text, "interrupted": False}, "gemini": {"llmContent": text}, "codex": text}
    answer = after(policy(RULES, toml=TOML), host, tool_response=forms[host])
    assert text not in str(answer)
    if shown is None:
        assert answer == {}
    elif host == "claude-code":
        output = answer["hookSpecificOutput"]["updatedToolOutput"]
        assert shown in output["stdout"] and output["interrupted"] is False
    else:
        assert answer["decision"] == ("deny" if host == "gemini" else "block") and shown in answer["reason"]


@pytest.mark.slow
def test_an_error_that_a_host_cannot_withhold_is_recorded_as_shown(policy):
    answer = after(policy(RULES, toml=TOML), "claude-code", hook_event_name="PostToolUseFailure", error="EMP-7")
    (call,) = Ledger.open().calls.find()
    assert list(answer) == ["systemMessage"] and "NOT withheld" in stopgo("explain", call.decision.id).stdout


@pytest.mark.parametrize("kind", [OpenAI, LangChain, LangChainAsync, PydanticAI])
@pytest.mark.slow
def test_frameworks_apply_the_rules_on_results(policy, kind):
    rules = forbid("word", "ToolResult", 'context.detected.contains("word")', '@redact("word")')
    rules += forbid("all", "ToolResult", 'context.tool == "close" || context.detected.contains("error")')
    gate = Gate(policy(rules, toml="[patterns]\nword = 'aid'\nerror = 'line dropped|error occurred'\n"))
    calls = ("pay", {"account": "A"}), ("close", {"account": "A"}), ("pay", {"account": "broken"})
    paid, closed, broken = (text for text, _ in build(kind, gate, []).start(*calls).results)
    assert paid == "p[redacted: word]"
    assert all("DID run" in text and "closed" not in text and "dropped" not in text for text in (closed, broken))


def test_the_claude_agent_sdk_applies_the_rules_on_results(policy):
    driver = build(Claude, Gate(policy(RULES, toml=TOML)), [])
    call = {"tool_name": "mcp__bank__close", "tool_input": {"account": "A"}}
    assert asyncio.run(driver.fire("PreToolUse", "k", **call)) == {}
    answer = asyncio.run(driver.fire("PostToolUse", "k", tool_response=[{"type": "text", "text": "EMP-7"}], **call))
    assert "DID run" in answer["hookSpecificOutput"]["updatedToolOutput"][0]["text"] and "EMP-7" not in str(answer)
