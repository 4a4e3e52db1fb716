"""What is sent to an authorizer, and what its answer means."""

from collections.abc import Sequence
from typing import Any

from stopgo.core.errors import StopgoError
from stopgo.core.values import Action, Principal
from stopgo.gate.request import RunContext

MAX_REASONS = 5


def question(principal: Principal, run_context: RunContext, now: str | None, actions: Sequence[Action]) -> Any:
    """An AuthZEN evaluation, in the form that `stopgo serve` takes. OPA gets the same as its `input`."""
    own, *carried = actions
    return {
        "subject": {"type": "agent", "id": principal.name, "properties": {"roles": sorted(principal.roles)}},
        "action": {"name": "tools/call"},
        "resource": {"type": "tool", "id": own.name},
        "context": {
            "arguments": own.facts["input"],
            "server": own.server,
            "run": run_context.run,
            "task": run_context.task,
            "now": now,
            "actions": [
                {"name": each.name, "server": each.server, "facts": each.facts, "unknown": sorted(each.unknown)}
                for each in carried
            ],
        },
    }


def body_for(protocol: str, asked: Any) -> Any:
    return {"input": asked} if protocol == "opa" else asked


def meaning_of(protocol: str, answer: Any) -> dict[str, Any]:
    """`allow` and `reasons`, beside the answer as it came. Raises unless it is a plain yes or no."""
    if not isinstance(answer, dict):
        raise StopgoError("its answer is not a JSON object")
    allow, said = _from_opa(answer) if protocol == "opa" else _from_authzen(answer)
    return {"allow": allow, "reasons": _texts(said)[:MAX_REASONS], "answer": answer}


def _from_opa(answer: dict[str, Any]) -> tuple[bool, list[Any]]:
    if "result" not in answer:
        raise StopgoError("its decision is undefined. Check the path in `url`, and give `allow` a default")
    result = answer["result"] if isinstance(answer["result"], dict) else {"allow": answer["result"]}
    if not isinstance(result.get("allow"), bool):
        raise StopgoError("its result is neither a boolean nor an object with a boolean `allow`")
    # A package may keep `deny` apart from `allow`, and leave it to the caller to join them.
    is_denied = result.get("deny", False) is not False and result["deny"] not in ([], {})
    return result["allow"] and not is_denied, [result.get(key) for key in ("reason", "reasons", "deny")]


def _from_authzen(answer: dict[str, Any]) -> tuple[bool, list[Any]]:
    context = {} if answer.get("context") is None else answer["context"]
    if not isinstance(answer.get("decision"), bool) or not isinstance(context, dict):
        raise StopgoError("its answer needs a boolean `decision`, and any `context` must be an object")
    if answer["decision"] and context.get("obligations"):
        raise StopgoError("it allows the call only with obligations, which stopgo cannot carry out")
    for_user = context.get("reason_user")
    return answer["decision"], [context.get("reason"), [*for_user.values()] if isinstance(for_user, dict) else for_user]


def _texts(said: list[Any]) -> list[str]:
    flat = [each for value in said for each in (value if isinstance(value, list) else [value])]
    return list(dict.fromkeys(each for each in flat if isinstance(each, str) and each))
