"""A run's scope: how it is written, what it bounds, and that nothing widens it."""

import json
from contextlib import ExitStack, closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stopgo import Gate, StopgoError
from stopgo.core.scope import scopes_from_mapping, scopes_from_text
from stopgo.hosts.library import engine_of
from stopgo.ledger.receipts.erase import erase
from support import forbid, json_lines, schema, stopgo

OUT = ["stopgo:scope"]
TOOLS = {name: schema() for name in ("pay", "pay_early", "close", "batch")}
TOOLS |= {"save": schema(name="string"), "show": schema(name="string"), "share": schema(to="string")}
SETTINGS = """
    [tools]
    save = { file = "name" }
    show = { file = "name", read_only = true }
    share = { destination = ["to"] }
    [directory]
    inside = ["corp.test"]
"""
BATCH = """
    @route("batch")
    def batch(call) -> Call:
        return Call(call.arguments["tool"], call.arguments.get("with", {}))
"""


@pytest.fixture
def open_gate(policy, tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    with ExitStack() as stack:

        def open_gate(rules="", toml=SETTINGS, **options):
            return stack.enter_context(closing(Gate(policy(rules, toml=toml, actions=BATCH, tools=TOOLS), **options)))

        yield open_gate


def rules(run, tool, /, **arguments):
    return run.decide(tool, arguments).rules


NAMES = st.lists(st.text("abc*/=#@.", min_size=1, max_size=5), min_size=1, max_size=3)


@given(st.dictionaries(st.sampled_from(["tools", "files", "recipients", "records.a", "records.b"]), NAMES))
def test_items_json_and_a_mapping_give_the_same_scope_in_any_order(parts):
    items = [f"{part}={name}" for part, names in parts.items() for name in names]
    assert scopes_from_text(items[::-1]) == scopes_from_text([json.dumps(parts)]) == scopes_from_mapping(parts)


@given(st.text() | st.text('{}[]":,=toolsrecd.1'))
def test_any_text_narrows_something_or_is_refused(text):
    try:
        assert scopes_from_text([text]) or json.loads(text) == {}
    except StopgoError as error:
        assert "scope" in str(error)


@pytest.mark.parametrize("item", ["", "tools=", "tool=pay", "records=A", '{"tools": null}', '{"erased": true}'])
def test_a_half_written_scope_is_refused(item):
    with pytest.raises(StopgoError):
        scopes_from_text([item])


def test_tools_and_the_calls_that_they_wrap_are_bounded(open_gate, store):
    run = open_gate().run(scope={"tools": ["pay*", "batch"]})
    assert (rules(run, "pay_early"), rules(run, "batch", tool="pay")) == ([], [])
    assert rules(run, "batch", tool="close") == OUT
    said = "The tool `close` is outside this run's scope, which has tools `batch`, `pay*`."
    assert said in run.decide("close", {}).message


def test_an_empty_list_allows_nothing_and_an_empty_scope_narrows_nothing(open_gate):
    gate = open_gate()
    assert (rules(gate.run(scope={"tools": []}), "pay"), rules(gate.run(scope={}), "pay")) == (OUT, [])


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("save", {"name": "out/deep/a.txt"}, []),
        ("save", {"name": "docs/a.md"}, []),
        ("save", {"name": "outer.txt"}, OUT),
        ("save", {"name": "out/../a.txt"}, OUT),
        ("save", {"name": "../a.md"}, OUT),
        ("save", {"name": "out/link"}, OUT),
        ("save", {}, OUT),
        ("show", {"name": "a.txt"}, []),
        ("batch", {"tool": "save", "with": {"name": "a.txt"}}, OUT),
        ("Write", {"file_path": "a.md", "content": ""}, []),
        ("Write", {"file_path": "a.py", "content": ""}, OUT),
        ("Bash", {"command": "cat a.py > out/copy 2>/dev/null; rm out/*.tmp; mkdir -p logs; touch logs/a/b"}, []),
        ("Bash", {"command": "mv a.py out/"}, OUT),
        ("Bash", {"command": "rm -r logs"}, OUT),
        ("Bash", {"command": "touch out/$NAME"}, OUT),
        ("Bash", {"command": "$PROGRAM"}, OUT),
    ],
)
def test_files_bound_what_is_written(open_gate, tmp_path, tool, arguments, expected):
    (tmp_path / "work/out").mkdir()
    (tmp_path / "work/out/link").symlink_to("../secret")
    assert rules(open_gate().run(scope={"files": ["out/", "*.md", "logs/a/*"]}), tool, **arguments) == expected


def test_files_start_from_the_folder_in_which_the_run_began(open_gate, tmp_path, monkeypatch):
    gate = open_gate()
    gate.run("parent", scope={"files": "a.txt"})
    monkeypatch.chdir(tmp_path)
    for run in (gate.run("parent"), gate.run(parent="parent")):
        assert (rules(run, "save", name="a.txt"), rules(run, "save", name="work/a.txt")) == (OUT, [])


