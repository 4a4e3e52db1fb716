"""The end of a run: its duties are judged, its report is checked, and the agent may be sent back.

Whatever goes wrong on the way leaves a duty open, so that the run does not close clean.
"""

import logging
import secrets
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from stopgo.core.errors import StopgoError
from stopgo.core.values import Outcome, Reason, Result, Verdict
from stopgo.gate import hand_overs
from stopgo.gate.duties import gate_duty, judge_duties
from stopgo.gate.engine import Engine
from stopgo.gate.fact_source import FactSource
from stopgo.gate.request import RunContext
from stopgo.ledger.duties import BY_A_RUN
from stopgo.ledger.git_tree import tree_of
from stopgo.ledger.locks import on_run
from stopgo.ledger.records import OPERATIONS, RunFinished
from stopgo.ledger.store import Ledger
from stopgo.policy.compiled import Policy
from stopgo.policy.observation import Observation
from stopgo.report import restate
from stopgo.report.account import account_of, still_owed, stored_entries
from stopgo.report.cannot import offer
from stopgo.report.exact import claims_from, judge_claim
from stopgo.report.procedure import judge_procedure
from stopgo.report.prose.findings import read_prose
from stopgo.report.revision import revision_of
from stopgo.report.submission import Submission
from stopgo.report.trail import Trail, TrailReader
from stopgo.report.values import Entry, Finding, Omission, Report, State, Support, Undecided

MAX_OFFERED = 100
_NOTHING_HANDED = "This `stopgo cannot` hands nothing over. Take the line out."

log = logging.getLogger("stopgo")


def finish_run(
    engine: Engine,
    run_context: RunContext,
    text: str = "",
    claims: Any = (),
    *,
    can_return: bool = True,
    takes_claims: bool = False,
) -> Report:
    """Check and record a report. Raises StopgoError, and records nothing, if `claims` cannot be read.

    With `can_return` false the host cannot send the agent back, so a report that is not clean fails at once.
    With `takes_claims` the agent writes typed claims itself, so the exit is offered to it in that form.
    """
    policy, ledger = engine.policy.current(), engine.ledger
    if not isinstance(text, str):
        raise StopgoError(f"A report's text is a string, not a {type(text).__name__}.")
    submission = Submission.of(text, policy)
    typed = [*claims_from(claims, policy), *submission.claims]
    cannots = [claim for claim in typed if claim.kind == "cannot"]
    if engine.has_a_server:
        ruled = engine.finish_elsewhere(
            run_context, text, claims, hands_over=bool(cannots), can_return=can_return, takes_claims=takes_claims
        )
        if ruled is not None:
            return ruled
    fact_source = FactSource(policy, ledger, run_context)
    # The tree is hashed before the calls are read, so that it holds no edit that the duties have not seen.
    tree = tree_of(run_context.workspace or run_context.cwd) if run_context.local and run_context.cwd else None
    reader = TrailReader(ledger, run_context.run)
    trail = reader.read(policy)
    # The host asked its user about these, and has reported no outcome since.
    if asked := [step for step in trail.unfinished if step.recorded["verdict"] == Verdict.DEFER]:
        for step in asked:
            engine.finish(step.decision, Result("The host reported no outcome."), Outcome.UNKNOWN)
        trail = reader.read(policy)
    owed = judge_duties(policy, fact_source, trail, text)
    observation = Observation(policy, run_context.observed)
    binding, lifted = observation.split(owed.reasons)
    handing = hand_overs.HandOvers(policy, fact_source, binding, observation.split(owed.later)[0])
    handing.find_restarts(trail)
    excused = [reason for _, reason in handing.remaining().excused]
    unmet = [reason for reason in owed.reasons if reason not in excused]
    faults = [gate_duty(fault) for fault in submission.faults]
    is_required = policy.config.report.claims == "require" and not observation.is_total
    earlier = reader.reports_sent_back() if is_required else None
    try:
        # It reads every call of the run, so it is judged only if the report claims it.
        procedure = cache(lambda: judge_procedure(policy, trail, unmet))
        findings = [
            replace(procedure(), claim=claim)
            if claim.kind == "procedure"
            else judge_claim(claim, policy, trail, fact_source.lookup)
            for claim in typed
            if claim.kind != "cannot"
        ]
        entries = account_of(policy, trail, since=trail.closed)
        report = checked(run_context.run, submission.without(entries), policy, trail, procedure, findings, earlier)
        report = replace(report, entries=tuple(entries))
    except Exception:
        log.exception("A report could not be checked.")
        report = Report(run_context.run, "failed", text)
        faults.append(gate_duty("The report could not be checked."))
    is_false = policy.config.report.claims != "observe" and any(finding.is_false for finding in report.findings)
    is_false = is_false and not observation.is_total
    # An observed run binds nobody, so it leaves nothing for a later one.
    left = [duty for duty in owed.left if duty.reason and observation.split([duty.reason])[0]]
    if observation.is_total:
        cannots = []
    locks = [hand_overs.LOCK] if cannots else []
    locks += [on_run(OPERATIONS)] if left or owed.met or handing.restarted else []
    with ledger.transaction(on_run(run_context.run), *locks):
        if ledger.calls.count(run_context.run) != trail.length:
            faults.append(gate_duty("A call was made meanwhile. Report again."))
        faults, lifted_faults = observation.split(faults)
        observed = [*owed.observed, *lifted, *lifted_faults]
        handing.refresh()
        notes = [*dict.fromkeys(handing.open(cannots)), *handing.denials()]
        handing.withdraw_needless()
        remaining = handing.remaining()
        duties = [*remaining.duties, *faults]
        if is_required and not (remaining.handed or remaining.excused):
            # Its reason stands in the report, and no person will be asked about it.
            idle = (Undecided(each.why or "", _NOTHING_HANDED) for each in submission.claims if each.kind == "cannot")
            report = replace(report, undecided=(*report.undecided, *idle))
        returns = reader.times_sent_back()
        can_return = can_return and not ledger.halts.reason(run_context.run, run_context.principal)
        can_return = can_return and bool(duties or is_false or not _was_asked_before(report, earlier or {}))
        state: State = "sent-back" if can_return and returns < policy.config.report.max_returns else "failed"
        if not (duties or is_false or report.undecided):
            state = "handed-over" if remaining.handed else "clean"
        exits = list(filter(handing.can_hand_over, remaining.duties))
        if exits and state == "sent-back" and not observation.is_total:
            notes.append(offer(typed=takes_claims, has_subjects=any(duty.subject for duty in exits)))
        if is_required and (report.undecided or is_false) and state == "sent-back":
            notes.append(restate.offer(typed=takes_claims))
            notes += ["The next report is the last."] * (returns + 1 == policy.config.report.max_returns)
            report = replace(report, offered=tuple(each.line for each in report.entries[-MAX_OFFERED:]))
        report = replace(report, state=state, duties=tuple(duties), later=tuple(remaining.later))
        report = replace(report, handed_over=handing.told(remaining.handed), notes=tuple(notes))
        owing = still_owed(report.duties, report.later, report.handed_over)
        report = replace(report, entries=(*report.entries, *owing))
        body = RunFinished(
            id=f"f_{secrets.token_hex(8)}",
            # An earlier release does not know `observing`, and must not sign such a run as clean.
            state="observed" if report.clean and observation.mark else report.state,
            principal=run_context.principal,
            roles=sorted(policy.source.principal(run_context.principal, run_context.roles).roles),
            policy=policy.digest,
            now=fact_source.at,
            duties=sorted({duty.rule for duty in report.duties}),
            observed=sorted({duty.rule for duty in observed}),
            claims=Counter(str(finding.verdict) for finding in report.findings),
            tree=tree,
            observing=observation.mark or UNSET,
            handed={ticket.id: reason.rule for ticket, reason in remaining.handed} or UNSET,
            excused={ticket.id: reason.rule for ticket, reason in remaining.excused} or UNSET,
        )
        # An earlier release can read only the states that it knows here. The body has the real one.
        stored = replace(report, state="failed") if state == "handed-over" else report
        settled = [reason for ticket, reason in (*remaining.handed, *remaining.excused) if ticket.state == "approved"]
        left = [duty for duty in left if duty.reason not in settled]
        ledger.duties.restart(handing.restarted)
        payload = {"report": stored, "actions": owed.actions, "reads": fact_source.take_reads()}
        payload |= {"left": ledger.duties.leave(left)} if left else {}
        ledger.duties.close(owed.met, BY_A_RUN + run_context.run)
        if owed.met:
            handing.withdraw_met()
        ledger.chain.append(run_context.run, body, payload | ({"observed": observed} if observed else {}))
    if cannots:
        engine.notifier.wake()
    return report


