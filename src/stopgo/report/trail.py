"""A run's calls as evidence. Only a call that is known to have succeeded can support anything."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from stopgo.core.values import Action, Outcome, Result, Verdict
from stopgo.ledger.calls import STOPPED, CallRecord
from stopgo.ledger.records import RunFinished, UserMessage
from stopgo.ledger.store import Ledger
from stopgo.policy.compiled import Policy
from stopgo.policy.host_tools import HOST_TOOLS, SHELL_TOOLS

SYSTEM_ACTIONS = ("Exec", "ReadFile", "WriteFile", "Fetch")


@dataclass(frozen=True, eq=False)
class Step:
    id: str
    seq: int
    """Its place in the run's chain."""
    tool: str
    arguments: dict[str, Any]
    actions: tuple[Action, ...]
    """The call's own action first. Empty if its payload was erased."""
    verdict: Verdict
    state: str
    """`stopped`, `running`, or an outcome."""
    result: Result | None = None
    writes: bool = True
    rules: tuple[str, ...] = ()
    observed: tuple[str, ...] = ()
    ref: str | None = None
    host: str | None = None
    breach: bool = False
    refuted: bool = False
    """Its postcondition was read back, and does not hold."""
    ended: int | None = None
    """The place of its outcome in the run's chain."""
    policy: str = ""
    doubtful: bool = False
    """Each rule that stopped it fired for want of a fact."""

    @property
    def succeeded(self) -> bool:
        return self.state == Outcome.SUCCESS

    @property
    def came_to_nothing(self) -> bool:
        return self.state in (STOPPED, Outcome.FAILURE) or self.refuted

    @property
    def erased(self) -> bool:
        return not self.actions

    @property
    def is_opaque(self) -> bool:
        """It runs a program, which can do more than the ledger shows."""
        return self.tool in SHELL_TOOLS or "Exec" in self.names

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset([self.tool, *(action.name for action in self.actions)])

    def named(self, name: str) -> list[Action]:
        return [action for action in self.actions if action.name == name]

    @property
    def fate(self) -> str:
        if self.refuted:
            return "did not have its effect, as reading it back showed"
        fates = {STOPPED: "was stopped", "failure": "failed", "success": "succeeded"}
        return fates.get(self.state, "has no known outcome")


@dataclass(frozen=True)
class Trail:
    steps: tuple[Step, ...]
    enforced: bool = True
    """False for a recording, whose calls ran whatever the rules say."""
    turn: int = 0
    """The place in the chain of the user's last message."""
    closed: int = 0
    """The place of the last report that closed the run."""


class TrailReader:
    """Reads a run, again and again as it grows, and decodes each call once."""

    def __init__(self, ledger: Ledger, run: str, *, enforced: bool = True) -> None:
        self._ledger, self._run, self._enforced = ledger, run, enforced
        self._known: dict[tuple[Any, ...], Step] = {}

    def read(self, policy: Policy) -> Trail:
        steps = []
        for row in self._ledger.calls.states_in(self._run):
            if row not in self._known:
                self._known[row] = self._step(policy, CallRecord(self._ledger.chain.get(row[0]), *row[1:]))
            steps.append(self._known[row])
        turn = self._ledger.chain.last_seq(self._run, UserMessage)
        closings = [body["seq"] for body in self._ledger.chain.bodies(self._run, RunFinished) if closes(body)]
        return Trail(tuple(steps), self._enforced, turn or 0, max(closings, default=0))

    def _step(self, policy: Policy, call: CallRecord) -> Step:
        body, actions = call.record.body, tuple(call.actions)
        outcome = self._ledger.chain.get(call.outcome_record).body if call.outcome_record else {}
        return Step(
            *(body["id"], body["seq"], body["tool"], call.arguments, actions, Verdict(body["verdict"]), call.state),
            result=self._ledger.calls.result_of(call),
            writes=_writes(policy, body["tool"], actions),
            rules=tuple(body["rules"]),
            observed=tuple(body["observed"]),
            ref=body["ref"],
            host=body.get("host"),
            breach=bool(call.breach),
            refuted=outcome.get("postcondition") is False,
            ended=outcome.get("seq"),
            policy=body["policy"],
            doubtful=all(reason.unknown for reason in call.decision.deciding),
        )


def closes(finish: dict[str, Any]) -> bool:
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
