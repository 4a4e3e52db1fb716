"""Judges the changes that a command left in a stage (an overlay), and commits them to the workspace.

    run -> journalled -> permit: committed
                      -> deny: discarded
                      -> defer: kept, and judged again once its ticket is approved

The journal is on disk before the verdict, and the verdict before the first write. So after a kill, a stage
with a permit is finished, and one without is dropped.
"""

import logging
import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError, Unclear, Unknown
from stopgo.core.permit import Permit
from stopgo.core.values import Call, Decision, Outcome, Result, Verdict
from stopgo.core.verdicts import is_denied_by_a_rule
from stopgo.facts.routes import COMMIT
from stopgo.gate.effects.authorship import Authorship
from stopgo.gate.effects.changes import describe
from stopgo.gate.effects.workspace import Staged, Workspace, digests_in, read_file
from stopgo.gate.engine import Engine
from stopgo.gate.evaluation import recover_permit
from stopgo.gate.request import CallRequest, RunContext
from stopgo.ledger.calls import RUNNING, CallRecord
from stopgo.ledger.locks import on_run
from stopgo.ledger.tickets import OPEN
from stopgo.parsers.memo import remembering
from stopgo.policy.confinement import for_work
from stopgo.sandbox import commit
from stopgo.sandbox.changes import Unfit, changes_in, check_links
from stopgo.sandbox.spec import Confinement
from stopgo.sandbox.stage import FORMAT, Journal, Stage, committing, journal_of, stages_in

log = logging.getLogger("stopgo")


@dataclass(frozen=True)
class CommitResult:
    """What became of a stage's changes."""

    verdict: Verdict
    """A permit means that the workspace has the changes, if there were any."""
    message: str = ""
    committed: int = 0


