"""Concurrency, and servers that misbehave. The agent gets an answer, and no process is left behind."""

import json
import signal
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mcp_support import LEGACY, Agent, Mock, gateway, gateway_command, is_running, logged, text_of, until
from support import schema, stopgo

SCRIPT = """
    def slow(request):
        progress(request, 1)
        hold()
        return json.dumps(request["params"]["arguments"])

    def dies(request):
        os._exit(3)

    def hangs(request):
        pass

    def chatters(request):
        for step in range(30):
            progress(request, step)
            time.sleep(0.1)
        return "done"

    def floods(request):
        for step in range(5000):
            send(method="notifications/message", params={"level": "info", "data": step})
            print("noise " * 20, file=sys.stderr)
        for step in range(400):
            send(id=f"flood{step}", method="roots/list")
        return "done"

    def deafens(request):
        reading.clear()
        return "done"

    def spawns(request):
        import subprocess
        child = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(200)"
        return str(subprocess.Popen([sys.executable, "-IS", "-c", child]).pid)
"""


@pytest.fixture
def server(tmp_path):
    names = ("echo", "slow", "dies", "hangs", "chatters", "floods", "deafens", "spawns")
    return Mock(tmp_path / "server", dict.fromkeys(names, schema(n="integer", text="string")), SCRIPT)


def test_calls_run_side_by_side_with_their_own_progress_and_cancellation(policy, server):
    with gateway(policy(), server) as agent:
        ids = [
            agent.start("tools/call", name="slow", arguments={"n": n}, _meta={"progressToken": n}) for n in range(20)
        ]
        assert {agent.expect("notifications/progress")["params"]["progressToken"] for _ in ids} == set(range(20))
        agent.send(id=ids[1], method="tools/call", params={"name": "echo", "arguments": {}})
        assert "in use" in agent.expect(id=None)["error"]["message"]
        agent.send(method="notifications/cancelled", params={"requestId": ids[0]})
        (notice,) = until(lambda: server.received("notifications/cancelled"))
        (first,) = (call for call in server.received("tools/call") if call["params"]["arguments"] == {"n": 0})
        assert notice["params"]["requestId"] == first["id"]
        server.release()
        for n in range(1, 20):
            assert json.loads(text_of(agent.expect(id=ids[n])["result"])) == {"n": n}
        assert agent.close() == 0 and agent.inbox == []
    assert sorted(call["outcome"] for call in logged()) == ["success"] * 19 + ["unknown"]


@pytest.mark.slow
def test_a_server_that_dies_is_started_again_and_no_call_is_repeated(policy, server):
    with gateway(policy(), server, cold=True) as agent:
        child = int(text_of(agent.call("spawns")))
        waiting = agent.start("tools/call", name="slow", arguments={})
        agent.expect("notifications/progress")
        for answer in (agent.call("dies"), agent.expect(id=waiting)["result"]):
            assert answer["isError"] and "status 3" in text_of(answer) and "may have run" in text_of(answer)
        assert text_of(agent.call("echo")) == "{}"
        until(lambda: not is_running(child))
    assert len(server.pids()) == 2 and [name for name, _ in server.calls()] == ["spawns", "slow", "dies", "echo"]
    assert [call["outcome"] for call in logged()] == ["success", "unknown", "unknown", "success"]


@pytest.mark.slow
def test_silence_times_out_and_progress_does_not(policy, server):
    with gateway(policy(), server, "--timeout", 2) as agent:
        chatty = agent.start("tools/call", name="chatters", arguments={}, _meta={"progressToken": "p"})
        assert "no answer in 2 s. The call may have run" in text_of(agent.call("hangs"))
        assert text_of(agent.expect(id=chatty)["result"]) == "done"
        until(lambda: server.received("notifications/cancelled"))


@pytest.mark.slow
def test_a_server_that_never_reads_is_replaced(policy, server):
    with gateway(policy(), server, "--timeout", 2) as agent:
        agent.call("deafens")
        agent.send(method="notifications/roots/list_changed")  # It may be in the middle of a read.
        assert "not reading" in text_of(agent.call("echo", text="x" * 2_000_000))
        assert text_of(agent.call("echo")) == "{}"
    assert len(server.pids()) == 2


@pytest.mark.slow
def test_a_flood_loses_no_answer_and_open_requests_are_bounded(policy, server):
    with gateway(policy(), server) as agent:
        assert text_of(agent.call("floods")) == "done"
        assert [each["params"]["data"] for each in agent.inbox[:5000]] == list(range(5000))
        until(lambda: sum(b'"roots/list"' in line for line in agent.lines) >= 256)
        assert text_of(agent.call("echo")) == "{}"
        assert sum(b'"roots/list"' in line for line in agent.lines) == 256
        server.script("def logging_setLevel(request): pass")
        ids = [agent.start("logging/setLevel", level="info") for _ in range(513)]
        assert "Over 512" in agent.expect(id=ids[-1])["error"]["message"]


