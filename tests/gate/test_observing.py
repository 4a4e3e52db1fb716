"""An observed run stops nothing that comes from the policy, and records what would have been stopped."""

import shutil

import pytest

from stopgo import Gate, Outcome, PolicyError, StopgoError, Verdict
from stopgo.ledger.store import Ledger
from stopgo.policy.bases import PACKS
from stopgo.policy.source import read_source
from support import forbid, json_lines, schema, stopgo

PAYING = """
    @action
    class Pay:
        amount: int
        spent: int = running_total("amount")

    @route("pay")
    def pay(amount) -> Pay:
        if amount == 13:
            raise Unclear("it is smudged")
        return Pay(amount * 7 // (7 if amount else 0))
"""
RULES = (
    forbid("large", "Pay", "context.amount > 500")
    + forbid("ask", "Pay", "context.amount == 200", "@defer")
    + forbid("no-wipe", "wipe", "true")
)
TOOLS = {"pay": schema(amount="integer"), "wipe": schema(), "note": schema(text="string")}
TABLE = '[records.order]\ntable = "orders.csv"\nkey = "id"\n'


@pytest.fixture(params=["flag", "settings"])
def observed(request, policy):
    """Makes a gate that observes, in each of the two ways."""

    def observed(rules=RULES, toml="", **options):
        toml = ("observe = true\n" if request.param == "settings" else "") + toml
        folder = policy(rules, toml=toml, **{"actions": PAYING, "tools": TOOLS, **options})
        return Gate(folder, observe=request.param == "flag")

    return observed


def fate(run, tool, /, **arguments):
    """The verdict, and the one that the ledger says it would have been."""
    decision = run.decide(tool, arguments)
    if decision.permitted:
        run.finish(decision, "done")
    return decision.verdict.value, Ledger.open().calls.get(decision.id).would.value


def test_nothing_is_stopped_and_no_ticket_or_denial_is_counted(observed, caplog):
    run = observed(toml="[brake]\nmax_denials = 1\n[review]\nwait = 0\naudit = 1\n").run()
    assert caplog.text.count("OBSERVING") == 1
    fates = [fate(run, "pay", amount=amount) for amount in (900, 900, 200, 13, 0, "ten", 5)]
    assert fates == [("permit", would) for would in ("deny", "deny", "defer", "defer", "deny", "deny", "permit")]
    assert fate(run, "unlisted") == ("permit", "deny")
    assert Ledger.open().db.row("SELECT count(*) FROM tickets") == (0,)


def test_a_call_that_nothing_permits_runs(observed):
    assert fate(observed(baseline=False).run(), "note") == ("permit", "deny")


def test_an_observed_call_counts_toward_a_ceiling(observed):
    run = observed(RULES + forbid("ceiling", "Pay", "context.spent > 1000")).run()
    assert [fate(run, "pay", amount=amount)[1] for amount in (900, 100, 1)] == ["deny", "permit", "deny"]


def test_a_halt_a_scope_and_an_unreadable_call_still_stop(observed):
    gate = observed()
    scoped = gate.run(scope={"tools": ["pay"]})
    assert fate(scoped, "pay", amount=900) == ("permit", "deny")
    assert scoped.decide("wipe", {}).rules == ["stopgo:scope"]
    assert not scoped.decide("pay", {"amount": 13}).permitted, "its scope could not be checked"
    run = gate.run("r")
    assert run.decide("pay", ["no object"]).rules == ["stopgo:bad-input"]
    assert run.decide("Pay", {}).rules == ["stopgo:unknown-tool"], "it would pass for the action"
    Ledger.open().halts.add("run", "r", "enough", "me")
    assert run.decide("note", {}).rules == ["stopgo:halted"]


def test_a_result_is_shown_and_a_report_is_not_sent_back(observed):
    rules = forbid("cards", "ToolResult", 'context.detected.contains("card")') + forbid("never", "Finish", "true")
    run = observed(rules).run("r")
    decision = run.decide("note", {})
    run.finish(decision, "no", outcome=Outcome.FAILURE)
    assert run.screen(decision, "4111 1111 1111 1111") == "4111 1111 1111 1111"
    report = run.report(claims=[{"kind": "did", "action": "note"}, {"kind": "procedure"}])
    assert report.clean and report.findings[0].is_false and report.findings[1].verdict != "supported"
    assert [body["observed"] for body in (record.body for record in Ledger.open().chain) if body.get("observed")] == [
        ["cards"],
        ["never"],
    ]


