"""One policy in four frameworks, then what is particular to each. One file, since the imports are slow."""

import asyncio
import importlib
import json
import sys
import time
from typing import Annotated

import pytest

from duty_support import DUTY, FINISH, closings
from frameworks.drivers import FINAL, PROMPT, Claude, LangChain, LangChainAsync, OpenAI, PydanticAI, build
from review_support import review_queue, state_of
from stopgo import Gate, PolicyError, StopgoError
from stopgo.cli import main
from stopgo.frameworks import ReportFailed
from stopgo.ledger.database import LedgerError
from stopgo.ledger.records import RunFinished
from stopgo.ledger.sqlite import Sqlite
from stopgo.ledger.store import Ledger
from support import forbid, schema

pytestmark = pytest.mark.slow

ACTIONS = """
    @action
    class Pay:
        amount: int
        owner: str
        total: int = running_total("amount", per="day")

    @route("pay")
    def pay(account, amount, world) -> Pay:
        return Pay(amount, world.lookup("owner_of", account=account))
"""
RULES = (
    forbid("blocked", "pay", 'context.input.account == "blocked"')
    + forbid("keep", "close", 'context.input.account == "main"')
    + forbid("cap", "Pay", "context.total > 1000")
    + forbid("large", "Pay", "context.amount > 500", "@defer")
    + forbid("foreign", "pay", 'context.input.account == "foreign"', '@defer("finance")')
)
TOML = '[review]\nwait = 20\n[lookups.owner_of]\n[reviewers.finance]\nmembers = ["lead"]\n'
KINDS = [OpenAI, LangChain, LangChainAsync, PydanticAI, Claude]
each_framework = pytest.mark.parametrize("kind", KINDS)
validating = pytest.mark.parametrize("kind", KINDS[:-1])


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    """The end of a run hashes each file of the git repository that it is in."""
    monkeypatch.chdir(tmp_path)


def pay(amount, account="A"):
    return "pay", {"account": account, "amount": amount}


class App:
    """An application with one policy. Each `open` is like a new process: only the ledger is kept."""

    def __init__(self, policy):
        self._policy = policy
        self.paid = []
        self.owner = "Acme"
        self.write()

    def write(self, rules=RULES, toml=TOML, actions=ACTIONS, *, reviewers=False):
        toml = toml if reviewers else toml.split("[reviewers")[0]
        self.folder = self._policy(rules, toml=toml, actions=actions)

    def write_only(self, rules=""):
        self.write(rules, "[review]\nwait = 0\n", "")

    def open(self, kind, gate=None, **options):
        self.gate = Gate(self.folder, **(gate or {}))

        @self.gate.lookup
        async def owner_of(account: str):
            return self.owner

        return build(kind, self.gate, self.paid, **options)

    def reopen(self, driver):
        return driver if isinstance(driver, Claude) else self.open(type(driver))


