"""`stopgo enforce` shows a rule's record, and makes the smallest edit that makes it bind."""

import random

import pytest

from stopgo import Gate
from stopgo.authoring import promotion
from stopgo.policy.compiled import Policy
from stopgo.policy.source import read_source
from support import forbid, json_lines, schema

RULES = (
    forbid("large", "pay", "context.input.amount > 500")
    + forbid("odd", "pay", "context.input.amount == 1")
    + forbid("no-wipe", "wipe", "true")
)
SETTINGS = "# Ours.\nobserve = true\n\n# The brake.\n[brake]\nmax_calls = 50  # Plenty.\n"
DECLARED = """\
[records.order]
table = "orders.csv"
key = "id"
contract = [
  # Why.
  { id = "kept", keep_rows = true, append_only = true, observe = true },
  { read_only = true, observe = true },  # And why.
]
"""


def observed_in(folder):
    return sorted(rule.id for rule in read_source(folder).rules if rule.observed)


@pytest.mark.slow
def test_the_record_is_shown_and_the_rule_then_binds_in_a_running_gate(cli, policy):
    folder = policy(RULES, toml=SETTINGS)
    gate = Gate(folder)
    for arguments in ({"amount": 900}, {"amount": 5}, {"amount": 6}):
        assert gate.run().decide("pay", arguments).permitted
    records = {line["rule"]: line for line in json_lines(cli("enforce", "--policy", folder, "--json"))}
    assert [records["large"][key] for key in ("judged", "runs", "would_stop")] == [3, 3, 1]
    assert [records[name]["warning"] for name in ("large", "odd", "no-wipe")] == [
        None,
        "never fired",
        "never met its action",
    ]
    assert "never met its action" in cli("enforce", "--policy", folder).stdout
    shown = cli("enforce", "large", "--policy", folder, "--dry-run").stdout
    assert "3 calls in 3 runs" in shown and "900" in shown and '+enforce = ["large"]' in shown
    assert (folder / "stopgo.toml").read_text() == SETTINGS
    assert cli("enforce", "large", "--policy", folder).returncode == 0
    assert gate.run().decide("pay", {"amount": 900}).rules == ["large"] and gate.run().decide("wipe", {}).permitted
    assert "already" in cli("enforce", "large", "--policy", folder).stdout
    assert "Warning: it never fired" in cli("enforce", "odd", "--policy", folder).stdout
    assert (folder / "stopgo.toml").read_text() == SETTINGS.replace("true\n", 'true\nenforce = ["large", "odd"]\n')
    assert cli("enforce", "--all", "--policy", folder).returncode == 0
    assert not read_source(folder).is_observing and "# Ours." in (folder / "stopgo.toml").read_text()


def test_a_run_under_the_flag_gives_each_rule_a_record(cli, policy):
    actions = """
        @action
        class Close:
            open: bool

        @route("close")
        def close() -> Close:
            raise Unknown("nobody knows")
    """
    folder = policy(forbid("shut", "Close", "context.open"), actions=actions, baseline=False)
    Gate(folder, observe=True).run().decide("close", {})
    lines = json_lines(cli("enforce", "--policy", folder, "--json"))
    assert [(line["rule"], line["would_stop"], line["on_unknown_facts"]) for line in lines] == [
        ("shut", 1, 1),
        ("stopgo:no-permit", 1, 0),
    ]
    assert "without that flag" in cli("enforce", "shut", "--policy", folder).stdout


def test_only_the_annotation_goes_whatever_the_layout(policy):
    chance = random.Random(1)
    for number in range(30):
        gaps = [chance.choice([" ", "\n", "\n  ", " // Keep @observe.\n"]) for _ in range(4)]
        notes = ['@id("a")', chance.choice(["@observe", '@observe("")', "@ observe"]), '@advice("@observe")']
        chance.shuffle(notes)
        head = "".join(note + gap for note, gap in zip(notes, gaps, strict=False))
        text = f"{head}forbid (principal, action, resource);{gaps[3]}" + forbid("b", "pay", "true", "@observe")
        folder = policy(name=f"p{number}")
        (folder / "rules/a.cedar").write_bytes(text.replace("\n", "\r\n" if number % 2 else "\n").encode())
        source = read_source(folder)
        edits = promotion.edits_for(source, promotion.rules_named(source, ["a"]), ends_observing=False)
        promotion.write_edits(source, edits, 1, Policy)
        edited = (folder / "rules/a.cedar").read_bytes().decode()
        assert observed_in(folder) == ["b"] and edited.count("Keep @observe.") == text.count("Keep @observe.")
        assert '@advice("@observe")' in edited and edited.count("\r\n") == edited.count("\n") * (number % 2)


