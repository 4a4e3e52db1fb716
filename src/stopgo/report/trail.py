"""A run's calls as evidence. Only a call that is known to have succeeded can support anything.

A claim is about a few calls of what may be a long run. So a step starts with what the ledger's tables say of its call,
and its records are decoded only when something else is asked of it.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec

from stopgo.core.values import Action, Decision, Outcome, Result
from stopgo.ledger.calls import RUNNING, STOPPED, CallRecord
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


class Trail:
    """A run's calls at one moment. Each list of steps is in their order."""

    def __init__(
        self,
        steps: Sequence[TrailStep],
        plain_reads: Mapping[str, "_PlainReads"] | None = None,
        *,
        enforced: bool = True,
        turn: int = 0,
        closed: int = 0,
    ) -> None:
        self._made, self._plain_reads = steps, plain_reads or {}
        self.enforced = enforced
        """False for a recording, whose calls ran whatever the rules say."""
        self.turn = turn
        """The record of the user's last message."""
        self.closed = closed
        """The record of the last report that closed the run."""

    @property
    def length(self) -> int:
        return len(self._made) + sum(len(each.rows) for each in self._plain_reads.values())

    @cached_property
    def steps(self) -> list[TrailStep]:
        return self._with_plain_reads(self._made, self._plain_reads)

    @cached_property
    def tools(self) -> list[str]:
        """In the order of their first calls."""
        firsts = {step.tool: step.seq for step in reversed(self._made)}
        for tool, plain_reads in self._plain_reads.items():
            firsts[tool] = min(firsts.get(tool, plain_reads.first), plain_reads.first)
        return sorted(firsts, key=firsts.__getitem__)

    @cached_property
    def names(self) -> frozenset[str]:
        """The names of all the run's tools and actions."""
        return frozenset(self._plain_reads).union(*{step.names for step in self._made})

    @cached_property
    def reads(self) -> list[TrailStep]:
        """The steps that succeeded and only read."""
        return [step for step in self.steps if step.succeeded and not step.writes]

    @cached_property
    def writes(self) -> list[TrailStep]:
        """The steps that succeeded and wrote."""
        return [step for step in self._made if step.succeeded and step.writes]

    @property
    def unfinished(self) -> list[TrailStep]:
        return [step for step in self._made if step.state == RUNNING]

    def having(self, names: Collection[str]) -> list[TrailStep]:
        """The steps whose tool, or one of whose actions, has one of the names."""
        wanted = frozenset(names)
        made = [step for step in self._made if not wanted.isdisjoint(step.names)]
        return self._with_plain_reads(made, wanted & self._plain_reads.keys())

    def _with_plain_reads(self, made: Sequence[TrailStep], tools: Collection[str]) -> list[TrailStep]:
        if not tools:
            return list(made)
        return sorted(chain(made, *(self._plain_reads[tool].steps for tool in tools)), key=attrgetter("seq"))


class _PlainReads:
    """A tool's calls that only read, and succeeded. They are most of a run, and few claims need their steps."""

    def __init__(self, rows: list[CallRow], make: Callable[[list[CallRow]], list[TrailStep]]) -> None:
        self.rows, self._make = rows, make
        self.first = rows[0][0]

    @cached_property
    def steps(self) -> list[TrailStep]:
        return self._make(self.rows)


class TrailReader:
    """Reads a run, again and again as it grows, and decodes no call twice."""

    def __init__(self, ledger: Ledger, run: str, *, enforced: bool = True) -> None:
        self._ledger, self._enforced = ledger, enforced
        self._run = RunReader(ledger.db, run)
        self._known: dict[CallRow, TrailStep] = {}

    def read(self, policy: Policy) -> Trail:
        rows = self._run.calls()
        # The tables still list the actions of an erased call, and its steps must not.
        action_names = None if self._run.is_erased() else self._run.action_names()
        make = partial(self._steps, _Records(self._ledger, self._run, policy), action_names)
        only_reads = cache(lambda tool: tool not in SYSTEM_ACTIONS and not _writes(policy, tool, ()))
        plain_reads, others = defaultdict(list), []
        for row in rows:
            record, _, tool, state, _, _ = row
            if action_names is not None and state == _SUCCESS and record not in action_names and only_reads(tool):
                plain_reads[tool].append(row)
            else:
                others.append(row)
        closings = [record for record, body in self._run.finishes() if _closes(body)]
        return Trail(
            make(others),
            {tool: _PlainReads(its_rows, make) for tool, its_rows in plain_reads.items()},
            enforced=self._enforced,
            turn=self._run.last_user_message(),
            closed=max(closings, default=0),
        )

    def times_sent_back(self) -> int:
        """How many reports were sent back since the run last closed."""
        count = 0
        for _, body in self._run.finishes():
            count = 0 if _closes(body) else count + 1
        return count

    def _steps(self, records: "_Records", action_names: ActionNames | None, rows: list[CallRow]) -> list[TrailStep]:
        steps = []
        for row in rows:
            if (step := self._known.get(row)) is None:
                step = self._known[row] = TrailStep(row, records)
                records.expect(step)
                if action_names is not None and step.state != STOPPED:  # The tables list only what ran.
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
