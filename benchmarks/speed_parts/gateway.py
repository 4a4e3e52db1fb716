"""`stopgo gateway` over stdio: the latency that it adds, and its memory."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from statistics import median

from speed_parts import workload
from speed_parts.timing import Options, Row, compared, expect, interleaved, shown
from speed_parts.workload import Sample
from stopgo.ledger.store import Ledger

HERE = Path(__file__).parent
IN_FLIGHT = 10
MEMORY_LIMIT, FLAT = 100, 1.05
CAP = '@id("cap") forbid (principal, action == Action::"Pay", resource) when { context.spent > 1000000000 };\n'
CEILING = """
from stopgo import action, route, running_total

@action
class Pay:
    amount: int
    spent: int = running_total("amount", per="day")

@route("tool*")
def pay(amount: int) -> Pay:
    return Pay(amount)
"""


class Agent:
    def __init__(self, command: Sequence[object], state: Path) -> None:
        env, pipe = {**os.environ, "STOPGO_STATE": str(state)}, subprocess.PIPE
        self.process = subprocess.Popen([sys.executable, *map(str, command)], stdin=pipe, stdout=pipe, env=env)
        self._ids = count(1)
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "speed", "version": "1"}}
        self._send(id=next(self._ids), method="initialize", params=hello)
        self._result()
        self._send(method="notifications/initialized")
        self._send(id=next(self._ids), method="tools/list")
        self._result()

    def call(self, calls: Sequence[Sample]) -> None:
        """Send them all, then check that the server answered those to be permitted, and no other."""
        for tool, arguments, _ in calls:
            self._send(id=next(self._ids), method="tools/call", params={"name": tool, "arguments": arguments})
        results = [self._result() for _ in calls]
        ran = [result["content"][0]["text"].partition("\n")[0] for result in results if not result.get("isError")]
        wanted = [call.arguments["account"] for call in calls if call.permitted]
        expect(sorted(ran) == sorted(wanted), "a call got the wrong answer.")

    def close(self) -> None:
        self.process.communicate()

    def _send(self, **message: object) -> None:
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def _result(self) -> dict:
        line = self.process.stdout.readline()
        expect(line, "a process has ended early.")
        return json.loads(line)["result"]


def measure_latency(options: Options) -> Iterator[Row]:
    rules = workload.rules(100)
    plain = workload.write_policy(options.folder / "policy", workload.cedar(rules))
    counting = workload.write_policy(options.folder / "counting", workload.cedar(rules) + CAP, CEILING)
    workload.let_policies_settle()
    cases = (
        ("a small call", plain, 0, 3000, 1.0),
        ("a small call under a ceiling", counting, 0, 1000, None),
        ("a 100 kB result", plain, 100_000, 500, None),
    )
    for number, (title, policy, size, rounds, limit) in enumerate(cases):
        folder, rounds = options.folder / str(number), options.rounds(rounds)
        folder.mkdir()
        server = [HERE / "echo_server.py", size]
        guarded = ["gateway", "--policy", policy, "--", sys.executable, *server]
        commands = {
            "direct": server,
            "stopgo": ["-m", "stopgo", *guarded],
            "timed": [HERE / "commits.py", folder / "commits.json", *guarded],
        }
        if find_spec("mcp"):
            commands["proxy"] = [HERE / "sdk_proxy.py", sys.executable, *server]
        # Only permits: a denial never reaches the server, so it would flatter the gateway.
        calls = [[call] for call in workload.samples(rules, 100, rounds, denied=0)]
        with ExitStack() as stack:
            agents = {name: stack.enter_context(closing(Agent(line, folder / name))) for name, line in commands.items()}
            times = interleaved({name: partial(_call, agent, calls) for name, agent in agents.items()}, rounds)
        _check_recorded(folder / "stopgo", rounds)
        added = {name: taken - times["direct"] for name, taken in times.items()}
        title = f"The gateway adds, to {title}"
        if "proxy" in added:
            yield compared(title, added["stopgo"], f"pass-through on MCP SDK {version('mcp')}", added["proxy"], limit)
        else:
            yield Row(title, shown(added["stopgo"]), "pass-through: not run, for want of the `mcp` package")
        commits = json.loads((folder / "commits.json").read_text())[-2 * rounds :]
        verdict, outcome = median(commits[::2]), median(commits[1::2])
        yield Row("The commits of its verdict and of its outcome", f"{shown(verdict)} and {shown(outcome)}")


def measure_memory(options: Options) -> Iterator[Row]:
    rules, total = workload.rules(100), options.rounds(100_000)
    policy = workload.write_policy(options.folder / "policy", workload.cedar(rules))
    command = ["-m", "stopgo", "gateway", "--policy", policy, "--", sys.executable, HERE / "echo_server.py", 1000]
    sizes, permitted = [], 0
    with closing(Agent(command, options.folder / "state")) as agent:
        for done in range(IN_FLIGHT, total + 1, IN_FLIGHT):
            calls = workload.samples(rules, 1000, IN_FLIGHT, seed=done)
            agent.call(calls)
            permitted += sum(call.permitted for call in calls)
            if done % (total // 10) == 0:
                kilobytes = subprocess.check_output(["ps", "-o", "rss=", "-p", str(agent.process.pid)])
                sizes.append(int(kilobytes) * 1024 / 1e6)
    _check_recorded(options.folder / "state", permitted)
    first, most = sizes[0], max(sizes)
    yield Row(
        f"Gateway memory, the most over {total:,} calls",
        f"{most:.1f} MB",
        f"after {total // 10:,}: {first:.1f} MB",
        most / first,
        f"under {MEMORY_LIMIT} MB; at most {FLAT}",
        most < MEMORY_LIMIT and most / first <= FLAT,
    )


def _call(agent: Agent, calls: list[list[Sample]], number: int) -> None:
    agent.call(calls[number])


def _check_recorded(state: Path, successes: int) -> None:
    ledger = Ledger.open(state, create=False)
    with closing(ledger.db):
        expect(
            sum(1 for _ in ledger.calls.find(state="success")) == successes, "the ledger lacks calls or their outcomes."
        )
