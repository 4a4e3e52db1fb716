"""`stopgo init`."""

import json
import re

import pytest

from support import SHARED, STOPGO, json_lines, schema, stopgo

REAL_TOOLS = SHARED / "data/handbook/tools.json"


def uncomment(folder):
    path = folder / "rules/tools.cedar"
    path.write_text(re.sub(r"(?m)^// (?=@|forbid|when)", "", path.read_text()))


def summary(cli, folder):
    done = cli("check", "--policy", folder, "--json")
    assert done.returncode == 0, done.stdout
    return json_lines(done)[-1]


def test_a_blank_policy_loads(cli, tmp_path):
    assert stopgo("init", "new", cwd=tmp_path).returncode == 0
    assert summary(cli, tmp_path / "new")["rules"] == 1
    assert "no examples" in cli("test", "--policy", tmp_path / "new").stdout


@pytest.mark.slow
def test_the_example_passes_its_tests_also_with_more_tools(cli, tmp_path, tools_file):
    for name, more in (("a", []), ("b", ["--tools", tools_file({"extra": schema()})])):
        assert cli("init", tmp_path / name, "--pack", "example", *more).returncode == 0
        done = cli("test", "--policy", tmp_path / name)
        assert (done.returncode, done.stdout[-9:]) == (0, "0 failed\n")
    assert cli("check", "--policy", tmp_path / "a", "--strict").returncode == 0


@pytest.mark.slow
def test_a_policy_starts_from_a_servers_tools(cli, tmp_path):
    done = stopgo("init", "new", "--json", "--", *STOPGO, "demo", "--server", "finance", cwd=tmp_path)
    assert "pay_expense" in json_lines(done)[0]["tools"]
    uncomment(tmp_path / "new")
    assert summary(cli, tmp_path / "new")["rules"] > 1


def test_sketches_load_whatever_the_names(cli, tmp_path, tools_file):
    names = ["amount", "reply-to", "if", "in", "größe", 'a"b\\', "a\nb", "x" * 90 + "-"]
    tools = {f"t{name}": schema(**{name: "number"}) for name in names} | {"bare": schema(), "n": schema(n="integer")}
    cli("init", tmp_path / "new", "--tools", tools_file(tools))
    assert summary(cli, tmp_path / "new")["rules"] == 1
    uncomment(tmp_path / "new")
    assert summary(cli, tmp_path / "new")["rules"] == 1 + len(tools)


@pytest.mark.skipif(not REAL_TOOLS.exists(), reason=f"needs {REAL_TOOLS}")
def test_the_sketches_for_82_real_tools_load(cli, tmp_path):
    cli("init", tmp_path / "new", "--tools", REAL_TOOLS)
    uncomment(tmp_path / "new")
    found = summary(cli, tmp_path / "new")
    assert (found["tools"], found["rules"]) == (82, 72)


@pytest.mark.parametrize("name", ["stopgo.toml", "stopgo.lock", "rules/baseline.cedar", "rules/tools.cedar"])
def test_nothing_is_overwritten(cli, tmp_path, tools_file, name):
    mine = tmp_path / "new" / name
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    done = cli("init", tmp_path / "new", "--tools", tools_file({"pay": schema()}))
    assert (done.returncode, mine.read_text()) == (2, "mine")
    assert [path for path in (tmp_path / "new").rglob("*") if path.is_file()] == [mine]


@pytest.mark.parametrize(
    "entry",
    [
        {"type": "function", "function": {"name": "pay", "parameters": schema(n="integer")}},
        {"type": "function", "name": "pay", "parameters": schema(n="integer")},
        {"name": "pay", "input_schema": schema(n="integer")},
    ],
)
def test_openais_and_anthropics_forms_of_a_tool_are_read(cli, tmp_path, entry):
    (tmp_path / "tools.json").write_text(json.dumps([entry]), encoding="utf-16")
    cli("init", tmp_path / "new", "--tools", tmp_path / "tools.json")
    assert "context.input.n > 500" in (tmp_path / "new/rules/tools.cedar").read_text()


@pytest.mark.parametrize(
    ("tools", "says"),
    [
        ([], "has no tools"),
        ({"pay": {}}, "no list of tools"),
        ([{"name": "a"}, {"name": "a"}], "an earlier tool"),
        ([{"name": "a", "InputSchema": {}}], "Name its schema"),
        ([{"name": "a", "parameters": "{}"}], "not an object"),
        ([{"name": "a", "parameters": {}, "inputSchema": schema()}], "two schemas"),
    ],
)
def test_a_bad_tools_file_makes_no_folder(cli, tmp_path, tools, says):
    (tmp_path / "tools.json").write_text(json.dumps(tools))
    done = cli("init", tmp_path / "new", "--tools", tmp_path / "tools.json")
    assert (done.returncode, says in done.stderr, (tmp_path / "new").exists()) == (2, True, False)
