"""Gets each authorizer's answer about a call, and turns all but a yes into a reason to deny it."""

import logging
import time
from functools import cache, partial
from typing import Any

from stopgo.core.errors import StopgoError
from stopgo.core.text import visible
from stopgo.core.values import Read, Reason, Verdict
from stopgo.gate.authorizers import client, protocols
from stopgo.gate.deadline import Overdue, within
from stopgo.gate.fact_source import FactSource
from stopgo.gate.request import CallRequest
from stopgo.gate.routing import Routing
from stopgo.policy.authorizers import KIND, Authorizer, allows, covering
from stopgo.policy.compiled import Policy

log = logging.getLogger("stopgo")


def ask_authorizers(policy: Policy, source: FactSource, request: CallRequest, routing: Routing) -> None:
    """Add the answers to the call's own action, and their reasons to the routing."""
    run_context = source.run_context
    recorded = {answer.source: answer for answer in request.answers}
    for name, settings in covering(policy.config.authorizers, routing.actions).items():
        if not run_context.recorded:
            principal = policy.source.principal(run_context.principal, run_context.roles)
            asked = protocols.question(principal, run_context, source.at, routing.actions)
            answer = _ask(policy, source, name, settings, asked)
            if not (settings.observe or run_context.observed or policy.source.observes_all):
                source.depend_on_totals()
        elif name in recorded:
            answer = recorded[name]
        else:
            _warn_of_no_answer(name)
            continue
        routing.add_reads((answer,))
        if not allows(answer):
            reasons = routing.observed if settings.observe else routing.reasons
            reasons.append(_reason(answer, routing.actions[0].name, _holds_private_values(policy, source, routing)))


def _ask(policy: Policy, source: FactSource, name: str, settings: Authorizer, asked: Any) -> Read:
    seconds = min(settings.timeout, source.deadline - time.monotonic())
    body = protocols.body_for(settings.protocol, asked)
    answer = None
    try:
        if seconds <= 0:
            raise StopgoError("`facts_timeout` ran out before it could be asked")
        post = partial(client.post, settings, policy.source.folder.path, body, seconds)
        answer = within(seconds, post, (KIND, policy.digest, name))
        return Read(KIND, name, source.at, value=protocols.meaning_of(settings.protocol, answer))
    except Overdue:
        why = f"it gave no answer in {seconds:.2g} s"
    except StopgoError as error:
        why = str(error)
    log.warning("The authorizer `%s` failed: %s", name, why)
    return Read(KIND, name, source.at, value=answer, error=why)


def _holds_private_values(policy: Policy, source: FactSource, routing: Routing) -> bool:
    kinds = (policy.actions[each.name] for each in routing.actions if each.name in policy.actions)
    return bool(source.task) or any(kind.private for kind in kinds)


def _reason(answer: Read, tool: str, is_private: bool) -> Reason:
    if answer.error is not None:
        detail = f"The authorizer `{answer.source}` gave no usable answer."
        advice = "Tell the user. Try again later."
        return Reason("stopgo:authorizer-error", Verdict.DENY, tool, detail, advice=advice, internal=answer.error)
    detail = f"The authorizer `{answer.source}` does not allow the call."
    said = "; ".join(visible(text[:300]) for text in answer.value["reasons"])
    # Its words may quote what it was sent, and a refusal shows no private fact and no value of the task.
    if said and not is_private:
        detail, said = f"{detail} It said: {said}", ""
    return Reason("stopgo:authorizer", Verdict.DENY, tool, detail, internal=said or None)


@cache
def _warn_of_no_answer(name: str) -> None:
    log.warning(
        "The authorizer `%s` is asked only about live calls. With no answer on record, the rules decide alone.", name
    )
