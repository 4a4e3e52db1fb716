"""A gate in front of a mapped server whose answers each test writes."""

import json
import os
from contextlib import suppress
from pathlib import Path

import pytest

from stopgo import Call, Outcome, Unknown
from stopgo.core.shapes import conform
from stopgo.core.values import Result
from stopgo.facts.world import World
from stopgo.gate.engine import Engine
from stopgo.gate.reloading import LivePolicy
from stopgo.gate.request import CallRequest, RunContext
from stopgo.ledger.store import Ledger
from stopgo.policy.source import read_source
from stopgo.policy.tools import tool_from
from support import SHARED, forbid, write_policy

AGENT = ["me@corp.test", "UAGENT01"]
RULES = forbid("secret", "Message", 'context.text like "*SECRET*"') + forbid(
    "outside", "Message", 'context.medium != "document" && !["corp.test"].containsAll(context.domains)'
)
HANDBOOK = {"mail": "google_mail", "slack": "slack", "jira": "jira", "calendar": "google_calendar"}
ANY_INPUT = {"inputSchema": {"type": "object"}}


class Mapped:
    """`answers` has each lookup's result, or a function that gives it. Without `tools`, all that are mapped exist."""

    def __init__(self, folder, name, answers, *, tools=None, rules=RULES, agent=AGENT, toml="", actions=None):
        self.answers = answers
        self.asked = []
        self.past = []
        toml = f'[mappings]\ns = "{name}"\n[directory]\nagent = {agent}\n[review]\nwait = 0\n{toml}'
        self.source = read_source(write_policy(folder / "policy", rules, toml=toml, actions=actions))
        if tools is None:
            mapped = self.source.declared.mapped_tools["s"]
            tools = {tool.removeprefix("s__"): ANY_INPUT for tool in mapped - {"s__execute-tool"}}
        live = LivePolicy(self.source)
        live.offer({f"s__{tool}": tool_from(definition, "s") for tool, definition in tools.items()})
        self.policy = live.current()
        self.engine = Engine(live, Ledger.in_memory())
        self.engine.start("run", "agent", None)
        self.context = RunContext(
            "run", "agent", lookups=lambda call, _: Result(self.lookup(call.tool, call.arguments))
        )
        self.world = World(self)

    def lookup(self, tool, arguments):
        self.asked.append((tool.removeprefix("s__"), arguments))
        answer = self.answers.get(tool.removeprefix("s__"))
        if answer is None or tool not in self.policy.tools:
            raise Unknown("the test gives no answer")
        return answer(**arguments) if callable(answer) else answer

    def calls(self, tool):
        return [call for call in self.past if call.tool == tool]

    def service(self, medium):
        return next(service for service in self.source.declared.services if service.medium == medium)

    def rules(self, tool, /, **arguments):
        """The rules that stop the call."""
        self.last = self.engine.authorize(self.context, CallRequest(Call(f"s__{tool}", arguments))).decision
        return sorted(set(self.last.rules))

    def finish(self, result) -> Outcome:
        return self.engine.finish(self.last, Result(result))

    def actions(self, tool, /, **arguments):
        self.rules(tool, **arguments)
        return list(self.engine.ledger.calls.find(run="run"))[-1].actions

    def message(self, tool, /, **arguments):
        """The facts of the call's one message. Those that are unknown are left out."""
        (action,) = [action for action in self.actions(tool, **arguments) if action.name == "Message"]
        return action.facts

    def posts(self, medium, phrase, **options):
        return self.service(medium).posts(self.world, phrase, **{"by_agent": None, **options})


def part(facts, *names):
    return tuple(facts.get(name, "unknown") for name in names)


def with_secret(arguments):
    return json.loads(json.dumps(arguments).replace("WORDS", "SECRET"))


def tools_of(name):
    owner, _, server = name.partition("/")
    if owner == "handbook":
        file, prefix = SHARED / "data/handbook/tools.json", f"{HANDBOOK[server]}__"
    else:
        file, prefix = Path(os.environ.get("MCP_TOOL_LISTS", SHARED / "data/servers"), f"{server}.json"), ""
    if not file.exists():
        pytest.skip(f"the server's list of tools is not at {file}")
    listed = json.loads(file.read_bytes())["tools"]
    return {tool["name"].removeprefix(prefix): tool for tool in listed if tool["name"].startswith(prefix)}


def check_against_schemas(folder, name, answers, calls):
    """With the server's own list of tools, each call is judged on its WORDS, and each lookup fits its tool."""
    tools = tools_of(name)
    server = Mapped(folder, name, answers, tools=tools)
    for tool, arguments in calls:
        assert server.rules(tool, **arguments) == [], (tool, server.last.reasons)
        assert server.rules(tool, **with_secret(arguments)) == ["secret"], tool
    for service in server.source.declared.services:
        with suppress(Unknown):
            service.posts(server.world, "PO-1", by_agent=False, authors=lambda person: True)
            service.channels(server.world)
    assert server.asked
    for tool, arguments in server.asked:
        assert set(arguments) <= set(tools[tool]["inputSchema"]["properties"]), tool
        conform(server.policy.input_of(f"s__{tool}"), arguments)
