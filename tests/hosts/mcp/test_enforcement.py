"""Rules hold in the cases that gateways often get wrong. Each test runs real gateway processes."""

import json
from contextlib import ExitStack

import pytest

from mcp_support import Mock, gateway, logged, rules_in, text_of, until
from stopgo import Gate
from support import forbid, json_lines, schema, stopgo


def test_a_rule_that_needs_a_missing_field_denies(policy, tmp_path):
    payee = {"anyOf": [schema(country="string"), {"type": "null"}]}
    bank = Mock(tmp_path / "bank", {"pay": schema(payee=payee)})
    rule = forbid("nordic", "pay", '!["NO", "SE"].contains(context.input.payee.country)')
    with gateway(policy(rule), bank) as agent:
        for arguments, field in (({"payee": {}}, "payee.country"), ({"payee": None}, "payee"), ({}, "payee")):
            refusal = agent.call("pay", **arguments)
            assert refusal["isError"] and rules_in(refusal) == ["nordic"] and field in text_of(refusal)
        agent.call("pay", payee={"country": "NO"})
    assert bank.calls() == [("pay", {"payee": {"country": "NO"}})]


def test_a_value_of_the_wrong_type_is_denied(policy, tmp_path):
    hr = Mock(tmp_path / "hr", {"typed": schema(days="integer"), "untyped": schema(days={})})
    rules = "".join(forbid(tool, tool, "context.input.days > 30") for tool in ("typed", "untyped"))
    with gateway(policy(rules), hr) as agent:
        for tool in ("typed", "untyped"):
            for days in ("forty", "40", 40):
                assert text_of(agent.call(tool, days=days)).startswith("stopgo: deny")
            agent.call(tool, days=30)
    assert hr.calls() == [("typed", {"days": 30}), ("untyped", {"days": 30})]


@pytest.mark.parametrize(
    ("tool", "condition", "suggestion"),
    [
        ("refund", "context.input.ammount > 5", "`amount`"),
        ("refund", "context.input has ammount && context.input.ammount > 5", "`amount`"),
        ("refnud", "true", "`refund`"),
    ],
)
@pytest.mark.slow
def test_a_rule_that_names_an_unknown_tool_or_argument_does_not_load(policy, tmp_path, tool, condition, suggestion):
    shop = Mock(tmp_path / "shop", {"refund": schema(amount="integer")})
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "refund", "arguments": {"amount": 9}}}
    folder = policy(forbid("typo", tool, condition))
    done = stopgo("gateway", "--policy", folder, "--", *shop.command, input=json.dumps(call) + "\n")
    assert done.returncode == 2 and "main.cedar:1" in done.stderr and suggestion in done.stderr
    assert shop.calls() == []


@pytest.mark.parametrize("order", [1, -1])
def test_a_deny_beats_a_defer_in_either_order(policy, tmp_path, order):
    shop = Mock(tmp_path / "shop", {"refund": schema(frozen="boolean")})
    rules = [forbid("review", "refund", "true", "@defer"), forbid("frozen", "refund", "context.input.frozen")]
    with gateway(policy("".join(rules[::order])), shop) as agent:
        refusal = agent.call("refund", frozen=True)
        assert text_of(refusal).startswith("stopgo: deny") and rules_in(refusal) == ["frozen"]
        assert "ticket" not in text_of(refusal).lower()
        assert text_of(agent.call("refund", frozen=False)).startswith("stopgo: defer")
    assert shop.calls() == []


@pytest.mark.slow
def test_parallel_gateways_do_not_exceed_a_ceiling(policy, tmp_path):
    actions = """
        @action
        class Spend:
            amount: int
            spent: int = running_total("amount")

        @route("pay")
        def pay(amount: int) -> Spend:
            return Spend(amount)
    """
    folder = policy(forbid("cap", "Spend", "context.spent > 1000"), actions=actions)
    script = "def pay(request): return None if request['params']['arguments']['amount'] == 100 else 'paid'"
    bank = Mock(tmp_path / "bank", {"pay": schema(["amount"], amount="integer")}, script)
    with ExitStack() as stack:
        agents = [stack.enter_context(gateway(folder, bank)) for _ in range(4)]
        assert text_of(agents[0].call("pay", amount=600)) == "paid"
        ids = [agent.start("tools/call", name="pay", arguments={"amount": 300}) for agent in agents]
        answers = [agent.expect(id=each) for agent, each in zip(agents, ids, strict=True)]
        assert sorted(map(rules_in, answers)) == [[], ["cap"], ["cap"], ["cap"]]
        with gateway(folder, bank, "--timeout", 2) as impatient:
            assert "may have run" in text_of(impatient.call("pay", amount=100))
        assert rules_in(agents[0].call("pay", amount=1)) == ["cap"]
    assert [arguments["amount"] for _, arguments in bank.calls()] == [600, 300, 100]