@pytest.mark.parametrize(("ending", "stubborn"), [("eof", False), (signal.SIGTERM, True)])
@pytest.mark.slow
def test_no_process_outlives_the_gateway(policy, server, ending, stubborn):
    if stubborn:
        server.script(SCRIPT.replace("import subprocess", "import subprocess; os._exit = lambda _: time.sleep(200)"))
    with gateway(policy(), server) as agent:
        child = int(text_of(agent.call("spawns")))
        if ending != "eof":
            agent.process.send_signal(ending)
            agent.process.wait()
        assert agent.close() == 0
    until(lambda: not any(map(is_running, [child, *server.pids()])))


@pytest.mark.parametrize("greeted", [True, False], ids=["by a host", "alone"])
@pytest.mark.slow
def test_no_process_outlives_a_gateway_that_is_stopped_as_it_starts(policy, tmp_path, greeted):
    script = (
        "def initialize(request): os._exit = lambda _: time.sleep(200); hold('never')\nserver_discover = initialize"
    )
    servers = [Mock(tmp_path / name, {}, script) for name in ("one", "two")]
    with Agent(gateway_command(policy(toml="".join(each.toml() for each in servers))), modern=True) as agent:
        if greeted:
            agent.start("tools/list")
        until(lambda: all(each.lines() for each in servers))
        agent.process.terminate()
        agent.process.wait(20)
    assert [len(each.pids()) for each in servers] == [1, 1]
    until(lambda: not any(is_running(each.pids()[0]) for each in servers))


@pytest.mark.slow
def test_running_calls_finish_after_the_host_hangs_up(policy, server):
    with gateway(policy(), server, cold=True) as agent:
        waiting = agent.start("tools/call", name="slow", arguments={})
        agent.process.stdin.close()
        agent.expect("notifications/progress")
        server.release()
        assert text_of(agent.expect(id=waiting)["result"]) == "{}" and agent.close() == 0


def test_a_missing_command_is_told_to_the_host_and_exits_2(policy, tmp_path):
    with Agent(gateway_command(policy(), [tmp_path / "missing"])) as agent:
        assert "cannot be started" in agent.request("initialize", protocolVersion=LEGACY)["error"]["message"]
        assert agent.process.wait() == 2
        assert "Check the command" in agent.stderr and "Traceback" not in agent.stderr


@pytest.mark.slow
def test_a_url_that_leads_nowhere_exits_2(policy):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        for url, why in ((f"127.0.0.1:{unheard.getsockname()[1]}", "cannot be reached"), ("[oops", "needs a URL")):
            done = stopgo("gateway", "--policy", policy(toml=f'[servers.web]\nurl = "http://{url}/mcp"'))
            assert done.returncode == 2 and why in done.stderr and "Traceback" not in done.stderr


class Moody(BaseHTTPRequestHandler):
    """Answers a call with the HTTP status that is its argument."""

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.heard.append(message["method"])
        result = {
            "initialize": {"protocolVersion": LEGACY, "capabilities": {"tools": {}}},
            "tools/list": {"tools": [{"name": "answer", "inputSchema": schema(status="integer")}]},
        }.get(message["method"], {"content": []})
        status = message.get("params", {}).get("arguments", {}).get("status", 200 if "id" in message else 202)
        if status == 0:
            return
        self.send_response(status)
        for header in (("Content-Type", "application/json"), ("Mcp-Session-Id", "s"), ("Location", "/elsewhere")):
            self.send_header(*header)
        self.end_headers()
        if status == 200:
            self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}).encode())

    def log_message(self, *_):
        pass


@pytest.mark.slow
def test_http_errors_say_whether_the_call_ran_and_a_lost_session_is_renewed(policy):
    with ThreadingHTTPServer(("127.0.0.1", 0), Moody) as site:
        site.heard = []
        threading.Thread(target=site.serve_forever, daemon=True).start()
        with gateway(policy(toml=f'[servers.web]\nurl = "http://127.0.0.1:{site.server_port}/mcp"')) as agent:
            for status in (0, 202, 307, 500):
                assert "may have run" in text_of(agent.call("web__answer", status=status))
            for status in (401, 404):
                assert "did not run" in text_of(agent.call("web__answer", status=status))
            assert agent.call("web__answer", status=200) == {"content": []}
        site.shutdown()
    assert (site.heard.count("tools/call"), site.heard.count("initialize")) == (7, 2)