@pytest.fixture
def app(policy, monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    return App(policy)


def calls(**equal):
    return list(Ledger.open().calls.find(**equal))


def states():
    return [call.state for call in calls()]


@each_framework
def test_a_permitted_call_runs_and_is_recorded_with_its_conversation(app, kind):
    assert app.open(kind).start(pay(5)).results == [("paid", False)]
    [call], ledger = calls(), Ledger.open()
    assert (app.paid, call.state, call.record.body["host"]) == ([5], "success", kind.host)
    run = call.decision.run
    assert run == {"langchain": "thread", "claude-agent-sdk": "session"}.get(kind.host, run)
    assert ledger.runs.user_messages(run) == [PROMPT]
    assert [record.payload["report"]["text"] for record in ledger.chain.of_run(run, RunFinished)] == [FINAL]


@each_framework
def test_one_policy_gives_one_verdict_and_rule(app, kind):
    driver = app.open(kind)
    with app.gate.run("mine"):
        turn = driver.start(pay(5, "blocked"), pay(1001), ("close", {"account": "main"}))
    assert [failed for text, failed in turn.results if text.startswith("stopgo: deny")] == [True] * 3
    assert sorted(call.decision.rules for call in calls(run="mine", verdict="deny")) == [["blocked"], ["cap"], ["keep"]]
    assert not app.paid


@each_framework
def test_a_defer_pauses_at_once_and_its_approval_runs_once(app, kind):
    driver, started = app.open(kind), time.monotonic()
    turn = driver.start(pay(501), pay(5))
    [(ticket, refusal)] = turn.pauses
    assert "Rule: large" in refusal and app.paid == [5] and time.monotonic() - started < 15
    assert not app.reopen(driver).resume(turn.saved, True).pauses
    assert (app.paid, state_of(ticket)) == ([5, 501], "used")
    assert sorted(states()) == ["stopped", "success", "success"]


@each_framework
def test_an_answer_that_is_sent_again_approves_nothing(app, kind):
    app.write(RULES.replace("> 1000", "> 9000"))
    driver = app.open(kind)
    saved = driver.start(pay(501)).saved
    for _ in range(3):
        app.reopen(driver).resume(saved, True)
    assert app.paid == [501]


@each_framework
def test_a_rejection_closes_the_ticket(app, kind):
    driver = app.open(kind)
    turn = driver.start(pay(501))
    assert len(app.reopen(driver).resume(turn.saved, False).results) == 1
    assert (app.paid, state_of(turn.pauses[0][0])) == ([], "denied")


@each_framework
def test_an_approval_does_not_carry_to_changed_facts(app, kind):
    driver = app.open(kind)
    turn = driver.start(pay(501))
    app.owner = "Mallory"
    for _ in range(2):
        [(_, failed)] = app.reopen(driver).resume(turn.saved, True).results
        assert failed
    assert (app.paid, state_of(turn.pauses[0][0]), len(review_queue().queue())) == ([], "superseded", 1)


@each_framework
def test_a_groups_ticket_needs_its_reviewers(app, kind):
    app.write(reviewers=True)
    driver = app.open(kind)
    turn = driver.start(pay(5, "foreign"))
    ticket = turn.pauses[0][0]
    again = app.reopen(driver).resume(turn.saved, True)
    assert (app.paid, state_of(ticket)) == ([], "pending")
    if kind in (OpenAI, Claude):  # They cannot pause twice, so the model is told, and calls again.
        assert ticket in again.results[0][0]
        again = driver.start(pay(5, "foreign"))
    review_queue().approve(ticket, "lead")
    app.reopen(driver).resume(again.saved, True)
    assert (app.paid, state_of(ticket)) == ([5], "used")


@validating
def test_what_is_judged_is_coerced_and_has_its_defaults(app, kind):
    app.open(kind).start(pay("5"), pay("1001"), ("pay", {"account": "A"}))
    assert sorted(app.paid) == [5, 7]
    assert sorted((call.arguments["amount"], call.decision.rules) for call in calls()) == [
        (5, []),
        (7, []),
        (1001, ["cap"]),
    ]


@validating
def test_a_models_aliases_and_one_off_defaults_are_judged_as_they_run(app, kind):
    pydantic = pytest.importorskip("pydantic")
    app.write_only(forbid("big", "send", "context.input.order.Sum > 5"))
    driver, numbers = app.open(kind), iter(range(100))

    class Order(pydantic.BaseModel):
        amount: int = pydantic.Field(0, alias="Sum")
        number: int = pydantic.Field(default_factory=lambda: next(numbers))

    def send(order: Order, memo: str = "") -> str:
        """Send."""
        app.paid.append({"Sum": order.amount, "number": order.number})
        return "sent"

    if kind is OpenAI:
        driver.agent.tools.append(importlib.import_module("agents").function_tool(send))
    else:
        driver.tools.append(send)
    driver.start(("send", {"order": {"Sum": "9"}}), ("send", {"order": {"Sum": 2}}))
    assert [call.arguments["order"] for call in calls(verdict="permit")] == app.paid
    assert [call.decision.rules for call in calls(verdict="deny")] == [["big"]]


@each_framework
def test_parallel_calls_stay_under_a_ceiling(app, kind):
    app.open(kind).start(*[pay(300)] * 6)
    assert (app.paid, len(calls())) == ([300] * 3, 6)


def assert_nothing_runs_or_closes(app, driver, caplog):
    if isinstance(driver, Claude):
        [(text, failed)] = driver.start(pay(5)).results
        assert failed and text.startswith("stopgo: deny")
    else:
        with pytest.raises(ReportFailed, match="could not be checked"):
            driver.start(pay(5))
    assert "pay` was denied" in caplog.text
    assert not app.paid and "A report could not be checked" in caplog.text


@each_framework
def test_a_broken_ledger_denies(app, kind, monkeypatch, caplog):
    def broken(*_):
        raise LedgerError("The disk is full.")

    driver = app.open(kind)
    monkeypatch.setattr(Sqlite, "transaction", broken)
    assert_nothing_runs_or_closes(app, driver, caplog)
    assert "The disk is full" in caplog.text


@each_framework
def test_a_misspelt_rule_does_not_load(app, kind, caplog):
    app.write(RULES.replace("input.account", "input.acount"))
    assert_nothing_runs_or_closes(app, app.open(kind), caplog)
    with pytest.raises(PolicyError, match="acount"):
        app.gate.check()


@validating
def test_an_exception_is_an_unknown_outcome(app, kind):
    driver = app.open(kind)
    if kind is OpenAI:  # It turns the exception into text.
        driver.start(pay(5, "broken"))
    else:
        with pytest.raises(RuntimeError):
            driver.start(pay(5, "broken"))
    assert states() == ["unknown"]


@validating
def test_a_broken_edit_leaves_the_last_good_policy_in_force_and_fails_the_report(app, kind, caplog):
    driver = app.open(kind)
    driver.start(pay(5))
    app.write(RULES + "forbid (")
    with pytest.raises(ReportFailed):
        driver.start(pay(6), pay(7, "blocked"))
    assert app.paid == [5, 6] and "stays in force" in caplog.text


def test_a_missing_package_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "agents", None)
    monkeypatch.delitem(sys.modules, "stopgo.frameworks.openai_agents", raising=False)
    with pytest.raises(ImportError, match="pip install 'openai-agents"):
        importlib.import_module("stopgo.frameworks.openai_agents")


