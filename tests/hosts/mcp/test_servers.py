"""Servers that are down, that page their lists, that forget a session, or whose names are long."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mcp_support import LEGACY, Mock, gateway, logged, rules_in, text_of
from support import forbid, schema, stopgo

LOOKS_UP = """
    @action
    class Refund:
        frozen: bool

    @route("shop__refund")
    def refunding(world: World) -> Refund:
        return Refund(world.lookup("crm__is_frozen", account="A-1") == "yes")
"""
FAULTS = {
    "exits": "def initialize(request): os._exit(3)",
    "fails its list": "def tools_list(request): send(id=request['id'], error={'code': -32603, 'message': 'no'})",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_one_server_that_is_down_leaves_the_other_working_and_is_used_once_it_is_back(policy, tmp_path, fault):
    shop = Mock(tmp_path / "shop", {"refund": schema(), "stock": schema()})
    tools = {"is_frozen": schema(account="string"), "erase": schema(count="integer")}
    crm = Mock(tmp_path / "crm", tools, FAULTS[fault])
    rules = forbid("frozen", "Refund", "context.frozen") + forbid("few", "crm__erase", "context.input.count > 1")
    folder = policy(rules, toml=shop.toml() + crm.toml() + "[lookups.crm__is_frozen]", actions=LOOKS_UP)
    with gateway(folder) as agent:
        assert agent.tools() == ["shop__refund", "shop__stock"] and text_of(agent.call("shop__stock")) == "{}"
        assert "Server `crm`" in agent.stderr
        refusal = agent.call("shop__refund")
        assert rules_in(refusal) == ["frozen"] and "is unknown" in text_of(refusal)
        assert "did not run" in text_of(agent.call("crm__erase", count=1))
        crm.script("def is_frozen(request): return 'no'")
        assert rules_in(agent.call("shop__refund")) == [] and rules_in(agent.call("crm__erase", count=2)) == ["few"]
        assert "crm__erase" in agent.tools()
    assert [name for name, _ in crm.calls()] == ["is_frozen"]


def test_a_misspelt_rule_on_a_server_that_was_down_lets_none_of_its_tools_run(policy, tmp_path):
    shop, crm = (
        Mock(tmp_path / "shop", {"stock": schema()}),
        Mock(tmp_path / "crm", {"erase": schema()}, FAULTS["exits"]),
    )
    with gateway(policy(forbid("keep", "crm__erace", "true"), toml=shop.toml() + crm.toml())) as agent:
        crm.script("")
        assert text_of(agent.call("crm__erase")).startswith("stopgo: deny") and "crm__erace" in agent.stderr
        assert text_of(agent.call("shop__stock")) == "{}"
    assert crm.calls() == []


@pytest.mark.parametrize("listed", ["[]", "[7, {}]"], ids=["empty", "junk"])
def test_a_server_that_lists_no_tools_leaves_the_other_working(policy, tmp_path, listed):
    shop = Mock(tmp_path / "shop", {"stock": schema()})
    crm = Mock(tmp_path / "crm", {"erase": schema()}, f"def tools_list(request): return {{'tools': {listed}}}")
    with gateway(policy(forbid("keep", "crm__erase", "true"), toml=shop.toml() + crm.toml())) as agent:
        assert text_of(agent.call("shop__stock")) == "{}" and "Server `crm` lists no tools" in agent.stderr
        assert text_of(agent.call("crm__erase")).startswith("stopgo: deny")
    assert crm.calls() == []


def test_accept_pins_nothing_while_a_server_is_down(policy, tmp_path):
    shop, crm = Mock(tmp_path / "shop", {"stock": schema()}), Mock(tmp_path / "crm", {}, FAULTS["exits"])
    folder = policy(toml=shop.toml() + crm.toml())
    done = stopgo("accept", "--policy", folder)
    assert done.returncode == 2 and "Server `crm`" in done.stderr and not (folder / "stopgo.lock").exists()


@pytest.mark.parametrize(
    ("second_page", "expected"),
    [
        ("return {'tools': tools[1:]}", ["one", "two"]),
        ("return {'tools': tools[:1], 'nextCursor': ''}", ["one"]),
        ("send(id=request['id'], error={'code': -32602, 'message': 'bad cursor'})", ["one"]),
    ],
    ids=["a next page", "the first again", "refused"],
)
def test_an_empty_cursor_is_followed(policy, tmp_path, second_page, expected):
    script = f"""
        def tools_list(request):
            tools = listed()["tools"]
            if "cursor" not in request.get("params", {{}}):
                return {{"tools": tools[:1], "nextCursor": ""}}
            {second_page}
    """
    with gateway(policy(), Mock(tmp_path / "shop", {"one": schema(), "two": schema()}, script)) as agent:
        assert agent.tools() == expected


class Forgetful(BaseHTTPRequestHandler):
    """Answers 400, as the TypeScript SDK's examples do, both for a session that it lacks and for a bad request."""

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        site, method = self.server, message["method"]
        if method == "initialize":
            site.started += 1
            site.session = f"s{site.started}"
        known = method == "initialize" or self.headers["Mcp-Session-Id"] == site.session
        is_bad = not known or message.get("params", {}).get("arguments", {}).get("bad")
        result = {
            "initialize": {"protocolVersion": LEGACY, "capabilities": {"tools": {}}},
            "tools/list": {"tools": [{"name": "ask", "inputSchema": schema(bad="boolean")}]},
        }.get(method, {"content": []})
        self.send_response(400 if is_bad else 200 if "id" in message else 202)
        self.send_header("Content-Type", "application/json")
        if known:
            self.send_header("Mcp-Session-Id", site.session)
        self.end_headers()
        body = {"error": {"code": -32000, "message": "Bad Request"}} if is_bad else {"result": result}
        if "id" in message:
            self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": message["id"], **body}).encode())

    def log_message(self, *_):
        pass


@pytest.mark.slow
def test_a_session_that_is_forgotten_with_400_is_started_anew_and_a_bad_request_keeps_it(policy):
    with ThreadingHTTPServer(("127.0.0.1", 0), Forgetful) as site:
        site.started = 0
        threading.Thread(target=site.serve_forever, daemon=True).start()
        with gateway(policy(toml=f'[servers.web]\nurl = "http://127.0.0.1:{site.server_port}/mcp"')) as agent:
            assert "error" in agent.request("tools/call", name="web__ask", arguments={"bad": True})
            assert agent.call("web__ask") == {"content": []} and site.started == 1
            site.session = "forgotten"
            assert "did not run" in text_of(agent.call("web__ask"))
            assert agent.call("web__ask") == {"content": []} and site.started == 2
            site.session = "forgotten"
            assert agent.tools() == ["web__ask"] and site.started == 3
        site.shutdown()
    assert [call["outcome"] for call in logged()] == ["unknown", "success", "failure", "success"]


def test_a_prefixed_name_over_64_characters_is_warned_of(policy, tmp_path):
    fits, long = "a" * 58, "b" * 65
    folder = policy(toml=Mock(tmp_path / "shop", dict.fromkeys((fits, long), schema())).toml())
    with gateway(folder) as agent:
        assert len(agent.tools()) == 2 and "has 71 characters" in agent.stderr and fits not in agent.stderr
    assert stopgo("check", "--policy", folder).stdout.count("characters") == 1
