"""One rule on a built-in action covers the tools of every coding host."""

import pytest

from stopgo.policy.source import read_source
from support import forbid, schema

LOCKFILE = forbid("lockfile", "WriteFile", 'context.pattern like "*/sub/uv.lock"')
PATCH = "*** Begin Patch\n*** Update File: a\n*** Move to: sub/uv.lock\n@@\n-a\n+b\n*** End Patch"


def test_one_rule_covers_all_three_hosts(policy, judge):
    decide = judge(policy(LOCKFILE))
    calls = [
        ("Bash", {"command": "echo x >> sub/uv.lock"}),
        ("Monitor", {"command": "tee sub/uv.lock"}),
        ("Write", {"file_path": "sub/uv.lock", "content": ""}),
        ("Edit", {"file_path": "sub/./uv.lock", "old_string": "a", "new_string": "b"}),
        ("NotebookEdit", {"notebook_path": "sub/uv.lock"}),
        ("apply_patch", {"command": PATCH}),
        ("Bash", {"command": f"apply_patch <<'EOF'\n{PATCH}\nEOF"}),
        ("Bash", {"command": ["apply_patch", PATCH]}),
        ("Bash", {"command": ["/bin/bash", "-lc", "rm uv.lock"], "workdir": "sub"}),
        ("run_shell_command", {"command": "touch uv.lock", "dir_path": "sub"}),
        ("write_file", {"file_path": "sub/uv.lock", "content": ""}),
        ("write_file", {"path": "sub/uv.lock", "content": ""}),
        ("replace", {"file_path": "sub/uv.lock"}),
    ]
    assert [decide(tool, **arguments) for tool, arguments in calls] == ["deny lockfile"] * len(calls)
    assert decide("Write", file_path="uv.lock") == decide("Bash", command=["echo", ">sub/uv.lock"]) == "permit"


def test_the_hosts_reading_tools_are_judged_by_path(pack):
    assert pack("Grep", pattern="x", path="~/.ssh") == "deny private-key"
    assert pack("Grep", pattern="x", glob="{.env,*.py}") == "defer dotenv"
    assert pack("read_many_files", include=["src/**", "../.aws/*"]) == "deny cloud-credentials"
    assert pack("Glob", pattern="~/.ssh/*") == pack("grep_search", pattern=".env") == "permit"
    assert pack("PowerShell", command="ls") == pack("Bash", command=7) == "defer undetermined-program"


def test_the_hosts_fetching_tools_are_judged_by_host(policy, judge):
    decide = judge(policy(forbid("host", "Fetch", 'context.host != "docs.example.com"')))
    assert decide("WebFetch", url="https://DOCS.example.com./a") == "permit"
    assert decide("web_fetch", prompt="Read https://docs.example.com/a.") == "permit"
    assert decide('curl -H "A: b" "https://docs.example.com/$page"') == "permit"
    for url in ("https://docs.example.com@other.test", "https://other.test\\@docs.example.com", "other.test"):
        assert decide("WebFetch", url=url) == "deny host"
    assert decide("web_fetch", prompt="Compare https://docs.example.com and http://other.test") == "deny host"
    for line in ('curl "https://docs.example.com$x"', "git clone git@other.test:a/b", "echo > /dev/tcp/other.test/80"):
        assert decide(line) == "deny host"


def test_any_tool_can_be_a_shell(policy, judge):
    decide = judge(policy(LOCKFILE, toml='[tools.terminal]\nshell = "line"', tools={"terminal": schema(line="string")}))
    assert decide("terminal", line="rm sub/uv.lock") == "deny lockfile"


ALL = {"Exec", "ReadFile", "WriteFile", "Fetch"}
OWN = "del Exec, ReadFile, WriteFile\n@action\nclass Fetch:\n    order: str\n"
ON_FETCH = forbid("f", "Fetch", "true")


@pytest.mark.parametrize(
    ("rules", "options", "built_in"),
    [
        ("", {}, set()),
        (LOCKFILE, {}, ALL),
        ("", {"actions": "from stopgo.coding.actions.types import Exec"}, ALL),
        (ON_FETCH, {"actions": OWN}, set()),
        (ON_FETCH + LOCKFILE, {"actions": OWN}, ALL - {"Fetch"}),
        (ON_FETCH, {"tools": {"Fetch": schema()}}, set()),
        (forbid("f", "Fetch", 'context.input.url == ""'), {}, set()),
    ],
)
def test_the_actions_load_when_a_policy_speaks_of_them(policy, rules, options, built_in):
    actions = read_source(policy(rules, **options)).declared.actions
    assert {name for name, kind in actions.items() if kind.cls.__module__.startswith("stopgo.")} == built_in
