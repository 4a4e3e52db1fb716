"""Loads a policy, and runs its examples or recorded calls. The sandbox runs this module as a program."""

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
    """The recorded runs to try a draft on, with the principal and the task for runs that name none."""

    events: Sequence[Event]
    principal: str
    task: dict[str, Any] | None


class Judged(Struct, frozen=True):
    """What the checks need of one decision."""

    verdict: Verdict
    rules: list[str]
    fired: list[str]
    """Every rule that fired, also those that a stricter one beat."""
    doubtful: list[str]
    """The rules that fired only because a fact was unknown."""

    @classmethod
    def of(cls, decision: Decision) -> "Judged":
        fired = {reason.rule for reason in decision.reasons}
        sure = {reason.rule for reason in decision.reasons if not reason.unknown}
        return cls(decision.verdict, decision.rules, sorted(fired), sorted(fired - sure))


class Example(Struct, frozen=True):
    """One example of the policy's, with its result."""

    name: str
    place: Problem
    tool: str
    judged: Judged


class Tried(Struct):
    """The result of a dry run. It can be sent out of the sandbox as JSON."""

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
    routes = [[*route.gives, "Call"] if route.unwraps else list(route.gives) for route in source.declared.routes]
    return Tried(warnings=lint.warnings(live.current()), examples=examples, routes=routes)


def try_folder(folder: Path, recorded: Recorded | None) -> Tried:
    try:
        return try_source(read_source(folder), recorded)
    except PolicyError as error:
        return Tried(errors=error.problems)
    except StopgoError as error:
        return Tried(errors=[Problem("stopgo.toml", 1, str(error))])


if __name__ == "__main__":
    # A pickle may go into the sandbox, but never come out. The result is JSON, which the parent validates.
    with redirect_stdout(sys.stderr):
        result = try_folder(Path(sys.argv[1]), pickle.load(sys.stdin.buffer))
    sys.stdout.buffer.write(msgspec.json.encode(result))
