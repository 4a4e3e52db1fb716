"""The routes that need a host's token: a call's outcome, a user's message, and the agent's final report."""

from stopgo.core.errors import StopgoError
from stopgo.core.values import Outcome, Result
from stopgo.gate.engine import Engine
from stopgo.gate.finish_run import finish_run, open_duties
from stopgo.gate.telemetry import TELEMETRY
from stopgo.hosts.http.callers import Caller
from stopgo.hosts.http.evaluations import HOST, Evaluations
from stopgo.hosts.http.messages import Problem, optional_at, text_at
from stopgo.hosts.http.runs import RunResolver
from stopgo.hosts.mcp.report_tool import duties_summary, summary
from stopgo.hosts.mcp.wire import Json
from stopgo.ledger.calls import RUNNING, STOPPED
from stopgo.ledger.locks import on_run
from stopgo.policy.success import outcome_of, result_from_text
from stopgo.report.exact import claims_from

_OUTCOME_FIELDS = ("id", "result", "is_error", "outcome")
_REPORT_FIELDS = ("subject", "context", "text", "claims", "can_return")


def report_outcome(engine: Engine, request: Json) -> Json:
    # An `isError` that was passed over would turn a failed call into a success.
    if stray := sorted(request.keys() - _OUTCOME_FIELDS):
        raise Problem(400, f"`{stray[0][:80]}` is not a known field. Use {', '.join(_OUTCOME_FIELDS)}.")
    call_id = text_at(request, "id")
    stated = optional_at(request, "outcome", str)
    value = request.get("result")
    is_error = bool(optional_at(request, "is_error", bool))
    if stated is not None and stated not in list(Outcome):
        raise Problem(400, f"`outcome` is one of {', '.join(Outcome)}.")
    if stated is None and "result" not in request and not is_error:
        raise Problem(400, "Give `result` or `outcome`.")
    ledger = engine.ledger
    if not call_id.isascii() or not (call := ledger.calls.get(call_id)):
        raise Problem(404, "There is no such call.")
    if call.record.body.get("host") != HOST:
        raise Problem(409, "The call was not evaluated through this API. Its own host records its outcome.")
    result = result_from_text(value, is_error) if isinstance(value, str) else Result(value, is_error)
    outcome = Outcome(stated) if stated else outcome_of(engine.policy.current(), call.record.body["tool"], result)
    # `Engine.finish` is not used: it would settle an unknown outcome again, and does not raise if the write fails.
    with ledger.transaction(on_run(call.record.body["run"])):
        state = (ledger.calls.get(call_id) or call).state
        if state != RUNNING:
            raise Problem(
                409, "The call was not permitted." if state == STOPPED else f"Its outcome is already {state}."
            )
        ledger.calls.record_outcome(call_id, outcome, result)
    TELEMETRY.finished(call_id, outcome, result)
    answer: Json = {"id": call_id, "outcome": outcome.value}
    if engine.screens_results and "result" in request:
        screened = engine.screen(call.decision, value)
        shown = screened.message if screened.effect == "withheld" else screened.value
        answer |= {
            "effect": screened.effect,
            "result": shown,
            "rules": sorted({each.rule for each in screened.reasons}),
        }
    return answer


def report_message(engine: Engine, runs: RunResolver, request: Json, caller: Caller) -> Json:
    text = text_at(request, "text")
    run = runs.named_in(request, caller).run
    engine.ledger.runs.record_user(run, text)
    return {"run": run}


def report_finish(engine: Engine, evaluations: Evaluations, request: Json, caller: Caller) -> Json:
    # A misspelt `claims` would leave nothing to check, and the run would close clean.
    if stray := sorted(request.keys() - _REPORT_FIELDS):
        raise Problem(400, f"`{stray[0][:80]}` is not a known field. Use {', '.join(_REPORT_FIELDS)}.")
    text = optional_at(request, "text", str) or ""
    claims = optional_at(request, "claims", list) or []
    can_return = optional_at(request, "can_return", bool) is not False
    run_context = evaluations.run_context_for(request, caller)
    policy = engine.policy.current()
    try:
        claims_from(claims, policy)
    except StopgoError as error:
        raise Problem(400, str(error)) from None
    return summary(finish_run(engine, run_context, text, claims, can_return=can_return))


def ask_duties(engine: Engine, evaluations: Evaluations, request: Json, caller: Caller) -> Json:
    if stray := sorted(request.keys() - {"subject", "context"}):
        raise Problem(400, f"`{stray[0][:80]}` is not a known field. Use subject, context.")
    run_context = evaluations.run_context_for(request, caller)
    return duties_summary(run_context.run, open_duties(engine, run_context))