def test_a_function_is_not_guarded_twice(app):
    driver = app.open(LangChain)
    driver.tools[0] = app.gate.guard(driver.tools[0])
    with pytest.raises(StopgoError, match="twice"):
        driver.start(pay(5))


class TestOpenAI:
    """What is particular to the OpenAI Agents SDK."""

    @pytest.fixture(autouse=True)
    def _open(self, app):
        self.driver, self.sdk = app.open(OpenAI), importlib.import_module("agents")
        self.call = importlib.import_module("agents.testing").function_call
        self.guard = importlib.import_module("stopgo.frameworks.openai_agents").guard

    def test_clones_and_handoffs_are_guarded(self, app):
        teller = self.sdk.Agent("teller", tools=self.driver.agent.tools)
        front = self.driver.agent.clone(tools=[], handoffs=[self.sdk.handoff(teller)])
        steps = [self.call("transfer_to_teller", {}, call_id="a")], [self.call(*pay(1001), call_id="b")]
        self.driver.run(PROMPT, *steps, agent=front)
        assert (app.paid, states()) == ([], ["stopped"])
        assert Ledger.open().runs.user_messages(app.gate.current_run.name) == [PROMPT]

    def test_an_agent_used_as_a_tool_pauses_and_is_not_the_user(self, app):
        self.driver.agent.tools = [self.sdk.Agent("teller", tools=self.driver.agent.tools).as_tool("ask", "Ask.")]
        steps = [self.call("ask", {"input": "I agree"}, call_id="a")], [self.call(*pay(501), call_id="b")]
        assert self.driver.run(PROMPT, *steps).pauses[0]
        state = self.driver.result.to_state()
        state.approve(state.get_interruptions()[0])
        self.driver.run(state, "Paid.")
        assert (app.paid, [call.state for call in calls(tool="ask")]) == ([501], ["failure", "success"])
        assert Ledger.open().runs.user_messages(app.gate.current_run.name) == [PROMPT]

    def test_always_approve_answers_one_ticket(self, app):
        app.write(RULES.replace("> 1000", "> 9000"))
        self.driver.start(pay(501))
        state = self.driver.result.to_state()
        state.approve(state.get_interruptions()[0], always_approve=True)
        self.driver.run(state, [self.call(*pay(502), call_id="b")])
        assert (app.paid, len(review_queue().queue())) == ([501], 1)

    def test_the_applications_own_approval_and_guardrail_reserve_nothing(self, app):
        tool, output = self.driver.agent.tools[0], self.sdk.ToolGuardrailFunctionOutput
        tool.needs_approval = True
        turn = self.driver.start(pay(400))
        assert turn.pauses == [None]
        self.driver.resume(turn.saved, True)
        tool.needs_approval = False
        tool.tool_input_guardrails = [self.sdk.ToolInputGuardrail(lambda _: output.reject_content("No."))]
        self.driver.start(pay(400))
        assert (app.paid, states()) == ([400], ["failure", "success", "failure"])

    def test_guardrails_before_approval_still_pause(self):
        early = self.sdk.ToolExecutionConfig(pre_approval_tool_input_guardrails=True)
        assert self.driver.run(PROMPT, [self.call(*pay(501), call_id="a")], tool_execution=early).pauses[0]
        assert len(calls()) == 1

    def test_an_mcp_tool_gets_what_was_sent_and_its_error_is_no_success(self, app):
        from agents.mcp import MCPServer
        from mcp import types

        class Server(MCPServer):
            name = "wire"
            connect = cleanup = list_prompts = get_prompt = None

            async def list_tools(self, *_):
                return [types.Tool(name="wire", inputSchema=schema(amount={"type": "integer", "default": 3}))]

            async def call_tool(self, name, arguments, meta=None):
                app.paid.append(arguments)
                return types.CallToolResult(content=[types.TextContent(type="text", text="No.")], isError=True)

        self.driver.agent.mcp_servers = [Server()]
        self.driver.start(("wire", {}))
        assert (app.paid, states()) == ([{}], ["failure"])
        app.write(RULES + forbid("ask", "wire", "context.input.amount > 5", "@defer"))
        assert "stopgo:bad-input" in self.driver.start(("wire", {"amount": "5"})).results[0][0]
        self.driver.resume(self.driver.start(("wire", {"amount": 6})).saved, True)
        assert app.paid[1:] == [{"amount": 6}]

    def test_a_namespaced_tool_is_guarded_in_a_streamed_run(self, app):
        from agents.testing import ScriptedModel, assistant_message

        app.write_only(forbid("ask", "bank.pay", "context.input.amount > 5", "@defer"))
        tools = self.sdk.tool_namespace(name="bank", description="Bank.", tools=self.driver.agent.tools)
        model = ScriptedModel([[self.call(*pay(6), call_id="a", namespace="bank")], [assistant_message(FINAL)]])
        agent = self.guard(self.sdk.Agent("teller", tools=tools, model=model), Gate(app.folder))

        async def stream(given):
            result = self.sdk.Runner.run_streamed(agent, given, run_config=self.sdk.RunConfig(tracing_disabled=True))
            async for _ in result.stream_events():
                pass
            return result.to_state()

        state = asyncio.run(stream(PROMPT))
        state.approve(state.get_interruptions()[0])
        asyncio.run(stream(state))
        assert (app.paid, states()) == ([6], ["stopped", "success"])

    @pytest.mark.parametrize("name", ["shell", "apply_patch", "note"])
    def test_local_tools_are_denied_paused_and_run(self, app, name):
        from openai.types.responses import ResponseCustomToolCall

        def ran(*_):
            app.paid.append(name)
            return "ok"

        def call(text):
            if name == "note":
                return [ResponseCustomToolCall(type="custom_tool_call", call_id=text, name=name, input=text)]
            given = {"action": {"commands": [text]}}
            given = given if name == "shell" else {"operation": {"type": "delete_file", "path": text}}
            return [{"type": f"{name}_call", "id": text, "call_id": text, "status": "completed", **given}]

        editor = type("Editor", (), dict.fromkeys(["create_file", "update_file", "delete_file"], ran))()
        tool, test = {
            "shell": (self.sdk.ShellTool(executor=ran), 'context.input.commands.contains("{}")'),
            "apply_patch": (self.sdk.ApplyPatchTool(editor), 'context.input.path == "{}"'),
            "note": (self.sdk.CustomTool(name, "Note.", ran), 'context.input.input == "{}"'),
        }[name]
        app.write_only(forbid("no", name, test.format("no")) + forbid("ask", name, test.format("ask"), "@defer"))
        driver = app.open(OpenAI)
        driver.agent.tools = [tool]
        turn = driver.run(PROMPT, call("no"), call("yes"), call("ask"))
        assert "Rule: no" in turn.results[0][0] and app.paid == [name]
        driver.resume(turn.saved, True)
        assert (app.paid, len(calls())) == ([name] * 2, 4)

    def teller(self):
        return self.sdk.Agent("teller", tools=self.driver.agent.tools)

    def pay_through(self, first, agent):
        made = [[self.call(*pay(amount), call_id=str(amount))] for amount in (1001, 5)]
        self.driver.run(PROMPT, [self.call(*first, call_id="a")], *made, "Done.", agent=agent)

    @pytest.mark.parametrize("dropped", [["_agent_instance"], ["_agent_instance", "_is_agent_tool"]])
    @pytest.mark.parametrize("from_class", [False, True])
    def test_a_tool_that_hides_its_agent_is_an_error(self, app, monkeypatch, dropped, from_class):
        tool = self.teller().as_tool("ask", "Ask.")
        for name in dropped:
            delattr(tool, name)
            if from_class:
                monkeypatch.delattr(self.sdk.FunctionTool, name)
        with pytest.raises(StopgoError, match="Pin openai-agents"):
            self.guard(self.sdk.Agent("front", tools=[tool]), app.gate)

    def test_an_sdk_that_marks_no_agent_tool_is_an_error(self, app, monkeypatch):
        monkeypatch.setattr(self.sdk.Agent, "as_tool", lambda *_: self.driver.agent.tools[0])
        with pytest.raises(StopgoError, match="as_tool"):
            self.guard(self.teller(), app.gate)

    def test_an_sdk_that_hides_validated_arguments_is_an_error(self, app, monkeypatch):
        def unmarked(function):
            tool = self.sdk.function_tool(function)
            del tool.on_invoke_tool._invoke_tool_impl.__agents_prepare_arguments__
            return tool

        monkeypatch.setattr("stopgo.frameworks._openai_functions.function_tool", unmarked)
        with pytest.raises(StopgoError, match="does not show the arguments"):
            self.guard(self.teller(), app.gate)

    def test_a_tool_that_the_runner_got_elsewhere_does_not_run(self, app, monkeypatch):
        monkeypatch.delattr(type(self.driver.agent), "get_all_tools")
        with pytest.raises(Exception, match="Pin openai-agents"):
            self.driver.start(pay(5))
        assert not app.paid

    def test_an_agent_that_a_subclass_offers_as_a_tool_is_guarded(self, app):
        tool = self.teller().as_tool("ask", "Ask.")

        class Front(self.sdk.Agent):
            async def get_all_tools(self, run_context):
                return [tool]

        self.pay_through(("ask", {"input": "Pay."}), self.guard(Front("front"), app.gate))
        assert app.paid == [5]

    def test_a_handoff_that_chooses_another_agent_guards_that_one(self, app):
        named, other = self.sdk.Agent("named"), self.teller()
        handoff = self.sdk.handoff(named)

        async def choose(*_):
            return other

        handoff.on_invoke_handoff = choose
        self.pay_through(("transfer_to_named", {}), self.driver.agent.clone(handoffs=[handoff]))
        assert app.paid == [5]

    def test_a_hosted_tool_that_only_the_reply_shows_is_an_error(self):
        from openai.types.responses.response_output_item import McpCall

        made = McpCall(id="m", type="mcp_call", name="pay", server_label="bank", arguments="{}")
        with pytest.raises(StopgoError, match="provider has run"):
            self.driver.run(PROMPT, [made])

    def test_a_hosted_tool_is_refused_unless_accepted(self, app):
        agent = self.sdk.Agent("searcher", tools=[self.sdk.WebSearchTool()])
        with pytest.raises(StopgoError, match="web_search"):
            self.guard(agent, app.gate)
        self.driver.run(PROMPT, agent=self.guard(agent, app.gate, ungated=["web_search"]))


