"""An edit of the policy never empties a ceiling in silence."""

import shutil
from contextlib import closing

import pytest

from stopgo import Gate
from stopgo.gate import renames
from support import forbid, schema, write_policy

TOOLS = dict.fromkeys(("pay", "send", "mail"), schema(amount="integer"))


def write(folder, name="Pay", tool="pay", function="paying", toml="", more="", tools=TOOLS):
    actions = f"""
        @action
        class {name}:
            amount: int
            spent: int = running_total("amount")

        @route("{tool}")
        def {function}(amount: int) -> {name}:
            return {name}(amount)
    """
    rules = forbid("cap", name, "context.spent > 100")
    return write_policy(folder, rules, actions=actions + more, toml=toml, tools=tools)


def pay(gate, amount, tool="pay"):
    run = gate.run()
    decision = run.decide(tool, {"amount": amount})
    if decision.permitted:
        run.finish(decision, "done")
    return decision.rules


def paid(folder, amount, tool="pay"):
    with closing(Gate(folder)) as gate:
        return pay(gate, amount, tool)


def test_a_live_rename_keeps_the_total_and_says_so(tmp_path, store, caplog):
    with closing(Gate(write(tmp_path / "policy"))) as gate:
        assert pay(gate, 80) == []
        write(tmp_path / "policy", "Payment")
        assert pay(gate, 80) == ["cap"] and pay(gate, 20) == []
    assert "`Payment` has taken the place of `Pay`" in caplog.text


@pytest.mark.parametrize("moves", [False, True], ids=["in place", "to a new folder"])
def test_the_total_follows_each_rename_across_restarts_and_back(tmp_path, moves):
    for step, name in enumerate(("Pay", "Payment", "Payout", "Pay")):
        folder = write(tmp_path / f"v{step * moves}", name, function=name.lower())
        assert paid(folder, 101 - 25 * step) == ["cap"] and paid(folder, 25) == []
    assert paid(folder, 1) == ["cap"]


def test_the_total_survives_when_the_tool_and_the_route_are_renamed_too(tmp_path):
    assert paid(write(tmp_path / "policy"), 80) == []
    folder = write(tmp_path / "policy", "Transfer", "send", "sending")
    assert paid(folder, 21, "send") == ["cap"] and paid(folder, 20, "send") == []


def test_a_total_over_a_renamed_tool_is_kept(tmp_path):
    actions = """
        @action
        class Pay:
            spent: Decimal

        @route("TOOL")
        def paying(amount: int, world: World) -> Pay:
            return Pay(world.history.total("TOOL", "amount") + amount)
    """
    rules = forbid("cap", "Pay", 'context.spent.greaterThan(decimal("100.0"))')
    for tool, amount, expected in (("pay", 80, []), ("send", 21, ["cap"]), ("send", 20, [])):
        folder = write_policy(tmp_path / "policy", rules, actions=actions.replace("TOOL", tool), tools=TOOLS)
        assert paid(folder, amount, tool) == expected


def test_the_policy_can_refuse_or_name_a_former_name(tmp_path):
    assert paid(write(tmp_path / "one"), 80) == []
    assert paid(write(tmp_path / "one", "Payment", toml="[former_names]\nPayment = []"), 80) == []
    other = write(tmp_path / "two", "Wire", "send", "wiring", toml='[former_names]\nWire = ["Pay"]')
    assert paid(other, 21, "send") == ["cap"] and paid(other, 20, "send") == []


SECOND = """
        @action
        class Notice:
            words: int
            sent: int = running_count()

        @route("TOOL")
        def noticing(amount: int) -> Notice:
            return Notice(amount)
"""


def test_deleting_one_of_two_actions_adds_nothing_to_the_other(tmp_path):
    assert paid(write(tmp_path / "policy", more=SECOND.replace("TOOL", "pay")), 80) == []
    folder = write(tmp_path / "policy")
    assert paid(folder, 10) == []
    assert paid(shutil.copytree(folder, tmp_path / "deployed"), 10) == []


def test_moving_a_tool_to_an_action_that_starts_from_zero_is_announced(tmp_path, caplog):
    assert paid(write(tmp_path / "policy"), 80) == []
    assert paid(write(tmp_path / "policy", tool="send", more=SECOND.replace("TOOL", "pay")), 80) == []
    assert "Calls of `pay` no longer count toward `Pay`" in caplog.text and "`Notice` starts from zero" in caplog.text


def test_old_and_new_share_a_total_in_a_rolling_deploy_and_after_a_rollback(tmp_path, store):
    old, new = write(tmp_path / "v1"), write(tmp_path / "v2", "Payment")
    with closing(Gate(old)) as still_running:
        assert pay(still_running, 30) == [] and paid(new, 50) == []
        assert pay(still_running, 21) == ["cap"] and pay(still_running, 10) == []
    assert paid(old, 11) == ["cap"] and paid(new, 11) == ["cap"] and paid(old, 10) == []


def test_a_total_that_matches_no_earlier_one_is_announced_once(tmp_path, caplog):
    assert paid(write(tmp_path / "v1"), 80) == [] and caplog.text == ""
    for folder in ("v2", "v3"):
        assert paid(write(tmp_path / folder, "Wire", "send", "wiring"), 30, "send") == []
    assert caplog.text.count("`Wire` starts from zero. The ledger has totals for `Pay`") == 1


def test_renaming_only_a_tool_keeps_the_total_and_says_nothing(tmp_path, caplog):
    assert paid(write(tmp_path / "policy"), 80) == []
    folder = write(tmp_path / "policy", tool="send", tools={"send": TOOLS["send"]})
    assert paid(folder, 21, "send") == ["cap"] and caplog.text == ""


BY_ACCOUNT = """
    @action
    class Pay:
        account: {kind}
        {summed}: int
        spent: int = running_total("{summed}", by="account")

    @route("pay")
    def paying(amount: int) -> Pay:
        return Pay({kind}(7), amount)
"""


@pytest.mark.parametrize(
    ("kind", "summed", "note"),
    [
        ("int", "amount", "`Pay.account` was a string and is now a number"),
        ("str", "cents", "`Pay` no longer has `amount`, which was summed"),
        ("str", "amount", None),
    ],
)
def test_a_change_to_a_key_or_a_summed_field_is_announced(tmp_path, caplog, kind, summed, note):
    rules = forbid("cap", "Pay", "context.spent > 100")
    for folder, actions in (
        ("v1", BY_ACCOUNT.format(kind="str", summed="amount")),
        ("v2", BY_ACCOUNT.format(kind=kind, summed=summed)),
    ):
        paid(write_policy(tmp_path / folder, rules, actions=actions, tools=TOOLS), 10)
    assert note in caplog.text if note else caplog.text == ""


@pytest.mark.parametrize(
    ("edit", "note"), [(("str", "int"), "is now a number"), (("account", "payee"), "no longer has `account`")]
)
def test_a_changed_key_is_announced_over_history_that_has_no_outline(tmp_path, caplog, monkeypatch, edit, note):
    rules, actions = forbid("cap", "Pay", "context.spent > 100"), BY_ACCOUNT.format(kind="str", summed="amount")
    with monkeypatch.context() as first_release:
        first_release.setattr(renames, "_register", lambda policy, ledger: None)
        paid(write_policy(tmp_path / "policy", rules, actions=actions, tools=TOOLS), 10)
    paid(write_policy(tmp_path / "policy", rules, actions=actions.replace(*edit), tools=TOOLS), 10)
    assert note in caplog.text
