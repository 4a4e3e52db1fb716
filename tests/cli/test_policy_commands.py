"""`stopgo check`, `test` and `accept`."""

import pytest

from stopgo.authoring.tool_discovery import FoundTools
from stopgo.policy.config import Config
from stopgo.policy.tools import tool_from
from support import forbid, json_lines, schema, stopgo

TOOLS = {"refund": schema(["amount"], amount="number", days="integer")}
LARGE = forbid("large", "refund", 'context.input.amount.greaterThan(decimal("500.00"))')
EXAMPLE = '[[test]]\nname = "big"\ntool = "refund"\narguments = { amount = 900 }\nexpect = "deny"\n'


def test_an_error_gives_its_place_and_fix(policy, tmp_path):
    policy("\n" + forbid("large", "refund", "context.input.amount > 500"), tools=TOOLS)
    done = stopgo("check", "--policy", "policy", cwd=tmp_path)
    assert done.returncode == 1
    assert done.stdout.startswith("policy/rules/main.cedar:2: error:")
    assert "greaterThan(decimal(" in done.stdout


@pytest.mark.parametrize("command", ["check", "test", "accept"])
@pytest.mark.parametrize(
    ("toml", "says"),
    [
        ("\n[brake]\nmax_call = 1", "Did you mean `max_calls`"),
        ("\n[brake]\nmax_calls = 0", "brake.max_calls"),
        ('\n[task]\nx = "text"', "Use one of"),
        ("\n\ntimezone = Europe/London", "not valid TOML"),
        ('\n\ntimezone =\u00a0"UTC"', "no-break space"),
        ("\n\ntimezone = \u201cUTC\u201d", "quotation mark"),
        ("\n\n```toml", "Markdown fence"),
        ('\n\nfacts_timeout = "5"', "without quotes"),
    ],
)
def test_a_bad_setting_is_a_finding_with_a_line(cli, policy, command, toml, says):
    done = cli(command, "--policy", policy(toml=toml), "--json")
    [line] = json_lines(done)
    assert (done.returncode, line["file"], line["line"], says in line["message"]) == (1, "stopgo.toml", 3, True)


@pytest.mark.parametrize(
    ("rules", "level"),
    [("", "unguarded"), (forbid("late", "refund", "context.input has days && context.input.days > 5"), "warning")],
)
def test_strict_makes_findings(cli, policy, rules, level):
    folder = policy(rules, tools=TOOLS)
    done = cli("check", "--policy", folder, "--json")
    assert (done.returncode, [line["level"] for line in json_lines(done)]) == (0, [level, "summary"])
    assert cli("check", "--policy", folder).stdout.startswith("The policy loads")
    strict = cli("check", "--policy", folder, "--strict")
    assert strict.returncode == 1 and strict.stdout.startswith("The check failed, with 1 problem.")


def test_a_writing_tool_is_listed_only_if_a_rule_may_permit_it(cli, policy):
    refunds = '@id("refunds") permit (principal, action == Action::"refund", resource);'
    folder = policy(refunds, tools={**TOOLS, "close": schema()}, baseline=False)
    lines = json_lines(cli("check", "--policy", folder, "--json"))
    assert [line["tool"] for line in lines if line["level"] == "unguarded"] == ["refund"]


def test_check_prints_the_cedar_schema(cli, policy):
    folder = policy(LARGE, tools=TOOLS)
    assert '"refund"' in cli("check", "--policy", folder, "--schema").stdout
    assert len(json_lines(cli("check", "--policy", folder, "--schema", "--json"))) == 1


def test_drift_is_a_finding_until_accepted(cli, policy, tools_file):
    folder = policy(LARGE, tools={**TOOLS, "old": schema()})
    flags = ("--policy", folder, "--tools", tools_file({"refund": schema(amount="number"), "new\x1b": schema()}))
    before = (folder / "stopgo.lock").read_text()
    done = cli("check", *flags)
    assert (done.returncode, done.stdout.count("stopgo accept")) == (1, 3)
    done = cli("accept", *flags, "--dry-run", "--json")
    assert [line["change"] for line in json_lines(done)] == ["new", "removed", "changed"]
    assert (done.returncode, (folder / "stopgo.lock").read_text()) == (1, before)
    done = stopgo("accept", *flags)
    assert (done.returncode, "\x1b" in done.stdout) == (0, False)
    assert cli("check", *flags).returncode == cli("accept", *flags, "--dry-run").returncode == 0


