"""Loads a policy, and runs its examples or recorded calls. The sandbox runs this module as a program."""

import functools
import pickle
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from stopgo.core.errors import StopgoError
from stopgo.core.values import Action, Decision, Verdict
from stopgo.facts.world import World
from stopgo.gate.binding.findings import Unbound
from stopgo.gate.binding.workspace import in_workspace
from stopgo.gate.fact_source import FactSource
from stopgo.gate.names import DEFAULT_PRINCIPAL
from stopgo.gate.reloading import LivePolicy
from stopgo.gate.request import RunContext
from stopgo.ledger.store import Ledger
from stopgo.policy import lint
from stopgo.policy.compiled import Policy
from stopgo.policy.declarations import Route
from stopgo.policy.problems import PolicyError, Problem
from stopgo.policy.python import problem_at
from stopgo.policy.source import Source, read_source
from stopgo.replay.events import Event
from stopgo.replay.examples import run_examples
from stopgo.replay.replayer import Replayer
from stopgo.sandbox.changes import MAX_CHANGES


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

    @property
    def sure(self) -> set[str]:
        """The rules that gave the verdict on known facts."""
        return set(self.rules) - set(self.doubtful)


class Example(Struct, frozen=True):
    """One example of the policy's, with its result."""

    name: str
    place: Problem
    tool: str
    judged: Judged
    routes: list[int]
    """The routes that gave something, by their numbers."""
    actions: list[str]
    """The declared actions that they gave."""


class TriedRoute(Struct, frozen=True):
    """One route of the policy's."""

    number: int
    name: str
    place: Problem
    gives: list[str]
    """The names of its actions. `Call` stands for unwrapping."""


class Tried(Struct):
    """The result of a dry run. It can be sent out of the sandbox as JSON."""

    errors: list[Problem] = []
    warnings: list[Problem] = []
    examples: list[Example] = []
    routes: list[TriedRoute] = []
    services: int = 0
    unbound: list[Unbound] = []
    """The files and columns that the workspace does not have."""
    calls: list[Judged] = []


class _RouteLog:
    """Notes which routes give something, since a decision does not say."""

    def __init__(self) -> None:
        self.routes: set[int] = set()
        self.actions: set[str] = set()

    def watching(self, number: int, route: Route) -> Route:
        @functools.wraps(route.function)
        def function(**arguments: Any) -> Any:
            given = route.function(**arguments)
            if isinstance(given, Iterator):
                given = list(islice(given, MAX_CHANGES + 1))
            items = given if isinstance(given, list | tuple | set) else [given]
            self.routes.update(number for item in items if item is not None)
            self.actions.update(item.name for item in items if isinstance(item, Action))
            return given

        return replace(route, function=function)

    def take(self) -> tuple[list[int], list[str]]:
        taken = sorted(self.routes), sorted(self.actions)
        self.routes, self.actions = set(), set()
        return taken


def try_source(source: Source, recorded: Recorded | None, workspace: str | None = None) -> Tried:
    """Replays what is `recorded`. With None, it runs the examples and looks for the policy's files in `workspace`."""
    if recorded:
        judged = Replayer(LivePolicy(source), recorded.principal, recorded.task, workspace).judge(recorded.events)
        return Tried(calls=[Judged.of(decision) for _, decision in judged])
    log = _RouteLog()
    watched = tuple(log.watching(number, route) for number, route in enumerate(source.declared.routes))
    live = LivePolicy(replace(source, declared=replace(source.declared, routes=watched)))
    examples = [
        Example(each.name, each.place, each.decision.call.tool, Judged.of(each.decision), *log.take())
        for each in run_examples(live)
    ]
    routes = [
        TriedRoute(
            number,
            route.name,
            problem_at(route.function, source.folder, ""),
            [*route.gives, "Call"] if route.unwraps else list(route.gives),
        )
        for number, route in enumerate(source.declared.routes)
        if not route.is_builtin
    ]
    return Tried(
        warnings=lint.warnings(live.current()),
        examples=examples,
        routes=routes,
        services=len(source.declared.services),
        unbound=_unbound(live.current(), workspace) if workspace else [],
    )


def _unbound(policy: Policy, workspace: str) -> list[Unbound]:
    run_context = RunContext("check", DEFAULT_PRINCIPAL, cwd=workspace, local=True)
    return in_workspace(policy.source, World(FactSource(policy, Ledger.in_memory(), run_context)), Path(workspace))


def try_folder(folder: Path, recorded: Recorded | None, workspace: str | None = None) -> Tried:
    try:
        return try_source(read_source(folder).as_enforced(), recorded, workspace)
    except PolicyError as error:
        return Tried(errors=error.problems)
    except StopgoError as error:
        return Tried(errors=[Problem("stopgo.toml", 1, str(error))])


if __name__ == "__main__":
    # A pickle may go into the sandbox, but never come out. The result is JSON, which the parent validates.
    with redirect_stdout(sys.stderr):
        result = try_folder(Path(sys.argv[1]), *pickle.load(sys.stdin.buffer))
    sys.stdout.buffer.write(msgspec.json.encode(result))