@pytest.mark.parametrize(
    ("names", "to", "expected"),
    [
        ("inside", "Ida <ida@corp.test>", []),
        ("inside", "ida@corp.test, x@else.test", OUT),
        ("inside", "https://corp.test/page", []),
        ("inside", "https://else.test/?a@corp.test", OUT),
        ("*@corp.test", "https://else.test/?a@corp.test", OUT),
        (["inside", "not:ceo@corp.test"], "ida@corp.test", []),
        (["inside", "not:ceo@corp.test"], "ceo@corp.test", OUT),
        (["*", "not:outside"], "https://else.test/", OUT),
        ("#ops", "#ops", []),
        ("#ops", "#all", OUT),
        ("DE02120300", "DE02120300", []),
        ("inside", "", OUT),
    ],
)
def test_recipients_bound_a_destination(open_gate, names, to, expected):
    assert rules(open_gate().run(scope={"recipients": names}), "share", to=to) == expected


def test_what_the_policy_cannot_see_is_refused_at_the_start_and_denied_after_an_edit(open_gate):
    open_gate().run("r", scope={"recipients": "inside"})
    blind = open_gate(toml='[records.bill]\ntable = "bills.csv"\nkey = "Id"\noptional = true')
    assert rules(blind.run("r"), "share", to="x@else.test") == OUT
    for scope in ({"recipients": "inside"}, {"files": "a"}, {"records": {"bill": "B-1"}}):
        with pytest.raises(StopgoError, match="The scope narrows"):
            blind.run(scope=scope)
    with pytest.raises(StopgoError, match="The scope narrows"):
        blind.run(parent="r")


def test_a_scope_is_set_once(open_gate):
    gate = open_gate()
    gate.run("r", scope={"tools": ["pay", "batch"]})
    gate.run("free")
    for run in (gate.run("r"), gate.run("r", scope={"tools": ["batch", "pay"]})):
        assert (rules(run, "pay"), rules(run, "close")) == ([], OUT)
    for name, had in (("r", "another scope"), ("free", "no scope")):
        with pytest.raises(StopgoError, match=had):
            gate.run(name, scope={"tools": "close"})


def test_the_variable_the_gate_and_the_run_all_narrow(open_gate, monkeypatch):
    monkeypatch.setenv("STOPGO_SCOPE", '{"tools": ["pay*", "save"]}')
    gate = open_gate(scope={"tools": ["pay*", "close"]})
    run = gate.run(scope={"tools": ["pay", "close", "save"]})
    assert [tool for tool in TOOLS if not rules(run, tool)] == ["pay"]
    assert [tool for tool in TOOLS if not rules(gate.current_run, tool)] == ["pay", "pay_early"]


def test_a_child_stays_within_its_parents_scope(open_gate, monkeypatch):
    gate = open_gate()
    gate.run("parent", scope={"tools": "pay*"})
    gate.run("child", parent="parent", scope={"tools": ["pay", "close"]})
    gate.run("older")
    with pytest.raises(StopgoError, match="no scope"):
        gate.run("older", parent="parent")
    monkeypatch.setenv("STOPGO_PARENT_RUN", "child")
    assert [tool for tool in TOOLS if not rules(gate.run(), tool)] == ["pay"]


def test_an_erased_scope_denies_and_an_erased_run_without_one_goes_on(open_gate):
    gate = open_gate()
    ledger = engine_of(gate).ledger
    for name, scope in (("scoped", {"files": "*"}), ("free", None)):
        gate.run(name, scope=scope)
        erase(ledger, name, "tester")
        ledger.halts.lift("run", name, "tester")
    assert (rules(gate.run("scoped"), "pay"), rules(gate.run("free"), "pay")) == (OUT, [])
    with pytest.raises(StopgoError, match="was erased"):
        gate.run(parent="scoped")


def test_an_approval_does_not_carry_a_call_past_the_scope(open_gate):
    gate = open_gate(forbid("ask", "close", "true", "@defer"))
    free = gate.run()
    assert stopgo("review", "approve", free.decide("close", {}).ticket).returncode == 0
    assert rules(gate.run(scope={"tools": "pay"}), "close") == OUT
    assert free.decide("close", {}).permitted


@pytest.mark.slow
def test_the_log_a_receipt_and_a_replay_know_the_scope(open_gate, state, tmp_path):
    gate = open_gate()
    run, folder, receipt = gate.run("r", scope={"tools": "pay*"}), tmp_path / "policy", tmp_path / "receipt"
    for tool in ("pay", "pay_early", "close"):
        run.decide(tool, {})
    assert "The scope of r: tools `pay*`." in stopgo("log").stdout
    assert json_lines(stopgo("log", "--json"))[0]["scope"] == [{"tools": ["pay*"]}]
    stopgo("receipt", "r", "--output", receipt)
    verified = stopgo("verify", receipt, "--key", stopgo("key").stdout.strip(), "--policy", folder)
    assert verified.returncode == 0 and "Scope: tools `pay*`" in verified.stdout
    for flags, verdicts in (([], "permit permit deny"), (["--scope", "tools=pay"], "permit deny deny")):
        lines = json_lines(stopgo("replay", "--policy", folder, "--json", *flags, state))
        assert [line["verdict"] for line in lines] == verdicts.split()
