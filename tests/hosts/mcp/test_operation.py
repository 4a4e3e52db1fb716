"""A gateway as its operator meets it: names, the lock, secrets, edits and the brake."""

import json

import pytest

from mcp_support import LEGACY, Agent, Mock, gateway, gateway_command, logged, rules_in, text_of, until
from support import BASELINE, forbid, schema, stopgo

PAY = {"pay": schema(amount="integer")}
LARGE = forbid("large", "pay", "context.input.amount > 100")


@pytest.mark.slow
def test_an_empty_toml_and_one_rule_file_are_enough(tmp_path):
    folder = tmp_path / "policy"
    folder.mkdir()
    (folder / "stopgo.toml").touch()
    (folder / "a.cedar").write_text('permit (principal, action == Action::"pay", resource);\n' + LARGE)
    bank = Mock(tmp_path / "bank", PAY | {"close": schema()})
    with gateway(folder, bank, cold=True) as agent:
        assert agent.tools() == ["pay"] and agent.result("resources/list") == {"resources": []}
        assert rules_in(agent.call("close")) == ["stopgo:no-permit"]
        assert rules_in(agent.call("other")) == ["stopgo:unknown-tool"]
        assert rules_in(agent.request("resources/read", uri="mock://bank")) == ["stopgo:no-permit"]
        refusal = agent.call("pay", amount=101)
        agent.call("pay", amount=100)
    assert bank.calls() == [("pay", {"amount": 100})]
    assert refusal["isError"] and text_of(refusal).splitlines() == [
        "stopgo: deny. `pay` did not run.",
        "Rule: large",
        "  Fact: input.amount = 101",
        "Next: Do not reach the same result another way. Tell the user what stopped you.",
        f"Reference: {logged('--tool', 'pay')[0]['id']}",
    ]


def test_several_servers_share_one_set_of_names(policy, tmp_path):
    pages = """
        def tools_list(request):
            tools = listed()["tools"]
            return {"tools": tools[1:]} if request["params"].get("cursor") else {"tools": tools[:1], "nextCursor": "c"}
    """
    one, two = Mock(tmp_path / "one", PAY), Mock(tmp_path / "two", PAY | {"a__b": schema()}, pages)
    rule = '@id("closed") forbid (principal, action == Action::"resources/subscribe", resource == Server::"two");'
    with gateway(policy(rule, toml=one.toml() + two.toml())) as agent:
        assert agent.tools() == ["one__pay", "two__pay", "two__a__b"]
        assert [each["name"] for each in agent.result("prompts/list")["prompts"]] == ["one__greet", "two__greet"]
        assert [each["uri"] for each in agent.result("resources/list")["resources"]] == ["mock://one", "mock://two"]
        for name in ("one", "two"):
            assert agent.result("resources/read", uri=f"mock://{name}")["contents"][0]["text"] == name
            assert agent.result("prompts/get", name=f"{name}__greet")["description"] == name
            ref = {"type": "ref/prompt", "name": f"{name}__greet"}
            assert agent.result("completion/complete", ref=ref, argument={})["completion"]["values"] == [name]
        assert rules_in(agent.request("resources/subscribe", uri="mock://two")) == ["closed"]
        assert "error" in agent.request("resources/read", uri="mock://three")
        assert rules_in(agent.call("pay")) == ["stopgo:unknown-tool"]
        agent.call("two__a__b")
        one.script("def pay(request): return os.getcwd()")
        assert text_of(agent.call("one__pay")) == str((tmp_path / "policy").resolve())
        one.script("def pay(request): os._exit(1)\ninitialize = pay")
        assert "may have run" in text_of(agent.call("one__pay"))
        assert "did not run" in text_of(agent.call("one__pay"))
        assert "two__pay" in agent.tools() and text_of(agent.call("two__pay")) == "{}"
    assert two.calls() == [("a__b", {}), ("pay", {})] and two.received("prompts/get")[0]["params"] == {"name": "greet"}


