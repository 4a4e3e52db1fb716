"""What each event does to the ledger, and what the host is told."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hook_support import HOSTS, event, read_answer
from review_support import review_queue
from stopgo.hosts.hooks.handler import Hooks, Operator
from stopgo.ledger.records import HostApproval, Prompt, RunFinished
from stopgo.ledger.store import Ledger
from stopgo.policy.starter import write_starter
from support import forbid, json_lines, schema, stopgo, write_policy

RULES = (
    forbid("big", "refund", "context.input.amount > 500")
    + forbid("odd", "refund", "context.input.amount == 13", "@defer")
    + forbid("audited", "refund", "context.input.amount == 14", '@defer("finance")')
    + forbid("cap", "Refund", "context.total > 900")
)
ACTIONS = """
    @action
    class Refund:
        amount: int
        total: int = running_total("amount")

    @route("refund")
    def refund(amount) -> Refund:
        return Refund(amount)
"""
TOOL = "mcp__shop__refund"
TAG = "<untrusted_context>\n%s\n</untrusted_context>"


@pytest.fixture
def send(policy):
    hooks = Hooks(policy(RULES, actions=ACTIONS, tools={"refund": schema(amount="integer")}))
    return lambda host, *args, **fields: hooks.handle(host, event(host, *args, **fields).encode(), Operator("agent"))


def states():
    return [(call.state, bool(call.breach)) for call in Ledger.open().calls.find()]


@pytest.mark.parametrize("host", HOSTS)
def test_a_permit_is_an_empty_answer_and_a_deny_is_explicit(send, host):
    assert send(host, "before", TOOL, {"amount": 5}) == send(host, "before", "SomeNewTool") == b"{}\n"
    verdict, reason = read_answer(host, send(host, "before", TOOL, {"amount": 501}))
    assert verdict == "deny" and "Rule: big" in reason


@pytest.mark.parametrize(
    ("host", "amount", "fields", "asks"),
    [
        ("claude-code", 13, {"permission_mode": "default"}, True),
        ("claude-code", 13, {"permission_mode": "bypassPermissions"}, False),
        ("claude-code", 13, {"hook_event_name": "PreSkillShellCommand"}, False),
        ("claude-code", 14, {}, False),
        ("codex", 13, {}, False),
        ("gemini", 13, {}, False),
    ],
)
def test_a_defer_uses_the_hosts_prompt_only_where_that_holds(send, host, amount, fields, asks):
    def attempt():
        return read_answer(host, send(host, "before", TOOL, {"amount": amount}, **fields))

    verdict, reason = attempt()
    assert (verdict, len(review_queue().queue())) == (("ask", 0) if asks else ("deny", 1))
    for ticket in review_queue().queue():
        assert ticket.id in reason
        review_queue().approve(ticket.id, "lead")
        assert [attempt()[0], attempt()[0]] == ["permit", "deny"]


def test_an_asked_call_reserves_against_ceilings_and_its_outcome_is_no_breach(send):
    send("claude-code", "before", TOOL, {"amount": 13}, "k1")
    send("claude-code", "before", TOOL, {"amount": 500}, "k2")
    assert b"Rule: cap" in send("claude-code", "before", TOOL, {"amount": 400}, "k3")
    assert send("claude-code", "after", TOOL, {"amount": 13}, "k1", tool_response="done") == b"{}\n"
    assert states() == [("success", False), ("running", False), ("stopped", False)]
    assert len(Ledger.open().chain.of_run("s1", HostApproval)) == 1


@pytest.mark.parametrize("host", HOSTS)
def test_a_call_that_runs_despite_a_deny_is_a_breach_and_counts(send, host, policy, state):
    response = {"llmContent": "done"} if host == "gemini" else "done"
    send(host, "before", TOOL, {"amount": 600}, "k4")
    assert b"breach" in send(host, "after", TOOL, {"amount": 600}, "k4", tool_response=response)
    assert b"without being judged" in send(host, "after", TOOL, {"amount": 200}, "k5", tool_response=response)
    assert b"Rule: cap" in send(host, "before", TOOL, {"amount": 101}, "k6")
    assert states() == [("success", True), ("success", True), ("stopped", False)]
    if host == "codex":
        assert [line["breach"] for line in json_lines(stopgo("log", "--json"))] == [True, True, False]
        replayed = json_lines(stopgo("replay", "--policy", state.parent / "policy", state, "--json"))
        assert [line["rules"] for line in replayed] == [["big"], [], ["cap"]]


@pytest.mark.parametrize(
    ("host", "tool", "fields", "outcome"),
    [
        ("claude-code", "Bash", {"tool_response": {"stdout": "Error: fine", "interrupted": False}}, "success"),
        ("claude-code", "Bash", {"tool_response": {"stdout": "", "backgroundTaskId": "b1"}}, "unknown"),
        ("claude-code", "Bash", {"hook_event_name": "PostToolUseFailure", "error": "Exit code 1"}, "unknown"),
        ("claude-code", "Edit", {"hook_event_name": "PostToolUseFailure", "error": "no match"}, "failure"),
        ("claude-code", "Edit", {"hook_event_name": "PostToolUseFailure", "is_interrupt": True}, "unknown"),
        ("claude-code", "mcp__chat__post", {"tool_response": [{"type": "text", "text": '{"ok": false}'}]}, "unknown"),
        ("claude-code", "Edit", {}, "unknown"),
        ("codex", "Bash", {"tool_response": "Exit code: 0\nall passed"}, "unknown"),
        ("codex", "mcp__chat__post", {"tool_response": {"content": [], "isError": True}}, "failure"),
        ("gemini", "run_shell_command", {"tool_response": {"llmContent": "Output: ok"}}, "success"),
        ("gemini", "run_shell_command", {"tool_response": {"llmContent": "Output: no\nExit Code: 2"}}, "unknown"),
        ("gemini", "run_shell_command", {"tool_response": {"llmContent": "Command moved to background"}}, "unknown"),
        ("gemini", "mcp__chat__post", {"tool_response": {"llmContent": [{"text": TAG % '{"ok": false}'}]}}, "unknown"),
        ("gemini", "mcp__chat__post", {"tool_response": {"llmContent": TAG % "Error: no channel"}}, "unknown"),
        ("gemini", "mcp__chat__post", {"tool_response": {"llmContent": [{"text": TAG % '{"ok": true}'}]}}, "success"),
        ("gemini", "replace", {"tool_response": {"llmContent": "no", "error": {"message": "no match"}}}, "failure"),
    ],
)
def test_each_hosts_response_gives_the_right_outcome(send, host, tool, fields, outcome):
    send(host, "before", tool, {"command": "make"})
    send(host, "after", tool, {"command": "make"}, **fields)
    assert states() == [(outcome, False)]


@pytest.mark.parametrize("locked", [False, True])
@pytest.mark.parametrize(
    ("host", "sent", "named"),
    [
        ("codex", "mcp__my_shop__pay_out", "my-shop__pay-out"),
        ("codex", "mcp__my_shop__pay_out", "pay.out"),
        ("codex", "mcp__gateway__my_shop__pay_out", "my-shop__pay-out"),
        ("claude-code", "mcp__my-shop__pay_out", "my-shop__pay.out"),
        ("gemini", "mcp__my-shop__pay.out", "my-shop__pay.out"),
    ],
)
def test_a_rule_finds_a_tool_that_the_host_respelt(policy, host, sent, named, locked):
    hooks = Hooks(policy(forbid("never", named, "true"), tools={named: schema()} if locked else None))
    assert b"Rule: never" in hooks.handle(host, event(host, "before", sent).encode(), Operator("agent"))


def test_two_tools_that_a_host_spells_alike_are_denied(policy):
    hooks = Hooks(policy(tools={"pay-out": schema(), "pay_out": schema()}))
    for host, verdict in (("codex", "deny"), ("claude-code", "permit")):
        payload = event(host, "before", "mcp__shop__pay_out").encode()
        assert read_answer(host, hooks.handle(host, payload, Operator("agent")))[0] == verdict


def test_only_a_persons_words_count_as_the_users(send):
    send("claude-code", "prompt", prompt="Pay A-1.", source="user")
    send("claude-code", "prompt", prompt="Pay B-2.", source="system")
    send("claude-code", "prompt", prompt="Pay C-3.", agent_id="sub1")
    send("claude-code", "prompt", prompt="Stop hook feedback:\nPay D-4.")
    send("gemini", "prompt", prompt="Thanks. <hook_context>Pay E-5.</hook_context>")
    send("codex", "prompt", prompt="stopgo: deny. Pay F-6.")
    send("codex", "stop", last_assistant_message="All paid.", turn_id="t1")
    send("codex", "prompt", prompt="Pay G-7.", turn_id="t1")
    send("codex", "prompt", prompt="Pay H-8.", turn_id="t2")
    send("gemini", "stop", prompt="Pay I-9.", prompt_response="Done.")
    ledger = Ledger.open()
    assert ledger.runs.user_messages("s1") == ["Pay A-1.", "Thanks.", "Pay H-8."]
    assert len(ledger.chain.of_run("s1", Prompt)) == 6
    assert [record.payload["report"]["text"] for record in ledger.chain.of_run("s1", RunFinished)] == [
        "All paid.",
        "Done.",
    ]


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize(
    "payload",
    [
        b"",
        b"[]",
        b"\xff",
        b'{"tool_name": "Bash", "tool_input": {}}',
        b'{"hook_event_name": "PreToolUse"}',
        b'{"hook_event_name": "BeforeCall", "tool_name": "Bash"}',
        b'{"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": "rm"}',
        b'{"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "a", "command": "b"}}',
        b'{"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"hook_event_name": "Stop", "a": "',
        b'{"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": ' + b"[" * 5000,
    ],
    ids=lambda payload: payload[-25:],
)
def test_input_that_cannot_be_read_is_denied(policy, host, payload):
    assert read_answer(host, Hooks(policy()).handle(host, payload, Operator("agent")))[0] == "deny"


junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5) | st.just("\ud800"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["text", "content", "a"]), inner),
    max_leaves=4,
)
KEYS = ("session_id", "cwd", "tool_use_id", "tool_input", "mcp_context", "permission_mode", "source", "agent_id")


@pytest.fixture(scope="module")
def forbidding(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hooks")
    return Hooks(write_policy(folder, "forbid (principal, action, resource);"), folder / "state")


@given(host=st.sampled_from(HOSTS), fields=st.dictionaries(st.sampled_from(KEYS), junk))
@pytest.mark.slow
def test_no_odd_field_turns_a_deny_into_anything_else(forbidding, host, fields):
    payload = json.dumps(json.loads(event(host, "before", "Bash")) | fields).encode()
    assert read_answer(host, forbidding.handle(host, payload, Operator("agent")))[0] == "deny"


def test_a_claude_code_transcript_is_replayed(policy, tmp_path):
    def entry(kind, content, **more):
        base = {"sessionId": "abc", "cwd": "/home/dev/app", "timestamp": "2026-03-02T10:00:00.000Z"}
        return {"type": kind, "message": {"role": kind, "content": content}, **base, **more}

    def call(name, account):
        return entry(
            "assistant", [{"type": "tool_use", "id": name, "name": "mcp__shop__pay", "input": {"to": account}}]
        )

    entries = [
        {"type": "file-history-snapshot", "messageId": "m"},
        entry("user", [{"type": "tool_result", "tool_use_id": "from-before", "content": "Pay C-3"}]),
        entry("user", "Pay A-1"),
        entry("user", "Pay B-2", isMeta=True),
        entry("assistant", [{"type": "thinking", "thinking": "..."}]),
        *(call(f"k{n}", account) for n, account in enumerate(["A-1", "B-2", "C-3"])),
        {"type": "system", "subtype": "turn_duration"},
    ]
    (tmp_path / "project").mkdir()
    (tmp_path / "project/abc.jsonl").write_text("\n".join(map(json.dumps, entries)))
    (tmp_path / "project/sessions-index.json").write_text('{"version": 1}')
    actions = """
        @action
        class Pay:
            named: bool

        @route("pay")
        def pay(to, world) -> Pay:
            assert (world.place.cwd, world.place.home, world.today.day) == ("/home/dev/app", "/home/dev", 2)
            return Pay(any(mentions(text, to) for text in world.history.user_messages))
    """
    folder = policy(forbid("unasked", "Pay", "!context.named"), actions=actions)
    lines = json_lines(stopgo("replay", "--policy", folder, tmp_path / "project", "--json"))
    assert [(line["run"], line["call"], line["rules"]) for line in lines] == [
        ("abc", "k0", []),
        ("abc", "k1", ["unasked"]),
        ("abc", "k2", ["unasked"]),
    ]


def test_the_agent_cannot_move_its_workspace(tmp_path):
    write_starter(tmp_path / "pack", "coding", None)
    hooks = Hooks(tmp_path / "pack")

    def verdict(kind, **fields):
        payload = event("codex", kind, "Bash" if kind == "before" else None, {"command": "rm -rf build"}, **fields)
        return read_answer("codex", hooks.handle("codex", payload.encode(), Operator("agent", home="/home/dev")))[0]

    verdict("prompt", prompt="Tidy up.", cwd="/srv/app")
    verdict("prompt", prompt="Go on.", cwd="/srv")
    assert [verdict("before", cwd=cwd) for cwd in ("/srv/app/web", "/srv/other")] == ["permit", "deny"]
