"""A route, from a command inside a real sandbox."""

import json
import shutil

import pytest

from mcp_support import logged
from support import forbid, stopgo

CLIENT = """
import json, os, urllib.error, urllib.request

def ask(path):
    request = urllib.request.Request(os.environ["API_URL"] + path, b"{}", {"X-Api-Key": os.environ["API_KEY"]})
    try:
        reply = urllib.request.urlopen(request)
    except urllib.error.HTTPError as error:
        reply = error
    return reply.status, reply.read().decode()

print(json.dumps([dict(os.environ), ask("/v1/echo"), ask("/v1/admin"), ask("/v2")]))
"""


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
@pytest.mark.slow
def test_the_credential_stays_outside_and_each_request_is_recorded(broker, policy, upstream, key, state, tmp_path):
    upstream.reply = lambda request: [b"HTTP/1.1 200 OK\r\n\r\nYou sent " + request.headers["X-Api-Key"].encode()]
    rules = forbid("no-admin", "Fetch", 'context.path like "*/admin"')
    folder = policy(rules, toml=broker.api.replace("PORT", str(upstream.port)))
    (tmp_path / "work").mkdir()
    done = stopgo("run", "--policy", folder, "--", "python", "-c", CLIENT, cwd=tmp_path / "work")
    assert done.returncode == 0, done.stderr

    env, echoed, forbidden, ungranted = json.loads(done.stdout)
    assert [(seen.path, seen.headers["X-Api-Key"]) for seen in upstream.seen] == [("/base/v1/echo", key.decode())]
    assert env["API_KEY"] == "placeholder" and key.decode() not in done.stdout + done.stderr
    assert echoed[0] == 200 and echoed[1].startswith("You sent ")
    assert (forbidden[0], ungranted[0]) == (403, 403) and "no-admin" in forbidden[1]
    assert [(line["tool"], line["verdict"], line["outcome"], line["rules"]) for line in logged()] == [
        ("broker/request", "permit", "success", []),
        ("broker/request", "deny", "stopped", ["no-admin"]),
        ("broker/request", "deny", "stopped", ["stopgo:not-granted"]),
    ]
    assert not any(key in path.read_bytes() for path in state.rglob("*") if path.is_file())
