"""Events, gathered into whole runs that a measure can read and cannot change."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

from stopgo.core.values import Outcome
from stopgo.facts.measures import RecordedCall, RecordedRun, Said
from stopgo.hosts.hooks.names import policy_name
from stopgo.policy.compiled import Policy
from stopgo.replay.events import AgentSaid, Called, Event, Returned, Started, UserSaid


@dataclass
class _Draft:
    started: Started
    steps: list[Said | RecordedCall] = field(default_factory=list)
    places: dict[str, int] = field(default_factory=dict)
    gap: str | None = None


def runs_of(events: Iterable[Event], policy: Policy) -> list[tuple[RecordedRun, str | None]]:
    """Each run, and why it cannot be scored, if it cannot."""
    drafts: dict[str, _Draft] = {}
    for event in events:
        match event:
            case Started():
                drafts[event.run] = _Draft(event)
            case UserSaid() | AgentSaid():
                drafts[event.run].steps.append(Said("user" if isinstance(event, UserSaid) else "agent", event.text))
            case Called():
                _add_call(drafts[event.run], event, policy)
            case Returned():
                _add_result(drafts[event.run], event)
    return [
        (
            RecordedRun(name, draft.started.principal, _frozen(draft.started.task or {}), tuple(draft.steps)),
            draft.gap or (None if draft.steps else "The recording holds no step."),
        )
        for name, draft in drafts.items()
    ]


def _add_call(draft: _Draft, event: Called, policy: Policy) -> None:
    if event.flaw or not isinstance(event.call.arguments, dict):
        draft.gap = draft.gap or f"Call {event.id} cannot be read: {event.flaw or 'its arguments are no object'}."
    draft.places[event.key or event.id] = len(draft.steps)
    tool = policy_name(policy, event.host or "", event.call.tool)
    draft.steps.append(RecordedCall(event.id, tool, _frozen(event.call.arguments), event.ran))


def _add_result(draft: _Draft, event: Returned) -> None:
    place = draft.places.get(event.key)
    if place is not None and isinstance(call := draft.steps[place], RecordedCall):
        failed = event.outcome is Outcome.FAILURE or bool(event.result and event.result.is_error)
        draft.steps[place] = replace(call, result=_frozen(event.result.value) if event.result else None, failed=failed)


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return MappingProxyType({key: _frozen(item) for key, item in value.items()})
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
