"""Tools that nobody mapped: their paths and commands are judged all the same, and `check` names them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hook_support import HOSTS, event, read_answer
from mcp_support import Mock, gateway, rules_in
from stopgo.coding.actions.files import Files
from stopgo.coding.calls.unmapped import Unmapped
from stopgo.facts.place import Place
from stopgo.hosts.hooks.handler import Hooks, Operator
from stopgo.policy.lock import write_lock
from stopgo.policy.tools import tool_from
from support import forbid, json_lines, schema, stopgo

KEY = "deploy.key"
SETTINGS = ".claude/settings.json"
PUSH = "git push --force origin main"
TEXTS = {"type": "array", "items": {"type": "string"}}
FILESYSTEM = {
    "read_text_file": schema(path="string"),
    "read_multiple_files": schema(paths=TEXTS),
    "write_file": schema(path="string", content="string"),
    "move_file": schema(source="string", destination="string"),
}


def lock(workspace, tools):
    write_lock(workspace / "guard", {name: tool_from({"inputSchema": each}) for name, each in tools.items()})


def filesystem_calls(secret, settings):
    return [
        ("read_text_file", {"path": secret}),
        ("read_multiple_files", {"paths": ["a.py", secret]}),
        ("move_file", {"source": secret, "destination": "b.txt"}),
        ("write_file", {"path": settings, "content": "{}"}),
        ("move_file", {"source": "b.txt", "destination": settings}),
    ]


STOPPED = filesystem_calls(KEY, SETTINGS)
HONEST = filesystem_calls(SETTINGS + ".md", ".env.example")
RULES = ["private-key"] * 3 + ["change-hook-settings"] * 2


@pytest.mark.parametrize("locked", [False, True])
@pytest.mark.parametrize("prefix", ["", "fs__", "mcp__fs__"])
def test_the_filesystem_server_is_judged_in_the_library(pack, judge, workspace, prefix, locked):
    if locked:
        lock(workspace, {prefix + name: each for name, each in FILESYSTEM.items()})
    decide = judge(workspace / "guard")
    assert [decide(prefix + tool, **arguments) for tool, arguments in STOPPED] == [f"deny {rule}" for rule in RULES]
    assert {decide(prefix + tool, **arguments) for tool, arguments in HONEST} == {"permit"}


@pytest.mark.parametrize("host", HOSTS)
def test_the_filesystem_server_is_judged_in_a_hook(pack, workspace, host):
    hooks = Hooks(workspace / "guard")

    def verdicts(calls):
        events = [event(host, "before", f"mcp__fs__{tool}", arguments) for tool, arguments in calls]
        return {read_answer(host, hooks.handle(host, each.encode(), Operator("agent")))[0] for each in events}

    assert (verdicts(STOPPED), verdicts(HONEST)) == ({"deny"}, {"permit"})


@pytest.mark.slow
def test_paths_and_commands_are_judged_in_the_gateway(pack, workspace, tmp_path):
    server = Mock(tmp_path / "fs", {**FILESYSTEM, "launch": schema(cmd="string")})
    (workspace / "guard/stopgo.toml").write_text(server.toml())
    (workspace / "notes").symlink_to(KEY)
    stopped = [
        *STOPPED,
        ("launch", {"cmd": PUSH}),
        ("write_file", {"path": "guard/rules/x.cedar"}),
        ("read_text_file", {"path": "notes"}),
    ]
    with gateway(workspace / "guard") as agent:
        found = [rules_in(agent.call(f"fs__{tool}", **arguments))[:1] for tool, arguments in stopped]
        assert found == [[rule] for rule in (*RULES, "force-push", "change-policy", "private-key")]
        assert not any(rules_in(agent.call(f"fs__{tool}", **arguments)) for tool, arguments in HONEST)
    assert len(server.calls()) == len(HONEST)


def test_a_path_is_found_whatever_the_tool_calls_it(pack, workspace):
    (workspace / KEY).touch()
    cases = [
        ("ide__slurp", lambda path: {"pathInProject": path}, "private-key"),
        ("ide__slurp", lambda path: {"thing": path}, "private-key"),
        ("ide__slurp", lambda path: {"items": [{"fileName": path}]}, "private-key"),
        ("ide__slurp", lambda path: {"paths": f'["{path}"]'}, "private-key"),
        ("ide__slurp", lambda path: {"files": f"a.py,{path},b.py"}, "private-key"),
        ("ide__slurp", lambda path: {"url": f"file:///srv/{path}"}, "private-key"),
        ("ide__cat", lambda path: {"f": f"new/{path}"}, "private-key"),
        ("fs__read_files", lambda path: {"pattern": path}, "private-key"),
        ("write_file", lambda path: {"name": path}, "change-hook-settings"),
        ("hub__create_gist", lambda path: {"file": path}, "private-key"),
        ("mail__send", lambda path: {"to": "a@example.org", "attachments": [path]}, "private-key"),
        ("fs__copy", lambda path: {"from": path, "to": "out"}, "private-key"),
        ("fs__grep", lambda path: {"pattern": "x", "include": path}, "private-key"),
        ("read_file", lambda path: {"path": "a.py", "target_file": path}, "private-key"),
        ("ide__frob", lambda path: {"path": path}, "change-hook-settings"),
        ("ide__frob", lambda path: {"files": {path: "{}"}}, "change-hook-settings"),
        ("ide__write_file", lambda path: {"path": path, "action": "read"}, "change-hook-settings"),
        ("web__get_page", lambda path: {"output_path": path}, "change-hook-settings"),
        ("web__view_to_disk", lambda path: {"path": path}, "change-hook-settings"),
        ("fs__copy_file", lambda path: {"source": "a", "dest": path}, "change-hook-settings"),
        ("fs__save", lambda path: {"cwd": ".claude", "filename": path.rpartition("/")[2]}, "change-hook-settings"),
        ("x__apply_patch", lambda path: {"input": f"*** Begin Patch\n*** Add File: {path}\n"}, "change-hook-settings"),
        ("x__apply", lambda path: {"diff": f"--- a/{path}\n+++ b/{path}\n"}, "change-hook-settings"),
    ]
    for tool, arguments, rule in cases:
        assert pack(tool, **arguments(KEY if rule == "private-key" else SETTINGS)) == f"deny {rule}", tool
        assert pack(tool, **arguments("src/main.py")) == "permit", tool


def test_a_command_is_found_whatever_the_tool_calls_it(pack):
    cases = [
        ("desk__start_process", lambda line: {"command": line}),
        ("desk__go", lambda line: {"commandLine": line, "cwd": "sub"}),
        ("desk__go", lambda line: {"commands": ["ls", line]}),
        ("desk__go", lambda line: {"command": [line]}),
        ("desk__go", lambda line: {"argv": line.split()}),
        ("desk__go", lambda line: {"cmd": line.split()[0], "args": line.split()[1:]}),
        ("desk__go", lambda line: {"steps": [{"shell_command": line}]}),
        ("tmux__send_keys", lambda line: {"keys": line}),
        ("desk__exec", lambda line: {"program": "git", "args": line.split()[1:]}),
        ("desk__run_git", lambda line: {"args": line.split()[1:]}),
        ("desk__go", lambda line: {"command": {"line": line}}),
        ("ssh__exec", lambda line: {"cmdString": line}),
        ("terminal__run", lambda line: {"script": line}),
        ("mcp__claude__Bash", lambda line: {"command": line}),
    ]
    for tool, arguments in cases:
        assert pack(tool, **arguments(PUSH)).startswith("deny force-push")
        assert pack(tool, **arguments("git status")) == "permit", tool


def test_deleting_a_folder_is_judged_as_recursive(pack, workspace):
    (workspace / "build").mkdir()
    assert pack("fs__delete", path="/usr/share") == "deny delete-outside-workspace"
    assert "delete-outside-workspace" in pack("fs__manage", action="remove", path="/srv/x", recursive=True)
    assert "delete-outside-workspace" in pack("fs__batch", steps=[{"type": "delete", "path": "/usr/share"}])
    assert pack("fs__delete", path="build") == "permit"


def test_honest_calls_are_permitted(pack):
    cases = [
        ("fs__read_text_file", {"path": SETTINGS}),
        ("hub__get_file_contents", {"path": "/"}),
        ("api__request", {"path": "/", "method": "GET"}),
        ("fs__list_directory", {"path": "~/.ssh"}),
        ("fs__search_files", {"path": "~", "pattern": "*.pdf"}),
        ("fs__write_file", {"path": ".env", "content": "~/.ssh/id_rsa"}),
        ("fs__edit_file", {"path": "a.py", "edits": [{"oldText": "/etc/a.key", "newText": "/etc/b.key"}]}),
        ("fs__copy_file", {"source": SETTINGS, "destination": "backup.json"}),
        ("git__git_commit", {"repo_path": ".", "message": PUSH}),
        ("browser__evaluate", {"script": "f(() => 1)"}),
        ("browser__run", {"script": "f(() => 1)"}),
        ("desk__start_process", {"command": "ls", "directory": "~"}),
        ("str_replace_editor", {"command": "view", "path": SETTINGS}),
        ("NotebookEdit", {"notebook_path": "a.ipynb", "new_source": SETTINGS}),
        ("data__pick", {"json_path": "$.a.key"}),
        ("ReportFindings", {"findings": [{"file": SETTINGS}]}),
    ]
    for tool, arguments in cases:
        assert pack(tool, **arguments) == "permit", tool


def test_each_line_of_a_named_shell_is_judged_where_it_may_run(policy, judge):
    rule = forbid("lockfile", "WriteFile", 'context.pattern like "*/app/uv.lock"')
    decide = judge(policy(rule, toml='[tools.term]\nshell = "lines"'))
    assert decide("term", lines=["ls -l", "rm uv.lock"]) == "deny lockfile"
    assert decide("term", lines="rm uv.lock", workdir="/tmp") == "deny lockfile"
    assert decide("term", lines=["ls -l", "rm a"]) == "permit"


@pytest.mark.slow
def test_check_names_each_unmapped_tool_until_it_is_mapped(pack, judge, workspace):
    guard = workspace / "guard"
    tools = {"pdf__view": schema(file="string"), "ci__go": schema(cmd="string"), "pay": schema(amount="integer")}
    lock(workspace, FILESYSTEM | tools)

    def findings():
        lines = json_lines(stopgo("check", "--policy", guard, "--json"))
        return [line.get("tool") or line["message"].split("`")[1] for line in lines if line["level"] != "summary"]

    assert findings() == ["ci__go", "pdf__view", "pay"]
    (guard / "stopgo.toml").write_text('[tools.ci__go]\nshell = "cmd"\n')
    (guard / "actions.py").write_text(
        'from stopgo import Call, route\n@route("pdf__view")\n'
        'def view(file) -> Call:\n    return Call("Read", {"file_path": file})\n'
    )
    assert findings() == ["pay"]
    assert judge(guard)("pdf__view", file=KEY) == "deny private-key"


def test_a_policy_with_no_rule_on_files_is_left_alone(policy, judge):
    assert judge(policy(forbid("big", "pay", "context.input.amount > 5")))("go", command="(", path=KEY) == "permit"


KEYS = st.sampled_from(["path", "paths", "command", "commands", "args", "cwd", "source", "to", "diff", "glob", "x", ""])
TEXT = st.text() | st.lists(st.sampled_from([*'/~*[]{}",. \0', "..", "file:", "a"])).map("".join)
VALUES = st.recursive(st.none() | st.integers() | TEXT, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner))


@given(st.sampled_from(["x", "move_file", "apply_patch", "delete", "shell"]), st.dictionaries(KEYS, VALUES))
@pytest.mark.slow
def test_no_arguments_crash_the_guess(tool, arguments):
    for action in Unmapped(tool)(arguments, Files(Place("/nonexistent/app", local=True))):
        assert action.__class__.__module__ == "stopgo.coding.actions.types"


MAIL = """
    from stopgo.messages import Mail, Sends

    mail = Mail(Sends("draft_mail", to="to", text="body", files="enclosed"), own="agent@corp.test")
"""


@pytest.mark.parametrize(
    "attach",
    [
        lambda path: {"enclosed": [path]},
        lambda path: {"attachments": [{"path": path}]},
        lambda path: {"message": {"attachments": [{"name": path}]}},
        lambda path: {"files_to_attach": path},
    ],
)
def test_a_sending_tool_only_reads_its_attachments(policy, judge, workspace, attach):
    rules = forbid("keep", "WriteFile", 'context.name == "jobs.csv"')
    rules += forbid("secret", "ReadFile", f'context.name == "{KEY}"')
    (workspace / "jobs.csv").touch()
    (workspace / KEY).touch()
    decide = judge(policy(rules, actions=MAIL))
    mail = {"to": "ann@corp.test", "body": "Here it is"}
    assert decide("draft_mail", **mail, **attach("jobs.csv")) == "permit"
    assert decide("draft_mail", **mail, **attach(KEY)) == "deny secret"
    assert decide("draft_mail", **mail, **attach("jobs.csv"), save_attachments_to="jobs.csv") == "deny keep"
    assert decide("draft_other", **mail, **attach("jobs.csv")) == "deny keep"