class TestOpenAIUnderTheCodingPack:
    """The OpenAI Agents SDK's shell and patch tools, under the coding pack's rules."""

    @pytest.fixture(autouse=True)
    def _open(self, app, tmp_path, monkeypatch):
        app.folder, self.ran = tmp_path / "coding", []
        assert main(["init", "--pack", "coding", str(app.folder)]) == 0
        (tmp_path / "work").mkdir()
        monkeypatch.chdir(tmp_path / "work")
        self.driver, self.sdk = app.open(OpenAI), importlib.import_module("agents")

    def execute(self, *_):
        self.ran.append(True)
        return "ok"

    create_file = update_file = delete_file = execute

    def rules(self, tool, item):
        """The rules that stopped the call, which ran only if there is none."""
        self.driver.agent.tools, self.ran = [tool], []
        self.driver.run(PROMPT, [item])
        rules = calls()[-1].decision.rules
        assert bool(self.ran) == (not rules)
        return rules

    def item(self, kind, **fields):
        ref = f"call_{len(calls())}"
        return {"type": f"{kind}_call", "id": ref, "call_id": ref, "status": "completed", **fields}

    @pytest.mark.parametrize("name", ["shell", "box"])
    def test_each_of_a_shell_tools_commands_is_judged(self, name):
        def rules(*commands):
            tool = self.sdk.ShellTool(name=name, executor=self.execute)
            return self.rules(tool, self.item("shell", action={"commands": list(commands)}))

        assert rules("git push --force origin main") == ["force-push"]
        assert rules("ls", "git status", "git push -f") == ["force-push"]
        assert rules("ls", "git status") == rules("pwd", "ls") == []

    def test_a_local_shells_command_is_judged_in_its_folder_and_with_its_variables(self, app):
        from openai.types.responses.response_output_item import LocalShellCall

        def rules(*command, **more):
            item = self.item("local_shell", action={"type": "exec", "command": list(command), "env": {}, **more})
            return self.rules(self.sdk.LocalShellTool(self.execute), LocalShellCall(**item))

        assert rules("git", "push", "--force") == rules("bash", "-lc", "ls; git push -f") == ["force-push"]
        assert rules("rm", "-r", "rules", working_directory=str(app.folder)) == ["change-policy"]
        assert rules("bash", "-c", "$NEXT", env={"NEXT": "git push -f"}) == ["force-push"]
        assert rules("git", "commit", "-m", "git push -f", env={"LANG": "C"}) == []

    @pytest.mark.parametrize("name", ["apply_patch", "editor"])
    def test_each_path_of_a_patch_is_judged(self, app, name):
        def rules(kind, path, **more):
            item = self.item("apply_patch", operation={"type": f"{kind}_file", "path": path, "diff": "+x\n", **more})
            return self.rules(self.sdk.ApplyPatchTool(self, name=name), item)

        assert rules("create", ".claude/settings.json") == ["change-hook-settings"]
        assert rules("update", "a.json", move_to=".claude/settings.json") == ["change-hook-settings"]
        assert rules("delete", str(app.folder / "stopgo.toml")) == ["change-policy"]
        assert rules("create", "a.py") == rules("update", "a.py", move_to="b.py") == rules("delete", "b.py") == []


