"""`stopgo diff`: each kind of change to a policy gets the right status, with an example that replays."""

import json
import subprocess
from itertools import count

import pytest

from stopgo.cli import main
from support import BASELINE, forbid, json_lines, schema, stopgo, write_policy

REFUND = schema(["amount"], amount="integer", note="string", kind={"enum": ["cash", "card"]}, free={})
TOOLS = {"refund": REFUND, "mail": schema(to="string")}
LEAD = '[principals.agent]\n[principals.lead]\nroles = ["finance"]\n'
ACTIONS = """
@action
class Pay:
    amount: int

@route("refund")
def pay(amount: int) -> Pay:
    return Pay(amount)
"""


def cap(limit, notes="", name="cap"):
    return forbid(name, "refund", f"context.input.amount > {limit}", notes)


@pytest.fixture
def diff(tmp_path, capsys):
    """Runs `stopgo diff` in this process, since there are many cases. The tests on git start a real process."""
    numbers = count()

    def folder(given):
        given = {"rules": given} if isinstance(given, str) else dict(given)
        files = given.pop("files", {})
        path = write_policy(tmp_path / str(next(numbers)), **{"tools": TOOLS, **given})
        for name, text in files.items():
            (path / name).parent.mkdir(exist_ok=True)
            (path / name).write_text(text)
        return str(path)

    def run(old, new, *flags):
        code = main(["diff", folder(old), folder(new), *(flags if "--markdown" in flags else ("--json", *flags))])
        run.text, errors = capsys.readouterr()
        if "--markdown" in flags:
            return code
        assert code < 2, errors
        *run.lines, last = map(json.loads, run.text.splitlines())
        run.looser, run.tighter = ([x for x in run.lines if x.get("example") == way] for way in ("looser", "tighter"))
        assert code == (last["status"] in ("looser", "not proved"))
        return last["status"]

    return run


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        (cap(5), "// why\n" + forbid("x", "refund", "!(context.input.amount < 6)", '@advice("Ask.")'), "equivalent"),
        (cap(5), cap(5) + cap(1, "@observe", "seen") + cap(9, "@defer", "beaten"), "equivalent"),
        (cap(5), cap(4), "tighter"),
        (cap(5), forbid("all", "refund", "true"), "tighter"),
        (cap(5, "@defer"), cap(5), "tighter"),
        (cap(5), cap(6), "looser"),
        (cap(5), cap(5, "@defer"), "looser"),
        (cap(5), cap(5, "@observe"), "looser"),
        (cap(5), cap(6) + forbid("m", "mail", "true"), "looser"),
        (cap(5, '@defer("a")'), cap(5, '@defer("b")'), "not proved"),
        (cap(5, '@defer("a")'), cap(5, '@defer("a")') + cap(9, '@defer("b")', "more"), "tighter"),
    ],
)
def test_verdicts_are_ordered(diff, old, new, status):
    assert diff(old, new) == status


def test_each_rule_that_no_longer_stops_a_call_has_an_example(diff):
    old = cap(5) + forbid("low", "refund", "context.input.amount < 0") + forbid("m", "mail", 'context.input.to == "x"')
    assert diff(old, cap(9, "@defer")) == "looser"
    assert {rule for each in diff.looser for rule in each["before"]["rules"]} == {"cap", "low", "m"}
    assert diff(cap(5), cap(6)) == "looser" and diff.looser[0]["call"]["input"]["amount"] == 6


@pytest.mark.slow
def test_absent_values_and_types_that_only_the_rules_give(diff):
    note, free = 'context.input.note == "x"', "context.input.free"
    assert diff(forbid("r", "refund", note), forbid("r", "refund", f"context.input has note && {note}")) == "looser"
    assert "note" not in diff.looser[0]["call"]["input"]
    assert diff("", forbid("r", "refund", f"{free} > 1")) == "tighter"
    assert diff(forbid("r", "refund", f"{free} > 1"), "") == "looser"
    assert diff(forbid("r", "refund", f"{free} > 1"), forbid("r", "refund", f'{free} like "*a"')) == "looser"
    never = forbid("r", "refund", f"context.input has free && {free} > 1 && {free} < 0")
    assert diff(never, "") == "looser" and diff.looser[0]["before"]["rules"] == ["stopgo:rule-error"]


@pytest.mark.slow
def test_principals_roles_and_the_task(diff):
    exempt = cap(5).replace("};", '} unless { principal in Role::"finance" };')
    old = {"rules": exempt, "toml": LEAD}
    assert diff(old, {**old, "toml": LEAD.replace("agent]", 'agent]\nroles = ["finance"]')}) == "looser"
    assert diff(old, {**old, "toml": LEAD + "[principals.new]"}) == "looser"
    assert {each["call"]["principal"] for each in diff.looser} == {"new"}
    assert diff({"toml": LEAD}, "") == "looser" and diff("", {"toml": LEAD}) == "tighter"
    task = {"rules": cap("context.task.most"), "toml": '[task]\nmost = "integer"'}
    assert diff("", task) == "tighter" and diff(task, "") == "looser" and diff(cap(5), task) == "looser"


