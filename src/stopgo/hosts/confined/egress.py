"""Connects the network broker to the gate: the policy's grants, the credentials, and a verdict for each request."""

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from stopgo.core.errors import StopgoError
from stopgo.core.permit import Permit
from stopgo.core.values import Call
from stopgo.gate.engine import Engine
from stopgo.gate.request import CallRequest, RunContext
from stopgo.hosts.confined.company_proxy import proxy_from
from stopgo.hosts.mcp.secrets import MIN_LENGTH
from stopgo.policy import network
from stopgo.policy.tools import BROKER_REQUEST
from stopgo.sandbox.broker.grants import Grants, Limits, Passage, Proxy, RequestRefused, Route, Tunnel
from stopgo.sandbox.broker.server import Broker
from stopgo.sandbox.broker.targets import normal_path, split_url


@contextmanager
def broker_for(
    engine: Engine, run_context: RunContext, folder: Path, told: Callable[[str], object] = str
) -> Iterator[tuple[Path | None, dict[str, str]]]:
    """The broker's socket, made in `folder`, and the sandbox's variables. There is none if no network is granted."""
    source = engine.policy.source
    settings = source.config.broker
    if not settings.grants_any:
        yield None, {}
        return
    ended = threading.Event()

    def judge(facts: dict[str, Any], parse_error: str | None) -> Passage:
        answer = engine.authorize(run_context, CallRequest(Call(BROKER_REQUEST, facts), parse_error=parse_error), ended)
        if not isinstance(answer, Permit):
            raise RequestRefused(answer.decision.message)
        return Passage(answer, partial(engine.finish, answer.decision))

    path = folder / "broker.sock"
    with Broker(path, grants_from(settings, source.folder.path), judge, told=told):
        try:
            yield path, {name: value for route in settings.routes.values() for name, value in route.env.items()}
        finally:
            ended.set()


def grants_from(settings: network.Broker, policy: Path) -> Grants:
    proxy = proxy_from(settings.proxy, policy) if settings.proxy else None
    return Grants(
        {name: _route(name, route, policy, proxy) for name, route in settings.routes.items()},
        tuple(Tunnel(host, tuple(grant.ports), grant.private) for grant in settings.tunnels for host in grant.patterns),
        Limits(
            request_bytes=settings.request_mb << 20,
            reply_bytes=settings.reply_mb << 20,
            idle_seconds=settings.idle_timeout,
            total_seconds=settings.timeout,
            connections=settings.connections,
        ),
        proxy,
    )


def _route(name: str, route: network.BrokerRoute, policy: Path, proxy: Proxy | None) -> Route:
    import ssl

    where = f"[broker.routes.{name}]"
    secrets: list[str] = []

    def credential(reference: re.Match[str]) -> str:
        value = os.environ.get(reference[1], "").strip()
        if not value:
            raise StopgoError(f"{where} needs the environment variable {reference[1]}. Set it for `stopgo run`.")
        if len(value) < MIN_LENGTH:
            fix = "If it is no secret, write it in stopgo.toml."
            raise StopgoError(f"{where}: {reference[1]} is too short to be scrubbed from replies. {fix}")
        # A variable may hold `Bearer TOKEN`, and a server may quote the token alone.
        secrets.extend(part for part in (value, *value.split()) if len(part) >= MIN_LENGTH)
        return value

    headers = {header: network.VARIABLE.sub(credential, value).strip() for header, value in route.headers.items()}
    for header, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise StopgoError(f"{where}: the value of `{header}` holds a line end or a character that is not ASCII.")
    try:
        tls = ssl.create_default_context(cafile=policy / route.ca_file) if route.ca_file else None
    except OSError as error:
        raise StopgoError(f"{where}: `ca_file` cannot be read as PEM certificates: {error}.") from None
    address, base = split_url(route.url)
    if tls and proxy and proxy.certificates and proxy.carries(address):
        tls.load_verify_locations(cadata=proxy.certificates)
    return Route(
        name,
        address,
        normal_path(base).rstrip("/"),
        tuple(route.methods),
        tuple(route.paths),
        headers,
        tuple(secrets),
        route.private,
        route.encoded_slash,
        tls,
    )