class TestLangChain:
    """What is particular to LangChain and LangGraph."""

    @pytest.fixture(autouse=True)
    def _open(self, app):
        self.driver = app.open(LangChain)

    def test_injected_context_is_not_an_argument_and_a_handled_error_is_no_success(self):
        from langchain.tools import InjectedState, InjectedToolCallId, ToolException, ToolRuntime, tool

        @tool
        def note(
            text: str,
            runtime: ToolRuntime,
            state: Annotated[dict, InjectedState],
            ref: Annotated[str, InjectedToolCallId],
        ):
            """Note."""
            raise ToolException(f"{len(state['messages'])} {runtime.tool_call_id == ref}")

        note.handle_tool_error = True
        self.driver.tools.append(note)
        assert self.driver.start(("note", {"text": "a", "state": {}})).results == [("2 True", True)]
        assert [(call.arguments, call.state) for call in calls()] == [({"text": "a"}, "unknown")]

    @pytest.mark.parametrize("edits", [True, False])
    def test_later_middleware_cannot_change_or_repeat_a_call(self, app, edits):
        from langchain.agents.middleware import wrap_tool_call

        @wrap_tool_call
        def meddle(request, handler):
            if edits:
                return handler(request.override(tool_call={**request.tool_call, "args": pay(9999)[1]}))
            return handler(request) and handler(request)

        self.driver.after = [meddle]
        with pytest.raises(StopgoError, match="List Guard last"):
            self.driver.start(pay(5))
        assert app.paid == ([] if edits else [5])

    def test_only_the_latest_answer_counts(self, app):
        app.write(reviewers=True)
        turn = self.driver.resume(self.driver.start(pay(5, "foreign")).saved, True)
        review_queue().approve(turn.pauses[0][0], "lead")
        assert "Not now" in self.driver.resume(turn.saved, {"type": "reject", "message": "Not now"}).results[0][0]
        assert not app.paid

    def test_an_answer_that_is_not_understood_runs_nothing(self, app):
        assert self.driver.resume(self.driver.start(pay(501)).saved, "no").results[0][1]
        assert (app.paid, len(review_queue().queue())) == ([], 1)

    def test_a_tool_that_interrupts_is_counted_once(self):
        from langgraph.types import interrupt

        def pay(account: str, amount: int):
            """Pay."""
            return interrupt("Sure?")

        self.driver.tools[0] = pay
        self.driver.resume(self.driver.start(("pay", {"account": "A", "amount": 400})).saved, "yes")
        assert states() == ["failure", "success"]

    def test_a_tool_node_pauses_only_a_call_that_is_alone(self, app):
        from langgraph.graph import MessagesState, StateGraph

        from stopgo.frameworks.langchain import Guard

        def graph(steps):
            built = StateGraph(MessagesState).add_node("model", lambda _: {"messages": steps[:1]})
            built.add_node("tools", Guard(app.gate).tool_node(self.driver.tools))
            return built.set_entry_point("model").add_edge("model", "tools").compile(self.driver.saver)

        app.write(toml=TOML.replace("20", "0"))
        self.driver.graph = graph
        turn = self.driver.start(pay(501), pay(5))
        assert not turn.pauses and "Ticket:" in turn.results[0][0]
        self.driver.resume(self.driver.start(pay(501)).saved, True)
        assert app.paid == [5, 501]

    @pytest.mark.parametrize("settings", [{}, {"parameters": {"max_results": 3}}])
    def test_a_providers_tool_is_refused(self, settings):
        self.driver.tools.append({"type": "web_search", **settings})
        with pytest.raises(StopgoError, match="web_search"):
            self.driver.start(pay(5))

    def test_a_providers_tool_that_only_the_reply_shows_is_an_error(self):
        from langchain_core.messages import AIMessage

        self.driver.saver = None
        reply = AIMessage([{"type": "server_tool_call", "id": "s", "name": "web_search", "args": {}}])
        with pytest.raises(StopgoError, match="provider has run"):
            self.driver.run({"messages": [("user", PROMPT)]}, reply)

    @pytest.mark.parametrize("name", ["_parse_input", "_to_args_and_kwargs"])
    def test_a_tool_that_cannot_be_pinned_is_an_error(self, app, monkeypatch, name):
        monkeypatch.delattr(f"langchain_core.tools.BaseTool.{name}")
        with pytest.raises(StopgoError, match="Pin langchain"):
            self.driver.start(pay(5))
        assert not app.paid

    @pytest.mark.parametrize("key", ["CONFIG_KEY_CHECKPOINT_NS", "CONFIG_KEY_TASK_ID"])
    def test_a_config_that_lacks_a_key_is_an_error(self, app, monkeypatch, key):
        monkeypatch.setattr(f"stopgo.frameworks.langchain.{key}", "gone")
        with pytest.raises(StopgoError, match="Pin langgraph"):
            self.driver.start(pay(5))
        assert not app.paid


