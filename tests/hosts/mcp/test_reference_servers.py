"""The official client sees the same through the gateway as it does directly."""

import asyncio
import json
import re
import shutil
import subprocess

import pytest
from mcp import MCPError, types

from mcp_support import gateway, gateway_command, logged, text_of
from sdk_support import client, dump
from support import ROOT, forbid

PACKAGES = ROOT / "tests/reference/node_modules/@modelcontextprotocol"
EVERYTHING = ["node", str(PACKAGES / "server-everything/dist/index.js")]
FILESYSTEM = ["node", str(PACKAGES / "server-filesystem/dist/index.js")]
# The server has no setting for its address, and would listen on all.
ON_LOOPBACK = """
const { Server } = require("node:net"), listen = Server.prototype.listen;
Server.prototype.listen = function () {
    return listen.call(this, 0, "127.0.0.1", () => console.log("PORT", this.address().port));
};
"""

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (PACKAGES.exists() and shutil.which("node")), reason="needs Node, and `npm install` in tests/reference"
    ),
    pytest.mark.filterwarnings("ignore:.*(deprecated|removed)"),
]


async def eventually(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


async def tour(server, prefix=""):
    """All that a client can see of server-everything, but for what depends on the time."""
    seen, logs, steps, notices = {}, [], [], []

    async def on_log(params):
        logs.append(params.data)

    async def on_progress(done, total, message):
        steps.append((done, total))

    async def on_message(message):
        notices.append(message)

    async with client(server, logging_callback=on_log, message_handler=on_message) as host:

        async def call(tool, **arguments):
            seen[tool, str(arguments)] = result = dump(await host.call_tool(prefix + tool, arguments))
            return result

        seen["server"] = (
            dump(host.server_info),
            dump(host.server_capabilities),
            host.instructions,
            host.protocol_version,
        )

        # First, since updates repeat until one arrives, and that shows that an HTTP server's own stream is open.
        uri = str((await host.list_resources()).resources[0].uri)
        seen["level"] = dump(await host.set_logging_level("debug"))
        await host.subscribe_resource(uri)
        await host.call_tool(prefix + "toggle-subscriber-updates", {})
        await eventually(lambda: any(isinstance(each, types.ResourceUpdatedNotification) for each in notices))
        await host.call_tool(prefix + "toggle-subscriber-updates", {})
        seen["unsubscribe"] = dump(await host.unsubscribe_resource(uri))

        for listing in (host.list_tools, host.list_prompts, host.list_resources, host.list_resource_templates):
            seen[listing.__name__] = json.dumps(dump(await listing())).replace(f'"name": "{prefix}', '"name": "')
        await call("echo", message="héllo \u2028 \U0001f600\r\n")
        await call("get-sum", a=0.1, b=1e3)
        await call("get-annotated-message", messageType="error", includeImage=True)
        await call("get-resource-links", count=2)
        assert any(block["type"] == "image" for block in (await call("get-tiny-image"))["content"])
        assert (await call("get-structured-content", location="Chicago"))["structuredContent"]
        assert (await call("get-resource-reference", resourceId=-1))["isError"]
        assert "On You are" in text_of(await call("trigger-sampling-request", prompt="hi"))
        assert "Ada" in text_of(await call("trigger-elicitation-request"))
        assert "file:///work" in text_of(await call("get-roots-list"))
        await eventually(lambda: any("Roots updated" in line for line in logs))

        slow = {"duration": 0.2, "steps": 4}
        await host.call_tool(prefix + "trigger-long-running-operation", slow, progress_callback=on_progress)
        await eventually(lambda: (3, 4) in steps)
        seen["progress"] = steps[:3]

        seen["read"] = dump(await host.read_resource(uri))
        with pytest.raises(MCPError) as missing:
            await host.read_resource("demo://nothing")
        seen["missing"] = dump(missing.value.error)
        seen["prompt"] = dump(await host.get_prompt(prefix + "args-prompt", {"city": "Oslo"}))
        prompt = types.PromptReference(type="ref/prompt", name=prefix + "completable-prompt")
        seen["completion"] = dump(await host.complete(prompt, {"name": "department", "value": "E"}))
        assert seen["completion"]["completion"]["values"]
    return seen


def test_everything_over_stdio(policy):
    assert asyncio.run(tour(gateway_command(policy(), EVERYTHING))) == asyncio.run(tour(EVERYTHING))


def test_everything_over_http(policy, tmp_path):
    (tmp_path / "loopback.cjs").write_text(ON_LOOPBACK)
    command = ["node", "--require", tmp_path / "loopback.cjs", EVERYTHING[1], "streamableHttp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = next(found[1] for line in server.stdout if (found := re.match(r"PORT \D*(\d+)", line)))
            url = f"http://127.0.0.1:{port}/mcp"
            through = gateway_command(policy(toml=f'[servers.all]\nurl = "{url}"'))
            assert asyncio.run(tour(through, "all__")) == asyncio.run(tour(url))
        finally:
            server.kill()


def test_a_task_is_relayed_and_its_result_is_the_outcome(policy):
    with gateway(policy(), EVERYTHING) as agent:
        started = agent.result("tools/call", name="simulate-research-query", arguments={"topic": "tea"}, task={})
        task_id = started["task"]["taskId"]
        assert agent.result("tasks/get", taskId=task_id)["taskId"] == task_id
        assert [task["taskId"] for task in agent.result("tasks/list")["tasks"]] == [task_id]
        assert agent.request("tasks/get", taskId="another")["error"]["code"] == -32602
        assert logged()[0]["outcome"] != "success"
        assert "tea" in text_of(agent.result("tasks/result", taskId=task_id))
        agent.expect("notifications/tasks/status")
    assert [call["outcome"] for call in logged()] == ["success"]


def test_filesystem(policy, tmp_path):
    files = (tmp_path / "files").resolve()

    async def work(server):
        shutil.rmtree(files, ignore_errors=True)
        files.mkdir()
        (files / "dot.png").write_bytes(bytes(range(256)))
        note, secret = str(files / "note.txt"), str(files / "a.secret")
        calls = [
            ("write_file", {"path": note, "content": "één\n" * 50_000}),
            ("read_text_file", {"path": note}),
            ("edit_file", {"path": note, "edits": [{"oldText": "één", "newText": "two"}]}),
            ("read_media_file", {"path": str(files / "dot.png")}),
            ("list_directory", {"path": str(files)}),
            ("read_text_file", {"path": str(files / "missing")}),
            ("read_text_file", {"path": str(tmp_path / "outside")}),
            ("write_file", {"path": secret, "content": ""}),
        ]
        async with client([*server, str(files)], root=files.as_uri()) as host:
            return [dump(await host.list_tools())] + [dump(await host.call_tool(*call)) for call in calls]

    *direct, written = asyncio.run(work(FILESYSTEM))
    folder = policy(forbid("secrets", "write_file", 'context.input.path like "*.secret"'))
    *through, refused = asyncio.run(work(gateway_command(folder, FILESYSTEM)))
    assert through == direct
    assert not written["isError"] and refused["isError"] and not (files / "a.secret").exists()
