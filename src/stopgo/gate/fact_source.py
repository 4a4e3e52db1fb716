"""The source of the facts that routes read through `World`. It notes each read, to record it and to check it again."""

import copy
import time
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from enum import Enum, auto
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import msgspec

from stopgo.core import jsonio
from stopgo.core.counting import PRINCIPAL, RUN, Question, Series, Tally
from stopgo.core.errors import StopgoError, Unknown, did_you_mean
from stopgo.core.plain import plain
from stopgo.core.shapes import ANY, conform
from stopgo.core.values import Action, Call, Outcome, Read, Result
from stopgo.facts.files import Files
from stopgo.facts.place import Place
from stopgo.facts.windows import Window
from stopgo.facts.world import PastCall
from stopgo.gate.central import LaptopFacts
from stopgo.gate.effects.authorship import Authorship
from stopgo.gate.renames import former_names
from stopgo.gate.request import RunContext, system_clock
from stopgo.ledger.calls import RUNNING, STOPPED, CallRecord
from stopgo.ledger.counters import CountedCall, micros
from stopgo.ledger.state import local_folder
from stopgo.ledger.store import Ledger
from stopgo.policy.compiled import Policy
from stopgo.policy.success import holds, outcome_of

if TYPE_CHECKING:
    from stopgo.facts.origin.sightings import Origin
    from stopgo.gate.effects.workspace import Staged
    from stopgo.gate.provenance.queries import ProvenanceQueries

T = TypeVar("T")


class Moved(Enum):
    """What other calls have changed since this one's facts were gathered."""

    NOTHING = auto()
    RUNNING_FACTS = auto()
    """Only totals that the gate counts itself, so no route has to run again."""
    WHAT_ROUTES_READ = auto()


class Reach(Enum):
    """What a route can read that a laptop and its server do not both have."""

    THIS_MACHINE = auto()
    OTHER_RUNS = auto()


