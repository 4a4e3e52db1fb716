"""Legacy and modern versions of MCP, over stdio and HTTP, with servers on the official SDK."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import MCPError

from mcp_support import LEGACY, MODERN, Agent, Mock, gateway, gateway_command, logged, rules_in, text_of, until
from sdk_support import client, dump
from support import forbid, schema, stopgo

SERVER = [sys.executable, str(Path(__file__).with_name("sdk_server.py"))]
CAPABLE = {"elicitation": {"form": {}}, "sampling": {}, "roots": {}}
SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
MODERN_ONLY = f"""
def initialize(request):
    send(id=request["id"], error={{"code": -32022, "message": "Unsupported protocol version"}})

def server_discover(request):
    return {{"supportedVersions": ["{MODERN}"], "capabilities": {{"tools": {{}}, "resources": {{}}}}}}
"""


@pytest.fixture(scope="module")
def site():
    with subprocess.Popen([*SERVER, "http"], stdout=subprocess.PIPE) as server:
        yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        server.kill()


@pytest.fixture
def web(site):
    return f'[servers.web]\nurl = "{site}/events/mcp"\n'


@pytest.mark.parametrize(("mode", "version"), [("auto", MODERN), ("legacy", LEGACY)])
@pytest.mark.slow
def test_the_official_client_with_three_servers(policy, site, web, mode, version):
    toml = f'{web}[servers.plain]\nurl = "{site}/json/mcp"\n[servers.pipe]\ncommand = {json.dumps([*SERVER, "stdio"])}'
    rules = forbid("topic", "sampling/createMessage", 'context.input.systemPrompt == "secrets"')
    rules += forbid("small", "web__add", "context.input.a > 9")

    async def work():
        steps = asyncio.Queue()
        async with client(gateway_command(policy(rules, toml=toml)), mode=mode) as host:
            assert host.protocol_version == version and "Be brief." in host.instructions
            assert {"web__add", "plain__add", "pipe__add"} < {tool.name for tool in (await host.list_tools()).tools}
            assert (await host.call_tool("plain__add", {"a": 10, "b": 2})).structured_content == {"result": 12}
            assert rules_in(dump(await host.call_tool("web__add", {"a": 10, "b": 2}))) == ["small"]
            assert (await host.read_resource("note://a")).contents[0].text == "Note a"
            for server in ("web", "pipe"):
                await host.call_tool(
                    f"{server}__add", {"a": 1, "b": 2}, progress_callback=lambda *step: steps.put(step)
                )
                assert await steps.get() == (1, 2, None)
                assert (await host.get_prompt(f"{server}__greet", {"name": "Bo"})).messages[
                    0
                ].content.text == "Hello Bo"
                written = await host.call_tool(f"{server}__write", {"topic": "tea"})
                assert text_of(dump(written)) == "On tea in file:///work"
                try:
                    refusal = dump(await host.call_tool(f"{server}__write", {"topic": "secrets"}))
                except MCPError as error:  # A legacy server is told, and passes the error on.
                    refusal = {"error": dump(error.error)}
                assert rules_in(refusal) == ["topic"]

    asyncio.run(work())
    calls = [(call["tool"], call["verdict"], call["outcome"]) for call in logged()]
    assert [outcome for tool, _, outcome in calls if tool.endswith("write")] == ["success", "unknown"] * 2
    assert [verdict for tool, verdict, _ in calls if tool == "sampling/createMessage"] == ["permit", "deny"] * 2


@pytest.mark.slow
def test_request_state_is_ours_and_works_once(policy, web):
    def write(topic="tea", **carried):
        return agent.request("tools/call", name="web__write", arguments={"topic": topic}, **carried)

    def answer(asked):
        answers = {"elicitation/create": {"action": "accept", "content": {"name": "Ada"}}, "roots/list": {"roots": []}}
        responses = {key: answers[each["method"]] for key, each in asked["inputRequests"].items()}
        return {"requestState": asked["requestState"], "inputResponses": responses}

    with gateway(policy(toml=web), None, "--run", "r", modern=True, capabilities=CAPABLE) as agent:
        first, second, third = (answer(write()["result"]) for _ in range(3))
        assert write(**first)["result"]["resultType"] == "input_required"
        forged, bare = first | {"requestState": "forged"}, {"inputResponses": first["inputResponses"]}
        for refused in (write(**first), write(**forged), write("coffee", **second)):
            assert "requestState" in refused["error"]["message"]
        write(**bare)  # With no token it is a new call.
        assert len(logged("--tool", "web__write")) == 4
        stopgo("stop", "r")
        assert rules_in(write(**third)) == ["stopgo:halted"]


@pytest.mark.parametrize("modern", [True, False])
@pytest.mark.slow
def test_http_headers_and_cancellation(policy, web, modern):
    toml = web + 'headers = { Authorization = "Bearer ${WEB_TOKEN}" }'
    with gateway(policy(toml=toml), modern=modern, env={"WEB_TOKEN": "hunter2-hunter2"}) as agent:
        for region, header in (("eu", "eu"), ("Zürich\r\nX: y", "=?base64?WsO8cmljaA0KWDogeQ==?=")):
            headers = json.loads(text_of(agent.call("web__locate", region=region)))
            assert headers["authorization"] == "Bearer [secret]"
            assert headers["mcp-protocol-version"] == (MODERN if modern else LEGACY)
            assert (headers.get("mcp-name"), headers.get("mcp-param-region")) == (
                ("locate", header) if modern else (None, None)
            )
        name = f"modern={modern}"
        waiting = agent.start("tools/call", name="web__wait", arguments={"name": name}, _meta={"progressToken": 1})
        agent.expect("notifications/progress")
        agent.send(method="notifications/cancelled", params={"requestId": waiting})
        until(lambda: name in text_of(agent.call("web__cancelled")))


@pytest.mark.slow
def test_a_subscription_spans_servers_and_is_judged(policy, tmp_path, web):
    listen = """
