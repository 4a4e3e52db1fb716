"""What the gateway will not read, and what it will not pass on, in both directions."""

import json

import pytest

from mcp_support import Mock, gateway, logged, rules_in, text_of, until
from stopgo.core.jsonio import MAX_BYTES
from support import forbid, schema

CALL = '{"jsonrpc":"2.0","id":%s,"method":"tools/call","params":{"name":"echo","arguments":%s}}'
SCRIPT = """
    def says(request):
        arguments = request["params"]["arguments"]
        line = arguments["line"].replace("ID", str(request["id"]))
        raw(line.replace("PAD", "x" * (arguments.get("size", 0) - len(line) + 3)))
        return "went on"

    def asks(request):
        return json.dumps(ask(request["params"]["arguments"]["method"]))
"""


@pytest.fixture
def server(tmp_path):
    tools = {"says": schema(line="string", size="integer"), "asks": schema(method="string")}
    return Mock(tmp_path / "server", {"echo": schema(n="number", count="integer", any={}), **tools}, SCRIPT)


def nested(levels):
    return "[" * levels + "]" * levels


def test_unreadable_messages_reach_no_server(policy, server):
    call = CALL % (7, "{}")
    with gateway(policy(), server) as agent:
        for line, request_id, code in [
            (f"[{call}]", None, -32600),
            (call + call, 7, -32700),
            ("not json", None, -32700),
            (b'{"a":"\xff"}', None, -32700),
            (CALL % ("null", "{}"), None, -32600),
            (CALL % ("1.5", "{}"), None, -32600),
            (CALL % ("true", "{}"), None, -32600),
            (call[:-1] + ',"method":"ping"}', 7, -32700),
            ('{"jsonrpc":"2.0","id":7,"method":"ping","Method":"tools/call"}', 7, -32600),
            ('{"jsonrpc":"2.0","id":7,"method":"tools/call","params":["echo"]}', 7, -32600),
            ('{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":["echo"]}}', 7, -32602),
            (CALL % (7, nested(100_000)), 7, -32700),
        ]:
            agent.write(line)
            assert agent.expect(id=request_id)["error"]["code"] == code, line
        bad = ['{"n":NaN}', '{"n":-Infinity}', '{"n":1e999}', '{"any":{"a":1,"a":1}}', "[]", '{},"Arguments":{"n":1}']
        for arguments in [*bad, f'{{"any":{nested(62)}}}']:
            agent.write(CALL % (7, arguments))
            assert rules_in(agent.expect(id=7)) == ["stopgo:bad-input"], arguments
        agent.send(method="tools/call", params={"name": "echo", "arguments": {}})
        agent.write(f'{{"jsonrpc":"2.0","id":7,"method":"ping","params":{{"a":\r{CALL % (8, "{}")}\r}}}}')
        assert agent.expect(id=7)["result"] == {}
        assert agent.close() == 0 and agent.inbox == []
    assert server.calls() == [] and not any(b"\r" in line for line in server.lines())
    assert [call["verdict"] for call in logged()] == ["deny"] * 7


def test_values_are_forwarded_as_they_were_spelt(policy, server):
    numbers = ["1.10", "1E+2", "0.1000000000000000055511151231257827", "-0.0", "1e-400", "12345678901234567890123"]
    with gateway(policy(), server) as agent:
        for arguments in [*(f'{{"n":{each},"any":[{each}]}}' for each in numbers), f'{{"any":{nested(61)}}}']:
            agent.write(CALL % (7, arguments))
            agent.expect(id=7)
            assert f'"arguments":{arguments}'.encode() in server.lines()[-1]
        result = f'{{"content":[],"structuredContent":{{"n":[{",".join(numbers)}],"deep":{nested(61)}}}}}'
        agent.call("says", line=f'{{"jsonrpc":"2.0","id":ID,"result":{result}}}')
        assert result.encode() in agent.lines[-1]
        agent.write(b"\xef\xbb\xbf" + (CALL % (7, '{"any":"a\\r\\nb"}')).encode() + b"\r")
        assert json.loads(text_of(agent.expect(id=7)["result"])) == {"any": "a\r\nb"}


