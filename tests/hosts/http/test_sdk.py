"""The official SDK as client and as server, in the legacy and the modern protocol version."""

import subprocess
import sys

import anyio
import httpx2
import pytest
from mcp.client.streamable_http import streamable_http_client

from mcp_support import LEGACY, MODERN
from sdk_support import client
from support import ROOT, forbid, write_policy


@pytest.fixture(scope="module")
def web(serve, tmp_path_factory):
    command = [sys.executable, ROOT / "tests/hosts/mcp/sdk_server.py", "http"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            toml = f'[servers.web]\nurl = "http://127.0.0.1:{int(server.stdout.readline())}/events/mcp"'
            rules = forbid("big", "web__add", "context.input.a > 9")
            with serve(write_policy(tmp_path_factory.mktemp("web") / "policy", rules, toml=toml)) as site:
                yield site
        finally:
            server.kill()


def talk(caller, conversation, **options):
    async def main():
        async with httpx2.AsyncClient(headers=caller.auth, trust_env=False, timeout=60) as http:
            transport = streamable_http_client(caller.site.url + "/mcp", http_client=http)
            async with client(transport, **options) as session:
                await conversation(session)

    anyio.run(main)


@pytest.mark.parametrize(("mode", "version"), [("legacy", LEGACY), ("auto", MODERN)])
@pytest.mark.slow
def test_calls_progress_questions_and_resources(web, mode, version):
    agent, progress = web.caller(), []

    async def heard(done, total, message):
        progress.append(done)

    async def conversation(session):
        assert session.protocol_version == version
        assert "web__add" in [tool.name for tool in (await session.list_tools()).tools]
        assert (await session.call_tool("web__add", {"a": 1, "b": 2}, progress_callback=heard)).content[0].text == "3"
        assert "Rule: big" in (await session.call_tool("web__add", {"a": 10, "b": 2})).content[0].text
        assert (await session.call_tool("web__write", {"topic": "tea"})).content[0].text == "On tea in file:///work"
        assert agent.token not in (await session.call_tool("web__locate", {"region": "é"})).content[0].text
        assert (await session.read_resource("note://a")).contents[0].text == "Note a"

    talk(agent, conversation, mode=mode)
    assert progress == [1]
    assert [call.state for call in web.ledger.calls.find(principal=agent.name, tool="web__write")] == ["success"]


def test_a_modern_client_falls_back_for_a_legacy_server(agent):
    async def conversation(session):
        assert session.protocol_version == LEGACY
        assert not (await session.call_tool("shop__pay", {"amount": 1})).is_error

    talk(agent, conversation)
