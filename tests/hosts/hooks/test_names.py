"""A rule holds under whatever name a host gives its tool."""

import pytest

from hook_support import event, read_answer
from stopgo.hosts.hooks.handler import Hooks, Operator
from support import forbid, schema

HASH = "_0123456789ab"
APPS = "mcp__codex_apps__"
LONG = "billing__refund_a_payment_that_was_made_by_card_or_by_bank_transfer"
CUT = f"mcp__{LONG}"[:51] + HASH


def answer(hooks, host, tool, **arguments):
    return read_answer(host, hooks.handle(host, event(host, "before", tool, arguments).encode(), Operator("agent")))


@pytest.mark.parametrize("locked", [False, True])
@pytest.mark.parametrize(
    ("host", "sent", "named"),
    [
        ("claude-code", "mcp__plugin_acme_billing__refund", "billing__refund"),
        ("claude-code", "mcp__plugin_acme_tools_my_bank__pay_out", "my_bank__pay.out"),
        ("claude-code", "mcp__claude_ai_Billing__refund", "billing__refund"),
        ("codex", CUT, LONG),
        ("codex", CUT, LONG.removeprefix("billing__")),
        ("codex", f"mcp__billing{HASH}__refund", "billing__refund"),
        ("codex", f"mcp__billing__refund{HASH}", "billing__refund"),
        ("codex", f"mcp__{'b' * 44}_{HASH}", f"{'b' * 60}__refund"),
        ("codex", "mcp__billing__refund", "billing___refund"),
        ("codex", f"{APPS}billing__refund", "billing__refund"),
        ("codex", f"{APPS}billing__refund", "refund"),
        ("codex", f"{APPS}billing___refund", "billing__refund"),
        ("codex", f"{APPS}billing_refund", "billing__refund"),
        ("codex", f"{APPS}billing_refund", "refund"),
        ("codex", f"{APPS}billing__refund", "billing__billing_refund"),
        ("codex", f"{APPS}my_bank__payout", "My-Bank__payOut"),
        ("codex", f"{APPS}my_bank_pay_out", "my-bank__pay.out"),
        ("codex", f"{APPS}{LONG}"[:51] + HASH, LONG),
        ("codex", f"{APPS}{LONG.replace('__', '_')}"[:51] + HASH, LONG),
        ("codex", f"{APPS}billing_refund", "codex_apps__billing_refund"),
        ("codex", f"{APPS}billing__refund", f"{APPS}billing__refund"),
        ("gemini", "mcp_my_bank_refund", "my_bank__refund"),
        ("gemini", "mcp_billing_refund_a_pay...by_bank_transfer", LONG),
    ],
)
def test_a_rule_holds_under_the_hosts_name_for_its_tool(policy, host, sent, named, locked):
    rule = forbid("big", named, "context.input.amount > 500")
    hooks = Hooks(policy(rule, tools={named: schema(amount="integer")} if locked else None))
    assert "Rule: big" in answer(hooks, host, sent, amount=501)[1]
    assert answer(hooks, host, sent, amount=5)[0] == "permit"


def test_a_locked_tool_keeps_its_name_though_a_host_has_one_like_it(policy):
    hooks = Hooks(policy(forbid("never", "write_file", "true"), tools={"write_file": schema()}))
    assert "Rule: never" in answer(hooks, "claude-code", "mcp__fs__write_file")[1]
    assert answer(hooks, "claude-code", "Write", file_path="a")[0] == "permit"


def test_another_servers_tool_is_not_taken_for_it(policy):
    hooks = Hooks(policy(forbid("never", "billing__refund", "true") + forbid("nor", LONG, "true")))
    assert answer(hooks, "claude-code", "mcp__plugin_acme_rebilling__refund")[0] == "permit"
    assert answer(hooks, "codex", f"mcp__billing__list_all_of_the_payments_that_were_ma{HASH}")[0] == "permit"


@pytest.mark.parametrize(
    ("sent", "named"),
    [
        ("rebilling__refund", "billing__refund"),
        ("rebilling_refund", "billing__refund"),
        ("billing_get_refund", "billing__refund"),
        ("billing__get_refund", "refund"),
        ("gmail_search_emails", "refund"),
    ],
)
def test_another_tool_of_a_connector_is_not_taken_for_it(policy, sent, named):
    assert answer(Hooks(policy(forbid("never", named, "true"))), "codex", APPS + sent)[0] == "permit"


def test_a_connectors_name_with_no_clear_end_is_stopped_only_if_a_rule_may_be_meant(policy):
    tools = {"refund": schema(), "search": schema()}
    hooks = Hooks(policy(forbid("never", "refund", "true"), tools=tools))
    verdict, reason = answer(hooks, "codex", f"{APPS}acme_billing_refund")
    assert verdict == "deny" and "Update Codex" in reason
    assert "Rule: never" in answer(hooks, "codex", f"{APPS}acme_billing__refund")[1]
    assert answer(hooks, "codex", f"{APPS}google_drive_search")[0] == "permit"


@pytest.mark.parametrize(
    "options",
    [
        {"rules": forbid("a", LONG, "true") + forbid("b", f"{LONG}_twice", "true")},
        {"rules": f'permit (principal, action == Action::"{LONG}", resource);', "baseline": False},
        {"toml": '[tools."billing__*_transfer"]\nread_only = false'},
    ],
)
def test_a_shortened_name_that_leaves_a_doubt_is_stopped(policy, options):
    verdict, reason = answer(Hooks(policy(**options)), "codex", CUT)
    assert verdict == "deny" and ("Rename" in reason or "shorter name" in reason)