@pytest.mark.slow
def test_a_message_may_have_16_mib_and_no_more(policy, server):
    answer = '{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"PAD"}]}}'
    server.script(SCRIPT + "\n    def echo(request): return 'ran'")
    with gateway(policy(), server) as agent:
        line = CALL % (7, '{"any":"PAD"}')
        agent.write(line.replace("PAD", "x" * (MAX_BYTES - len(line) + 4)))
        assert "16 MiB" in agent.expect(id=7)["error"]["message"] and server.calls() == []
        agent.write(line.replace("PAD", "x" * (MAX_BYTES - len(line) + 3)))
        assert text_of(agent.expect(id=7)["result"]) == "ran"
        assert len(text_of(agent.call("says", line=answer, size=MAX_BYTES))) > MAX_BYTES - 100
        over = text_of(agent.call("says", line=answer, size=MAX_BYTES + 1))
        assert "16 MiB" in over and "may have run" in over
        notice = '{"jsonrpc":"2.0","method":"notifications/message","params":{"data":"PAD"}}'
        assert text_of(agent.call("says", line=notice, size=MAX_BYTES + 1)) == "went on"

        asking = agent.start("tools/call", name="asks", arguments={"method": "roots/list"})
        agent.send(id=agent.expect("roots/list")["id"], result={"roots": "x" * MAX_BYTES})
        assert "16 MiB" in text_of(agent.expect(id=asking)["result"])


def test_a_servers_unreadable_answer_is_an_error_and_its_junk_is_dropped(policy, server):
    with gateway(policy(), server) as agent:
        for result in ('{"a":1,"a":2}', '{"a":NaN}', '{"a":1e999}', f'{{"a":{nested(63)}}}', "[]"):
            answer = agent.call("says", line=f'{{"jsonrpc":"2.0","id":ID,"result":{result}}}')
            assert answer["isError"] and "may have run" in text_of(answer)
        assert {call["outcome"] for call in logged()} == {"unknown"}
        for junk in (
            "Listening...",
            '{"id":ID,"level":"info"}',
            '[{"jsonrpc":"2.0","id":ID,"result":{}}]',
            '{"jsonrpc":"2.0","id":"a1","result":{}}',
            '{"jsonrpc":"2.0","method":"notifications/other"}',
            "junk\n" * 5000,
        ):
            assert text_of(agent.call("says", line=junk)) == "went on", junk
        assert agent.inbox == [] and len(agent.stderr.splitlines()) < 50


def test_unknown_methods_go_neither_way(policy, server):
    with gateway(policy(), server, capabilities={"roots": {}, "tasks": {"list": {}}}) as agent:
        for method in ("tools/execute", "Tools/Call", "tools/call ", "sampling/createMessage"):
            assert agent.request(method, name="echo", arguments={})["error"]["code"] == -32601
        agent.send(method="notifications/other")
        agent.send(id=1, result={})
        assert "error" in agent.request("initialize", protocolVersion="2025-06-18")
        assert rules_in(agent.call("resources/read", uri="mock://server"))
        for method in ("tools/call", "tasks/list"):
            assert json.loads(text_of(agent.call("asks", method=method)))["error"]["code"] == -32601
        assert json.loads(text_of(agent.call("asks", method="ping")))["result"] == {}
        agent.result("tools/call", name="echo", arguments={}, extra="dropped", _meta={"kept": 1})
        agent.send(method="notifications/roots/list_changed")
        until(lambda: server.received("notifications/roots/list_changed"))
        assert agent.inbox == []
    assert server.received("tools/call")[-1]["params"] == {"name": "echo", "arguments": {}, "_meta": {"kept": 1}}
    assert server.received("initialize")[0]["params"]["capabilities"] == {"roots": {}}
    assert {json.loads(line).get("method") for line in server.lines()} == {
        *(None, "initialize", "tools/list", "tools/call"),
        *("notifications/initialized", "notifications/roots/list_changed"),
    }


def test_resources_prompts_and_completions_are_judged(policy, server):
    rules = "".join(
        forbid(method, method, f'context.input.{field} like "*private*"')
        for method, field in [
            ("resources/read", "uri"),
            ("resources/subscribe", "uri"),
            ("prompts/get", "name"),
            ("completion/complete", "ref.name"),
        ]
    )

    def requests(word):
        yield "resources/read", {"uri": f"mock://{word}"}
        yield "resources/subscribe", {"uri": f"mock://{word}"}
        yield "prompts/get", {"name": word}
        yield "completion/complete", {"ref": {"type": "ref/prompt", "name": word}, "argument": {}}

    with gateway(policy(rules), server) as agent:
        for method, params in requests("private"):
            refusal = agent.request(method, **params)
            assert refusal["error"]["code"] == 403 and rules_in(refusal) == [method]
        for method, params in requests("open"):
            agent.result(method, **params)
        assert rules_in(agent.request("resources/read", uri="mock://open", URI="mock://private"))
        twice = {"type": "ref/prompt", "name": "open", "Name": "private"}
        assert rules_in(agent.request("completion/complete", ref=twice, argument={}))
    assert not any(b"private" in line for line in server.lines())
