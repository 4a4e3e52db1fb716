"""Gathers events into whole runs, which a measure can read and cannot change."""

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
class _RunBuilder:
    """A run whose events are still being collected."""

    started: Started
    steps: list[Said | RecordedCall] = field(default_factory=list)
    places: dict[str, int] = field(default_factory=dict)
    problem: str | None = None


def runs_of(events: Iterable[Event], policy: Policy) -> list[tuple[RecordedRun, str | None]]:
    """Each run, and why it cannot be scored, if it cannot."""
    builders: dict[str, _RunBuilder] = {}
    for event in events:
        match event:
            case Started():
                builders[event.run] = _RunBuilder(event)
            case UserSaid() | AgentSaid():
                builders[event.run].steps.append(Said("user" if isinstance(event, UserSaid) else "agent", event.text))
            case Called():
                _add_call(builders[event.run], event, policy)
            case Returned():
                _add_result(builders[event.run], event)
    return [
        (
            RecordedRun(name, builder.started.principal, _frozen(builder.started.task or {}), tuple(builder.steps)),
            builder.problem or (None if builder.steps else "The recording holds no step."),
        )
        for name, builder in builders.items()
    ]


def _add_call(builder: _RunBuilder, event: Called, policy: Policy) -> None:
    if event.flaw or not isinstance(event.call.arguments, dict):
        builder.problem = (
            builder.problem or f"Call {event.id} cannot be read: {event.flaw or 'its arguments are no object'}."
        )
    builder.places[event.key or event.id] = len(builder.steps)
    tool = policy_name(policy, event.host or "", event.call.tool)
    builder.steps.append(RecordedCall(event.id, tool, _frozen(event.call.arguments), event.ran))


def _add_result(builder: _RunBuilder, event: Returned) -> None:
    place = builder.places.get(event.key)
    if place is not None and isinstance(call := builder.steps[place], RecordedCall):
        failed = event.outcome is Outcome.FAILURE or bool(event.result and event.result.is_error)
        builder.steps[place] = replace(
            call, result=_frozen(event.result.value) if event.result else None, failed=failed
        )


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return MappingProxyType({key: _frozen(item) for key, item in value.items()})
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
