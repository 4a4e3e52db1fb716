"""The end of a run: its duties are judged, its report is checked, and the agent may be sent back.

Whatever goes wrong on the way leaves a duty open, so that the run does not close clean.
"""

import logging
import secrets
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from stopgo.core.errors import StopgoError
from stopgo.core.values import Outcome, Result, Verdict
from stopgo.gate.duties import gate_duty, judge_duties
from stopgo.gate.engine import Engine
from stopgo.gate.fact_source import FactSource
from stopgo.gate.request import RunContext
from stopgo.ledger.git_tree import tree_of
from stopgo.ledger.locks import on_run
from stopgo.ledger.records import OPERATIONS, RunFinished
from stopgo.policy.compiled import Policy
from stopgo.policy.observation import Observation
from stopgo.report.exact import claims_from, judge_claim
from stopgo.report.procedure import judge_procedure
from stopgo.report.prose.findings import read_prose
from stopgo.report.trail import Trail, TrailReader
from stopgo.report.values import Finding, Omission, Report, State, Support

MAX_REPORT = 200_000

log = logging.getLogger("stopgo")


def finish_run(
    engine: Engine, run_context: RunContext, text: str = "", claims: Any = (), *, can_return: bool = True
) -> Report:
    """Check and record a report. Raises StopgoError, and records nothing, if `claims` cannot be read.

    With `can_return` false the host cannot send the agent back, so a report that is not clean fails at once.
    """
    policy, ledger = engine.policy.current(), engine.ledger
    if not isinstance(text, str):
        raise StopgoError(f"A report's text is a string, not a {type(text).__name__}.")
    typed = claims_from(claims, policy)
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
    duties, observed = owed.reasons, owed.observed
    try:
        # It reads every call of the run, so it is judged only if the report claims it.
        procedure = cache(lambda: judge_procedure(policy, trail, duties))
        findings = [
            replace(procedure(), claim=claim)
            if claim.kind == "procedure"
            else judge_claim(claim, policy, trail, fact_source.lookup)
            for claim in typed
        ]
        report = checked(run_context.run, text, policy, trail, procedure, findings)
    except Exception:
        log.exception("A report could not be checked.")
        report = Report(run_context.run, "failed", text)
        duties = [*duties, gate_duty("The report could not be checked.")]
    if len(text) > MAX_REPORT:
        duties = [*duties, gate_duty(f"The report is over {MAX_REPORT:,} characters. Give a shorter one.")]
    is_false = policy.config.report.claims == "enforce" and any(finding.is_false for finding in report.findings)
    observation = Observation(policy, run_context.observed)
    is_false = is_false and not observation.is_total
    # An observed run binds nobody, so it leaves nothing for a later one.
    left = [duty for duty in owed.left if duty.reason and observation.split([duty.reason])[0]]
    with ledger.transaction(on_run(run_context.run), *([on_run(OPERATIONS)] if left or owed.met else [])):
        if ledger.calls.count(run_context.run) != trail.length:
            duties = [*duties, gate_duty("A call was made meanwhile. Report again.")]
        duties, lifted = observation.split(duties)
        observed += lifted
        returns = reader.times_sent_back()
        can_return = can_return and not ledger.halts.reason(run_context.run, run_context.principal)
        state: State = "sent-back" if can_return and returns < policy.config.report.max_returns else "failed"
        report = replace(report, state=state if duties or is_false else "clean", duties=tuple(duties))
        report = replace(report, later=tuple(observation.split(owed.later)[0]))
        body = RunFinished(
            id=f"f_{secrets.token_hex(8)}",
            # An earlier release does not know `observing`, and must not sign such a run as clean.
            state="observed" if report.clean and observation.mark else report.state,
            principal=run_context.principal,
            roles=sorted(policy.source.principal(run_context.principal).roles),
            policy=policy.digest,
            now=fact_source.at,
            duties=sorted({duty.rule for duty in report.duties}),
            observed=sorted({duty.rule for duty in observed}),
            claims=Counter(str(finding.verdict) for finding in report.findings),
            tree=tree,
            observing=observation.mark or UNSET,
        )
        payload = {"report": report, "actions": owed.actions, "reads": fact_source.take_reads()}
        payload |= {"left": ledger.duties.leave(left)} if left else {}
        ledger.duties.close(owed.met, f"run {run_context.run}")
        ledger.chain.append(run_context.run, body, payload | ({"observed": observed} if observed else {}))
    return report


def checked(
    run: str, text: str, policy: Policy, trail: Trail, procedure: Callable[[], Finding], typed: Sequence[Finding] = ()
) -> Report:
    """A report with its claims judged, and as yet no duties."""
    found, decided, sentences = read_prose(text[:MAX_REPORT], policy, trail, procedure)
    findings = (*typed, *found)
    told = {
        call
        for finding in findings
        if finding.claim.kind in ("did", "check") and finding.verdict is not Support.UNSUPPORTED
        for call in finding.calls
    }
    omitted = tuple(
        Omission(step.id, step.tool) for step in trail.writes if step.seq > trail.closed and step.id not in told
    )
    return Report(run, "clean", text, findings, (), omitted, decided, sentences)
