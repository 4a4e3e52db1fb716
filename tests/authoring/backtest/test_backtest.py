"""`stopgo backtest` and `stopgo call`, through the command line."""

import io
import json

import openpyxl
import pytest

from stopgo import Gate
from stopgo.cli.backtest import _progress
from stopgo.gate.staging import Staging
from stopgo.hosts.library import engine_of, run_context_of
from support import forbid, json_lines, stopgo

NOTICE = """
[forms.notice]
text = "READY TO PAY: {bill} - {bill.amount}"
to = "#payments"
once = true
"""
FROZEN = 'contract = [{ frozen_when = { status = "Paid" } }, { unique = ["key"] }]\n'
HELD = forbid("held", "notice", 'context.bill.status == "Held"')


def stopped(line):
    return [stop["item"] for stop in line["stops"]]


@pytest.mark.slow
def test_the_past_is_judged_and_bent_and_nothing_changes(office, state):
    office.wrote("chat", "u2", "READY TO PAY: B-1 - $1,200.50", channel="c1")
    office.wrote("chat", "u2", "READY TO PAY: B-3 - $40.00", channel="c2")
    small = forbid("small", "bill.add", 'context.bill.amount.lessThan(decimal("50.0"))')
    never = forbid("never", "bill.change", 'context.file == "other.xlsx"')
    unmet = forbid("unmet", "office__refund", "context.input.amount > 500")
    ban = forbid("ban", "office__wipe", "true")
    before = (office.work / "bills.xlsx").read_bytes()
    lines = office.policy(FROZEN + NOTICE, HELD + small + never + unmet + ban).backtest()
    assert office.done.returncode == 1
    assert stopped(lines["small"]) == ["row 4 of bills.xlsx, sheet Sheet (B-3)"]
    assert stopped(lines["notice.to"]) == [
        'post from Tom Reed (Clerk) to #general on 2026-07-02: "READY TO PAY: B-3 - $40.00"'
    ]
    # A past notice is not taken for its own repeat.
    assert not lines["notice.once"]["stops"] and lines["notice.once"]["fired_on"]
    assert "bill B-2" in lines["held"]["fired_on"] and "(B-3)" in lines["bill.frozen_when"]["fired_on"]
    assert all(lines[rule]["fired_on"] for rule in ("notice.agrees", "bill.unique", "ban"))
    assert (lines["never"]["fired_on"], lines["unmet"]["fired_on"]) == (None, None) and lines["never"]["bent"]
    assert (office.work / "bills.xlsx").read_bytes() == before and not state.exists()
    assert {name for name, _ in office.server.calls()} == {"find"}


@pytest.mark.slow
def test_a_sound_policy_passes_and_strict_wants_every_rule_to_fire(office):
    office.wrote("chat", "u2", "READY TO PAY: B-1 - $1,200.50", channel="c1")
    office.policy(NOTICE, HELD + forbid("unmet", "office__refund", "context.input.amount > 500"))
    done = office.run("backtest")
    assert done.returncode == 0 and "Tried 3 rows, 1 post" in done.stdout and "  unmet\n" in done.stdout
    assert office.run("backtest", "--strict", "--rule", "unmet").returncode == 1
    assert "Did you mean `held`" in office.run("backtest", "--rule", "hold").stderr


@pytest.mark.slow
def test_a_sign_off_counts_only_from_its_own_time_and_by_picks_authors(office):
    signoff = (
        '[signoffs.boss]\nrecord = "bill"\nby = "ida@corp.test"\napproves = "OK: {bill}"\nrequired_for = "notice"\n'
    )
    office.wrote("chat", "u1", "OK: B-3", channel="c1")
    office.wrote("chat", "u2", "READY TO PAY: B-3 - $40.00", channel="c1")
    office.wrote("chat", "u2", "READY TO PAY: B-1 - $1,200.50", channel="c1")
    office.wrote("chat", "u1", "OK: B-1", channel="c1")
    office.policy(NOTICE + signoff)
    (item,) = stopped(office.backtest("--no-bend")["boss.required"])
    assert "B-1" in item
    assert not stopped(office.backtest("--no-bend", "--by", "title:Controller")["boss.required"])


@pytest.mark.slow
def test_a_form_that_can_never_pass_is_named(office):
    lines = office.policy(NOTICE, forbid("typo", "notice", 'context.bill.status != "Opened"')).backtest()
    assert lines["form"] == {"form": "notice", "stopped_by": ["typo"]} and office.done.returncode == 1