@pytest.mark.slow
def test_tools_added_removed_changed_and_unlisted(diff):
    fewer = {"tools": {"mail": TOOLS["mail"]}}
    assert diff(fewer, "") == "looser" and diff("", fewer) == "tighter"
    assert diff(cap(5), fewer) == "looser" and diff.looser[0]["by_hook"]

    listed = BASELINE.replace("action,", 'action in [Action::"refund", Action::"mail"],')
    assert diff({"rules": listed, "baseline": False}, "") == "looser"
    assert "any other tool" in {each["call"]["tool"] for each in diff.looser}


@pytest.mark.slow
def test_a_wider_enum_is_looser_only_if_the_policy_reads_the_argument(diff):
    wider = {**REFUND, "properties": {**REFUND["properties"], "kind": {"enum": ["cash", "card", "gold"]}}}
    tools = {**TOOLS, "refund": wider}
    # The gate took `gold` before too. What is left to read is that the lock accepts another definition.
    assert diff(cap(5), {"rules": cap(5), "tools": tools}) == "not proved"
    assert [line["text"] for line in diff.lines] == ["In stopgo.lock, the definition of `refund` has changed."]

    no_cash = forbid("no-cash", "refund", 'context.input.kind == "cash"')
    assert diff(no_cash, {"rules": no_cash, "tools": tools}) == "looser"
    assert diff.looser[0]["call"]["input"]["kind"] == "gold"
    assert diff.looser[0]["before"]["rules"] == ["stopgo:bad-input"]
    assert diff({"rules": no_cash, "tools": tools}, no_cash) == "not proved" and not diff.looser


@pytest.mark.parametrize(
    "never",
    [
        'context.input has kind && context.input.kind != "cash" && context.input.kind != "card"',
        "context.input.amount > 1 && context.input.amount < 0",
        "context.input has note && !(context.input has note)",
    ],
)
@pytest.mark.slow
def test_a_rule_that_never_fires_still_holds_its_argument_to_the_schema(diff, never):
    rule = forbid("never", "refund", never)
    assert diff(rule, "") == "looser" and diff.looser[0]["before"]["rules"] == ["stopgo:bad-input"]
    assert diff("", rule) == "tighter"
    assert diff(rule, rule + forbid("again", "refund", f"({never}) && true")) == "equivalent"


def test_a_closed_schema_binds_once_any_argument_is_read(diff):
    tools = {"t": {**schema(free={}), "additionalProperties": False}}
    rule = forbid("never", "t", "context.input has free && !(context.input has free)")
    assert diff({"rules": rule, "tools": tools}, {"tools": tools}) == "looser"
    assert "unlisted" in diff.looser[0]["call"]["input"]


def test_a_tool_list_stands_in_for_the_lock(diff, tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps([{"name": "refund", "inputSchema": REFUND}]))
    old, new = ({"rules": rules, "tools": None} for rules in (cap(5), cap(5) + cap(7, "", "more")))
    assert diff(old, new, "--tools", str(tmp_path / "tools.json")) == "equivalent" and not diff.lines
    assert diff(old, new) == "equivalent" and "types are taken from the rules" in diff.text


@pytest.mark.slow
def test_actions_duties_and_results(diff):
    old, new = ({"rules": forbid("p", "Pay", f"context.amount > {n}"), "actions": ACTIONS} for n in (5, 6))
    assert diff(old, new) == "looser" and diff.looser[0]["call"]["facts"] == {"amount": 6}
    moved = {"rules": cap(5), "actions": ACTIONS}
    assert diff(moved, old) == "not proved"
    held = {"rules": forbid("p", "Pay", "context.amount != 77"), "actions": ACTIONS}
    assert diff(held, {**held, "rules": held["rules"] + cap(100)}) == "tighter" and diff.tighter[0]["alone"]
    duty = forbid("d", "Finish", "!context.edited.isEmpty()")
    assert diff(duty, "") == "looser" and diff("", duty) == "tighter"
    both, one, whole = (
        forbid("r", "ToolResult", 'context.detected.contains("card")', notes)
        for notes in ('@redact("card secret")', '@redact("card")', "")
    )
    assert diff(both, one) == "looser" and diff.looser[0]["after"]["verdict"] == "redact card"
    assert (diff(one, both), diff(whole, both), diff(both, whole)) == ("tighter", "looser", "tighter")
    assert diff(one, "") == "looser"


