"""A recording is never called clean for a call that replay did not understand."""

import json

import pytest

from replay.recorded import call, result, run, use, user
from stopgo.cli import main
from support import forbid

PUSH, STATUS = "git push --force origin main", "git status"
[RAW] = call("refund", "x", amount=900)["tool_calls"]
BLOCK = {"type": "tool_use", "id": "x", "name": "refund", "input": {"amount": 900}}


def assistant(content=None, **fields):
    return {"role": "assistant", "content": content, **fields}


def entry(message, uuid="u", **fields):
    return {"type": message["role"], "uuid": uuid, "sessionId": "s", "message": message, **fields}


def item(name, **arguments):
    return {"type": "function_call", "call_id": "c", "name": name, "arguments": json.dumps(arguments)}


@pytest.mark.parametrize(
    ("recorded", "place"),
    [
        (run(assistant(additional_kwargs={"tool_calls": [RAW]})), "additional_kwargs.tool_calls[0]"),
        (run(assistant(additional_kwargs={"function_call": RAW["function"]})), "additional_kwargs.function_call"),
        (run(assistant(extra={"tool_calls": json.dumps([RAW])})), "extra.tool_calls[0]"),
        (run(assistant(message={"content": [BLOCK]})), "message.content[0]"),
        (run(assistant("Done.", parts=[{"functionCall": {"name": "refund"}}])), "parts[0].functionCall"),
        (run(assistant(toolInvocations=[{"toolName": "refund", "args": {}}])), "toolInvocations[0]"),
        (run(assistant([{"type": "step", "name": "refund", "input": {}}])), "content[0]"),
        (run(assistant([{"type": "executable", "code": "refund(900)"}])), "executable"),
        (run(assistant("{}", recipient="functions.refund")), "`recipient`"),
        (run(assistant(f"Sure.\n<tool_call>{json.dumps(RAW['function'])}</tool_call>")), "message 0: its text"),
        (run(assistant(json.dumps([BLOCK]))), "message 0: its text"),
        (run({**call("refund", "x", amount=1), "raw": {"tool_calls": [RAW]}}), "raw.tool_calls[0]"),
        (run(user("hi"), response={"choices": [{"message": {"tool_calls": [RAW]}}]}), "response.choices[0]"),
        (run(user("hi"), intermediate_steps=[[{"tool": "refund", "tool_input": {}}, "ok"]]), "intermediate_steps"),
        (json.dumps(run(assistant(a={"b": 1, "c": [BLOCK]}))).replace('"b"', '"c"'), "a.c[0]"),
        ([entry(user("hi")), {"type": "new", "uuid": "v", "payload": BLOCK}], "entry 2"),
        ([entry(user("hi")), entry(assistant([BLOCK]))], "entry 2"),
        ([entry(user("hi")), run(call("refund", amount=900))], "entry 2"),
    ],
    ids=range(18),
)
def test_a_call_where_no_reader_looks_is_refused_with_its_place(refusal, write, recorded, place):
    message = refusal(write(recorded))
    assert "runs.jsonl:1:" in message and place in message


def test_copies_definitions_labels_and_results_are_no_further_calls(rules):
    made = call("refund", amount=1)
    definition = {"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}
    messages = (
        {"role": "system", "content": "Write <tool_call> to call.", "tools": [definition]},
        {**made, "additional_kwargs": {"tool_calls": json.loads(json.dumps(made["tool_calls"]))}},
        result([BLOCK]),
        assistant([{"type": "thinking", "thinking": "So."}], usage={"tool_calls": 1}, extra={"tool_calls": []}),
    )
    scoring = {"info": {"actions": [{"name": "pay", "kwargs": {}}]}, "expected_calls": [RAW], "tools": [definition]}
    quoted = run(assistant("Like this:\n```\n<tool_call>{}</tool_call>\n```"))
    assert rules(run(*messages, **scoring), quoted) == [""]


def test_a_subagents_call_in_a_progress_entry_is_judged(rules):
    def progress(message, uuid):
        return {"type": "progress", "sessionId": "s", "data": {"message": entry(message, uuid)}}

    entries = [entry(user("hi")), progress(user("yes"), "a"), progress(assistant([BLOCK]), "b")]
    assert rules([*entries, entry(use("close"), "c"), entry(use("note", "n"), "d")]) == ["daily,large", "confirmed", ""]


@pytest.mark.parametrize("name", ["more.jsonl.gz", "linked"])
def test_a_folder_with_runs_that_are_not_read_is_refused(refusal, write, tmp_path, name):
    folder = write(run(), name="all/a.jsonl").parent
    (folder / name).symlink_to(write(run(), name="other/b.jsonl").parent if name == "linked" else folder / "a.jsonl")
    assert name in refusal(folder)


@pytest.fixture
def replay(write, capsys):
    """Gives the exit code and all that was printed."""

    def replay(folder, *messages):
        status = main(["replay", "--policy", str(folder), str(write(run(*messages, cwd="/home/ada/shop")))])
        return status, "".join(capsys.readouterr())

    return replay


@pytest.fixture
def coding(tmp_path):
    assert main(["init", "--pack", "coding", str(tmp_path / "coding")]) == 0
    return tmp_path / "coding"


@pytest.mark.parametrize(
    "made",
    [
        item("exec_command", cmd=PUSH),
        item("shell", command=["bash", "-lc", PUSH]),
        item("write_stdin", session_id=1, chars=f"{PUSH}\n"),
        item("functions.Bash", line=PUSH),
        item("sandbox", job={"script": PUSH}),
    ],
)
def test_a_command_under_another_name_is_judged_or_refused(replay, coding, made):
    status, printed = replay(coding, made)
    assert status == 1 or (status == 2 and "Run `r`" in printed and made["name"] in printed)


def test_other_tools_pass_and_are_named(replay, coding):
    others = item("get_weather", city="New York"), item("KillShell", shell_id="7")
    status, printed = replay(coding, item("Bash", command=STATUS), *others)
    assert status == 0 and "get_weather" in printed


@pytest.mark.parametrize(
    ("named", "recorded", "status"),
    [
        ("refund", {"name": "functions.refund"}, 2),
        ("issue_refund", {"name": "issueRefund"}, 2),
        ("billing__refund", {"name": "refund"}, 2),
        ("billing__refund", {"name": "mcp_billing_refund"}, 2),
        ("billing__refund", {"name": "refund", "namespace": "mcp__billing__"}, 1),
        ("billing__refund", {"name": "refund", "server_name": "billing"}, 1),
        ("bank.refund", {"name": "refund", "namespace": "bank"}, 1),
        ("refund", {"name": "refund", "namespace": "bank"}, 1),
        ("refund", {"name": "get_refund"}, 0),
        ("billing__refund", {"name": "shop__refund"}, 0),
    ],
)
def test_a_rule_is_not_missed_for_the_spelling_of_its_tool(replay, policy, named, recorded, status):
    assert replay(policy(forbid("never", named, "true")), item("") | recorded)[0] == status