@pytest.mark.slow
def test_a_lookup_with_a_side_effect_is_made_only_when_allowed(office):
    office.wrote("mail", "agent@corp.test", "Hello", to="ap@larch.test")
    office.policy('[holds.legal]\nstarts = "our lawyer"\n', side_effect="true")
    lines = office.backtest("--no-bend")
    assert lines["legal.held"]["stops"][0]["reason"]["unknown"] and lines["legal.held"]["fired_on"] is None
    assert "--side-effects" in lines["tried"]["not_tried"][0]
    assert not office.backtest("--no-bend", "--side-effects")["legal.held"]["stops"]


@pytest.mark.slow
def test_a_recorded_call_is_bent(office, tmp_path):
    call = {"id": "1", "type": "function", "function": {"name": "office__refund", "arguments": '{"amount": 20}'}}
    (tmp_path / "runs.jsonl").write_text(
        json.dumps({"id": "r", "messages": [{"role": "assistant", "tool_calls": [call]}]})
    )
    office.policy(rules=forbid("large", "office__refund", "context.input.amount > 500 && context.input.amount < 600"))
    line = office.backtest("--runs", tmp_path / "runs.jsonl")["large"]
    assert (line["judged"], line["stops"]) == (1, []) and line["fired_on"].endswith("with amount = 501")


@pytest.mark.slow
@pytest.mark.parametrize("workspace_is", ["before", "after", "different"])
def test_a_recorded_run_is_judged_with_its_files(office, state, monkeypatch, workspace_is):
    ledger = office.work / "bills.xlsx"
    original = ledger.read_bytes()
    monkeypatch.chdir(office.work)
    gate = Gate(office.policy().path)
    with gate.run():
        staging = Staging(engine_of(gate), run_context_of(gate, None, None))
    for cells in ({"C2": "Paid", "A5": "B-4", "B5": 7}, {"B2": 5}):
        book, saved = openpyxl.load_workbook(ledger), io.BytesIO()
        for place, value in cells.items():
            book.active[place] = value
        book.save(saved)
        stage, confinement = staging.begin()
        with stage:
            (stage.overlay.upper / "bills.xlsx").write_bytes(saved.getvalue())
            assert staging.conclude(stage, confinement, {"command": list(cells)}).committed
    gate.close()
    if workspace_is == "before":
        ledger.write_bytes(original)
    if workspace_is == "different":
        book.active["B2"] = 6
        book.save(ledger)
    lines = office.policy(FROZEN).backtest("--runs", state, "--no-bend")
    if workspace_is == "different":
        assert "row 2 of `bills.xlsx` is not as the run found it" in lines["tried"]["not_tried"][0]
    else:
        assert len(lines["bill.frozen_when"]["stops"]) == 1 and lines["tried"]["tried"]["recorded call"] == 2


@pytest.mark.slow
def test_call_gives_the_verdict_and_facts_and_runs_nothing(office, state):
    office.policy(FROZEN + NOTICE, HELD)
    done = office.run("call", "office__post", '{"channel": "c1", "text": "READY TO PAY: B-2 - 90"}')
    assert done.returncode == 1 and "Rule held (deny)" in done.stdout and 'bill.status = "Held"' in done.stdout
    done = office.run("call", "office__post", '{"channel": "c1", "text": "READY TO PAY: B-1 - 1200.50"}', "--json")
    (line,) = json_lines(done)
    assert (done.returncode, line["verdict"]) == (0, "permit") and "notice" in [
        each["name"] for each in line["actions"]
    ]
    edit = {"file": "bills.xlsx", "row": {"Number": "B-3"}, "set": {"Amount": 1}}
    assert json_lines(office.run("call", "files/commit", json.dumps(edit), "--json"))[0]["rules"] == [
        "bill.frozen_when"
    ]
    assert {name for name, _ in office.server.calls()} == {"find"} and not state.exists()


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (("office__pots", "{}"), "Did you mean `office__post`?"),
        (("office__post", "{channel}"), "not JSON"),
        (("office__post", "[]"), "must be a JSON object"),
        (("files/commit", '{"file": "bills.xlsx"}'), "takes an edit"),
        (("files/commit", '{"file": "../x.csv", "write": "a"}'), "not in the workspace"),
    ],
)
def test_call_names_the_mistake(office, words, says):
    done = office.policy().run("call", *words)
    assert done.returncode == 2 and says in done.stderr


def test_with_nothing_to_try_it_says_so(policy):
    done = stopgo("backtest", "--policy", policy(tools={}))
    assert done.returncode == 2 and "nothing to try" in done.stderr


@pytest.mark.slow
def test_a_table_that_a_route_watches_as_a_file_is_bent_too(office):
    route = """
@action
class Rewrite:
    rows: int

@route(files="**/*.xlsx")
def rewrite(file, world) -> Rewrite:
    return Rewrite(len(world.files.after.table(file.path)))
"""
    office.policy(rules=forbid("few", "Rewrite", "context.rows < 3"), actions=route)
    line = office.backtest()["few"]
    assert not line["stops"] and "an edit of 3 rows of bills.xlsx" in line["fired_on"]