def test_what_cannot_be_decided_is_never_equivalent_or_tighter(diff):
    odd = forbid("odd", "refund", 'ip("10.0.0.1").isLoopback()')
    assert diff(odd, odd.replace("10.0", "10.1")) == "not proved"
    assert diff(odd + cap(5), odd + cap(4)) == "tighter"


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ("[brake]\nmax_calls = 5", "# why\n[brake]\nmax_calls=5", "equivalent"),
        ("[brake]\nmax_calls = 5", "[brake]\nmax_calls = 4", "tighter"),
        ("[brake]\nmax_calls = 5", "", "not proved"),
        ("", '[report]\nclaims = "require"', "tighter"),
        ('[report]\nclaims = "require"', "", "not proved"),
        ('[reviewers.a]\nmembers = ["x", "y"]', '[reviewers.a]\nmembers = ["y", "x"]\nquorum = 2', "tighter"),
        ('[reviewers.a]\nmembers = ["x"]', '[reviewers.a]\nmembers = ["x", "y"]', "not proved"),
        ('[reviewers.a]\nmembers = ["x"]', "[reviewers.a]", "not proved"),
        ("", '[sandbox]\nwrite = ["/srv"]', "not proved"),
        ("", '[sandbox]\nenv = { KEY = "hunter2" }', "not proved"),
        ("", "[tools.mail]\ntrusted = true", "not proved"),
    ],
)
def test_a_changed_setting_is_tighter_only_if_that_is_certain(diff, old, new, status):
    assert diff({"toml": old}, {"toml": new}) == status
    assert ("stopgo.toml" in diff.text) == (status != "equivalent") and "hunter2" not in diff.text


def test_python_its_data_and_invariants(diff):
    old = {"actions": ACTIONS, "files": {"limits.csv": "5", "invariants/a.cedar": cap(9, "", "large")}}
    worded = ACTIONS.replace("    return", '    """Why."""\n    # How.\n    return')
    assert diff(old, {**old, "actions": worded, "files": {**old["files"], "tests/a.toml": ""}}) == "equivalent"
    assert diff(old, {**old, "actions": ACTIONS.replace("Pay(amount)", "Pay(0)")}) == "not proved"
    assert diff(old, {**old, "files": {**old["files"], "limits.csv": "6"}}) == "not proved"
    assert diff(old, {**old, "files": {"limits.csv": "5"}}) == "equivalent" and "`large` was removed" in diff.text


def test_recorded_runs_show_what_changed_python_lets_through(diff, tmp_path):
    calls = [{"id": f"c{n}", "function": {"name": "refund", "arguments": json.dumps({"amount": n})}} for n in (1, 7, 8)]
    (tmp_path / "run.json").write_text(json.dumps([{"role": "assistant", "tool_calls": calls}]))
    old = {"rules": forbid("p", "Pay", "context.amount > 5"), "actions": ACTIONS}
    new = {**old, "actions": ACTIONS.replace("Pay(amount)", "Pay(0)")}
    assert diff(old, new, "--runs", str(tmp_path / "run.json")) == "looser"
    assert [(x["calls"], x["call"], x["rules"]) for x in diff.lines if "recorded" in x] == [(2, "c7", ["p"])]


def test_markdown_keeps_text_as_text(diff):
    assert diff(forbid("```<b>@all", "mail", 'context.input.to == "\\n````\\n# x"'), "", "--markdown") == 1
    before, inside, after = diff.text.split("\n`````")
    assert before.startswith("## Policy change: looser") and "```<b>@all" in inside and "@all" not in before + after


@pytest.mark.slow
def test_git_revisions_with_links(tmp_path):
    def git(*words):
        who = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
        subprocess.run(["git", *who, *words], cwd=tmp_path, check=True, capture_output=True)

    def run(*arguments):
        return stopgo("diff", *arguments, "--json", cwd=tmp_path)

    folder = write_policy(tmp_path / "policy", tools=TOOLS)
    (folder / "rules/cap.cedar").symlink_to("../../shared.cedar")
    git("init", "-b", "main")
    for limit in (5, 6):
        (tmp_path / "shared.cedar").write_text(cap(limit))
        git("add", ".")
        git("commit", "-m", "cap")
    assert json_lines(run("HEAD~", "HEAD", "--policy", "policy"))[-1]["status"] == "looser"
    assert json_lines(run("policy", "HEAD~:policy"))[-1]["status"] == "tighter"
    assert "no revision `nope`" in run("nope:policy", "policy").stderr
    (folder / "rules/out.cedar").symlink_to("../../../outside.cedar")
    git("add", ".")
    git("commit", "-m", "link")
    done = run("HEAD:policy", "HEAD~:policy")
    assert done.returncode == 2 and "rules/out.cedar" in done.stderr
    write_policy(tmp_path / "main")
    assert "both a folder and a git revision" in run("main", "HEAD~", "--policy", "policy").stderr


def test_prove_refuses_an_invariant_that_it_would_not_read(tmp_path):
    folder = write_policy(tmp_path, tools=TOOLS)
    (folder / "invariants").mkdir()
    (folder / "invariants/large.txt").write_text(cap(9))
    done = stopgo("prove", "--policy", folder)
    assert done.returncode == 2 and "invariants/large.txt" in done.stderr
