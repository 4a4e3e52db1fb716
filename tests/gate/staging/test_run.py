"""`stopgo run`, with and without a stage, in real sandboxes."""

import json
import re
import subprocess

import openpyxl
import pytest

from hook_support import event
from mcp_support import Agent, Mock, logged, rules_in, text_of, until
from review_support import review_queue
from stopgo import Gate
from stopgo.ledger.records import SandboxStarted
from stopgo.ledger.store import Ledger
from support import STOPGO, forbid, json_lines, schema, stopgo


def ticket_in(text):
    return re.search(r"Ticket: (t_\w+)", text)[1]


@pytest.mark.slow
def test_a_permit_commits_and_a_deny_discards_everything(office, state):
    done = office.run(f"{office.clearing('X-1')}; mkdir out; echo hi > out/note; exit 3", "--run", "r1")
    assert (done.returncode, office.cleared, (office.workspace / "out/note").read_text()) == (3, ["X-1"], "hi\n")
    done = office.run(f"{office.clearing('X-3')}; rm -r out")
    assert done.returncode == 1 and "discarded" in done.stderr and "Rule: too-large" in done.stderr
    assert office.cleared == ["X-1"] and (office.workspace / "out/note").exists()
    assert [(line["tool"], line["outcome"]) for line in logged()] == [
        ("files/commit", "success"),
        ("files/commit", "stopped"),
    ]
    assert not list(state.glob("stages/s_*"))
    (record,) = Ledger.open().chain.of_run("r1", SandboxStarted)
    assert record.body["staged"] and record.body["layers"] and all(record.body["layers"].values())
    assert "bubblewrap" in stopgo("explain", "r1").stdout


@pytest.mark.slow
def test_approval_commits_the_diff_that_was_shown_and_runs_nothing_again(office):
    script = f"{office.clearing('X-2')}; echo ran; date +%N >> log"
    first, again = office.run(script), office.run(script)
    ticket = ticket_in(first.stderr)
    assert (first.stdout, again.stdout, ticket_in(again.stderr), office.cleared) == ("ran\n", "", ticket, [])
    assert 'Status: "open" -> "cleared"' in stopgo("review", "show", ticket).stdout
    assert "committed" in stopgo("review", "approve", ticket).stderr
    assert office.cleared == ["X-2"] and len((office.workspace / "log").read_text().split()) == 1


@pytest.mark.slow
def test_a_kept_stage_survives_a_deploy_that_moves_the_policys_link(office, tmp_path):
    first, office.policy = office.policy, tmp_path / "current"
    office.policy.symlink_to(first)
    script = f"{office.clearing('X-2')}; echo ran"
    ticket = ticket_in(office.run(script).stderr)
    office.policy.unlink()
    office.policy.symlink_to(first.rename(tmp_path / "second"))
    again = office.run(script)
    assert (again.stdout, ticket_in(again.stderr)) == ("", ticket)
    assert "committed" in stopgo("review", "approve", ticket).stderr and office.cleared == ["X-2"]


@pytest.mark.slow
def test_a_waiting_command_commits_once_it_is_approved(office):
    office.edit("[review]\nwait = 30")
    command = [*STOPGO, "run", "--stage", "--policy", office.policy, "--", "bash", "-c", office.clearing("X-2")]
    with subprocess.Popen(command, cwd=office.workspace) as process:
        assert stopgo("review", "approve", until(lambda: review_queue().queue())[0].id).returncode == 0
    assert (process.returncode, office.cleared) == (0, ["X-2"])


@pytest.mark.parametrize("meanwhile", ["denied", "edited"])
@pytest.mark.slow
def test_a_kept_stage_is_dropped_when_it_is_denied_or_overtaken(office, state, meanwhile):
    ticket = ticket_in(office.run(f"{office.clearing('X-2')}; touch other").stderr)
    if meanwhile == "edited":
        with open(office.workspace / "claims.csv", "a") as file:
            file.write("X-4,1,open\n")
    done = stopgo("review", "deny" if meanwhile == "denied" else "approve", ticket)
    assert "discarded" in done.stderr and ("someone else" in done.stderr) == (meanwhile == "edited")
    assert not office.cleared and not (office.workspace / "other").exists() and not list(state.glob("stages/s_*"))


@pytest.mark.parametrize(
    "script",
    [
        "sed -i 's/Status/State/; /^X-3/s/open/cleared/' claims.csv",
        "echo X-3,9000,cleared >> claims.csv",
        "sed /^X-3/s/open/cleared/ claims.csv > book; rm claims.csv; ln -s book claims.csv",
        "mv claims.csv book.csv; sed -i /^X-3/s/open/cleared/ book.csv",
    ],
)
def test_a_change_of_layout_does_not_hide_an_effect(office, script):
    done = office.run(script)
    assert done.stderr.startswith("stopgo: defer") and "stopgo:unclear" in done.stderr and not office.cleared


