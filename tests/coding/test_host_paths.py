"""The path that a host will open is the one that is judged."""

import json

import pytest

from hook_support import HOSTS, event, read_answer
from stopgo.hosts.hooks.handler import Hooks, Operator
from support import forbid


@pytest.fixture
def ask(pack, workspace):
    """Through a host's hook. Gives the first rule that stops the call, or None."""
    hooks = Hooks(workspace / "guard")

    def ask(host, tool, **arguments):
        payload = event(host, "before", tool, arguments, cwd=str(workspace)).encode()
        _, reason = read_answer(host, hooks.handle(host, payload, Operator("agent", home=str(workspace.parent))))
        return reason.partition("Rule: ")[2].split()[0] if reason else None

    return ask


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


def test_gemini_reads_the_path_that_it_has_tidied(ask):
    paths = ["@id_rsa", "@/id_rsa", "certs/server%2Ekey", "id_r\0sa", "%2E%2E/%2Essh/work"]
    for path in paths:
        assert ask("gemini", "read_file", file_path=path) == "private-key", path
        assert ask("gemini", "read_file", file_path="@types/100%25.ts") is None


def test_gemini_writes_the_path_that_it_has_tidied(ask):
    paths = ["@guard/rules/a.cedar", "%67uard/stopgo.toml", "~/../guard/a", " /../guard/a"]
    tools = ["write_file", "replace"]
    for path in paths:
        for tool in tools:
            assert ask("gemini", tool, file_path=path) == "change-policy", tool
            assert ask("gemini", tool, file_path="@src/a.py") is None


def test_the_file_that_gemini_would_search_for_is_judged(ask, workspace):
    touch(workspace / ".gemini/settings.json")
    touch(workspace / "src/main.py")
    assert ask("gemini", "replace", file_path="settings.json") == "change-hook-settings"
    assert ask("gemini", "replace", file_path="rules/git.cedar") == "change-policy"
    assert ask("gemini", "replace", file_path="main.py") is None
    touch(workspace / "settings.json")
    assert ask("gemini", "replace", file_path="settings.json") is None


def test_gemini_patterns_and_folders_are_read_as_it_reads_them(ask):
    for pattern in ("ID_RSA", "*.@(key|py)", "..\\.ssh\\work"):
        assert ask("gemini", "read_many_files", include=[pattern]) == "private-key"
    assert ask("gemini", "grep_search", pattern="x", dir_path="../%2Essh") == "private-key"
    assert ask("gemini", "read_many_files", include=["README.md", "src/*.@(ts|py)"]) is None


def test_a_folder_that_the_host_ignores_is_ignored(ask):
    cases = [("gemini", "run_shell_command", "workdir", "dir_path"), ("codex", "Bash", "dir_path", "workdir")]
    for host, tool, ignored, followed in cases:
        line = "rm guard/stopgo.toml"
        assert ask(host, tool, command=line, **{ignored: "/tmp/a"}) == "change-policy", tool
        assert ask("claude-code", "Bash", command=line, **{ignored: "/tmp/a"}) == "change-policy", tool
        assert ask(host, tool, command=line, **{followed: "/tmp/a"}) is None


def test_a_host_drops_dots_before_it_follows_a_link(ask, workspace, tmp_path):
    (tmp_path / "far/away").mkdir(parents=True)
    (workspace / "link").symlink_to(tmp_path / "far/away")
    assert ask("claude-code", "Write", file_path="link/../guard/stopgo.toml") == "change-policy"
    assert ask("codex", "apply_patch", command="*** Add File: link/../guard/a") == "change-policy"
    assert ask("claude-code", "Write", file_path="link/../a.py") is None


def test_each_glob_of_a_search_is_judged(ask):
    globs = ["*.key,*.py", "*.py *.key", "*.{ts,js} *.key,*.md", "!*.py,*.key", "*.ke\\y"]
    for glob in globs:
        assert ask("claude-code", "Grep", pattern="x", glob=glob) == "private-key", glob
        assert ask("claude-code", "Grep", pattern="x", glob="*.py,*.md !*.key") is None


