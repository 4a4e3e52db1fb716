"""A run's calls as evidence. Only a call that is known to have succeeded can support anything.

A claim is about a few calls of what may be a long run. So a step starts with what the ledger's tables say of its call,
and its records are decoded only when something else is asked of it.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import msgspec

from stopgo.core.values import Action, Decision, Outcome, Result
from stopgo.ledger.calls import HAND_OVER, RUNNING, STOPPED, CallRecord
from stopgo.ledger.run_reader import ActionNames, CallRow, RunReader, decoded
from stopgo.ledger.store import Ledger
from stopgo.policy.compiled import Policy
from stopgo.policy.host_tools import HOST_TOOLS, SHELL_TOOLS

SYSTEM_ACTIONS = ("Exec", "ReadFile", "WriteFile", "Fetch")

_SUCCESS, _FAILURE, _UNKNOWN = Outcome.SUCCESS.value, Outcome.FAILURE.value, Outcome.UNKNOWN.value
_FATES = {STOPPED: "was stopped", _FAILURE: "failed", _SUCCESS: "succeeded"}


class TrailStep:
    """One call of a run. `seq` is the number of its record, and `state` is `stopped`, `running` or an outcome."""

    def __init__(self, row: CallRow, records: "_Records") -> None:
        self.seq, self.id, self.tool, self.state, self.outcome_record, self.breach = row
        self.succeeded = self.state == _SUCCESS
        self._records = records
        self._stored_json: bytes | None = None

    @cached_property
    def actions(self) -> tuple[Action, ...]:
        """The call's own action first. Empty if its payload was erased."""
        return msgspec.convert(self._records.payload(self.seq).get("actions", ()), tuple[Action, ...])

    @cached_property
    def result(self) -> Result | None:
        payload = self._records.payload(self.outcome_record)
        return msgspec.convert(payload["result"], Result) if payload else None

    @property
    def arguments(self) -> dict[str, Any]:
        arguments: dict[str, Any] = self.actions[0].facts["input"] if self.actions else {}
        return arguments

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset([self.tool, *(action.name for action in self.actions)])

    @cached_property
    def writes(self) -> bool:
        return _writes(self._records.policy, self.tool, self.actions)

    @cached_property
    def erased(self) -> bool:
        return not self.actions

    @cached_property
    def recorded(self) -> dict[str, Any]:
        """The body of its record, with the verdict, the rules and the policy's digest."""
        return self._records.body(self.seq)

    @property
    def ref(self) -> str | None:
        ref: str | None = self.recorded["ref"]
        return ref

    @property
    def decision(self) -> Decision:
        return CallRecord(self._records.chain.get(self.seq), self.state, self.outcome_record).decision

    @cached_property
    def refuted(self) -> bool:
        """Its postcondition was read back, and does not hold. The gate then records its outcome as unknown."""
        if self.state != _UNKNOWN or self.outcome_record is None:
            return False
        return self._records.body(self.outcome_record).get("postcondition") is False

    @property
    def came_to_nothing(self) -> bool:
        return not self.succeeded and (self.state in (STOPPED, _FAILURE) or self.refuted)

    @property
    def is_opaque(self) -> bool:
        """It runs a program, which can do more than the ledger shows."""
        return self.tool in SHELL_TOOLS or "Exec" in self.names

    @property
    def fate(self) -> str:
        if self.refuted:
            return "did not have its effect, as reading it back showed"
        return _FATES.get(self.state, "has no known outcome")

    def named(self, name: str) -> list[Action]:
        return [action for action in self.actions if action.name == name] if name in self.names else []

    def stored_json(self) -> bytes:
        """Its actions and its result as they are stored, in lower case. Searching this is cheaper than decoding."""
        if self._stored_json is None:
            self._stored_json = self._records.stored_json(self)
        return self._stored_json