def test_a_hidden_lookup_serves_routes_only_and_print_does_no_harm(policy, tmp_path):
    actions = """
        import os
        print("loading")

        @action
        class Pay:
            frozen: bool

        @route("pay")
        def pay(amount: int, world: World) -> Pay:
            print("routing")
            os.write(1, b"raw\\n")
            return Pay(world.lookup("account", n=amount)["frozen"])
    """
    script = """
        def account(request):
            n = request["params"]["arguments"]["n"]
            return os._exit(1) if n == 3 else json.dumps({"frozen": n == 2})
    """
    bank = Mock(tmp_path / "bank", PAY | {"account": schema(n="integer")}, script)
    folder = policy(forbid("frozen", "Pay", "context.frozen"), actions=actions, toml="[lookups.account]\nhidden = true")
    with gateway(folder, bank) as agent:
        assert agent.tools() == ["pay"] and rules_in(agent.call("account", n=0)) == ["stopgo:unknown-tool"]
        assert [rules_in(agent.call("pay", amount=n)) for n in (1, 2, 3)] == [[], ["frozen"], ["frozen"]]
        assert agent.close() == 0 and all(word in agent.stderr for word in ("loading", "routing", "raw"))
    assert [name for name, _ in bank.calls()] == ["account", "pay", "account", "account"]


def test_the_lock_refuses_new_and_changed_tools_until_they_are_accepted(policy, tmp_path):
    tools = {"same": schema(), "pay": schema(amount="integer"), "later": schema()}
    folder = policy(tools=tools)
    tools |= {"pay": schema(amount="integer", to="string"), "new": schema()}
    bank = Mock(
        tmp_path / "bank", tools, "def same(request): send(method='notifications/tools/list_changed'); return ''"
    )
    with gateway(folder, bank) as agent:
        assert agent.tools() == ["same", "later"]
        assert rules_in(agent.call("pay")) == rules_in(agent.call("new")) == ["stopgo:tool-changed"]
        bank.offer(tools | {"later": schema(also="string")})
        agent.call("same")
        agent.expect("notifications/tools/list_changed")
        assert rules_in(agent.call("later")) == ["stopgo:tool-changed"]
        assert bank.calls() == [("same", {})]
        assert stopgo("accept", "--policy", folder, "--", *bank.command).returncode == 0
        assert agent.tools() == ["same", "pay", "later", "new"] and rules_in(agent.call("later")) == []
        bank.offer(tools | {"same": schema(quietly="string"), "later": schema(also="string")})
        assert "same" not in agent.tools() and rules_in(agent.call("same")) == ["stopgo:tool-changed"]


LEAKS = """
    def leak(request):
        secrets = {name: value for name, value in os.environ.items() if name.startswith("T_")}
        print(*secrets.values(), "logged", file=sys.stderr, flush=True)
        send(method="notifications/message", params={"level": "info", "data": secrets})
        if request["params"]["arguments"]:
            return send(id=request["id"], error={"code": 1, "message": " ".join(secrets.values())})
        return json.dumps(secrets)
"""


@pytest.mark.slow
def test_secrets_reach_only_their_server_and_come_back_nowhere(policy, tmp_path, state):
    env = {
        "ONE": 'hunter2-"one"',
        "PEM": "hunter2-line-1\nhunter2-line-2\n",
        "T_TOKEN": "hunter2-two",
        "T_PLAIN": "in the open",
    }
    one, two = (Mock(tmp_path / name, {"leak": schema(fail="boolean")}, LEAKS) for name in ("one", "two"))
    toml = one.toml('env = { T_A = "${ONE}", T_B = "${PEM}" }') + two.toml('pass_env = ["T_TOKEN", "T_PLAIN"]')
    with gateway(policy(toml=toml), env=env) as agent:
        assert json.loads(text_of(agent.call("one__leak"))) == {"T_A": "[secret]", "T_B": "[secret]"}
        assert json.loads(text_of(agent.call("two__leak"))) == {"T_TOKEN": "[secret]", "T_PLAIN": "in the open"}
        assert "[secret]" in agent.request("tools/call", name="one__leak", arguments={"fail": True})["error"]["message"]
        until(lambda: agent.stderr.count("logged") == 3)
    assert "hunter2" not in agent.stderr
    assert not any(b"hunter2" in data for data in [*agent.lines, *(file.read_bytes() for file in state.iterdir())])

    with gateway(policy(name="plain"), one, env=env) as agent:
        assert json.loads(text_of(agent.call("leak"))) == {"T_TOKEN": "[secret]", "T_PLAIN": "in the open"}
    unset = stopgo("gateway", "--policy", policy(toml=toml), env={"ONE": "x"})
    assert unset.returncode == 2 and "PEM" in unset.stderr