def test_the_server_gets_the_call_that_was_judged(policy, tmp_path):
    shop = Mock(tmp_path / "shop", {"order": schema(qty="integer")})
    line = '{ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "order", "arguments": %s}}'
    with gateway(policy(forbid("bulk", "order", "context.input.qty > 10")), shop) as agent:
        for arguments in ('{"qty":2,"qty":2000}', '{"qty":2000,"qty":2}', '{"qty":2,"QTY":2000}', '{"qty":NaN}'):
            agent.write(line % arguments)
            assert rules_in(agent.expect(id=1)) == ["stopgo:bad-input"]
        agent.write(line % '{ "\\u0071ty" :\t2 }')
        agent.expect(id=1)
    assert shop.calls() == [("order", {"qty": 2})]
    assert b'"params":{"name":"order","arguments":{"qty":2}}' in shop.lines()[-1]


def test_a_wrapper_tool_is_judged_as_its_target(policy, tmp_path):
    actions = """
        @route("dispatch")
        def unwrap(job: dict) -> Call:
            return Call(job["tool"], job.get("arguments", {}))
    """
    crm = Mock(tmp_path / "crm", {"dispatch": schema(job="object"), "erase_customer": schema(), "count": schema()})
    with gateway(policy(forbid("keep", "erase_customer", "true"), actions=actions), crm) as agent:
        erase = {"tool": "erase_customer"}
        assert rules_in(agent.call("dispatch", job=erase)) == ["keep"]
        assert rules_in(agent.call("dispatch", job={"tool": "dispatch", "arguments": {"job": erase}})) == ["keep"]
        for unresolved in ({"tool": "Erase_Customer"}, {"tool": None}, {}):
            assert text_of(agent.call("dispatch", job=unresolved)).startswith("stopgo: deny")
        agent.call("dispatch", job={"tool": "count"})
    assert crm.calls() == [("dispatch", {"job": {"tool": "count"}})]


def test_a_forbidden_tool_stays_hidden_whatever_the_server_sends(policy, tmp_path):
    script = """
        def tools_list(request):
            progress(request, 1)
            send(id=request["id"], method="ping")
            send(id="a2", result=listed())
            send(id=request["id"], result=listed())
            return listed()
    """
    crm = Mock(tmp_path / "crm", {"erase_customer": schema(), "count": schema()}, script)
    with gateway(policy(forbid("keep", "erase_customer", "true")), crm) as agent:
        assert agent.tools() == agent.tools() == ["count"]
        until(lambda: any(b"notifications/progress" in line for line in agent.lines))
        assert not any(b"erase_customer" in line for line in agent.lines)


@pytest.mark.slow
def test_the_gateway_replay_and_the_library_give_one_verdict(policy, tmp_path, state):
    tools = {"refund": schema(amount={"type": "number", "default": 900})}
    folder = policy(forbid("large", "refund", 'context.input.amount.greaterThan(decimal("500.00"))'), tools=tools)
    calls = [{"amount": 500}, {"amount": 500.00001}, {}, {"amount": True}]
    expected = [("permit", []), ("deny", ["large"]), ("deny", ["large"]), ("deny", ["stopgo:bad-input"])]

    def verdicts(lines):
        return [(line["verdict"], line["rules"]) for line in lines]

    with gateway(folder, Mock(tmp_path / "shop", tools)) as agent:
        assert [rules_in(agent.call("refund", **each)) for each in calls] == [rules for _, rules in expected]
    assert verdicts(logged()) == expected

    uses = [{"type": "tool_use", "id": f"k{n}", "name": "refund", "input": each} for n, each in enumerate(calls)]
    (tmp_path / "run.json").write_text(json.dumps({"messages": [{"role": "assistant", "content": uses}]}))
    for recording in (tmp_path / "run.json", state):
        assert verdicts(json_lines(stopgo("replay", "--json", "--policy", folder, recording))) == expected

    gate = Gate(folder)
    decisions = [gate.run().decide("refund", each) for each in calls]
    gate.close()
    assert [(decision.verdict, list(decision.rules)) for decision in decisions] == expected