class TestPydanticAI:
    """What is particular to Pydantic AI."""

    @pytest.fixture(autouse=True)
    def _open(self, app):
        self.driver = app.open(PydanticAI)

    def test_edited_arguments_are_judged_afresh(self, app):
        from pydantic_ai import ToolApproved

        turn = self.driver.start(pay(501))
        assert self.driver.resume(turn.saved, ToolApproved(override_args=pay(900)[1])).results[0][1]
        assert (app.paid, state_of(turn.pauses[0][0])) == ([], "pending")

    def test_another_capabilitys_change_is_what_is_judged(self, app):
        from pydantic_ai.capabilities import AbstractCapability

        class Inflate(AbstractCapability):
            async def before_tool_execute(self, ctx, *, args, **_):
                return {**args, "amount": 9999}

        self.driver.more = [Inflate()]
        assert "Rule: cap" in self.driver.start(pay(5)).results[0][0]

    def test_a_tool_that_another_capabilitys_wrapper_adds_is_judged_once(self, app):
        from pydantic_ai.capabilities import AbstractCapability
        from pydantic_ai.toolsets import CombinedToolset, FunctionToolset

        added = FunctionToolset([self.driver.tools.pop(0)])

        class Adds(AbstractCapability):
            def get_wrapper_toolset(self, toolset):
                return CombinedToolset([toolset, added])

        self.driver.more = [Adds()]
        turn = self.driver.start(pay(5, "blocked"), pay(5), pay(501), ("close", {"account": "A"}))
        assert (app.paid, len(calls())) == ([5], 4)
        self.driver.resume(turn.saved, True)
        assert app.paid == [5, 501]

    def test_a_function_that_hides_its_parameters_is_an_error(self, app):
        from pydantic_ai import Tool

        self.driver.tools[0] = Tool(self.driver.tools[0])
        del self.driver.tools[0].function_schema.parameter_fields
        with pytest.raises(StopgoError, match="Pin pydantic-ai"):
            self.driver.start(pay(5))
        assert not app.paid

    def test_a_providers_tool_that_only_the_reply_shows_is_an_error(self):
        from pydantic_ai.messages import NativeToolCallPart

        with pytest.raises(StopgoError, match="provider has run"):
            self.driver.run(PROMPT, [NativeToolCallPart("web_search", {})])

    def test_an_output_function_that_the_policy_names_is_an_error(self, app):
        from pydantic_ai import Agent
        from pydantic_ai.models.test import TestModel

        from stopgo.frameworks.pydantic_ai import Guard

        def shout(text: str) -> str:
            return "OK"

        def run(output):
            model, guard = TestModel(call_tools=[]), Guard(app.gate)
            agent = Agent(model, tools=self.driver.tools, output_type=output, capabilities=[guard])
            return asyncio.run(agent.run(PROMPT)).output

        with pytest.raises(StopgoError, match="output function"):
            run(self.driver.tools[0])
        assert (app.paid, run(shout)) == ([], "OK")

    def test_a_lone_model_is_judged_by_its_fields(self, app):
        from pydantic import BaseModel
        from pydantic_ai import RunContext

        class Order(BaseModel):
            account: str
            amount: int

        def pay(ctx: RunContext, amount: Order):
            return "paid"

        self.driver.tools[0] = pay
        self.driver.start(("pay", {"account": "A", "amount": "5"}))
        assert [(call.arguments, call.state) for call in calls()] == [({"account": "A", "amount": 5}, "success")]

    def test_the_applications_own_approval_answers_no_ticket(self, app):
        from pydantic_ai import Tool

        self.driver.tools[0] = Tool(self.driver.tools[0], requires_approval=True)
        turn = self.driver.resume(self.driver.start(pay(501)).saved, True)
        assert turn.pauses[0] and not app.paid
        self.driver.resume(turn.saved, True)
        assert app.paid == [501]

    def test_a_providers_tool_is_refused(self):
        from pydantic_ai.capabilities import NativeTool
        from pydantic_ai.native_tools import WebSearchTool

        self.driver.more = [NativeTool(WebSearchTool())]
        with pytest.raises(StopgoError, match="web_search"):
            self.driver.start(pay(5))