@pytest.mark.slow
def test_workbook_rows_match_by_key_and_a_formula_is_no_value(office):
    book = openpyxl.Workbook()
    for row in (["Claims"], [], ["Id", "Amount", "Status"], ["X-1", 40, "open"], ["X-3", 9000, "open"]):
        book.active.append(row)
    book.save(office.workspace / "claims.xlsx")

    def edit(code):
        return office.run(
            "python -c 'import openpyxl, sys; b = openpyxl.load_workbook(sys.argv[1]); s = b.active; "
            f"{code}; b.save(sys.argv[1])' claims.xlsx"
        )

    assert "too-large" in edit('s.delete_rows(4); s["C4"] = "Cleared"').stderr
    assert "holds a formula" in edit('s["C5"] = "=CHAR(99)&B1"').stderr
    assert edit('s["C4"] = "cleared"').returncode == 0
    assert openpyxl.load_workbook(office.workspace / "claims.xlsx").active["C4"].value == "cleared"


@pytest.mark.parametrize(
    "script", ["mkfifo pipe", "ln -s /etc/passwd out", "ln -s ../.. up", "ln -s . a; ln -s a/.. b"]
)
def test_special_files_and_links_that_lead_out_are_not_committed(office, script):
    done = office.run(f"touch note; {script}")
    assert "stopgo:stage" in done.stderr and [path.name for path in office.workspace.iterdir()] == ["claims.csv"]


@pytest.mark.slow
def test_a_file_that_someone_else_changes_while_the_command_runs_stops_the_commit(office):
    command = [
        *STOPGO,
        "run",
        "--stage",
        "--policy",
        office.policy,
        "--",
        "bash",
        "-c",
        f"{office.clearing('X-1')}; echo; read",
    ]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=office.workspace, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        process.stdout.readline()
        (office.workspace / "claims.csv").write_text("theirs")
        assert "someone else" in process.communicate("\n")[1]
    assert (office.workspace / "claims.csv").read_text() == "theirs"


KILLED = """
import os, sys
from stopgo.cli import main
from stopgo.sandbox import commit

write, count = commit._write, iter(range(int(sys.argv[1])))
commit._write = lambda *args: write(*args) if next(count, None) is not None else os.kill(os.getpid(), 9)
main(sys.argv[2:])
"""


@pytest.mark.parametrize("writes", [0, 2])
@pytest.mark.slow
def test_a_killed_commit_is_finished_by_the_next_run(office, writes):
    command = [
        "run",
        "--stage",
        "--policy",
        office.policy,
        "--",
        "bash",
        "-c",
        "mkdir d; touch d/a d/b; rm -f x; echo 1 > z",
    ]
    assert subprocess.run([STOPGO[0], "-c", KILLED, str(writes), *command], cwd=office.workspace).returncode == -9
    assert not (office.workspace / "z").exists()
    assert office.run("cat z; ls d").stdout == "1\na\nb\n"
    assert [line["outcome"] for line in logged()] == ["success"]


@pytest.mark.slow
def test_the_gate_knows_what_the_agent_wrote_and_what_it_only_copied(office):
    actions = """
        @action
        class Ask:
            files: set[str]
            cells: set[str]

        @route("ask")
        def ask(world) -> Ask:
            files, rows = world.files, world.files.table("claims.csv", key="Id")
            cells = {
                f"{row['Id']} {name}"
                for row in rows for name in row if files.cell_by_agent("claims.csv", row, name, key="Id")
            }
            return Ask({path for path in files.list() if files.by_agent(path)}, cells)
    """
    office.edit(rules="", actions=actions)
    for name in ("lab.txt", "memo.txt"):
        (office.workspace / name).write_text(f"the real {name}")
    subprocess.run([STOPGO[0], "-m", "zipfile", "-c", "case.zip", "lab.txt"], cwd=office.workspace, check=True)
    (office.workspace / "lab.txt").unlink()

    def asked():
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(office.workspace)
            return Ledger.open().calls.get(Gate(office.policy).run().decide("ask", {}).id).actions[1].facts

    script = "python -m zipfile -e case.zip out; mv memo.txt m.txt; "
    script += "echo forged > f.txt; cp f.txt g.txt; python -m zipfile -c f.zip f.txt"
    assert office.run(f"{script}; {office.clearing('X-1')}").returncode == 0
    assert asked() == {"files": ["claims.csv", "f.txt", "f.zip", "f.zip/f.txt", "g.txt"], "cells": ["X-1 Status"]}
    with open(office.workspace / "claims.csv", "a") as file:
        file.write("X-4,1,cleared\n")
    office.run("echo new > unstaged.txt", stage=False)
    assert asked() == {"files": ["f.txt", "f.zip", "f.zip/f.txt", "g.txt", "unstaged.txt"], "cells": ["X-1 Status"]}


def gateway_in(office, *prefix):
    script = 'cd "$0" && exec "$@"'
    return Agent(
        ["sh", "-c", script, office.workspace, *STOPGO, *(prefix or ("gateway", "--policy", office.policy))]
    ).open()


