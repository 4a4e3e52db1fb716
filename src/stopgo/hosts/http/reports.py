"""What only a host may say: how a call ended, and what the user said. Both are evidence for later verdicts."""

from stopgo.core.values import Outcome, Result
from stopgo.gate.engine import Engine
from stopgo.gate.telemetry import TELEMETRY
from stopgo.hosts.http.callers import Caller
from stopgo.hosts.http.evaluations import HOST
from stopgo.hosts.http.messages import Problem, optional_at, text_at
from stopgo.hosts.http.runs import Runs
from stopgo.hosts.mcp.wire import Json
from stopgo.ledger.store import RUNNING, STOPPED
from stopgo.policy.success import outcome_of, result_from_text

_OUTCOME_FIELDS = ("id", "result", "is_error", "outcome")


def report_outcome(engine: Engine, request: Json) -> Json:
    # An `isError` that was passed over would turn a failed call into a success.
    if stray := sorted(request.keys() - _OUTCOME_FIELDS):
        raise Problem(400, f"`{stray[0][:80]}` is not a known field. Use {', '.join(_OUTCOME_FIELDS)}.")
    call_id, stated = text_at(request, "id"), optional_at(request, "outcome", str)
    value, is_error = request.get("result"), bool(optional_at(request, "is_error", bool))
    if stated is not None and stated not in list(Outcome):
        raise Problem(400, f"`outcome` is one of {', '.join(Outcome)}.")
    if stated is None and "result" not in request and not is_error:
        raise Problem(400, "Give `result` or `outcome`.")
    ledger = engine.ledger
    if not call_id.isascii() or not (call := ledger.call(call_id)):
        raise Problem(404, "There is no such call.")
    if call.record.body.get("host") != HOST:
        raise Problem(409, "The call was not evaluated through this API. Its own host records its outcome.")
    result = result_from_text(value, is_error) if isinstance(value, str) else Result(value, is_error)
    outcome = Outcome(stated) if stated else outcome_of(engine.policy.current(), call.record.body["tool"], result)
    # Not `Engine.finish`, which would settle an unknown outcome again, and keeps quiet if the write fails.
    with ledger.db.transaction():
        state = (ledger.call(call_id) or call).state
        if state != RUNNING:
            raise Problem(
                409, "The call was not permitted." if state == STOPPED else f"Its outcome is already {state}."
            )
        ledger.record_outcome(call_id, outcome, result)
    TELEMETRY.finished(call_id, outcome, result)
    return {"id": call_id, "outcome": outcome.value}


def report_message(engine: Engine, runs: Runs, request: Json, caller: Caller) -> Json:
    text = text_at(request, "text")
    run = runs.named_in(request, caller).run
    engine.ledger.record_user(run, text)
    return {"run": run}
