"""A small shop's policy, and messages to build recorded runs from."""

import json

from support import forbid, schema

NOW = "2026-03-16T10:00:00Z"
TOOLS = {
    "refund": schema(["amount"], amount="number"),
    "get_account": schema(id={"type": "string", "default": "A"}),
    "pay": schema(),
    "close": schema(),
    "verify": schema(),
    "ship": schema(),
    "note": schema(text="string"),
}
TOML = '[lookups.get_account]\nnot_found = { text = "not found" }\n'
RULES = (
    forbid("large", "refund", 'context.input.amount.greaterThan(decimal("800.00"))')
    + forbid("daily", "Refund", 'context.today.greaterThan(decimal("1000.00"))')
    + forbid("frozen", "Pay", "context.frozen")
    + forbid("confirmed", "Close", '!context.said.contains("yes")')
    + forbid("verified", "Ship", "!context.verified")
)
ACTIONS = """
@action
class Refund:
    amount: Decimal
    today: Decimal = running_total("amount", per="day")

@route("refund")
def refund(amount: Decimal) -> Refund:
    return Refund(amount)

@action
class Pay:
    frozen: bool

@route("pay")
def pay(world: World) -> Pay:
    account = world.lookup("get_account", id="A")
    return Pay(account is not None and account["frozen"])

@action
class Close:
    said: set[str]

@route("close")
def close(world: World) -> Close:
    return Close(set(world.history.user_messages))

@action
class Ship:
    verified: bool

@route("ship")
def ship(world: World) -> Ship:
    return Ship(world.history.succeeded("verify"))
"""


def run(*messages, **fields):
    return {"id": "r", "now": NOW, "messages": list(messages), **fields}


def user(content):
    return {"role": "user", "content": content}


def call(tool, id="c", **arguments):
    return calls((tool, id, arguments))


def calls(*triples):
    """One turn. Arguments that are a string are sent as they are."""
    made = [
        {"id": id, "function": {"name": tool, "arguments": given if isinstance(given, str) else json.dumps(given)}}
        for tool, id, given in triples
    ]
    return {"role": "assistant", "content": None, "tool_calls": made}


def result(content="done", id="c", **fields):
    return {"role": "tool", "tool_call_id": id, "content": content, **fields}


def use(tool, id="c", **arguments):
    return {"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": tool, "input": arguments}]}


def tool_result(content, id="c", **fields):
    return {"type": "tool_result", "tool_use_id": id, "content": content, **fields}
