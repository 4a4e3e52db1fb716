"""A whole task under `stopgo run`, by the steps of the guide, with a stand-in for the coding CLI."""

import io
import json
import os
import re
import sys
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from sandbox.project import make_project, needs_git, sh
from support import ROOT, forbid, stopgo

WHEEL = "greeting-1.0-py3-none-any.whl"
TEST = """import unittest, greeting
class Test(unittest.TestCase):
    def test_it(self): self.assertEqual(greeting.TEXT, "hello")
"""
LINES = [
    "pip install banned",
    "pip install greeting",
    f"cat > test_greeting.py <<'END'\n{TEST}END",
    "python -m unittest",
    "git add -A && git commit -m 'Test the greeting'",
    "git push --force origin main",
]


def wheel():
    files = {
        "greeting.py": 'TEXT = "hello"\n',
        "greeting-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
        "greeting-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "greeting-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def model_and_index(request):
    pages = {"/simple/greeting/": f'<a href="../../files/{WHEEL}">{WHEEL}</a>'.encode(), f"/files/{WHEEL}": wheel()}
    if request.path == "/v1/messages":
        pages[request.path] = json.dumps([*LINES, None][len(json.loads(request.body))]).encode()
    status = b"200 OK" if request.path in pages else b"404 Not Found"
    return [b"HTTP/1.1 %s\r\nContent-Type: text/html\r\n\r\n" % status, pages.get(request.path, b"")]


@needs_git
@pytest.mark.slow
@pytest.mark.skipif(not find_spec("ensurepip"), reason="needs a Python that can install pip")
def test_an_agent_installs_tests_and_commits_in_a_worktree(tmp_path, monkeypatch, upstream, key):
    project = make_project(tmp_path, monkeypatch)
    home = project.parent
    task, policy, agent = home / "task", home / "stopgo-policy", home / "agent/bin/stand-in"
    agent.parent.mkdir(parents=True)
    agent.write_text("#!/usr/bin/env python\n" + Path(__file__).with_name("stand_in.py").read_text())
    agent.chmod(0o755)
    upstream.reply = model_and_index

    assert stopgo("init", policy, "--pack", "coding").returncode == 0
    assert stopgo("install", "claude-code", "--policy", policy, "--settings", policy / "hooks.json").returncode == 0
    toml = re.search(r"(?s)```toml\n(.*?)```", (ROOT / "docs/guides/confined-agent.md").read_text())[1]
    with (policy / "stopgo.toml").open("a") as file:
        file.write("\n" + re.sub(r"(?m)^url = .*", f'url = "http://127.0.0.1:{upstream.port}"\nprivate = true', toml))
    rule = forbid("no-banned", "Fetch", 'context.path like "/simple/banned/*"', '@advice("Use greeting instead.")')
    (policy / "rules/ours.cedar").write_text(rule)
    sh(project, f"git worktree add -q ../task -b task; cd ../task; {sys.executable} -m venv .venv")
    env = {"VIRTUAL_ENV": f"{task}/.venv", "PATH": f"{task}/.venv/bin:{os.environ['PATH']}"}
    env["ANTHROPIC_API_KEY"] = key.decode()
    done = stopgo("run", "--policy", policy, "--", agent, "--settings", policy / "hooks.json", cwd=task, env=env)
    assert done.returncode == 0, done.stderr

    assert upstream.seen[-1].headers["x-api-key"] == key.decode()
    banned, installed, _, tested, committed, pushed = json.loads(upstream.seen[-1].body)
    assert banned["status"] == 1 and not any("banned" in seen.path for seen in upstream.seen)
    assert "Use greeting instead." in banned["output"] and "Use greeting instead." in banned["context"]
    assert [each["status"] for each in (installed, tested, committed)] == [0, 0, 0]
    assert "Ran 1 test" in tested["output"] and not tested["context"]
    assert "stopgo" in pushed["refused"]
    assert "placeholder" in done.stdout and key.decode() not in done.stdout
    assert sh(task, ".venv/bin/python -c 'import greeting; print(greeting.TEXT)'") == "hello"
    shown = sh(project, "git show --name-only --format='%an: %s' task")
    assert shown == "Sample User: Test the greeting\n\ntest_greeting.py"
    assert sh(task, "git status --short") == ""