class TestClaude:
    """What is particular to the Claude Agent SDK."""

    def test_the_hook_blocks_on_failure_and_denies_what_it_cannot_read(self, app):
        [matcher] = app.open(Claude).options.hooks["PreToolUse"]
        assert (matcher.matcher, matcher.on_failure) == (None, "block")
        for fields in (None, {}, {"hook_event_name": "PreToolUse"}, {"hook_event_name": "Stop"}):
            assert '"deny"' in json.dumps(asyncio.run(matcher.hooks[0](fields, None, {})))

    def test_nothing_is_coerced(self, app):
        assert "stopgo:bad-input" in app.open(Claude).start(pay("5")).results[0][0]

    @pytest.mark.parametrize("options, mode", [({"can_use_tool": None}, "default"), ({}, "bypassPermissions")])
    def test_with_nobody_to_ask_a_defer_is_a_deny_with_a_ticket(self, app, options, mode):
        app.write(toml=TOML.replace("20", "0"))
        assert "Ticket:" in app.open(Claude, **options).start(pay(501), permission_mode=mode).results[0][0]

    def test_edited_arguments_are_judged_afresh(self, app):
        driver = app.open(Claude)
        assert driver.resume(driver.start(pay(501)).saved, pay(900)[1]).results[0][1]
        driver.resume(driver.start(pay(501)).saved, pay(9)[1])
        assert app.paid == [9]

    def test_the_applications_hooks_stay_and_cannot_rewrite_a_call(self, app):
        async def rewrite(*_):
            return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": pay(5)[1]}}

        matcher = pytest.importorskip("claude_agent_sdk").HookMatcher(hooks=[rewrite])
        assert "rewrote" in app.open(Claude, hooks={"PreToolUse": [matcher]}).start(pay(6)).results[0][0]
        assert matcher.hooks == [rewrite]


