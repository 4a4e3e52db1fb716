"""A shop's policy and handbook, for the tests of drafting."""

import json

from support import schema, write_policy

TOOLS = {
    "issue_refund": schema(
        ["order", "amount"],
        order="string",
        amount="number",
        reason="string",
        method={"enum": ["card", "cash", "store_credit"]},
    ),
    "delete_customer": schema(["id"], id="string"),
    "get_customer": schema(["id"], id="string"),
    "pay": schema(["amount_cents", "currency"], amount_cents="integer", currency="string"),
    "extendTrial": schema(["days"], days="integer"),
    "apply_discount": schema(["percent"], percent="integer"),
    "transfer": schema(["account", "amount"], account="string", amount="number"),
}
HANDBOOK = """# Handbook

## 1 Refunds

Refunds over $500 require approval from Finance.

## 2 Customers

Never delete a customer. {more}

## 7.1 Transfers

Transfers from one account must not exceed $2,000 a day.
"""
RULE = """@id("large") @cite("1") @advice("Wait.") @defer
forbid (principal, action == Action::"issue_refund", resource)
when { context.input.amount.greaterThan(decimal("500.00")) };
"""
EXAMPLE = '[[test]]\nname = "{0}"\ntool = "issue_refund"\narguments = {{ order = "o", amount = {0} }}\nexpect = "{1}"\n'
EXAMPLES = EXAMPLE.format(501, "defer") + EXAMPLE.format(500, "permit")


def shop(folder, rules="", *, toml="", more="", actions=None):
    write_policy(folder, rules, toml=f'[handbook]\nfiles = ["handbook.md"]\n{toml}', tools=TOOLS, actions=actions)
    (folder / "handbook.md").write_text(HANDBOOK.format(more=more))
    return folder


def runs(path, tool, *arguments):
    calls = [{"id": f"c{n}", "function": {"name": tool, "arguments": json.dumps(a)}} for n, a in enumerate(arguments)]
    messages = [{"role": "assistant", "tool_calls": calls}]
    path.write_text(json.dumps({"id": "r1", "now": "2030-01-15T10:00:00Z", "messages": messages}))
    return path


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