@pytest.mark.slow
def test_call_takes_the_calls_and_edits_that_came_before(office):
    office.policy(NOTICE, HELD)
    post = ("office__post", '{"channel": "c1", "text": "READY TO PAY: B-2 - 90"}')
    release = (
        "--earlier",
        "files/commit",
        '{"file": "bills.xlsx", "row": {"Number": "B-2"}, "set": {"Status": "Open"}}',
    )
    assert office.run("call", *post, *release).returncode == 0
    assert json_lines(office.run("call", *post, *release, "--earlier", *post, "--json"))[0]["rules"] == ["notice.once"]


WHOLE_FILE = """
from stopgo import World, action, route

@action
class Added:
    numbers: set[str]

@route(files="bills.xlsx")
def added(file, world: World) -> Added:
    def numbers(data):
        return {row[0].value for row in openpyxl.load_workbook(io.BytesIO(data)).active if row[0].value}
    return Added(numbers(world.files.after.read(file.path)) - numbers(world.files.read(file.path)))
"""


@pytest.mark.slow
def test_a_verdict_on_a_whole_file_is_traced_to_its_row(office):
    one = forbid("one", "Added", 'context.numbers.contains("B-2")')
    pair = forbid("pair", "Added", 'context.numbers.containsAll(["B-1", "B-3"])')
    sound = forbid("sound", "Added", 'context.numbers.contains("B-9")')
    lines = office.policy(rules=one + pair + sound, actions=f"import io, openpyxl{WHOLE_FILE}").backtest("--no-bend")
    assert stopped(lines["one"])[0] == "row 3 of bills.xlsx, sheet Sheet (B-2)" and not lines["sound"]["stops"]
    assert stopped(lines["pair"])[0] == "rows 2 to 4 of bills.xlsx, sheet Sheet, only when added together"
    assert "as if it were added today" in office.run("backtest", "--no-bend").stdout


@pytest.mark.slow
def test_a_server_that_is_down_is_named_and_no_rule_is_blamed(office):
    signoff = '[signoffs.boss]\nrecord = "bill"\nby = "ida@corp.test"\nrequired_for = ["notice", "bill.add"]\n'
    lines = office.policy(NOTICE + signoff).backtest("--no-bend")
    assert len(lines["boss.required"]["stops"]) == 3 and not lines["tried"]["down"]
    settings = office.path / "stopgo.toml"
    silent = '[servers.office]\ncommand = ["sleep", "20"]\nstart_timeout = 0.2\n'
    settings.write_text(settings.read_text().replace(office.server.toml(), silent))
    done = office.run("backtest")
    assert done.returncode == 1 and done.stdout.startswith("The server `office` was down")
    assert "no answer in 0.2 s" in done.stdout
    assert "would have stopped" not in done.stdout and "were stopped" not in done.stdout


def test_progress_is_printed_only_now_and_then(capsys):
    now = 0
    show = _progress(lambda: now)
    for now in (1, 6, 7, 12):
        show(f"At {now}")
    assert capsys.readouterr().err == "stopgo: At 6.\nstopgo: At 12.\n"


@pytest.mark.slow
def test_common_mistakes_are_listed_until_a_rule_stops_them(office):
    (office.work / "rates.csv").write_text("Code,Rate\nR-1,5\nR-2,7\n")
    loose = NOTICE.replace("once = true", "")
    assert office.policy(loose).backtest()["gets_through"]["gets_through"] == {
        "own_words": ["outside by mail", "inside by mail", "#payments", "#general"],
        "sent_twice": ["notice"],
        "any_time": ["notice"],
        "row_removed": ["bills.xlsx", "rates.csv"],
        "row_repeated": ["bills.xlsx", "rates.csv"],
        "row_added": ["bills.xlsx"],
        "number_changed": ["bills.xlsx", "rates.csv"],
        "file_deleted": ["bills.xlsx", "rates.csv"],
        "tool": ["office__refund", "office__wipe"],
    }
    assert office.done.returncode == 0
    contract = 'contract = [{ writable = ["status"] }, { unique = ["key"] }]\n'
    channel = '[recipients."#payments"]\nforms = ["notice"]\n'
    rules = (
        HELD + forbid("inside", "Send", "!context.message.outside.isEmpty()") + forbid("ban", "office__wipe", "true")
    )
    shown = office.policy(contract + NOTICE + channel, rules).run("backtest").stdout
    assert "own words, to: inside by mail; #general\n" in shown and "removed from: rates.csv\n" in shown
    assert "Any call of: office__refund\n" in shown and "form" not in shown.partition("common mistakes")[2]
    assert "common mistakes" not in office.run("backtest", "--rule", "held").stdout
