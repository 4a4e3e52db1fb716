"""Seeded rules and calls, in a form that every engine can say. It needs only the standard library."""

import json
import random
import time
from pathlib import Path
from typing import Any, NamedTuple

TOOLS = [f"tool{number}" for number in range(20)]
DENIED_SHARE = 0.2
_WORDS = ["invoice", "refund", "freight", "quarter", "supplier", "account", "north", "renewal", "hardware", "travel"]
_LINE = {"sku": {"type": "string"}, "quantity": {"type": "integer"}, "text": {"type": "string"}}
SCHEMA = {
    "type": "object",
    "properties": {
        "amount": {"type": "integer"},
        **{name: {"type": "string"} for name in ("account", "country", "memo")},
        "lines": {"type": "array", "items": {"type": "object", "properties": _LINE}},
    },
    "required": ["amount", "account", "country", "memo"],
}


class Rule(NamedTuple):
    """Forbids a call of `tool` whose `field` passes the test."""

    name: str
    tool: str
    field: str
    test: str
    value: Any


class Sample(NamedTuple):
    tool: str
    arguments: dict[str, Any]
    permitted: bool


def rules(count: int) -> list[Rule]:
    def form(number: int) -> tuple[str, str, Any]:
        return [
            ("amount", "gt", 10_000 + number),
            ("account", "eq", f"blocked-{number}"),
            ("country", "in", [f"{letter}{number}" for letter in "XYZ"]),
            ("memo", "contains", f"secret{number}x"),
        ][(number // len(TOOLS) + number) % 4]

    return [Rule(f"r{number}", TOOLS[number % len(TOOLS)], *form(number)) for number in range(count)]


def samples(policy: list[Rule], size: int, count: int, seed: int = 0, denied: float = DENIED_SHARE) -> list[Sample]:
    """Calls with about `size` bytes of arguments, most of them in a list of objects that no rule reads."""
    chance = random.Random(seed)

    def words(count: int) -> str:
        return " ".join(chance.choices(_WORDS, k=count))

    def sample() -> Sample:
        arguments = {
            "amount": chance.randrange(10_000),
            "account": f"acct-{chance.randrange(10**6)}",
            "country": chance.choice(["NO", "DE", "US", "JP", "BR"]),
            "memo": words(4),
            "lines": [
                {"sku": f"sku-{chance.randrange(10**6)}", "quantity": chance.randrange(99), "text": words(10)}
                for _ in range((size - 100) // 125)
            ],
        }
        rule, permitted = chance.choice(policy), chance.random() >= denied
        if not permitted:
            arguments[rule.field] = _breaking(rule, chance)
        return Sample(rule.tool, arguments, permitted)

    return [sample() for _ in range(count)]


def _breaking(rule: Rule, chance: random.Random) -> Any:
    match rule.test:
        case "gt":
            return rule.value + 1
        case "in":
            return chance.choice(rule.value)
        case "contains":
            return f"{chance.choice(_WORDS)} {rule.value} {chance.choice(_WORDS)}"
    return rule.value


def cedar(policy: list[Rule], namespace: str = "") -> str:
    def text(rule: Rule) -> str:
        field, value = f"context.input.{rule.field}", json.dumps(rule.value)
        condition = {
            "gt": f"{field} > {value}",
            "eq": f"{field} == {value}",
            "in": f"{value}.contains({field})",
            "contains": f'{field} like "*{rule.value}*"',
        }[rule.test]
        scope = f'principal, action == {namespace}Action::"{rule.tool}", resource'
        return f'@id("{rule.name}") forbid ({scope}) when {{ {condition} }};\n'

    return "".join(map(text, policy)) + '@id("baseline") permit (principal, action, resource);\n'


def write_policy(folder: Path, text: str, actions: str = "") -> Path:
    from stopgo.policy.lock import write_lock
    from stopgo.policy.tools import tool_from

    (folder / "rules").mkdir(parents=True)
    (folder / "stopgo.toml").touch()
    (folder / "rules/main.cedar").write_text(text)
    if actions:
        (folder / "actions.py").write_text(actions)
    write_lock(folder, {name: tool_from({"name": name, "inputSchema": SCHEMA}) for name in TOOLS})
    return folder


def let_policies_settle() -> None:
    """For two seconds after an edit, stopgo lists the policy's folders again at every call."""
    time.sleep(2.1)
