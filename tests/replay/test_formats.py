"""Each format is read alike, and what cannot be read is refused by name."""

import json

import pytest

from replay.recorded import call, calls, result, run, tool_result, use, user
from stopgo.replay import files

ACCOUNT = '{"frozen": false}'


def legacy(tool):
    return {"role": "assistant", "function_call": {"name": tool, "arguments": "{}"}}


def item(tool):
    return {"type": "function_call", "call_id": "c", "name": tool, "arguments": "{}"}


def assistant(*blocks, **fields):
    return {"role": "assistant", "content": list(blocks), **fields}


FORMATS = {
    "chat": (user("yes"), call, result(ACCOUNT)),
    "legacy": (user("yes"), legacy, {"role": "function", "name": "get_account", "content": ACCOUNT}),
    "responses": (
        {"type": "message", **user([{"type": "input_text", "text": "yes"}])},
        item,
        {"type": "function_call_output", "call_id": "c", "output": ACCOUNT},
    ),
    "anthropic": (
        user([{"type": "text", "text": "yes"}]),
        use,
        user([tool_result([{"type": "text", "text": ACCOUNT}])]),
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_calls_results_and_words_are_read(rules, name):
    yes, make, answer = FORMATS[name]
    messages = (make("close"), yes, make("get_account"), answer, make("pay"), make("close"))
    assert rules(run(*messages)) == ["confirmed", "", "", ""]


@pytest.mark.parametrize(
    "answer",
    [
        result("yes"),
        user([tool_result("yes")]),
        user([tool_result([{"type": "text", "text": "yes"}])]),
        {**result("yes"), "role": "user"},
        {"type": "function_call_output", "call_id": "c", "output": "yes", **user("yes")},
        {"role": "system", "content": "yes"},
        {"role": "assistant", "content": "yes"},
    ],
)
def test_only_the_user_speaks_for_the_user(rules, answer):
    assert rules(run(call("note"), answer, call("close"))) == ["", "confirmed"]


def test_words_beside_a_result_are_the_users(rules):
    assert rules(run(use("note"), user([tool_result("no"), {"type": "text", "text": "yes"}]), use("close"))) == ["", ""]


ONE = run(user("hi"), call("refund", amount=900))


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ONE, indent=2),
        json.dumps([ONE], indent=2),
        json.dumps(ONE["messages"]),
        "\n".join(map(json.dumps, ONE["messages"])),
        f"\r\n{json.dumps(ONE)}\r\n\r\n",
        json.dumps({**ONE, "role": "user", "score": float("nan")}),
    ],
    ids=["indented", "list", "bare", "a message a line", "blank lines", "other fields"],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_each_layout_and_encoding_is_read(judge, tmp_path, text, encoding):
    (tmp_path / "runs.json").write_bytes(text.encode(encoding))
    [line] = judge(tmp_path / "runs.json")
    assert "large" in line["rules"]


@pytest.mark.parametrize(
    "arguments",
    [
        '{"amount": 900, "amount": 1}',
        '{"amount": NaN}',
        '{"amount": -Infinity}',
        '{"amount": 1e999}',
        '{"amount": 1, "x": ' + "[" * 200 + "]" * 200 + "}",
        "[1]",
    ],
    ids=range(6),
)
def test_unreadable_arguments_deny_one_call(rules, arguments):
    inline = json.dumps(run(use("refund"), use("note"))).replace("{}", arguments, 1)
    quoted = run(calls(("refund", "c", arguments)), call("note"))
    assert rules(inline, quoted) == ["stopgo:bad-input", ""] * 2


def test_a_result_with_a_duplicate_key_is_unknown(rules):
    text = json.dumps(run(call("get_account"), result({"x": 0}), call("pay")))
    assert rules(text.replace('"x": 0', '"frozen": true, "frozen": false')) == ["", "frozen"]


@pytest.mark.parametrize(
    ("bad", "says"),
    [
        ('{"id": "r", "messages": [', "invalid JSON"),
        ('{"messages": [], "messages": []}', "appears twice"),
        ("[" * 100_000 + "]" * 100_000, "too deep"),
        ({"id": "r", "turns": []}, "`messages` must be a list"),
        (run(id=["r"]), "an id must be"),
        (run(now="03/04/2026"), "`now`"),
        (run(Principal="ada"), "name it `principal`"),
        (run({"role": "model", "parts": []}), "the role is"),
        (run({"role": "assistant", "parts": [{}]}), "`parts` is not read"),
        (run(assistant(toolCalls=[{}])), "name it `tool_calls`"),
        (run(assistant({"type": "tool-call", "toolName": "pay"})), "tool-call"),
        (run(assistant({"toolUse": {"name": "pay"}})), "a block's `type`"),
        (run({"type": "future_call", "name": "pay"}), "future_call"),
        (run(user([{"type": "TEXT", "text": "no"}])), "make it `text`"),
        (run({**call("pay"), "role": "user"}), "only the role `assistant`"),
        (run({**use("pay"), "role": "user"}), "an assistant's `tool_use`"),
        (run(assistant({"type": "tool_use", "name": "pay", "args": {}})), "has no `input`"),
        (run(call("pay"), result(id="other")), "no call awaits"),
        (run(call("pay"), result(), result()), "no call awaits"),
        (run(call("pay"), result(is_error="false")), "true or false"),
        (run(call("pay"), lookups={"c": [{"tool": "get_account"}]}), "needs a `result`"),
    ],
    ids=range(21),
)
def test_nothing_is_skipped_or_guessed(refusal, write, bad, says):
    message = refusal(write(ONE, bad))
    assert "runs.jsonl:2:" in message
    assert says in message


def test_a_folder_is_read_whole(judge, write, tmp_path):
    for name in ("a.jsonl", "B.JSON", "c.ndjson", "d.json/e.json"):
        write(ONE, name=f"all/{name}")
    write("not JSON", name="all/._a.jsonl")
    assert len(judge(tmp_path / "all")) == 4


def test_an_empty_file_or_folder_is_not_passed_over(refusal, write, tmp_path):
    (tmp_path / "none").mkdir()
    assert "no run in" in refusal(write(ONE), write(name="empty.jsonl"))
    assert "no run in" in refusal(write(ONE), tmp_path / "none")
    assert "cannot be read" in refusal(write(ONE), tmp_path / "missing.jsonl")


@pytest.mark.parametrize("indent", [None, 2])
def test_a_run_over_the_size_limit_is_refused(refusal, write, monkeypatch, indent):
    monkeypatch.setattr(files, "MAX_RUN_BYTES", 1000)
    assert "over the limit" in refusal(write(json.dumps(run(user("x" * 1000)), indent=indent)))


def test_a_long_run_name_is_refused(refusal, write):
    assert "1 to 256" in refusal(write(run(id="x" * 257)))
