"""What a host reports after the fact: outcomes, prompts and the agent's final message."""

from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

from stopgo.core.errors import StopgoError
from stopgo.core.values import Call, Decision, Outcome, Result, Screened, Verdict
from stopgo.gate.engine import Engine
from stopgo.gate.request import CallRequest, RunContext
from stopgo.ledger.calls import RUNNING, STOPPED, CallRecord
from stopgo.ledger.locks import on_run
from stopgo.ledger.records import HostApproval, Prompt, RunFinished, StopAttempt, UncheckedReport
from stopgo.report.values import Report

_SENT_BACK = Report("", "sent-back").message.splitlines()[0]


def is_sent_back(prompt: str) -> bool:
    """Whether a prompt holds our message that sends the agent back. A host may put another hook's text first."""
    return _SENT_BACK in prompt


class HostEvents:
    """Records the events that a host sends for one run, other than requests to make a call."""

    def __init__(self, engine: Engine, run_context: RunContext) -> None:
        self._engine = engine
        self._ledger = engine.ledger
        self._run_context = run_context

    def record_outcome(
        self, call: Call, ref: str, result: Result, outcome: Outcome | None, *, unique: bool
    ) -> str | None:
        """Record the outcome of the call that `ref` names. If it should not have run, say why.

        A `ref` that is not `unique` stands for all the identical calls of the run.
        """
        judged = self._find(ref, unique)
        breach = None
        if judged is None:
            # Judge it now, so that it is recorded and counted. That opens no ticket and uses no approval.
            decision = self._engine.authorize(
                replace(self._run_context, recorded=True), CallRequest(call, ref, ran=True)
            ).decision
            judged = self._ledger.calls.get(decision.id)
            breach = f"`{decision.call.tool}` ran without being judged first."
        elif judged.state == STOPPED:
            breach = f"`{judged.decision.call.tool}` ran although it was stopped."
        if judged is None or judged.state not in (RUNNING, STOPPED):
            return breach  # A gateway has already recorded the outcome.
        decision = judged.decision
        with self._ledger.transaction(on_run(decision.run)):
            if breach:
                self._ledger.calls.record_breach(judged, breach)
            elif decision.verdict is Verdict.DEFER:
                self._ledger.chain.append(decision.run, HostApproval(decision.id))
            self._ledger.handoffs.withdraw(decision.id)
        # Outside the transaction, since a postcondition makes lookups.
        self._engine.finish(decision, result, outcome, self._run_context)
        return breach

    def screen(self, call: Call, ref: str, value: object, *, enforced: bool) -> Screened:
        """What the agent may see of the result of a call whose outcome is recorded. Never raises."""
        from stopgo.gate.screening import unjudged

        try:
            if (judged := self._find(ref, True)) is None:
                raise StopgoError("The call is not in the ledger.")
        except Exception as error:
            unknown = Decision("none", self._run_context.run, call, Verdict.PERMIT)
            return unjudged(unknown, "The result could not be judged.", error)
        return self._engine.screen(judged.decision, value, enforced=enforced)

    def record_prompt(self, prompt: str, users_own: str | None, turn: str | None) -> None:
        """`users_own` is the part that the user wrote. If that is not known, the user's words stay unknown."""
        run = self._run_context.run
        if users_own is None:
            self._ledger.chain.append(run, Prompt(), {"text": prompt})
            return
        # A prompt in a turn that has already tried to end is a hook sending the agent back.
        has_stopped = turn and any(body["turn"] == turn[:200] for body in self._ledger.chain.bodies(run, StopAttempt))
        if has_stopped or is_sent_back(prompt):  # Such a prompt quotes the agent, so it must vouch for nothing.
            users_own = ""
        with self._ledger.transaction():
            self._ledger.runs.record_user(run, users_own or None)
            if users_own != prompt.strip():
                self._ledger.chain.append(run, Prompt(), {"text": prompt})

    def record_report(self, text: str, subagent: str | None) -> None:
        """Record a final message without checking it."""
        self._ledger.chain.append(self._run_context.run, UncheckedReport(subagent and subagent[:200]), {"text": text})

    def finish_run(self, text: str, turn: str | None = None, *, can_return: bool = True) -> Report:
        """Check the main agent's final message. If this raises, the run is not closed."""
        from stopgo.gate.finish_run import finish_run

        try:
            if turn:
                self._ledger.chain.append(self._run_context.run, StopAttempt(turn[:200]))
            # The last good policy may lack the duty that was just added.
            self._engine.policy.current()
            if self._engine.policy.broken:
                raise StopgoError(self._engine.policy.broken)
            return finish_run(self._engine, self._run_context, text, can_return=can_return)
        except Exception:
            with suppress(StopgoError):
                self.record_report(text, None)
            raise

    def texts_sent_back(self) -> list[str]:
        """The reports that were sent back since the run last closed, oldest first."""
        latest = reversed(self._ledger.chain.of_run(self._run_context.run, RunFinished))
        returned = list(takewhile(lambda record: record.body["state"] == "sent-back", latest))
        return [record.payload["report"]["text"] for record in reversed(returned) if record.payload]

    def _find(self, ref: str, unique: bool) -> CallRecord | None:
        run = self._run_context.run
        running = None if unique else next(self._ledger.calls.find(run=run, ref=ref, state=RUNNING, last=1), None)
        found = running or next(self._ledger.calls.find(run=run, ref=ref, last=1), None)
        return found if found and found.record.body.get("host") == self._run_context.host else None
