"""Judges calls and edits on a company's real systems, through the gate, with nothing run and nothing recorded."""

import dataclasses
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec.structs import replace

from stopgo.authoring.systems import LiveSystems
from stopgo.core.errors import StopgoError
from stopgo.core.values import Action, Call, Decision, Outcome, Result
from stopgo.gate.effects.workspace import Staged
from stopgo.gate.reloading import LivePolicy
from stopgo.parsers.memo import remembering
from stopgo.policy.config import Brake
from stopgo.replay.events import Called, Event, Returned, Started
from stopgo.replay.example_files import Edit, ExampleWorkspace
from stopgo.replay.replayer import Replayer

MAX_WORKSPACE_BYTES = 2**30


@dataclass(frozen=True)
class Judged:
    """A decision, with the actions that it was made on."""

    decision: Decision
    actions: Sequence[Action]
    missed_a_server: bool = False
    """Whether a lookup found its server down. An unknown fact then says nothing of the rule."""


class Judge:
    """Has a history of its own, which starts empty."""

    def __init__(
        self, systems: LiveSystems, principal: str, task: dict[str, Any] | None, now: datetime, stack: ExitStack
    ) -> None:
        self.systems = systems
        self.policy = systems.policy
        self.now = now
        self._principal = principal
        self._task = task
        self._stack = stack
        self._ids = count(1)
        self._has_edits = False
        # A brake would halt the run after a few stops, and hide all later ones.
        source = dataclasses.replace(self.policy.source, config=replace(self.policy.config, brake=Brake()))
        self._live = LivePolicy(source)
        self.forget()

    def forget(self) -> None:
        """Start again with no history."""
        self._replayer = Replayer(self._live, self._principal, self._task, lookups=self.systems.look_up)
        self._runs: set[str] = set()

    @cached_property
    def scratch(self) -> ExampleWorkspace:
        """A copy of the workspace, in which edits are staged."""
        if self.systems.workspace is None:
            raise StopgoError("An edit needs the files that it changes. Give --workspace DIR.")
        root = Path(self.systems.workspace)
        if sum(path.stat().st_size for path in root.rglob("*") if path.is_file()) > MAX_WORKSPACE_BYTES:
            raise StopgoError(f"{root} is over 1 GiB, and would be copied. Give a folder with only what rules read.")
        return ExampleWorkspace(Path(self._stack.enter_context(TemporaryDirectory(prefix="stopgo-"))), root, {})

    def call(self, call: Call, at: datetime | None = None, *, ran: bool = False) -> Judged:
        """With `at`, it is judged as of that time. If it `ran`, later calls find it in the history."""
        cwd = str(self.scratch.root) if self._has_edits else self.systems.workspace
        with self.as_of(at):
            return self._judged(self._called(call, at or self.now, cwd, None, ran=ran))

    @remembering()
    def files(self, edited: Mapping[str, bytes | None]) -> Judged:
        """Judge new contents for files of the scratch copy."""
        call, staged = self.scratch.stage_files(self.policy, edited)
        return self._judged(self._called(call, self.now, str(self.scratch.root), staged, ran=False))

    @remembering()
    def edits(self, edits: Sequence[Edit], *, ran: bool = False) -> Judged:
        call, staged = self.scratch.stage(self.policy, edits)
        judged = self._judged(self._called(call, self.now, str(self.scratch.root), staged, ran=ran))
        if ran:
            self.keep(staged)
            self._has_edits = True
        return judged

    def recorded(self, called: Called) -> Judged:
        unanswered = self.systems.unanswered
        decision = next(self._replayer.judge([called]))[1]
        record = self._replayer.ledger.calls.get(decision.id)
        return Judged(decision, record.actions if record else (), self.systems.unanswered > unanswered)

    def feed(self, event: Event) -> None:
        deque(self._replayer.judge([event]), maxlen=0)

    def keep(self, staged: Staged) -> None:
        """Make staged changes in the scratch copy, as the agent's."""
        self.scratch.commit(staged, self._replayer.ledger)

    @contextmanager
    def as_of(self, moment: datetime | None) -> Iterator[None]:
        """Hides what was written from then on, so that a message is not taken for its own repeat or approval."""
        # An event's time is when it starts, which says nothing of when it was written.
        services = [each for each in self.policy.source.declared.services if each.medium != "event"]
        for service in services:
            service.cutoff = moment
        try:
            yield
        finally:
            for service in services:
                service.cutoff = None

    def _judged(self, called: Called) -> Judged:
        judged = self.recorded(called)
        if called.ran:
            self.feed(Returned(called.run, called.id, Result({}), Outcome.SUCCESS))
        return judged

    def _called(self, call: Call, at: datetime, cwd: str | None, staged: Staged | None, *, ran: bool) -> Called:
        number = str(next(self._ids))
        # What ran on one day is one run. Anything else has its own, since a long run is slow to search.
        run = at.date().isoformat() if ran else number
        if run not in self._runs:
            self._runs.add(run)
            self.feed(Started(run, hears_user=False))
        return Called(run, number, call, at, ran=ran, cwd=cwd, has_files=bool(cwd), staged=staged)
