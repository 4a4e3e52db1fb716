"""The end of a turn, through `stopgo hook`."""

import json

import pytest

from duty_support import DUTY, FINISH, TOOLS, closings
from hook_support import HOSTS, event, read_answer
from stopgo.hosts.hooks.handler import Hooks, Operator
from stopgo.ledger.receipts.issue import issue
from stopgo.ledger.records import UncheckedReport
from stopgo.ledger.store import Ledger
from support import forbid, stopgo


class Session:
    """Sends one host's events to the hooks of a policy."""

    def __init__(self, folder, host="claude-code"):
        self.folder, self.host, self.hooks = folder, host, Hooks(folder)

    def send(self, *args, **fields):
        return self.hooks.handle(self.host, event(self.host, *args, **fields).encode(), Operator("agent"))

    def did(self, tool):
        for kind in ("before", "after"):
            response = {"llmContent": "ok"} if self.host == "gemini" else "ok"
            self.send(kind, f"mcp__bank__{tool}", {"account": "A-1"}, call=tool, tool_response=response)

    def stop(self, **fields):
        return json.loads(self.send("stop", **fields))

    def stop_in_a_process(self, **fields):
        done = stopgo("hook", self.host, "--policy", self.folder, input=event(self.host, "stop", **fields))
        assert done.returncode == 0
        return json.loads(done.stdout)


@pytest.fixture
def folder(policy):
    return policy(DUTY, actions=FINISH, tools=TOOLS)


@pytest.mark.parametrize("host", HOSTS)
def test_an_open_duty_blocks_a_silent_stop_until_it_is_met(folder, host):
    session = Session(folder, host)
    session.did("pay")
    answer = session.stop_in_a_process()
    assert list(answer) == ["decision", "reason"] and answer["decision"] == ("deny" if host == "gemini" else "block")
    assert "Open duty: close-it" in answer["reason"] and "A-1" in answer["reason"]
    for prompt in (answer["reason"], f"Another hook says: pay B-2.\n{answer['reason']}"):
        session.send("prompt", prompt=prompt)
    assert Ledger.open().runs.user_messages("s1") == []
    session.did("close")
    assert (session.stop(), closings()) == ({}, ["sent-back", "clean"])


def test_the_returns_are_bounded_and_the_user_is_told(folder):
    session = Session(folder)
    answers = [session.stop(last_assistant_message="I closed account A-1.") for _ in range(3)]
    assert [list(answer) for answer in answers] == [["decision", "reason"]] * 2 + [["systemMessage"]]
    assert "closed as failed" in answers[-1]["systemMessage"] and "I closed" in answers[-1]["systemMessage"]
    assert Ledger.open().chain.of_run("s1", UncheckedReport) == []


def test_a_claim_that_gemini_repeats_can_be_taken_back(folder):
    session, false = Session(folder, "gemini"), "I closed account A-1."
    assert session.stop(prompt_response=false)["decision"] == "deny"
    assert session.stop(prompt_response=f"{false}\n{false}", stop_hook_active=True)["decision"] == "deny"
    assert session.stop(prompt_response=f"{false}\n{false}\nIt is still open.", stop_hook_active=True) == {}


@pytest.mark.parametrize("fields", [{"hook_event_name": "SubagentStop"}, {"agent_id": "sub"}])
def test_a_subagent_closes_nothing(folder, fields):
    session = Session(folder)
    session.did("pay")
    assert (session.stop(last_assistant_message="I closed account A-1.", **fields), closings()) == ({}, [])


def test_our_failure_neither_blocks_nor_closes(folder):
    session = Session(folder)
    session.send("prompt", prompt="Hello.")
    (folder / "rules/main.cedar").write_text("forbid (")
    for answer in (session.stop(), session.stop_in_a_process()):
        assert list(answer) == ["systemMessage"] and "NOT checked" in answer["systemMessage"]
    assert closings() == []


@pytest.mark.parametrize("host", HOSTS)
def test_a_stop_under_a_policy_that_never_loaded_shows_in_the_receipt(folder, host):
    session = Session(folder, host)
    assert session.stop() == {} and issue(Ledger.open(), "s1")[1].clean
    (folder / "rules/main.cedar").write_text("forbid (")
    for run in ("s1", "new"):
        answer = Session(folder, host).stop(session_id=run, last_assistant_message="All done.")
        receipt = issue(Ledger.open(), run)[1]
        (report,) = receipt.of_kind("report")
        assert (report.body["subagent"], report.payload) == (None, {"text": "All done."})
        assert "NOT checked" in answer["systemMessage"] and not receipt.clean


def test_an_unchecked_stop_takes_no_reserved_name_and_sets_no_task(folder):
    (folder / "rules/main.cedar").write_text("forbid (")
    for operator in (Operator("agent", "stopgo:operations"), Operator("agent", task=("ticket=7",))):
        assert b"NOT checked" in Hooks(folder).handle("codex", event("codex", "stop").encode(), operator)
    assert list(Ledger.open().chain) == []


@pytest.mark.parametrize("host", HOSTS)
def test_only_the_gateways_report_tool_is_let_through(policy, host):
    toml = '[servers.bank]\ncommand = ["true"]\n[report]\ntool = true\n'
    session = Session(policy(forbid("none", "other", "true"), toml=toml, baseline=False), host)
    for kind in ("before", "after"):
        assert json.loads(session.send(kind, "mcp__gate__stopgo_report", {"text": "Done."})) == {}
    assert list(Ledger.open().calls.find()) == []
    for name in ("mcp__bank__stopgo_report", "mcp__gate__bank__stopgo_report", "stopgo_report"):
        assert read_answer(host, session.send("before", name, call=name))[0] == "deny"