def subscriptions_listen(request):
    meta = {"_meta": {"io.modelcontextprotocol/subscriptionId": request["id"]}}
    send(method="notifications/subscriptions/acknowledged", params=request["params"] | meta)
    send(method="notifications/resources/updated", params={"uri": "mock://early"} | meta)
    hold()
    os._exit(1)
"""
    early = Mock(tmp_path / "early", {}, MODERN_ONLY + listen)
    deaf = Mock(tmp_path / "deaf", {}, MODERN_ONLY)
    rule = forbid("private", "resources/subscribe", 'context.input.uri == "note://private"')
    with gateway(policy(rule, toml=deaf.toml() + web + early.toml()), modern=True) as agent:
        refused = agent.request("subscriptions/listen", notifications={"resourceSubscriptions": ["note://private"]})
        assert rules_in(refused) == ["private"]
        uris = ["mock://early", "note://a"]
        listening = agent.start("subscriptions/listen", notifications={"resourceSubscriptions": uris})
        until(lambda: agent.inbox)
        assert agent.inbox[0]["method"] == "notifications/subscriptions/acknowledged"
        agreed = agent.expect("notifications/subscriptions/acknowledged")["params"]
        assert sorted(agreed["notifications"]["resourceSubscriptions"]) == uris
        agent.call("web__touch", uri="note://a")
        for uri in uris:
            assert agent.expect("notifications/resources/updated")["params"] == {
                "uri": uri,
                "_meta": {SUBSCRIPTION: listening},
            }
        early.release()
        assert "`early`" in agent.expect(id=listening)["error"]["message"]
        assert agent.inbox == []


def test_a_modern_host_hears_of_a_policy_edit_and_caches_nothing(policy, web):
    with gateway(policy(toml=web), modern=True) as agent:
        for result in (agent.result("tools/list"), agent.result("resources/read", uri="note://a")):
            assert (result["ttlMs"], result["cacheScope"]) == (0, "private")
        listening = agent.start("subscriptions/listen", notifications={"toolsListChanged": True})
        agent.expect("notifications/subscriptions/acknowledged")
        policy(forbid("never", "web__add", "true"), toml=web)
        assert "web__add" not in agent.tools()
        assert agent.expect("notifications/tools/list_changed")["params"]["_meta"] == {SUBSCRIPTION: listening}
        assert agent.close() == 0


@pytest.mark.slow
def test_a_modern_client_falls_back_when_one_server_is_legacy(policy, tmp_path, web):
    old = Mock(tmp_path / "old", {"echo": schema(word="string")})

    async def work():
        async with client(gateway_command(policy(toml=web + old.toml()))) as host:
            assert host.protocol_version == LEGACY
            assert text_of(dump(await host.call_tool("old__echo", {"word": "a"}))) == '{"word": "a"}'
            assert text_of(dump(await host.call_tool("web__write", {"topic": "tea"}))) == "On tea in file:///work"

    asyncio.run(work())


@pytest.mark.slow
def test_a_modern_request_reaches_a_legacy_server_but_its_questions_do_not_come_back(policy, tmp_path):
    old = Mock(tmp_path / "old", {"asks": schema()}, "def asks(request): return json.dumps(ask('roots/list'))")
    with Agent(gateway_command(policy(), old), modern=True, capabilities=CAPABLE) as agent:
        result = agent.call("asks")
        assert result["resultType"] == "complete" and json.loads(text_of(result))["error"]["code"] == -32601
        future = {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}
        assert agent.request("tools/list", _meta=future)["error"]["data"]["supported"] == [MODERN]
    assert old.received("initialize")[0]["params"]["capabilities"] == {}
    assert not old.received("tools/call")[0]["params"].get("_meta")


def test_a_legacy_client_reaches_a_modern_server_but_cannot_give_input(policy, tmp_path):
    asks = "def asks(request): return {'resultType': 'input_required', 'requestState': 's'}"
    new = Mock(tmp_path / "new", {"echo": schema(), "asks": schema()}, MODERN_ONLY + asks)
    with gateway(policy(), new) as agent:
        assert agent.introduction["protocolVersion"] == LEGACY and text_of(agent.call("echo")) == "{}"
        assert f"needs a host with MCP {MODERN}" in text_of(agent.call("asks"))
    assert new.received("tools/call")[0]["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"] == MODERN


def test_a_modern_server_lists_for_the_hosts_capabilities_and_asks_only_known_things(policy, tmp_path):
    asks = "def asks(request): return {'resultType': 'input_required', 'inputRequests': {'a': {'method': 'x/y'}}}"
    new = Mock(tmp_path / "new", {"asks": schema()}, MODERN_ONLY + asks)
    with gateway(policy(), new, modern=True, capabilities=CAPABLE) as agent:
        assert "does not relay" in text_of(agent.call("asks"))
    assert new.received("tools/list")[0]["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] == CAPABLE
    assert [call["outcome"] for call in logged()] == ["unknown"]


def test_a_modern_task_is_judged_when_it_samples_and_settled_by_its_result(policy, tmp_path):
    script = """
def later(request):
    return {"resultType": "task", "taskId": request["params"]["arguments"]["id"], "status": "working"}

def tasks_get(request):
    if request["params"]["taskId"] == "asks":
        sample = {"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 999}}
        return {"status": "input_required", "inputRequests": {"a": sample}}
    return {"status": "completed", "result": {"content": [], "isError": True}}
"""
    new = Mock(tmp_path / "new", {"later": schema(id="string")}, MODERN_ONLY + script)
    rule = forbid("short", "sampling/createMessage", "context.input.maxTokens > 100")
    with gateway(policy(rule), new, modern=True) as agent:
        assert [agent.call("later", id=name)["taskId"] for name in ("asks", "fails")] == ["asks", "fails"]
        assert rules_in(agent.request("tasks/get", taskId="asks")) == ["short"]
        assert agent.result("tasks/get", taskId="fails")["status"] == "completed"
    assert [call["outcome"] for call in logged("--tool", "later")] == ["running", "failure"]