@dataclass(frozen=True)
class _PlainReads:
    """The calls that succeeded, of tools that only read. They are most of a run, and few claims need them."""

    tools: frozenset[str] = frozenset()
    count: int = 0
    fetch: Callable[[], list[TrailStep]] = list


@dataclass(frozen=True)
class Trail:
    """A run's calls at one moment. Each list of steps is in their order."""

    _fetched: Sequence[TrailStep]
    _unfetched: _PlainReads = _PlainReads()
    enforced: bool = True
    """False for a recording, whose calls ran whatever the rules say."""
    turn: int = 0
    """The record of the user's last message."""
    closed: int = 0
    """The record of the last report that closed the run."""
    hand_overs: int = 0
    """How many calls stand for a hand-over. They are no steps, since the agent did not make them."""

    @property
    def length(self) -> int:
        return len(self._fetched) + self._unfetched.count + self.hand_overs

    @cached_property
    def steps(self) -> list[TrailStep]:
        return sorted([*self._fetched, *self._unfetched.fetch()], key=attrgetter("seq"))

    @cached_property
    def reads(self) -> list[TrailStep]:
        """The steps that succeeded and only read."""
        return [step for step in self.steps if step.succeeded and not step.writes]

    @cached_property
    def writes(self) -> list[TrailStep]:
        """The steps that succeeded and wrote."""
        return [step for step in self._fetched if step.succeeded and step.writes]

    @property
    def others(self) -> Sequence[TrailStep]:
        """All steps but the plain reads, which are most of a run and are fetched only on demand."""
        return self._fetched

    @property
    def has_shell(self) -> bool:
        """Whether the run works with files and commands."""
        return bool(self.having(SYSTEM_ACTIONS))

    @property
    def unfinished(self) -> list[TrailStep]:
        return [step for step in self._fetched if step.state == RUNNING]

    def having(self, names: Collection[str]) -> list[TrailStep]:
        """The steps whose tool, or one of whose actions, has one of the names."""
        wanted = frozenset(names)
        steps = self._fetched if wanted.isdisjoint(self._unfetched.tools) else self.steps
        return [step for step in steps if not wanted.isdisjoint(step.names)]


class TrailReader:
    """Reads a run, again and again as it grows, and decodes no call twice."""

    def __init__(self, ledger: Ledger, run: str, *, enforced: bool = True) -> None:
        self._ledger, self._enforced = ledger, enforced
        self._run = RunReader(ledger.db, run)
        self._known: dict[CallRow, TrailStep] = {}

    def read(self, policy: Policy) -> Trail:
        run = self._run
        count, last = run.extent()
        action_names: ActionNames | None = None
        plain_tools: frozenset[str] = frozenset()
        if not run.is_erased():  # The tables still list the actions of an erased call, and its step must not.
            action_names, routed_tools = run.action_names(last)
            plain_tools = _reading_tools(policy) - routed_tools
        make = partial(self._steps, _Records(self._ledger, run, policy), action_names)
        fetched = make(run.calls(last, but_successes_of=plain_tools))

        def fetch_the_rest() -> list[TrailStep]:
            have = {step.seq for step in fetched}
            return make([row for row in run.calls(last) if row[0] not in have])

        rest = _PlainReads(plain_tools, count - len(fetched), fetch_the_rest) if count > len(fetched) else _PlainReads()
        closings = [record for record, body in run.finishes() if _closes(body)]
        made = [step for step in fetched if (step.tool, step.state) != (HAND_OVER, STOPPED)]
        closed = max(closings, default=0)
        return Trail(made, rest, self._enforced, run.last_user_message(), closed, len(fetched) - len(made))

    def times_sent_back(self) -> int:
        """How many reports were sent back since the run last closed."""
        count = 0
        for _, body in self._run.finishes():
            count = 0 if _closes(body) else count + 1
        return count

    def reports_sent_back(self) -> dict[int, dict[str, Any]]:
        """Those since the run last closed, by their records' numbers, but for erased ones."""
        finishes = list(self._run.finishes())
        numbers = [number for number, _ in finishes[len(finishes) - self.times_sent_back() :]]
        return {number: decoded(number, data)["report"] for number, data in self._run.payloads(numbers).items() if data}

    def _steps(self, records: "_Records", action_names: ActionNames | None, rows: list[CallRow]) -> list[TrailStep]:
        steps = []
        for row in rows:
            if (step := self._known.get(row)) is None:
                step = self._known[row] = TrailStep(row, records)
                records.expect(step)
                # The tables list only what ran, and a breach may have been recorded since they were read.
                if action_names is not None and step.state != STOPPED and not step.breach:
                    records.fill_in(step, action_names.get(step.seq, ()))
            steps.append(step)
        return steps


