"""Hands the services of `[mappings]` to a policy's Python."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from stopgo.core.errors import did_you_mean
from stopgo.facts.messages.service import Service
from stopgo.facts.messages.values import Medium

Services = Mapping[str, Sequence[Service]]
_offered: ContextVar[Services | None] = ContextVar("stopgo_mapped", default=None)


def mapped(server: str, medium: Medium) -> Service:
    """The service that `[mappings]` gives a server, for `on_message` and `search`. Call it while the policy loads."""
    offered = _offered.get() or {}
    if not offered:
        raise TypeError("No service is at hand. Name the server under [mappings], and call mapped() outside any route.")
    if server not in offered:
        raise TypeError(f"`{server}` is not under [mappings] in stopgo.toml.{did_you_mean(server, offered)}")
    services = {service.medium: service for service in offered[server]}
    if medium not in services:
        raise TypeError(f"The mapping of `{server}` has no `{medium}`. It has {', '.join(services)}.")
    return services[medium]


@contextmanager
def offering(services: Services) -> Iterator[None]:
    token = _offered.set(services)
    try:
        yield
    finally:
        _offered.reset(token)
