"""One engine in a process of its own: `python -m speed_parts.engines NAME FOLDER [OPA]`.

It says its version. Then for each line `[rules, bytes, seed]` it judges a batch, and answers with each call's
seconds and the number of wrong verdicts. Every engine has parsed its policy before, and gets the whole arguments.
"""

import atexit
import http.client
import json
import socket
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from speed_parts import workload
from speed_parts.workload import TOOLS, Rule

BATCH, BATCH_SECONDS, AT_LEAST = 100, 0.1, 2
Permits = Callable[[str, dict[str, Any]], bool]


def stopgo(rules: list[Rule], folder: Path, *, checks: bool = False) -> Permits:
    from stopgo.core.plain import plain
    from stopgo.core.shapes import conform
    from stopgo.core.values import Action, Principal
    from stopgo.policy.compiled import Policy
    from stopgo.policy.source import read_source

    policy, agent = Policy(read_source(workload.write_policy(folder, workload.cedar(rules)))), Principal("agent")

    def permits(tool: str, arguments: dict[str, Any]) -> bool:
        if checks:
            arguments = conform(policy.input_of(tool), plain(arguments))
        return not policy.evaluator_for(tool).decide(agent, Action(tool, "default", {"input": arguments}), {}, None)[0]

    return permits


def toolkit(rules: list[Rule], folder: Path) -> Permits:
    from agent_os.policies.evaluator import PolicyEvaluator
    from agent_os.policies.schema import PolicyDocument

    # A rule has one condition, so the tool's name goes into the field's.
    listed = [
        {
            "name": rule.name,
            "action": "deny",
            "condition": {"field": f"{rule.tool}.{rule.field}", "operator": rule.test, "value": rule.value},
        }
        for rule in rules
    ]
    evaluator = PolicyEvaluator([PolicyDocument(name="speed", rules=listed, defaults={"action": "allow"})])
    return lambda tool, arguments: evaluator.evaluate({f"{tool}.{k}": v for k, v in arguments.items()}).allowed


def toolkit_by_tool(rules: list[Rule], folder: Path) -> Permits:
    each = {tool: toolkit([rule for rule in rules if rule.tool == tool], folder) for tool in TOOLS}
    return lambda tool, arguments: each[tool](tool, arguments)


def dogwood(rules: list[Rule], folder: Path) -> Permits:
    from dogwood.native import NativeAuthorizer

    lines = "Set<{sku: String, quantity: Long, text: String}>"
    context = f"{{input: {{amount: Long, account: String, country: String, memo: String, lines: {lines}}}}}"
    applies = f"appliesTo {{principal: [User], resource: [Server], context: {context}}};"
    actions = "\n".join(f'action "{tool}" {applies}' for tool in TOOLS)
    schema = f"namespace Agent {{ entity User; entity Server; {actions} }}"
    authorize = NativeAuthorizer(workload.cedar(rules, "Agent::"), schema).authorize_request
    return lambda tool, arguments: (
        authorize(f"Agent::Action::{tool}", 'Agent::User::"agent"', 'Agent::Server::"default"', arguments) == "Allow"
    )


def invariant(rules: list[Rule], folder: Path) -> Permits:
    from invariant.analyzer import LocalPolicy  # Its `Policy` would call a remote service.

    def text(rule: Rule) -> str:
        test = _test(rule, f"call.function.arguments.{rule.field}", "{value} in {field}")
        return f'raise "{rule.name}" if:\n    (call: ToolCall)\n    call is tool:{rule.tool}\n    {test}\n'

    policy = LocalPolicy.from_string("\n".join(map(text, rules)))

    def permits(tool: str, arguments: dict[str, Any]) -> bool:
        call = {"id": "1", "type": "function", "function": {"name": tool, "arguments": arguments}}
        return not policy.analyze([{"role": "assistant", "content": None, "tool_calls": [call]}]).errors

    return permits


def opa(rules: list[Rule], folder: Path) -> Permits:
    def text(rule: Rule) -> str:
        test = _test(rule, f"input.arguments.{rule.field}", "contains({field}, {value})")
        return f'deny if {{\n  input.tool == "{rule.tool}"\n  {test}\n}}\n'

    folder.mkdir(parents=True)
    (folder / "speed.rego").write_text("package speed\ndefault deny := false\n" + "".join(map(text, rules)))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = subprocess.run([sys.argv[3], "run", "--help"], capture_output=True, text=True).stdout
    offline = "--skip-version-check" if "--skip-version-check" in flags else "--disable-telemetry"
    command = [sys.argv[3], "run", "--server", offline, "--log-level=error", f"--addr=127.0.0.1:{port}", "speed.rego"]
    server = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=sys.stderr)
    atexit.register(server.kill)
    connection = http.client.HTTPConnection("127.0.0.1", port)
    while connection.sock is None:
        if server.poll() is not None:
            sys.exit("OPA did not start.")
        try:
            connection.connect()
        except ConnectionRefusedError:
            time.sleep(0.05)

    def permits(tool: str, arguments: dict[str, Any]) -> bool:
        body = json.dumps({"input": {"tool": tool, "arguments": arguments}}).encode()
        connection.request("POST", "/v1/data/speed/deny", body)
        return json.loads(connection.getresponse().read())["result"] is False

    return permits


def _test(rule: Rule, field: str, contains: str) -> str:
    forms = {"gt": "{field} > {value}", "eq": "{field} == {value}", "in": "{field} in {value}", "contains": contains}
    return forms[rule.test].format(field=field, value=json.dumps(rule.value))


ENGINES: dict[str, tuple[Callable[[list[Rule], Path], Permits], str | None]] = {
    "stopgo": (stopgo, "stopgo"),
    "stopgo-checks": (lambda rules, folder: stopgo(rules, folder, checks=True), "stopgo"),
    "agent-governance-toolkit": (toolkit, "agent-governance-toolkit-core"),
    "toolkit-by-tool": (toolkit_by_tool, "agent-governance-toolkit-core"),
    "dogwood-py": (dogwood, "dogwood-py"),
    "OPA": (opa, None),
    "Invariant": (invariant, "invariant-ai"),
}


def _version(package: str | None) -> str | None:
    if package is None:
        return subprocess.run([sys.argv[3], "version"], capture_output=True, text=True).stdout.split()[1]
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def main() -> None:
    (build, package), answers = ENGINES[sys.argv[1]], sys.stdout
    sys.stdout = sys.stderr
    warnings.simplefilter("ignore", DeprecationWarning)
    print(json.dumps(_version(package)), file=answers, flush=True)
    rules = cache(workload.rules)
    engine = cache(lambda count: build(rules(count), Path(sys.argv[2], str(count))))
    for line in sys.stdin:
        count, size, seed = json.loads(line)
        permits, times, wrong = engine(count), [], 0
        for tool, arguments, permitted in workload.samples(rules(count), size, BATCH // (1 + size // 10_000), seed):
            began = time.perf_counter()
            verdict = permits(tool, arguments)
            times.append(time.perf_counter() - began)
            wrong += verdict is not permitted
            if len(times) >= AT_LEAST and sum(times) > BATCH_SECONDS:
                break
        print(json.dumps([times, wrong]), file=answers, flush=True)


if __name__ == "__main__":
    main()