class _Records:
    """Fetches the records behind some steps, when they are first needed."""

    def __init__(self, ledger: Ledger, run: RunReader, policy: Policy) -> None:
        self.chain, self.policy = ledger.chain, policy
        self._run = run
        self._payloads: dict[int, bytes] = {}
        self._unfetched: defaultdict[str, list[int]] = defaultdict(list)
        self._kinds: dict[tuple[str, ...], tuple[frozenset[str], bool | None]] = {}

    def fill_in(self, step: TrailStep, action_names: tuple[str, ...]) -> None:
        """Set what is asked of every step, so that it need not be decoded for that."""
        kind = (step.tool, *action_names)
        if kind not in self._kinds:
            names = frozenset(kind)
            self._kinds[kind] = names, _writes(self.policy, step.tool, ()) if names.isdisjoint(SYSTEM_ACTIONS) else None
        step.names, writes = self._kinds[kind]
        step.erased = False
        if writes is not None:
            step.writes = writes

    def expect(self, step: TrailStep) -> None:
        self._unfetched[step.tool] += (step.seq, step.outcome_record) if step.outcome_record else (step.seq,)

    def body(self, record: int) -> dict[str, Any]:
        return self.chain.get(record).body

    def payload(self, record: int | None) -> dict[str, Any]:
        """Empty if there is no such record, or it was erased."""
        if record is None:
            return {}
        data = self._payloads.get(record) or self._run.payloads([record]).get(record)
        payload: dict[str, Any] = decoded(record, data) if data else {}
        return payload

    def stored_json(self, step: TrailStep) -> bytes:
        payloads = self._payloads
        if step.tool in self._unfetched:  # Whoever searches one call of a tool goes on to search them all.
            payloads.update(self._run.payloads(self._unfetched[step.tool]))
            del self._unfetched[step.tool]
        return (payloads.get(step.seq, b"") + payloads.get(step.outcome_record or 0, b"")).lower()


def _reading_tools(policy: Policy) -> frozenset[str]:
    named = {*policy.tools, *policy.config.tools, *policy.config.lookups} - {*SYSTEM_ACTIONS, *HOST_TOOLS}
    return frozenset(tool for tool in named if not policy.writes(tool))


def _closes(finish: dict[str, Any]) -> bool:
    return bool(finish["state"] != "sent-back")


def _writes(policy: Policy, tool: str, actions: tuple[Action, ...]) -> bool:
    """A shell line counts only for what it is seen to change."""
    system = [action for action in actions if action.name in SYSTEM_ACTIONS and action.route]
    if not system:
        return policy.writes(tool) and (tool not in HOST_TOOLS or tool in policy.tools)
    if all(action.route == "stopgo:unmapped" for action in system) and policy.writes(tool):
        return True  # Its paths were only guessed, as for a mail with an attachment.
    return any(
        action.name == "WriteFile"
        or (action.name == "Fetch" and action.facts.get("method") not in ("GET", "HEAD"))
        or (action.facts.get("program") == "git" and action.facts.get("subcommand") in ("commit", "push", "merge"))
        for action in system
    )
