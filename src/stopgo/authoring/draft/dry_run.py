"""Loads a policy and judges with it. As a program, this is what runs in the sandbox."""

import pickle
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from stopgo.core.errors import StopgoError
from stopgo.core.values import Decision, Verdict
from stopgo.gate.reloading import LivePolicy
from stopgo.policy import lint
from stopgo.policy.problems import PolicyError, Problem
from stopgo.policy.source import Source, read_source
from stopgo.replay.events import Event
from stopgo.replay.examples import run_examples
from stopgo.replay.replayer import Replayer


@dataclass(frozen=True)
class Recorded:
    events: Sequence[Event]
    principal: str
    task: dict[str, Any] | None


class Judged(Struct, frozen=True):
    verdict: Verdict
    rules: list[str]
    fired: list[str]
    """Every rule that fired, also those that a stricter one beat."""
    doubtful: list[str]
    """Those that fired for want of a fact."""

    @classmethod
    def of(cls, decision: Decision) -> "Judged":
        fired = {reason.rule for reason in decision.reasons}
        sure = {reason.rule for reason in decision.reasons if not reason.unknown}
        return cls(decision.verdict, decision.rules, sorted(fired), sorted(fired - sure))


class Example(Struct, frozen=True):
    name: str
    place: Problem
    tool: str
    judged: Judged


class Tried(Struct):
    errors: list[Problem] = []
    warnings: list[Problem] = []
    examples: list[Example] = []
    routes: list[list[str]] = []
    """The actions that each route gives. `Call` stands for unwrapping."""
    calls: list[Judged] = []


def try_source(source: Source, recorded: Recorded | None) -> Tried:
    """Replays what is `recorded`, or with None runs the examples."""
    live = LivePolicy(source)
    if recorded:
        judged = Replayer(live, recorded.principal, recorded.task).judge(recorded.events)
        return Tried(calls=[Judged.of(decision) for _, decision in judged])
    examples = [
        Example(each.name, each.place, each.decision.call.tool, Judged.of(each.decision)) for each in run_examples(live)
    ]
    routes = [[*route.gives, *["Call"] * route.unwraps] for route in source.declared.routes]
    return Tried(warnings=lint.warnings(live.current()), examples=examples, routes=routes)


def try_folder(folder: Path, recorded: Recorded | None) -> Tried:
    try:
        return try_source(read_source(folder), recorded)
    except PolicyError as error:
        return Tried(errors=error.problems)
    except StopgoError as error:
        return Tried(errors=[Problem("stopgo.toml", 1, str(error))])


if __name__ == "__main__":
    # Pickles only go in. What comes out is JSON, and is checked.
    with redirect_stdout(sys.stderr):
        result = try_folder(Path(sys.argv[1]), pickle.load(sys.stdin.buffer))
    sys.stdout.buffer.write(msgspec.json.encode(result))
