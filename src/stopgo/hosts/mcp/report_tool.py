"""`stopgo_report` and `stopgo_duties`, the tools that the gateway answers itself."""

from collections.abc import Iterable, Sequence

from msgspec import to_builtins
from msgspec.structs import replace

from stopgo.core.errors import StopgoError, did_you_mean
from stopgo.core.text import brief
from stopgo.core.values import Reason
from stopgo.gate.engine import Engine
from stopgo.gate.request import RunContext
from stopgo.hosts.mcp.wire import Json
from stopgo.policy.compiled import Policy
from stopgo.policy.finish import is_duty
from stopgo.report.values import Report, Support, duty_lines

NAME = "stopgo_report"
DUTIES = "stopgo_duties"
_ARGUMENTS = ("text", "claims")
_DESCRIPTION = (
    "Call this when the work is done, before your final message. It checks your report against the calls that ran, "
    "and lists what you must still do."
)
DUTIES_DEFINITION: Json = {
    "name": DUTIES,
    "description": "Optional. Lists the duties that your report would be sent back for right now. It changes nothing.",
    "inputSchema": {"type": "object", "properties": {}, "additionalProperties": False},
    "annotations": {"readOnlyHint": True},
}


def is_offered(policy: Policy) -> bool:
    chosen = policy.config.report.tool
    is_needed = policy.config.report.claims == "require" or any(map(is_duty, policy.source.rules))
    return is_needed if chosen is None else chosen


def names(policy: Policy) -> tuple[str, ...]:
    """The gateway's own tools under a policy."""
    if not is_offered(policy):
        return ()
    return (NAME, DUTIES) if any(map(is_duty, policy.source.rules)) else (NAME,)


def is_named_by(policy: Policy, name: str) -> bool:
    """Whether a coding host's `mcp__SERVER__stopgo_report` is ours. A server that the policy knows is no gateway."""
    server, _, tool = name.removeprefix("mcp__").partition("__")
    is_known = server in policy.config.servers or f"{server}__{tool}" in policy.contexts
    return name.startswith("mcp__") and tool in (NAME, DUTIES) and not is_known and tool in names(policy)


def definition(policy: Policy, shown: Iterable[str]) -> Json:
    from stopgo.report.exact import claims_schema

    text = {"type": "string", "description": "Your report, as you will give it to the user."}
    properties = {"text": text, "claims": claims_schema(policy, shown)}
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return {"name": NAME, "description": _DESCRIPTION, "inputSchema": schema}


def call(engine: Engine, run_context: RunContext, arguments: object) -> Json:
    from stopgo.gate.finish_run import finish_run

    given = {} if arguments is None else arguments
    if not isinstance(given, dict):
        raise StopgoError("The arguments must be an object, with `text` and `claims`.")
    # A misspelt `claims` would leave nothing to check, and the report would be accepted.
    for stray in given.keys() - _ARGUMENTS:
        raise StopgoError(f"`{NAME}` has no argument {brief(stray, 80)}.{did_you_mean(stray, _ARGUMENTS)}")
    report = finish_run(engine, run_context, given.get("text", ""), given.get("claims", ()), takes_claims=True)
    if run_context.observed or engine.policy.source.observes_all:  # An observed agent is told nothing.
        report = replace(report, findings=(), omitted=(), entries=(), undecided=())
    is_accepted = report.state in ("clean", "handed-over")
    untold = [finding for finding in report.findings if is_accepted or not finding.is_false]
    # Most of a true report is unverifiable, and an agent that is told so rewrites it.
    untold = [finding for finding in untold if not finding.span or finding.verdict is not Support.UNVERIFIABLE]
    lines = [f"Claim, {finding.verdict}: {report.quote(finding)}\n  Why: {finding.why}" for finding in untold]
    content = [{"type": "text", "text": "\n".join([report.message, *lines])}]
    return {"content": content, "structuredContent": summary(report), "isError": not is_accepted}


def call_duties(engine: Engine, run_context: RunContext) -> Json:
    from stopgo.gate.finish_run import open_duties

    answer = duties_summary(run_context.run, open_duties(engine, run_context))
    return {"content": [{"type": "text", "text": answer["message"]}], "structuredContent": answer, "isError": False}


def duties_summary(run: str, duties: Sequence[Reason]) -> Json:
    head = "stopgo: these duties are open." if duties else "stopgo: no duty is open now. More work may start one."
    message = "\n".join([head, *duty_lines(duties)])
    return {"run": run, "duties": sorted({duty.rule for duty in duties}), "message": message}


def summary(report: Report) -> Json:
    """What the agent may see of a report. A duty's facts may be private, so only `message` tells of them."""
    return {
        "run": report.run,
        "state": report.state,
        "message": report.message,
        "claims": [
            {"claim": report.quote(each), "verdict": each.verdict.value, "why": each.why, "calls": list(each.calls)}
            for each in report.findings
        ],
        "duties": sorted({duty.rule for duty in report.duties}),
        "omitted": [{"call": each.call, "tool": each.tool} for each in report.omitted],
        "checked": report.checked,
        "sentences": report.sentences,
        "account": report.account,
        "undecided": to_builtins(report.undecided),
    } | ({"handed_over": to_builtins(report.handed_over)} if report.handed_over else {})