def test_tools_that_break_the_rules_are_not_accepted(cli, policy, tools_file):
    folder = policy(LARGE, tools=TOOLS)
    before = (folder / "stopgo.lock").read_text()
    assert cli("accept", "--policy", folder, "--tools", tools_file({"refund": schema(sum="number")})).returncode == 1
    assert (folder / "stopgo.lock").read_text() == before


def test_a_server_that_lists_nothing_keeps_no_tools():
    assert FoundTools(asked={"default"}).over({"pay": tool_from({})}, Config()) == {}


def test_two_files_must_agree(cli, policy, tools_file):
    other = tools_file({"refund": schema()}, "other.json")
    assert "given twice" in cli("accept", "--policy", policy(), "--tools", tools_file(TOOLS), "--tools", other).stderr


def test_accept_from_a_gate(policy, tmp_path):
    folder = policy(LARGE)
    (tmp_path / "app.py").write_text(
        "import stopgo\nprint('hello')\ngate = stopgo.Gate()\n@gate.guard\ndef refund(amount: float): ...\n"
        "if __name__ == '__main__':\n    raise SystemExit(9)\n"
    )
    done = stopgo("accept", "--tools", "app.py:gate", "--json", cwd=tmp_path, env={"STOPGO_POLICY": str(folder)})
    assert [(line["tool"], line["change"]) for line in json_lines(done)] == [("refund", "new")]
    assert '"amount"' in (folder / "stopgo.lock").read_text()


@pytest.mark.parametrize(
    ("code", "suffix", "says"),
    [("", "", "app.py:gate"), ("", ":gate", "no Gate named"), ("raise SystemExit(0)", ":gate", "could not be run")],
)
def test_a_script_without_a_gate_is_an_error(cli, policy, tmp_path, monkeypatch, code, suffix, says):
    monkeypatch.syspath_prepend(tmp_path)  # So that the path is restored.
    (tmp_path / "app.py").write_text(code)
    done = cli("accept", "--policy", policy(), "--tools", f"{tmp_path}/app.py{suffix}")
    assert (done.returncode, says in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("second", "says"),
    [
        (EXAMPLE, None),
        (EXAMPLE.replace("900", "9"), ":6: big: expected deny, got permit"),
        (EXAMPLE + 'rules = ["other"]', "by other, got deny by large"),
        (EXAMPLE + 'observed = ["other"]', "expected observed"),
        (EXAMPLE.replace("refund", "refnd"), "Did you mean `refund`"),
        (EXAMPLE.replace("deny", "block"), ":10: error:"),
        (EXAMPLE + 'earlier = [{ tool = "refnd", result = 1 }]', "Did you mean `refund`"),
        (EXAMPLE + 'earlier = [{ tool = "refund", result = nan }]', "not a finite number"),
        (EXAMPLE + 'earlier = [{ tool = "refund", result = 1, error = "x" }]', "not both"),
        (EXAMPLE + '[test.lookup]\ntool = "refund"', "Write [[test.lookup]]"),
    ],
    ids=range(10),
)
def test_a_failing_example_says_why(cli, policy, second, says):
    folder = policy(LARGE, tools=TOOLS)
    (folder / "tests").mkdir()
    (folder / "tests/a.toml").write_text(EXAMPLE + second)
    done = cli("test", "--policy", folder)
    assert done.returncode == bool(says)
    assert (says or "2 passed, 0 failed") in done.stdout
    assert json_lines(cli("test", "--policy", folder, "--json"))


def test_an_empty_file_of_examples_is_a_finding(cli, policy):
    (policy() / "tests").mkdir()
    (policy() / "tests/a.toml").touch()
    done = cli("test", "--policy", policy())
    assert (done.returncode, "is empty" in done.stdout) == (1, True)
