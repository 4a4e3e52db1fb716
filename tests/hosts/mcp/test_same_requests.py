"""Real servers from npm get the same requests through the gateway as they do directly."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mcp_support import Agent, gateway
from support import ROOT

PACKAGES = ROOT / "tests/reference/node_modules"
NOTION = PACKAGES / "@notionhq/notion-mcp-server/bin/cli.mjs"
FILESYSTEM = PACKAGES / "@modelcontextprotocol/server-filesystem/dist/index.js"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (NOTION.exists() and shutil.which("node")), reason="needs Node, and `npm install` in tests/reference"
    ),
]


def both_ways(folder, tmp_path, command, calls, env=None, reset=lambda: None):
    """For the direct way and then the guarded one: the calls that the server read, and what the agent got."""
    seen = []
    for name, connect in (("direct", lambda each: Agent(each, env=env).open()), ("guarded", None)):
        reset()
        heard = tmp_path / name
        tapped = ["sh", "-c", 'tee "$0" | "$@"', heard, *command]
        with connect(tapped) if connect else gateway(folder, tapped, env=env) as agent:
            results = [agent.call(tool, **arguments) for tool, arguments in calls]
            agent.close()
        messages = map(json.loads, heard.read_text().splitlines())
        seen.append(([each["params"] for each in messages if each.get("method") == "tools/call"], results))
    return seen


class NotionApi(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path, json.loads(body or "null")))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(b'{"object": "block"}')

    do_GET = do_POST = do_PATCH = answer

    def log_message(self, *_):
        pass


def test_notion_gets_an_edit_and_not_a_deletion(policy, tmp_path):
    calls = [
        ("API-update-a-block", {"block_id": "b1", "type": {"to_do": {"checked": True}}}),
        ("API-get-block-children", {"block_id": "b1"}),
        ("API-post-search", {"query": "minutes", "page_size": "12", "start_cursor": None}),
    ]
    with ThreadingHTTPServer(("127.0.0.1", 0), NotionApi) as api:
        api.requests = []
        threading.Thread(target=api.serve_forever, daemon=True).start()
        env = {"BASE_URL": f"http://127.0.0.1:{api.server_port}", "NOTION_TOKEN": "not-a-token", "no_proxy": "*"}
        direct, guarded = both_ways(policy(), tmp_path, ["node", NOTION], calls, env)
        api.shutdown()
    assert direct == guarded and len(direct[0]) == 3
    assert api.requests[:3] == api.requests[3:]
    assert api.requests[3] == ("PATCH", "/v1/blocks/b1", {"type": {"to_do": {"checked": True}}})


def test_the_filesystem_server_gets_no_default_and_judges_odd_arguments_itself(policy, tmp_path):
    (work := tmp_path / "work").mkdir()
    note = work / "note.txt"
    calls = [
        ("edit_file", {"path": str(note), "edits": [{"oldText": "one", "newText": "two"}]}),
        ("list_directory_with_sizes", {"path": str(work)}),
        ("search_files", {"path": str(work), "pattern": "*.txt"}),
        ("read_text_file", {"path": str(note), "head": "1"}),
    ]
    direct, guarded = both_ways(
        policy(), tmp_path, ["node", FILESYSTEM, work], calls, reset=lambda: note.write_text("one\n")
    )
    assert direct == guarded and note.read_text() == "two\n"
    assert [(call["name"], call["arguments"]) for call in guarded[0]] == calls
