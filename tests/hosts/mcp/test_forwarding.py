"""A server gets what the agent sent, and only what the policy reads is held to the schema."""

from contextlib import closing

import pytest

from mcp_support import Mock, gateway, logged, rules_in, text_of
from review_support import review_queue
from stopgo import Denied, Gate
from support import forbid, json_lines, schema, stopgo

BINNED = {"type": "boolean", "default": True}
PAGE = schema(body="string", binned=BINNED, style=schema(wide=BINNED))


def test_rules_see_a_default_and_the_server_does_not(policy, tmp_path, state):
    notes = Mock(tmp_path / "notes", {"edit": PAGE, "purge": PAGE})
    folder = policy(forbid("keep", "purge", "context.input.binned"), tools={"edit": PAGE, "purge": PAGE})
    with gateway(folder, notes) as agent:
        agent.call("edit", body="hello", style={})
        assert rules_in(agent.call("purge", body="hello")) == ["keep"]
        agent.call("purge", binned=False)
    assert notes.calls() == [("edit", {"body": "hello", "style": {}}), ("purge", {"binned": False})]
    replayed = json_lines(stopgo("replay", "--json", "--policy", folder, state))
    assert [line["verdict"] for line in replayed] == ["permit", "deny", "permit"]


def test_a_lookup_gets_no_default_either(policy, tmp_path):
    actions = """
        @action
        class Edit:
            seen: bool

        @route("edit")
        def editing(world: World) -> Edit:
            return Edit(bool(world.lookup("peek", body="x")))
    """
    notes = Mock(tmp_path / "notes", {"edit": PAGE, "peek": PAGE})
    with gateway(policy(actions=actions, toml="[lookups.peek]"), notes) as agent:
        agent.call("edit")
    assert notes.calls() == [("peek", {"body": "x"}), ("edit", {})]


def test_an_approval_does_not_cover_the_same_call_with_its_default_spelt_out(policy, tmp_path):
    notes = Mock(tmp_path / "notes", {"edit": PAGE})
    with gateway(policy(forbid("ask", "edit", "true", "@defer")), notes) as agent:
        agent.call("edit", body="hello")
        review_queue().approve(review_queue().queue()[0].id, "ada")
        assert rules_in(agent.call("edit", body="hello", binned=True)) == ["ask"]
        assert rules_in(agent.call("edit", body="hello")) == []
    assert notes.calls() == [("edit", {"body": "hello"})]


ORDER = schema(
    ["qty", "shop"],
    **dict.fromkeys(("qty", "page", "price", "till", "depth"), "integer"),
    shop="string",
    note="string",
    size={"enum": ["S", "M"]},
    to=schema(country="string", floor="integer"),
)
READERS = """
    @action
    class Order:
        price: int | None

    @route("order")
    def ordering(price: int | None) -> Order:
        return Order(price)

    @action
    class Closing:
        till: int
        sold: bool = succeeded_before("order", by="till")
"""


def test_an_argument_is_strict_only_where_a_rule_a_route_or_a_prerequisite_reads_it(policy, tmp_path):
    rules = forbid("bulk", "order", 'context.input.qty > 10 || context.input.to.country == "XX"')
    rules += forbid("deep", "order", "context.input.depth > 1", "@observe")
    shop, base = Mock(tmp_path / "shop", {"order": ORDER}), {"qty": 1, "to": {"country": "NO"}}
    unread = [{"page": "12"}, {"note": None}, {"size": "XL"}, {"depth": "2"}, {"to": {"country": "NO", "floor": "3"}}]
    read = [{"qty": "1"}, {"price": "5"}, {"till": "2"}, {"to": {"country": 47}}, {"page": "12", "QTY": 50}]
    with gateway(policy(rules, actions=READERS), shop) as agent:
        for odd in unread:
            assert rules_in(agent.call("order", **base | odd)) == [], odd
        for odd in read:
            assert rules_in(agent.call("order", **base | odd)) == ["stopgo:bad-input"], odd
        assert rules_in(agent.call("order", **base | {"qty": 11, "page": "12"})) == ["bulk"]
    assert shop.calls() == [("order", base | odd) for odd in unread]


def test_an_argument_that_another_tools_route_totals_is_strict(policy, tmp_path):
    actions = """
        @action
        class Closing:
            taken: Decimal

        @route("close")
        def closing(world: World) -> Closing:
            return Closing(world.history.total("pay", "amount"))
    """
    shop = Mock(tmp_path / "shop", dict.fromkeys(("pay", "close"), schema(amount="integer")))
    with gateway(policy(actions=actions), shop) as agent:
        assert rules_in(agent.call("pay", amount="a lot")) == ["stopgo:bad-input"]
        assert rules_in(agent.call("close", amount="a lot")) == []


def test_an_unlisted_argument_is_refused_only_beside_one_that_is_read(policy, tmp_path):
    closed = schema(text="string") | {"additionalProperties": False}
    chat = Mock(tmp_path / "chat", {"post": closed, "search": closed})
    with gateway(policy(forbid("quiet", "post", 'context.input.text like "*secret*"')), chat) as agent:
        assert rules_in(agent.call("post", text="", payload="a secret")) == ["stopgo:bad-input"]
        assert rules_in(agent.call("search", text="", payload="a secret")) == []


def test_a_python_function_keeps_its_defaults_and_strict_types(policy):
    with closing(Gate(policy())) as gate:

        @gate.guard
        def search(text: str, page: int = 1):
            return page

        assert gate.run().decide("search", {"text": "x"}).call.arguments == {"text": "x", "page": 1}
        with pytest.raises(Denied, match="must be an integer"):
            search("x", page="12")


CEILING = """
    @action
    class Pay:
        amount: int
        spent: int = running_total("amount")

    @route("pay")
    def paying(amount: int) -> Pay:
        return Pay(amount)
"""


def rpc_error(code, message):
    return f"def pay(request): send(id=request['id'], error={{'code': {code}, 'message': {message!r}}})"


def error_result(text):
    return f"def pay(request): return {{'isError': True, 'content': [{{'type': 'text', 'text': {text!r}}}]}}"


def test_an_error_frees_a_ceiling_only_if_the_tool_or_the_policy_says_that_it_failed(policy, tmp_path):
    failed = [
        rpc_error(-32602, "Declined: no such account"),
        error_result("There is no such account."),
        error_result("MCP error -32602: Input validation error: amount is odd"),
        error_result("Error executing tool pay: 1 validation error for payArguments"),
    ]
    in_doubt = [
        *(rpc_error(code, "Invalid tools/call result") for code in (-32602, -32601, -32600, -32700)),
        error_result("MCP error -32602: Output validation error: no structured content"),
        error_result("Error executing tool pay"),
        error_result("Error calling tool 'pay': connection reset"),
        error_result("Upstream request timed out, please retry"),
    ]
    toml = '[tools.pay]\nfailure = { text = "^Declined" }'
    folder = policy(forbid("cap", "Pay", "context.spent > 85"), actions=CEILING, toml=toml)
    bank = Mock(tmp_path / "bank", {"pay": schema(amount="integer")})
    with gateway(folder, bank) as agent:
        for script in (*failed, *in_doubt):
            bank.script(script)
            agent.request("tools/call", name="pay", arguments={"amount": 10})
        bank.script("def pay(request): return 'paid'")
        assert rules_in(agent.call("pay", amount=6)) == ["cap"] and text_of(agent.call("pay", amount=5)) == "paid"
    outcomes = [call["outcome"] for call in logged("--verdict", "permit")]
    assert outcomes == ["failure"] * len(failed) + ["unknown"] * len(in_doubt) + ["success"]