class FactSource:
    """All that routes can read from outside, with the set of what they did read."""

    def __init__(
        self, policy: Policy, ledger: Ledger, run_context: RunContext, laptop: LaptopFacts | None = None
    ) -> None:
        self.laptop = laptop or LaptopFacts()
        """On a laptop, what it keeps for the server. On the server, what a laptop has sent."""
        self.is_for_laptop = laptop is not None
        self.has_read_other_runs = False
        self.route_has_read: set[Reach] = set()
        self.principal, self.task = run_context.principal, run_context.task
        self.roles = run_context.roles
        self.from_hook = run_context.from_hook
        self.deadline = time.monotonic() + policy.config.facts_timeout
        self._policy, self._ledger, self._run_context = policy, ledger, run_context
        self._live = run_context.clock is system_clock
        moment = run_context.clock()
        if moment is not None and moment.utcoffset() is None:
            raise StopgoError("The clock gave a time with no time zone. Return datetime.now(UTC) or the like.")
        self.moment = moment and moment.astimezone(policy.config.zone)
        self.at = self.moment.isoformat() if self.moment else None
        self._looked_up = dict(self.laptop.lookups)
        self._reads: list[Read] = []
        self._tallies: dict[Question, Tally] = {}
        self._asked_by_routes: set[Question] = set()
        self._run_length: int | None = None
        self._recorded: list[tuple[str, Action]] | None = None
        self._pinned: dict[str, Tally] = {}

    @property
    def run_context(self) -> RunContext:
        return self._run_context

    @property
    def ledger(self) -> Ledger:
        return self._ledger

    @property
    def place(self) -> Place:
        self.route_has_read.add(Reach.THIS_MACHINE)
        run_context = self._run_context
        policy = self._policy.source.folder.path
        state = self._ledger.db.folder or local_folder()
        return Place(
            run_context.cwd,
            run_context.home,
            str(policy),
            str(state),
            run_context.local,
            run_context.workspace,
            run_context.host,
            tuple(str(base.path) for base in self._policy.source.folder.bases),
        )

    def as_of(self, call: CallRecord) -> "FactSource":
        """A copy that makes lookups now, but has the clock and the totals of an earlier call."""
        then = copy.copy(self)
        then.at = call.record.body["now"]
        then.moment = datetime.fromisoformat(then.at).astimezone(self._policy.config.zone) if then.at else None
        then._reads = []
        then._tallies = {}
        then._asked_by_routes = set()
        reads = (read for action in call.actions for read in action.reads)
        then._pinned = {
            jsonio.canonical([read.source, read.arguments]): msgspec.convert(read.value, Tally)
            for read in reads
            if read.kind == "tally"
        }
        return then

    def laptop_facts(self) -> LaptopFacts:
        self.laptop.lookups = {key: read for key, read in self._looked_up.items() if read.error is None}
        return self.laptop

    def take_reads(self) -> tuple[Read, ...]:
        reads, self._reads = tuple(self._reads), []
        return reads

    def hold_history(self, actions: list[Action]) -> bool:
        """Lock the totals that were read, and those that the call would add to. False if that must be tried again."""
        call = CountedCall(0, self._run_context.run, self.principal, micros(self.moment))
        return self._ledger.counters.hold(call, actions, self._tallies)

    def reread_history(self) -> Moved:
        """Read the totals again, inside the recording transaction. Later questions get these answers."""
        fresh = {question: self._ledger.counters.answer(question) for question in self._tallies}
        moved = {question for question, tally in fresh.items() if tally != self._tallies[question]}
        self._tallies = fresh
        run = self._run_context.run
        has_grown = self._run_length is not None and self._run_length != self._ledger.chain.length(run)
        if has_grown or moved & self._asked_by_routes:
            return Moved.WHAT_ROUTES_READ
        return Moved.RUNNING_FACTS if moved else Moved.NOTHING

    def depend_on_totals(self) -> None:
        """An answer rests on the totals read so far. If one moves, it is not enough to count again."""
        self._asked_by_routes.update(self._tallies)

    def forget_history(self) -> None:
        """Call it before the facts are gathered again. Lookups are kept, since they are slow."""
        self._tallies = {}
        self._asked_by_routes = set()
        self._run_length = None
        self._recorded = None

    def now(self) -> datetime:
        if self.moment is None:
            raise Unknown("the run has no clock")
        self._note("clock", "clock", value=self.moment.isoformat())
        return self.moment

    def lookup(self, tool: str, arguments: dict[str, Any]) -> Any:
        lookups = self._policy.config.lookups
        if tool not in lookups:
            fix = f"Add [lookups.{tool}] to stopgo.toml.{did_you_mean(tool, lookups)}"
            raise StopgoError(f"`{tool}` is not declared as a lookup. {fix}")
        with_defaults = conform(self._policy.input_of(tool), arguments)
        call = Call(tool, with_defaults if self._policy.is_function(tool) else arguments)
        key = jsonio.canonical(call)
        if key not in self._looked_up:
            self._looked_up[key] = self._look_up(call)
        read = self._looked_up[key]
        if read not in self._reads:
            self._reads.append(read)
        if read.error is not None:
            raise Unknown(f"the lookup `{tool}` failed")
        return plain(read.value)

    def tally(
        self, action: str, field: str | None, key: dict[str, Any], window: Window, *, by_route: bool = True
    ) -> Tally:
        self._check_names(action, field, key)
        if window.across != "run":
            self.has_read_other_runs = True
            self.route_has_read.add(Reach.OTHER_RUNS)
        scope = {"run": {RUN: self._run_context.run}, "principal": {PRINCIPAL: self.principal}, "all": {}}
        by = dict(sorted({**key, **scope[window.across]}.items()))
        since = window.start(self.now()) if window.timed else None
        until = self.moment if self._run_context.recorded and window.timed else None

        def answer(name: str) -> Tally:
            series = Series(name, tuple(by), field, str(window.within or window.per or ""))
            question = Question(series, jsonio.canonical(list(by.values())), since, until)
            if by_route:
                self._asked_by_routes.add(question)
            if question not in self._tallies:
                self._tallies[question] = self._ledger.counters.answer(question)
            return self._tallies[question]

        asked = {**by, "@sum": field, "@since": since and since.isoformat()}
        asked = {name: value for name, value in asked.items() if value is not None}
        tally = self._pinned.get(jsonio.canonical([action, asked])) if self._pinned else None
        if tally is None:
            former = former_names(self._policy, self._ledger, action)
            tally = reduce(Tally.including, map(answer, former), answer(action))
        self._note("tally", action, asked, plain(tally))
        return tally

    def calls(self, tool: str | None) -> list[PastCall]:
        if tool is not None:
            self._check_names(tool, None, {})
        self._watch_run()
        found, ids = [], []
        for call in self._ledger.calls.find(run=self._run_context.run, tool=tool):
            if call.state != STOPPED:
                if call.record.payload is None:
                    raise Unknown("an earlier call of the run was erased")
                result = self._ledger.calls.result_of(call)
                outcome = Outcome.UNKNOWN if call.state == RUNNING else Outcome(call.state)
                found.append(PastCall(call.record.body["tool"], call.arguments, outcome, result and result.value))
                ids.append(call.record.body["id"])
        self._note("history", tool or "all calls", value={"count": len(ids), "latest": ids[-20:]})
        return found

    def actions(self, name: str) -> list[Any]:
        if name not in self._policy.actions:
            raise StopgoError(f"`{name}` is not an @action class. For a tool, use history.calls().")
        names = {name, *former_names(self._policy, self._ledger, name)}
        found = [self._policy.actions[name].rebuild(action) for _, action in self.recorded() if action.name in names]
        self._note("history", name, value={"count": len(found)})
        return found

    def recorded(self) -> list[tuple[str, Action]]:
        """Each action of this run that succeeded, with its call's tool."""
        self._watch_run()
        if self._recorded is None:
            calls = list(self._ledger.calls.find(run=self._run_context.run, state=Outcome.SUCCESS.value))
            if any(call.record.payload is None for call in calls):
                raise Unknown("an earlier call of the run was erased")
            self._recorded = [(call.record.body["tool"], action) for call in calls for action in call.actions]
        return self._recorded

    def files(self) -> Files:
        from stopgo.gate.effects.workspace import Workspace

        self.route_has_read.add(Reach.THIS_MACHINE)
        run_context = self._run_context
        folder = run_context.files_at or (run_context.cwd if run_context.local else None)
        if folder is None:
            raise Unknown("the workspace's files are not at hand")
        root = Path(folder).resolve()

        def view(staged: "Staged | None") -> Workspace:
            def noted(path: str, digest: str | None) -> None:
                is_new = staged is not None and path in staged.changes
                self._note("file", path, {"staged": True} if is_new else None, digest and {"sha256": digest})

            authorship = Authorship(self._ledger, str(root))
            return Workspace(root, self._policy.config.sandbox.mount_at, authorship, noted, staged)

        return Files(view(None), view(run_context.staged) if run_context.staged else None)

    def user_messages(self) -> list[str]:
        self._watch_run()
        messages = self._ledger.runs.user_messages(self._run_context.run)
        if messages is None:
            raise Unknown("this host does not show the user's messages")
        self._note("history", "the user's messages", value={"count": len(messages)})
        return messages

    @property
    def origins(self) -> "ProvenanceQueries":
        from stopgo.gate.provenance.queries import ProvenanceQueries

        self.route_has_read.add(Reach.THIS_MACHINE)
        return ProvenanceQueries(self._policy, self._ledger, self._run_context.run)

    def origin(self, value: str | int | Decimal) -> "Origin":
        self._watch_run()
        origin, trace = self._ask_origins(self.origins.origin, value)
        self._note("origin", "origin", {"value": value}, {"label": origin or "unknown", **trace})
        if origin is None:
            raise Unknown("this host does not show the user's messages")
        return origin

    def has_read(self) -> set[str]:
        self._watch_run()
        return self._labels("has_read", self._ask_origins(self.origins.has_read))

    def carries(self, text: str) -> set[str]:
        self._watch_run()
        return self._labels("carries", self._ask_origins(self.origins.carries, text))

    def was_sent_to(self, value: str) -> bool:
        return self._ask_origins(self.origins.was_sent_to, value)

    def detect(self, text: str) -> set[str]:
        from stopgo.parsers.detectors import detect

        return detect(text, self._policy.config.patterns)

    def _ask_origins(self, question: Callable[..., T], *arguments: object) -> T:
        """A laptop keeps each answer, and its server has no other."""
        if not (self.is_for_laptop or self._run_context.central):
            return question(*arguments)
        key = jsonio.digest([question.__name__, *map(str, arguments)])
        if self._run_context.central:
            self.laptop.origins.pop(key, None)  # An answer from an earlier try must not stand for an unknown one.
            self.laptop.origins[key] = question(*arguments)
        elif key not in self.laptop.origins:
            raise Unknown("the laptop did not say where the value came from")
        return cast(T, self.laptop.origins[key])

    def _labels(self, question: str, traces: dict[str, dict[str, Any]]) -> set[str]:
        for label, trace in traces.items():
            self._note("origin", question, value={"label": label, **trace})
        return set(traces)

    def _look_up(self, call: Call) -> Read:
        from stopgo.gate.deadline import Overdue, within

        declared = self._policy.config.lookups[call.tool]
        seconds = min(declared.timeout, self.deadline - time.monotonic())
        value, error = None, None
        try:
            if seconds <= 0:
                raise Overdue
            result = within(
                seconds, lambda: self._run_context.lookups(call, seconds), ("lookup", self._policy.digest, call.tool)
            )
            if result != Result(None) and not holds(declared.not_found, result):
                value = result.value
                if outcome_of(self._policy, call.tool, result) is not Outcome.SUCCESS:
                    error = "its result is not a success"
        except Overdue:
            error = f"no answer in {declared.timeout:g} s"
        except Exception as failure:
            error = str(failure) or repr(failure)
        return Read("lookup", call.tool, self._time(), call.arguments, value, error, bool(declared.side_effect))

    def _check_names(self, action: str, field: str | None, key: dict[str, Any]) -> None:
        """Raise for a name that does not exist. A misspelt one would count nothing, and so lift a ceiling."""
        policy = self._policy
        if action not in policy.actions and not policy.knows(action) and action not in policy.mapped_tools:
            raise StopgoError(f"There is no tool or action `{action}`.{did_you_mean(action, policy.contexts)}")
        shape = policy.actions[action].shape if action in policy.actions else policy.input_of(action)
        for name in (*key, *filter(None, [field])):
            if name not in shape.fields and not shape.free:
                raise StopgoError(f"`{action}` has no `{name}`.{did_you_mean(name, shape.fields)}")
            if key.get(name) is not None:
                conform(shape.fields.get(name, ANY), key[name], name)

    def _watch_run(self) -> None:
        """Note the run's length, so that the facts are gathered again if it grows before the call is recorded."""
        if self._run_length is None:
            self._run_length = self._ledger.chain.length(self._run_context.run)

    def _note(self, kind: str, source: str, arguments: dict[str, Any] | None = None, value: Any = None) -> None:
        read = Read(kind, source, self.at, arguments or {}, value)
        if read not in self._reads:
            self._reads.append(read)

    def _time(self) -> str | None:
        return system_clock().astimezone(self._policy.config.zone).isoformat() if self._live else self.at