@pytest.mark.slow
@pytest.mark.parametrize("amounts", [(5,), (900, 200, 13, 0, "ten")])
def test_the_receipt_is_never_clean_and_is_derived_again(observed, tmp_path, amounts):
    run = observed().run("r")
    for amount in amounts:
        fate(run, "pay", amount=amount)
    assert run.report().clean
    stopgo("receipt", "r", "-o", tmp_path / "receipt")
    verify = ("verify", tmp_path / "receipt", "--key", stopgo("key").stdout.strip(), "--json")
    assert json_lines(stopgo(*verify, "--policy", tmp_path / "policy"))[0]["problems"] == []
    (problem,) = json_lines(stopgo(*verify, "--require-clean"))[0]["problems"]
    assert "the run was observed" in problem


@pytest.mark.slow
def test_one_observed_rule_leaves_the_receipt_clean(policy):
    run = Gate(policy(forbid("watch", "note", "true", "@observe"))).run("r")
    assert fate(run, "note") == ("permit", "deny") and run.report().clean
    key = stopgo("key").stdout.strip()
    assert stopgo("verify", "-", "--key", key, "--require-clean", input=stopgo("receipt", "r").stdout).returncode == 0


@pytest.mark.slow
def test_the_log_and_a_replay_show_the_real_verdicts(observed, tmp_path, state):
    run = observed().run("r")
    for amount in (900, 200, 5):
        fate(run, "pay", amount=amount)
    (denied,) = json_lines(stopgo("log", "--json", "--would", "deny", "--last", 1))
    assert (denied["verdict"], denied["would"], denied["observed"]) == ("permit", "deny", ["large"])
    assert "permit (would defer)" in stopgo("log").stdout
    assert "the verdict would be deny" in stopgo("explain", denied["id"]).stdout
    replayed = json_lines(stopgo("replay", state, "--policy", tmp_path / "policy", "--json"))
    assert [line["verdict"] for line in replayed if "verdict" in line] == ["deny", "defer", "permit"]
    run.report()
    stopgo("erase", "r")
    assert [line["would"] for line in json_lines(stopgo("log", "--json"))] == ["deny", "defer", "permit"]
    assert stopgo("explain", "r").returncode == 0


def test_an_enforced_run_cannot_become_observed_and_an_enforcing_host_always_enforces(policy):
    folder = policy(forbid("no-wipe", "wipe", "true"))
    enforcing, observing = Gate(folder), Gate(folder, observe=True)
    enforcing.run("strict")
    with pytest.raises(StopgoError, match="started enforced"):
        observing.run("strict")
    with pytest.raises(StopgoError, match="its child"):
        observing.run("child", parent="strict")
    observing.run("lax")
    assert observing.run("child", parent="lax").decide("wipe", {}).permitted
    assert not enforcing.run("lax").decide("wipe", {}).permitted
    assert not enforcing.run(parent="lax").decide("wipe", {}).permitted
    with pytest.raises(StopgoError, match="True or False"):
        Gate(folder, observe="false")


def test_an_observed_call_leaves_the_ticket_of_an_enforced_run_open(policy):
    folder = policy(forbid("ask", "wipe", "true", "@defer"))
    ticket = Gate(folder).run().decide("wipe", {}).ticket
    assert Gate(folder, observe=True).run().decide("wipe", {}).permitted
    assert Ledger.open().tickets.get(ticket).state == "pending"


def test_a_listed_rule_binds_and_so_does_a_failure_that_hides_it(policy):
    run = Gate(policy(RULES, toml='observe = true\nenforce = ["large"]', actions=PAYING, tools=TOOLS)).run()
    verdicts = [run.decide("pay", {"amount": amount}).verdict.value for amount in (900, 13, 0, "ten", 200)]
    assert verdicts == ["deny", "defer", "deny", "deny", "permit"]
    assert run.decide("wipe", {}).permitted and run.decide("unlisted", {}).permitted
    with pytest.raises(PolicyError, match="Did you mean `large`"):
        Gate(policy(RULES, toml='observe = true\nenforce = ["lrage"]', actions=PAYING))


def observed_in(folder):
    return sorted(rule.id for rule in read_source(folder).rules if rule.observed)