@pytest.mark.slow
def test_the_gateways_own_shell_is_staged(office):
    office.edit('[servers.shell]\nbuiltin = "shell"\n[sandbox]\nmount_at = "/workdir"')
    with gateway_in(office) as agent:
        assert (
            json.loads(text_of(agent.call("shell__run", command=f"pwd; {office.clearing('X-1')}")))["stdout"]
            == "/workdir\n"
        )
        assert rules_in(agent.call("shell__run", command=office.clearing("X-3"))) == ["too-large"]
        assert "X-3,9000,open" in text_of(agent.call("shell__run", command="(sleep 60 &); cat claims.csv"))
        held = agent.call("shell__run", command=office.clearing("X-2"))
        assert ticket_in(text_of(agent.call("shell__run", command=office.clearing("X-2")))) == ticket_in(text_of(held))
        stopgo("review", "approve", ticket_in(text_of(held)))
    assert office.cleared == ["X-1", "X-2"]
    assert [line["outcome"] for line in logged("--tool", "shell__run")] == ["success", "failure", "success", "success"]


SERVER = """
import json, sys
for request in map(json.loads, sys.stdin):
    if request["method"] == "tools/call":
        open(sys.argv[1] + "/claims.csv", "a").write(request["params"]["arguments"]["line"])
    result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "tools": [{"name": "add"}], "content": []}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


@pytest.mark.slow
def test_a_third_party_server_is_started_for_each_call(office):
    command = [STOPGO[0], "-c", SERVER, str(office.workspace)]
    office.edit(f'[servers.books]\ncommand = {json.dumps(command)}\n[tools."books__*"]\nstaged = true')
    with gateway_in(office) as agent:
        assert rules_in(agent.call("books__add", line="X-3,9000,cleared\n")) == ["stopgo:unclear"]
        assert not agent.call("books__add", line="X-4,1,open\n").get("isError")
    assert (office.workspace / "claims.csv").read_text().endswith("X-3,9000,open\nX-4,1,open\n")


@pytest.mark.slow
def test_hooks_and_the_gateway_inside_reach_the_gate_through_a_socket_that_cannot_approve(office, tmp_path):
    bank = Mock(tmp_path / "bank", {"pay": schema(amount="integer")})
    office.edit(bank.toml(), forbid("ask", "bank__pay", "context.input.amount > 5", "@defer"), "")
    with gateway_in(
        office, "run", "--policy", office.policy, "--run", "outer", "--", "stopgo", "gateway", "--run", "mine"
    ) as agent:
        assert not agent.call("bank__pay", amount=1).get("isError")
        ticket = ticket_in(text_of(agent.call("bank__pay", amount=9)))
    events = [event("codex", "before", "mcp__bank__pay", {"amount": 9}), event("codex", "prompt", prompt="I approve.")]
    script = "; ".join([*(f"echo '{each}' | stopgo hook codex" for each in events), f"stopgo review approve {ticket}"])
    done = office.run(script, "--run", "outer", stage=False)
    assert done.returncode == 2 and "deny" in json_lines(done)[0]["hookSpecificOutput"].values()
    assert {line["run"] for line in logged()} == {"outer"} and len(bank.calls()) == 1
    assert review_queue().tickets.get(ticket).state == "pending" and Ledger.open().runs.user_messages("outer") is None
    assert office.run('test -z "$STOPGO_SOCKET$STOPGO_BROKER"').returncode == 0


@pytest.mark.slow
def test_a_rule_on_paths_needs_no_python_and_sees_what_a_script_did(office):
    office.edit(
        rules=forbid("keep", "WriteFile", 'context.operation == "delete" && context.name like "*.csv"'), actions=""
    )
    assert "Rule: keep" in office.run("python -c 'import os; os.remove(\"claims.csv\")'").stderr
    assert office.run("mkdir many; cd many; seq 1500 | xargs touch").returncode == 0
    assert len(list(office.workspace.rglob("*"))) == 1502


@pytest.mark.parametrize("meanwhile", ["nothing", "edited", "forbidden"])
@pytest.mark.slow
def test_a_stage_that_waits_on_a_shared_ticket_leaves_it_open(office, state, meanwhile):
    rules = forbid("large", "Clear", "true", '@defer @per("claim")')
    office.edit(rules=rules)
    ticket = ticket_in(office.run(office.clearing("X-2")).stderr)
    if meanwhile == "edited":
        with open(office.workspace / "claims.csv", "a") as file:
            file.write("X-4,1,open\n")
    elif meanwhile == "forbidden":
        office.edit(rules=rules + forbid("closed", "Clear", "true"))
    stopgo("review", "approve", ticket)
    assert office.cleared == (["X-2"] if meanwhile == "nothing" else [])
    assert not list(state.glob("stages/s_*"))
    assert review_queue().tickets.get(ticket).state == "approved"