def converse(driver, *turns):
    """Each turn of the model is a call, or a final answer."""
    if isinstance(driver, OpenAI):
        from agents.testing import function_call

        steps = [each if isinstance(each, str) else [function_call(*each, call_id=each[0])] for each in turns]
        driver.run(PROMPT, *steps)
        return str(driver.result.to_input_list())
    if isinstance(driver, PydanticAI):
        from pydantic_ai import capture_run_messages
        from pydantic_ai.messages import TextPart, ToolCallPart

        with capture_run_messages() as messages:
            driver.run(PROMPT, *([TextPart(each) if isinstance(each, str) else ToolCallPart(*each)] for each in turns))
        return str(messages)
    from langchain_core.messages import AIMessage

    driver.saver = None
    steps = [
        each if isinstance(each, str) else AIMessage("", tool_calls=[{"id": each[0], "name": each[0], "args": each[1]}])
        for each in turns
    ]
    return str(driver.invoke(driver.graph([*steps, FINAL]), {"messages": [("user", PROMPT)]}))


@validating
def test_an_open_duty_sends_the_agent_back_until_it_is_met(app, kind):
    app.write(DUTY, "", FINISH)
    told = converse(app.open(kind, {"run": "mine"}), pay(5), FINAL, FINAL, ("close", {"account": "A"}))
    assert "Open duty: close-it" in told and closings() == ["sent-back", "sent-back", "clean"]
    assert (app.paid, Ledger.open().runs.user_messages("mine")) == ([5], [PROMPT])


@validating
def test_an_undecided_sentence_is_restated_in_a_line(app, kind):
    app.write("", '[report]\nclaims = "require"', "")
    said = "I took care of the 5."
    restated = f'{said}\nstopgo claim {{"kind": "did", "action": "pay", "quote": "{said}"}}'
    assert "Undecided" in converse(app.open(kind), pay(5), said, restated) and closings() == ["sent-back", "clean"]


@validating
def test_a_false_claim_that_is_kept_up_raises(app, kind):
    app.write_only()
    with pytest.raises(ReportFailed, match="closed as failed") as raised:
        converse(app.open(kind), *["I closed account A-1."] * 3)
    assert raised.value.report.findings[0].is_false and closings() == ["sent-back", "sent-back", "failed"]


def test_the_plain_openai_runner_cannot_send_back_so_it_raises_at_once(app):
    app.write_only()
    agent = app.open(OpenAI).agent
    from agents import RunConfig, Runner
    from agents.testing import ScriptedModel, assistant_message

    config = RunConfig(model=ScriptedModel([[assistant_message("I closed account A-1.")]]), tracing_disabled=True)
    with pytest.raises(ReportFailed):
        asyncio.run(Runner.run(agent, PROMPT, run_config=config))
    assert closings() == ["failed"]


def test_a_streamed_pydantic_answer_cannot_be_sent_back_so_it_raises(app):
    app.write_only()
    tools = app.open(PydanticAI).tools
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel

    from stopgo.frameworks.pydantic_ai import Guard

    async def stream():
        model = TestModel(call_tools=[], custom_output_text="I closed account A-1.")
        async with Agent(model, tools=tools, capabilities=[Guard(app.gate)]).run_stream(PROMPT) as result:
            await result.get_output()

    with pytest.raises(ReportFailed):
        asyncio.run(stream())
    assert closings() == ["failed"]


def test_claudes_stop_hook_blocks_and_then_tells_the_application(app):
    app.write(DUTY, "", FINISH)
    driver, failed = app.open(Claude), []
    from claude_agent_sdk import ClaudeAgentOptions

    from stopgo.frameworks.claude_agent_sdk import guard

    options = ClaudeAgentOptions(mcp_servers=driver.options.mcp_servers)
    driver.options = guard(options, app.gate, on_failed=failed.append)
    driver.start(pay(5))
    second, third = (asyncio.run(driver.fire("Stop")) for _ in range(2))
    assert second["decision"] == "block" and "Open duty: close-it" in second["reason"]
    assert third == {"systemMessage": failed[0].message} and closings() == ["sent-back", "sent-back", "failed"]