def test_a_layer_observes_only_what_no_base_states(policy):
    theirs = forbid("theirs", "wipe", "true")
    press = '[recipients."#press"]\n'
    mapping = '[mappings]\ndefault = "korotovsky/slack-mcp-server"\n'
    policy(theirs, toml=TABLE + "contract = [{ keep_rows = true }]\n" + press + mapping, name="base")
    repeated = TABLE + "contract = [{ keep_rows = true }, { append_only = true }]\n" + press + 'cite = "1"\n'
    toml = 'extends = ["../base"]\nobserve = true\n' + repeated
    folder = policy(theirs + forbid("ours", "note", "true"), toml=toml, baseline=False)
    assert observed_in(folder) == ["order.append_only", "ours"]


def test_a_base_observes_only_its_own_rules_and_no_layer_lifts_a_missing_permit(policy):
    permit = '@id("notes") permit (principal, action == Action::"note", resource);'
    policy(permit + forbid("theirs", "note", "true"), toml="observe = true", name="base", baseline=False)
    ours = forbid("ours", "note", "context.input has text")
    folder = policy(ours, toml='extends = ["../base"]', baseline=False)
    run = Gate(folder).run()
    assert fate(run, "note") == ("permit", "deny") and run.decide("note", {"text": ""}).rules == ["ours"]
    policy(ours, toml='extends = ["../base"]\nobserve = true', baseline=False)
    assert run.decide("note", {"text": ""}).permitted and run.decide("wipe", {}).rules == ["stopgo:no-permit"]


@pytest.mark.parametrize("setting", ["", "observe = true\n"])
def test_the_coding_pack_still_protects_stopgo_itself(tmp_path, setting, state, monkeypatch):
    folder = shutil.copytree(PACKS / "coding", tmp_path / "policy")
    (folder / "stopgo.toml").write_text(setting)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    run = Gate(folder, observe=not setting).run()
    stopped = {
        f"echo > {folder}/stopgo.toml": "change-policy",
        f"touch {state}/x": "change-state",
        "touch .claude/settings.json": "change-hook-settings",
        "stopgo enforce --all": "self-approval",
        "stopgo run --observe -- make": "self-approval",
    }
    assert {line: run.decide("Bash", {"command": line}).rules for line in stopped} == {
        line: [rule] for line, rule in stopped.items()
    }
    for line in ("git push --force", "stopgo log --would deny", "grep -- --observe notes"):
        assert run.decide("Bash", {"command": line}).verdict is Verdict.PERMIT


@pytest.mark.slow
def test_the_offline_tools_do_not_count_what_is_observed(policy):
    rules = '@id("notes") permit (principal, action == Action::"note", resource);' + forbid("no-note", "note", "true")
    folders = [
        policy(rules, toml=toml, tools=TOOLS, baseline=False, name=name)
        for name, toml in (("strict", ""), ("lax", "observe = true"))
    ]
    for folder in folders:
        (folder / "invariants").mkdir()
        (folder / "invariants/a.cedar").write_text(forbid("a", "note", "true") + forbid("b", "wipe", "true"))
        (folder / "tests").mkdir()
        (folder / "tests/a.toml").write_text('[[test]]\nname = "a"\ntool = "note"\nexpect = "deny"\n')
        assert stopgo("test", "--policy", folder).returncode == 0
    strict, lax = (stopgo("prove", "--policy", folder, "--json") for folder in folders)
    assert strict.returncode == 0 and lax.returncode == 1 and '"proved"' not in lax.stdout
    assert json_lines(stopgo("diff", *folders, "--json"))[-1]["status"] == "looser"
    assert json_lines(stopgo("diff", *reversed(folders), "--json"))[-1]["status"] == "tighter"


def test_the_warning_names_the_rules_that_bind_all_the_same(policy, caplog):
    folder = policy(RULES, toml="observe = true\n", actions=PAYING, tools=TOOLS)
    run = Gate(folder).run()
    assert run.decide("wipe", {}).permitted and "NOT enforced. " in caplog.text
    settings = folder / "stopgo.toml"
    settings.write_text('enforce = ["no-wipe"]\n' + settings.read_text())
    assert not run.decide("wipe", {}).permitted
    Gate(folder)
    assert caplog.text.count("NOT enforced, apart from those under `enforce`: no-wipe.") == 2
    caplog.clear()
    Gate(folder, observe=True)
    assert "OBSERVING" in caplog.text and "apart from" not in caplog.text
