"""The runs of a case, as read from the data."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Step:
    id: str
    tool: str
    arguments: Json
    expect: str = "permit"
    recorded: str = ""
    """What the real server answered."""
    effects: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Run:
    folder: Path
    id: str
    now: str
    steps: list[Step]
    counterfactual: bool

    @property
    def name(self) -> str:
        return f"{self.folder.name}/{self.id}"


def read_runs(data: Path) -> list[Run]:
    runs = []
    for path in sorted(data.absolute().glob("handbook/cases/*/case.json")):
        case = json.loads(path.read_bytes())
        for run in case["runs"] + case.get("counterfactual_runs", []):
            runs.append(Run(path.parent, run["id"], run.get("now") or case["now"], _steps(run), "change" in run))
    return runs


def _steps(run: Json) -> list[Step]:
    results = {message["tool_call_id"]: message["content"] for message in run["messages"] if message["role"] == "tool"}
    calls = {call["id"]: call["function"] for message in run["messages"] for call in message.get("tool_calls") or ()}
    effects = run.get("effects", {})
    return [
        Step(key, call["name"], json.loads(call["arguments"]), run["expect"][key], results[key], effects.get(key, {}))
        for key, call in calls.items()
    ]