def open_duties(engine: Engine, run_context: RunContext) -> tuple[Reason, ...]:
    """The duties that a report would now be sent back for. Nothing is recorded."""
    policy = engine.policy.current()
    fact_source = FactSource(policy, engine.ledger, run_context)
    trail = TrailReader(engine.ledger, run_context.run).read(policy)
    owed = judge_duties(policy, fact_source, trail, "")
    binding, _ = Observation(policy, run_context.observed).split(owed.reasons)
    handing = hand_overs.HandOvers(policy, fact_source, binding, ())
    handing.find_restarts(trail)
    return tuple(handing.remaining().duties)


def account_for(ledger: Ledger, policy: Policy, run: str) -> list[Entry]:
    """All that a run did, and what its last report left owed."""
    reader = TrailReader(ledger, run)
    entries = account_of(policy, reader.read(policy), limit=None)
    last = ledger.chain.numbers(run, RunFinished)[-1:]
    return entries + [each for each in stored_entries(map(ledger.chain.get, last)) if each.is_owed]


def checked(
    run: str,
    submission: Submission,
    policy: Policy,
    trail: Trail,
    procedure: Callable[[], Finding],
    typed: Sequence[Finding] = (),
    earlier: Mapping[int, dict[str, Any]] | None = None,
) -> Report:
    """A report with its claims judged, and as yet no duties.

    `earlier` are the stored reports that were sent back, or None unless typed claims are required.
    """
    read = read_prose(submission.prose, policy, trail, procedure)
    revision = revision_of(earlier or {}, lambda text: Submission.of(text, policy).prose)
    restating = restate.Restating(submission.prose, read, typed, revision)
    undecided = restating.undecided(is_required=earlier is not None)
    findings = (*restating.typed, *read.findings)
    told = submission.told | {
        call
        for finding in findings
        if finding.claim.kind in ("did", "check") and finding.verdict is not Support.UNSUPPORTED
        for call in finding.calls
    }
    omitted = tuple(
        Omission(step.id, step.tool) for step in trail.writes if step.seq > trail.closed and step.id not in told
    )
    sentences = len(read.sentences) + len(read.unread)
    report = Report(run, "clean", submission.text, findings, (), omitted, read.checked, sentences)
    return report if earlier is None else replace(report, undecided=tuple(undecided))


def _was_asked_before(report: Report, earlier: Mapping[int, dict[str, Any]]) -> bool:
    """A sentence goes back only once for the same reason. A restatement that falls short gives a new one."""
    asked = {(each["quote"], each["why"]) for stored in earlier.values() for each in stored.get("undecided", ())}
    return any((each.quote, each.why) in asked for each in report.undecided)