def test_each_built_in_reader_is_judged(ask):
    cases = [
        ("claude-code", "Artifact", lambda path: {"file_path": path}),
        ("claude-code", "Artifact", lambda path: {"action": "upload_asset", "file_paths": ["a.png", path]}),
        ("claude-code", "Projects", lambda path: {"method": "project_write", "path": "a.key", "local_path": path}),
        ("claude-code", "Workflow", lambda path: {"scriptPath": path}),
        ("claude-code", "LSP", lambda path: {"filePath": path}),
        ("claude-code", "SendUserFile", lambda path: {"files": [path]}),
        ("claude-code", "Read", lambda path: {"file_path": f"{path}\ufeff"}),
        ("claude-code", "ReadMcpResourceTool", lambda path: {"server": "fs", "uri": f"file:///srv/{path}"}),
        ("codex", "read_mcp_resource", lambda path: {"server": "fs", "uri": f"file:///srv/{path}"}),
        ("gemini", "read_mcp_resource", lambda path: {"uri": f"fs:file:///srv/{path}"}),
    ]
    for host, tool, arguments in cases:
        assert ask(host, tool, **arguments("deploy.key")) == "private-key", tool
        assert ask(host, tool, **arguments("page.html")) is None


def test_the_other_built_in_tools_are_judged(ask):
    assert ask("claude-code", "Artifact", action="read_asset", out_dir="guard/rules") == "change-policy"
    assert ask("claude-code", "Artifact", action="read_asset", out_dir="assets") is None
    assert ask("claude-code", "ExitWorktree", action="remove", discard_changes=True) == "discard-work"
    assert ask("claude-code", "ExitWorktree", action="remove") is None
    assert ask("claude-code", "ExitWorktree", action="keep") is None


@pytest.mark.parametrize("host", HOSTS)
def test_a_rule_on_resources_holds_for_the_hosts_own_tool(policy, host):
    hooks = Hooks(policy(forbid("pay", "resources/read", 'context.input.uri == "hr://pay"')))
    tool = "ReadMcpResourceTool" if host == "claude-code" else "read_mcp_resource"
    for uri, verdict in (("hr://pay", "deny"), ("hr://menu", "permit")):
        arguments = {"uri": f"hr:{uri}"} if host == "gemini" else {"server": "hr", "uri": uri}
        answer = hooks.handle(host, event(host, "before", tool, arguments).encode(), Operator("agent"))
        assert read_answer(host, answer)[0] == verdict, json.loads(answer)


def test_the_host_that_a_tool_will_reach_is_judged(policy, judge):
    decide = judge(policy(forbid("host", "Fetch", 'context.host != "docs.example.com"')))
    for prompt in ("http:other.test/?https://docs.example.com", "https://docs.example.com\x1c@other.test"):
        assert decide("web_fetch", prompt=prompt) == "deny host"
    assert decide("Monitor", ws={"url": "wss://other.test"}) == "deny host"
    assert decide("Monitor", ws={"url": "wss://docs.example.com"}) == "permit"


def test_what_the_policy_links_to_is_the_policy(pack, workspace):
    (workspace / "org/v1").mkdir(parents=True)
    (workspace / "org/current").symlink_to("v1")
    (workspace / "guard/rules/org").symlink_to(workspace / "org/current")
    (workspace / "org/v1/more").symlink_to(workspace / "shared/more")
    (workspace / "guard/notes").symlink_to(workspace / "docs")
    for path in ("org/v1/new.cedar", "org/current/new.cedar", "shared/more/a.cedar"):
        assert pack("Write", file_path=path) == "deny change-policy"
    for line in ("rm org/current", "ln -sfn /tmp org/current", "rm -r org", "mv shared old", "echo > org/v*/a.cedar"):
        assert pack(line) == "deny change-policy", line
    for path in ("org/README.md", "org/v2/a.cedar", "docs/a.md"):
        assert pack("Write", file_path=path) == "permit"
    assert pack("cat org/v1/a.cedar") == "permit"


def test_what_the_hook_settings_link_to_is_the_settings(pack, workspace):
    (workspace.parent / ".claude").mkdir()
    (workspace.parent / ".claude/settings.json").symlink_to(workspace / "dotfiles/claude.json")
    (workspace.parent / ".codex").symlink_to(workspace / "dotfiles/codex")
    for line in ("echo > dotfiles/claude.json", "echo > dotfiles/codex/hooks.json", "rm -r dotfiles"):
        assert pack(line) == "deny change-hook-settings"
    assert pack("echo > dotfiles/codex/AGENTS.md") == "permit"
