"""History, lookups and the clock come from the recording."""

import pytest

from replay.recorded import call, calls, result, run, tool_result, use, user

OPEN, FROZEN = '{"frozen": false}', '{"frozen": true}'


def refund(amount, **fields):
    return run(call("refund", amount=amount), result(), **fields)


def test_a_call_that_is_denied_now_but_ran_counts(rules):
    assert rules(refund(900), refund(200)) == ["large", "daily"]


@pytest.mark.parametrize(
    ("ending", "second"),
    [([], "daily"), ([result("Error: timeout")], "daily"), ([user([tool_result("no", is_error=True)])], "")],
)
def test_only_a_known_failure_frees_a_ceiling(rules, ending, second):
    assert rules(run(use("refund", amount=700), *ending, use("refund", amount=700))) == ["", second]


@pytest.mark.parametrize(
    ("ending", "ship"), [([], "verified"), ([result("", error="x")], "verified"), ([result()], "")]
)
def test_only_a_success_meets_a_prerequisite(rules, ending, ship):
    assert rules(run(call("verify"), *ending, call("ship"))) == ["", ship]


def test_parallel_calls_share_a_ceiling_and_see_no_results(rules):
    turn = calls(*(("refund", id, {"amount": 700}) for id in "ab"), ("verify", "v", {}), ("ship", "s", {}))
    assert rules(run(turn, *(result(id=id) for id in "svba"), call("ship"))) == ["", "daily", "", "verified", ""]


@pytest.mark.parametrize("id", ["same", None, ""])
def test_parallel_calls_with_one_id_are_answered_in_order(rules, id):
    turn = calls(("get_account", id, {"id": "A"}), ("get_account", id, {"id": "B"}))
    assert rules(run(turn, result(FROZEN, id), result(OPEN, id), call("pay")))[-1] == "frozen"
    assert rules(run(turn, result(OPEN, id), result(FROZEN, id), call("pay")))[-1] == ""


def test_a_reused_id_does_not_answer_an_older_call(rules):
    assert rules(run(call("verify"), call("note"), result(), call("ship")))[-1] == "verified"


def test_runs_with_one_id_keep_their_histories_apart(judge, write):
    ship = call("ship")
    lines = judge(write(run(call("verify"), result()), run(ship), run(ship, id="r#2"), run(ship), run(ship, id=None)))
    assert [line["run"] for line in lines] == ["r", "r#2", "r#2#2", "r#3", "runs-5"]
    assert [line["verdict"] for line in lines[1:]] == ["deny"] * 4


@pytest.mark.parametrize("step", [1, -1])
def test_ceilings_span_runs_and_files_in_the_order_of_time(judge, write, step):
    times = {"early": "2026-03-16T12:00:00+05:00", "late": "2026-03-16T11:00:00Z", "next": "2026-03-17"}
    runs = [refund(700, id=name, now=now) for name, now in times.items()][::step]
    for paths in ([write(*runs)], [write(each, name=f"{each['id']}.json") for each in runs]):
        assert {line["run"]: line["rules"] for line in judge(*paths)} == {"early": [], "late": ["daily"], "next": []}


def test_no_now_is_an_unknown_clock(judge, write):
    [line] = judge(write(refund(1, now=None)))
    assert line["rules"] == ["daily"]
    assert line["reasons"][0]["unknown"]


READ = (call("get_account"), result(OPEN))


def answered(**answer):
    return {"p": [{"tool": "get_account", "arguments": {"id": "A"}, **answer}]}


@pytest.mark.parametrize(
    ("before", "lookups", "expected"),
    [
        ((), answered(result={"frozen": False}), "permit"),
        ((), answered(result=OPEN, error=None), "permit"),
        ((), answered(error="not found"), "permit"),
        (READ, answered(result=FROZEN), "deny"),
        (READ, answered(error="down"), "unknown"),
        ((), {"other": answered(result=OPEN)["p"]}, "unknown"),
        (READ, {}, "permit"),
        ((*READ, call("get_account"), result(FROZEN)), {}, "deny"),
        ((*READ, call("note"), result()), {}, "unknown"),
        ((*READ, call("note")), {}, "unknown"),
        ((calls(("note", "n", {}), ("get_account", "c", {})), result(OPEN), result(id="n")), {}, "unknown"),
        ((calls(("get_account", "c", {"id": "B"})), result(OPEN)), {}, "unknown"),
        ((calls(("get_account", "c", '{"id": "B", "id": "C"}')), result(OPEN)), {}, "unknown"),
        ((call("get_account"),), {}, "unknown"),
    ],
)
def test_a_lookup_is_answered_only_from_what_the_recording_shows(judge, write, before, lookups, expected):
    line = judge(write(run(*before, call("pay", "p"), lookups=lookups)))[-1]
    assert line["rules"] in ([], ["frozen"])
    assert ("unknown" if any(reason["unknown"] for reason in line["reasons"]) else line["verdict"]) == expected


def test_a_lookup_is_not_answered_from_another_run(rules):
    assert rules(run(*READ), run(call("pay"))) == ["", "frozen"]


def test_a_runs_principal_and_task_beat_the_flags(policy, judge, write):
    policy(
        '@id("mine") forbid (principal == Principal::"ada", action, resource) when { context.task.n > 1 };',
        toml='[task]\nn = "integer"',
        actions="",
    )
    path = write(run(call("pay")), run(call("pay"), principal="bob"), run(call("pay"), task={"n": 1, "other": 2}))
    assert [line["rules"] for line in judge(path, "--principal", "ada", "--task", "n=2")] == [["mine"], [], []]