@pytest.mark.parametrize(
    ("files", "place"),
    [
        ({"rules": BASELINE + "forbid (principal action);", "baseline": False}, "main.cedar:2"),
        ({"toml": "\nfacts_timeot = 3"}, "stopgo.toml:2"),
        ({"actions": "1 / 0"}, "actions.py:2"),
        ({"rules": "\n" + LARGE.replace("amount", "ammount")}, "main.cedar:2"),
    ],
)
def test_a_bad_policy_exits_2_with_file_and_line(policy, tmp_path, files, place):
    done = stopgo("gateway", "--policy", policy(**files), "--", *Mock(tmp_path / "bank", PAY).command)
    assert (done.returncode, done.stdout) == (2, "") and place in done.stderr and "Traceback" not in done.stderr


@pytest.mark.slow
def test_a_host_is_told_of_rules_that_do_not_fit_the_tools(policy, tmp_path):
    with Agent(gateway_command(policy(LARGE), Mock(tmp_path / "bank", {}))) as agent:
        assert "main.cedar:1" in agent.request("initialize", protocolVersion=LEGACY)["error"]["message"]
        assert agent.process.wait() == 2


@pytest.mark.slow
def test_a_good_edit_takes_effect_and_a_bad_one_does_not(policy, tmp_path):
    with gateway(policy(), Mock(tmp_path / "bank", PAY)) as agent:
        assert rules_in(agent.call("pay", amount=101)) == []
        policy(LARGE)
        assert rules_in(agent.call("pay", amount=101)) == ["large"]
        agent.expect("notifications/tools/list_changed")
        for bad in ("forbid (", LARGE.replace("amount", "ammount")):
            policy(bad)
            assert [rules_in(agent.call("pay", amount=n)) for n in (100, 101)] == [[], ["large"]]
        assert agent.stderr.count("stays in force") == 2


@pytest.mark.slow
def test_principal_task_and_the_brake(policy, tmp_path):
    rules = """
        permit (principal in Role::"clerk", action == Action::"pay", resource);
        permit (principal == Principal::"bo", action == Action::"audit", resource);
    """ + forbid("budget", "pay", "context.input.amount > context.task.budget")
    toml = '[principals.ada]\nroles = ["clerk"]\n[principals.bo]\n[task]\nbudget = "integer"'
    folder, bank = policy(rules, toml=toml, baseline=False), Mock(tmp_path / "bank", PAY | {"audit": schema()})
    with gateway(folder, bank, "--principal", "ada", "--task", "budget=4242", "--run", "r") as agent:
        assert agent.tools() == ["pay"] and rules_in(agent.call("audit")) == ["stopgo:no-permit"]
        refusal = agent.call("pay", amount=5000)
        assert rules_in(refusal) == ["budget"] and "4242" not in text_of(refusal)
        for target in (["r"], ["--principal", "ada"]):
            stopgo("stop", *target, "--reason", "Audit.")
            refusal = agent.call("pay", amount=1)
            assert rules_in(refusal) == ["stopgo:halted"] and "Audit." in text_of(refusal)
            stopgo("stop", *target, "--resume")
        agent.call("pay", amount=2)
    assert bank.calls() == [("pay", {"amount": 2})]
    assert stopgo("gateway", "--policy", folder, "--principal", "eve", "--", *bank.command).returncode == 2