class Staging:
    """Creates, judges and commits the stages of one policy. The run context's `cwd` is the workspace."""

    def __init__(self, engine: Engine, run_context: RunContext) -> None:
        if engine.ledger.db.folder is None or run_context.cwd is None:
            raise StopgoError("This host has no workspace, so nothing can be staged. Use `stopgo gateway`.")
        self._engine = engine
        self._ledger = engine.ledger
        self._run_context = run_context
        self._state = engine.ledger.db.folder
        self._workspace = Path(run_context.cwd).resolve()
        # Symlinks are not resolved, so that a deploy which moves a link still finds the earlier stages.
        self._policy = engine.policy.source.folder.path

    def _is_in_policy(self) -> bool:
        """Whether the workspace is the folder of the policy, or of one of its bases."""
        return any(layer.path.resolve() == self._workspace for layer in self._engine.policy.source.folder.layers)

    def begin(self) -> tuple[Stage, Confinement]:
        """A new stage, and a confinement with no network whose writes land in it."""
        confinement = for_work(self._engine.policy.current().source, self._workspace, self._state)
        stage = Stage.create(self._state, self._workspace)
        return stage, replace(confinement, overlay=stage.overlay)

    def repeat_of(self, by: dict[str, Any], cancelled: threading.Event | None = None) -> CommitResult | None:
        """Resume the earlier stages. If this command's changes await review, return their result.

        The caller must then not run the command again.
        """
        commit_result = None
        for folder in stages_in(self._state):
            journal = journal_of(folder)
            is_repeat = journal is not None and journal.ticket is not None and self._is_repeat(journal, by)
            if stage := Stage.take(folder, wait=is_repeat):
                with stage:
                    found = self._resume(stage, asked=is_repeat, cancelled=cancelled)
                    if is_repeat and commit_result is None:
                        commit_result = found
        return commit_result

    def settle(self, stage: Stage) -> CommitResult | None:
        """Commit or discard a deferred stage, if its ticket has been decided."""
        return self._resume(stage, asked=False, cancelled=None)

    @remembering()
    def conclude(
        self,
        stage: Stage,
        confinement: Confinement,
        by: dict[str, Any],
        origin: str | None = None,
        cancelled: threading.Event | None = None,
    ) -> CommitResult:
        """Judge what a command has left, once all its processes have ended. `by` says what ran."""
        try:
            changes = changes_in(stage.overlay.upper, self._workspace, stage.started_ns)
            if not changes:
                return CommitResult(Verdict.PERMIT)
            check_links(changes, self._workspace, confinement.mount_at or str(self._workspace))
            for change in changes:
                if any(
                    (self._workspace / change.path).is_relative_to(path)
                    for path in (*confinement.protect, *confinement.hide)
                ):
                    raise Unfit(f"`{change.path}` is protected.")
                if ".cedar" in change.path.lower() and self._is_in_policy():
                    raise Unfit(f"`{change.path}` would become part of the policy.")
        except Unfit as error:
            return self._refuse(stage, by, error)
        described = describe(self._engine.policy.current(), changes, stage.overlay.upper, self._workspace)
        arguments = {**by, "workspace": str(self._workspace), "changes": described}
        journal = Journal(
            FORMAT,
            workspace=str(self._workspace),
            policy=str(self._policy),
            run=self._run_context.run,
            principal=self._run_context.principal,
            request=self._request_digest(str(self._policy), by),
            origin=origin,
            arguments=arguments,
            changes=changes,
        )
        stage.save(journal, with_files=True)
        return self._judge(stage, journal, wait=True, cancelled=cancelled)

    @remembering()
    def _resume(self, stage: Stage, *, asked: bool, cancelled: threading.Event | None) -> CommitResult | None:
        journal = journal_of(stage.folder)
        if journal is None:
            return None
        last = next(self._ledger.calls.find(run=journal.run, ref=stage.id, tool=COMMIT, last=1), None)
        if last is not None and (permit := recover_permit(self._ledger, last.decision.id)):
            return self._finish_origin(journal, self._commit(stage, journal, permit, begun=True))
        if last is None or last.decision.permitted or (ticket := last.decision.ticket or journal.ticket) is None:
            stage.discard()
            return None
        if not self._is_ours(journal):
            return None
        tickets = self._ledger.tickets
        tickets.expire()
        state = tickets.get(ticket).state
        if state in ("denied", "expired") and not asked:
            stage.discard()
            return self._finish_origin(
                journal, CommitResult(Verdict.DENY, f"Ticket {ticket} is {state}, so its changes were discarded.")
            )
        if state == "pending" and not asked:
            return None
        return self._finish_origin(journal, self._judge(stage, journal, wait=asked, cancelled=cancelled, earlier=last))

    def _judge(
        self,
        stage: Stage,
        journal: Journal,
        *,
        wait: bool,
        cancelled: threading.Event | None,
        earlier: CallRecord | None = None,
    ) -> CommitResult:
        try:
            commit.check(journal.changes, Path(journal.workspace))
        except (Unfit, OSError) as error:
            self._close_ticket(journal.ticket, "a file was changed meanwhile")
            return self._refuse(stage, {}, error, journal)
        staged = Staged(stage.overlay.upper, {change.path: change for change in journal.changes})
        run_context = replace(self._run_context_of(journal), staged=staged)
        call = Call(COMMIT, journal.arguments)
        if wait:
            answer = self._engine.authorize(run_context, CallRequest(call, stage.id), cancelled)
        else:
            retry_of = earlier.decision.id if earlier else None
            answer = self._engine.authorize_now(run_context, CallRequest(call, stage.id, retry_of=retry_of))
        if isinstance(answer, Permit):
            return self._commit(stage, journal, answer, begun=False)
        decision = answer.decision
        ticket = decision.ticket or journal.ticket
        if ticket and self._still_waits(ticket, decision):
            stage.save(msgspec.structs.replace(journal, ticket=ticket))
            return CommitResult(Verdict.DEFER, _refusal_text(decision, kept=True))
        stage.discard()
        return CommitResult(Verdict.DENY, _refusal_text(decision, kept=False))

    def _still_waits(self, ticket_id: str, decision: Decision) -> bool:
        ticket = self._ledger.tickets.get(ticket_id)
        # A rule's denial closes a call's own ticket. A shared one stays open for the other calls.
        return ticket.state in OPEN and not (ticket.terms.per and is_denied_by_a_rule(decision))

    def _commit(self, stage: Stage, journal: Journal, permit: Permit, *, begun: bool) -> CommitResult:
        decision = permit.decision
        workspace = Path(journal.workspace)
        outcome = Outcome.UNKNOWN if begun else Outcome.FAILURE
        try:
            with committing(self._state, workspace):
                commit.check(journal.changes, workspace, begun=begun)
                self._note_authorship(stage, journal, begun)
                outcome = Outcome.UNKNOWN
                commit.apply(permit, journal.changes, stage.overlay.upper, workspace)
        except (Unfit, OSError) as error:
            state = "Nothing was changed." if outcome is Outcome.FAILURE else "Some of the files may have been changed."
            self._engine.finish(decision, Result(str(error), is_error=True), outcome)
            stage.discard()
            return CommitResult(Verdict.DENY, f"stopgo: deny. The commit stopped: {error} {state}")
        self._engine.finish(decision, Result({"committed": len(journal.changes)}), Outcome.SUCCESS)
        stage.discard()
        count = len(journal.changes)
        paths = "1 path" if count == 1 else f"{count:,} paths"
        return CommitResult(Verdict.PERMIT, f"stopgo: permit. The staged changes to {paths} are committed.", count)

    def _note_authorship(self, stage: Stage, journal: Journal, begun: bool) -> None:
        """Mark the files as the agent's. This comes before the first write, so that none is ever there unmarked."""
        root = Path(journal.workspace)
        authorship = Authorship(self._ledger, journal.workspace)
        workspace = Workspace(root, None, authorship)
        moved = set[str]()
        marks = {}
        for change in journal.changes:
            if change.before and change.before.kind == "file" and not begun:
                with suppress(Unclear, Unknown):
                    data = read_file(root, change.path) or b""
                    moved.update(() if workspace.is_marked(change.path, data) else digests_in(change.path, data))
        for change in journal.changes:
            if change.after and change.after.kind == "file" and change.after.content not in moved:
                marks[change.path] = {change.after.content, *_cell_marks(authorship, stage, root, change.path)}
        with self._ledger.transaction():
            for path, found in sorted(marks.items()):
                authorship.note(path, found)

    def _refuse(
        self, stage: Stage, by: dict[str, Any], error: Exception, journal: Journal | None = None
    ) -> CommitResult:
        run_context = self._run_context_of(journal) if journal else self._run_context
        request = CallRequest(
            Call(COMMIT, journal.arguments if journal else by), stage.id, refusal=("stopgo:stage", str(error))
        )
        decision = self._engine.authorize_now(run_context, request).decision
        stage.discard()
        return CommitResult(Verdict.DENY, _refusal_text(decision, kept=False))

    def _finish_origin(self, journal: Journal, commit_result: CommitResult) -> CommitResult:
        """Record the outcome of the call that made a deferred stage's changes. It was unknown until now."""
        if journal.origin and commit_result.verdict is not Verdict.DEFER:
            origin = self._ledger.calls.get(journal.origin)
            if origin and origin.state in (RUNNING, Outcome.UNKNOWN):
                done = commit_result.verdict is Verdict.PERMIT
                result = self._ledger.calls.result_of(origin) if done else Result(commit_result.message, is_error=True)
                self._engine.finish(origin.decision, result or Result(), None if result else Outcome.UNKNOWN)
        return commit_result

    def _close_ticket(self, ticket_id: str | None, why: str) -> None:
        tickets = self._ledger.tickets
        if not ticket_id:
            return
        with self._ledger.transaction(on_run(tickets.get(ticket_id).run)):
            ticket = tickets.get(ticket_id)
            if ticket.state in OPEN and not ticket.terms.per:  # Other calls rely on a shared ticket.
                tickets.move(ticket, "superseded", why=why)

    def _run_context_of(self, journal: Journal) -> RunContext:
        terms = self._ledger.runs.start(journal.run, journal.principal, None)
        scopes = terms.scopes
        origin = self._ledger.calls.get(journal.origin) if journal.origin else None
        if origin and origin.decision.run != journal.run:  # The permit came from a hook, whose scope may be narrower.
            scopes += self._ledger.runs.scopes_of(origin.decision.run)
        return replace(
            self._run_context,
            run=journal.run,
            principal=journal.principal,
            task=terms.task,
            scopes=scopes,
            observed=self._run_context.observed and terms.observed,
            cwd=journal.workspace,
        )

    def _is_ours(self, journal: Journal) -> bool:
        return Path(journal.policy).resolve() == self._policy.resolve()

    def _is_repeat(self, journal: Journal, by: dict[str, Any]) -> bool:
        return self._is_ours(journal) and journal.request == self._request_digest(journal.policy, by)

    def _request_digest(self, policy: str, by: dict[str, Any]) -> str:
        run_context = self._run_context
        request = [policy, str(self._workspace), run_context.principal, run_context.task, by]
        if run_context.observed:  # The changes that an enforced run has waiting are not this run's to commit.
            request.append("observed")
        return jsonio.digest([*request, *map(str, run_context.scopes)])


def _cell_marks(authorship: Authorship, stage: Stage, root: Path, path: str) -> set[str]:
    if not path.lower().endswith((".xlsx", ".xlsm", ".csv", ".tsv")):
        return set()
    try:
        return authorship.cell_marks(path, read_file(root, path), read_file(stage.overlay.upper, path) or b"")
    except (Unclear, Unknown):
        return authorship.cell_marks(path, None, b"\0")


def _refusal_text(decision: Decision, *, kept: bool) -> str:
    """The refusal, reworded for staged changes: the command did run, and must not be run again."""
    lines = decision.message.splitlines()[1:]
    if not kept:
        return "\n".join(["stopgo: deny. The command's changes to files were discarded.", *lines])
    grounds = [line for line in lines if not line.startswith("Next:")]
    step = "Next: Tell the user. The changes are made once the ticket is approved, so do not make them again."
    return "\n".join(
        ["stopgo: defer. The command's changes to files are held for a person's approval.", *grounds, step]
    )