def test_a_declaration_is_enforced_whole_or_one_rule_at_a_time(cli, policy):
    folder = policy(toml=DECLARED)
    assert cli("enforce", "kept.keep_rows", "--policy", folder).returncode == 0
    assert observed_in(folder) == ["kept.append_only", "order.read_only"]
    policy(toml=DECLARED)
    assert cli("enforce", "kept", "order", "--policy", folder).returncode == 0
    assert (folder / "stopgo.toml").read_text().replace(" ", "") == DECLARED.replace(", observe = true", "").replace(
        " ", ""
    )


def test_a_line_with_a_comment_stays(cli, policy):
    folder = policy(RULES, toml="observe = true  # Until May.\n")
    cli("enforce", "--all", "--policy", folder)
    assert (folder / "stopgo.toml").read_text() == "observe = false  # Until May.\n"


def test_a_line_without_a_comment_goes(cli, policy):
    folder = policy(RULES, toml=SETTINGS)
    cli("enforce", "--all", "--policy", folder)
    assert (folder / "stopgo.toml").read_text() == SETTINGS.replace("observe = true\n", "")


def test_coverage_counts_a_rule_only_once_it_binds_and_a_trial_call_shows_the_real_verdict(cli, policy):
    toml = 'observe = true\n[handbook]\nfiles = ["handbook.md"]\n'
    folder = policy(forbid("no-wipe", "wipe", "true", '@cite("1")'), toml=toml, tools={"wipe": schema()})
    (folder / "handbook.md").write_text("# 1. Disks\n\nNever wipe a disk.\n")

    def rungs():
        return {line["rung"] for line in json_lines(cli("coverage", "--policy", folder, "--json")) if "rung" in line}

    assert rungs() == {"measured"}
    assert json_lines(cli("call", "wipe", "{}", "--policy", folder, "--json"))[0]["verdict"] == "deny"
    cli("enforce", "no-wipe", "--policy", folder)
    assert rungs() == {"enforced"}


def test_a_bases_rule_is_listed_and_its_files_stay(cli, policy):
    base = policy(forbid("theirs", "pay", "true", "@observe"), toml=DECLARED, name="base")
    before = read_source(base).folder.digest
    own = '[records.order]\ncontract = [{ id = "ours", keep_rows = true, observe = true }]\n'
    folder = policy(toml='extends = ["../base"]\n' + own, baseline=False)
    assert cli("enforce", "--all", "--policy", folder).returncode == 0
    assert observed_in(folder) == [] and read_source(base).folder.digest == before
    assert "ours" not in read_source(folder).config.enforce


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["lrage"], "Did you mean `large`"),
        (["baseline"], "no forbid rule"),
        (["stopgo:unclear"], "--all"),
        (["large", "--all"], "not both"),
        (["rules/main.cedar:4"], "has no @id"),
    ],
)
def test_bad_input_changes_nothing(cli, policy, words, said):
    folder = policy(RULES + "forbid (principal, action, resource);", toml=SETTINGS)
    done = cli("enforce", *words, "--policy", folder)
    assert done.returncode == 2 and said in done.stderr and (folder / "stopgo.toml").read_text() == SETTINGS


def test_an_edit_that_does_not_load_is_undone(cli, policy):
    rule = forbid("shared", "pay", "true", "@observe")
    policy(rule, name="base")
    folder = policy(rule, toml='extends = ["../base"]', baseline=False)
    before = read_source(folder).folder.digest
    done = cli("enforce", "shared", "--policy", folder)
    assert done.returncode == 2 and "undone" in done.stderr and read_source(folder).folder.digest == before
